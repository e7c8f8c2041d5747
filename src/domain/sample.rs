//! What the sources read at one instant, before any naming or arithmetic.
//!
//! `None` always means "not known" or "no limit", never zero.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::cgroup::{CgroupId, CgroupIdentity};
use super::intent::IntendedSizes;
use super::name::Platform;
use super::processes::{MapCensus, ProcessSummary};
use super::sighting::{Coverage, Sighting};
use super::status::SourceStatus;

pub const SHM: &str = "/dev/shm";
/// The default sizes of /dev/shm: first that of containerd, CRI-O and Docker, then Podman's.
pub const DEFAULT_SHM_SIZES: [u64; 2] = [64 << 20, 64_000 << 10];

#[derive(Debug, Clone, Default)]
pub struct Sample {
    /// Monotonic seconds, unaffected by steps of the wall clock.
    pub at: f64,
    pub unix_time: f64,
    /// Seconds since boot, the clock in which the kernel gives a process's start time.
    pub uptime: f64,
    pub node: NodeSample,
    /// Parents come before their children.
    pub cgroups: Vec<CgroupSample>,
    pub mounts: Vec<MountSample>,
    pub gpus: Vec<GpuSample>,
    /// The GPU processes whose pid was found on this node.
    pub gpu_owners: FxHashMap<u32, GpuOwner>,
    /// Whether a pid that was not found does not exist, and is not merely out of sight.
    pub sees_every_pid: bool,
    /// What the agent's own container runs under, if that container is all that it sees.
    pub own_platform: Option<Platform>,
    /// Set if the only workload is a command that `memcliff run` watches.
    pub watched: Option<Watched>,
    pub names: Arc<NameBook>,
    pub pod_metadata: Arc<PodMetadataBook>,
    /// What was seen to happen since the sample before, oldest first.
    pub sightings: Vec<Sighting>,
    pub coverage: Coverage,
    pub sources: Vec<SourceStatus>,
    pub cost: Option<AgentCost>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Watched {
    FromItsStart,
    FromMidway,
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct AgentCost {
    pub cpu_seconds: f64,
    pub resident: u64,
    pub threads: u64,
}

impl std::ops::Add for AgentCost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
            resident: self.resident + other.resident,
            threads: self.threads + other.threads,
        }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct NodeSample {
    pub meminfo: Meminfo,
    pub pinned: Option<u64>,
    pub oom_kills: Option<u64>,
    pub stalls: Option<Stalls>,
    /// The bytes of ZFS's cache above its minimum. It gives them up under pressure, yet `MemAvailable` leaves them out.
    pub shrinkable_arc: Option<u64>,
}

/// Fields of `/proc/meminfo`, in bytes.
#[derive(Debug, Clone, Copy, Default)]
pub struct Meminfo {
    pub mem_total: Option<u64>,
    pub mem_free: Option<u64>,
    pub mem_available: Option<u64>,
    pub buffers: Option<u64>,
    pub cached: Option<u64>,
    pub inactive_file: Option<u64>,
    pub unevictable: Option<u64>,
    pub mlocked: Option<u64>,
    pub swap_total: Option<u64>,
    pub swap_free: Option<u64>,
    pub anon_pages: Option<u64>,
    pub shmem: Option<u64>,
    pub slab: Option<u64>,
    pub slab_reclaimable: Option<u64>,
    pub kernel_stack: Option<u64>,
    pub page_tables: Option<u64>,
}

/// Seconds for which some, or all, tasks waited for memory.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Stalls {
    pub some: f64,
    pub full: f64,
}

#[derive(Debug, Clone)]
pub struct CgroupSample {
    pub id: CgroupId,
    pub identity: Arc<CgroupIdentity>,
    /// The nearest sampled ancestor, as an index into [`Sample::cgroups`].
    pub parent: Option<usize>,
    /// When the cgroup was first seen. Absent if it was there when the agent started.
    pub appeared_at: Option<f64>,
    pub memory: CgroupMemory,
    pub dmem: Vec<DmemRegion>,
    /// The processes in the cgroup and below it. Read only for workloads.
    pub members: Option<Arc<Members>>,
    pub processes: Option<Arc<ProcessSummary>>,
    pub cuda: Option<CudaUse>,
    pub maps: Option<Arc<MapCensus>>,
    pub tasks: Option<Tasks>,
}

