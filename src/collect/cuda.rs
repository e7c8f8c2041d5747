//! Estimates CUDA-pinned host memory from `maps`.
//!
//! The driver's pins show in neither VmPin nor VmLck, but each is a shared mapping of `/dev/zero` in a process
//! that maps `/dev/nvidia-uvm`. Reading `maps` takes the target's memory lock, so it is done seldom.

use std::io::Read;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};

use super::fault::{Faults, ReadError};
use super::files::{self, Folder};
use super::pace::Pace;
use super::source::{Draft, Setup, Source};
use super::worker::{BlockingReader, Round, Worker};
use crate::domain::cgroup::CgroupId;
use crate::domain::processes::ProcessSummary;
use crate::domain::sample::CudaUse;
use crate::domain::status::{Capability, SourceInfo, SourceStatus};

/// About 300,000 mappings; the kernel's default allows a process 65,530.
const MAX_MAPS_BYTES: usize = 32 << 20;
const MAX_READS_PER_WORKLOAD: usize = 16;
/// A process's `maps` is not read again for this many times as long as the last read took, since a read can stall it.
const REST_FACTOR: f64 = 500.0;
const LONGEST_REST_SECONDS: f64 = 300.0;
/// Set in a pid that is passed to [`Round::enter`], so that it cannot equal a workload's id.
const PID_ITEM: u64 = 1 << 62;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Mappings {
    pub has_context: bool,
    pub maps_gpu_device: bool,
    /// The bytes mapped of each shared `/dev/zero` inode.
    pub shared_zero: FxHashMap<u64, u64>,
}

pub fn parse_maps(file: impl Read) -> Result<Mappings, ReadError> {
    let mut mappings = Mappings::default();
    let mut result = Ok(());
    let device_path = memchr::memmem::Finder::new(b" /dev/");
    files::for_each_line(file, MAX_MAPS_BYTES, |line| {
        if device_path.find(line).is_some() && add_mapping(line, &mut mappings).is_none() {
            result = Err(ReadError::Malformed);
        }
    })?;
    result.map(|()| mappings)
}

fn add_mapping(line: &[u8], mappings: &mut Mappings) -> Option<()> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (range, permissions, inode) = (fields.next()?, fields.next()?, fields.nth(2)?);
    let path = fields.next()?.trim_ascii_start();
    mappings.has_context |= path == b"/dev/nvidia-uvm";
    mappings.maps_gpu_device |= path.starts_with(b"/dev/nvidia") || path == b"/dev/dxg";
    if path == b"/dev/zero (deleted)" && permissions.ends_with(b"s") {
        let mut addresses = range.split(|&byte| byte == b'-').map(|text| files::number_in_radix(text, 16).ok());
        let (start, end) = (addresses.next()??, addresses.next()??);
        let bytes = mappings.shared_zero.entry(files::number(inode).ok()?).or_default();
        *bytes = bytes.checked_add(end.checked_sub(start)?)?;
    }
    Some(())
}

struct CudaRequest {
    pub pace: Pace,
    pub workloads: Vec<(CgroupId, Arc<ProcessSummary>)>,
    /// Sorted.
    pub gpu_pids: Vec<u32>,
    /// Whether NVML's pids may belong to another pid namespace, and so must be checked.
    pub verify_gpu_pids: bool,
    pub node_pinned: Option<u64>,
}

#[derive(Default)]
struct CudaReport {
    pub workloads: FxHashMap<CgroupId, CudaUse>,
    /// The pids from NVML whose process here does map a GPU device, and so is the one that NVML meant.
    pub verified: FxHashSet<u32>,
}

struct Inspection {
    /// `None` if the read failed.
    mappings: Option<Mappings>,
    at: f64,
    first_at: f64,
    took: f64,
    resident_shmem: u64,
    node_pinned: Option<u64>,
    on_gpu: bool,
}

struct CudaReader {
    procfs: Arc<Folder>,
    inspections: FxHashMap<(CgroupId, u32), Inspection>,
    reported: FxHashMap<CgroupId, CudaUse>,
}

