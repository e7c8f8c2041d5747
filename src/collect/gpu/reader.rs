//! Takes readings through a helper, which is kept only while a process uses a GPU, and judges the source's state.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::helper::{Helper, Leaver, NoAnswer};
use super::library::OpenError;
use super::rest::{Finding, Rest};
use super::serve::Question;
use crate::collect::fault::{Fault, Faults};
use crate::collect::health::Verdict;
use crate::collect::shared::Shared;
use crate::collect::worker::{BlockingReader, Round};
use crate::config;
use crate::domain::sample::{AgentCost, GpuSample};
use crate::domain::status::{FaultKind, Problem, SourceState};

/// With this many helpers stuck in the kernel, no other is started.
const MAX_LEAVERS: usize = 2;
/// Opening may take this many times `gpu.timeout`, since without persistence mode it wakes each card in turn.
const OPENING_TIMEOUTS: u32 = 4;
/// Less than any process's context takes.
const VACANT_BYTES: u64 = 128 << 20;
const HOW_TO_REACH: &str = "this node has or had an NVIDIA driver: check that it is loaded, and set \
    --gpu.nvml-library or, in a container, use the nvidia runtime with NVIDIA_VISIBLE_DEVICES=all and \
    NVIDIA_DRIVER_CAPABILITIES=utility";

#[derive(Clone, Copy, Default)]
pub struct Request {
    /// Outside the host's pid namespace, NVML may leave processes out.
    pub lists_every_process: bool,
}

pub struct Report {
    pub gpus: Vec<GpuSample>,
    /// The CPU time of all helpers so far, and the memory and threads of the present one.
    pub cost: AgentCost,
}

pub struct GpuReader {
    config: config::Gpu,
    shared: Arc<Shared>,
    helper: Option<Helper>,
    leavers: Vec<Leaver>,
    rest: Rest,
    had_devices: bool,
    /// Repeated while NVML is closed.
    reading: Reading,
    opening_time: Duration,
    helper_cost: AgentCost,
    earlier_cpu_seconds: f64,
}

struct Reading {
    gpus: Vec<GpuSample>,
    verdict: Verdict,
}

impl Reading {
    fn empty(verdict: Verdict) -> Self {
        Self { gpus: Vec::new(), verdict }
    }

    fn broken(fault: Fault, faults: &mut Faults) -> Self {
        let reading = Self::empty(Verdict::of_fault(SourceState::Down, &fault));
        faults.add(fault);
        reading
    }

    /// `None` while a process uses a GPU.
    fn reason_to_close(&self, request: &Request) -> Option<Finding> {
        let is_used = |gpu: &GpuSample| gpu.processes.as_ref().is_some_and(|processes| !processes.is_empty());
        let is_vacant = |gpu: &GpuSample| {
            (request.lists_every_process && gpu.processes.is_some())
                || gpu.memory.is_some_and(|memory| memory.used < VACANT_BYTES)
        };
        match self.verdict.state {
            SourceState::Absent => Some(Finding::NoDriver),
            // A fresh NVML often works where an old one has gone bad.
            SourceState::Down | SourceState::Paused => Some(Finding::Failure),
            _ if self.gpus.iter().any(is_used) => None,
            _ if self.gpus.iter().all(is_vacant) => Some(Finding::Vacant),
            _ => Some(Finding::NoProcess),
        }
    }
}

impl GpuReader {
    pub fn new(config: &config::Gpu, procfs: &Path, shared: Arc<Shared>) -> Self {
        Self {
            config: config.clone(),
            shared,
            helper: None,
            leavers: Vec::new(),
            rest: Rest::new(procfs, config.idle_interval),
            had_devices: false,
            reading: Reading::empty(Verdict::up()),
            opening_time: Duration::ZERO,
            helper_cost: AgentCost::default(),
            earlier_cpu_seconds: 0.0,
        }
    }

    fn close(&mut self) {
        self.leavers.extend(self.helper.take().and_then(Helper::dismiss));
        self.earlier_cpu_seconds += std::mem::take(&mut self.helper_cost).cpu_seconds;
    }

    fn pause(&mut self, reason: String) {
        self.close();
        self.rest.cancel();
        // "Paused" says that the driver is free.
        let verdict = if self.leavers.is_empty() { Verdict::new(SourceState::Paused, reason) } else { stuck() };
        self.reading = Reading::empty(verdict);
    }

    fn refresh(&mut self, request: &Request, faults: &mut Faults) {
        let reading = self.take_reading(faults);
        match reading.reason_to_close(request) {
            Some(finding) => {
                self.close();
                self.rest.begin(finding, std::mem::take(&mut self.opening_time), Instant::now());
            }
            None => self.rest.cancel(),
        }
        self.reading = reading;
    }

