"""How early a leak that starts on a calm node is paged for, by agents that watch it side by side."""

import itertools
import re
import time
from dataclasses import dataclass

from node import MIB, Workload
from servers import Server

LEAK_SECONDS = 90
# Long enough for the agent to learn the job's swing, and to be done with the leak before.
SETTLING_SECONDS = 70
# The threshold pageProgress of the alert rules.
PAGE_PROGRESS = 0.72
PROGRESS = re.compile(rb"^memcliff_budget_forecast_progress_ratio\{.*\} (.*)$", re.MULTILINE)


@dataclass
class Leak:
    resource: str
    # Takes about a ninetieth of what the job has left.
    step: str


LEAKS = [
    Leak("memory", f"anon {680 << 10}"),
    Leak("/dev/shm", f"unlinked /dev/shm {348 << 10}"),
    Leak("descriptors", "fds 11"),
]


def is_paging(agent: Server) -> bool:
    return any(float(progress) >= PAGE_PROGRESS for progress in PROGRESS.findall(agent.text()))


def leads(job: Workload, leak: Leak, agents: list[Server]) -> dict[str, int]:
    """The seconds from each agent's first page to the leak's last step, or 0 without one."""
    job.tell("nofile 1024", "tmpfs /dev/shm size=32m")
    for command in itertools.islice(itertools.cycle((f"unlinked /dev/shm {2 * MIB}", "release")), SETTLING_SECONDS):
        job.tell(command)
        time.sleep(1)
    found = dict.fromkeys((agent.name for agent in agents), 0)
    started = time.monotonic()
    for second in range(LEAK_SECONDS):
        job.tell(leak.step)
        found |= {agent.name: LEAK_SECONDS - second for agent in agents if not found[agent.name] and is_paging(agent)}
        if all(found.values()):
            break
        time.sleep(max(0, started + second + 1 - time.monotonic()))
    job.process.kill()
    return found
