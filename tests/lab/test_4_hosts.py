"""Outside Kubernetes: a Docker container, seen by the systemd unit and by the Compose file."""

import json
import re
import shlex
import time
from collections.abc import Iterator

import pytest
from chart import DEPLOY, REPOSITORY, Object
from lab import MIB, WORKLOAD_IMAGE, eventually, expect, guest, note, upload

# There is no Grafana package to make an image from, so that service is not started.
COMPOSE = (
    "PROMETHEUS_IMAGE=localhost/prometheus:lab ALERTMANAGER_IMAGE=localhost/alertmanager:lab PROMETHEUS_PORT=9091 "
    "GRAFANA_ADMIN_PASSWORD=unused docker compose -f /opt/memcliff/deploy/compose/compose.yaml "
    "-f /opt/memcliff/deploy/compose/no-gpu.yaml"
)


@pytest.fixture(scope="module", autouse=True)
def container(image: None) -> Iterator[None]:
    guest("systemctl start docker; for archive in /opt/images/*.tar; do docker load --quiet --input $archive; done")
    note(guest("docker version --format 'Docker {{.Server.Version}}'").strip())
    guest(f"docker run --detach --name finetune --user 1000 --memory 128m {WORKLOAD_IMAGE} workload shm 12 wait")
    yield
    guest("docker rm --force finetune")


@pytest.fixture(scope="module")
def unit() -> Iterator[None]:
    upload(DEPLOY / "systemd/memcliff.service", "/etc/systemd/system")
    guest("""
        copy=$(docker create localhost/memcliff:lab)
        docker cp $copy:/usr/local/bin/memcliff /usr/local/bin/
        docker rm $copy
        echo MEMCLIFF_ARGS=--web.listen-address 127.0.0.1:10142 > /etc/default/memcliff
        systemctl daemon-reload
        systemctl start memcliff
    """)
    yield
    guest("systemctl stop memcliff")


def scrape_unit() -> str:
    return guest("curl -sSf http://127.0.0.1:10142/metrics")


def expect_from_unit(metric: str, container: str, value: int) -> None:
    pattern = re.compile(rf'^memcliff_{metric}\{{.*container="{container}".*\}} (\S+)$', re.MULTILINE)
    eventually(f"{metric} of {container}", lambda: list(map(float, pattern.findall(scrape_unit()))) == [value])
    note(f"{metric} of {container} -> {value}")


def ask_compose(path: str, *options: str) -> Object:
    return json.loads(guest(shlex.join(["curl", "-sSf", f"http://127.0.0.1:9091/api/v1/{path}", *options])))["data"]


def query_compose(expression: str) -> list[Object]:
    return ask_compose("query", "--data-urlencode", f"query={expression}")["result"]


@pytest.mark.usefixtures("unit")
def test_the_unit_sees_a_docker_containers_name_and_shm() -> None:
    expect_from_unit("container_tmpfs_size_bytes", "finetune", 64 * MIB)
    expect_from_unit("container_tmpfs_used_bytes", "finetune", 12 * MIB)
    expect_from_unit("container_memory_limit_bytes", "finetune", 128 * MIB)
    assert set(re.findall(r"^memcliff_source_up\{.*\} (\d)", scrape_unit(), re.MULTILINE)) == {"1"}
    assert "finetune" in guest("memcliff status")


@pytest.mark.usefixtures("unit")
def test_a_container_that_crun_is_setting_up_does_not_get_the_hosts_mounts() -> None:
    name = "c" * 64
    guest("mkdir -p /opt/bundle/rootfs; cd /opt/bundle; cp /usr/bin/busybox rootfs/; crun spec")
    spec = json.loads(guest("cat /opt/bundle/config.json"))
    spec["process"] |= {"terminal": False, "args": ["/busybox", "sleep", "600"]}
    spec["linux"] |= {"cgroupsPath": f"/docker/{name}", "resources": {"memory": {"limit": 96 * MIB}}}
    # A hook runs before the root is changed, as NVIDIA's does.
    wait = ["sh", "-c", "until [ -e /opt/bundle/go ]; do /bin/sleep 0.5; done"]
    spec["hooks"] = {"createRuntime": [{"path": "/bin/sh", "args": wait}]}
    guest("cat > /opt/bundle/config.json", json.dumps(spec))

    def mountpoints() -> list[str]:
        size = rf'^memcliff_container_tmpfs_size_bytes\{{container="{name}",mountpoint="([^"]*)"'
        return re.findall(size, scrape_unit(), re.MULTILINE)

    guest("crun run --detach --bundle /opt/bundle slow-start </dev/null >/opt/bundle/log 2>&1 &")
    try:
        expect_from_unit("container_memory_limit_bytes", name, 96 * MIB)
        time.sleep(3)
        assert mountpoints() == []
        guest("touch /opt/bundle/go")
        assert eventually("its own mounts", mountpoints) == ["/dev/shm"]
    finally:
        guest("touch /opt/bundle/go; sleep 2; crun delete --force slow-start; rm -r /opt/bundle")


@pytest.mark.usefixtures("unit")
def test_the_unit_is_confined() -> None:
    status = guest("cat /proc/$(systemctl show --value --property MainPID memcliff)/status")
    fields = {name: value.split() for name, value in (line.split(":", 1) for line in status.splitlines())}
    dac_read_search, sys_ptrace = 1 << 2, 1 << 19
    assert "0" not in fields["Uid"]
    assert int(fields["CapEff"][0], 16) == dac_read_search | sys_ptrace
    assert fields["Seccomp"] == ["2"]
    assert guest("systemd-analyze verify memcliff.service 2>&1") == ""
    note(guest("systemd-analyze security memcliff.service").splitlines()[-1])


def test_compose() -> None:
    for folder in ("deploy", "alerts", "dashboards"):
        upload(REPOSITORY / folder, "/opt/memcliff")
    guest("docker tag localhost/memcliff:lab localhost/memcliff")
    try:
        guest(f"{COMPOSE} up --detach memcliff prometheus alertmanager")
        expect(f'memcliff_container_tmpfs_size_bytes{{node="local",container="finetune"}} == {64 * MIB}', query_compose)
        expect("min(memcliff_source_up) == 1", query_compose)
        assert ask_compose("rules")["groups"]
        eventually("Prometheus to find Alertmanager", lambda: ask_compose("alertmanagers")["activeAlertmanagers"])
        eventually("Alertmanager", lambda: guest("curl -sSf http://127.0.0.1:9093/-/ready"))
    finally:
        guest(f"{COMPOSE} down --volumes")
