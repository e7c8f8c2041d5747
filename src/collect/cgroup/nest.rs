//! The cgroups that one process lies in, as far as they can be seen, and which of them is its job's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::memory::{self, KeptFiles, MemoryFiles};
use super::place::{Hierarchy, Place, Subtree, Version};
use super::tasks::TaskLimits;
use super::watch::Watcher;
use crate::collect::fault::Faults;
use crate::collect::files::{self, Folder, Reader};
use crate::collect::pace::Pulse;
use crate::collect::source::{Draft, Setup};
use crate::domain::cgroup::{CgroupId, CgroupIdentity, Role};
use crate::domain::form::{self, Form};
use crate::domain::name::Platform;
use crate::domain::sample::{CgroupMemory, CgroupSample, Members};

pub const JOB: CgroupId = 1;

pub struct Nest {
    /// The cgroup that the process is in.
    home: Option<Arc<Place>>,
    /// Outermost first: the ancestors with a limit, the job's cgroup, and the steps in that.
    levels: Vec<Level>,
    /// The innermost that counts memory, unless that is the whole machine.
    innermost: Option<Level>,
    pub platform: Option<Platform>,
    tasks: TaskLimits,
    reader: Reader,
}

struct Level {
    place: Arc<Place>,
    /// `None` for the job's own.
    role: Option<Role>,
    kept: KeptFiles,
    memory: CgroupMemory,
}

impl Nest {
    pub fn around(pid: u32, setup: &Setup) -> Self {
        let (hierarchy, mut reader) = (&setup.hierarchy, Reader::default());
        let path = path_of(pid, hierarchy.version, &setup.procfs, &mut reader).unwrap_or_default();
        let forms = forms_along(&path);
        let home = find(pid, &path, hierarchy, &mut reader);
        let mut chain: Vec<(Arc<Place>, &Form, bool)> = Vec::new();
        let outwards = home.iter().flat_map(|home| home.path.ancestors()).filter(|up| !up.as_os_str().is_empty());
        for (up, form) in outwards.zip(forms.iter().rev().chain([&Form::Plain])) {
            let place = Arc::new(Place::new(hierarchy.clone(), JOB + 1 + chain.len() as CgroupId, 0, up.to_owned()));
            // The machine's own cgroup has no limit file under v2, and has `release_agent` under v1.
            let has_limit = memory::has_limit(&place, &mut reader, &mut Faults::default());
            if let Some(has_limit) = has_limit.filter(|_| place.open("release_agent").is_err()) {
                chain.push((place, form, has_limit));
            }
        }
        // A limit on a slice or a pod is shared with others, and so is not the job's.
        let is_container =
            |place: &Place, form: &Form| matches!(form, Form::Container { .. }) || place.path == Path::new(".");
        let is_jobs = |(place, form, has_limit): &(Arc<Place>, &Form, bool)| {
            is_container(place, form)
                || (*has_limit && **form == Form::Plain && place.path.extension() != Some("slice".as_ref()))
        };
        let of_slurm = chain.iter().position(|(_, form, _)| matches!(form, Form::SlurmJob { .. }));
        let job = of_slurm.or_else(|| chain.iter().position(is_jobs));
        let level = |place: &Arc<Place>, role| Level {
            place: place.clone(),
            role,
            kept: KeptFiles::default(),
            memory: CgroupMemory::default(),
        };
        let levels = chain.iter().enumerate().rev().filter_map(|(depth, (place, _, has_limit))| match job {
            Some(job) if depth == job => Some(level(place, None)),
            Some(job) if depth < job => has_limit.then(|| level(place, Some(Role::Step))),
            _ => has_limit.then(|| level(place, Some(Role::Group))),
        });
        let platform = match job.map(|job| &chain[job]) {
            _ if forms.iter().any(|form| matches!(form, Form::SlurmJob { .. })) => Some(Platform::Slurm),
            _ if forms.iter().any(|form| matches!(form, Form::Pod { .. } | Form::Kubepods)) => {
                Some(Platform::Kubernetes)
            }
            Some((place, form, _)) if is_container(place, form) => Some(Platform::Docker),
            _ => None,
        };
        Self {
            levels: levels.collect(),
            innermost: chain.first().map(|(place, ..)| level(place, None)),
            home: home.map(Arc::new),
            platform,
            tasks: TaskLimits::new(hierarchy.clone(), setup.procfs.clone()),
            reader,
        }
    }

    pub fn is_in_sight(&self) -> bool {
        self.home.is_some()
    }

    /// Whether the job has a cgroup of its own, whose figures can stand for it.
    pub fn has_own_cgroup(&self) -> bool {
        self.levels.iter().any(|level| level.role.is_none())
    }

    /// The processes that share the process's cgroup, sorted.
    pub fn neighbours(&mut self, faults: &mut Faults) -> Option<Vec<u32>> {
        Some(Subtree(Arc::new([self.home.clone()?])).members(&mut self.reader, faults)?.pids)
    }

