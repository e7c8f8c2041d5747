//! The kernel events source: eBPF programs that witness OOM kills, refusals and exits as they happen.
//!
//! It reads only shared memory, so it runs on the sampler's own thread.

mod board;
mod drain;
pub mod homes;
mod hooks;
mod load;
mod obstacles;
pub(super) mod rights;
pub mod wire;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use self::drain::Drain;
use self::load::Loaded;
use super::fault::Fault;
use super::files::{self, Folder, Reader};
use super::health::{Health, Outcome, Verdict};
use super::source::{Draft, Glance, Purpose, Setup, Source};
use crate::domain::cgroup::Role;
use crate::domain::resource::Resource;
use crate::domain::sighting::{Fact, Rank, Sighting};
use crate::domain::status::{FaultKind, SourceInfo, SourceState, SourceStatus};

static INFO: SourceInfo = SourceInfo {
    fix: "Start the agent with --log.level=debug, which logs the kernel's reasons, and report them with the kernel's \
          version. To do without it, set kernel_events.enabled: false.",
    capabilities: &[],
    is_optional: true,
    ..SourceInfo::new("kernel_events", "OOM kills, refusals and exit statuses, as they happen")
};

struct KernelSource {
    witness: Option<Witness>,
    health: Health,
}

pub fn source(setup: &Setup) -> Box<dyn Source> {
    let mut health = Health::new(&INFO, setup.fault_memory);
    let witness = Witness::start(setup).map_err(|verdict| health.declare(verdict)).ok();
    if setup.purpose == Purpose::Agent
        && let Err(error) = rights::give_up()
    {
        tracing::warn!(%error, "cannot give up CAP_BPF and CAP_PERFMON");
    }
    Box::new(KernelSource { witness, health })
}

impl Source for KernelSource {
    /// The cgroup source keeps a lookout of its own for what is not covered.
    fn prepare(&mut self, draft: &mut Draft) {
        if let Some(witness) = &self.witness {
            draft.sample.coverage.clone_from(&witness.loaded.attached.coverage);
        }
    }

    fn read(&mut self, draft: &mut Draft) {
        if let Some(witness) = &mut self.witness {
            self.health.time(|outcome| witness.read(draft, outcome));
        }
    }

    /// Without these events a sudden failure is known only from the samples, so none is then left out.
    fn glance(&mut self, _: Instant) -> Glance {
        let Some(witness) = &mut self.witness else { return Glance::Stirring };
        witness.drain();
        let coverage = &witness.loaded.attached.coverage;
        Glance::calm_if(coverage.kills && coverage.exits && witness.lost == 0 && witness.unread.iter().all(is_routine))
    }

    fn status(&mut self, now: Instant) -> SourceStatus {
        self.health.status(now)
    }
}

/// As the end of a probe is. If it was a container's end, the removal of its cgroup shows that.
fn is_routine(sighting: &Sighting) -> bool {
    let is_in_container =
        matches!(&sighting.home.workload, Some((_, own)) if matches!(own.role, Role::Container { .. }));
    let highest = if is_in_container { Rank::Top } else { Rank::Member };
    matches!(sighting.fact, Fact::Exit(exit) if exit.rank <= highest && exit.status.is_success())
}

struct Witness {
    loaded: Loaded,
    drain: Drain,
    /// What has come, and how much was lost, since the last sample.
    unread: Vec<Sighting>,
    lost: u64,
    procfs: Arc<Folder>,
    reader: Reader,
}

impl Witness {
    fn start(setup: &Setup) -> Result<Self, Verdict> {
        if !setup.config.kernel_events.enabled {
            return Err(Verdict::new(SourceState::Disabled, "switched off in the configuration"));
        }
        if let Some(obstacle) = obstacles::foreseen(&setup.hierarchy.root) {
            return Err(obstacle);
        }
        if setup.purpose != Purpose::Agent {
            let reason = "only a running agent attaches to the kernel; one with these rights should be able to";
            return Err(Verdict::new(SourceState::Absent, reason));
        }
        Self::load(setup).map_err(|error| {
            tracing::debug!(error = format!("{error:#}"), "the eBPF programs are not loaded");
            obstacles::met(&error)
        })
    }

    fn load(setup: &Setup) -> anyhow::Result<Self> {
        let root = rustix::fs::fstat(&setup.hierarchy.root)?.st_ino;
        let (loaded, drain) = (load::load(root, setup.config.kernel_events)?, Drain::new(root, setup.started));
        Ok(Self { loaded, drain, unread: Vec::new(), lost: 0, procfs: setup.procfs.clone(), reader: Reader::default() })
    }

    fn drain(&mut self) {
        self.lost += self.drain.run(&mut self.loaded.ring, &self.loaded.board, &mut self.unread);
    }

    fn read(&mut self, draft: &mut Draft, outcome: &mut Outcome) {
        let max_map_count = self.max_map_count();
        self.loaded.board.max_map_count.store(max_map_count.unwrap_or(u64::MAX), Relaxed);
        self.drain();
        draft.sample.sightings.extend(std::mem::take(&mut self.unread));
        let lost = std::mem::take(&mut self.lost);

        let coverage = &mut draft.sample.coverage;
        coverage.refusals.retain(|&resource| resource != Resource::Mappings || max_map_count.is_some());
        coverage.has_gap = lost > 0;
        if lost > 0 {
            outcome
                .faults
                .add(Fault::new(FaultKind::Limit, "events came faster than they are read, and some are lost"));
            outcome.faults.counts[FaultKind::Limit as usize] = lost;
        }
        outcome.verdict = self.loaded.attached.shortfall.as_deref().map(|reason| Verdict::new(SourceState::Up, reason));
    }

    /// The programs cannot read the kernel's variables, and an operator may raise this one at any time.
    fn max_map_count(&mut self) -> Option<u64> {
        let file = files::open_file(&*self.procfs, "sys/vm/max_map_count").ok()?;
        files::number(self.reader.read(file).ok()?.trim_ascii()).ok()
    }
}