    fn take_reading(&mut self, faults: &mut Faults) -> Reading {
        let (helper, patience) = match &mut self.helper {
            Some(helper) => (helper, self.config.timeout),
            None if self.leavers.len() >= MAX_LEAVERS => return Reading::empty(stuck()),
            None => {
                self.rest.end();
                match Helper::start(self.config.nvml_library.as_deref()) {
                    Ok(helper) => (self.helper.insert(helper), self.config.timeout * OPENING_TIMEOUTS),
                    Err(error) => return self.without_helper(&error, faults),
                }
            }
        };
        let question = Question { relist_after: self.config.idle_interval };
        let answer = match helper.ask(&question, patience, || !self.shared.gpu_paused()) {
            Ok(answer) => answer,
            Err(NoAnswer::Unwanted) => return Reading::empty(Verdict::new(SourceState::Paused, "NVML is let go")),
            Err(NoAnswer::Overdue) => {
                let reason = format!("NVML gave no answer in {}", humantime::format_duration(patience));
                let fault = Fault { problem: Problem::Hung, ..Fault::new(FaultKind::Timeout, reason) };
                return Reading::broken(fault, faults);
            }
            Err(NoAnswer::Crashed) => {
                let fix =
                    "Another is started. If this recurs, look in dmesg for an OOM kill or a crash of memcliff-nvml.";
                let fault = Fault::new(FaultKind::Other, "NVML's helper process has died");
                return Reading::broken(Fault { problem: Problem::SetUp(fix), ..fault }, faults);
            }
        };
        self.opening_time = answer.opening_time;
        self.helper_cost = answer.cost.unwrap_or(self.helper_cost);
        match answer.found {
            Ok((gpus, failures)) => {
                failures.iter().for_each(|failure| faults.add(failure.fault()));
                self.judge(gpus, faults)
            }
            Err(OpenError::Broken(failure)) => Reading::broken(failure.fault(), faults),
            Err(OpenError::NoGpu(reason)) => self.without_gpus(&reason, faults),
        }
    }

    fn judge(&mut self, gpus: Vec<GpuSample>, faults: &mut Faults) -> Reading {
        self.had_devices |= !gpus.is_empty();
        let has_figures = gpus.iter().any(|gpu| gpu.memory.is_some() || gpu.processes.is_some());
        match &faults.example {
            Some(fault) if !has_figures => Reading::empty(Verdict::of_fault(SourceState::Down, fault)),
            Some(fault) => Reading { gpus, verdict: Verdict::of_fault(SourceState::Degraded, fault) },
            None if gpus.is_empty() => self.without_gpus("NVML lists no GPU", faults),
            None => Reading { gpus, verdict: Verdict::up() },
        }
    }

    fn without_gpus(&self, reason: &str, faults: &mut Faults) -> Reading {
        self.absent(reason).unwrap_or_else(|| {
            Reading::broken(Fault::new(FaultKind::Other, format!("{reason}; {HOW_TO_REACH}")), faults)
        })
    }

    fn without_helper(&self, error: &std::io::Error, faults: &mut Faults) -> Reading {
        let reason = format!("cannot start NVML's helper process: {error}");
        let fix = "Let the agent run its own binary again, and leave it room for two more tasks and a few descriptors.";
        self.absent(&reason).unwrap_or_else(|| {
            Reading::broken(Fault { problem: Problem::SetUp(fix), ..Fault::new(FaultKind::Other, reason) }, faults)
        })
    }

    /// `None` on a node that should have GPUs.
    fn absent(&self, reason: &str) -> Option<Reading> {
        let verdict = Verdict::new(SourceState::Absent, format!("no NVIDIA driver here; {reason}"));
        (!self.had_devices && !self.rest.has_driver()).then(|| Reading::empty(verdict))
    }
}

fn stuck() -> Verdict {
    Verdict::new(SourceState::Down, "NVML's helper process is stuck in the driver, and cannot end")
        .because(Problem::Hung)
}

impl BlockingReader for GpuReader {
    type Request = Request;
    type Report = Report;

    fn read(&mut self, request: Request, round: &mut Round) -> Report {
        self.leavers.retain_mut(Leaver::is_alive);
        if !self.shared.gpu_paused() && self.rest.is_over(Instant::now()) {
            self.refresh(&request, &mut round.outcome.faults);
        }
        // Asked again, since a pause may have begun during the reading.
        if let Some(reason) = self.shared.gpu_pause_reason() {
            self.pause(reason);
        }
        round.outcome.verdict = Some(self.reading.verdict.clone());
        let cpu_seconds = self.earlier_cpu_seconds + self.helper_cost.cpu_seconds;
        Report { gpus: self.reading.gpus.clone(), cost: AgentCost { cpu_seconds, ..self.helper_cost } }
    }
}
