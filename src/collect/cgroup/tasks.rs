//! The `pids.max` limits above and inside each workload, and how full they are.
//!
//! Most levels have no limit, and most limits are far off, so both are read seldom until that changes. A node need not
//! have the controller, and a file that cannot be read is taken for no limit.

use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::memory::parse_limit;
use super::place::{Hierarchy, Subtree, Version};
use crate::collect::files::{self, Folder, Reader};
use crate::collect::pace::{Pace, Pulse, Timer};
use crate::collect::source::Draft;
use crate::domain::cgroup::CgroupId;
use crate::domain::resource::Resource;
use crate::domain::sample::{CgroupSample, Fill, TaskLevel, Tasks};

/// How many workloads' limits are looked up a second, and how many far-off limits have their use read.
const SEARCHES_PER_SECOND: f64 = 2.0;
const COUNTS_PER_SECOND: f64 = 10.0;
const LONGEST_SEARCH_SECONDS: f64 = 120.0;

pub struct TaskLimits {
    /// The root of the hierarchy that has the controller.
    root: Option<Folder>,
    version: Version,
    procfs: Arc<Folder>,
    reader: Reader,
    workloads: FxHashMap<CgroupId, Workload>,
    /// By path, since workloads share the levels above them.
    limited: FxHashMap<Arc<Path>, Level>,
}

#[derive(Default)]
struct Workload {
    /// Its own cgroup, and the levels that have a limit.
    home: Option<PathBuf>,
    levels: Vec<(Arc<Path>, TaskLevel)>,
    timer: Timer,
    /// It starts short and doubles, because a runtime sets limits after it has made the cgroup.
    patience: f64,
    moved_at: Option<f64>,
    seen_at: f64,
}

#[derive(Default)]
struct Level {
    fill: Option<Fill>,
    timer: Timer,
    read_at: Option<f64>,
}

impl TaskLimits {
    pub fn new(memory: Arc<Hierarchy>, procfs: Arc<Folder>) -> Self {
        let path = match memory.version {
            Version::V2 => Some(memory.root.path.clone()),
            Version::V1 => {
                memory.root.path.ancestors().find(|up| !up.join("cgroup.procs").exists()).map(|up| up.join("pids"))
            }
        };
        let (root, version) = (path.and_then(|path| Folder::open(&path).ok()), memory.version);
        let (reader, workloads, limited) = Default::default();
        Self { root, version, procfs, reader, workloads, limited }
    }

    pub fn read(&mut self, draft: &mut Draft) {
        let Some(root) = &self.root else { return };
        let (pace, known) = (draft.pace, self.workloads.len());
        let search_period = (known as f64 / SEARCHES_PER_SECOND).clamp(pace.interval, LONGEST_SEARCH_SECONDS);
        let count_period = pace.period(self.limited.len(), COUNTS_PER_SECOND);
        for ((cgroup, subtree), pulse) in draft.sample.cgroups.iter_mut().zip(&draft.subtrees).zip(&draft.pulses) {
            if !cgroup.identity.role.is_workload() || draft.sandboxes.binary_search(&cgroup.id).is_ok() {
                continue;
            }
            let patience = if cgroup.appeared_at.is_some() { pace.interval } else { f64::INFINITY };
            let workload =
                self.workloads.entry(cgroup.id).or_insert_with(|| Workload { patience, ..Workload::default() });
            workload.seen_at = pace.now;
            // A new limit matters only once tasks are added, and each of those takes memory.
            if workload.patience < search_period || (*pulse == Pulse::Moved && known > 0) {
                workload.moved_at = Some(pace.now);
            }
            let period = workload.patience.min(search_period);
            if workload.timer.fire_unless_resting(&pace, period, cgroup.id, workload.moved_at) {
                workload.patience *= 2.0;
                let start = (self.version == Version::V1).then(|| v1_home(&self.procfs, cgroup, &mut self.reader));
                workload.search(root, cgroup, subtree, start.flatten(), &mut self.reader);
            }
            let fills = workload.levels.iter().filter_map(|(path, level)| {
                let known = self.limited.entry(path.clone()).or_default();
                Some((known.read(root, path, &pace, count_period, &mut self.reader)?, *level))
            });
            let Some((fill, level)) = fills.filter(|(fill, _)| is_near(*fill, 1.0)).min_by_key(|(fill, _)| fill.free())
            else {
                continue;
            };
            let own = workload.home.as_ref().and_then(|home| count(root, home, &mut self.reader));
            cgroup.tasks = Some(Tasks { fill, own, level });
        }
        self.workloads.retain(|_, workload| workload.seen_at == pace.now);
        self.limited.retain(|_, level| level.read_at == Some(pace.now));
    }
}

