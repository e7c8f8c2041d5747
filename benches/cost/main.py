"""Measures memcliff's cost on a full node, beside its peers and a floor, in one run. Start it with benches/cost/run."""

import argparse
import math
import os
import resource
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path

import floor
import hooks
import jobs
import leads
import servers
import wrapped
from node import Node, own_cgroup, remove_cgroups
from servers import Server

HERE = Path(__file__).resolve().parent
PODS, CONTAINERS, PROCESSES = 110, 250, 2000
SCRAPE_INTERVAL = 10
# Long enough for the agent's start-up reads to be over, and for it to have learnt how each container swings.
WARM_UP = 60


@dataclass
class Bench:
    node: Node
    work: Path
    binary: Path
    seconds: int

    def agent(self) -> Server:
        agent = servers.memcliff(self.binary, self.node, self.work)
        print(f"memcliff's RSS peaks at {agent.peak_rss_mib():.1f} MiB as it starts; later peaks leave that out")
        agent.forget_peak_rss()
        time.sleep(WARM_UP)
        lines = agent.text().decode().splitlines()
        expected = len(self.node.containers)
        for metric in ("memory_unreclaimable_bytes", "tmpfs_used_bytes", "open_files", "locked_bytes"):
            found = sum(line.startswith(f"memcliff_container_{metric}{{") for line in lines)
            if found < expected:
                sys.exit(f"the agent reports {metric} for {found} of {expected} containers, so its cost means nothing")
        for source in ("cgroup", "kernel_events", "process", "tmpfs", "cuda_pinned", "mappings", "names", "store"):
            if f'memcliff_source_up{{source="{source}"}} 1' not in lines:
                print(f"the source {source} is not up, so its cost is left out")
        print(f"memcliff serves {sum(not line.startswith('#') for line in lines):,} series for {expected:,} containers")
        return agent

    @contextmanager
    def never_calm(self) -> Iterator[None]:
        """Adds a job with over half of its descriptors open, for whose sake the agent takes every sample."""
        end = self.node.start_job("fds 150")
        yield
        end(0)

    def compile(self, source: Path) -> Path:
        return compile_c(source, self.work)


def compile_c(source: Path, work: Path) -> Path:
    subprocess.run(["cc", "-O2", "-o", work / source.stem, source], check=True)
    return work / source.stem


def goal(title: str, value: float, most: float) -> None:
    print(f"  {title:<52} {value:8.3f}   at most {most:<6.3g} {'met' if value <= most else 'MISSED'}", flush=True)


