//! What the samples showed of one run: its last minute, and which of its budgets were in trouble.

use std::collections::VecDeque;

use crate::domain::budget::{Budget, Level, Subject};
use crate::domain::clues::{self, Inside};
use crate::domain::death::{Fills, FullCard, LimitOwner, Moment, SeenMount};
use crate::domain::resource::{CLOSE, FULL, Resource};
use crate::domain::sample::SHM;
use crate::domain::snapshot::{Container, Gpu, Snapshot};

pub const TRAIL_SECONDS: f64 = 60.0;
const MOMENT_SECONDS: f64 = 5.0;
const MOST_MOMENTS: usize = (TRAIL_SECONDS / MOMENT_SECONDS) as usize + 1;
/// What a sample showed counts as the state at the end for this long, since a dying job frees its memory first.
const LAST_LOOK_SECONDS: f64 = 10.0;
/// A budget climbs steadily if its fill has risen this much in each of this many whole moments.
const STEADY_RISE: f32 = 0.04;
const STEADY_MOMENTS: usize = 2;
/// A run answers for a budget that it shares if it holds this much of what is used.
const PRINCIPAL_SHARE: f64 = 0.9;
/// A card has almost no room from this fill, or with less free than a new CUDA context and its first tensors need.
const CARD_FULL: f64 = 0.95;
const CARD_LEAST_ROOM: u64 = 640 << 20;
const AMPLE_BYTES: u64 = 16 << 30;

/// For each resource, the time at which something last held.
#[derive(Default)]
pub struct LastSeen(Vec<(Resource, f64)>);

impl LastSeen {
    fn note(&mut self, resource: Resource, now: f64) {
        self.0.retain(|(other, _)| *other != resource);
        self.0.push((resource, now));
    }

    /// Those that held at the last look before `end`, the latest first.
    pub fn at_end(&self, end: f64) -> impl Iterator<Item = Resource> {
        self.0.iter().rev().filter(move |(_, at)| end - at <= LAST_LOOK_SECONDS).map(|(resource, _)| *resource)
    }
}

#[derive(Default)]
pub struct Glimpses {
    pub trail: VecDeque<Moment>,
    pub memory_limit: (Option<u64>, LimitOwner),
    pub has_declared_limit: bool,
    /// The latest of each that is neither memory's nor a mount's nor a card's.
    limits: Vec<(Resource, u64)>,
    /// The most bytes that waited to be written at the last look, and when that was.
    pub unwritten: (u64, f64),
    /// As of the last look that found it whole, and when that was.
    pub inside: (Inside, f64),
    pub gpu_seconds: f64,
    /// Of the budgets that the run answers for: those that were close to full, were full, were paged for,
    /// or had any forecast.
    pub close: LastSeen,
    pub full: LastSeen,
    pub urgent: LastSeen,
    growing: LastSeen,
    /// Each with its device number and its fill.
    mounts: Vec<(u64, f64, SeenMount)>,
    heaviest_device: Option<u64>,
    card: Option<(f64, FullCard)>,
    seen_at: Option<f64>,
}

impl Glimpses {
    pub fn observe(&mut self, container: &Container, fills: Fills, snapshot: &Snapshot) {
        let now = snapshot.at;
        self.gpu_seconds += container.gpus.len() as f64 * (now - self.seen_at.replace(now).unwrap_or(now));
        self.memory_limit = snapshot.binding_limit(container);
        self.has_declared_limit = container.declared_limit.is_some();
        self.observe_inside(container, now);
        self.observe_mounts(container, snapshot);
        if let Some(card) = container.gpus.iter().find_map(|(gpu, _)| full_card(&snapshot.gpus[*gpu], snapshot)) {
            self.card = Some((now, card));
        }

        let (unreclaimable, parts) = (container.memory.unreclaimable.unwrap_or(0), container.memory.parts);
        match self.trail.back_mut().filter(|moment| now - moment.at < MOMENT_SECONDS) {
            Some(moment) => {
                moment.fills.raise_to(&fills);
                if unreclaimable >= moment.unreclaimable {
                    (moment.unreclaimable, moment.parts) = (unreclaimable, parts);
                }
            }
            None => {
                self.trail.retain(|moment| now - moment.at <= TRAIL_SECONDS);
                self.trail.reserve_exact(MOST_MOMENTS.saturating_sub(self.trail.len()));
                self.trail.push_back(Moment { at: now, fills, unreclaimable, parts });
            }
        }
    }

