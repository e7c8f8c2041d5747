//! The memory controller's files, in cgroup v2 and v1, and `dmem`.

use std::sync::Arc;

use super::place::{KeptFd, Place, Version};
use super::watch::{Watch, Watcher};
use crate::collect::fault::{Faults, ReadError};
use crate::collect::files::{self, Reader};
use crate::collect::node::parse_stalls;
use crate::domain::sample::{CgroupMemory, DmemRegion, MemoryStat, OomKiller};
use crate::domain::text::printable;

/// cgroup v1 writes "no limit" as the largest multiple of the page size.
const V1_UNLIMITED_FROM: u64 = 1 << 62;

/// The descriptors of the files that are read most.
#[derive(Default)]
pub struct KeptFiles {
    usage: Option<KeptFd>,
    limit: Option<KeptFd>,
    limit_watch: Option<Watch>,
    stat: Option<KeptFd>,
    kernel: Option<KeptFd>,
}

/// Reads one cgroup's files into its figures. A file that fails leaves only its own figures empty.
pub struct MemoryFiles<'a> {
    pub place: &'a Place,
    pub kept: &'a mut KeptFiles,
    pub memory: &'a mut CgroupMemory,
    pub reader: &'a mut Reader,
    pub faults: &'a mut Faults,
}

impl MemoryFiles<'_> {
    fn version(&self) -> Version {
        self.place.hierarchy.version
    }

    fn parse<T>(&mut self, name: &str, parse: impl FnOnce(&[u8]) -> Result<T, ReadError>) -> Option<T> {
        read(self.place, name, self.reader, self.faults, parse)
    }

    pub fn usage(&mut self) -> Option<u64> {
        let name = match self.version() {
            Version::V1 => "memory.usage_in_bytes",
            Version::V2 => "memory.current",
        };
        let usage = self.place.read_kept(name, &mut self.kept.usage, self.reader).and_then(files::number);
        self.faults.check(usage, || self.place.full_path(name))
    }

    /// Reads the limit, unless inotify watches the file and has seen no write. `in_any_case` forces the read, in case a
    /// write gave no event.
    pub fn read_limit(&mut self, watcher: &Watcher, in_any_case: bool) {
        if !in_any_case && self.kept.limit_watch.as_ref().is_some_and(|watch| !watcher.has_fired(watch)) {
            return;
        }
        let name = limit_file(self.version());
        let mut limit = self.place.read_kept(name, &mut self.kept.limit, self.reader).and_then(parse_limit);
        match (&self.kept.limit, &self.kept.limit_watch) {
            (None, _) => self.kept.limit_watch = None,
            (Some(file), None) if in_any_case => {
                self.kept.limit_watch = watcher.watch_writes(file);
                // Read again, since the limit may have changed between the first read and the start of the watch.
                limit = self.reader.read(file).and_then(parse_limit);
            }
            (Some(_), _) => {}
        }
        self.memory.limit_unreadable = limit.is_err_and(|error| error != ReadError::Gone);
        self.memory.limit = self.faults.check(limit, || self.place.full_path(name)).flatten();
    }

    pub fn read_stat(&mut self, node_has_swap: bool) {
        let version = self.version();
        self.memory.stat = MemoryStat::default();
        self.memory.swap = None;
        let text = self.place.read_kept("memory.stat", &mut self.kept.stat, self.reader);
        let result = text.and_then(|text| parse_stat(text, version, self.memory));
        self.faults.check(result, || self.place.full_path("memory.stat"));
        match version {
            Version::V1 => {
                let name = "memory.kmem.usage_in_bytes";
                let kernel = self.place.read_kept(name, &mut self.kept.kernel, self.reader).and_then(files::number);
                self.memory.stat.kernel = self.faults.check(kernel, || self.place.full_path(name));
            }
            Version::V2 if node_has_swap || !self.place.hierarchy.root.live => {
                self.memory.swap = self.parse("memory.swap.current", files::number);
            }
            Version::V2 => self.memory.swap = self.memory.usage.map(|_| 0),
        }
    }

    /// Reads what changes slowly: `memory.high`, the stall times and the swap limit.
    pub fn read_details(&mut self, node_has_swap: bool) {
        if self.version() == Version::V2 {
            self.memory.high = self.parse("memory.high", parse_limit).flatten();
            self.memory.stalls = self.parse("memory.pressure", parse_stalls);
        }
        self.memory.swap_limit = match self.version() {
            _ if !node_has_swap => Some(0),
            Version::V2 => self.parse("memory.swap.max", parse_limit).flatten(),
            Version::V1 if self.parse("memory.swappiness", files::number) == Some(0) => Some(0),
            Version::V1 => {
                let with_swap = self.parse("memory.memsw.limit_in_bytes", parse_limit).flatten();
                with_swap.zip(self.memory.limit).map(|(with_swap, limit)| with_swap.saturating_sub(limit))
            }
        };
    }

    /// Reads the counts of OOM kills and `memory.high` events. cgroup v1 counts a kill only in the victim's own cgroup,
    /// so there the kills are summed over `subtree`.
    pub fn read_events(&mut self, subtree: &[Arc<Place>]) {
        let (mut high, mut kills, mut killer) = (None, None, OomKiller::On);
        match self.version() {
            Version::V2 => {
                let slots = &mut [("high", &mut high), ("oom_kill", &mut kills)];
                self.parse("memory.events", |text| files::keyed_numbers(text, slots));
            }
            Version::V1 => {
                for place in subtree {
                    let (own_kills, own_killer) = read_oom_control(place, self.reader, self.faults);
                    kills = kills.into_iter().chain(own_kills).reduce(u64::saturating_add);
                    killer = killer.max(own_killer);
                }
            }
        }
        (self.memory.high_events, self.memory.oom_kills, self.memory.killer) = (high, kills, killer);
    }

    pub fn read_dmem(&mut self) -> Vec<DmemRegion> {
        let Some(used) = self.parse("dmem.current", parse_dmem) else { return Vec::new() };
        let limits = self.parse("dmem.max", parse_dmem).unwrap_or_default();
        let with_limit = |(region, used): (Arc<str>, Option<u64>)| {
            let limit = limits.iter().find(|(name, _)| *name == region).and_then(|(_, limit)| *limit);
            DmemRegion { region, used, limit }
        };
        used.into_iter().map(with_limit).filter(|dmem| dmem.limit.is_some() || dmem.used > Some(0)).collect()
    }
}

