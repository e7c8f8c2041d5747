//! Keeps the tree of cgroups and the list of those that are sampled up to date, and reads their figures.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::locate::Locator;
use super::place::{Hierarchy, Subtree, Version};
use super::sampled::{Conditions, Sampled};
use super::tree::Tree;
use super::watch::Watcher;
use super::{memory, roles, round};
use crate::collect::fault::Faults;
use crate::collect::files::{Folder, Reader};
use crate::collect::health::{Outcome, Verdict};
use crate::collect::pace::{Pace, Pulse};
use crate::domain::cgroup::{CgroupId, ROOT};
use crate::domain::sample::{CgroupSample, Fill, MountSample, NodeSample};
use crate::domain::status::SourceState;
use crate::domain::text::printable;

pub struct CgroupReader {
    hierarchy: Arc<Hierarchy>,
    tree: Tree,
    sampled: Vec<Sampled>,
    locator: Locator,
    watcher: Watcher,
    /// The name of the container whose cgroup is the root of the hierarchy, if the root is a container's.
    own_name: Option<String>,
    has_dmem: bool,
    node_kills: Option<u64>,
    kills_moved: bool,
    swing_span: f64,
    /// Set on a large node, to the memory that it had left at the last sample.
    resting_room: Option<u64>,
    reader: Reader,
}

impl CgroupReader {
    pub fn new(hierarchy: Arc<Hierarchy>, procfs: &Folder, swing_span: f64) -> Self {
        let mut reader = Reader::default();
        let tree = Tree::new(hierarchy.clone());
        let has = |name: &str| hierarchy.root.path.join(name).exists();
        // Unlike a container's cgroup, the host's root has no `memory.max` in v2, and has `release_agent` in v1.
        let root_is_container = match hierarchy.version {
            Version::V2 if is_mount_root(&hierarchy) => has("memory.max"),
            Version::V1 if is_mount_root(&hierarchy) && hierarchy.root.live => !has("release_agent"),
            _ => memory::has_limit(&tree.root.place, &mut reader, &mut Faults::default()) == Some(true),
        };
        Self {
            own_name: root_is_container.then(|| own_name(&hierarchy, procfs, &mut reader)),
            has_dmem: hierarchy.version == Version::V2
                && (has("dmem.capacity") || has("dmem.current") || !hierarchy.root.live),
            watcher: if hierarchy.root.live { Watcher::start() } else { Watcher::default() },
            hierarchy,
            tree,
            sampled: Vec::new(),
            locator: Locator::default(),
            node_kills: None,
            kills_moved: false,
            swing_span,
            resting_room: None,
            reader,
        }
    }

    /// `gpu_pids` is sorted.
    pub fn read(
        &mut self,
        pace: &Pace,
        node: &NodeSample,
        gpu_pids: &[u32],
        outcome: &mut Outcome,
    ) -> Vec<CgroupSample> {
        let faults = &mut outcome.faults;
        let vanished: Vec<CgroupId> = self.sampled.iter().filter(|cgroup| cgroup.gone).map(Sampled::id).collect();
        self.watcher.poll();
        let changed = self.tree.refresh(pace, &self.watcher, &vanished, &mut self.reader, faults);
        if changed {
            self.choose_sampled();
        }
        let mut homes = self.locator.update(gpu_pids, &mut self.tree, changed, pace, &mut self.reader, faults);
        if changed {
            // A workload stops being one when another appears inside it, which orphans its other GPU processes.
            let known = self.locator.homes().map(|(_, home)| home);
            homes.extend(known.filter(|home| self.workload_holding(*home).is_none()));
        }
        for home in homes {
            self.welcome_gpu_process(home);
        }

        // The node's OOM kill count rises just before the cgroup's, so the cgroups' counts are read both in this sample
        // and in the next.
        let kills_moved = std::mem::replace(&mut self.node_kills, node.oom_kills) != node.oom_kills;
        let conditions = Conditions {
            watcher: &self.watcher,
            has_swap: node.meminfo.swap_total != Some(0),
            has_dmem: self.has_dmem,
            check_kills: std::mem::replace(&mut self.kills_moved, kills_moved)
                || kills_moved
                || node.oom_kills.is_none(),
            node_room: node.meminfo.mem_available.unwrap_or(0),
            swing_span: self.swing_span,
        };
        let tiers = round::tiers(&self.sampled, conditions, pace);
        round::read_all(&mut self.sampled, &tiers, &mut self.reader, faults);
        self.resting_room = tiers.rests.then_some(conditions.node_room);
        outcome.verdict = self.verdict();
        self.samples()
    }

    /// Whether the node is large, and no cgroup has come, gone, been resized or changed its usage notably.
    pub fn is_calm(&mut self) -> bool {
        let Some(node_room) = self.resting_room.filter(|_| self.watcher.is_quiet()) else { return false };
        round::is_calm(&mut self.sampled, node_room, &mut self.reader)
    }

    /// The subtree of each cgroup that the latest `read` returned, in the same order.
    pub fn subtrees(&self) -> impl Iterator<Item = &Subtree> {
        self.sampled.iter().filter(|cgroup| !cgroup.gone).map(|cgroup| &cgroup.subtree)
    }

    /// One for each cgroup that the latest `read` returned.
    pub fn pulses(&self) -> Vec<Pulse> {
        self.sampled.iter().filter(|cgroup| !cgroup.gone).map(Sampled::pulse).collect()
    }

