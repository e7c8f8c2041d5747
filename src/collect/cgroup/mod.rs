//! The cgroup source: finds the workloads on the node and reads their memory figures.
//!
//! These files never block, so it runs on the sampler's own thread.

pub mod home;
mod locate;
mod lookout;
pub mod memory;
pub mod nest;
pub mod pidfd;
pub mod place;
mod reader;
mod roles;
mod round;
mod sampled;
pub mod tasks;
pub mod tree;
mod watch;

use std::time::Instant;

use self::lookout::Lookout;
use self::reader::CgroupReader;
use self::tasks::TaskLimits;
use super::health::Health;
use super::source::{Draft, Glance, Setup, Source};
use super::swing;
use crate::domain::cgroup::CgroupId;
use crate::domain::name::Platform;
use crate::domain::sample::CgroupSample;
use crate::domain::status::{SourceInfo, SourceStatus};

static INFO: SourceInfo = SourceInfo {
    fix: "Mount the host's /sys/fs/cgroup read-only and set --path.cgroupfs to it. If the kernel has the memory \
          controller off, boot with cgroup_enable=memory.",
    ..SourceInfo::new("cgroup", "memory and OOM kills of containers and pods")
};

struct CgroupSource {
    reader: CgroupReader,
    tasks: TaskLimits,
    health: Health,
    sandboxes: Vec<CgroupId>,
    lookout: Option<Lookout>,
    /// The zero of the samples' clock, until the lookout has been started. Absent for a plain folder, which has none.
    live_since: Option<Instant>,
}

pub fn source(setup: &Setup) -> Box<dyn Source> {
    let swing_span = swing::span_for(setup.config.sampling.peak_window.as_secs_f64());
    Box::new(CgroupSource {
        reader: CgroupReader::new(setup.hierarchy.clone(), &setup.procfs, swing_span),
        tasks: TaskLimits::new(setup.hierarchy.clone(), setup.procfs.clone()),
        health: Health::new(&INFO, setup.fault_memory),
        sandboxes: Vec::new(),
        lookout: None,
        live_since: setup.hierarchy.root.live.then_some(setup.started),
    })
}

impl CgroupSource {
    fn ask_lookout(&mut self, draft: &mut Draft) {
        if let Some(started) = self.live_since.take() {
            let warn =
                |error: &_| tracing::warn!(reason = %error, "short-lived kills and exit statuses will be missed");
            self.lookout = Lookout::start(started).inspect_err(warn).ok();
        }
        let Some(lookout) = &mut self.lookout else { return };
        let workloads = draft.workloads().map(|workload| (workload.cgroup.id, workload.members, workload.subtree));
        let sightings = lookout.exchange(workloads, draft.pace.now);
        draft.sample.sightings.extend(sightings);
    }
}

impl Source for CgroupSource {
    fn read(&mut self, draft: &mut Draft) {
        if self.sandboxes != draft.sandboxes {
            draft.sandboxes.clone_into(&mut self.sandboxes);
            self.reader.set_sandboxes(draft.sandboxes);
        }
        let (pace, node, gpu_pids) = (&draft.pace, &draft.sample.node, &draft.gpu_pids.all);
        let mut cgroups = self.health.time(|outcome| self.reader.read(pace, node, gpu_pids, outcome));
        draft.pids_hidden = pids_hidden(&cgroups, draft.in_host_pid_namespace);
        if draft.pids_hidden && !draft.in_host_pid_namespace {
            // An empty list then means "not known", and must not pass for the end of a run.
            cgroups.iter_mut().for_each(|cgroup| drop(cgroup.members.take_if(|members| members.count() == 0)));
        }
        draft.host_visible = !draft.pids_hidden && !self.reader.sees_only_own_container();
        draft.subtrees = self.reader.subtrees().cloned().collect();
        draft.pulses = self.reader.pulses();
        draft.gpu_pids.homes = self.reader.gpu_homes().collect();
        draft.sample.cgroups = cgroups;
        draft.sample.sees_every_pid = draft.host_visible && draft.in_host_pid_namespace;
        draft.sample.own_platform = self.reader.sees_only_own_container().then(own_platform);
        self.tasks.read(draft);
        let coverage = &draft.sample.coverage;
        if !(coverage.kills && coverage.exits) {
            self.ask_lookout(draft);
        }
    }

    fn finish(&mut self, draft: &mut Draft) {
        self.reader.note_tmpfs_rooms(&draft.sample.mounts);
    }

    fn glance(&mut self, _: Instant) -> Glance {
        Glance::calm_if(self.reader.is_calm())
    }

    fn status(&mut self, now: Instant) -> SourceStatus {
        self.health.status(now)
    }
}

/// What started the agent's own container, going by the agent's own environment.
fn own_platform() -> Platform {
    match ["KUBERNETES_SERVICE_HOST", "SLURM_JOB_ID"].map(|name| std::env::var_os(name).is_some()) {
        [true, _] => Platform::Kubernetes,
        [_, true] => Platform::Slurm,
        _ => Platform::Docker,
    }
}

/// Whether workloads' processes are outside the agent's pid namespace.
///
/// cgroup v2 lists a process of another pid namespace as 0. cgroup v1 leaves it out, so there the sign is
/// that most workloads hold anonymous memory and yet list no process.
fn pids_hidden(cgroups: &[CgroupSample], in_host_pid_namespace: bool) -> bool {
    let running = || {
        let with_memory = cgroups.iter().filter(|cgroup| cgroup.memory.stat.anon > Some(0));
        with_memory.filter_map(|cgroup| cgroup.members.as_deref())
    };
    let unseen = || running().filter(|members| members.pids.is_empty()).count();
    cgroups.iter().any(|cgroup| cgroup.members.as_ref().is_some_and(|m| m.hidden > 0 && m.pids.is_empty()))
        || (!in_host_pid_namespace && unseen() > 0 && unseen() * 2 >= running().count())
}
