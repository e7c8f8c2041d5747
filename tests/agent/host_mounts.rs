//! Jobs outside containers, which share some or all of the host's mounts.

use std::fs;
use std::os::unix::fs::symlink;

use crate::support::MIB;
use crate::support::fixture::Fixture;
use crate::support::live::Tmpfs;

const SIZE: &str = "container_tmpfs_size_bytes";

fn add_process(fixture: &Fixture, pid: u32, namespace: &str) {
    fixture.process(pid, "python");
    if !fixture.path(namespace).exists() {
        fixture.write(namespace, "");
    }
    fs::create_dir(fixture.path(format!("proc/{pid}/ns"))).unwrap();
    symlink(fixture.path(namespace), fixture.path(format!("proc/{pid}/ns/mnt"))).unwrap();
}

/// A node with this /dev/shm, on which pid 40 sees just what pid 1 does.
fn host_with(shm: &Tmpfs) -> Fixture {
    let fixture = Fixture::new();
    add_process(&fixture, 1, "host-namespace");
    fixture.mount(1, "/dev/shm", 60, shm);
    add_process(&fixture, 40, "host-namespace");
    symlink("../1/root", fixture.path("proc/40/root")).unwrap();
    fixture
}

#[test]
fn a_job_that_sees_the_hosts_mounts_costs_no_table_of_its_own() {
    let (Some(hosts), Some(own)) = (Tmpfs::new(MIB), Tmpfs::new(2 * MIB)) else { return };
    let fixture = host_with(&hosts);
    fixture.write("proc/40/mountinfo", "reading this would be an error\n");
    fixture.cgroup("on-host").pids(&[40]);
    add_process(&fixture, 50, "host-namespace");
    fixture.mount(50, "/dev/shm", 61, &own);
    fixture.cgroup("in-chroot").pids(&[50]);

    let scrape = fixture.agent().start().wait_for(SIZE, &[("container", "on-host")], MIB);
    assert_eq!(scrape.bytes(SIZE, &[("container", "in-chroot")]), Some(2 * MIB));
    assert_eq!(scrape.bytes("source_errors_total", &[("source", "tmpfs"), ("kind", "malformed")]), Some(0));
}

#[test]
fn a_tasks_own_dev_shm_wins_over_its_launchers_whichever_pid_is_lower() {
    let (Some(hosts), Some(own)) = (Tmpfs::new(MIB), Tmpfs::new(2 * MIB)) else { return };
    for (task, pids) in [(50, [40, 50]), (30, [30, 40])] {
        let fixture = host_with(&hosts);
        add_process(&fixture, task, "job-namespace");
        fixture.mount(task, "/dev/shm", 61, &own);
        fixture.cgroup("job").pids(&pids);
        let scrape = fixture.agent().start().after_samples(3);
        assert_eq!(scrape.bytes(SIZE, &[("container", "job")]), Some(2 * MIB), "{pids:?}");
    }
}

#[test]
fn the_hosts_mounts_outlast_a_failed_read_of_its_table() {
    let Some(hosts) = Tmpfs::new(MIB) else { return };
    let fixture = host_with(&hosts);
    let agent = fixture.agent().start();
    agent.wait_for("node_tmpfs_size_bytes", &[], MIB);
    fs::remove_file(fixture.path("proc/1/mountinfo")).unwrap();
    fs::create_dir(fixture.path("proc/1/mountinfo")).unwrap();
    let scrape = agent.wait_for("source_up", &[("source", "tmpfs")], 0);
    assert_eq!(scrape.bytes("node_tmpfs_size_bytes", &[]), Some(MIB));
}
