//! VRAM by process and workload, with real processes in real cgroups.

use crate::support::live::{LiveNode, Workload};
use crate::support::nvml::{FIRST_UUID, StandIn, gpu_process, holding};
use crate::support::{GIB, MIB, eventually, has_program};

const BY_CONTAINER: &str = "container_gpu_memory_bytes";
const BY_PROCESS: &str = "gpu_process_memory_bytes";
const UNATTRIBUTED: &str = "gpu_memory_unattributed_bytes";

#[test]
fn pods_that_share_a_card_each_show_their_own_bytes() {
    let Some(node) = LiveNode::new() else { return };
    let mut victim = gpu_process(&node.container("victim", "main", 0));
    victim.tell("name ray::Worker");
    let neighbour = node.container("neighbour", "main", 0);
    let (first, second) = (gpu_process(&neighbour.child("ray")), gpu_process(&neighbour.child("nested/deeper")));
    let _no_gpu = node.container("web", "main", 0).spawn();
    let card = format!("gpu total=15155Mi reserved=400Mi\n{}", holding(&victim, 4500 * MIB));
    let nvml = StandIn::new(&format!("{card}{}{}", holding(&first, 6 * GIB), holding(&second, 3 * GIB)));
    let agent = nvml.serve(node.agent()).start();

    agent.wait_for(BY_CONTAINER, &[("pod", "neighbour"), ("container", "main"), ("UUID", FIRST_UUID)], 9 * GIB);
    let pid = victim.pid().to_string();
    let scrape =
        agent.wait_for(BY_PROCESS, &[("pod", "victim"), ("pid", &pid), ("process", "ray::Worker")], 4500 * MIB);
    assert_eq!(scrape.bytes(BY_CONTAINER, &[("pod", "victim")]), Some(4500 * MIB));
    assert_eq!(scrape.label_values(BY_CONTAINER, "pod"), ["neighbour", "victim"]);
    assert_eq!(scrape.bytes("gpu_memory_used_bytes", &[("gpu", "0")]), Some(4500 * MIB + 9 * GIB));
    assert_eq!(scrape.bytes("gpu_memory_free_bytes", &[]), Some((15155 - 400 - 4500) * MIB - 9 * GIB));
    assert_eq!(scrape.bytes(UNATTRIBUTED, &[]), Some(0));

    drop((first, second));
    nvml.set(&card);
    agent.wait_until("the neighbour's bytes to go", |scrape| scrape.label_values(BY_CONTAINER, "pod") == ["victim"]);
}

#[test]
fn a_slurm_job_shows_its_host_budget_beside_its_vram() {
    let Some(node) = LiveNode::new() else { return };
    let job = node.root.child("slurm/uid_1000/job_42");
    job.set_limit(128 * MIB);
    let mut task = gpu_process(&job.child("step_0/task_0"));
    task.tell(&format!("anon {}", 96 * MIB));
    let nvml = StandIn::new(&format!("gpu total=48Gi\n{}", holding(&task, 2 * GIB)));
    let agent = nvml.serve(node.agent()).start();

    let scrape = agent.wait_for(BY_CONTAINER, &[("container", "job_42")], 2 * GIB);
    let host = scrape.value("budget_fill_ratio", &[("resource", "memory"), ("container", "job_42")]);
    assert!((0.74..0.85).contains(&host), "{host}");
    assert!((scrape.value("budget_fill_ratio", &[("resource", "vram")]) - 2.0 / 48.0).abs() < 1e-3);
}

#[test]
fn processes_that_pile_up_are_counted_and_past_the_cap_are_summed() {
    let Some(node) = LiveNode::new() else { return };
    let container = node.container("sweep", "main", 0);
    let mut state = "gpu total=16Gi\n".to_owned();
    let nvml = StandIn::new(&state);
    let agent = nvml.serve_with(node.agent(), "{idle_interval: 100ms, max_process_series: 4}").start();

    let mut processes = Vec::new();
    for count in 1..=10 {
        let process = gpu_process(&container);
        state += &holding(&process, count * 100 * MIB);
        processes.push(process);
        nvml.set(&state);
        agent.wait_for("gpu_processes", &[], count);
    }
    let scrape = agent.wait_for(BY_CONTAINER, &[("pod", "sweep")], 5500 * MIB);
    assert_eq!(scrape.all(BY_PROCESS, &[]).len(), 5);
    assert_eq!(scrape.bytes(BY_PROCESS, &[("pid", "other")]), Some(2100 * MIB));
    assert_eq!(scrape.bytes(BY_PROCESS, &[("pid", &processes[9].pid().to_string())]), Some(1000 * MIB));
}

