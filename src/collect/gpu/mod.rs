//! VRAM by card, MIG instance and process.
//!
//! NVML can hang for good, and while open it blocks GPU resets, MIG changes and driver upgrades. So it runs in a helper
//! process (`serve`), which `reader` replaces when it hangs and ends when no process uses a GPU.

mod devices;
mod failure;
mod helper;
mod library;
mod processes;
mod reader;
pub mod rest;
pub mod serve;

use std::time::Instant;

use self::reader::{GpuReader, Request};
use super::source::{Draft, Glance, Setup, Source};
use super::worker::Worker;
use crate::domain::sample::{AgentCost, GpuOwner, GpuSample};
use crate::domain::status::{SourceInfo, SourceState, SourceStatus};

pub static INFO: SourceInfo = SourceInfo {
    fix: "Check that nvidia-smi works on the node. In Kubernetes set runtimeClassName: nvidia, with \
          NVIDIA_VISIBLE_DEVICES=all and NVIDIA_DRIVER_CAPABILITIES=utility; with Docker, --gpus all; or name the \
          library with --gpu.nvml-library. Restart the agent if its container has lost its devices.",
    fix_if_hung: "The driver is hung: look for Xid errors in dmesg, and reset the GPU or reboot. The agent keeps trying.",
    capabilities: &[],
    ..SourceInfo::new("gpu", "VRAM, through NVML")
};

struct GpuSource {
    worker: Worker<GpuReader>,
    /// Kept while a call hangs, so that the agent's CPU time never falls.
    helpers_cost: AgentCost,
    /// As of the last sample.
    request: Request,
    gpus: Vec<GpuSample>,
    state: SourceState,
}

pub fn source(setup: &Setup) -> Box<dyn Source> {
    let (config, procfs, shared) = (setup.config.gpu.clone(), setup.procfs.clone(), setup.shared.clone());
    let worker = Worker::new(&INFO, setup.fault_memory, move || GpuReader::new(&config, &procfs.path, shared.clone()));
    Box::new(GpuSource {
        worker: worker.enabled(setup.config.gpu.enabled),
        helpers_cost: AgentCost::default(),
        request: Request::default(),
        gpus: Vec::new(),
        state: SourceState::Down,
    })
}

impl Source for GpuSource {
    /// NVML is read first, because a cgroup with a process on a GPU counts as a workload.
    fn prepare(&mut self, draft: &mut Draft) {
        self.request = Request { lists_every_process: draft.in_host_pid_namespace };
        if let Some(report) = self.worker.call(draft.deadline(), || Some(self.request)) {
            (draft.sample.gpus, self.helpers_cost) = (report.gpus.clone(), report.cost);
        }
        self.gpus.clone_from(&draft.sample.gpus);
        draft.sample.cost = Some(self.helpers_cost);
        let processes = draft.sample.gpus.iter().flat_map(|gpu| gpu.processes.iter().flatten());
        draft.gpu_pids.all = processes.map(|process| process.pid).collect();
        draft.gpu_pids.all.sort_unstable();
        draft.gpu_pids.all.dedup();
    }

    fn read(&mut self, draft: &mut Draft) {
        let pids = &draft.gpu_pids;
        // Outside the host's pid namespace NVML may give the host's pids, which here mean other processes.
        let homes = pids.homes.iter().filter(|(pid, _)| draft.in_host_pid_namespace || pids.verified.contains(pid));
        let owner =
            |&(pid, workload): &(u32, _)| (pid, GpuOwner { workload, process_name: pids.names.get(&pid).cloned() });
        draft.sample.gpu_owners = homes.map(owner).collect();
    }

    /// VRAM is read as often as ever, since no kernel event tells of a failure there.
    fn glance(&mut self, deadline: Instant) -> Glance {
        if matches!(self.state, SourceState::Absent | SourceState::Disabled) {
            return Glance::Calm;
        }
        let is_same = self.worker.call(deadline, || Some(self.request)).is_some_and(|report| report.gpus == self.gpus);
        Glance::calm_if(is_same && self.worker.status(Instant::now()).state == self.state)
    }

    fn status(&mut self, now: Instant) -> SourceStatus {
        let status = self.worker.status(now);
        self.state = status.state;
        status
    }
}