impl Inspection {
    fn is_due(&self, resident_shmem: u64, on_gpu: bool, request: &CudaRequest) -> bool {
        let pace = &request.pace;
        let (changed, is_repinned) = (resident_shmem != self.resident_shmem, request.node_pinned != self.node_pinned);
        let rest = match &self.mappings {
            None => pace.detail_interval,
            Some(_) if on_gpu != self.on_gpu => 0.0,
            Some(mappings) if mappings.has_context && changed && is_repinned => 0.0,
            Some(mappings) if mappings.has_context && changed => pace.detail_interval,
            // The node's count of pinned pages would show a buffer that has taken the place of other shared memory.
            Some(mappings) if mappings.has_context && self.node_pinned.is_some() && !is_repinned => {
                LONGEST_REST_SECONDS
            }
            Some(mappings) if mappings.has_context || on_gpu => 3.0 * pace.detail_interval,
            // The longer a process has had no CUDA context, the less likely it is to make one, so it is read less
            // often.
            Some(_) if changed => (self.at - self.first_at).clamp(pace.interval, LONGEST_REST_SECONDS),
            Some(_) => LONGEST_REST_SECONDS,
        };
        pace.elapsed(self.at, rest.max(self.took * REST_FACTOR))
    }
}

impl CudaReader {
    pub fn new(procfs: Arc<Folder>) -> Self {
        Self { procfs, inspections: FxHashMap::default(), reported: FxHashMap::default() }
    }

    /// Reads the process's `maps` if that is due, and returns whether it did.
    fn inspect(
        &mut self,
        key: (CgroupId, u32),
        resident_shmem: u64,
        request: &CudaRequest,
        faults: &mut Faults,
    ) -> bool {
        let on_gpu = request.gpu_pids.binary_search(&key.1).is_ok();
        let earlier = self.inspections.get(&key);
        if earlier.is_some_and(|earlier| !earlier.is_due(resident_shmem, on_gpu, request)) {
            return false;
        }
        let (path, started) = (format!("{}/maps", key.1), Instant::now());
        let mut mappings = match files::open_stream(&self.procfs, &path).and_then(parse_maps) {
            Err(ReadError::Gone) => Some(Mappings::default()),
            result => faults.check(result, || self.procfs.path.join(&path)),
        };
        if let Some(mappings) = mappings.as_mut().filter(|mappings| !mappings.has_context) {
            mappings.shared_zero = FxHashMap::default();
        }
        let inspection = Inspection {
            mappings,
            at: request.pace.now,
            first_at: earlier.map_or(request.pace.now, |earlier| earlier.first_at),
            took: started.elapsed().as_secs_f64().min(LONGEST_REST_SECONDS / REST_FACTOR),
            resident_shmem,
            node_pinned: request.node_pinned,
            on_gpu,
        };
        self.inspections.insert(key, inspection);
        true
    }

    /// Sums a workload's pinned bytes. A forked worker shares its parent's mappings, so each inode counts once.
    fn total(&self, id: CgroupId, summary: &ProcessSummary) -> Option<CudaUse> {
        let mut inodes = FxHashMap::<u64, u64>::default();
        let mut contexts = 0;
        for (pid, _) in &summary.shmem_users {
            let mappings = match self.inspections.get(&(id, *pid)) {
                Some(inspection) => inspection.mappings.as_ref()?,
                // A new process that has not been read yet is left out, so that a known total does not vanish
                // meanwhile.
                None if self.reported.contains_key(&id) => continue,
                None => return None,
            };
            contexts += usize::from(mappings.has_context);
            for (inode, bytes) in &mappings.shared_zero {
                let largest = inodes.entry(*inode).or_default();
                *largest = (*largest).max(*bytes);
            }
        }
        Some(CudaUse { contexts, pinned: inodes.into_values().fold(0, u64::saturating_add) })
    }
}

impl BlockingReader for CudaReader {
    type Request = CudaRequest;
    type Report = CudaReport;

