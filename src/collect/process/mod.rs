//! The process source: locked and pinned bytes, open files, address space and limits, summed up by workload.

pub mod files;
pub mod sweep;
mod visit;

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashMap;

use self::sweep::{Sweep, Target};
use self::visit::Context;
use super::fault::Faults;
use super::files::{Folder, Reader};
use super::health::Verdict;
use super::pace::{Pace, Timer};
use super::source::{Draft, Setup, Source, Workload};
use super::worker::{BlockingReader, Round, Worker};
use crate::domain::cgroup::CgroupId;
use crate::domain::processes::ProcessSummary;
use crate::domain::status::{Problem, SourceInfo, SourceState, SourceStatus};
use crate::domain::text::printable;

const VISITS_PER_SECOND: f64 = 25.0;
const REREADS_PER_SECOND: f64 = 20.0;
const LONGEST_REREAD_SECONDS: f64 = 120.0;
/// On a large node, a smaller change in the node's locked bytes does not cause every process to be read again. A daemon
/// under `mlockall` moves them by a page now and then.
const LOCKS_MOVED_BYTES: u64 = 256 << 10;

struct ProcessRequest {
    pub pace: Pace,
    pub targets: Vec<Target>,
    pub gpu_pids: Vec<u32>,
    /// The node's locked and pinned bytes. While these do not change, no process's own figures need reading again.
    pub node_locks: (Option<u64>, Option<u64>),
    /// Whether some workload's processes are outside the agent's pid namespace.
    pub pids_hidden: bool,
}

#[derive(Default)]
struct ProcessReport {
    pub summaries: FxHashMap<CgroupId, Arc<ProcessSummary>>,
    pub gpu_process_names: FxHashMap<u32, Arc<str>>,
}

struct ProcessReader {
    procfs: Arc<Folder>,
    reader: Reader,
    sweeps: FxHashMap<CgroupId, Sweep>,
    names: FxHashMap<u32, (Timer, Option<Arc<str>>)>,
    locks: NodeTotal,
    pins: NodeTotal,
}

/// The node's locked or pinned bytes, as of their last notable change. Comparing with that lets small changes add up.
#[derive(Default)]
struct NodeTotal {
    bytes: Option<u64>,
    changed_at: f64,
}

impl NodeTotal {
    fn follow(&mut self, bytes: Option<u64>, ignored: u64, now: f64) {
        if bytes.zip(self.bytes).map_or(bytes != self.bytes, |(new, old)| new.abs_diff(old) > ignored) {
            *self = Self { bytes, changed_at: now };
        }
    }
}

impl ProcessReader {
    pub fn new(procfs: Arc<Folder>) -> Self {
        Self {
            procfs,
            reader: Reader::default(),
            sweeps: FxHashMap::default(),
            names: FxHashMap::default(),
            locks: NodeTotal::default(),
            pins: NodeTotal::default(),
        }
    }

    fn name_gpu_processes(&mut self, request: &ProcessRequest, faults: &mut Faults) -> FxHashMap<u32, Arc<str>> {
        self.names.retain(|pid, _| request.gpu_pids.contains(pid));
        for &pid in &request.gpu_pids {
            let (timer, name) = self.names.entry(pid).or_default();
            if timer.fire(&request.pace, request.pace.detail_interval, pid.into()) {
                let path = format!("{pid}/status");
                let bytes = self.reader.read_at(&self.procfs, &path).and_then(files::parse_name);
                *name = faults.check(bytes, || self.procfs.path.join(&path)).map(|bytes| printable(bytes).into());
            }
        }
        self.names.iter().filter_map(|(pid, (_, name))| Some((*pid, name.clone()?))).collect()
    }
}

impl BlockingReader for ProcessReader {
    type Request = ProcessRequest;
    type Report = ProcessReport;

