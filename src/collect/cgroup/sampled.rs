//! A sampled cgroup, and which of its files are due.
//!
//! Usage is read at every sample, and `memory.stat` when usage has moved or a limit is near. The other files, the
//! "details", are read when the cgroup's timer fires, which is its "turn". On a large node, a cgroup whose usage has not
//! changed by a byte skips turns.

use std::sync::Arc;

use super::memory::{KeptFiles, MemoryFiles};
use super::place::Subtree;
use super::roles::Chosen;
use super::watch::Watcher;
use crate::collect::fault::Faults;
use crate::collect::files::Reader;
use crate::collect::pace::{self, Pace, Pulse, Timer};
use crate::collect::swing::{self, Swing};
use crate::domain::cgroup::{CgroupId, CgroupIdentity, Role};
use crate::domain::sample::{CgroupMemory, CgroupSample, DmemRegion, Members, MemoryStat, OomKiller};

/// On a large node, a cgroup whose usage is unchanged has its details read only once in this many firings of its timer.
const TURNS_AT_REST: u8 = 6;
/// Its processes are listed twice as often, as a small one can start within what the kernel has charged ahead.
const TURNS_BETWEEN_LISTS: u8 = 3;
/// On a large node, a workload whose usage keeps moving has its processes listed only once in this many samples.
const SAMPLES_BETWEEN_LISTS: u8 = 3;
/// Above this share of a limit, `memory.stat` is read at every sample, because page cache can give way to other memory
/// there without any change in usage.
const NEAR_LIMIT: f64 = 0.9;

pub struct Sampled {
    pub identity: Arc<CgroupIdentity>,
    pub subtree: Subtree,
    pub parent: Option<usize>,
    pub is_pod: bool,
    pub memory: CgroupMemory,
    pub members: Option<Arc<Members>>,
    pub gone: bool,
    /// Asks for the list of processes at the next sample.
    pub members_stale: bool,
    /// Set for a pod's sandbox, whose usage is read only when its pod's timer fires.
    pub dormant: bool,
    /// The least room in its tmpfs mounts at the sample before, if it has any.
    pub tmpfs_room: Option<u64>,
    /// Whether its usage was the same at the last two reads.
    pub stood_still: bool,
    pub due: Due,
    /// As last read. The one in `memory` is older while the figures are held.
    usage: Option<u64>,
    swing: Swing,
    appeared_at: Option<f64>,
    dmem: Vec<DmemRegion>,
    kept: KeptFiles,
    timer: Timer,
    usage_at_stat: Option<u64>,
    usage_at_details: Option<u64>,
    turns_skipped: u8,
    /// Samples since usage moved without the processes being listed.
    list_owed_for: Option<u8>,
}

#[derive(Clone, Copy, Default)]
pub struct Due {
    near_limit: bool,
    pulse: Pulse,
    /// The cgroup's limit or an ancestor's has changed. `memory.stat` is then read, as cgroup v1 repeats limits there.
    pub resized: bool,
    pub stat: bool,
    /// The cgroup is new, or its timer has fired. A container in a pod goes by the pod's timer.
    pub turn: bool,
    details: bool,
    list: bool,
}

/// What holds for all cgroups in this sample.
#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub watcher: &'a Watcher,
    pub has_swap: bool,
    pub has_dmem: bool,
    /// The node's OOM kill counter has just moved, or is not known.
    pub check_kills: bool,
    /// What the node has left, which is all the room that a workload without a limit has.
    pub node_room: u64,
    pub swing_span: f64,
}

pub struct Tiers<'a> {
    pub pace: &'a Pace,
    pub period: f64,
    /// Whether the node has so many cgroups that those with nothing new are read less often.
    pub rests: bool,
    pub conditions: Conditions<'a>,
}

impl Sampled {
    pub fn new(chosen: Chosen, earlier: Option<Self>) -> Self {
        let Chosen { identity, places, parent, appeared_at } = chosen;
        let subtree = Subtree(places.into());
        match earlier.filter(|earlier| *earlier.identity == identity) {
            Some(earlier) => {
                let members_stale = earlier.members_stale || earlier.subtree.0.len() != subtree.0.len();
                Self { subtree, parent, members_stale, ..earlier }
            }
            None => Self {
                is_pod: matches!(identity.role, Role::Pod { .. }),
                identity: Arc::new(identity),
                subtree,
                parent,
                memory: CgroupMemory::default(),
                members: None,
                gone: false,
                members_stale: true,
                dormant: false,
                tmpfs_room: None,
                stood_still: false,
                usage: None,
                swing: Swing::default(),
                appeared_at,
                dmem: Vec::new(),
                kept: KeptFiles::default(),
                timer: Timer::default(),
                usage_at_stat: None,
                usage_at_details: None,
                turns_skipped: 0,
                list_owed_for: None,
                due: Due::default(),
            },
        }
    }

