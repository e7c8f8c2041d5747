//! The running agent: a thread that samples, and a single-threaded runtime for everything that talks.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::RecvTimeoutError;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::{Stream, stream};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc::{self, Receiver, Sender};
use tokio::sync::watch;

use super::control::server::Socket;
use super::footprint;
use super::pipeline::Pipeline;
use super::published::{Latest, Published};
use crate::collect::kubernetes::cluster::Cluster;
use crate::collect::shared::Shared;
use crate::collect::source::Purpose;
use crate::collect::{heap, kubernetes};
use crate::config::{self, Config};
use crate::domain::death::Death;
use crate::domain::news::News;
use crate::domain::saved::Stamp;
use crate::output::metrics::encode::encode;
use crate::output::web::Server;
use crate::output::web::exposition::{Exposition, Format};
use crate::output::{events, obituary};
use crate::store::keeper::{EXIT_WAIT, Keeper};

/// The sampler is taken for stuck when no snapshot has come for this long, or for three intervals.
const STUCK_AFTER: Duration = Duration::from_secs(30);
/// Deaths that wait for the task that writes Events.
const MAX_UNTOLD_DEATHS: usize = 1000;
/// Whatever passes through a hole in the heap, such as an uncompressed scrape, stays resident until the next trim.
const INTERVALS_BETWEEN_TRIMS: f64 = 60.0;

pub fn serve(config: &Config) -> Result<()> {
    footprint::tune_allocator();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().context("cannot start")?;
    let result = runtime.block_on(run(config));
    // A source may be hung in the kernel or in NVML for good.
    runtime.shutdown_background();
    result
}

async fn run(config: &Config) -> Result<()> {
    let shared = Shared::new(&config.kubernetes)?;
    let stop = handle_signals(shared.clone())?;
    let mut pipeline = Pipeline::new(config, shared.clone(), Purpose::Agent)?;
    let server = Server::bind(&config.web)?;
    let socket = Socket::bind(config)?;
    let (publisher, latest) = watch::channel(None);
    let (deaths, untold) = mpsc::channel(MAX_UNTOLD_DEATHS);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), address = %server.local_addr(), "listening");
    let (keep_sampling, is_wanted) = std::sync::mpsc::channel();
    let (state_dir, procfs) = (config.state.dir.clone(), config.paths.procfs.clone());
    std::thread::Builder::new().name("sampler".to_owned()).spawn(move || {
        let keeper = state_dir.map(|state_dir| Keeper::start(&state_dir, &procfs, &mut pipeline.memento));
        sample(pipeline, keeper, &is_wanted, &publisher, &deaths);
    })?;
    tokio::spawn(use_kubernetes(config.kubernetes.clone(), shared.cluster.clone(), latest.clone(), untold));

    let stuck_after = STUCK_AFTER.max(3 * config.sampling.interval);
    let profile = config.metrics.profile;
    let exposition = Arc::new(LatestSnapshot { latest: latest.clone(), profile, started: Instant::now(), stuck_after });
    let commands = async {
        if let Some(socket) = &socket {
            socket.serve(latest.clone(), shared, config.paths.procfs.clone()).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        () = commands => {}
        () = server.run(exposition, stop) => tracing::info!("stopped"),
        () = sampler_ended(latest.clone()) => bail!("the sampler stopped"),
    }
    if config.state.dir.is_some() {
        drop(keep_sampling);
        let _ = tokio::time::timeout(EXIT_WAIT + Duration::from_secs(1), sampler_ended(latest)).await;
    }
    Ok(())
}

/// Follows this node's pods and writes Events for as long as the agent runs.
async fn use_kubernetes(
    config: config::Kubernetes,
    cluster: Arc<Cluster>,
    latest: Latest,
    deaths: Receiver<Arc<Death>>,
) {
    if !config.enabled {
        return;
    }
    let deaths = config.events.then_some(deaths);
    let client = cluster.connect().await;
    let events = async {
        if let Some(deaths) = deaths {
            events::publish::publish(&client, &cluster, &config.events_opt_out, updates(latest, deaths)).await;
        }
    };
    tokio::join!(kubernetes::follow(&client, &cluster, &config.pod_labels), events);
}

