//! Real tmpfs mounts in real mount namespaces.

use crate::support::holdings::assert_steady;
use crate::support::live::LiveNode;
use crate::support::{MIB, eventually};

const SHM: &[(&str, &str)] = &[("container", "job"), ("mountpoint", "/dev/shm")];

#[test]
fn unlinked_files_count_and_a_spike_shows_in_the_peak() {
    let Some(node) = LiveNode::new() else { return };
    let (_, mut job) = node.limited("job", 256 * MIB);
    job.tell(&format!("tmpfs /dev/shm size={},nr_inodes=500", 64 * MIB))
        .tell(&format!("unlinked /dev/shm {}", 5 * MIB));
    let agent = node.agent().start();
    let scrape = agent.wait_for("container_tmpfs_used_bytes", SHM, 5 * MIB);
    assert_eq!(std::fs::read_dir(format!("/proc/{}/root/dev/shm", job.pid())).unwrap().count(), 0);
    assert_eq!(scrape.bytes("container_tmpfs_size_bytes", SHM), Some(64 * MIB));
    assert_eq!(scrape.bytes("container_tmpfs_inodes_used", SHM), Some(2));
    assert_eq!(scrape.bytes("container_tmpfs_inodes_limit", SHM), Some(500));
    assert_eq!(scrape.value("budget_fill_ratio", &[("resource", "shm"), ("mount", "job:/dev/shm")]), 5.0 / 64.0);

    job.tell(&format!("unlinked /dev/shm {}", 58 * MIB));
    agent.after_samples(3);
    job.tell("release");
    let scrape = agent.wait_for("container_tmpfs_used_bytes", SHM, 5 * MIB);
    assert_eq!(scrape.bytes("container_tmpfs_peak_bytes", SHM), Some(63 * MIB));
}

#[test]
fn a_peak_ends_with_its_window() {
    let Some(node) = LiveNode::new() else { return };
    let (_, mut job) = node.limited("job", 256 * MIB);
    job.with_shm(64 * MIB).tell(&format!("unlinked /dev/shm {}", 8 * MIB));
    let agent = node.agent().sampling("{interval: 100ms, peak_window: 1s}").start();
    agent.wait_for("container_tmpfs_peak_bytes", SHM, 8 * MIB);
    job.tell("release");
    agent.wait_for("container_tmpfs_peak_bytes", SHM, 0);
}

#[test]
fn volumes_are_found_and_plumbing_is_not() {
    let Some(node) = LiveNode::new() else { return };
    let folder = tempfile::tempdir().unwrap();
    let [scratch, secret] = ["my scratch", "secret"].map(|name| folder.path().join(name).display().to_string());
    let (_, mut job) = node.limited("job", 256 * MIB);
    job.tell(&format!("sh mkdir '{scratch}' {secret}")).with_shm(8 * MIB).with_shm(32 * MIB);
    job.tell(&format!("tmpfs {scratch} size={}", 16 * MIB)).tell(&format!("file {scratch}/data {}", 3 * MIB));
    job.tell(&format!("tmpfs {secret} size=1m"))
        .tell(&format!("sh mount -o remount,ro {secret}"))
        .tell("tmpfs /sys/firmware size=1m");

    let scrape = node.agent().start().wait_for("container_tmpfs_used_bytes", &[("mountpoint", &scratch)], 3 * MIB);
    assert_eq!(scrape.label_values("container_tmpfs_used_bytes", "mountpoint"), ["/dev/shm", &scratch]);
    assert_eq!(scrape.bytes("container_tmpfs_size_bytes", SHM), Some(32 * MIB), "the last mount on a path wins");
}

#[test]
fn a_mount_that_two_containers_share_is_one_budget_with_its_free_bytes() {
    let Some(node) = LiveNode::new() else { return };
    let mut main = node.container("train", "main", 0).spawn();
    main.with_shm(64 * MIB).tell(&format!("unlinked /dev/shm {}", 33 * MIB));
    let sidecar = node.container("train", "sidecar", 0);
    main.tell("fork 1")
        .tell(&format!("sh cut -d' ' -f1 /proc/$PPID/task/$PPID/children > {}/cgroup.procs", sidecar.path.display()));

    let agent = node.agent().start();
    // These containers also see whatever tmpfs the machine has, such as /run.
    let shm_of = |container| [("container", container), ("mountpoint", "/dev/shm"), ("mount", "pod:/dev/shm")];
    let scrape = agent.wait_for("container_tmpfs_used_bytes", &shm_of("sidecar"), 33 * MIB);
    assert_eq!(scrape.bytes("container_tmpfs_used_bytes", &shm_of("main")), Some(33 * MIB));
    assert_eq!(scrape.bytes("pod_tmpfs_free_bytes", &[("pod", "train")]), Some(31 * MIB));
    assert_eq!(scrape.all("budget_fill_ratio", &[("resource", "shm"), ("pod", "train")]).len(), 1);
}