    fn observe_inside(&mut self, container: &Container, now: f64) {
        let inside = container.inside();
        if !inside.is_remnant_of(&self.inside.0) || now - self.inside.1 > LAST_LOOK_SECONDS {
            self.inside = (inside, now);
        }
        if container.memory.unwritten >= self.unwritten.0 || now - self.unwritten.1 > LAST_LOOK_SECONDS {
            self.unwritten = (container.memory.unwritten, now);
        }
    }

    pub fn limit_of(&self, resource: Resource) -> Option<u64> {
        let Inside { processes, maps, .. } = &self.inside.0;
        let of_process = || clues::holding(resource, processes.as_deref(), maps.as_deref())?.limit;
        self.limits.iter().find(|(known, _)| *known == resource).map(|(_, limit)| *limit).or_else(of_process)
    }

    pub fn overlay_of(&self, size: u64) -> Option<&SeenMount> {
        self.mounts.iter().map(|(.., mount)| mount).find(|mount| mount.is_overlay && mount.size == size)
    }

    pub fn shm(&self) -> Option<&SeenMount> {
        self.mounts.iter().map(|(.., mount)| mount).find(|mount| mount.mountpoint.as_deref() == Some(SHM))
    }

    /// Whether /dev/shm had more room than a job can fill between two samples.
    pub fn has_ample_shm(&self) -> bool {
        self.shm().is_some_and(|mount| mount.size.saturating_sub(mount.used) > AMPLE_BYTES)
    }

    /// By its forecast, or by its last minute in a run that was too short to have one.
    pub fn was_growing(&self, resource: Resource, end: f64) -> bool {
        let fills: Vec<f32> = self.trail.iter().filter_map(|moment| moment.fills.get(resource)).collect();
        let highest = fills.iter().enumerate().rev().max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(place, _)| place);
        let rises = fills.windows(2).take(highest).rev().skip(1).take_while(|pair| pair[1] - pair[0] >= STEADY_RISE);
        rises.count() >= STEADY_MOMENTS || self.growing.at_end(end).any(|growing| growing == resource)
    }

    /// For a budget that is close to full or has a forecast.
    pub fn observe_trouble(&mut self, budget: &Budget, container: &Container, snapshot: &Snapshot) {
        if !answers_for(container, budget, snapshot) {
            return;
        }
        let (fill, is_urgent) = (budget.fill(), budget.is_urgent());
        if !matches!(
            budget.resource,
            Resource::Memory | Resource::Eviction | Resource::Shm | Resource::ShmInodes | Resource::Vram
        ) {
            self.limits.retain(|(known, _)| *known != budget.resource);
            self.limits.push((budget.resource, budget.limit));
        }
        for (sign, holds) in [
            (&mut self.close, fill >= CLOSE),
            (&mut self.full, fill >= FULL),
            (&mut self.urgent, is_urgent),
            (&mut self.growing, budget.forecast.is_ok()),
        ] {
            if holds {
                sign.note(budget.resource, snapshot.at);
            }
        }
    }

    fn observe_mounts(&mut self, container: &Container, snapshot: &Snapshot) {
        // A dying container's mounts go before its cgroup does.
        if container.mounts.is_empty() {
            return;
        }
        self.mounts.clear();
        self.mounts.extend(container.mounts.iter().filter_map(|(mountpoint, index)| {
            let mount = &snapshot.mounts[*index];
            let of_inodes = mount.usage.inodes.map_or(0.0, |inodes| inodes.used as f64 / inodes.size as f64);
            let seen = mount.seen_at(mountpoint)?;
            Some((mount.device, of_inodes.max(mount.peak? as f64 / seen.size as f64), seen))
        }));
        if let Some((_, index)) = snapshot.heaviest_mount(container) {
            self.heaviest_device = Some(snapshot.mounts[*index].device);
        }
    }

    pub fn heaviest_mount(&self) -> Option<&SeenMount> {
        self.mount(self.heaviest_device?)
    }

    pub fn mount(&self, device: u64) -> Option<&SeenMount> {
        self.mounts.iter().find(|(own, ..)| *own == device).map(|(.., mount)| mount)
    }

    pub fn fullest_mount(&self) -> Option<&SeenMount> {
        self.mounts.iter().max_by(|a, b| a.1.total_cmp(&b.1)).map(|(.., mount)| mount)
    }

    /// A GPU of the run's that had almost no room at the last look before `end`, whoever filled it.
    pub fn full_card(&self, end: f64) -> Option<&FullCard> {
        self.card.as_ref().filter(|(at, _)| end - at <= LAST_LOOK_SECONDS).map(|(_, card)| card)
    }

    /// The highest fills of the last minute.
    pub fn fills(&self) -> Fills {
        self.fills_since(f64::NEG_INFINITY)
    }

    pub fn fills_at_end(&self, end: f64) -> Fills {
        self.fills_since(end - LAST_LOOK_SECONDS)
    }

    fn fills_since(&self, since: f64) -> Fills {
        let mut fills = Fills::default();
        let moments = self.trail.iter().filter(|moment| moment.at + MOMENT_SECONDS >= since);
        moments.for_each(|moment| fills.raise_to(&moment.fills));
        fills
    }
}

