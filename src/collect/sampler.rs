//! Runs every source once and gathers a `Sample`, without ever waiting long for one that blocks.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result};
use rustix::time::{ClockId, clock_gettime};

use super::cgroup::place::Hierarchy;
use super::files::{Folder, Reader};
use super::pace::Pace;
use super::shared::Shared;
use super::source::{Draft, Glance, GpuPids, Purpose, Setup, Source};
use super::standpoint::{self, Standpoint};
use super::{cgroup, cost, cuda, gpu, kernel, kubernetes, mappings, names, node, process, slab, tmpfs};
use crate::config::{Config, Sampling};
use crate::domain::cgroup::CgroupId;
use crate::domain::sample::Sample;

type MakeSource = fn(&Setup) -> Box<dyn Source>;

/// In the order in which they read. Each may use what those before it have put into the draft.
#[rustfmt::skip]
const SOURCES: &[MakeSource] = &[
    node::source,
    cgroup::source,
    kernel::source,
    process::source,
    tmpfs::source,
    cuda::source,
    mappings::source,
    gpu::source,
    names::source,
    kubernetes::source,
];

/// Those of them that need no rights to read a user's own job.
const OF_ANY_WORKLOAD: &[MakeSource] = &[process::source, tmpfs::source, cuda::source, mappings::source, gpu::source];

/// The kernel gives the first pid namespace this fixed inode.
const HOST_PID_NAMESPACE: &str = "pid:[4026531836]";
/// How long a source is waited for in the first sample, which has everything to read and decides the first scrape.
const FIRST_WAIT: Duration = Duration::from_secs(2);
/// A sample goes on without the slow sources once this many have used up their wait.
const WAITS_PER_SAMPLE: u32 = 3;

pub struct Sampler {
    sources: Vec<Box<dyn Source>>,
    sampling: Sampling,
    started: Instant,
    is_first: bool,
    in_host_pid_namespace: bool,
    reader: Reader,
    slab: slab::Slab,
}

impl Sampler {
    pub fn new(config: &Config, shared: Arc<Shared>, purpose: Purpose) -> Result<Self> {
        Self::of(config, shared, purpose, |setup| SOURCES.iter().map(|make| make(setup)).collect())
    }

    /// For one job, seen from where it runs.
    pub fn at(standpoint: Arc<Standpoint>, config: &Config, shared: Arc<Shared>) -> Result<Self> {
        Self::of(config, shared, Purpose::Command, |setup| {
            let first = [node::source(setup), standpoint::source(setup, standpoint)];
            first.into_iter().chain(OF_ANY_WORKLOAD.iter().map(|make| make(setup))).collect()
        })
    }

    fn of(
        config: &Config,
        shared: Arc<Shared>,
        purpose: Purpose,
        sources: impl FnOnce(&Setup) -> Vec<Box<dyn Source>>,
    ) -> Result<Self> {
        let paths = &config.paths;
        let cannot_open = |flag: &str, path: &Path| format!("{flag}: cannot open the folder {}", path.display());
        let procfs = Folder::open(&paths.procfs).with_context(|| cannot_open("--path.procfs", &paths.procfs))?;
        let hierarchy =
            Hierarchy::open(&paths.cgroupfs).with_context(|| cannot_open("--path.cgroupfs", &paths.cgroupfs))?;
        let setup = Setup {
            config,
            purpose,
            procfs: Arc::new(procfs),
            hierarchy: Arc::new(hierarchy),
            shared,
            fault_memory: config.sampling.detail_interval.max(config.sampling.interval).mul_f64(2.5),
            started: Instant::now(),
        };
        let pid_namespace = std::fs::read_link(paths.procfs.join("self/ns/pid"));
        Ok(Self {
            sources: sources(&setup),
            sampling: config.sampling,
            started: setup.started,
            is_first: true,
            in_host_pid_namespace: pid_namespace.map_or(true, |link| link == Path::new(HOST_PID_NAMESPACE)),
            reader: Reader::default(),
            slab: slab::Slab::default(),
        })
    }

    pub fn glance(&mut self) -> Glance {
        let deadline = Instant::now() + self.sampling.interval / 4;
        Glance::calm_if(self.sources.iter_mut().all(|source| source.glance(deadline) == Glance::Calm))
    }

    /// `sandboxes` are the cgroups that the model has recognised as pods' sandboxes, sorted.
    pub fn sample(&mut self, sandboxes: &[CgroupId]) -> Sample {
        let now = Instant::now();
        let pace = Pace::new(&self.sampling, (now - self.started).as_secs_f64());
        let wait = if std::mem::take(&mut self.is_first) { FIRST_WAIT } else { self.sampling.interval / 4 };
        let mut draft = Draft {
            sample: Sample { at: pace.now, uptime: uptime(), ..Sample::default() },
            pace,
            patience: (wait, now + WAITS_PER_SAMPLE * wait),
            sandboxes,
            in_host_pid_namespace: self.in_host_pid_namespace,
            subtrees: Vec::new(),
            pulses: Vec::new(),
            pids_hidden: false,
            host_visible: false,
            gpu_pids: GpuPids::default(),
        };
        self.sources.iter_mut().for_each(|source| source.prepare(&mut draft));
        self.sources.iter_mut().for_each(|source| source.read(&mut draft));
        self.sources.iter_mut().for_each(|source| source.finish(&mut draft));
        slab::estimate_reclaimable(&mut self.slab, &mut draft.sample);
        draft.sample.sightings.sort_by(|a, b| a.at.total_cmp(&b.at));
        let now = Instant::now();
        Sample {
            unix_time: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
            sources: self.sources.iter_mut().map(|source| source.status(now)).collect(),
            // The draft has that of helper processes.
            cost: cost::read(&mut self.reader).map(|own| own + draft.sample.cost.unwrap_or_default()),
            ..draft.sample
        }
    }
}

fn uptime() -> f64 {
    Duration::try_from(clock_gettime(ClockId::Boottime)).unwrap_or_default().as_secs_f64()
}