impl CgroupSample {
    /// With nothing read of it yet.
    pub fn new(id: CgroupId, identity: Arc<CgroupIdentity>, parent: Option<usize>) -> Self {
        let (appeared_at, memory, dmem, members, processes, cuda, maps, tasks) = Default::default();
        Self { id, identity, parent, appeared_at, memory, dmem, members, processes, cuda, maps, tasks }
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct CgroupMemory {
    pub usage: Option<u64>,
    pub limit: Option<u64>,
    /// Set when a missing `limit` means "not known" instead of "none".
    pub limit_unreadable: bool,
    pub high: Option<u64>,
    pub stat: MemoryStat,
    pub swap: Option<u64>,
    pub swap_limit: Option<u64>,
    pub stalls: Option<Stalls>,
    pub high_events: Option<u64>,
    /// Processes killed in this cgroup or below it. Absent for cgroup v1 pods, which do not keep the count.
    pub oom_kills: Option<u64>,
    pub killer: OomKiller,
    /// For a watched command: an estimate of the most unreclaimable bytes that it has had between samples.
    pub spike: Option<u64>,
}

/// Only cgroup v1 can switch it off.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum OomKiller {
    #[default]
    On,
    Off,
    /// It is off, and processes are waiting for memory at the limit.
    Awaited,
}

/// Fields of `memory.stat`, under their cgroup v2 names.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct MemoryStat {
    pub anon: Option<u64>,
    pub shmem: Option<u64>,
    pub kernel: Option<u64>,
    pub active_file: Option<u64>,
    pub inactive_file: Option<u64>,
    /// Under cgroup v1, an estimate.
    pub slab_reclaimable: Option<u64>,
    pub unevictable: Option<u64>,
    pub sock: Option<u64>,
    /// Bytes of files that wait to be written, or are being written.
    pub unwritten: Option<u64>,
    /// Bytes that were reclaimed and then read back, from files or from swap, since the cgroup was made.
    pub read_back: Option<u64>,
    pub major_faults: Option<u64>,
    /// The least limit of the cgroup and its ancestors, even those that the agent cannot see. Only cgroup v1 gives it.
    pub hierarchical_limit: Option<u64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DmemRegion {
    pub region: Arc<str>,
    pub used: Option<u64>,
    pub limit: Option<u64>,
}

/// The processes in a cgroup and below it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Members {
    /// Sorted.
    pub pids: Vec<u32>,
    /// Processes in a pid namespace that the agent cannot see.
    pub hidden: usize,
    /// For a watched command: the processes that are not its own, and whose memory is in its figures all the same.
    pub outsiders: Vec<u32>,
}

impl Members {
    pub fn count(&self) -> usize {
        self.pids.len() + self.hidden
    }
}

/// Of the `pids.max` limits that bind a workload, the one with least room.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tasks {
    pub fill: Fill,
    /// How many of them are the workload's.
    pub own: Option<u64>,
    pub level: TaskLevel,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskLevel {
    Own,
    Pod,
    /// A cgroup that other workloads are in too.
    Shared,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct CudaUse {
    /// Processes that hold a CUDA context.
    pub contexts: usize,
    /// Pinned host bytes, estimated from the shared `/dev/zero` mappings of the processes with a context.
    pub pinned: u64,
}

#[derive(Debug, Clone)]
pub struct MountSample {
    pub identity: Arc<MountIdentity>,
    pub usage: TmpfsUsage,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct MountIdentity {
    pub device: u64,
    pub origin: MountOrigin,
    /// The workloads that can write to the tmpfs, and where each has it mounted.
    pub views: Vec<(CgroupId, Arc<str>)>,
}

/// What the host's mount table says about a tmpfs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum MountOrigin {
    Host {
        path: Arc<str>,
    },
    EmptyDir {
        pod_uid: String,
        name: Arc<str>,
    },
    /// The /dev/shm that a runtime made for a sandbox or container.
    RuntimeShm {
        container_id: String,
    },
    /// A tmpfs that is not in the host's mount table.
    Private,
    /// An overlay whose upper layer is a tmpfs that is mounted nowhere in sight.
    Overlay,
}

/// `bytes` is absent for a tmpfs without a size, and `inodes` for one without an inode limit: the kernel does not
/// report the use then.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TmpfsUsage {
    pub bytes: Option<Fill>,
    pub inodes: Option<Fill>,
}