impl Workload {
    /// `start` is the cgroup that one of its processes is in, where that may differ from the memory controller's.
    fn search(
        &mut self,
        root: &Folder,
        cgroup: &CgroupSample,
        subtree: &Subtree,
        start: Option<PathBuf>,
        reader: &mut Reader,
    ) {
        let own = &subtree.0[0].path;
        self.home = match &start {
            Some(start) => start.ancestors().find(|up| up.file_name() == own.file_name()).map(Path::to_owned),
            None => Some(own.clone()),
        };
        let inside = subtree.0[1..].iter().map(|place| &*place.path).filter(|_| start.is_none());
        let levels = inside.chain(start.as_deref().unwrap_or(own).ancestors().filter(|up| !up.as_os_str().is_empty()));
        let home = self.home.as_deref();
        let whose = |path: &Path| match home {
            Some(home) if path.starts_with(home) => TaskLevel::Own,
            Some(home) if home.parent() == Some(path) && cgroup.identity.role.pod_uid().is_some() => TaskLevel::Pod,
            _ => TaskLevel::Shared,
        };
        self.levels =
            levels.filter(|path| limit(root, path, reader).is_some()).map(|path| (path.into(), whose(path))).collect();
    }
}

impl Level {
    fn read(&mut self, root: &Folder, path: &Path, pace: &Pace, period: f64, reader: &mut Reader) -> Option<Fill> {
        if self.read_at.replace(pace.now) != Some(pace.now) {
            let is_due = self.timer.fire(pace, period, path.as_os_str().len() as u64);
            if is_due || self.fill.is_some_and(|fill| is_near(fill, 0.5)) {
                self.fill =
                    count(root, path, reader).zip(limit(root, path, reader)).map(|(used, size)| Fill { used, size });
            }
        }
        self.fill
    }
}

/// Whether the fill is at least `share` of that from which the budget is listed.
fn is_near(fill: Fill, share: f64) -> bool {
    fill.used as f64 >= share * Resource::Tasks.row().listed_from * fill.size as f64
}

fn limit(root: &Folder, path: &Path, reader: &mut Reader) -> Option<u64> {
    reader.read_at(root, path.join("pids.max")).and_then(parse_limit).ok()?
}

fn count(root: &Folder, path: &Path, reader: &mut Reader) -> Option<u64> {
    reader.read_at(root, path.join("pids.current")).and_then(files::number).ok()
}

/// cgroup v1 lets a process be at another path in each hierarchy. `None` if the path lies outside the agent's cgroup
/// namespace; container runtimes use the same path in all of them.
fn v1_home(procfs: &Folder, cgroup: &CgroupSample, reader: &mut Reader) -> Option<PathBuf> {
    parse_pids_cgroup(reader.read_at(procfs, format!("{}/cgroup", cgroup.members.as_ref()?.pids.first()?)).ok()?)
}

/// The path below the `pids` controller's root, from a process's `cgroup` file.
pub fn parse_pids_cgroup(text: &[u8]) -> Option<PathBuf> {
    let path = files::lines(text).find_map(|line| {
        let mut fields = line.splitn(3, |byte| *byte == b':').skip(1);
        fields.next()?.split(|byte| *byte == b',').any(|name| name == b"pids").then(|| fields.next())?
    })?;
    let path = Path::new(".").join(Path::new(std::ffi::OsStr::from_bytes(path)).strip_prefix("/").ok()?);
    (!path.components().any(|part| part == Component::ParentDir)).then_some(path)
}
