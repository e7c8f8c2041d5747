//! The tmpfs source: every workload's /dev/shm and memory volumes, and the host's own, by `statfs`.

mod host;
pub mod mountinfo;
pub mod plan;
mod rest;
pub mod statfs;
mod table;
mod viewer;

use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use self::host::Host;
use self::plan::{Plan, Route};
use self::rest::Rests;
use self::table::Table;
use self::viewer::Viewer;
use super::fault::ReadError;
use super::files::Folder;
use super::pace::{Pace, Pulse, Timer};
use super::source::{Draft, Setup, Source, Workload};
use super::worker::{BlockingReader, Round, Worker};
use crate::domain::cgroup::{CgroupId, Role};
use crate::domain::sample::{MountSample, TmpfsUsage};
use crate::domain::status::{Capability, SourceInfo, SourceStatus};

/// How many `mountinfo` files are read a second. They seldom change, and cost far more than `statfs`.
const TABLES_PER_SECOND: f64 = 4.0;
/// The id that is passed to [`Round::enter`] for the host's own mounts. No workload has it.
const HOST_ITEM: u64 = 1 << 62;

struct TmpfsRequest {
    pub pace: Pace,
    pub viewers: Vec<Viewer>,
    /// Whether pid 1 is the host's, and not the agent's own container's.
    pub host_visible: bool,
}

struct TmpfsReader {
    procfs: Arc<Folder>,
    host: Host,
    host_timer: Timer,
    tables: FxHashMap<CgroupId, Table>,
    plan: Plan,
    rests: Rests,
    started: bool,
}

impl TmpfsReader {
    pub fn new(procfs: Arc<Folder>) -> Self {
        Self {
            procfs,
            host: Host::default(),
            host_timer: Timer::default(),
            tables: FxHashMap::default(),
            plan: Plan::default(),
            rests: Rests::default(),
            started: false,
        }
    }

    fn refresh_plan(&mut self, request: &TmpfsRequest, round: &mut Round) {
        let pace = &request.pace;
        let period =
            (request.viewers.len() as f64 / TABLES_PER_SECOND).clamp(pace.interval, 6.0 * pace.detail_interval);
        let started = std::mem::replace(&mut self.started, true);
        let host_changed = self.host_timer.fire(pace, period, 0) && self.read_host(request, round);
        let mut changed = false;
        for viewer in &request.viewers {
            let table =
                self.tables.entry(viewer.id).or_insert_with(if started { Table::default } else { Table::settled });
            changed |= round.enter(viewer.id)
                && table.refresh(viewer, &self.host, &self.procfs, pace, period, &mut round.outcome.faults);
        }
        if self.tables.len() > request.viewers.len() {
            let current: FxHashSet<CgroupId> = request.viewers.iter().map(|viewer| viewer.id).collect();
            self.tables.retain(|id, _| current.contains(id));
            changed = true;
        }
        // A new mount can get the device number of one just removed, so an old host table could mistake it for that
        // one.
        if changed {
            self.read_host(request, round);
        }
        if changed || host_changed {
            let own_pid = self.procfs.live.then(std::process::id);
            self.plan = plan::make(&self.host.entries, &request.viewers, &self.tables, own_pid);
        }
    }

    /// Reads the host's mount table, and returns whether it has changed.
    fn read_host(&mut self, request: &TmpfsRequest, round: &mut Round) -> bool {
        if !round.enter(HOST_ITEM) {
            return false;
        }
        let faults = &mut round.outcome.faults;
        let host = if request.host_visible { Host::read(&self.procfs, faults) } else { Some(Host::default()) };
        // A failed read keeps the last table. Without one, every mount would pass for a workload's own.
        host.is_some_and(|host| std::mem::replace(&mut self.host, host) != self.host)
    }