    fn read(&mut self, request: CudaRequest, round: &mut Round) -> CudaReport {
        let mut report = CudaReport::default();
        let mut current = FxHashSet::default();
        for (id, summary) in &request.workloads {
            let mut reads = 0;
            for &(pid, resident_shmem) in &summary.shmem_users {
                current.insert((*id, pid));
                if reads < MAX_READS_PER_WORKLOAD && round.enter(*id) {
                    reads += usize::from(self.inspect((*id, pid), resident_shmem, &request, &mut round.outcome.faults));
                }
            }
            if round.enter(*id) {
                report.workloads.extend(self.total(*id, summary).map(|total| (*id, total)));
            }
        }
        for &pid in request.gpu_pids.iter().filter(|_| request.verify_gpu_pids) {
            let key = (PID_ITEM | u64::from(pid), pid);
            current.insert(key);
            if round.enter(key.0) {
                self.inspect(key, 0, &request, &mut round.outcome.faults);
                let mappings = self.inspections.get(&key).and_then(|inspection| inspection.mappings.as_ref());
                report.verified.extend(mappings.is_some_and(|mappings| mappings.maps_gpu_device).then_some(pid));
            }
        }
        self.inspections.retain(|key, _| current.contains(key));
        self.reported.clone_from(&report.workloads);
        report
    }
}

static INFO: SourceInfo = SourceInfo {
    capabilities: &[Capability::SysPtrace],
    is_optional: true,
    ..SourceInfo::new("cuda_pinned", "the estimate of CUDA-pinned memory")
};

struct CudaSource {
    worker: Worker<CudaReader>,
    enabled: bool,
    /// Whether the last request had no process to look at. Another such would only wake the thread for nothing.
    was_idle: bool,
}

pub fn source(setup: &Setup) -> Box<dyn Source> {
    let (procfs, enabled) = (setup.procfs.clone(), setup.config.cuda_pinned.enabled);
    let worker = Worker::new(&INFO, setup.fault_memory, move || CudaReader::new(procfs.clone()));
    Box::new(CudaSource { worker: worker.enabled(enabled), enabled, was_idle: false })
}

impl Source for CudaSource {
    fn read(&mut self, draft: &mut Draft) {
        let request = || {
            let cgroups = draft.sample.cgroups.iter();
            let summaries = cgroups.filter_map(|cgroup| Some((cgroup.id, cgroup.processes.as_ref()?)));
            let candidates = summaries.filter(|(_, summary)| !summary.shmem_users.is_empty());
            let workloads: Vec<_> = candidates.map(|(id, summary)| (id, summary.clone())).collect();
            let gpu_pids = draft.gpu_pids.all.clone();
            let verify_gpu_pids = !draft.in_host_pid_namespace && !gpu_pids.is_empty();
            let is_idle = workloads.is_empty() && !verify_gpu_pids;
            let is_still_idle = std::mem::replace(&mut self.was_idle, is_idle) && is_idle;
            let (pace, node_pinned) = (draft.pace, draft.sample.node.pinned);
            (!is_still_idle).then_some(CudaRequest { pace, workloads, gpu_pids, verify_gpu_pids, node_pinned })
        };
        let report = self.worker.call(draft.deadline(), request);
        for cgroup in draft.sample.cgroups.iter_mut().filter(|_| self.enabled) {
            // Without every process's `status`, the list of those that may use CUDA is incomplete. `locked` is set only
            // when all were read.
            let Some(summary) = cgroup.processes.as_ref().filter(|summary| summary.locked.is_some()) else { continue };
            cgroup.cuda = if summary.shmem_users.is_empty() {
                Some(CudaUse::default())
            } else {
                report.and_then(|report| report.workloads.get(&cgroup.id)).copied()
            };
        }
        draft.gpu_pids.verified = report.map(|report| report.verified.clone()).unwrap_or_default();
    }

    fn status(&mut self, now: Instant) -> SourceStatus {
        self.worker.status(now)
    }
}
