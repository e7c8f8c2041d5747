//! Says when a budget will run out, how fast it is filling and which part is to blame.
//!
//! The forecaster is pure: it is handed the time and knows nothing of what it measures.
//! `history` keeps the past at many resolutions (scales), `trend` looks for steady growth at each, and `episode`
//! holds on to what was found until growth stops. `reasons` says why there is no forecast, and `tuning` has
//! every threshold. See `docs/how-it-works.md#forecasting`.

mod episode;
mod history;
mod reasons;
mod trend;
mod tuning;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use self::episode::Episode;
use self::history::{Bucket, History};
use self::reasons::Reasons;
use self::tuning::TUNING;
use crate::domain::no_forecast::NoForecast;
use crate::domain::outlook::{Outcome, Parts};

pub use self::episode::Forecast;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Reading {
    /// Seconds on a monotonic clock.
    pub at: f64,
    pub used: f64,
    pub limit: f64,
    pub parts: Parts,
}

/// A level where growth has stopped. It becomes a plateau if use is above `in_use_above` at or after the time
/// `from`, which shows that the job lived on.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
struct Settling {
    level: f64,
    in_use_above: f64,
    from: f64,
}

/// The forecaster of one budget. Its size is constant. Its fields, and theirs, are also its stored form.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Forecaster {
    /// Shared with a copy that is being stored, so that saving every budget's does not double their memory.
    history: Arc<History>,
    caching_part: Option<usize>,
    /// Set while the history begins with a first run of its workload, whose first climb is then given more time.
    #[serde(default)]
    pub may_be_loading: bool,
    #[serde(skip)]
    last_at: Option<f64>,
    /// Seconds since the first reading. It stands still if the caller's clock steps back.
    clock: f64,
    episode: Option<Box<Episode>>,
    /// When and at what level growth last stopped.
    stall: Option<Bucket>,
    settling: Option<Settling>,
    plateau: Option<f64>,
    #[serde(skip)]
    expected_plateau: Option<f64>,
    #[serde(skip)]
    outcome: Option<Outcome>,
    reasons: Reasons,
}

impl Forecaster {
    /// For a budget in which one part is a cache that may fill it and then let go, as a GPU
    /// allocator's does. Growth of that part must be smoother to count as a leak.
    pub fn with_caching_part(part: usize) -> Self {
        Self { caching_part: Some(part), ..Self::default() }
    }

    /// Takes the next reading, and gives a forecast or the reason for none. Readings may come at any interval.
    pub fn observe(&mut self, reading: &Reading) -> Result<Forecast, NoForecast> {
        let Reading { at, used, limit, .. } = *reading;
        if !(at.is_finite() && used.is_finite() && limit.is_finite() && used >= 0.0 && limit > 0.0) {
            return Err(NoForecast::BadReading);
        }
        self.advance_clock(at);
        let due_scales = Arc::make_mut(&mut self.history).record(self.clock.round() as u64, used, &reading.parts);
        self.follow_episode(used, limit);
        self.settle(used);
        if self.is_heading_for_known_plateau(used, limit) {
            return Err(NoForecast::KnownPlateau);
        }
        self.search(due_scales, limit);
        if let Some(episode) = &self.episode {
            return Ok(episode.forecast(self.clock, limit));
        }
        if self.stall.is_some_and(|stall| used > stall.peak + TUNING.min_gain * limit) {
            self.reasons.withdraw(NoForecast::Stopped);
        }
        Err(self.reasons.most_telling(self.clock))
    }

    /// Whether one that was read from a file can be carried on. With a wrong clock it would fill in seconds for ever.
    pub fn is_sound(&self) -> bool {
        (0.0..f64::from(u32::MAX)).contains(&self.clock) && self.history.second() == self.clock.round() as u64
    }

    /// Carries on after being stored. `last` is its last reading, with its time on the clock of `next`.
    pub fn resume(&mut self, last: &Reading, next: &Reading) {
        self.last_at = Some(last.at);
        let (gap, gain) = (next.at - last.at, next.used - last.used);
        let Some(episode) = self.episode.as_ref().filter(|_| gap <= TUNING.longest_gap_seconds) else { return };
        // Growth that kept its pace is taken to have been even. Otherwise the gap would read as a stall and a jump.
        if gain > 0.0 && gain <= TUNING.pace_slack * episode.forecast(self.clock, last.limit).growth_per_second * gap {
            for second in (1..gap as u32).map(f64::from) {
                let _ = self.observe(&Reading { at: last.at + second, used: last.used + gain * second / gap, ..*last });
            }
        }
    }

