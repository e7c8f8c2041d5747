//! Without kernel events, catches how runs end before their cgroups are removed, which takes a tenth of a second.
//!
//! A thread waits on a pidfd for each cgroup's oldest process and, under cgroup v2, on inotify for each workload's
//! `memory.events`. When either fires, it reads the kill counter at once.

use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::event::{EventfdFlags, Timespec, eventfd};

use super::home::{Level, home_of};
use super::memory;
use super::pidfd::Followed;
use super::place::{Place, Subtree, Version};
use super::watch::{Watch, Watcher};
use crate::collect::fault::Faults;
use crate::collect::files::Reader;
use crate::domain::cgroup::{CgroupId, ROOT};
use crate::domain::sample::Members;
use crate::domain::sighting::{Fact, Home, Sighting};

/// Epoll's keys for what is not a pidfd.
const CHANGES: u64 = u64::MAX;
const INOTIFY: u64 = u64::MAX - 1;
/// Page cache at a limit changes `memory.events` all the time, so inotify is looked at no more often than this.
const INOTIFY_PAUSE: Duration = Duration::from_millis(20);
/// How long a process that has ended may stay unreaped before its status is given up.
const REAPING_SECONDS: f64 = 10.0;

/// What the sampler and the thread hand each other.
#[derive(Default)]
struct Exchange {
    /// Workloads whose processes or cgroups have changed; `None` for one that is gone.
    changes: FxHashMap<CgroupId, Option<Subtree>>,
    sightings: Vec<Sighting>,
}

/// The sampler's end.
pub struct Lookout {
    exchange: Arc<Mutex<Exchange>>,
    wake: OwnedFd,
    /// Each workload's processes as last handed over, and the time of the last sample that it was in.
    known: FxHashMap<CgroupId, (Arc<Members>, f64)>,
}

impl Lookout {
    /// `started` is the zero of the sightings' clock.
    pub fn start(started: Instant) -> std::io::Result<Self> {
        let (wake, epoll) = (eventfd(0, EventfdFlags::CLOEXEC)?, epoll::create(CreateFlags::CLOEXEC)?);
        epoll::add(&epoll, &wake, EventData::new_u64(CHANGES), EventFlags::IN | EventFlags::ET)?;
        let exchange = Arc::<Mutex<Exchange>>::default();
        let post = Post {
            epoll,
            started,
            exchange: exchange.clone(),
            watcher: None,
            inotify_due: None,
            counters: FxHashMap::default(),
            processes: FxHashMap::default(),
            last_key: 0,
            reader: Reader::default(),
        };
        std::thread::Builder::new().name("lookout".to_owned()).spawn(move || post.run())?;
        Ok(Self { exchange, wake, known: FxHashMap::default() })
    }

    /// Hands over the workloads of this sample, and takes what has been seen since the last.
    pub fn exchange<'a>(
        &mut self,
        workloads: impl Iterator<Item = (CgroupId, &'a Arc<Members>, &'a Subtree)>,
        now: f64,
    ) -> Vec<Sighting> {
        let mut exchange = self.exchange.lock();
        for (id, members, subtree) in workloads {
            if self.known.insert(id, (members.clone(), now)).is_none_or(|(earlier, _)| !Arc::ptr_eq(&earlier, members))
            {
                exchange.changes.insert(id, Some(subtree.clone()));
            }
        }
        let gone = self.known.extract_if(|_, (_, seen_at)| *seen_at != now);
        exchange.changes.extend(gone.map(|(id, _)| (id, None)));
        if !exchange.changes.is_empty() {
            // The count cannot overflow in any real time, and nothing else makes this fail.
            let _ = rustix::io::write(&self.wake, &1u64.to_ne_bytes());
        }
        std::mem::take(&mut exchange.sightings)
    }
}

/// A kill counter, and the highest reading that was passed on.
struct Counter {
    place: Arc<Place>,
    home: Arc<Home>,
    reading: u64,
}

struct Process {
    followed: Followed,
    workload: CgroupId,
    cgroup: CgroupId,
    counter: Counter,
    exited_at: Option<f64>,
}

/// The thread's end.
struct Post {
    epoll: OwnedFd,
    started: Instant,
    exchange: Arc<Mutex<Exchange>>,
    /// Made for the first workload under cgroup v2; cgroup v1 notifies only those who write to the cgroup.
    watcher: Option<Watcher>,
    inotify_due: Option<Instant>,
    counters: FxHashMap<CgroupId, (Watch, Counter)>,
    processes: FxHashMap<u64, Process>,
    last_key: u64,
    reader: Reader,
}

impl Post {
    fn run(mut self) {
        let mut events = Vec::with_capacity(64);
        loop {
            let pause = self.inotify_due.map(|due| due.saturating_duration_since(Instant::now()));
            let timeout = pause.and_then(|pause| Timespec::try_from(pause).ok());
            // It fails only when a signal interrupts it.
            let _ = epoll::wait(&self.epoll, spare_capacity(&mut events), timeout.as_ref());
            let mut has_changes = false;
            for event in events.drain(..) {
                match event.data.u64() {
                    CHANGES => has_changes = true,
                    INOTIFY => self.read_changed_counters(),
                    key => self.see_exit(key),
                }
            }
            if self.inotify_due.take_if(|due| Instant::now() >= *due).is_some()
                && let Some(inotify) = self.watcher.as_ref().and_then(Watcher::descriptor)
            {
                let _ = epoll::modify(
                    &self.epoll,
                    inotify,
                    EventData::new_u64(INOTIFY),
                    EventFlags::IN | EventFlags::ONESHOT,
                );
            }
            if has_changes {
                self.take_changes();
            }
        }
    }