    pub fn kills(&mut self, faults: &mut Faults) -> Option<u64> {
        memory::read_kills(&self.innermost.as_ref()?.place, &mut self.reader, faults)
    }

    /// The most that the job's own cgroup has ever used. cgroup v2 keeps that from Linux 5.19.
    pub fn high_water(&mut self) -> Option<u64> {
        let place = &self.levels.iter().find(|level| level.role.is_none())?.place;
        let name = if place.hierarchy.version == Version::V1 { "memory.max_usage_in_bytes" } else { "memory.peak" };
        self.reader.read(place.open(name).ok()?).and_then(files::number).ok()
    }

    /// Adds the levels to the draft. Without a cgroup of its own, the job gets the figures of the one that it shares.
    pub fn read(
        &mut self,
        identity: &Arc<CgroupIdentity>,
        members: Arc<Members>,
        draft: &mut Draft,
        faults: &mut Faults,
    ) {
        let has_swap = draft.sample.node.meminfo.swap_total != Some(0);
        let (cgroups, mut job) = (&mut draft.sample.cgroups, None);
        for level in &mut self.levels {
            let (memory, parent) =
                (level.read(has_swap, &mut self.reader, faults), job.or(cgroups.len().checked_sub(1)));
            let (id, identity) = match level.role.clone() {
                Some(role) => (level.place.id, Arc::new(CgroupIdentity { path: level.place.id.to_string(), role })),
                None => (JOB, identity.clone()),
            };
            job = job.or((id == JOB).then_some(cgroups.len()));
            cgroups.push(CgroupSample { memory, ..CgroupSample::new(id, identity, parent) });
        }
        let job = job.unwrap_or_else(|| {
            let shared = self.innermost.as_mut().map(|level| level.read(has_swap, &mut self.reader, faults));
            let memory = CgroupMemory { limit: None, high: None, ..shared.unwrap_or_default() };
            cgroups.push(CgroupSample {
                memory,
                ..CgroupSample::new(JOB, identity.clone(), cgroups.len().checked_sub(1))
            });
            cgroups.len() - 1
        });
        cgroups[job].members = Some(members);
        // cgroup v1 tells the limit of an ancestor that is out of sight.
        let unseen = cgroups[job].memory.stat.hierarchical_limit;
        if !cgroups.iter().any(|cgroup| cgroup.memory.limit.is_some() && cgroup.memory.limit <= unseen) {
            cgroups[job].memory.limit = unseen.or(cgroups[job].memory.limit);
        }
        let count = cgroups.len();
        draft.pulses = vec![Pulse::Moved; count];
        if let Some(home) = &self.home {
            let own = self.levels.iter().find(|level| level.role.is_none()).map_or(home, |level| &level.place);
            draft.subtrees = vec![Subtree(Arc::new([own.clone(), home.clone()])); count];
            self.tasks.read(draft);
        }
        draft.subtrees = vec![Subtree::none(); count];
    }
}

impl Level {
    fn read(&mut self, has_swap: bool, reader: &mut Reader, faults: &mut Faults) -> CgroupMemory {
        let mut files =
            MemoryFiles { place: &self.place, kept: &mut self.kept, memory: &mut self.memory, reader, faults };
        files.memory.usage = files.usage();
        files.read_limit(&Watcher::default(), true);
        files.read_stat(has_swap);
        files.read_details(has_swap);
        files.read_events(std::slice::from_ref(&self.place));
        // A kill in the cgroup need not be the job's.
        CgroupMemory { oom_kills: None, ..self.memory }
    }
}

fn path_of(pid: u32, version: Version, procfs: &Folder, reader: &mut Reader) -> Option<PathBuf> {
    files::lines(reader.read_at(procfs, format!("{pid}/cgroup")).ok()?).find_map(|line| {
        let mut fields = line.splitn(3, |byte| *byte == b':');
        let (controllers, path) = (fields.nth(1)?, fields.next()?);
        let wanted: &[u8] = if version == Version::V1 { b"memory" } else { b"" };
        controllers.split(|byte| *byte == b',').any(|name| name == wanted).then(|| OsStr::from_bytes(path).into())
    })
}

fn forms_along(path: &Path) -> Vec<Form> {
    let mut forms: Vec<Form> = Vec::new();
    for name in path.iter().skip(1) {
        forms.push(form::classify(&name.to_string_lossy(), forms.contains(&Form::SlurmRoot)));
    }
    forms
}

/// A container may have only its own part of the hierarchy mounted, so ever shorter ends of the path are tried.
fn find(pid: u32, path: &Path, hierarchy: &Arc<Hierarchy>, reader: &mut Reader) -> Option<Place> {
    (1..=path.iter().count()).find_map(|skipped| {
        let below: PathBuf = [OsStr::new(".")].into_iter().chain(path.iter().skip(skipped)).collect();
        let (place, mut members) = (Place::new(hierarchy.clone(), JOB, 0, below), Members::default());
        place.add_members(&mut members, reader, &mut Faults::default()).ok()?;
        members.pids.contains(&pid).then_some(place)
    })
}
