//! Learns through inotify when a limit is written or a cgroup is made, so that neither need be polled.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use rustc_hash::FxHashSet;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

/// A watcher takes at most one in this many of the inotify watches that a user may have, since the user's other
/// processes, such as the kubelet, share that limit.
const WATCH_SHARE: usize = 4;
/// The kernel's least default for `max_user_watches`.
const LEAST_USER_WATCHES: usize = 8192;

#[derive(Default)]
pub struct Watcher {
    /// Absent for a plain folder, or when the user has no inotify instance left. All is then polled.
    inotify: Option<Arc<OwnedFd>>,
    max_watches: usize,
    fired: FxHashSet<i32>,
    overflowed: bool,
}

/// An inotify watch. Dropping it removes the watch, which the kernel would otherwise keep after the cgroup is gone.
pub struct Watch {
    inotify: Arc<OwnedFd>,
    id: i32,
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = inotify::remove_watch(&self.inotify, self.id);
    }
}

impl Watcher {
    pub fn start() -> Self {
        let allowed = std::fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok();
        Self {
            max_watches: allowed.and_then(|text| text.trim().parse().ok()).unwrap_or(LEAST_USER_WATCHES) / WATCH_SHARE,
            inotify: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok().map(Arc::new),
            ..Self::default()
        }
    }

    /// The inotify descriptor, which is readable when there are events to collect.
    pub fn descriptor(&self) -> Option<&OwnedFd> {
        self.inotify.as_deref()
    }

    pub fn watch_writes(&self, file: impl AsFd) -> Option<Watch> {
        self.watch(file, WatchFlags::MODIFY)
    }

    pub fn watch_children(&self, folder: impl AsFd) -> Option<Watch> {
        self.watch(folder, WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE)
    }

    fn watch(&self, file: impl AsFd, events: WatchFlags) -> Option<Watch> {
        let inotify = self.inotify.as_ref().filter(|inotify| Arc::strong_count(inotify) <= self.max_watches)?;
        let path = format!("/proc/self/fd/{}", file.as_fd().as_raw_fd());
        // Without MASK_CREATE two watches of one file would be the same, and the first drop would end both.
        let id = inotify::add_watch(inotify, path, events | WatchFlags::MASK_CREATE).ok()?;
        Some(Watch { inotify: inotify.clone(), id })
    }

    /// Collects the events since the last call.
    pub fn poll(&mut self) {
        self.fired.clear();
        self.overflowed = false;
        let Some(inotify) = &self.inotify else { return };
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(inotify, &mut buffer);
        while let Ok(event) = events.next() {
            self.overflowed |= event.events().contains(ReadFlags::QUEUE_OVERFLOW);
            self.fired.insert(event.wd());
        }
    }

    /// Whether the next `poll` would find nothing. False where nothing is watched, since it cannot be known.
    pub fn is_quiet(&self) -> bool {
        self.inotify.as_ref().is_some_and(|inotify| rustix::io::ioctl_fionread(inotify) == Ok(0))
    }

    pub fn has_fired(&self, watch: &Watch) -> bool {
        self.overflowed || self.fired.contains(&watch.id)
    }
}