def cores_used(running: list[Server], seconds: int) -> dict[str, float]:
    """Scrapes each server every 10 s, one after another."""
    before, started = {server.name: server.cpu_seconds() for server in running}, time.monotonic()
    for turn in range(1, seconds // SCRAPE_INTERVAL + 1):
        for server in running:
            if server.port:
                server.scrape()
        time.sleep(max(0, started + turn * SCRAPE_INTERVAL - time.monotonic()))
    elapsed = time.monotonic() - started
    return {server.name: (server.cpu_seconds() - before[server.name]) / elapsed for server in running}


def compare(running: list[Server], seconds: int) -> tuple[dict[str, float], dict[str, float]]:
    """Prints and returns each server's share of a core and its peak RSS, and stops it."""
    time.sleep(3)
    cores = cores_used(running, seconds)
    rss = {server.name: server.peak_rss_mib() for server in running}
    for server in running:
        print(f"  {server.name:<18} {cores[server.name]:7.2%} of a core  {rss[server.name]:6.1f} MiB peak RSS")
        server.stop()
    return cores, rss


def cost(bench: Bench) -> None:
    agent = bench.agent()
    reads = floor.record(agent, 60, bench.work)
    print(f"the floor makes {len(reads) / (reads[-1][0] + 1):,.0f} reads a second")
    peers = [servers.node_exporter(), servers.process_exporter(bench.work)]
    running = [agent, floor.start(bench.compile(HERE / "floor.c"), reads, bench.work), *peers]
    cores, rss = compare(running, bench.seconds)
    goal("CPU / process-exporter's", cores["memcliff"] / cores["process-exporter"], 1 / 16)
    goal("CPU / node-exporter's", cores["memcliff"] / cores["node-exporter"], 2)
    goal("CPU / the floor's", cores["memcliff"] / cores["floor"], 2)
    goal("peak RSS, MiB", rss["memcliff"], 20)
    goal("peak RSS / the smaller peer's", rss["memcliff"] / min(rss[peer.name] for peer in peers), 1)


def busy_node(bench: Bench) -> None:
    """One job keeps the agent awake; then a third of the containers allocate; then jobs also come and go."""

    def measure(agent: Server) -> None:
        cores, _ = compare([agent, servers.node_exporter(), servers.process_exporter(bench.work)], bench.seconds // 2)
        ratios = ", ".join(f"{cores[agent.name] / cores[peer]:.3f} of {peer}'s" for peer in list(cores)[1:])
        print(f"  memcliff's CPU is {ratios}")

    print("one job has over half of its descriptors open, so the node is never calm")
    with bench.never_calm():
        measure(bench.agent())
    usual, bench.node.busy = bench.node.busy, bench.node.containers[::3]
    print(f"{len(bench.node.busy)} containers allocate")
    measure(bench.agent())
    print(f"and {jobs.PER_SECOND} jobs end each second")
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        rate = pool.submit(jobs.come_and_go, bench.node, done)
        try:
            agent = bench.agent()
            if (ends := agent.text().count(b"\nmemcliff_container_death_timestamp_seconds{")) < WARM_UP:
                sys.exit(f"the agent has told of only {ends} ends, so its cost means nothing")
            measure(agent)
        finally:
            done.set()
    print(f"  {rate.result():.1f} jobs ended each second")
    bench.node.busy = usual


def lead(bench: Bench) -> None:
    """Compares with an agent that skips nothing, since every cgroup has its turn at each of its samples."""
    config = bench.work / "wakeful.yaml"
    config.write_text("sampling: {detail_interval: 1s}\n")
    agent = servers.memcliff(bench.binary, bench.node, bench.work)
    wakeful = servers.memcliff(bench.binary, bench.node, bench.work, f"--config.file={config}")
    wakeful.name = "wakeful"
    for leak in leads.LEAKS:
        found = leads.leads(bench.node.add_lone_container(), leak, [agent, wakeful])
        if not found[wakeful.name]:
            sys.exit(f"the leak of {leak.resource} got no page, so there is nothing to compare")
        print(f"  {leak.resource}: paged {found[agent.name]} s ahead, and {found[wakeful.name]} s with nothing skipped")
    agent.stop()
    wakeful.stop()


def scrapes(bench: Bench) -> None:
    with bench.never_calm():
        scrape_new_samples(bench)


def scrape_new_samples(bench: Bench) -> None:
    agent, peer = bench.agent(), servers.process_exporter(bench.work)
    latencies: dict[str, list[float]] = {agent.name: [], peer.name: []}
    for _ in range(100):
        # Each scrape meets a new snapshot, so none is served from the agent's cache.
        next_turn = time.monotonic() + 1.13
        for server in (agent, peer):
            latencies[server.name].append(server.scrape())
        time.sleep(max(0, next_turn - time.monotonic()))
    peer.stop()
    p99 = {name: statistics.quantiles(times, n=100, method="inclusive")[-1] for name, times in latencies.items()}
    for name, times in latencies.items():
        print(f"  {name:<18} median {statistics.median(times) * 1000:6.1f} ms  p99 {p99[name] * 1000:6.1f} ms")
    goal("scrape p99 / process-exporter's", p99[agent.name] / p99[peer.name], 0.1)

    def scrape_until(done: threading.Event) -> int:
        count = 0
        while not done.wait(0.2):
            agent.scrape()
            count += 1
        return count

    def reads_a_second(scrapers: int) -> float:
        done, before, started = threading.Event(), agent.read_calls(), time.monotonic()
        with ThreadPoolExecutor(50) as pool:
            counts = [pool.submit(scrape_until, done) for _ in range(scrapers)]
            time.sleep(30)
            done.set()
        rate = (agent.read_calls() - before) / (time.monotonic() - started)
        print(
            f"  {scrapers:>2} scrapers: {sum(count.result() for count in counts):5} scrapes, {rate:5.0f} reads a second"
        )
        return rate

    alone = reads_a_second(0)
    # The tiers make the count differ by a few percent from one half minute to the next.
    goal("reads with 50 scrapers / with none", reads_a_second(50) / alone, 1.05)
    print(f"  peak RSS afterwards: {agent.peak_rss_mib():.1f} MiB")
    agent.stop()


def series(bench: Bench) -> None:
    full = bench.agent()
    minimal = servers.memcliff(bench.binary, bench.node, bench.work, "--metrics.profile=minimal")
    time.sleep(WARM_UP)
    count = sum(not line.startswith(b"#") for line in minimal.text().splitlines())
    goal("thousands of series with metrics.profile: minimal", count / 1000, 6)
    full.stop()
    minimal.stop()


def harm(bench: Bench) -> None:
    """Runs a mapping-heavy workload in turns too short for the machine to drift, half with the agent stopped."""
    workload = bench.node.add_lone_container()
    bench.node.make_like_pytorch(workload, 60_000)
    agent = bench.agent()
    turns = []
    deadline = time.monotonic() + bench.seconds
    while time.monotonic() < deadline:
        seconds = {signal.SIGCONT: 0.0, signal.SIGSTOP: 0.0}
        # This order cancels a drift. Reads that fell due while it was stopped land on the turns in which it runs.
        for state in (signal.SIGCONT, signal.SIGSTOP, signal.SIGSTOP, signal.SIGCONT):
            agent.process.send_signal(state)
            started = time.perf_counter()
            workload.tell("remap 2000")
            seconds[state] += time.perf_counter() - started
        turns.append((seconds[signal.SIGCONT], seconds[signal.SIGSTOP]))
    agent.stop()
    workload.process.kill()
    # A mean of differences, since the harm would lie in a few long waits, which a median or a logarithm would hide.
    usual = statistics.fmean(without for _, without in turns)
    delays = [(with_agent - without) / usual for with_agent, without in turns]
    ratio, error = 1 + statistics.fmean(delays), 2 * statistics.stdev(delays) / math.sqrt(len(delays))
    print(f"  run time with the agent / without: {ratio:.4f} ± {error:.4f} (two standard errors, {len(turns)} rounds)")
    goal("the upper end of that", ratio + error, 1.01)


def kernel_hooks(bench: Bench) -> None:
    workload = bench.node.add_lone_container()
    # The other containers' allocations would only add noise.
    busy, bench.node.busy = bench.node.busy, []
    found = hooks.ratios(workload, lambda: servers.memcliff(bench.binary, bench.node, bench.work), bench.seconds)
    bench.node.busy = busy
    workload.process.kill()
    for name, (ratio, error) in found.items():
        print(f"  {name}, run time with the hooks / without: {ratio:.4f} ± {error:.4f} (two standard errors)")
        goal("the upper end of that", ratio + error, 1.01)


def run(bench: Bench) -> None:
    for stream in ("pipe", "file"):
        costs = wrapped.measure(bench.binary, bench.node, bench.work, stream, WARM_UP, bench.seconds // 2)
        total = wrapped.Cost(*map(sum, zip(*map(astuple, costs.values()), strict=True)))
        print(f"  stderr is a {stream}")
        for name, each in (costs | {"sum": total}).items():
            memory = f"{each.rss_mib:4.1f} RSS, {each.pss_mib:4.1f} PSS, of which {each.anonymous_mib:3.1f} anonymous"
            print(f"    {name:<12} {each.cores:7.3%} of a core; peak MiB: {memory}")
        goal("CPU, percent of a core", total.cores * 100, 0.5)
        goal("summed PSS, MiB", total.pss_mib, 10)
        goal("summed RSS, which counts shared pages again, MiB", total.rss_mib, 10)


def scale(bench: Bench) -> None:
    def measure() -> tuple[float, float]:
        agent = bench.agent()
        cores, rss = cores_used([agent], bench.seconds // 2)[agent.name], agent.peak_rss_mib()
        agent.stop()
        print(f"  {cores:.2%} of a core, {rss:.1f} MiB peak RSS")
        return cores, rss

    small = measure()
    bench.node.grow(9 * PODS, 9 * CONTAINERS, 9 * PROCESSES)
    large = measure()
    goal("CPU at ten times the node / at one", large[0] / small[0], 10)
    goal("peak RSS at ten times the node / at one", large[1] / small[1], 10)


PARTS: dict[str, Callable[[Bench], None]] = {
    "cost": cost,
    # Before the parts that leave the cgroups of their jobs behind.
    "series": series,
    "busy": busy_node,
    "lead": lead,
    "scrapes": scrapes,
    "harm": harm,
    "hooks": kernel_hooks,
    "run": run,
    "scale": scale,
}


def run_as_init(arguments: argparse.Namespace, cgroups: Path) -> None:
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    work = arguments.inside
    node = Node(cgroups, work, compile_c(HERE.parents[1] / "tests/support/workload.c", work))
    node.grow(PODS, CONTAINERS, PROCESSES)
    print(f"{PODS} pods, {CONTAINERS} containers, {PROCESSES:,} processes; cgroup v{2 if node.is_v2 else 1}")
    for name, part in PARTS.items():
        if name in (arguments.only or PARTS):
            print(f"== {name} (load average {os.getloadavg()[0]:.1f})", flush=True)
            part(Bench(node, work, arguments.binary, arguments.seconds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--binary", type=Path, required=True, help="a release build")
    parser.add_argument("--only", nargs="+", choices=PARTS)
    parser.add_argument("--seconds", type=int, default=120, help="how long to measure CPU for (default 120)")
    parser.add_argument("--inside", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.inside:
        run_as_init(arguments, Path(os.environ["BENCH_CGROUPS"]))
        sys.stdout.flush()
        # The kernel ends every other process of the namespace.
        os._exit(0)

    own = own_cgroup()
    # Under cgroup v2, the cgroup that this runs in cannot have children with the memory controller.
    cgroups = (own.parent if own.name == "memcliff-test-runner" else own) / f"memcliff-bench-{os.getpid()}"
    cgroups.mkdir()
    try:
        with tempfile.TemporaryDirectory() as work:
            namespaces = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
            command = [*namespaces, sys.executable, "-B", *sys.argv, "--inside", work]
            return subprocess.run(command, check=False, env=os.environ | {"BENCH_CGROUPS": str(cgroups)}).returncode
    finally:
        time.sleep(2)
        remove_cgroups(cgroups)


if __name__ == "__main__":
    sys.exit(main())