/// One for each of the snapshot's containers.
pub fn fills_by_container(snapshot: &Snapshot) -> Vec<Fills> {
    let mut all = vec![Fills::default(); snapshot.containers.len()];
    // In reverse, so that the node's budgets come after the containers' own.
    for budget in snapshot.budgets.iter().rev() {
        let yields = budget.subject == Subject::Node && budget.fill() < FULL;
        for &user in &budget.users {
            // The node's memory stands in only for a container that has no limit, unless the node itself is full.
            if !(yields && all[user].get(budget.resource).is_some()) {
                all[user].raise(budget.resource, budget.fill() as f32);
            }
        }
    }
    all
}

/// Whether a budget's state is this container's doing, and not a neighbour's.
fn answers_for(container: &Container, budget: &Budget, snapshot: &Snapshot) -> bool {
    let memory = &container.memory;
    let is_principal = |held: Option<u64>| held.is_some_and(|held| held as f64 >= PRINCIPAL_SHARE * budget.used as f64);
    let is_alone = budget.users.len() == 1 && budget.workload(snapshot).is_some();
    let holds_its_memory = || is_principal(memory.held());
    match budget.subject {
        // The limit of a slice stands as the budget of each container below it.
        Subject::Container(_) if budget.level != Level::Above => true,
        Subject::Container(_) if budget.resource == Resource::Tasks => {
            is_principal(container.tasks.and_then(|tasks| tasks.own))
        }
        Subject::Container(_) => holds_its_memory(),
        Subject::Pod(_) | Subject::Node => is_alone || holds_its_memory(),
        Subject::Mount(_) => is_alone || (budget.resource == Resource::Shm && is_principal(memory.shmem)),
        Subject::Gpu(_) => budget.gpu_owner.as_ref() == Some(&container.name),
    }
}

fn full_card(gpu: &Gpu, snapshot: &Snapshot) -> Option<FullCard> {
    let memory = gpu.memory?;
    if memory.free >= CARD_LEAST_ROOM.min(memory.total / 5)
        && memory.free as f64 > (1.0 - CARD_FULL) * memory.total as f64
    {
        return None;
    }
    let mut holders: Vec<(Option<_>, u64)> = Vec::new();
    for process in gpu.processes.iter().flatten() {
        let name = process.container.map(|container| snapshot.containers[container].name.clone());
        let bytes = process.bytes.unwrap_or(0);
        match holders.iter_mut().find(|(known, _)| *known == name) {
            Some((_, sum)) => *sum = sum.saturating_add(bytes),
            None => holders.push((name, bytes)),
        }
    }
    holders.sort_by_key(|(_, bytes)| std::cmp::Reverse(*bytes));
    let unlisted = gpu.notably_unlisted();
    Some(FullCard {
        id: gpu.id.clone(),
        free: memory.free,
        total: memory.total,
        holders,
        ghosts: gpu.ghosts(),
        crowd: gpu.typical_process().filter(|_| gpu.is_crowded()),
        unlisted,
    })
}
