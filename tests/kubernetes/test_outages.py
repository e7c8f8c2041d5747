"""An API server that is gone, hung or refusing costs only what it would have added."""

import select
import signal
import socket

from stage import JOB_RULE, MIB, RULES, WATCH_RULE, Pod, Stage, eventually
from test_watch import add_job, owner


def assert_sampling_goes_on(stage: Stage, pod: Pod) -> None:
    for used in (7 * MIB, 9 * MIB):
        pod.use(used)
        stage.expect("container_memory_usage_bytes", used, pod=pod.name)


def test_the_server_goes_away_and_comes_back(stage: Stage) -> None:
    pod = stage.add_pod("steady", labels={"team": "vision"})
    stage.start_agent()
    stage.expect_state("up")
    assert not [line for line in stage.log().splitlines() if "WARN" in line and "kubernetes" in line]
    lines_before = len(stage.log().splitlines())
    stage.server.stop()
    try:
        stage.expect_state("down")
        assert_sampling_goes_on(stage, pod)
        pod.use(9 * MIB, killed=True)
        eventually("several retries", lambda: stage.total("source_errors_total", source="kubernetes") >= 6)
        assert stage.series("pod_info", pod="steady", label_team="vision")
        assert len(stage.log().splitlines()) - lines_before <= 4
    finally:
        stage.server.start()
    stage.add_pod("newcomer")
    stage.expect("pod_info", pod="newcomer")
    stage.expect_state("up")
    stage.expect_event("steady", "OOMKilled")


def test_a_hung_server_delays_neither_start_nor_sampling_nor_exit(stage: Stage) -> None:
    pod = stage.add_pod("steady")
    assert stage.server.process
    stage.server.process.send_signal(signal.SIGSTOP)
    try:
        stage.start_agent()
        assert_sampling_goes_on(stage, pod)
        assert not stage.series("pod_info")
        eventually("a time-out", lambda: "cannot watch this node's pods" in stage.log())
        stage.stop_agent()
        stage.start_agent()
    finally:
        stage.server.process.send_signal(signal.SIGCONT)
    stage.expect("pod_info", pod="steady")


def test_each_missing_right_costs_only_its_own_part(stage: Stage) -> None:
    job = add_job(stage, "nightly-2901", owner("batch/v1", "CronJob", "nightly"))
    pod = stage.add_pod("worker", ownerReferences=job, annotations={"memcliff/memory-limit": "lots"})
    stage.grant([])
    stage.start_agent()
    eventually("a refusal", lambda: stage.total("source_errors_total", source="kubernetes", kind="denied"))
    stage.expect_state("down")
    eventually("the reason", lambda: "pods is forbidden" in stage.log())
    assert_sampling_goes_on(stage, pod)

    stage.grant([WATCH_RULE])
    stage.expect("pod_info", pod="worker", workload="nightly-2901", workload_type="job")
    stage.expect_state("degraded")
    stage.grant([WATCH_RULE, JOB_RULE])
    stage.expect("pod_info", pod="worker", workload="nightly", workload_type="cronjob")
    stage.expect_state("degraded")
    assert not stage.events("worker")

    stage.grant(RULES)
    stage.expect_event("worker", "InvalidAnnotation")
    stage.expect_state("up")


def test_a_wrong_node_name_is_not_taken_for_an_empty_node(stage: Stage) -> None:
    stage.start_agent(node_name="mistyped")
    stage.expect_state("degraded")
    eventually("the reason", lambda: "no node named" in stage.log())


def test_nothing_connects_unless_it_is_enabled(stage: Stage) -> None:
    pod = stage.add_pod("steady")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        kubeconfig = stage.kubeconfig.read_text()
        stage.kubeconfig.write_text(kubeconfig.replace(f":{stage.server.port}", f":{listener.getsockname()[1]}"))
        stage.start_agent(enabled=False)
        stage.expect_state("disabled")
        assert_sampling_goes_on(stage, pod)
        stage.stop_agent()
        assert not select.select([listener], [], [], 0)[0]

        stage.start_agent()
        assert select.select([listener], [], [], 60)[0]