impl TmpfsUsage {
    pub fn is_half_empty(self) -> bool {
        [self.bytes, self.inodes].into_iter().flatten().all(|fill| fill.used <= fill.free())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Fill {
    pub used: u64,
    pub size: u64,
}

impl Fill {
    pub fn free(self) -> u64 {
        self.size.saturating_sub(self.used)
    }
}

/// A card, or one MIG instance of it. A card whose instances are listed is not listed itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuSample {
    pub id: Arc<GpuId>,
    pub memory: Option<GpuMemory>,
    /// Each pid once.
    pub processes: Option<Vec<GpuProcess>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct GpuId {
    /// The card's UUID, even for a MIG instance.
    pub uuid: String,
    pub index: String,
    pub instance: Option<String>,
}

/// `0`, or `0 instance 7` under MIG.
impl std::fmt::Display for GpuId {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.instance {
            Some(instance) => write!(formatter, "{} instance {instance}", self.index),
            None => formatter.write_str(&self.index),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuMemory {
    pub total: u64,
    /// Bytes in use, not counting what the driver reserves.
    pub used: u64,
    pub free: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct GpuProcess {
    pub pid: u32,
    pub bytes: Option<u64>,
}

#[derive(Debug, Clone, Default)]
pub struct GpuOwner {
    /// Absent for a process outside every workload, such as one in the root cgroup.
    pub workload: Option<CgroupId>,
    pub process_name: Option<Arc<str>>,
}

/// Names found in the kubelet's log folders and the runtimes' state files.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct NameBook {
    /// By pod UID.
    pub pods: FxHashMap<String, PodNames>,
    /// Docker and Podman names, by container id.
    pub containers: FxHashMap<String, Arc<str>>,
    /// By the name of the job's cgroup.
    pub jobs: FxHashMap<String, Arc<SlurmJob>>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SlurmJob {
    pub user: Option<Arc<str>>,
    pub account: Option<Arc<str>>,
    pub name: Option<Arc<str>>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PodNames {
    pub namespace: Arc<str>,
    pub pod: Arc<str>,
    /// The start of a container's id (a long link name cuts it), and the container's name.
    pub containers: Vec<(String, Arc<str>)>,
}

/// What the API server knows, by namespace and pod name.
pub type PodMetadataBook = FxHashMap<(Arc<str>, Arc<str>), Arc<PodMetadata>>;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct PodMetadata {
    pub uid: String,
    /// The top-level owner; a pod without one is its own workload.
    pub workload: String,
    /// The owner's kind in lower case, or `pod`.
    pub workload_type: String,
    /// Allow-listed pod labels, with keys already in the form `label_team`.
    pub labels: Vec<(String, String)>,
    /// Resources, or `all`, whose alerts the pod has opted out of.
    pub alerts_disabled: Vec<String>,
    pub intended_sizes: IntendedSizes,
    /// From `spec.resources`: what all of the pod's containers share.
    pub memory_request: Option<u64>,
    pub memory_limit: Option<u64>,
    pub containers: Vec<ContainerMetadata>,
    /// Unix time at which the kubelet evicted the pod.
    pub evicted_at: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ContainerMetadata {
    pub name: String,
    pub memory_request: Option<u64>,
    /// As its spec gives it. Without one, its cgroup has a copy of the pod's limit.
    pub memory_limit: Option<u64>,
    /// A limit that the application enforces on itself, from an annotation.
    pub declared_limit: Option<u64>,
    /// How the container's latest run, and the one before, ended.
    pub terminations: Vec<Termination>,
}

/// The end of a container, as its pod's status gives it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Termination {
    pub container_id: String,
    pub exit_code: u8,
    /// Runtimes report `OOMKilled` if any of the container's processes was ever OOM-killed, not only the main one.
    pub oom_killed: bool,
    /// Unix time.
    pub finished_at: u64,
}

impl PodMetadata {
    pub fn container(&self, name: &str) -> Option<&ContainerMetadata> {
        self.containers.iter().find(|container| container.name == name)
    }
}