    /// Forgets the past, because whatever filled the budget is gone. `failed` says that it is
    /// known to have died of this budget.
    pub fn restart(&mut self, failed: bool) {
        let outcome = self
            .episode
            .take()
            .filter(|episode| episode.is_firm())
            .map(|episode| if failed || episode.was_due() { Outcome::Hit } else { Outcome::Averted });
        *self = Self { caching_part: self.caching_part, outcome: outcome.or(self.outcome), ..Self::default() };
    }

    /// Whether it has had no reading since it was made or restarted.
    pub fn is_fresh(&self) -> bool {
        self.last_at.is_none() && self.clock == 0.0
    }

    /// The level at which a climb has ended and stayed.
    pub fn plateau(&self) -> Option<f64> {
        self.plateau
    }

    /// Says that this workload has settled at `level` before: no forecast is made on the way there.
    /// `None` withdraws that.
    pub fn expect_plateau(&mut self, level: Option<f64>) {
        self.expected_plateau = level;
    }

    /// How the last forecast that was firm enough to page ended. Each outcome is given once.
    pub fn take_outcome(&mut self) -> Option<Outcome> {
        self.outcome.take()
    }

    fn advance_clock(&mut self, at: f64) {
        let step = at - self.last_at.unwrap_or(at);
        if step > TUNING.longest_gap_seconds {
            self.episode = None;
            self.restart(false);
        } else {
            self.clock += step.max(0.0);
        }
        self.last_at = Some(at);
    }

    fn follow_episode(&mut self, used: f64, limit: f64) {
        let now = self.clock;
        let Some(episode) = &mut self.episode else {
            return;
        };
        if let Some(reason) = episode.overtaken_by(used, limit) {
            self.reasons.keep(reason, now, episode.patience(now));
            return self.end_episode(Outcome::Averted);
        }
        episode.follow(now, used);
        if !episode.has_stalled(now) {
            return;
        }
        let (mark, gain) = (episode.mark(), episode.gain());
        self.stall = Some(Bucket { at: now, peak: mark });
        self.reasons.keep(NoForecast::Stopped, now, episode.age(now));
        if !episode.ran_out() {
            let in_use_above = mark - TUNING.plateau_in_use.of(gain);
            self.settling = Some(Settling { level: mark, in_use_above, from: now + episode.patience(now) });
            self.end_episode(Outcome::Miss);
        } else if used >= mark - TUNING.collapse.of(gain) {
            self.end_episode(Outcome::Hit);
        } else if self.caching_part.is_some() {
            // A cache that fills the budget and then frees memory is working as meant, and nothing died.
            self.end_episode(Outcome::Miss);
        } else {
            // Use fell away from the limit, so the job died. Its history would make that level look safe next time.
            self.restart(true);
        }
    }

    fn end_episode(&mut self, outcome: Outcome) {
        if self.episode.take().is_some_and(|episode| episode.is_firm()) {
            self.outcome = Some(outcome);
        }
    }

    fn settle(&mut self, used: f64) {
        let Some(settling) = &mut self.settling else {
            return;
        };
        settling.level = settling.level.max(used);
        if self.episode.is_some() {
            self.settling = None;
        } else if self.clock >= settling.from && used >= settling.in_use_above {
            self.plateau = Some(settling.level);
            self.settling = None;
        }
    }

    fn is_heading_for_known_plateau(&mut self, used: f64, limit: f64) -> bool {
        // By the mark, or a dip between two teeth of a sawtooth would end its forecast.
        let high = self.episode.as_deref().map_or(used, Episode::mark);
        let still_below = |&level: &f64| level < limit && high <= level + TUNING.plateau_margin.of(limit - level);
        self.expected_plateau = self.expected_plateau.filter(still_below);
        if self.expected_plateau.is_some() {
            self.end_episode(Outcome::Miss);
        }
        self.expected_plateau.is_some()
    }

    fn search(&mut self, due_scales: usize, limit: f64) {
        let explains_small_growth = self.episode.is_none() && due_scales >= TUNING.explaining_due_scales;
        let context =
            trend::Context { limit, caching_part: self.caching_part, stall: self.stall, explains_small_growth };
        for scale in (0..due_scales).rev() {
            match (trend::find(&self.history, scale, &context), &mut self.episode) {
                (Ok(trend), Some(episode)) => episode.confirm(trend, limit),
                (Ok(trend), None) => {
                    self.episode = Some(Episode::begin(trend, self.clock, limit, self.may_be_loading).into());
                    self.reasons = Reasons::default();
                }
                (Err(NoForecast::NotGrowing), _) | (Err(_), Some(_)) => {}
                (Err(reason), None) => self.reasons.keep_from_scale(reason, self.clock, scale),
            }
        }
    }
}
