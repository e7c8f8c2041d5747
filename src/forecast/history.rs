//! A budget's past in constant memory: the same series at sixteen resolutions, called scales. Their time slots,
//! called buckets, last from a second to nine hours, so a leak of any speed spans 10 to 24 buckets at one of them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::domain::outlook::{PARTS, Parts};

pub const BUCKETS: usize = 24;
const SCALES: usize = 16;
/// How many buckets also keep what the use consisted of. That only has to name a cause, so a few are enough.
const PART_BUCKETS: usize = 4;

type PartBuckets = [[f32; PARTS]; PART_BUCKETS];

/// The history at one resolution. Its arrays run from the oldest bucket to the newest that is complete.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
struct Scale {
    peaks: [f32; BUCKETS],
    /// Each bucket's mean as a share of its peak, in 65,535ths: half the memory of an `f32`.
    mean_shares: [u16; BUCKETS],
    /// Absent while every part has been zero. Most kinds of budget have none.
    parts: Option<Box<PartBuckets>>,
    /// The highest mean among the buckets that are too old to be kept.
    highest_expired_mean: f32,
}

impl Scale {
    fn mean(&self, slot: usize) -> f32 {
        self.peaks[slot] * f32::from(self.mean_shares[slot]) / f32::from(u16::MAX)
    }

    fn push(&mut self, peak: f32, mean: f32, parts: [f32; PARTS]) {
        self.highest_expired_mean = self.highest_expired_mean.max(self.mean(0));
        self.peaks.copy_within(1.., 0);
        self.mean_shares.copy_within(1.., 0);
        self.peaks[BUCKETS - 1] = peak;
        // An empty bucket gives 0/0, which the cast turns into 0.
        self.mean_shares[BUCKETS - 1] = (mean / peak * f32::from(u16::MAX)) as u16;
        if self.parts.is_some() || parts != [0.0; PARTS] {
            let buckets = self.parts.get_or_insert_default();
            buckets.copy_within(1.., 0);
            buckets[PART_BUCKETS - 1] = parts;
        }
    }

    fn parts(&self) -> PartBuckets {
        self.parts.as_deref().copied().unwrap_or_default()
    }

    /// The mean and parts of the newest two buckets, which make one bucket of the next scale.
    fn newest_pair(&self) -> (f32, [f32; PARTS]) {
        let [.., older, newer] = self.parts();
        let mean = (self.mean(BUCKETS - 2) + self.mean(BUCKETS - 1)) / 2.0;
        let parts = std::array::from_fn(|part| (older[part] + newer[part]) / 2.0);
        (mean, parts)
    }
}

/// The highest use within one time slot.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Bucket {
    /// The last second that it covers.
    pub at: f64,
    pub peak: f64,
}

/// Time is whole seconds since the first reading. Scale `n` has buckets of `2^n` seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    second: u64,
    used: f32,
    parts: [f32; PARTS],
    /// For each scale, the peak of the bucket that is still being filled.
    open_peaks: [f32; SCALES],
    scales: [Scale; SCALES],
}

impl History {
    /// Records a reading. Seconds that had no reading are filled in with the previous one.
    ///
    /// Returns how many scales, from the finest, are due for a search: each is due four times a bucket.
    pub fn record(&mut self, second: u64, used: f64, parts: &Parts) -> usize {
        // Bit `n` of the time changes when a bucket of scale `n` ends, which is every quarter bucket of scale `n + 2`.
        let changed_bits = u64::BITS - (second ^ self.second).leading_zeros();
        while self.second < second {
            self.close_second();
            if self.second < second {
                self.raise_open_peaks();
            }
        }
        self.used = used as f32;
        self.parts = parts.map(|part| part as f32);
        self.raise_open_peaks();
        match changed_bits {
            0 => 0,
            bits => SCALES.min(bits as usize + 2),
        }
    }

    pub fn second(&self) -> u64 {
        self.second
    }

    fn raise_open_peaks(&mut self) {
        for peak in &mut self.open_peaks {
            *peak = peak.max(self.used);
        }
    }

    fn close_second(&mut self) {
        self.second += 1;
        let closing = SCALES.min(self.second.trailing_zeros() as usize + 1);
        for scale in 0..closing {
            let (mean, parts) = match scale {
                0 => (self.used, self.parts),
                _ => self.scales[scale - 1].newest_pair(),
            };
            let peak = std::mem::take(&mut self.open_peaks[scale]);
            self.scales[scale].push(peak, mean, parts);
        }
    }