    /// Measures every planned mount that is not at rest. If the process through which one is reached has gone, its
    /// workload's table is marked stale.
    fn measure_all(&mut self, request: &TmpfsRequest, round: &mut Round) -> Vec<MountSample> {
        let mut samples = Vec::with_capacity(self.plan.mounts.len());
        let mut roots = Roots { procfs: &self.procfs, open: None };
        let stirring = request.viewers.iter().filter(|viewer| viewer.pulse != Pulse::Still);
        let pulses: FxHashMap<_, _> = stirring.map(|viewer| (viewer.id, viewer.pulse)).collect();
        for mount in &mut self.plan.mounts {
            let pulse = mount.identity.views.iter().filter_map(|(viewer, _)| pulses.get(viewer).copied()).max();
            if let Some(sample) = self.rests.recall(&mount.identity, pulse.unwrap_or(Pulse::Still), &request.pace) {
                samples.push(sample);
                continue;
            }
            let mut failure = None;
            for (index, route) in mount.routes.iter().enumerate() {
                if !round.enter(route.viewer.unwrap_or(HOST_ITEM)) {
                    continue;
                }
                match roots.measure(route, mount.identity.device) {
                    Ok(usage) => {
                        let sample = MountSample { identity: mount.identity.clone(), usage };
                        self.rests.note(&sample, request.pace.now);
                        samples.push(sample);
                        mount.routes.swap(0, index);
                        failure = None;
                        break;
                    }
                    Err(Unreached::ProcessGone) => {
                        if let Some(table) = route.viewer.and_then(|id| self.tables.get_mut(&id)) {
                            table.stale = true;
                        }
                    }
                    Err(Unreached::Failed(ReadError::Gone)) => {}
                    Err(Unreached::Failed(error)) => failure = Some((error, index)),
                }
            }
            if let Some((error, index)) = failure {
                let Route { pid, path, .. } = &mount.routes[index];
                let path = || self.procfs.path.join(format!("{pid}/root")).join(path.strip_prefix("/").unwrap_or(path));
                round.outcome.faults.check::<(), _>(Err(error), path);
            }
        }
        self.rests.forget_unseen(request.pace.now);
        samples
    }
}

enum Unreached {
    ProcessGone,
    Failed(ReadError),
}

/// Keeps the last `/proc/PID/root` open from one mount to the next, since most are reached through pid 1's.
struct Roots<'a> {
    procfs: &'a Folder,
    open: Option<(u32, OwnedFd)>,
}

impl Roots<'_> {
    fn measure(&mut self, route: &Route, device: u64) -> Result<TmpfsUsage, Unreached> {
        let root = match self.open.take().filter(|(pid, _)| *pid == route.pid) {
            Some((_, root)) => root,
            None => statfs::open_root(self.procfs, route.pid).map_err(|error| match error {
                ReadError::Gone => Unreached::ProcessGone,
                other => Unreached::Failed(other),
            })?,
        };
        let (_, root) = self.open.insert((route.pid, root));
        let mount = statfs::open_mount(self.procfs, root, &route.path).map_err(Unreached::Failed)?;
        statfs::measure(self.procfs, mount, device).map_err(Unreached::Failed)
    }
}

impl BlockingReader for TmpfsReader {
    type Request = TmpfsRequest;
    type Report = Vec<MountSample>;

    fn read(&mut self, request: TmpfsRequest, round: &mut Round) -> Vec<MountSample> {
        self.refresh_plan(&request, round);
        let mut samples = self.measure_all(&request, round);
        if samples.len() < self.plan.mounts.len() && self.tables.values().any(|table| table.stale) {
            // The process through which a mount was reached has exited. Try another at once, so that the series has no
            // gap.
            self.refresh_plan(&request, round);
            samples = self.measure_all(&request, round);
        }
        if let Some(overflow) = &self.plan.overflow {
            round.outcome.faults.add(overflow.clone());
        }
        samples
    }
}

static INFO: SourceInfo = SourceInfo {
    capabilities: &[Capability::SysPtrace, Capability::DacReadSearch],
    is_optional: true,
    ..SourceInfo::new("tmpfs", "/dev/shm and other tmpfs mounts")
};

struct TmpfsSource {
    worker: Worker<TmpfsReader>,
}

pub fn source(setup: &Setup) -> Box<dyn Source> {
    let procfs = setup.procfs.clone();
    let worker = Worker::new(&INFO, setup.fault_memory, move || TmpfsReader::new(procfs.clone()));
    Box::new(TmpfsSource { worker: worker.enabled(setup.config.tmpfs.enabled) })
}

impl Source for TmpfsSource {
    fn read(&mut self, draft: &mut Draft) {
        let request = || {
            let viewers = draft.workloads().map(|Workload { cgroup, members, subtree, pulse }| Viewer {
                id: cgroup.id,
                identity: cgroup.identity.clone(),
                members: members.clone(),
                subtree: subtree.clone(),
                is_container: matches!(cgroup.identity.role, Role::Container { .. }),
                pulse,
            });
            Some(TmpfsRequest { pace: draft.pace, viewers: viewers.collect(), host_visible: draft.host_visible })
        };
        draft.sample.mounts = self.worker.call(draft.deadline(), request).cloned().unwrap_or_default();
    }

    fn status(&mut self, now: Instant) -> SourceStatus {
        self.worker.status(now)
    }
}