#[test]
fn a_resized_mount_has_its_new_size_at_the_next_sample() {
    let Some(node) = LiveNode::new() else { return };
    let (_, mut job) = node.limited("job", 256 * MIB);
    job.with_shm(32 * MIB);
    let agent = node.agent().sampling("{interval: 200ms, detail_interval: 10m}").start();
    agent.wait_for("container_tmpfs_size_bytes", SHM, 32 * MIB);
    job.tell("sh mount -o remount,size=48m /dev/shm");
    assert_eq!(agent.after_samples(3).bytes("container_tmpfs_size_bytes", SHM), Some(48 * MIB));
}

#[test]
fn a_tmpfs_without_a_size_has_no_figures_instead_of_zeros() {
    let Some(node) = LiveNode::new() else { return };
    let (_, mut job) = node.limited("job", 256 * MIB);
    job.tell("tmpfs /dev/shm size=0,nr_inodes=100");
    let scrape = node.agent().start().wait_for("container_tmpfs_inodes_limit", SHM, 100);
    assert_eq!(
        (scrape.get("container_tmpfs_used_bytes", SHM), scrape.get("container_tmpfs_size_bytes", SHM)),
        (None, None)
    );
}

#[test]
fn the_agent_does_not_keep_a_mount_from_being_unmounted() {
    let Some(node) = LiveNode::new() else { return };
    let (_, mut job) = node.limited("job", 256 * MIB);
    job.with_shm(64 * MIB).tell(&format!("file /dev/shm/data {}", 20 * MIB));
    let agent = node.agent().start();
    agent.wait_for("container_tmpfs_used_bytes", SHM, 20 * MIB);
    // The mount is busy for the microseconds of each statfs.
    eventually("the unmount", || (job.ask("sh umount /dev/shm") == "ok").then_some(()));
    agent.wait_until("its memory to be freed", |scrape| {
        scrape.value("container_memory_shmem_bytes", &[]) < MIB as f64
            && scrape.all("container_tmpfs_used_bytes", &[("mount", "job:/dev/shm")]).is_empty()
    });
}

#[test]
fn a_link_planted_at_a_mount_point_leads_nowhere() {
    let Some(node) = LiveNode::new() else { return };
    let folder = tempfile::tempdir().unwrap();
    let base = folder.path().display();
    let (_, mut job) = node.limited("job", 256 * MIB);
    job.tell(&format!("sh mkdir -p {base}/work/volume {base}/elsewhere")).with_shm(64 * MIB);
    job.tell(&format!("tmpfs {base}/work/volume size=8m"));
    let agent = node.agent().start();
    let mountpoint = format!("{base}/work/volume");
    agent.wait_for("container_tmpfs_size_bytes", &[("mountpoint", &mountpoint)], 8 * MIB);

    // Covered up, the volume stays in the mount table while its path leads to a mount that hangs whoever enters it.
    job.tell(&format!("dead {base}/elsewhere")).tell(&format!("tmpfs {base}/work size=1m"));
    job.tell(&format!("sh ln -s ../elsewhere/inside {mountpoint}"));
    agent.wait_until("the volume to go", |scrape| {
        scrape.get("container_tmpfs_size_bytes", &[("mountpoint", &mountpoint)]).is_none()
    });
    let scrape = agent.after_samples(50);
    assert_eq!((scrape.source_state("tmpfs"), scrape.bytes("container_tmpfs_size_bytes", SHM)), ("up", Some(64 * MIB)));
    assert_eq!(scrape.bytes("source_errors_total", &[("source", "tmpfs"), ("kind", "timeout")]), Some(0));
    assert_steady(&agent);
}