fn read<T>(
    place: &Place,
    name: &str,
    reader: &mut Reader,
    faults: &mut Faults,
    parse: impl FnOnce(&[u8]) -> Result<T, ReadError>,
) -> Option<T> {
    faults.check(place.open(name).and_then(|file| parse(reader.read(file)?)), || place.full_path(name))
}

fn limit_file(version: Version) -> &'static str {
    match version {
        Version::V1 => "memory.limit_in_bytes",
        Version::V2 => "memory.max",
    }
}

/// A cgroup's count of OOM kills. Under cgroup v2 it includes the descendants' kills; under v1 it does not.
pub fn read_kills(place: &Place, reader: &mut Reader, faults: &mut Faults) -> Option<u64> {
    let name = match place.hierarchy.version {
        Version::V1 => "memory.oom_control",
        Version::V2 => "memory.events",
    };
    let mut kills = None;
    read(place, name, reader, faults, |text| files::keyed_numbers(text, &mut [("oom_kill", &mut kills)]));
    kills
}

fn read_oom_control(place: &Place, reader: &mut Reader, faults: &mut Faults) -> (Option<u64>, OomKiller) {
    let (mut kills, mut is_off, mut is_awaited) = (None, None, None);
    let slots = &mut [("oom_kill", &mut kills), ("oom_kill_disable", &mut is_off), ("under_oom", &mut is_awaited)];
    read(place, "memory.oom_control", reader, faults, |text| files::keyed_numbers(text, slots));
    let killer = match (is_off, is_awaited) {
        (Some(1..), Some(1..)) => OomKiller::Awaited,
        (Some(1..), _) => OomKiller::Off,
        _ => OomKiller::On,
    };
    (kills, killer)
}

/// Whether the cgroup has a limit at which it is killed, or one at which it is throttled.
pub fn has_limit(place: &Place, reader: &mut Reader, faults: &mut Faults) -> Option<bool> {
    let version = place.hierarchy.version;
    let mut is_set = |name: &str| read(place, name, reader, faults, parse_limit).map(|limit| limit.is_some());
    Some(is_set(limit_file(version))? || (version == Version::V2 && is_set("memory.high") == Some(true)))
}

