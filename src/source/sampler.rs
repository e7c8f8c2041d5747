//! Runs every source once and gathers a `Sample`, without ever waiting long for one that blocks.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use rustc_hash::FxHashMap;

use super::cgroup::CgroupSource;
use super::cgroup::place::Hierarchy;
use super::cost;
use super::cuda::{CudaRequest, CudaSource};
use super::files::{Folder, Reader};
use super::gpu::{GpuRequest, GpuSource};
use super::health::{Health, Outcome, SourceStatus};
use super::names::{NamesRequest, NamesSource};
use super::node::NodeSource;
use super::pace::{Pace, Timer};
use super::process::{ProcessRequest, ProcessSource, Target};
use super::shared::Shared;
use super::tmpfs::{TmpfsRequest, TmpfsSource, Viewer};
use super::worker::Worker;
use crate::config::{Config, Sampling};
use crate::sample::{CgroupId, CgroupSample, CudaUse, GpuOwner, NameBook, NodeSample, Role, Sample};

/// The kernel gives the first pid namespace this fixed inode.
const HOST_PID_NAMESPACE: &str = "pid:[4026531836]";
/// The first sample has everything to read, and decides what the first scrape shows.
const FIRST_WAIT: Duration = Duration::from_secs(2);
/// A new container's name is looked for at every sample for this long.
const NAMING_SECONDS: f64 = 15.0;

pub struct Sampler {
    sampling: Sampling,
    shared: Arc<Shared>,
    started: Instant,
    is_first: bool,
    in_host_pid_namespace: bool,
    cuda_enabled: bool,
    sandboxes: Vec<CgroupId>,
    node: (NodeSource, Health),
    cgroup: (CgroupSource, Health),
    process: Worker<ProcessSource>,
    tmpfs: Worker<TmpfsSource>,
    cuda: Worker<CudaSource>,
    gpu: Worker<GpuSource>,
    names: Worker<NamesSource>,
    name_book: Arc<NameBook>,
    names_timer: Timer,
    /// The highest cgroup id so far, and when it appeared.
    newest_cgroup: (CgroupId, f64),
    cuda_was_idle: bool,
    reader: Reader,
}

impl Sampler {
    pub fn new(config: &Config, shared: Arc<Shared>) -> Result<Self> {
        let paths = config.paths.clone();
        let cannot_open = |flag: &str, path: &Path| format!("{flag}: cannot open the folder {}", path.display());
        let procfs =
            Arc::new(Folder::open(&paths.procfs).with_context(|| cannot_open("--path.procfs", &paths.procfs))?);
        let hierarchy =
            Hierarchy::open(&paths.cgroupfs).with_context(|| cannot_open("--path.cgroupfs", &paths.cgroupfs))?;
        let pid_namespace = std::fs::read_link(paths.procfs.join("self/ns/pid"));
        let memory = config.sampling.detail_interval.max(config.sampling.interval).mul_f64(2.5);
        let (for_process, for_tmpfs, for_cuda) = (procfs.clone(), procfs.clone(), procfs.clone());
        let (gpu_config, procfs_path) = (config.gpu.clone(), paths.procfs.clone());
        Ok(Self {
            sampling: config.sampling,
            shared,
            started: Instant::now(),
            is_first: true,
            in_host_pid_namespace: pid_namespace.map_or(true, |link| link == Path::new(HOST_PID_NAMESPACE)),
            cuda_enabled: config.cuda_pinned.enabled,
            sandboxes: Vec::new(),
            node: (NodeSource::new(procfs.clone()), Health::new("node", memory)),
            cgroup: (CgroupSource::new(hierarchy, &procfs), Health::new("cgroup", memory)),
            process: Worker::new("process", memory, move || ProcessSource::new(for_process.clone())),
            tmpfs: Worker::new("tmpfs", memory, move || TmpfsSource::new(for_tmpfs.clone()))
                .enabled(config.tmpfs.enabled),
            cuda: Worker::new("cuda_pinned", memory, move || CudaSource::new(for_cuda.clone()))
                .enabled(config.cuda_pinned.enabled),
            gpu: Worker::new("gpu", memory, move || GpuSource::new(&gpu_config, &procfs_path))
                .enabled(config.gpu.enabled),
            names: Worker::new("names", memory, move || NamesSource::new(paths.clone())),
            name_book: Arc::default(),
            names_timer: Timer::default(),
            newest_cgroup: (0, 0.0),
            cuda_was_idle: false,
            reader: Reader::default(),
        })
    }