    pub fn id(&self) -> CgroupId {
        self.subtree.0[0].id
    }

    pub fn pulse(&self) -> Pulse {
        self.due.pulse
    }

    pub fn sample(&self, parent: Option<usize>) -> CgroupSample {
        CgroupSample {
            appeared_at: self.appeared_at,
            memory: self.memory,
            dmem: self.dmem.clone(),
            members: self.members.clone(),
            ..CgroupSample::new(self.id(), self.identity.clone(), parent)
        }
    }

    fn files<'a>(&'a mut self, reader: &'a mut Reader, faults: &'a mut Faults) -> MemoryFiles<'a> {
        MemoryFiles { place: &self.subtree.0[0], kept: &mut self.kept, memory: &mut self.memory, reader, faults }
    }

    /// Returns whether this sample is its turn. `pods_turn` is set for a container in a pod.
    pub fn take_turn(&mut self, pods_turn: Option<bool>, tiers: &Tiers) -> bool {
        let id = self.id();
        self.due.turn = pods_turn.unwrap_or_else(|| self.timer.fire(tiers.pace, tiers.period, id)) || self.is_new();
        self.due.turn
    }

    fn is_new(&self) -> bool {
        self.usage_at_details.is_none() && self.memory.usage.is_none()
    }

    /// Returns the change since the read before.
    pub fn read_usage(&mut self, reader: &mut Reader, faults: &mut Faults) -> i64 {
        let usage = self.files(reader, faults).usage();
        let earlier = std::mem::replace(&mut self.usage, usage);
        self.gone = usage.is_none() && !self.subtree.0[0].exists();
        self.stood_still = usage == earlier && usage > Some(0) && !self.is_near_limit();
        usage.unwrap_or(0).wrapping_sub(earlier.unwrap_or(0)) as i64
    }

    /// Whether a pod's usage shows what its containers' do. Without `memory.use_hierarchy`, cgroup v1 always shows
    /// zero for a pod.
    pub fn can_answer(&self) -> bool {
        self.usage > Some(0) && !self.is_near_limit()
    }

    /// Whether its usage is nothing new, so that its last figures may stand in this sample.
    pub fn is_familiar(&self, tiers: &Tiers) -> bool {
        let is_in_swing = |bytes| self.swing.covers(bytes, self.room(bytes, tiers.conditions.node_room));
        let may_swing = || self.has_series() && !self.is_near_limit();
        tiers.rests
            && !(self.due.turn || self.due.near_limit || tiers.conditions.check_kills)
            && (self.usage == self.memory.usage
                || (may_swing() && less_cache(self.usage, &self.memory.stat).is_some_and(is_in_swing)))
    }

    /// Whether its change since the last sample can wait for the next.
    pub fn is_calm(&mut self, node_room: u64, reader: &mut Reader, faults: &mut Faults) -> bool {
        // Device memory moves with no change in usage.
        if !self.dmem.is_empty() {
            return false;
        }
        let is_pressed = self.due.near_limit || (!self.stood_still && !self.dormant && self.is_near_limit());
        if !is_pressed && self.usage == self.memory.usage {
            return !self.gone;
        }
        let mut memory = self.memory;
        if is_pressed {
            MemoryFiles { memory: &mut memory, ..self.files(reader, faults) }.read_stat(false);
        }
        let then = less_cache(self.memory.usage, &self.memory.stat);
        then.zip(less_cache(self.usage, &memory.stat)).is_some_and(|(then, now)| {
            swing::is_narrow(now.abs_diff(then), self.room(now, node_room))
                && (!self.has_series() || self.swing.has_seen_the_like(then, now))
        })
    }

    fn has_series(&self) -> bool {
        self.is_pod || self.identity.role.is_workload()
    }

    /// The least that is left under its limit, in its mounts and on the node, when it holds these bytes.
    fn room(&self, bytes: u64, node_room: u64) -> u64 {
        let under_limit = self.ceiling().map(|limit| limit.saturating_sub(bytes));
        under_limit.into_iter().chain(self.tmpfs_room).fold(node_room, u64::min)
    }

    fn has_moved(&self) -> bool {
        match (self.memory.usage, self.usage_at_stat) {
            (Some(now), Some(then)) => now.abs_diff(then) > swing::jitter(then),
            (now, then) => now != then,
        }
    }

    fn ceiling(&self) -> Option<u64> {
        [self.memory.limit, self.memory.high, self.memory.stat.hierarchical_limit].into_iter().flatten().min()
    }

    fn is_near_limit(&self) -> bool {
        self.usage.zip(self.ceiling()).is_some_and(|(usage, limit)| usage as f64 >= limit as f64 * NEAR_LIMIT)
    }

    fn is_at_rest(&self) -> bool {
        self.memory.usage.is_some() && self.memory.usage == self.usage_at_details && !self.is_near_limit()
    }

    /// Reads the limit, and decides what else is due. `pod` is what is due for its pod.
    pub fn plan(&mut self, pod: Option<Due>, is_held: bool, tiers: &Tiers, reader: &mut Reader, faults: &mut Faults) {
        let (id, is_new, turn) = (self.id(), self.is_new(), self.due.turn);
        let is_unchanged = self.usage == self.memory.usage;
        if !is_held {
            self.memory.usage = self.usage;
        }
        let details = turn && !(tiers.rests && self.is_at_rest() && self.turns_skipped + 1 < TURNS_AT_REST);
        if turn {
            // Each new cgroup starts at a different count, so that those of a quiet node do not all come due together.
            self.turns_skipped = match (is_new, details) {
                (true, _) => (pace::phase(!id) * f64::from(TURNS_AT_REST)) as u8,
                (false, true) => 0,
                (false, false) => self.turns_skipped + 1,
            };
            self.usage_at_details = self.memory.usage;
        }
        let earlier_limit = self.memory.limit;
        if !self.dormant {
            self.files(reader, faults).read_limit(tiers.conditions.watcher, details);
        }
        let moved = self.has_moved();
        // Only the cgroup's own limit and its pod's count. Page cache keeps `kubepods` near its limit on most nodes,
        // and reclaim at that level shows as a change in the usage of the cgroups below it.
        let near_limit = !self.dormant && (self.is_near_limit() || pod.is_some_and(|pod| pod.near_limit));
        let owed_for = self.list_owed_for.map(|samples| samples + 1).or(moved.then_some(1));
        let is_lists_turn = turn && self.turns_skipped.is_multiple_of(TURNS_BETWEEN_LISTS);
        let list = is_lists_turn || owed_for.is_some_and(|samples| !tiers.rests || samples >= SAMPLES_BETWEEN_LISTS);
        self.list_owed_for = owed_for.filter(|_| !list);
        let resized = self.memory.limit != earlier_limit;
        let pulse = match is_unchanged {
            false if is_held => Pulse::Held,
            true if tiers.rests && !near_limit && self.usage > Some(0) => Pulse::Still,
            _ => Pulse::Moved,
        };
        self.due = Due { near_limit, pulse, resized, stat: details || moved || near_limit, turn, details, list };
    }

    /// `with_pod` says that its pod's `memory.stat` is read in this sample.
    pub fn read_due(&mut self, with_pod: bool, tiers: &Tiers, reader: &mut Reader, faults: &mut Faults) {
        let (due, conditions) = (self.due, tiers.conditions);
        let is_workload = self.identity.role.is_workload();
        if due.stat || (with_pod && self.usage != self.usage_at_stat) {
            self.files(reader, faults).read_stat(conditions.has_swap);
            (self.memory.usage, self.usage_at_stat) = (self.usage, self.usage);
            if due.pulse == Pulse::Held {
                self.due.pulse = Pulse::Moved;
            }
        }
        if let Some(bytes) = less_cache(self.memory.usage, &self.memory.stat).filter(|_| tiers.rests && !self.dormant) {
            self.swing.note(bytes, tiers.pace.now, conditions.swing_span);
        }
        if due.details && !self.dormant {
            self.files(reader, faults).read_details(conditions.has_swap);
        }
        let may_freeze = due.near_limit && self.memory.killer != OomKiller::On;
        if self.has_series()
            && (conditions.check_kills || may_freeze || due.details || (due.turn && self.memory.high.is_some()))
        {
            let subtree = self.subtree.clone();
            self.files(reader, faults).read_events(if is_workload { &subtree.0 } else { &[] });
        }
        if !is_workload || self.dormant {
            return;
        }
        if conditions.has_dmem && (due.turn || !self.dmem.is_empty()) {
            self.dmem = self.files(reader, faults).read_dmem();
        }
        let empty = self.members.as_ref().is_none_or(|members| members.count() == 0);
        if std::mem::take(&mut self.members_stale) || due.list || empty {
            self.read_members(reader, faults);
        }
    }

    fn read_members(&mut self, reader: &mut Reader, faults: &mut Faults) {
        let members = self.subtree.members(reader, faults);
        // On a busy node a cgroup can be removed between the read of its usage and this one.
        self.gone |= members.is_none() && !self.subtree.0[0].exists();
        // The other sources compare pointers to learn that the list has changed.
        if self.members.as_deref() != members.as_ref() {
            let eldest = |members: Option<&Members>| members?.pids.first().copied();
            if eldest(self.members.as_deref()) != eldest(members.as_ref()) {
                self.swing = Swing::default();
            }
            self.members = members.map(Arc::new);
        }
    }
}

fn less_cache(usage: Option<u64>, stat: &MemoryStat) -> Option<u64> {
    Some(usage?.saturating_sub(stat.active_file?).saturating_sub(stat.inactive_file?))
}
