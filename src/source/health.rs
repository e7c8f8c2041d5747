//! Each source's state, age, duration and errors, and the log lines for changes of state.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::fault::{Fault, FaultKind, Faults};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SourceState {
    Up,
    /// Some figures are missing because reads are denied, failing or hung.
    Degraded,
    Down,
    /// Not on this node, such as the GPU source on a machine without one.
    Absent,
    Paused,
    Disabled,
}

impl SourceState {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Up => "up",
            Self::Degraded => "degraded",
            Self::Down => "down",
            Self::Absent => "absent",
            Self::Paused => "paused",
            Self::Disabled => "disabled",
        }
    }

    /// `None` where the source is not expected to work.
    pub fn is_up(self) -> Option<bool> {
        match self {
            Self::Up => Some(true),
            Self::Degraded | Self::Down => Some(false),
            Self::Absent | Self::Paused | Self::Disabled => None,
        }
    }
}

/// What a source says about a round, beside its figures.
#[derive(Debug, Clone, Default)]
pub struct Outcome {
    pub faults: Faults,
    /// A state and its reason, from a source that knows. Otherwise recent faults decide.
    pub verdict: Option<(SourceState, String)>,
}

#[derive(Debug, Clone)]
pub struct SourceStatus {
    pub source: &'static str,
    pub state: SourceState,
    /// Why it is in that state, or its latest minor fault.
    pub reason: Option<Arc<str>>,
    /// Seconds since it last finished a round without being down.
    pub age: Option<f64>,
    pub duration: Option<f64>,
    pub errors: [u64; FaultKind::ALL.len()],
}

pub struct Health {
    source: &'static str,
    /// How long a fault colours the state: tiered reads do not repeat it in every round.
    fault_memory: Duration,
    verdict: Option<(SourceState, Arc<str>)>,
    recent_fault: Option<(Instant, FaultKind, Arc<str>)>,
    finished: Option<Instant>,
    duration: Option<Duration>,
    errors: [u64; FaultKind::ALL.len()],
    logged: Option<SourceState>,
}

impl Health {
    pub fn new(source: &'static str, fault_memory: Duration) -> Self {
        Self {
            source,
            fault_memory,
            verdict: Some((SourceState::Down, "has not finished its first reading".into())),
            recent_fault: None,
            finished: None,
            duration: None,
            errors: Default::default(),
            logged: None,
        }
    }

    /// For a source whose first answer cannot be there at the first sample, so that being down then is no news.
    pub fn expect_late_start(&mut self) {
        self.logged = Some(SourceState::Down);
    }

    pub fn record(&mut self, outcome: Outcome, duration: Duration) {
        let now = Instant::now();
        self.count(outcome.faults, now);
        self.verdict = outcome.verdict.map(|(state, reason)| (state, reason.into()));
        self.duration = Some(duration);
        if !matches!(self.verdict, Some((SourceState::Down, _))) {
            self.finished = Some(now);
        }
    }

    /// Holds until the next recorded round.
    pub fn declare(&mut self, state: SourceState, reason: impl Into<Arc<str>>) {
        self.verdict = Some((state, reason.into()));
    }

    pub fn count_timeout(&mut self) {
        self.errors[FaultKind::Timeout as usize] += 1;
    }

    /// For a source that had nothing to do: its figures are still current.
    pub fn confirm_current(&mut self, now: Instant) {
        self.finished = self.finished.map(|_| now);
    }

    fn count(&mut self, faults: Faults, now: Instant) {
        for (total, new) in self.errors.iter_mut().zip(faults.counts) {
            *total += new;
        }
        let Some(Fault { kind, message }) = faults.example else { return };
        match &self.recent_fault {
            Some((_, shown, _)) if shown.blinds() && !kind.blinds() => return,
            None if !kind.blinds() => tracing::warn!(source = self.source, reason = message, "a figure is left out"),
            _ => {}
        }
        self.recent_fault = Some((now, kind, message.into()));
    }

    /// The current status. Logs it if the state has changed.
    pub fn status(&mut self, now: Instant) -> SourceStatus {
        self.recent_fault.take_if(|(at, ..)| now.saturating_duration_since(*at) > self.fault_memory);
        let (state, reason) = match (&self.verdict, &self.recent_fault) {
            (Some((state, reason)), _) => (*state, Some(reason.clone()).filter(|reason| !reason.is_empty())),
            (None, Some((_, kind, message))) if kind.blinds() => (SourceState::Degraded, Some(message.clone())),
            (None, fault) => (SourceState::Up, fault.as_ref().map(|(.., message)| message.clone())),
        };
        if self.logged.replace(state) != Some(state) {
            let (source, reason) = (self.source, reason.as_deref());
            if state.is_up() == Some(false) {
                tracing::warn!(source, state = state.as_str(), reason, "source changed state");
            } else {
                tracing::info!(source, state = state.as_str(), reason, "source changed state");
            }
        }
        let expected = state.is_up().is_some();
        SourceStatus {
            source: self.source,
            state,
            reason,
            age: self.finished.filter(|_| expected).map(|at| now.saturating_duration_since(at).as_secs_f64()),
            duration: self.duration.filter(|_| expected).map(|duration| duration.as_secs_f64()),
            errors: self.errors,
        }
    }
}