    fn closed_buckets(&self, scale: usize) -> usize {
        (self.second >> scale).min(BUCKETS as u64) as usize
    }

    /// The second after the end of the bucket that is `age` places before the newest closed one.
    fn end_of(&self, scale: usize, age: usize) -> f64 {
        (((self.second >> scale) - age as u64) << scale) as f64
    }

    /// If use has just reached a new high at this scale: that high, and how far it lies above the lowest peak.
    /// The high is that of the open bucket and the last closed one, and must beat the `above` buckets before them.
    ///
    /// Most searches end here, so this decides what a steady budget costs.
    pub fn fresh_high(&self, scale: usize, above: usize) -> Option<(f64, f64)> {
        let closed = self.closed_buckets(scale);
        if closed <= above {
            return None;
        }
        let peaks = &self.scales[scale].peaks[BUCKETS - closed..];
        let (newest, earlier) = peaks.split_last()?;
        let high = newest.max(self.open_peaks[scale]);
        if earlier.iter().rev().take(above).any(|&peak| peak >= high) {
            return None;
        }
        let low = earlier.iter().copied().fold(high, f32::min);
        Some((f64::from(high), f64::from(high - low)))
    }

    /// A scale's buckets from oldest to newest, the open one included.
    pub fn buckets<'a>(&self, scale: usize, into: &'a mut [Bucket; BUCKETS + 1]) -> &'a [Bucket] {
        let closed = self.closed_buckets(scale);
        for age in 0..closed {
            into[closed - 1 - age] = Bucket {
                at: self.end_of(scale, age) - 1.0,
                peak: f64::from(self.scales[scale].peaks[BUCKETS - 1 - age]),
            };
        }
        into[closed] = Bucket { at: self.second as f64, peak: f64::from(self.open_peaks[scale]) };
        &into[..=closed]
    }

    /// How much the mean has grown since a time, judged by the first and last third of the buckets.
    pub fn mean_growth(&self, scale: usize, since: f64) -> f64 {
        let count = (0..self.closed_buckets(scale)).take_while(|&age| self.end_of(scale, age) > since).count();
        let third = count / 3;
        if third == 0 {
            return 0.0;
        }
        let sum = |first: usize| -> f32 {
            let slots = first..first + third;
            slots.map(|slot| self.scales[scale].mean(slot)).sum()
        };
        let difference = f64::from(sum(BUCKETS - third) - sum(BUCKETS - count)) / third as f64;
        difference * count as f64 / (count - third) as f64
    }

    /// The highest mean of a bucket of this scale before a time: a level that was held, not just touched.
    pub fn highest_held_before(&self, scale: usize, time: f64) -> f64 {
        let scale = scale.min(SCALES - 1);
        let highest = (0..self.closed_buckets(scale))
            .filter(|&age| self.end_of(scale, age) <= time + 1.0)
            .map(|age| self.scales[scale].mean(BUCKETS - 1 - age))
            .fold(self.scales[scale].highest_expired_mean, f32::max);
        f64::from(highest)
    }

    /// How many buckets of this scale, before a time, have a peak in this range.
    pub fn visits_before(&self, scale: usize, time: f64, heights: &Range<f64>) -> usize {
        let scale = scale.min(SCALES - 1);
        (0..self.closed_buckets(scale))
            .filter(|&age| self.end_of(scale, age) <= time + 1.0)
            .filter(|&age| heights.contains(&f64::from(self.scales[scale].peaks[BUCKETS - 1 - age])))
            .count()
    }

    /// The part that has grown most since a time. Means are compared, so that a part which
    /// merely swings up and down is not blamed.
    pub fn fastest_part(&self, since: f64) -> usize {
        let oldest_inside = |scale: usize| {
            let kept = self.closed_buckets(scale).min(PART_BUCKETS);
            let starts = |age| self.end_of(scale, age) - (1u64 << scale) as f64;
            (1..kept).rev().find(|&age| starts(age) >= since)
        };
        let widest_apart = (0..SCALES)
            .filter_map(|scale| Some((scale, oldest_inside(scale)?)))
            .max_by_key(|&(scale, age)| age << scale);
        let Some((scale, age)) = widest_apart else {
            return 0;
        };
        let parts = self.scales[scale].parts();
        let growth = |part: usize| parts[PART_BUCKETS - 1][part] - parts[PART_BUCKETS - 1 - age][part];
        // `max_by` picks the last of equals, so the order is reversed to make a tie name the first part.
        (0..PARTS).rev().max_by(|&a, &b| growth(a).total_cmp(&growth(b))).unwrap_or(0)
    }
}