/// Samples until the sender of `is_wanted` is dropped, and then saves what it knows.
fn sample(
    mut pipeline: Pipeline,
    mut keeper: Option<Keeper>,
    is_wanted: &std::sync::mpsc::Receiver<()>,
    publisher: &watch::Sender<Option<Published>>,
    deaths: &Sender<Arc<Death>>,
) {
    let mut heap_block = footprint::HeapBlock::default();
    let mut trimmed_at = f64::NEG_INFINITY;
    for generation in 0.. {
        let (sample, mut snapshot) = pipeline.step();
        let stamp = Stamp::of(&sample);
        heap_block.fit(sample.cgroups.len());
        drop(sample);
        if let Some(keeper) = &mut keeper {
            keeper.keep(&mut pipeline.model, &snapshot, stamp);
            snapshot.sources.push(keeper.status());
        }
        let snapshot = Arc::new(snapshot);
        obituary::log(&snapshot.news);
        for death in snapshot.news.iter().filter_map(News::new_death).filter(|death| events::is_told(death)) {
            // With Events off, nobody receives. With the queue full, the API server has been out of reach for long.
            let _ = deaths.try_send(death.clone());
        }
        if stamp.at - trimmed_at >= INTERVALS_BETWEEN_TRIMS * pipeline.interval.as_secs_f64() {
            trimmed_at = stamp.at;
            footprint::release_idle_code();
            heap::release_free_pages();
        }
        publisher.send_replace(Some(Published { snapshot, generation, at: Instant::now() }));
        loop {
            if is_wanted.recv_timeout(pipeline.time_to_next()) != Err(RecvTimeoutError::Timeout) {
                return keeper.into_iter().for_each(|keeper| keeper.finish(&pipeline.model, stamp));
            }
            if !pipeline.skip_if_calm() {
                break;
            }
        }
    }
}

/// Each new snapshot that the reader has time for, with every death since the last: a snapshot may be skipped, and
/// its news must not be.
fn updates(latest: Latest, deaths: Receiver<Arc<Death>>) -> impl Stream<Item = events::Update> {
    stream::unfold((latest, deaths), |(mut latest, mut deaths)| async move {
        latest.changed().await.ok()?;
        let snapshot = latest.borrow_and_update().as_ref()?.snapshot.clone();
        let update = events::Update { snapshot, deaths: std::iter::from_fn(|| deaths.try_recv().ok()).collect() };
        Some((update, (latest, deaths)))
    })
}

async fn sampler_ended(mut latest: Latest) {
    while latest.changed().await.is_ok() {}
}

/// Returns a future that ends on SIGTERM or SIGINT. SIGUSR1 and SIGUSR2 let go of NVML and take it up again.
fn handle_signals(shared: Arc<Shared>) -> Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (mut pause, mut resume) = (signal(SignalKind::user_defined1())?, signal(SignalKind::user_defined2())?);
    Ok(async move {
        loop {
            tokio::select! {
                _ = pause.recv() => shared.gpu_paused_by_request.store(true, Relaxed),
                _ = resume.recv() => shared.gpu_paused_by_request.store(false, Relaxed),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }
    })
}

struct LatestSnapshot {
    latest: Latest,
    profile: config::MetricsProfile,
    started: Instant,
    stuck_after: Duration,
}

impl Exposition for LatestSnapshot {
    /// Stale figures are not served: a failed scrape is noticed, and a frozen one is not.
    fn generation(&self) -> Option<u64> {
        let generation = self.latest.borrow().as_ref()?.generation;
        self.is_healthy().then_some(generation)
    }

    fn is_healthy(&self) -> bool {
        self.latest.borrow().as_ref().map_or(self.started, |published| published.at).elapsed() < self.stuck_after
    }

    fn encode(&self, format: Format, out: &mut dyn fmt::Write) -> fmt::Result {
        let snapshot = self.latest.borrow().as_ref().ok_or(fmt::Error)?.snapshot.clone();
        encode(snapshot, self.profile, format, out)
    }
}