    /// Tells it which cgroups the model has recognised as sandboxes, so that they cost less. Sorted.
    pub fn set_sandboxes(&mut self, sandboxes: &[CgroupId]) {
        if self.sandboxes != sandboxes {
            sandboxes.clone_into(&mut self.sandboxes);
            self.cgroup.0.set_sandboxes(sandboxes);
        }
    }

    pub fn sample(&mut self) -> Sample {
        let now = Instant::now();
        let pace = Pace::new(&self.sampling, (now - self.started).as_secs_f64());
        let patience = if std::mem::take(&mut self.is_first) { FIRST_WAIT } else { self.sampling.interval / 4 };

        self.gpu.start(|| Some(GpuRequest { pause_reason: self.shared.gpu_pause_reason() }));
        let node = timed(&mut self.node, NodeSource::read);
        self.gpu.wait(now + patience);
        let gpus = self.gpu.report().cloned().unwrap_or_default();
        let mut gpu_pids: Vec<u32> =
            gpus.iter().flat_map(|gpu| gpu.processes.iter().flatten()).map(|p| p.pid).collect();
        gpu_pids.sort_unstable();
        gpu_pids.dedup();

        let mut cgroups = timed(&mut self.cgroup, |source, outcome| source.read(&pace, &node, &gpu_pids, outcome));
        let pids_hidden = self.pids_hidden(&cgroups);
        self.start_workers(pace, &node, &cgroups, &gpu_pids, pids_hidden);
        self.process.wait(Instant::now() + patience);
        self.attach_processes(&mut cgroups, pids_hidden);
        self.start_cuda(pace, &node, &cgroups, &gpu_pids);
        let deadline = Instant::now() + patience;
        self.tmpfs.wait(deadline);
        self.names.wait(deadline);
        self.cuda.wait(deadline);
        self.attach_cuda(&mut cgroups);
        // Names stay true even while their source hangs.
        if let Some(book) = self.names.report() {
            self.name_book = book.clone();
        }

        Sample {
            at: pace.now,
            unix_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            node,
            cgroups,
            mounts: self.tmpfs.report().cloned().unwrap_or_default(),
            gpus,
            gpu_owners: self.gpu_owners(),
            names: self.name_book.clone(),
            pod_metadata: self.shared.cluster.pod_metadata(),
            sources: self.statuses(),
            cost: cost::read(&mut self.reader),
        }
    }

    fn start_workers(
        &mut self,
        pace: Pace,
        node: &NodeSample,
        cgroups: &[CgroupSample],
        gpu_pids: &[u32],
        pids_hidden: bool,
    ) {
        let with_members = || {
            let all = cgroups.iter().zip(self.cgroup.0.subtrees());
            let awake = all.filter(|(cgroup, _)| self.sandboxes.binary_search(&cgroup.id).is_err());
            awake.filter_map(|(cgroup, subtree)| Some((cgroup, cgroup.members.clone()?, subtree.clone())))
        };
        self.tmpfs.start(|| {
            let viewers = with_members().map(|(cgroup, members, subtree)| Viewer {
                id: cgroup.id,
                identity: cgroup.identity.clone(),
                members,
                subtree,
                is_container: matches!(cgroup.identity.role, Role::Container { .. }),
            });
            let host_visible = !pids_hidden && !self.cgroup.0.sees_only_own_container();
            Some(TmpfsRequest { pace, viewers: viewers.collect(), host_visible })
        });
        self.process.start(|| {
            let targets = with_members().map(|(cgroup, members, subtree)| Target {
                id: cgroup.id,
                members,
                subtree,
                usage: cgroup.memory.usage.unwrap_or(0),
            });
            let node_locks = (node.meminfo.mlocked, node.pinned);
            Some(ProcessRequest {
                pace,
                targets: targets.collect(),
                gpu_pids: gpu_pids.to_vec(),
                node_locks,
                pids_hidden,
            })
        });
        if let Some(newest) = cgroups.iter().map(|cgroup| cgroup.id).max().filter(|id| *id > self.newest_cgroup.0) {
            self.newest_cgroup = (newest, pace.now);
        }
        self.names.start(|| {
            let due = self.names_timer.fire(&pace, pace.period(cgroups.len(), 10.0), 0);
            let cgroups = cgroups.iter().map(|cgroup| cgroup.identity.clone());
            (due || pace.now - self.newest_cgroup.1 < NAMING_SECONDS)
                .then(|| NamesRequest { pace, cgroups: cgroups.collect() })
        });
    }