#[test]
fn a_container_on_two_cards_has_a_figure_for_each() {
    let Some(node) = LiveNode::new() else { return };
    let rank = gpu_process(&node.container("train", "main", 0));
    let second = format!("process gpu=1 pid={} bytes=3Gi", rank.pid());
    let nvml = StandIn::new(&format!("gpu total=16Gi\ngpu total=16Gi\n{}{second}", holding(&rank, GIB)));
    let agent = nvml.serve(node.agent()).start();

    let scrape = agent.wait_for(BY_CONTAINER, &[("pod", "train"), ("gpu", "1")], 3 * GIB);
    assert_eq!(scrape.bytes(BY_CONTAINER, &[("pod", "train"), ("gpu", "0")]), Some(GIB));
}

#[test]
fn bytes_of_no_known_process_have_no_owner() {
    let Some(node) = LiveNode::new() else { return };
    let known = gpu_process(&node.container("known", "main", 0));
    let outside_the_tree = Workload::spawn();
    let processes = holding(&known, GIB) + &holding(&outside_the_tree, 2 * GIB);
    let nvml = StandIn::new(&format!("gpu total=16Gi reserved=615Mi unlisted=4Gi\n{processes}"));
    let agent = nvml.serve(node.agent()).start();

    let scrape = agent.wait_for(UNATTRIBUTED, &[], 6 * GIB);
    assert_eq!(scrape.bytes(BY_CONTAINER, &[]), Some(GIB));
    let pid = outside_the_tree.pid().to_string();
    assert_eq!(scrape.bytes(BY_PROCESS, &[("pid", &pid), ("container", "")]), Some(2 * GIB));
}

#[test]
fn using_a_gpu_makes_an_unlimited_cgroup_a_workload() {
    let Some(node) = LiveNode::new() else { return };
    let mut server = gpu_process(&node.root.child("system.slice/ollama.service"));
    server.tell(&format!("anon {}", 16 * MIB));
    let _bystander = node.root.child("system.slice/cron.service").spawn();
    let _limited = node.limited("limited", 64 * MIB);
    let nvml = StandIn::new("gpu total=16Gi");
    let agent = nvml.serve(node.agent()).start();
    assert!(agent.after_samples(2).all("container_memory_usage_bytes", &[("container", "ollama.service")]).is_empty());

    nvml.set(&format!("gpu total=16Gi\n{}", holding(&server, 5 * GIB)));
    let scrape = agent.wait_for(BY_CONTAINER, &[("container", "ollama.service")], 5 * GIB);
    assert_eq!(scrape.label_values("container_memory_usage_bytes", "container"), ["limited", "ollama.service"]);
    assert!(scrape.bytes("container_memory_usage_bytes", &[("container", "ollama.service")]) >= Some(16 * MIB));
}

#[test]
fn a_process_keeps_an_owner_when_its_slice_stops_being_one_workload() {
    let Some(node) = LiveNode::new() else { return };
    let slice = node.root.child("user.slice");
    slice.set_limit(256 * MIB);
    let process = gpu_process(&slice.child("session-1.scope"));
    let nvml = StandIn::new(&format!("gpu total=16Gi\n{}", holding(&process, GIB)));
    let agent = nvml.serve(node.agent()).start();
    agent.wait_for(BY_CONTAINER, &[("container", "user.slice")], GIB);

    let _limited = node.limited("user.slice/build.scope", 64 * MIB);
    agent.wait_for(BY_CONTAINER, &[("container", "session-1.scope")], GIB);
}

