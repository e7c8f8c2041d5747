//! One workload's tmpfs mounts, read again when it is new, when its processes change, and now and then.

use std::os::fd::OwnedFd;
use std::sync::Arc;

use procfs::FromRead;
use procfs::process::{Stat, StatFlags};

use super::host::{self, Host};
use super::mountinfo::{self, Entry};
use super::statfs;
use super::viewer::Viewer;
use crate::collect::fault::{Faults, ReadError};
use crate::collect::files::{Folder, Reader};
use crate::collect::pace::{Pace, Pulse, Timer};
use crate::domain::sample::Members;

/// How many processes are tried, or compared, from each end of a workload's list.
const PIDS_TRIED: usize = 3;
/// For this long, processes in a new container that look like its runtime's are skipped, as they still see the host's
/// mounts. There is a limit because a workload can give its process any name.
const SETUP_SECONDS: f64 = 30.0;

#[derive(Default)]
pub struct Table {
    /// The mounts, each with the pid of a process through which it can be reached.
    pub entries: Vec<(u32, Entry)>,
    /// Set when a process in `entries` has exited, so that the table is read again.
    pub stale: bool,
    members: Option<Arc<Members>>,
    timer: Timer,
    /// Seconds until the next read. It starts short and doubles, because a runtime is still mounting things when the
    /// cgroup appears.
    patience: f64,
    first_read_at: Option<f64>,
    moved_at: Option<f64>,
}

impl Table {
    /// A table for a workload that is older than the agent, and so needs none of the early reads that a new one gets.
    pub fn settled() -> Self {
        Self { patience: f64::INFINITY, first_read_at: Some(f64::NEG_INFINITY), ..Self::default() }
    }

    /// Returns whether the mounts changed.
    pub fn refresh(
        &mut self,
        viewer: &Viewer,
        host: &Host,
        procfs: &Folder,
        pace: &Pace,
        period: f64,
        faults: &mut Faults,
    ) -> bool {
        let new_members = !self.members.as_ref().is_some_and(|members| Arc::ptr_eq(members, &viewer.members));
        // All of a container's processes share its mounts; a job's may not.
        let may_differ = new_members && (!viewer.is_container || self.entries.is_empty());
        // A new mount matters only once it is written to, and that moves the writer's memory use.
        if self.patience < period || (viewer.pulse == Pulse::Moved && self.members.is_some()) {
            self.moved_at = Some(pace.now);
        }
        let due = self.timer.fire_unless_resting(pace, self.patience.min(period), viewer.id, self.moved_at);
        if !(due || may_differ || std::mem::take(&mut self.stale)) {
            return false;
        }
        self.patience = (self.patience * 2.0).max(pace.interval);
        self.members = Some(viewer.members.clone());
        let is_new = pace.now - *self.first_read_at.get_or_insert(pace.now) < SETUP_SECONDS;
        let entries = read_workload(viewer, is_new, host, procfs, faults);
        std::mem::replace(&mut self.entries, entries) != self.entries
    }
}

fn read_workload(
    viewer: &Viewer,
    is_new: bool,
    host: &Host,
    procfs: &Folder,
    faults: &mut Faults,
) -> Vec<(u32, Entry)> {
    let mut entries: Vec<(u32, Entry)> = Vec::new();
    let mut namespaces = Vec::new();
    let members = viewer.subtree.members_or(&viewer.members, &mut Reader::default(), faults);
    for pid in candidates(&members.pids, procfs) {
        if is_new && viewer.is_container && is_runtime_setting_up(procfs, pid, members.pids.len() == 1) {
            continue;
        }
        let namespace = host::mount_namespace(procfs, pid);
        // Without the right to see a process's namespace, the agent cannot reach its mounts either.
        if namespaces.contains(&namespace) || (namespace.is_none() && !namespaces.is_empty()) {
            continue;
        }
        let on_host = namespace
            .and_then(|namespace| host.shm_shared_with(procfs, pid, namespace))
            .filter(|_| !viewer.is_command());
        let is_hosts = on_host.is_some();
        let is_on_tmpfs = |entry: &Entry| open(procfs, pid, entry).is_ok_and(|mount| statfs::has_tmpfs_on_top(&mount));
        let Some(mut found) = on_host.or_else(|| mountinfo::read_process(procfs, pid, is_on_tmpfs, faults)) else {
            continue;
        };
        if namespaces == [None] {
            entries.clear();
        }
        namespaces.push(namespace);
        // Where two mount namespaces have the same path, the later process's wins: a job makes its own namespace inside
        // the one that started it. The host's never wins, as it comes later only when pids have wrapped around.
        found.retain(|entry| !is_hosts || entries.iter().all(|(_, earlier)| earlier.path != entry.path));
        entries.retain(|(_, earlier)| !found.iter().any(|entry| entry.path == earlier.path && entry != earlier));
        let new: Vec<Entry> =
            found.into_iter().filter(|entry| !entries.iter().any(|(_, known)| known == entry)).collect();
        entries.extend(
            new.into_iter().filter(|entry| entry.whole || is_folder(procfs, pid, entry)).map(|entry| (pid, entry)),
        );
        if viewer.is_container && namespace.is_some() {
            break;
        }
    }
    entries
}

/// Whether a process is the container runtime, which joins the cgroup while it still sees the host's mounts. runc has
/// names such as `runc:[2:INIT]` then; crun is a lone forked process that has yet to run a program.
fn is_runtime_setting_up(procfs: &Folder, pid: u32, is_alone: bool) -> bool {
    Stat::from_file(procfs.path.join(format!("{pid}/stat"))).is_ok_and(|stat| {
        stat.comm.starts_with("runc:[") || (is_alone && stat.flags & StatFlags::PF_FORKNOEXEC.bits() != 0)
    })
}

/// The processes whose mounts are read: the lowest and highest pids, and the agent if it is a member, since it can
/// always reach its own mounts.
fn candidates(pids: &[u32], procfs: &Folder) -> Vec<u32> {
    let (first, rest) = pids.split_at(pids.len().min(PIDS_TRIED));
    let last = &rest[rest.len().saturating_sub(PIDS_TRIED)..];
    let own = Some(std::process::id()).filter(|own| procfs.live && pids.binary_search(own).is_ok());
    own.iter().chain(first).chain(last).copied().collect()
}

/// Whether a mount is a folder. A single file that is bound from the host's /run, such as `resolv.conf`, is no volume.
fn is_folder(procfs: &Folder, pid: u32, entry: &Entry) -> bool {
    open(procfs, pid, entry).err() != Some(ReadError::Gone)
}

fn open(procfs: &Folder, pid: u32, entry: &Entry) -> Result<OwnedFd, ReadError> {
    statfs::open_root(procfs, pid).and_then(|root| statfs::open_mount(procfs, &root, &entry.path))
}
