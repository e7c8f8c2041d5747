//! The sources and the model together: one snapshot after another, at a steady pace.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::calm::Calm;
use crate::collect::sampler::Sampler;
use crate::collect::shared::Shared;
use crate::collect::source::{Glance, Purpose};
use crate::collect::standpoint::Standpoint;
use crate::config::{Config, Kubernetes};
use crate::domain::sample::Sample;
use crate::domain::snapshot::Snapshot;
use crate::model::Model;
use crate::model::memento::Memento;

pub struct Pipeline {
    sampler: Sampler,
    pub model: Model,
    /// What the agent before has left, until the first sample.
    pub memento: Option<Memento>,
    calm: Calm,
    pub interval: Duration,
    next: Instant,
}

impl Pipeline {
    /// For a command that samples by itself, and talks to no API server.
    pub fn for_command(config: &Config) -> Result<Self> {
        Self::new(config, Shared::new(&Kubernetes::default())?, Purpose::Command)
    }

    pub fn new(config: &Config, shared: Arc<Shared>, purpose: Purpose) -> Result<Self> {
        raise_descriptor_limit();
        Ok(Self::around(Sampler::new(config, shared, purpose)?, config))
    }

    pub fn at(standpoint: Arc<Standpoint>, config: &Config) -> Result<Self> {
        raise_descriptor_limit();
        Ok(Self::around(Sampler::at(standpoint, config, Shared::new(&Kubernetes::default())?)?, config))
    }

    fn around(sampler: Sampler, config: &Config) -> Self {
        Self {
            sampler,
            model: Model::new(config),
            memento: None,
            calm: Calm::new(&config.sampling),
            interval: config.sampling.interval,
            next: Instant::now(),
        }
    }

    /// Has the next sample taken at once.
    pub fn hurry(&mut self) {
        self.next = Instant::now();
    }

    pub fn time_to_next(&self) -> Duration {
        self.next.saturating_duration_since(Instant::now())
    }

    /// Puts off the sample that is due by one interval, if the node is calm. Returns whether it has.
    pub fn skip_if_calm(&mut self) -> bool {
        if !self.calm.allows_glance() {
            return false;
        }
        let glance = self.sampler.glance();
        match glance {
            Glance::Calm => self.schedule_next(),
            Glance::Stirring => self.calm.stir(),
        }
        glance == Glance::Calm
    }

    /// Waits until the next sample is due, and takes it.
    pub fn step(&mut self) -> (Sample, Snapshot) {
        std::thread::sleep(self.time_to_next());
        let sample = self.sampler.sample(self.model.sandboxes());
        if let Some(memento) = self.memento.take() {
            self.model.restore(memento, &sample);
        }
        let snapshot = self.model.observe(&sample);
        self.calm.observe(&snapshot);
        self.schedule_next();
        (sample, snapshot)
    }

    fn schedule_next(&mut self) {
        // After a stall, carry on from now instead of catching up in a burst.
        self.next = (self.next + self.interval).max(Instant::now() + self.interval / 4);
    }
}

/// Lets more cgroup files stay open between samples, which is cheaper. If it fails, they are reopened for each read.
fn raise_descriptor_limit() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
