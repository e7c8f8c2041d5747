//! What every source is given, and what it must do.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};

use super::cgroup::place::{Hierarchy, Subtree};
use super::files::Folder;
use super::pace::{Pace, Pulse};
use super::shared::Shared;
use crate::config::Config;
use crate::domain::cgroup::CgroupId;
use crate::domain::sample::{CgroupSample, Members, Sample};
use crate::domain::status::SourceStatus;

/// One way of reading the system, with a state and failures of its own. One that can block reads through a `Worker`.
pub trait Source: Send {
    /// Runs before any source's `read`, for figures that sources earlier in the list need.
    fn prepare(&mut self, _draft: &mut Draft) {}

    /// Adds its figures to the draft.
    fn read(&mut self, draft: &mut Draft);

    /// Runs after every source's `read`.
    fn finish(&mut self, _draft: &mut Draft) {}

    /// Asked in place of a sample while the node is calm: whether something has happened that calls for one. It must cost
    /// far less than `read`, and lose nothing that `read` would have found.
    fn glance(&mut self, _deadline: Instant) -> Glance {
        Glance::Calm
    }

    fn status(&mut self, now: Instant) -> SourceStatus;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Glance {
    Calm,
    Stirring,
}

impl Glance {
    pub fn calm_if(is_calm: bool) -> Self {
        if is_calm { Self::Calm } else { Self::Stirring }
    }
}

/// Who is sampling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Agent,
    /// `status`, `explain`, `doctor`, `record` or `run`, on its own. It leaves nothing attached to the kernel.
    Command,
}

/// What a source is made from. Sources are made on the main thread, before any other thread exists.
pub struct Setup<'a> {
    pub config: &'a Config,
    pub purpose: Purpose,
    pub procfs: Arc<Folder>,
    pub hierarchy: Arc<Hierarchy>,
    pub shared: Arc<Shared>,
    /// For `Health::new` and `Worker::new`.
    pub fault_memory: Duration,
    /// The zero of `Sample::at`.
    pub started: Instant,
}

/// A sample in the making, and what its sources pass on to those after them.
pub struct Draft<'a> {
    pub sample: Sample,
    pub pace: Pace,
    /// How long one source may be waited for, and when all waiting for this sample must end.
    pub patience: (Duration, Instant),
    /// The cgroups that the model has recognised as pods' sandboxes, which need little reading. Sorted.
    pub sandboxes: &'a [CgroupId],
    pub in_host_pid_namespace: bool,
    /// These two have one for each of the sample's cgroups.
    pub subtrees: Vec<Subtree>,
    pub pulses: Vec<Pulse>,
    /// Whether some workload's processes are outside the agent's pid namespace.
    pub pids_hidden: bool,
    /// Whether pid 1 is the host's, and not that of the agent's own container.
    pub host_visible: bool,
    pub gpu_pids: GpuPids,
}

/// What the sources find out about the processes that NVML lists.
#[derive(Default)]
pub struct GpuPids {
    /// Sorted.
    pub all: Vec<u32>,
    /// Those found in a cgroup, each with its workload if it is in one.
    pub homes: Vec<(u32, Option<CgroupId>)>,
    pub names: FxHashMap<u32, Arc<str>>,
    /// Those whose `maps` show a GPU. Looked for only outside the host's pid namespace.
    pub verified: FxHashSet<u32>,
}

impl Draft<'_> {
    /// Until when a call that starts now may be waited for.
    pub fn deadline(&self) -> Instant {
        (Instant::now() + self.patience.0).min(self.patience.1)
    }

    /// The workloads whose processes are known, without sandboxes.
    pub fn workloads(&self) -> impl Iterator<Item = Workload<'_>> {
        let all = self.sample.cgroups.iter().zip(&self.subtrees).zip(&self.pulses);
        all.filter_map(|((cgroup, subtree), &pulse)| {
            let members = cgroup.members.as_ref().filter(|_| self.sandboxes.binary_search(&cgroup.id).is_err())?;
            Some(Workload { cgroup, members, subtree, pulse })
        })
    }
}

pub struct Workload<'a> {
    pub cgroup: &'a CgroupSample,
    pub members: &'a Arc<Members>,
    pub subtree: &'a Subtree,
    pub pulse: Pulse,
}
