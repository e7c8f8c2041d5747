//! The range in which a cgroup's memory, or the node's, has lately moved.
//!
//! Few workloads keep perfectly still, but most only go up and down a little. A reading inside that range can raise no
//! peak and start no forecast, so on a large node it need not be followed up.

/// The kernel charges this much ahead for each CPU, so a smaller difference means nothing.
const CHARGE_BATCH: u64 = 256 << 10;
const JITTER_SHARE: u64 = 512;
/// A range is narrow if the room left is at least this many times its width.
const ROOM_PER_WIDTH: u64 = 8;
/// A level is remembered for one to two spans. Two are less than the window of the peak metrics, so that the top of a
/// swing is reported again before they have lost it.
const SPAN_SHARE_OF_PEAK_WINDOW: f64 = 0.4;
/// A leak that starts below an old top is followed closely at the latest when that top is forgotten.
pub const LONGEST_SPAN_SECONDS: f64 = 24.0;

pub fn span_for(peak_window: f64) -> f64 {
    (peak_window * SPAN_SHARE_OF_PEAK_WINDOW).min(LONGEST_SPAN_SECONDS)
}

/// By how much a usage can change and not count as having moved.
pub fn jitter(bytes: u64) -> u64 {
    (bytes / JITTER_SHARE).max(CHARGE_BATCH)
}

pub fn is_narrow(width: u64, room: u64) -> bool {
    width <= room / ROOM_PER_WIDTH
}

#[derive(Clone, Copy)]
struct Range {
    low: u64,
    high: u64,
}

impl Range {
    fn at(bytes: u64) -> Self {
        Self { low: bytes, high: bytes }
    }

    fn with(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }
}

#[derive(Default)]
pub struct Swing {
    /// The span under way, and when it began.
    current: Option<(Range, f64)>,
    earlier: Option<Range>,
    /// Set once the first span is forgotten. That one starts from nothing, so a run's end would lie within it.
    is_established: bool,
    /// Over the whole run: its highest level, and its widest range but for those of its start.
    peak: u64,
    widest: u64,
}

impl Swing {
    /// Takes the figure that a sample reports.
    pub fn note(&mut self, bytes: u64, now: f64, span: f64) {
        match &mut self.current {
            Some((range, since)) if now - *since < span => *range = range.with(Range::at(bytes)),
            _ => {
                self.is_established = self.earlier.is_some();
                self.earlier = self.current.replace((Range::at(bytes), now)).map(|(range, _)| range);
            }
        }
        self.peak = self.peak.max(bytes);
        self.widest = self.range().map_or(0, |range| range.high - range.low).max(self.widest);
    }

    fn range(&self) -> Option<Range> {
        Some(self.current?.0.with(self.earlier?)).filter(|_| self.is_established)
    }

    /// Whether a reading lies in the range, and the range is narrow beside the `room` that is left.
    pub fn covers(&self, bytes: u64, room: u64) -> bool {
        self.nearly_covers(bytes, CHARGE_BATCH, room)
    }

    /// As `covers`, for a reading that may lie outside by up to `slack`.
    pub fn nearly_covers(&self, bytes: u64, slack: u64, room: u64) -> bool {
        self.range().is_some_and(|known| {
            let Range { low, high } = known.with(Range::at(bytes));
            (known.low - low).max(high - known.high) <= slack && is_narrow(high - low, room)
        })
    }

    /// Whether a step sets no new peak for the run, and is no larger than it has swung before.
    pub fn has_seen_the_like(&self, from: u64, to: u64) -> bool {
        to.saturating_sub(self.peak).max(to.abs_diff(from).saturating_sub(self.widest)) <= jitter(self.peak)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    /// One for each second: what is reported of a curve under a limit, if a turn comes every 10 s.
    fn reported(curve: impl Fn(u64) -> u64, limit: u64, seconds: u64) -> Vec<u64> {
        let (mut swing, mut last) = (Swing::default(), 0);
        let report = |second: u64| {
            let bytes = curve(second);
            if second.is_multiple_of(10) || !swing.covers(bytes, limit - bytes) {
                last = bytes;
            }
            swing.note(last, second as f64, span_for(60.0));
            last
        };
        (0..seconds).map(report).collect()
    }

    fn skipped(curve: impl Fn(u64) -> u64 + Copy, limit: u64, seconds: u64) -> Vec<u64> {
        let all = reported(curve, limit, seconds);
        (0..seconds).filter(|&second| all[second as usize] != curve(second)).collect()
    }

    #[test]
    fn a_swing_is_skipped_only_while_the_limit_is_far() {
        let curve = |second| (100 + second % 2 * 20) * MIB;
        assert!(skipped(curve, 1000 * MIB, 600).len() > 200);
        assert_eq!(skipped(curve, 250 * MIB, 600), [0; 0]);
    }

    #[test]
    fn every_minute_has_the_top_of_a_swing_whatever_its_period() {
        for period in 2..=30 {
            let all = reported(|second| (100 + u64::from(second % period == 1) * 20) * MIB, 1000 * MIB, 600);
            let longest_without = all.split(|&bytes| bytes == 120 * MIB).map(<[_]>::len).max().unwrap() as u64;
            assert!(longest_without < 60.max(48 + period), "{longest_without} s at a period of {period}");
        }
    }

    #[test]
    fn every_new_top_of_a_swinging_leak_is_reported_at_once() {
        let curve = |second: u64| (100 + second % 7 * 3) * MIB + second.saturating_sub(100) * MIB / 4;
        let (all, mut top) = (reported(curve, 1000 * MIB, 3000), 0);
        assert!(!skipped(curve, 1000 * MIB, 3000).is_empty());
        for (second, bytes) in (0..).zip(all) {
            top = bytes.max(top);
            assert!(curve(second) <= top + CHARGE_BATCH, "at {second} s");
        }
    }

    #[test]
    fn a_step_is_usual_below_the_peak_and_up_to_the_widest_swing_since_loading() {
        let mut swing = Swing::default();
        let curve = |second: u64| if second < 10 { second * 50 } else { 100 + second % 2 * 20 };
        (0..200).for_each(|second| swing.note(curve(second) * MIB, second as f64, span_for(60.0)));
        let is_usual = |from: u64, to: u64| swing.has_seen_the_like(from * MIB, to * MIB);
        assert!(is_usual(100, 120) && is_usual(120, 100) && is_usual(430, 450));
        assert!(!is_usual(100, 125) && !is_usual(100, 0) && !is_usual(450, 455));
    }

    #[test]
    fn the_end_of_a_run_is_reported_at_once_however_short_the_run() {
        for end in 2..200 {
            let curve = |second| if (1..end).contains(&second) { (50 + second % 2) * MIB } else { 0 };
            assert_eq!(reported(curve, 1000 * MIB, end + 1).last(), Some(&0), "after {end} s");
        }
    }
}
