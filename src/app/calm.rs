//! Decides whether a glance at the node may take the place of a sample.

use std::time::{Duration, Instant};

use crate::config::Sampling;
use crate::domain::budget::Budget;
use crate::domain::resource::Resource;
use crate::domain::snapshot::Snapshot;

/// The longest time between two samples, unless half of the detail interval is less.
const LONGEST_LULL: Duration = Duration::from_secs(5);
/// No sample is left out for this many after something has happened, since a run's end takes several to settle.
const WAKEFUL_SAMPLES: u32 = 10;
/// A glance reads only memory, so any other budget is sampled in full from this fill.
const WAKEFUL_FILL: f64 = 0.5;

pub struct Calm {
    /// For how long after a sample a glance will do.
    lull: Duration,
    sampled_at: Instant,
    wakeful_for: u32,
}

impl Calm {
    pub fn new(sampling: &Sampling) -> Self {
        let lull = LONGEST_LULL.min(sampling.detail_interval / 2).saturating_sub(sampling.interval / 2);
        Self { lull, sampled_at: Instant::now(), wakeful_for: WAKEFUL_SAMPLES }
    }

    pub fn allows_glance(&self) -> bool {
        self.wakeful_for == 0 && self.sampled_at.elapsed() < self.lull
    }

    pub fn stir(&mut self) {
        self.wakeful_for = WAKEFUL_SAMPLES;
    }

    pub fn observe(&mut self, snapshot: &Snapshot) {
        (self.sampled_at, self.wakeful_for) = (Instant::now(), self.wakeful_for.saturating_sub(1));
        if !snapshot.news.is_empty() || snapshot.budgets.iter().any(needs_watching) {
            self.stir();
        }
    }
}

fn needs_watching(budget: &Budget) -> bool {
    let is_glanced_at =
        matches!(budget.resource, Resource::Memory | Resource::MemoryHigh | Resource::Eviction | Resource::Vram);
    budget.forecast.is_ok() || (!is_glanced_at && budget.fill() >= WAKEFUL_FILL)
}
