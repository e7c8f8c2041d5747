//! Reads all of one workload's processes and sums them up. One such pass is a sweep, and may take several samples.

use std::sync::Arc;

use super::files::{self, Status};
use super::visit::{Context, Process, Reading};
use crate::collect::cgroup::place::Subtree;
use crate::collect::pace::{Pulse, Timer};
use crate::domain::cgroup::CgroupId;
use crate::domain::processes::{Holding, Pile, ProcessSummary};
use crate::domain::sample::Members;

/// The most processes of one workload that are read in a sample, so that a huge workload delays only its own figures.
const MAX_PROCESSES_PER_SAMPLE: usize = 500;
/// A workload that has grown or forked is read ahead of its schedule, but at most once in this many samples.
const EARLY_SWEEP_SAMPLES: f64 = 2.0;
const MOVED_BYTES: u64 = 1 << 20;
/// On a large node, a workload whose memory use has not changed by a byte gets only one in this many scheduled reads.
const TURNS_AT_REST: u8 = 3;
/// Once a process uses this share of one of its limits, the workload's fullest process is read at every sample.
const WATCH_FROM: f64 = 0.25;
/// What the kernel needs for a thread, its stack included, and for an open file.
const BYTES_PER_THREAD: u64 = 26 << 10;
const BYTES_PER_DESCRIPTOR: u64 = 1 << 10;

pub struct Target {
    pub id: CgroupId,
    pub members: Arc<Members>,
    pub subtree: Subtree,
    /// Its memory less its page cache, which gives way at a limit while the usage stays the same.
    pub usage: u64,
    /// Locking pages that it already has moves this, and not its usage.
    pub unevictable: Option<u64>,
    pub pulse: Pulse,
}

#[derive(Default)]
pub struct Sweep {
    /// Sorted by pid.
    processes: Vec<Process>,
    members: Option<Arc<Members>>,
    /// The next process to visit, while a sweep is under way.
    cursor: Option<usize>,
    memory_changed: bool,
    met_stranger: bool,
    started_at: f64,
    usage_at_start: u64,
    unevictable_at_start: Option<u64>,
    /// When a sweep last read every process's `status`.
    statuses_read_at: f64,
    /// When a sweep last found that the memory use or the processes had changed at all.
    moved_at: Option<f64>,
    /// Whether its figures have been held since its last turn. It is then at work, although they stand still.
    was_held: bool,
    turns_skipped: u8,
    timer: Timer,
    pile: Option<(Holding, Option<Pile>)>,
    pub is_concealed: bool,
    pub summary: Option<Arc<ProcessSummary>>,
}

impl Sweep {
    pub fn advance(&mut self, target: &Target, context: &mut Context) {
        if self.cursor.is_none() && self.is_due(target, context) {
            self.start(target, context);
        }
        let Some(cursor) = self.cursor else { return self.recount_worst(context) };
        let end = self.processes.len().min(cursor + MAX_PROCESSES_PER_SAMPLE);
        for process in &mut self.processes[cursor..end] {
            self.met_stranger |= process.visit(context, self.memory_changed, self.moved_at);
        }
        self.cursor = (end < self.processes.len()).then_some(end);
        if self.cursor.is_none() {
            // A pid may have been reused in another cgroup since it was listed.
            if std::mem::take(&mut self.met_stranger) {
                let members = target.subtree.members_or(&target.members, context.reader, context.faults);
                self.processes.retain(|process| members.pids.binary_search(&process.pid).is_ok());
            }
            self.is_concealed = self.finds_none_of_its_processes(target, context);
            let nearest = [Process::open_files, Process::lockable, Process::address_space].map(|of| self.worst(of));
            self.watch(nearest, |process| process.reread_limits(context));
            self.summarise(context);
        }
    }

    /// Whether procfs hides this workload's processes, as `hidepid` does: none was found there, yet the cgroup still
    /// lists one.
    fn finds_none_of_its_processes(&self, target: &Target, context: &mut Context) -> bool {
        let Some(first) = self.processes.first() else { return false };
        context.procfs.live
            && self.processes.iter().all(|process| matches!(process.status, Reading::Gone))
            && target.subtree.members(context.reader, context.faults).is_some_and(|now| now.pids.contains(&first.pid))
    }

    fn is_due(&mut self, target: &Target, context: &Context) -> bool {
        let same_members = self.members.as_ref().is_some_and(|members| Arc::ptr_eq(members, &target.members));
        let is_disturbed = !same_members || self.may_have_locked(target, context);
        self.was_held |= target.pulse == Pulse::Held;
        if self.timer.fire(&context.pace, context.sweep_period, target.id) {
            let is_at_work = std::mem::take(&mut self.was_held) || target.usage != self.usage_at_start;
            let at_rest = context.rests && !is_disturbed && !is_at_work;
            self.turns_skipped = if at_rest { (self.turns_skipped + 1) % TURNS_AT_REST } else { 0 };
            return self.turns_skipped == 0;
        }
        // Reading a large workload ahead of schedule costs more, so it is allowed less often.
        let early_period =
            context.pace.period(self.processes.len(), 10.0).max(EARLY_SWEEP_SAMPLES * context.pace.interval);
        let may_have_pinned = self.has_moved(target) && context.pins_changed_at > self.started_at;
        (context.pace.elapsed(self.started_at, early_period) || self.processes.is_empty())
            && (!same_members || may_have_pinned)
    }

