//! Gives each budget its forecast, from one tracker for each, and counts how the forecasts turn out.

use std::collections::hash_map::Entry;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::nesting::{self, Candidate};
use super::plateaus::Plateaus;
use super::tracker::{Kept, Tracker};
use crate::domain::budget::{Budget, Subject};
use crate::domain::cgroup::CgroupId;
use crate::domain::death::{Death, Evidence, LimitOwner};
use crate::domain::memory::Cause;
use crate::domain::name::WorkloadName;
use crate::domain::news::News;
use crate::domain::no_forecast::NoForecast;
use crate::domain::outlook::OutcomeCounts;
use crate::domain::resource::Resource;
use crate::domain::sample::{GpuId, Sample};
use crate::domain::saved::Saved;
use crate::domain::snapshot::Snapshot;

/// Most budgets of a node never get this full, and until then they cost no history.
const WORTH_TRACKING: f64 = 0.01;
/// A budget's history survives this long without a reading.
const GRACE_SECONDS: f64 = 60.0;
/// Bounds the size of what is stored. A node of 250 pods follows fewer budgets.
const MAX_SAVED: usize = 2000;

/// A subject as it is known from one snapshot to the next.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Identity {
    Node,
    Cgroup(CgroupId, Option<Arc<str>>),
    /// The kernel reuses a device number as soon as it is free.
    Mount(u64, Option<Arc<WorkloadName>>),
    Gpu(Arc<GpuId>),
}

/// Every budget is looked up at every sample, so the names, which lie elsewhere in memory, are left out.
impl Hash for Identity {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Node => {}
            Self::Cgroup(number, _) | Self::Mount(number, _) => number.hash(state),
            Self::Gpu(id) => id.hash(state),
        }
    }
}

type Key = (Identity, Resource);

#[derive(Clone, Serialize, Deserialize)]
pub struct SavedTracker {
    key: Key,
    kept: Kept,
}

fn key(budget: &Budget, snapshot: &Snapshot) -> Option<Key> {
    let identity = match budget.subject {
        Subject::Node => Identity::Node,
        Subject::Pod(pod) => Identity::Cgroup(snapshot.pods[pod].cgroup?, None),
        Subject::Container(container) => Identity::Cgroup(snapshot.containers[container].cgroup, budget.region.clone()),
        Subject::Mount(mount) => Identity::Mount(snapshot.mounts[mount].device, budget.workload(snapshot).cloned()),
        Subject::Gpu(gpu) => Identity::Gpu(snapshot.gpus[gpu].id.clone()),
    };
    Some((identity, budget.resource))
}

#[derive(Default)]
pub struct Outlook {
    trackers: FxHashMap<Key, Box<Tracker>>,
    plateaus: Plateaus,
    pub outcomes: OutcomeCounts,
}

impl Outlook {
    pub fn forecast(&mut self, budgets: &mut [Budget], snapshot: &Snapshot) {
        let now = snapshot.at;
        for death in snapshot.news.iter().filter_map(News::record).filter(|death| death.is_failure()) {
            self.hear_of_failure(death, now);
        }
        for budget in budgets.iter_mut() {
            self.observe(budget, snapshot);
        }
        self.keep_leaders(budgets, snapshot);
        self.trackers.retain(|(_, resource), tracker| {
            let is_gone = now - tracker.seen_at > GRACE_SECONDS;
            if is_gone {
                tracker.restart();
                self.outcomes.count(*resource, tracker.take_outcome(now));
            }
            !is_gone
        });
    }

    pub fn save(&self, only_with_forecast: bool) -> Vec<SavedTracker> {
        let wanted = self.trackers.iter().filter(|(_, tracker)| tracker.had_forecast || !only_with_forecast);
        wanted.take(MAX_SAVED).map(|(key, tracker)| SavedTracker { key: key.clone(), kept: tracker.keep() }).collect()
    }

    /// Replaces any tracker of the same budget, so the latest must come last.
    pub fn restore(&mut self, saved: Saved<Vec<SavedTracker>>, first: &Sample) {
        let shift = saved.clock_shift(first);
        let trackers = saved.body.into_iter().filter(|tracker| saved.is_same_boot && tracker.kept.is_sound());
        self.trackers.extend(trackers.map(|saved| (saved.key, Tracker::resume(saved.kept, shift, first.at).into())));
    }

    fn hear_of_failure(&mut self, death: &Death, now: f64) {
        self.plateaus.forget_those_of(death.run);
        // A death that was judged from the samples alone rests on the forecast, and so cannot confirm it.
        let is_witnessed = death.verdict.evidence != Evidence::Sampled || death.status.is_some();
        for ((identity, resource), tracker) in &mut self.trackers {
            // A run that dies at a limit of its own has not run the node out.
            let is_elsewhere = *identity == Identity::Node && death.memory_limit_owner != LimitOwner::Other;
            let is_fatal = is_witnessed && death.is_by(*resource) && !is_elsewhere;
            tracker.hear_of_failure(death.run, is_fatal, now);
        }
    }

    fn observe(&mut self, budget: &mut Budget, snapshot: &Snapshot) {
        let Some(key) = key(budget, snapshot) else { return };
        let tracker = match self.trackers.entry(key) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(_) if budget.fill() < WORTH_TRACKING => return,
            Entry::Vacant(new) => new.insert(Tracker::new(budget).into()),
        };
        budget.forecast = tracker.observe(budget, snapshot, &mut self.plateaus);
        self.outcomes.count(budget.resource, tracker.take_outcome(snapshot.at));
        if budget.forecast.is_ok_and(|forecast| forecast.cause == Some(Cause::Unlisted)) {
            // The card's only user is then not the one who fills it.
            budget.gpu_owner = None;
        }
        tracker.has_paged &= budget.forecast.is_ok();
        if tracker.has_paged {
            budget.gpu_owner.clone_from(&tracker.paged_owner);
        }
    }

    fn keep_leaders(&mut self, budgets: &mut [Budget], snapshot: &Snapshot) {
        let candidates = budgets.iter().enumerate().filter_map(|(index, budget)| {
            let forecast = budget.forecast.ok()?;
            let has_paged = self.trackers.get(&key(budget, snapshot)?)?.has_paged;
            Some(Candidate { index, budget, forecast, has_paged })
        });
        let leaders: Vec<usize> = nesting::leaders(candidates.collect(), snapshot).iter().map(|c| c.index).collect();
        for (index, budget) in budgets.iter_mut().enumerate() {
            if budget.forecast.is_ok() && !leaders.contains(&index) {
                budget.forecast = Err(NoForecast::AnotherRunsOutFirst);
            }
            if budget.is_urgent()
                && let Some(tracker) = key(budget, snapshot).and_then(|key| self.trackers.get_mut(&key))
            {
                tracker.has_paged = true;
                tracker.paged_owner.clone_from(&budget.gpu_owner);
            }
        }
    }
}