    fn read(&mut self, request: ProcessRequest, round: &mut Round) -> ProcessReport {
        let pace = request.pace;
        let processes: usize = request.targets.iter().map(|target| target.members.pids.len()).sum();
        let sweep_period = pace.period(processes, VISITS_PER_SECOND);
        let rests = self.procfs.live && sweep_period >= pace.detail_interval;
        let (locked, pinned) = request.node_locks;
        self.locks.follow(locked, if rests { LOCKS_MOVED_BYTES } else { 0 }, pace.now);
        self.pins.follow(pinned, 0, pace.now);
        let mut faults = Faults::default();
        let mut report = ProcessReport {
            gpu_process_names: self.name_gpu_processes(&request, &mut faults),
            summaries: FxHashMap::with_capacity_and_hasher(request.targets.len(), Default::default()),
        };
        let mut context = Context {
            procfs: &self.procfs,
            reader: &mut self.reader,
            faults: &mut faults,
            pace,
            sweep_period,
            reread_period: (processes as f64 / REREADS_PER_SECOND).min(LONGEST_REREAD_SECONDS).max(sweep_period),
            rests,
            locks_changed_at: self.locks.changed_at,
            pins_changed_at: self.pins.changed_at,
            path: String::new(),
        };
        for target in request.targets.iter().filter(|target| round.enter(target.id)) {
            let sweep = self.sweeps.entry(target.id).or_default();
            sweep.advance(target, &mut context);
            report.summaries.extend(sweep.summary.clone().map(|summary| (target.id, summary)));
        }
        if self.sweeps.len() > report.summaries.len() {
            let current: rustc_hash::FxHashSet<CgroupId> = request.targets.iter().map(|target| target.id).collect();
            self.sweeps.retain(|id, _| current.contains(id));
        }
        round.outcome.faults = faults;
        if request.pids_hidden {
            let reason = "workloads' processes are in another pid namespace; set hostPID: true, or Docker's --pid=host";
            let fix = Problem::SetUp("Set hostPID: true in the pod, or start the container with --pid=host.");
            round.outcome.verdict = Some(Verdict::new(SourceState::Degraded, reason).because(fix));
        } else if self.sweeps.values().any(|sweep| sweep.is_concealed) {
            let reason =
                format!("workloads' processes are missing from {}, as with hidepid", self.procfs.path.display());
            let fix = Problem::SetUp(
                "Run it with CAP_SYS_PTRACE or in the group of procfs's gid= option, and without systemd's ProtectProc.",
            );
            round.outcome.verdict = Some(Verdict::new(SourceState::Degraded, reason).because(fix));
        }
        report
    }
}

static INFO: SourceInfo = SourceInfo::new("process", "locked bytes, open files and process counts");

struct ProcessSource {
    worker: Worker<ProcessReader>,
}

pub fn source(setup: &Setup) -> Box<dyn Source> {
    let procfs = setup.procfs.clone();
    Box::new(ProcessSource {
        worker: Worker::new(&INFO, setup.fault_memory, move || ProcessReader::new(procfs.clone())),
    })
}

impl Source for ProcessSource {
    fn read(&mut self, draft: &mut Draft) {
        let request = || {
            let targets = draft.workloads().map(|Workload { cgroup, members, subtree, pulse }| Target {
                id: cgroup.id,
                members: members.clone(),
                subtree: subtree.clone(),
                usage: [cgroup.memory.stat.active_file, cgroup.memory.stat.inactive_file]
                    .into_iter()
                    .flatten()
                    .fold(cgroup.memory.usage.unwrap_or(0), u64::saturating_sub),
                unevictable: cgroup.memory.stat.unevictable,
                pulse,
            });
            Some(ProcessRequest {
                pace: draft.pace,
                targets: targets.collect(),
                gpu_pids: draft.gpu_pids.all.clone(),
                node_locks: (draft.sample.node.meminfo.mlocked, draft.sample.node.pinned),
                pids_hidden: draft.pids_hidden,
            })
        };
        let Some(report) = self.worker.call(draft.deadline(), request) else { return };
        for cgroup in &mut draft.sample.cgroups {
            cgroup.processes = report.summaries.get(&cgroup.id).cloned();
        }
        draft.gpu_pids.names.clone_from(&report.gpu_process_names);
    }

    fn status(&mut self, now: Instant) -> SourceStatus {
        self.worker.status(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_total_that_flickers_has_not_changed_and_one_that_creeps_has() {
        let mut total = NodeTotal::default();
        let readings = [Some(100), Some(104), Some(96), Some(106), Some(112), Some(116), None];
        let changes = readings.into_iter().zip(1..).map(|(bytes, now)| {
            total.follow(bytes, 10, f64::from(now));
            total.changed_at
        });
        assert_eq!(changes.collect::<Vec<_>>(), [1.0, 1.0, 1.0, 1.0, 5.0, 5.0, 7.0]);
    }
}