    /// On a large node some process is always locking, so a workload that shows no sign of it is left alone.
    fn may_have_locked(&self, target: &Target, context: &Context) -> bool {
        let is_still = (target.usage, target.unevictable) == (self.usage_at_start, self.unevictable_at_start);
        context.locks_changed_at > self.statuses_read_at && !(context.rests && is_still)
    }

    fn has_moved(&self, target: &Target) -> bool {
        target.usage.abs_diff(self.usage_at_start) > MOVED_BYTES
    }

    fn start(&mut self, target: &Target, context: &Context) {
        let earlier = std::mem::take(&mut self.processes);
        let carried_over = |&pid: &u32| match earlier.binary_search_by_key(&pid, |process| process.pid) {
            Ok(index) => earlier[index],
            Err(_) => Process::new(pid),
        };
        self.processes = target.members.pids.iter().map(carried_over).collect();
        self.memory_changed = self.has_moved(target)
            || self.may_have_locked(target, context)
            || (context.pins_changed_at > self.started_at && target.usage != self.usage_at_start);
        if self.memory_changed {
            self.statuses_read_at = context.pace.now;
        }
        self.unevictable_at_start = target.unevictable;
        let is_as_before =
            |known: &Arc<Members>| Arc::ptr_eq(known, &target.members) && target.usage == self.usage_at_start;
        if !(context.rests && self.members.as_ref().is_none_or(is_as_before)) {
            self.moved_at = Some(context.pace.now - context.pace.interval / 2.0);
        }
        self.members = Some(target.members.clone());
        (self.cursor, self.started_at, self.usage_at_start) = (Some(0), context.pace.now, target.usage);
    }

    /// The process that is nearest to a limit, and what it holds.
    fn worst(&self, holding: fn(&Process) -> Option<Holding>) -> Option<Holding> {
        self.processes
            .iter()
            .filter_map(holding)
            .max_by(|a, b| a.share().total_cmp(&b.share()).then(a.used.cmp(&b.used)))
    }

    /// Calls `read` once on each process that is the nearest to one of its limits, and near enough to be watched.
    fn watch(&mut self, nearest: [Option<Holding>; 3], mut read: impl FnMut(&mut Process)) -> bool {
        let watched = nearest.map(|held| held.filter(|held| held.share() >= WATCH_FROM).map(|held| held.pid));
        if watched == [None; 3] {
            return false;
        }
        self.processes.iter_mut().filter(|process| watched.contains(&Some(process.pid))).for_each(&mut read);
        true
    }

    fn recount_worst(&mut self, context: &mut Context) {
        let Some(summary) = &self.summary else { return };
        if self.watch([summary.open_files, summary.lockable, summary.address_space], |process| process.recount(context))
        {
            self.summarise(context);
        }
    }

    /// Looks again once the descriptors have become a quarter more or fewer.
    fn descriptor_pile(&mut self, files: Holding, context: &Context) -> Option<Pile> {
        let is_alike =
            |(then, _): &(Holding, _)| then.pid == files.pid && then.used.abs_diff(files.used) < files.used / 4;
        let look = || (files, files::descriptor_pile(context.procfs, files.pid, files.used));
        self.pile.insert(self.pile.filter(is_alike).unwrap_or_else(look)).1
    }

    fn summarise(&mut self, context: &Context) {
        let open_files = self.worst(Process::open_files);
        let watched_files = open_files.filter(|files| files.share() >= WATCH_FROM);
        let descriptor_pile = watched_files.and_then(|files| self.descriptor_pile(files, context));
        let statuses = || self.processes.iter().filter_map(|process| Some((process, process.status.known()?)));
        // Sums are given only if every process was read, since a partial sum would be taken for the total.
        let complete = self.members.as_ref().is_some_and(|members| members.hidden == 0)
            && !self.processes.iter().any(|process| matches!(process.status, Reading::Failed))
            && statuses().next().is_some();
        let sum = |part: fn(Status) -> u64| statuses().fold(0u64, |sum, (_, status)| sum.saturating_add(part(status)));
        let locks_most = statuses().max_by_key(|(_, status)| status.locked.saturating_add(status.pinned));
        let summary = ProcessSummary {
            locked: complete.then(|| sum(|status| status.locked)),
            kernel_pinned: complete.then(|| sum(|status| status.pinned)),
            memlock_limit: locks_most.and_then(|(process, _)| process.memlock_limit()),
            open_files,
            lockable: self.worst(Process::lockable),
            address_space: self.worst(Process::address_space),
            descriptor_pile,
            kernel_floor: complete.then(|| {
                let descriptors = self.processes.iter().filter_map(Process::open_files).map(|files| files.used);
                sum(|status| status.page_tables.saturating_add(u64::from(status.threads) * BYTES_PER_THREAD))
                    .saturating_add(descriptors.fold(0, u64::saturating_add).saturating_mul(BYTES_PER_DESCRIPTOR))
            }),
            sketches: self.processes.iter().filter_map(Process::sketch).collect(),
            only_pause: complete.then(|| statuses().all(|(_, status)| status.is_pause)),
            shmem_users: statuses()
                .filter(|(_, status)| status.resident_shmem > 0)
                .map(|(process, status)| (process.pid, status.resident_shmem))
                .collect(),
        };
        if self.summary.as_deref() != Some(&summary) {
            self.summary = Some(Arc::new(summary));
        }
    }
}
