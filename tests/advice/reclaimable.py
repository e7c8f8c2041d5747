"""What the agent counts as free to take, the kernel really gives up rather than kill the job."""

from pathlib import Path

from cgroups import IS_V2
from spec import MIB, Platform, Spec
from trial import Scenario, Trial

LIMIT, FILLED, HEAP = 128, 100, 96
ATTEMPTS = 3


def yields_to_a_heap(trial: Trial, *program: str | int) -> None:
    assert any(is_staged_and_yields(trial, *program) for _ in range(ATTEMPTS)), "the pages are gone already"


def is_staged_and_yields(trial: Trial, *program: str | int) -> bool:
    """False if the kernel took the pages before the agent was asked, which proves nothing. A wrong answer raises."""
    with trial.start(Spec(Platform.DOCKER, ("plain", *program, FILLED, HEAP), LIMIT * MIB)) as job:
        job.stops()
        trial.agent.await_samples(3)
        usage = int(Path(job.cgroup, "memory.current" if IS_V2 else "memory.usage_in_bytes").read_text())
        if usage <= FILLED * MIB:
            trial.transcript.append(f"only {usage // MIB} MiB were left")
            return False
        told = trial.agent.explain(job.name)
        trial.transcript.append(told["budgets"])
        (fill,) = (budget["fill_ratio"] for budget in told["budgets"] if budget["resource"] == "memory")
        assert (1 - fill) * LIMIT >= HEAP, "the agent sees no room for the heap"
        job.resume()
        job.finishes()
    return True


SCENARIOS: dict[str, Scenario] = {
    "reclaimable-dirty-pages": lambda trial: yields_to_a_heap(trial, "save", trial.folder("checkpoints")),
    "reclaimable-madv-free": lambda trial: yields_to_a_heap(trial, "give_back"),
}
