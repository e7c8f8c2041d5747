//! A large node on which nothing happens is only glanced at between samples. Whatever does happen ends that.

use std::thread::sleep;
use std::time::Duration;

use crate::support::agent::{Agent, Launch};
use crate::support::live::{LiveNode, Workload};
use crate::support::nvml::{StandIn, gpu_process, holding};
use crate::support::scrape::Scrape;
use crate::support::{GIB, MIB, cannot_run};

const MAIN: &[(&str, &str)] = &[("container", "main")];
/// A calm node's samples are 5 s apart, and the interval is a small part of that.
const LULL_SECONDS: f64 = 4.5;

/// `None`, having said so, without kernel events.
fn start(node: &LiveNode, launch: Launch) -> Option<Agent> {
    node.crowd();
    let agent = launch.sampling("{interval: 200ms}").start();
    if agent.scrape().get("source_up", &[("source", "kernel_events")]).is_none() {
        cannot_run("needs kernel events");
        return None;
    }
    Some(agent)
}

fn sampled_at(scrape: &Scrape) -> f64 {
    scrape.value("sample_timestamp_seconds", &[])
}

/// Returns at the start of a lull, with the time of its sample.
fn await_calm(agent: &Agent) -> f64 {
    let mut last = f64::INFINITY;
    let is_after_lull = |scrape: &Scrape| {
        let at = sampled_at(scrape);
        at - std::mem::replace(&mut last, at) > LULL_SECONDS
    };
    sampled_at(&agent.wait_until("a lull", is_after_lull))
}

/// Of a lull at whose start the change is made.
fn seconds_to_next_sample(agent: &Agent, change: impl FnOnce()) -> f64 {
    let calm_since = await_calm(agent);
    change();
    sampled_at(&agent.wait_until("the next sample", |scrape| sampled_at(scrape) > calm_since)) - calm_since
}

#[track_caller]
fn ends_the_lull(agent: &Agent, change: impl FnOnce()) {
    assert!(seconds_to_next_sample(agent, change) < LULL_SECONDS);
}

fn has_no_lull(agent: &Agent) -> bool {
    let times: Vec<f64> = (0..30).map(|_| sampled_at(&agent.after_samples(1))).collect();
    times.windows(2).all(|pair| pair[1] - pair[0] < LULL_SECONDS)
}

/// Holds shared memory for much less than a lull.
fn spike(job: &mut Workload, bytes: u64) {
    job.tell(&format!("unlinked /dev/shm {bytes}"));
    sleep(Duration::from_secs(2));
    job.tell("release");
}

#[test]
fn a_spike_within_a_lull_is_in_the_peaks() {
    let Some(node) = LiveNode::new() else { return };
    let mut main = node.container("train", "main", 0).spawn();
    main.with_shm(GIB);
    let Some(agent) = start(&node, node.agent()) else { return };
    await_calm(&agent);
    spike(&mut main, 8 * MIB);
    let scrape = agent.after_samples(1);
    assert_eq!(scrape.bytes("container_tmpfs_peak_bytes", &[MAIN[0], ("mountpoint", "/dev/shm")]), Some(8 * MIB));
    assert!(scrape.bytes("container_memory_unreclaimable_peak_bytes", MAIN) >= Some(8 * MIB));
}

#[test]
fn memory_that_takes_the_place_of_page_cache_at_the_limit_ends_a_lull() {
    let Some(node) = LiveNode::new() else { return };
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (_, mut job) = node.limited("main", 64 * MIB);
    job.tell(&format!("file {}/data {}", folder.path().display(), 96 * MIB)).tell("sh sync");
    let Some(agent) = start(&node, node.agent()) else { return };
    ends_the_lull(&agent, || _ = job.tell(&format!("anon {}", 16 * MIB)));
}

#[test]
fn a_refusal_a_resize_and_a_new_pod_each_end_a_lull() {
    let Some(node) = LiveNode::new() else { return };
    let cgroup = node.container("train", "main", 0);
    let mut main = cgroup.spawn();
    let Some(agent) = start(&node, node.agent()) else { return };
    ends_the_lull(&agent, || {
        main.tell("nofile 3");
        assert!(main.ask("fds 1").starts_with("error"));
        main.tell("nofile 1024");
    });
    ends_the_lull(&agent, || cgroup.set_limit(GIB));
    ends_the_lull(&agent, || drop(node.container("next", "main", 0)));
}

#[test]
fn a_probe_leaves_a_lull_alone_unless_it_fails() {
    let Some(node) = LiveNode::new() else { return };
    let cgroup = node.container("train", "main", 0);
    // A probe that is already there takes no new memory.
    let (_main, mut probes) = (cgroup.spawn(), Vec::from_iter((0..6).map(|_| cgroup.spawn())));
    let Some(agent) = start(&node, node.agent()) else { return };
    let mut end = |status: u8| assert_eq!(probes.pop().unwrap().ask(format!("exit {status}")), "");
    ends_the_lull(&agent, || end(1));
    // Other tests can stir the whole machine's memory.
    assert!((0..5).any(|_| seconds_to_next_sample(&agent, || end(0)) > LULL_SECONDS));
}

#[test]
fn a_change_in_vram_and_a_pause_each_end_a_lull() {
    let Some(node) = LiveNode::new() else { return };
    let main = gpu_process(&node.container("train", "main", 0));
    let state = |bytes| format!("gpu total=16Gi\n{}", holding(&main, bytes));
    let nvml = StandIn::new(&state(GIB));
    let Some(agent) = start(&node, nvml.serve(node.agent())) else { return };
    ends_the_lull(&agent, || nvml.set(&state(GIB + 2 * MIB)));
    ends_the_lull(&agent, || agent.signal(rustix::process::Signal::USR1));
}

#[test]
fn a_node_is_not_calm_while_a_job_has_half_of_its_descriptors() {
    let Some(node) = LiveNode::new() else { return };
    let mut main = node.container("train", "main", 0).spawn();
    main.tell("nofile 256").tell("fds 140");
    let Some(agent) = start(&node, node.agent()) else { return };
    assert!(has_no_lull(&agent));
}

#[test]
fn a_node_is_not_calm_without_kernel_events() {
    let Some(node) = LiveNode::new() else { return };
    node.crowd();
    let agent = node.agent().sampling("{interval: 200ms}").config("kernel_events: {enabled: false}").start();
    assert!(has_no_lull(&agent));
}