    /// A workload's memory can go into any of its mounts, so their room counts as its own does.
    pub fn note_tmpfs_rooms(&mut self, mounts: &[MountSample]) {
        let mut rooms = FxHashMap::with_capacity_and_hasher(self.sampled.len(), Default::default());
        for mount in mounts {
            let room = if mount.usage.is_half_empty() { mount.usage.bytes.map(Fill::free) } else { Some(0) };
            for (viewer, room) in mount.identity.views.iter().filter_map(|(viewer, _)| Some((*viewer, room?))) {
                rooms.entry(viewer).and_modify(|least: &mut u64| *least = room.min(*least)).or_insert(room);
            }
        }
        self.sampled.iter_mut().for_each(|cgroup| cgroup.tmpfs_room = rooms.get(&cgroup.id()).copied());
    }

    /// The GPU pids whose cgroup was found, each with its workload if it is in one.
    pub fn gpu_homes(&self) -> impl Iterator<Item = (u32, Option<CgroupId>)> {
        self.locator.homes().map(|(pid, home)| (pid, self.workload_holding(home).map(|index| self.sampled[index].id())))
    }

    /// Lets the sandboxes that the model has recognised be read less often. `sandboxes` is sorted.
    pub fn set_sandboxes(&mut self, sandboxes: &[CgroupId]) {
        for cgroup in &mut self.sampled {
            cgroup.dormant = cgroup.parent.is_some() && sandboxes.binary_search(&cgroup.id()).is_ok();
        }
    }

    /// Whether all that the agent sees is the container that it runs in.
    pub fn sees_only_own_container(&self) -> bool {
        self.sampled.first().is_some_and(|root| root.id() == ROOT && root.identity.role.is_workload())
            && is_mount_root(&self.hierarchy)
    }

    fn choose_sampled(&mut self) {
        let mut earlier: FxHashMap<CgroupId, Sampled> = self.sampled.drain(..).map(|old| (old.id(), old)).collect();
        for chosen in roles::choose(&self.tree.root, self.own_name.as_deref()) {
            let earlier = earlier.remove(&chosen.places[0].id);
            self.sampled.push(Sampled::new(chosen, earlier));
        }
    }

    fn workload_holding(&self, home: CgroupId) -> Option<usize> {
        let holds = |cgroup: &Sampled| cgroup.subtree.0.iter().any(|place| place.id == home);
        self.sampled.iter().position(|cgroup| cgroup.identity.role.is_workload() && holds(cgroup))
    }

    /// Handles a GPU process found in `home`. A workload that holds the cgroup has its processes listed again.
    /// Otherwise the cgroup is marked as using a GPU, which can make it a workload.
    fn welcome_gpu_process(&mut self, home: CgroupId) {
        if let Some(index) = self.workload_holding(home) {
            self.sampled[index].members_stale = true;
            return;
        }
        let mut is_new = false;
        self.tree.root.walk(&mut |node| {
            is_new = node.place.id == home && !std::mem::replace(&mut node.uses_gpu, true);
            node.place.id != home
        });
        if is_new {
            self.choose_sampled();
        }
    }

    fn verdict(&self) -> Option<Verdict> {
        let works = self.sampled.iter().any(|cgroup| cgroup.memory.usage.is_some())
            || ["memory.stat", "memory.current", "memory.usage_in_bytes"]
                .iter()
                .any(|name| self.tree.root.place.open(name).is_ok())
            || self.root_offers_memory();
        let path = self.hierarchy.root.path.display();
        (!works).then(|| {
            Verdict::new(SourceState::Down, format!("no memory controller under {path}; check --path.cgroupfs"))
        })
    }

    fn root_offers_memory(&self) -> bool {
        std::fs::read_to_string(self.hierarchy.root.path.join("cgroup.controllers"))
            .is_ok_and(|controllers| controllers.split_whitespace().any(|name| name == "memory"))
    }

    fn samples(&self) -> Vec<CgroupSample> {
        let mut samples = Vec::with_capacity(self.sampled.len());
        let mut new_index = Vec::with_capacity(self.sampled.len());
        for cgroup in &self.sampled {
            let parent = cgroup.parent.and_then(|parent| new_index[parent]);
            new_index.push(if cgroup.gone { parent } else { Some(samples.len()) });
            if !cgroup.gone {
                samples.push(cgroup.sample(parent));
            }
        }
        samples
    }
}

/// False where `--path.cgroupfs` points at one cgroup inside a mounted hierarchy.
fn is_mount_root(hierarchy: &Hierarchy) -> bool {
    !hierarchy.root.path.join("../cgroup.procs").exists()
}

/// Names the root cgroup: by its folder where that shows, otherwise by the host name, which in a container is the pod's
/// name or the start of the container's id.
fn own_name(hierarchy: &Hierarchy, procfs: &Folder, reader: &mut Reader) -> String {
    match hierarchy.root.path.file_name() {
        Some(folder) if !is_mount_root(hierarchy) => printable(folder.as_bytes()),
        _ => match reader.read_at(procfs, "sys/kernel/hostname").map(<[u8]>::trim_ascii) {
            Ok(name) if !name.is_empty() => printable(name),
            _ => "self".to_owned(),
        },
    }
}
