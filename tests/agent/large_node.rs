//! A node large enough that its cgroups at rest are read less often.

use crate::support::MIB;
use crate::support::agent::Agent;
use crate::support::live::{Cgroup, LiveNode, Workload};

const MAIN: &[(&str, &str)] = &[("container", "main")];
const SHM: &[(&str, &str)] = &[MAIN[0], ("mountpoint", "/dev/shm")];

/// An agent for which a cgroup's turn comes only every 50 s. Without kernel events it leaves out no sample.
fn start_crowded(node: &LiveNode) -> (Agent, Vec<Cgroup>) {
    let (others, launch) = (node.crowd(), node.agent().config("kernel_events: {enabled: false}"));
    (launch.sampling("{interval: 200ms, detail_interval: 50s, peak_window: 10s}").start(), others)
}

#[test]
fn a_resized_limit_shows_at_the_next_sample() {
    let Some(node) = LiveNode::new() else { return };
    let (agent, others) = start_crowded(&node);
    others.iter().for_each(|other| other.set_limit(96 * MIB));
    let scrape = agent.after_samples(3);
    let limits = scrape.all("container_memory_limit_bytes", &[]);
    assert_eq!(limits.iter().filter(|limit| limit.value == (96 * MIB) as f64).count(), others.len());
}

#[test]
fn growth_and_an_end_in_a_pod_at_rest_show_at_the_next_sample() {
    let Some(node) = LiveNode::new() else { return };
    let mut main = node.container("train", "main", 0).spawn();
    let sidecar = node.container("train", "sidecar", 0);
    let sidecar_process = sidecar.spawn();
    let (agent, _) = start_crowded(&node);
    for round in 1..=3 {
        agent.after_samples(5);
        main.tell(&format!("anon {}", 16 * MIB));
        let anon = agent.after_samples(3).value("container_memory_anon_bytes", MAIN);
        assert_eq!((anon / (16 * MIB) as f64).round(), f64::from(round));
    }
    agent.after_samples(5);
    drop(sidecar_process);
    sidecar.remove();
    let scrape = agent.after_samples(3);
    assert_eq!(scrape.all("container_memory_usage_bytes", &[("pod", "train")]).len(), 1);
}

#[test]
fn a_write_to_a_tmpfs_at_rest_shows_at_the_next_sample() {
    let Some(node) = LiveNode::new() else { return };
    let mut main = node.container("train", "main", 0).spawn();
    main.with_shm(64 * MIB);
    let (agent, _) = start_crowded(&node);
    agent.after_samples(35);
    main.tell(&format!("unlinked /dev/shm {}", 16 * MIB));
    assert_eq!(agent.after_samples(3).value("container_tmpfs_used_bytes", SHM), (16 * MIB) as f64);
}

/// Writes 8 MiB to /dev/shm and frees it. Returns whether the agent reported both.
fn swing(job: &mut Workload, agent: &Agent) -> bool {
    let seen = [format!("unlinked /dev/shm {}", 8 * MIB), "release".to_owned()].map(|command| {
        job.tell(&command);
        let scrape = agent.after_samples(2);
        let used = scrape.value("container_tmpfs_used_bytes", SHM);
        for metric in ["container_memory_shmem_bytes", "pod_memory_shmem_bytes"] {
            let shmem = scrape.value(metric, &[("pod", "train")]);
            assert!((shmem - used).abs() < (4 * MIB) as f64, "{metric} is {shmem}, and of another moment than {used}");
        }
        used
    });
    seen == [(8 * MIB) as f64, 0.0]
}

#[test]
fn a_usual_swing_keeps_the_figures_of_one_moment_and_a_larger_one_shows_at_the_next_sample() {
    let Some(node) = LiveNode::new() else { return };
    let mut main = node.container("train", "main", 0).spawn();
    main.with_shm(256 * MIB);
    let (agent, _) = start_crowded(&node);
    assert!(swing(&mut main, &agent));
    assert!((0..30).any(|_| !swing(&mut main, &agent)), "every swing was followed up");
    main.tell(&format!("unlinked /dev/shm {}", 12 * MIB));
    assert_eq!(agent.after_samples(2).value("container_tmpfs_used_bytes", SHM), (12 * MIB) as f64);
}

#[test]
fn a_swing_that_is_wide_for_its_tmpfs_is_always_followed_up() {
    let Some(node) = LiveNode::new() else { return };
    let mut main = node.container("train", "main", 0).spawn();
    main.with_shm(32 * MIB);
    let (agent, _) = start_crowded(&node);
    assert!((0..20).all(|_| swing(&mut main, &agent)));
}

#[test]
fn a_resting_sidecar_that_grows_beside_a_busy_container_shows_at_the_next_sample() {
    let Some(node) = LiveNode::new() else { return };
    let [mut main, mut sidecar] = ["main", "sidecar"].map(|name| node.container("train", name, 0).spawn());
    let (agent, _) = start_crowded(&node);
    for _ in 0..5 {
        main.tell(&format!("anon {}", 2 * MIB));
        agent.after_samples(1);
    }
    main.tell(&format!("anon {}", 2 * MIB));
    sidecar.tell(&format!("anon {}", 16 * MIB));
    let usage = agent.after_samples(2).value("container_memory_usage_bytes", &[("container", "sidecar")]);
    assert!(usage >= (16 * MIB) as f64, "{usage}");
}
