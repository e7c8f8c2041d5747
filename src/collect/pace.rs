//! Schedules the reads that cost too much to make at every sample.

use crate::config::Sampling;

/// On a large node, what is read only in case it has changed waits this many times as long while its workload's memory
/// use stays the same.
const WAIT_AT_REST: f64 = 5.0;

/// The sampling intervals in seconds, and the time of the current sample.
#[derive(Debug, Clone, Copy)]
pub struct Pace {
    pub now: f64,
    pub interval: f64,
    pub detail_interval: f64,
}

impl Pace {
    pub fn new(sampling: &Sampling, now: f64) -> Self {
        let interval = sampling.interval.as_secs_f64();
        Self { now, interval, detail_interval: sampling.detail_interval.as_secs_f64().max(interval) }
    }

    /// The seconds between visits to each of `items`, so that there are about `per_second` visits a second in all. It
    /// is kept between the sampling and the detail interval, so a small node is read in full at every sample.
    pub fn period(&self, items: usize, per_second: f64) -> f64 {
        (items as f64 / per_second).clamp(self.interval, self.detail_interval)
    }

    /// Whether `period` has passed since `then`, give or take the jitter of a sample.
    pub fn elapsed(&self, then: f64, period: f64) -> bool {
        self.now - then >= period - self.interval / 2.0
    }
}

/// How a cgroup's figures in this sample compare with those in the last. On a small node they always count as moved.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Pulse {
    /// Its usage has not changed by a byte, and is far from a limit.
    Still,
    /// Its usage has stayed within its usual swing, so the last figures are given again.
    Held,
    #[default]
    Moved,
}

/// A fixed number from 0 to 1 for each item, to spread their reads over a period. It is hashed, since ids are often
/// evenly spaced.
pub fn phase(item: u64) -> f64 {
    fastrand::Rng::with_seed(item).f64()
}

/// A recurring read, due at once the first time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Timer {
    last: Option<f64>,
}

impl Timer {
    /// Whether it is due; if so, it starts over. `item` spreads timers that start together across the period.
    pub fn fire(&mut self, pace: &Pace, period: f64, item: u64) -> bool {
        match self.last {
            None => self.last = Some(pace.now - period * phase(item)),
            Some(last) if pace.elapsed(last, period) => self.last = Some(pace.now),
            Some(_) => return false,
        }
        true
    }

    /// As `fire`, but with a longer period if the workload has not moved since the timer last fired.
    pub fn fire_unless_resting(&mut self, pace: &Pace, period: f64, item: u64, moved_at: Option<f64>) -> bool {
        let has_moved = moved_at.is_some_and(|at| self.last.is_none_or(|last| at >= last));
        self.fire(pace, if has_moved { period } else { WAIT_AT_REST * period }, item)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resting_timer_waits_longer_and_catches_up_when_its_workload_moves() {
        let mut timer = Timer { last: Some(0.0) };
        let firings = (1..=150).map(f64::from).filter(|&now| {
            let moved_at = (now >= 75.0).then_some(74.5);
            timer.fire_unless_resting(&Pace { now, interval: 1.0, detail_interval: 10.0 }, 10.0, 0, moved_at)
        });
        assert_eq!(firings.collect::<Vec<_>>(), [50.0, 75.0, 125.0]);
    }
}