    /// cgroup v2 lists a process of another pid namespace as 0. cgroup v1 leaves it out, so there the sign is
    /// that most workloads have memory of processes and no process.
    fn pids_hidden(&self, cgroups: &[CgroupSample]) -> bool {
        let running = || {
            let with_memory = cgroups.iter().filter(|cgroup| cgroup.memory.stat.anon > Some(0));
            with_memory.filter_map(|cgroup| cgroup.members.as_deref())
        };
        let unseen = || running().filter(|members| members.pids.is_empty()).count();
        cgroups.iter().any(|cgroup| cgroup.members.as_ref().is_some_and(|m| m.hidden > 0 && m.pids.is_empty()))
            || (!self.in_host_pid_namespace && unseen() > 0 && unseen() * 2 >= running().count())
    }

    fn attach_processes(&self, cgroups: &mut [CgroupSample], pids_hidden: bool) {
        let hidden = !self.in_host_pid_namespace && pids_hidden;
        for cgroup in cgroups {
            cgroup.processes = self.process.report().and_then(|report| report.summaries.get(&cgroup.id)).cloned();
            cgroup.members.take_if(|members| hidden && members.count() == 0);
        }
    }

    fn start_cuda(&mut self, pace: Pace, node: &NodeSample, cgroups: &[CgroupSample], gpu_pids: &[u32]) {
        self.cuda.start(|| {
            let summaries = cgroups.iter().filter_map(|cgroup| Some((cgroup.id, cgroup.processes.as_ref()?)));
            let candidates = summaries.filter(|(_, summary)| !summary.shmem_users.is_empty());
            let workloads: Vec<_> = candidates.map(|(id, summary)| (id, summary.clone())).collect();
            let verify_gpu_pids = !self.in_host_pid_namespace && !gpu_pids.is_empty();
            let idle = workloads.is_empty() && !verify_gpu_pids;
            let still_idle = std::mem::replace(&mut self.cuda_was_idle, idle) && idle;
            let gpu_pids = gpu_pids.to_vec();
            (!still_idle).then_some(CudaRequest {
                pace,
                workloads,
                gpu_pids,
                verify_gpu_pids,
                node_pinned: node.pinned,
            })
        });
    }

    fn attach_cuda(&self, cgroups: &mut [CgroupSample]) {
        for cgroup in cgroups.iter_mut().filter(|_| self.cuda_enabled) {
            // `locked` is known when every process's `status` is, and so which of them could hold a context.
            let Some(summary) = cgroup.processes.as_ref().filter(|summary| summary.locked.is_some()) else { continue };
            cgroup.cuda = if summary.shmem_users.is_empty() {
                Some(CudaUse::default())
            } else {
                self.cuda.report().and_then(|report| report.workloads.get(&cgroup.id)).copied()
            };
        }
    }

    /// Outside the host's pid namespace NVML may give the host's pids, which here mean other processes.
    fn gpu_owners(&self) -> FxHashMap<u32, GpuOwner> {
        let verified = |pid: &u32| self.cuda.report().is_some_and(|report| report.verified.contains(pid));
        let homes = self.cgroup.0.gpu_homes().filter(|(pid, _)| self.in_host_pid_namespace || verified(pid));
        let name = |pid| self.process.report()?.gpu_process_names.get(&pid).cloned();
        homes.map(|(pid, workload)| (pid, GpuOwner { workload, process_name: name(pid) })).collect()
    }

    fn statuses(&mut self) -> Vec<SourceStatus> {
        let now = Instant::now();
        vec![
            self.node.1.status(now),
            self.cgroup.1.status(now),
            self.process.status(now),
            self.tmpfs.status(now),
            self.cuda.status(now),
            self.gpu.status(now),
            self.names.status(now),
            self.shared.cluster.status(now),
        ]
    }
}

fn timed<S, T>((source, health): &mut (S, Health), read: impl FnOnce(&mut S, &mut Outcome) -> T) -> T {
    let (started, mut outcome) = (Instant::now(), Outcome::default());
    let figures = read(source, &mut outcome);
    health.record(outcome, started.elapsed());
    figures
}