    fn now(&self) -> f64 {
        self.started.elapsed().as_secs_f64()
    }

    fn read_changed_counters(&mut self) {
        let now = self.now();
        let Some(watcher) = &mut self.watcher else { return };
        watcher.poll();
        let changed = self.counters.values_mut().filter(|(watch, _)| watcher.has_fired(watch));
        let risen: Vec<_> = changed.filter_map(|(_, counter)| counter.read(now, &mut self.reader)).collect();
        self.exchange.lock().sightings.extend(risen);
        self.inotify_due = Some(Instant::now() + INOTIFY_PAUSE);
    }

    /// A pidfd fires when its process exits, and again when that is reaped.
    fn see_exit(&mut self, key: u64) {
        let now = self.now();
        let Some(process) = self.processes.get_mut(&key) else { return };
        let at = *process.exited_at.get_or_insert(now);
        let (kills, exit) = (process.counter.read(at, &mut self.reader), process.followed.exit());
        let home = process.counter.home.clone();
        let sightings = kills.into_iter().chain(exit.map(|exit| Sighting { at, home, fact: Fact::Exit(exit) }));
        self.exchange.lock().sightings.extend(sightings);
        if exit.is_some() {
            self.processes.remove(&key);
        }
    }

    fn take_changes(&mut self) {
        let changes = std::mem::take(&mut self.exchange.lock().changes);
        let now = self.now();
        self.processes.retain(|_, process| match process.exited_at {
            Some(at) => now - at <= REAPING_SECONDS,
            None => !matches!(changes.get(&process.workload), Some(None)) || !process.followed.has_moved(),
        });
        let living = self.processes.iter().filter(|(_, process)| process.exited_at.is_none());
        let followed: FxHashMap<CgroupId, u64> = living.map(|(key, process)| (process.cgroup, *key)).collect();
        for (id, subtree) in changes {
            let Some(subtree) = subtree else {
                self.counters.remove(&id);
                continue;
            };
            self.watch_counter(&subtree);
            for place in subtree.0.iter() {
                self.follow_oldest(place, &subtree, followed.get(&place.id).copied());
            }
        }
    }

    fn watch_counter(&mut self, subtree: &Subtree) {
        let top = &subtree.0[0];
        if top.hierarchy.version == Version::V1 || self.counters.contains_key(&top.id) {
            return;
        }
        let watcher = self.watcher.get_or_insert_with(|| {
            let (watcher, once) = (Watcher::start(), EventFlags::IN | EventFlags::ONESHOT);
            // Without it, the counters are still read at each sample and at each exit.
            watcher
                .descriptor()
                .inspect(|inotify| _ = epoll::add(&self.epoll, inotify, EventData::new_u64(INOTIFY), once));
            watcher
        });
        if let Some(watch) = top.open("memory.events").ok().and_then(|file| watcher.watch_writes(file)) {
            self.counters.insert(top.id, (watch, Counter { place: top.clone(), home: home(top, subtree), reading: 0 }));
        }
    }

    /// `current` is the key of the process that is followed in that cgroup already.
    fn follow_oldest(&mut self, place: &Arc<Place>, subtree: &Subtree, current: Option<u64>) {
        let mut members = Members::default();
        // The sampler reads the same file, and reports its faults.
        let _ = place.add_members(&mut members, &mut self.reader, &mut Faults::default());
        members.pids.sort_unstable();
        if let Some((key, Process { followed, .. })) = current.and_then(|key| Some((key, self.processes.get(&key)?))) {
            if members.pids.binary_search(&followed.pid).is_ok() || !followed.has_moved() {
                return;
            }
            self.processes.remove(&key);
        }
        if members.pids.is_empty() {
            return;
        }
        let home = home(place, subtree);
        let Some(followed) = Followed::oldest_in(place, &members.pids, &home) else { return };
        self.last_key += 1;
        if epoll::add(&self.epoll, &followed.pidfd, EventData::new_u64(self.last_key), EventFlags::IN | EventFlags::ET)
            .is_ok()
        {
            // cgroup v2 counts a kill in every ancestor too, and v1 only in the victim's own cgroup.
            let counting = if place.hierarchy.version == Version::V2 { &subtree.0[0] } else { place };
            let counter = Counter { place: counting.clone(), home, reading: 0 };
            let process = Process { followed, workload: subtree.0[0].id, cgroup: place.id, counter, exited_at: None };
            self.processes.insert(self.last_key, process);
        }
    }
}

impl Counter {
    /// A sighting if it has risen.
    fn read(&mut self, at: f64, reader: &mut Reader) -> Option<Sighting> {
        self.reading =
            memory::read_kills(&self.place, reader, &mut Faults::default()).filter(|kills| *kills > self.reading)?;
        Some(Sighting {
            at,
            home: self.home.clone(),
            fact: Fact::KillCount { cgroup: self.place.id, kills: self.reading },
        })
    }
}

/// The workload has been sampled, so the levels above it need no ids, and its path need not name it.
fn home(place: &Place, subtree: &Subtree) -> Arc<Home> {
    let level = |path: &std::path::Path| {
        let id = subtree.0.iter().find(|known| known.path == path).map_or(ROOT, |known| known.id);
        Some(Level { id, name: path.file_name()?.as_bytes().to_vec(), has_limit: false })
    };
    let mut levels: Vec<Level> = place.path.ancestors().filter_map(level).collect();
    levels.reverse();
    Arc::new(Home { workload: None, ..home_of(&levels) })
}