pub fn parse_limit(text: &[u8]) -> Result<Option<u64>, ReadError> {
    if text.trim_ascii() == b"max" {
        return Ok(None);
    }
    Ok(Some(files::number(text)?).filter(|&bytes| bytes < V1_UNLIMITED_FROM))
}

pub fn parse_stat(text: &[u8], version: Version, memory: &mut CgroupMemory) -> Result<(), ReadError> {
    let stat = &mut memory.stat;
    let (mut dirty, mut writeback, mut refaults) = (None, None, [None; 3]);
    let [from_swap, from_files, before_linux_5_9] = &mut refaults;
    let result = match version {
        Version::V1 => files::keyed_numbers(
            text,
            &mut [
                ("total_rss", &mut stat.anon),
                ("total_shmem", &mut stat.shmem),
                ("total_active_file", &mut stat.active_file),
                ("total_inactive_file", &mut stat.inactive_file),
                ("total_unevictable", &mut stat.unevictable),
                ("total_swap", &mut memory.swap),
                ("total_dirty", &mut dirty),
                ("total_writeback", &mut writeback),
                ("total_workingset_refault_anon", from_swap),
                ("total_workingset_refault_file", from_files),
                ("total_pgmajfault", &mut stat.major_faults),
                ("hierarchical_memory_limit", &mut stat.hierarchical_limit),
            ],
        ),
        Version::V2 => files::keyed_numbers(
            text,
            &mut [
                ("anon", &mut stat.anon),
                ("shmem", &mut stat.shmem),
                ("kernel", &mut stat.kernel),
                ("active_file", &mut stat.active_file),
                ("inactive_file", &mut stat.inactive_file),
                ("slab_reclaimable", &mut stat.slab_reclaimable),
                ("unevictable", &mut stat.unevictable),
                ("sock", &mut stat.sock),
                ("file_dirty", &mut dirty),
                ("file_writeback", &mut writeback),
                ("workingset_refault_anon", from_swap),
                ("workingset_refault_file", from_files),
                ("workingset_refault", before_linux_5_9),
                ("pgmajfault", &mut stat.major_faults),
            ],
        ),
    };
    stat.unwritten = dirty.into_iter().chain(writeback).reduce(u64::saturating_add);
    let pages = refaults.into_iter().flatten().reduce(u64::saturating_add);
    stat.read_back = pages.map(|pages| pages.saturating_mul(rustix::param::page_size() as u64));
    stat.hierarchical_limit.take_if(|bytes| *bytes >= V1_UNLIMITED_FROM);
    if version == Version::V2 && stat.kernel.is_none() && result.is_ok() {
        stat.kernel = kernel_from_parts(text);
    }
    result.and(stat.anon.map(drop).ok_or(ReadError::Malformed))
}

/// Adds up kernel memory from its parts, since `memory.stat` has no `kernel` line before Linux 5.18.
fn kernel_from_parts(text: &[u8]) -> Option<u64> {
    let (mut slab, mut stacks, mut tables, mut percpu) = (None, None, None, None);
    let slots =
        &mut [("slab", &mut slab), ("kernel_stack", &mut stacks), ("pagetables", &mut tables), ("percpu", &mut percpu)];
    files::keyed_numbers(text, slots).ok()?;
    [stacks, tables, percpu].into_iter().flatten().try_fold(slab?, u64::checked_add)
}

/// A region's name and its bytes, or `None` for `max`.
pub type DmemLine = (Arc<str>, Option<u64>);

pub fn parse_dmem(text: &[u8]) -> Result<Vec<DmemLine>, ReadError> {
    let mut regions: Vec<DmemLine> = Vec::new();
    for line in files::lines(text) {
        let mut words = files::words(line);
        let Some(region) = words.next().map(printable) else { continue };
        if regions.iter().any(|(known, _)| **known == region) {
            return Err(ReadError::Malformed);
        }
        regions.push((region.into(), parse_limit(words.next().ok_or(ReadError::Malformed)?)?));
    }
    Ok(regions)
}
