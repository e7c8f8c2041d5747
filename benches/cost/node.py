"""Builds a Kubernetes-like node out of real cgroups, mount namespaces and processes.

Every budget is over 1% full, since the agent keeps no history for one that is emptier.
"""

import hashlib
import itertools
import os
import subprocess
import threading
import time
import uuid
from collections.abc import Callable
from pathlib import Path

MIB = 1 << 20
# Of every 250 containers, this many allocate and free memory each second, and this many look like PyTorch.
BUSY, PYTORCH = 25, 8
PYTORCH_MAPPINGS = 2000


def own_cgroup() -> Path:
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers == "memory":
            return Path("/sys/fs/cgroup/memory" + path)
    return Path("/sys/fs/cgroup" + lines[-1].split(":", 2)[2])


def remove_cgroups(root: Path) -> None:
    for folder, _, _ in os.walk(root, topdown=False):
        os.rmdir(folder)


def pod_name(pod: Path) -> str:
    return f"training-job-{uuid.UUID(pod.name.removeprefix('pod')).int}-7d9f8"


def container_id(pod: Path, name: str) -> str:
    return hashlib.sha256(f"{pod.name}{name}".encode()).hexdigest()


class Workload:
    """A process of tests/support/workload.c."""

    def __init__(self, program: Path, cgroup: Path) -> None:
        self.process = subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.tell(f"join {cgroup}/cgroup.procs")

    def tell(self, *commands: str) -> None:
        assert self.process.stdin and self.process.stdout
        for command in commands:
            self.process.stdin.write(command.encode() + b"\n")
            if (answer := self.process.stdout.readline()) != b"ok\n":
                raise RuntimeError(f"{command}: {answer!r}")


class Node:
    """Must be made by the first process of a pid and mount namespace, which then stands for the host's init."""

    def __init__(self, cgroups: Path, work: Path, program: Path) -> None:
        self.cgroups, self.program = cgroups, program
        self.is_v2 = (cgroups / "cgroup.controllers").exists()
        self.logs, self.sandboxes = work / "log", work / "run"
        (self.logs / "containers").mkdir(parents=True)
        self.sandboxes.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "run", self.sandboxes], check=True)
        self.pod_numbers = itertools.count(1)
        self.pauses: dict[Path, Workload] = {}
        # Those that `grow` has added.
        self.containers: list[Workload] = []
        self.busy: list[Workload] = []
        threading.Thread(target=self._keep_busy, daemon=True).start()

    def grow(self, pods: int, containers: int, processes: int) -> None:
        """Adds that many. The processes include each pod's pause; the containers do not."""
        children = processes - pods - containers
        made = 0
        for index in range(pods):
            pod, shm = self._add_pod()
            for position in range(containers // pods + (index < containers % pods)):
                workload = self._add_container(pod, f"c{position}", shm)
                if made % (250 // PYTORCH + 1) == 0:
                    self.make_like_pytorch(workload, PYTORCH_MAPPINGS)
                workload.tell(f"fork {children // containers + (made < children % containers)}")
                if made % (250 // BUSY) == 0:
                    self.busy.append(workload)
                self.containers.append(workload)
                made += 1

    def add_lone_container(self) -> Workload:
        pod, shm = self._add_pod()
        return self._add_container(pod, "main", shm)

    def start_job(self, *commands: str) -> Callable[[int], None]:
        """Adds a pod with one container. The function that it returns ends that with a status, and removes the pod."""
        pod, shm = self._add_pod()
        workload = self._add_container(pod, "main", shm)
        workload.tell(*commands)

        def end(status: int) -> None:
            workload.process.communicate(f"exit {status}\n".encode())
            self.pauses.pop(pod).process.communicate()
            subprocess.run(["umount", "-n", "--lazy", shm], check=True)
            self._log_link(pod, "main").unlink()
            remove_cgroups(pod)

        return end

    def add_job_cgroup(self, name: str, limit: int) -> Path:
        return self._cgroup(self.cgroups, f"job-{name}", limit)

    @staticmethod
    def make_like_pytorch(workload: Workload, mappings: int) -> None:
        workload.tell("file /dev/nvidia-uvm 4096", "map /dev/nvidia-uvm", f"shared {10 * MIB}", f"mappings {mappings}")

    def _cgroup(self, parent: Path, name: str, limit: int | None = None) -> Path:
        if self.is_v2:
            (parent / "cgroup.subtree_control").write_text("+memory")
        (parent / name).mkdir(exist_ok=True)
        if limit:
            (parent / name / ("memory.max" if self.is_v2 else "memory.limit_in_bytes")).write_text(str(limit))
        return parent / name

    def _add_pod(self) -> tuple[Path, Path]:
        burstable = self._cgroup(self._cgroup(self.cgroups, "kubepods"), "burstable")
        pod = self._cgroup(burstable, f"pod{uuid.UUID(int=next(self.pod_numbers))}", 128 * MIB)
        sandbox = hashlib.sha256(pod.name.encode()).hexdigest()
        shm = self.sandboxes / "sandboxes" / sandbox / "shm"
        shm.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=32m,nr_inodes=100", "shm", shm], check=True)
        (shm / "data").write_bytes(bytes(MIB // 2))
        pause = Workload(self.program, self._cgroup(pod, sandbox))
        pause.tell("name pause")
        self.pauses[pod] = pause
        return pod, shm

    def _log_link(self, pod: Path, name: str) -> Path:
        return self.logs / "containers" / f"{pod_name(pod)}_research_{name}-{container_id(pod, name)}.log"

    def _add_container(self, pod: Path, name: str, shm: Path) -> Workload:
        target = f"/var/log/pods/research_{pod_name(pod)}_{pod.name.removeprefix('pod')}/{name}/0.log"
        self._log_link(pod, name).symlink_to(target)
        workload = Workload(self.program, self._cgroup(pod, container_id(pod, name), 64 * MIB))
        workload.tell(
            "tmpfs /dev size=64m",
            f"sh mkdir /dev/shm && mount -n --bind {shm} /dev/shm && umount -n --lazy {self.sandboxes}",
            f"anon {MIB}",
            "nofile 256",
        )
        return workload

    def _keep_busy(self) -> None:
        while True:
            batch = list(self.busy)
            for command in (f"unlinked /dev/shm {2 * MIB}", "release"):
                for workload in batch:
                    workload.tell(command)
                time.sleep(1)
