//! All use of the Kubernetes API: what it knows of this node's pods and GPU driver, and Events for the pods' owners.
//!
//! The sampler only ever reads what is already in [`Cluster`], so no API server can delay it.

mod annotations;
mod api;
mod events;
mod node;
mod notices;
pub mod objects;
mod outbox;
pub mod pods;
mod watch;
mod workload;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::Stream;

use crate::config;
use crate::sample::PodMetadataBook;
use crate::snapshot::Snapshot;
use crate::source::fault::{Fault, FaultKind};
use crate::source::health::{Health, Outcome, SourceState, SourceStatus};
use crate::sync::lock;
use api::Backoff;

/// Minor faults that follow each other within this time are counted, but not logged.
const FAULT_MEMORY: Duration = Duration::from_secs(600);
const NOT_LISTED: &str = "has not listed this node's pods yet";

/// Namespace and name.
type PodKey = (Arc<str>, Arc<str>);

/// What can fail on its own, most important first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Task {
    Pods,
    Node,
    Jobs,
    Events,
}

struct Known {
    pods: Arc<PodMetadataBook>,
    bad_annotations: Vec<(PodKey, Arc<str>)>,
    gpu_maintenance: Option<String>,
    failures: BTreeMap<Task, Fault>,
    health: Health,
}

/// The last that the API server said. It is kept through an outage: a pod that lost its workload would page anew.
pub struct Cluster {
    config: config::Kubernetes,
    node_name: String,
    known: Mutex<Known>,
}

impl Cluster {
    /// Checks the configuration. Nothing connects before [`Self::run`].
    pub fn new(config: &config::Kubernetes) -> Result<Arc<Self>> {
        let mut health = Health::new("kubernetes", FAULT_MEMORY);
        let mut failures = BTreeMap::new();
        let node_name = config.node_name.clone().unwrap_or_default();
        if config.enabled {
            let name = config.node_name.as_deref().filter(|name| !name.is_empty()).context(
                "kubernetes.enabled needs the node's name: set kubernetes.node_name, --kubernetes.node-name \
                 or MEMCLIFF_NODE_NAME",
            )?;
            ensure!(is_object_name(name), "kubernetes.node_name: {name:?} cannot be the name of a node");
            failures.insert(Task::Pods, Fault::new(FaultKind::Other, NOT_LISTED));
            health.expect_late_start();
        } else {
            health.declare(SourceState::Disabled, "kubernetes.enabled is false");
        }
        let known =
            Known { pods: Arc::default(), bad_annotations: Vec::new(), gpu_maintenance: None, failures, health };
        Ok(Arc::new(Self { config: config.clone(), node_name, known: Mutex::new(known) }))
    }

    pub fn pod_metadata(&self) -> Arc<PodMetadataBook> {
        lock(&self.known).pods.clone()
    }

    /// The node label, as `key=value`, for whose sake NVML must be let go.
    pub fn gpu_maintenance(&self) -> Option<String> {
        lock(&self.known).gpu_maintenance.clone()
    }

    pub fn status(&self, now: Instant) -> SourceStatus {
        let mut known = lock(&self.known);
        if !known.failures.contains_key(&Task::Pods) {
            known.health.confirm_current(now);
        }
        // A watch has no rounds to time.
        SourceStatus { duration: None, ..known.health.status(now) }
    }

    /// Runs until it is dropped, or returns at once where `kubernetes.enabled` is false.
    pub async fn run(self: Arc<Self>, snapshots: impl Stream<Item = Arc<Snapshot>>) {
        if !self.config.enabled {
            return;
        }
        let mut backoff = Backoff::default();
        let client = loop {
            match api::client().await {
                Ok(client) => break client,
                Err(error) => self.failed(Task::Pods, error.fault("find the API server")),
            }
            backoff.pause().await;
        };
        let events = async {
            if self.config.events {
                events::publish(&client, &self, snapshots).await;
            }
        };
        tokio::join!(
            pods::follow(&client, &self, &self.node_name, &self.config.pod_labels),
            node::follow(&client, &self, &self.node_name),
            events,
        );
    }

    fn set_pods(&self, pods: PodMetadataBook, bad_annotations: Vec<(PodKey, Arc<str>)>) {
        let mut known = lock(&self.known);
        (known.pods, known.bad_annotations) = (Arc::new(pods), bad_annotations);
    }

    fn bad_annotations(&self) -> Vec<(PodKey, Arc<str>)> {
        lock(&self.known).bad_annotations.clone()
    }

    fn set_gpu_maintenance(&self, label: Option<String>) {
        lock(&self.known).gpu_maintenance = label;
    }

    fn succeeded(&self, task: Task) {
        let mut known = lock(&self.known);
        if known.failures.remove(&task).is_some() {
            known.record(None);
        }
    }

    fn failed(&self, task: Task, fault: Fault) {
        let mut known = lock(&self.known);
        // A change of state is logged with its reason. A new reason for the same state would go unseen.
        if let Some((&leading, before)) = known.failures.first_key_value()
            && leading == task
            && (before.kind != fault.kind || before.message == NOT_LISTED)
        {
            tracing::warn!(source = "kubernetes", reason = fault.message, "source is failing");
        }
        known.failures.insert(task, fault.clone());
        known.record(Some(fault));
    }

    /// Counts a fault that leaves the source working.
    fn note(&self, fault: Fault) {
        lock(&self.known).record(Some(fault));
    }
}

impl Known {
    fn record(&mut self, fault: Option<Fault>) {
        let verdict = match self.failures.first_key_value() {
            Some((Task::Pods, fault)) => (SourceState::Down, fault.message.clone()),
            Some((_, fault)) => (SourceState::Degraded, fault.message.clone()),
            None => (SourceState::Up, String::new()),
        };
        let mut outcome = Outcome { verdict: Some(verdict), ..Default::default() };
        fault.into_iter().for_each(|fault| outcome.faults.add(fault));
        self.health.record(outcome, Duration::ZERO);
    }
}

fn is_object_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || matches!(byte, b'-' | b'.');
    name.len() <= 253 && name.starts_with(char::is_alphanumeric) && name.bytes().all(is_allowed)
}