#[test]
fn bytes_follow_a_process_to_another_cgroup() {
    let Some(node) = LiveNode::new() else { return };
    let mut process = gpu_process(&node.container("first", "main", 0));
    let nvml = StandIn::new(&format!("gpu total=16Gi\n{}", holding(&process, GIB)));
    let agent = nvml.serve(node.agent()).start();
    agent.wait_for(BY_CONTAINER, &[("pod", "first")], GIB);

    process.tell(&format!("join {}/cgroup.procs", node.container("second", "main", 0).path.display()));
    let scrape = agent.wait_for(BY_CONTAINER, &[("pod", "second")], GIB);
    assert_eq!(scrape.all(BY_CONTAINER, &[]).len(), 1);
}

#[test]
fn a_process_name_cannot_forge_a_series() {
    let Some(node) = LiveNode::new() else { return };
    let mut process = gpu_process(&node.container("odd", "main", 0));
    assert_eq!(process.ask(b"name a\"} 1\x1b[2J\xff\\"), "ok");
    let nvml = StandIn::new(&format!("gpu total=16Gi\n{}", holding(&process, GIB)));
    let agent = nvml.serve(node.agent()).start();

    agent.wait_for(BY_PROCESS, &[("pod", "odd"), ("process", r#"a"} 1\u{1b}[2J\xff\"#)], GIB);
}

const OWN_PID_NAMESPACE: [&str; 5] = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"];

#[test]
fn without_the_hosts_pids_the_cards_bytes_have_no_owner_and_the_agent_says_that_it_is_blind() {
    let Some(node) = LiveNode::new().filter(|_| has_program("unshare")) else { return };
    let mut hidden = gpu_process(&node.container("train", "main", 0));
    hidden.tell(&format!("anon {}", 8 * MIB));
    // NVML leaves out the processes that are outside the caller's namespace.
    let nvml = StandIn::new("gpu total=16Gi unlisted=9Gi");
    let agent = nvml.serve(node.agent()).under(&OWN_PID_NAMESPACE).start();

    agent.wait_for("source_up", &[("source", "process")], 0);
    assert!(agent.wait_for(UNATTRIBUTED, &[], 9 * GIB).all(BY_CONTAINER, &[]).is_empty());
}

#[test]
fn in_another_pid_namespace_a_pid_counts_only_if_it_maps_a_gpu() {
    let Some(node) = LiveNode::new().filter(|_| has_program("unshare")) else { return };
    let (innocent, user) = (node.container("innocent", "main", 0), node.container("user", "main", 0));
    let nvml = StandIn::new("gpu total=16Gi");
    // Two children of the namespace's first process note their pids in it. One maps a GPU's device.
    let folder = tempfile::tempdir().unwrap();
    let child = |name: &str, cgroup: &std::path::Path, commands: &str| {
        let (cgroup, note) = (cgroup.display(), folder.path().join(name));
        let commands = format!("join {cgroup}/cgroup.procs\n{commands}sh echo $PPID >{}", note.display());
        format!("{{ echo '{commands}'; sleep 600; }} | {} >/dev/null &\n", Workload::program().display())
    };
    let map_gpu = "tmpfs /dev size=65536\nfile /dev/nvidiactl 4096\nmap /dev/nvidiactl\n";
    let script = child("innocent", &innocent.path, "") + &child("user", &user.path, map_gpu) + r#"exec "$@""#;
    let agent =
        nvml.serve(node.agent()).under(&[&OWN_PID_NAMESPACE[..], &["sh", "-c", &script, "sh"]].concat()).start();
    let [innocent, user] = ["innocent", "user"].map(|name| {
        eventually("a pid", || std::fs::read_to_string(folder.path().join(name)).ok()?.trim().parse::<u32>().ok())
    });

    // Some drivers give the host's pids, and here such a number belongs to another process.
    nvml.set(&format!("gpu total=16Gi\nprocess pid={innocent} bytes=9Gi\nprocess pid={user} bytes=1Gi"));
    agent.wait_for(BY_CONTAINER, &[("pod", "user")], GIB);
    let scrape = agent.after_samples(10);
    assert_eq!(scrape.label_values(BY_CONTAINER, "pod"), ["user"]);
    assert_eq!(scrape.bytes(UNATTRIBUTED, &[]), Some(9 * GIB));
}
