"""The measurements. Each gives rows that hold both tracers' figures from alternating runs."""

import os
import re
import statistics
import subprocess
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Callable, Iterator, Optional

from tracers import Load, Lttng, Setup, Tracer, Weft

BURST = 1_000_000  # under 64 MiB in either tracer's buffer
WARM_UP_BURSTS = 4  # more than a lap of it
MEASURED_BURSTS = 3
CPUS = len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Row:
    title: str
    unit: str
    weft: float
    peer: Optional[float]
    target: Optional[float] = None  # the least ratio, by which weft is better
    more_is_better: bool = False
    limit: Optional[float] = None  # what weft's own figure must stay under

    @property
    def ratio(self) -> float:
        assert self.peer is not None
        better, worse = (self.weft, self.peer) if self.more_is_better else (self.peer, self.weft)
        return better / worse if worse else float("inf")


@dataclass(frozen=True)
class Bench:
    build: Path
    weft: Weft
    peer: Lttng
    rounds: int

    def alternate(
        self, run: Callable[[Tracer], Optional[list[float]]]
    ) -> list[tuple[float, float]]:
        """The medians of each figure that run gives. It gives None if events were lost."""
        tracers: list[Tracer] = [self.weft, self.peer]
        kept: dict[str, list[list[float]]] = {tracer.name: [] for tracer in tracers}
        for _ in range(3 * self.rounds):
            for tracer in (each for each in tracers if len(kept[each.name]) < self.rounds):
                if figures := run(tracer):
                    kept[tracer.name].append(figures)
                else:
                    print(f"| ({tracer.name} lost or miscounted events, and runs again) | | | | |")
        if any(len(runs) < self.rounds for runs in kept.values()):
            raise RuntimeError("too many runs lost events")
        weft, peer = ([statistics.median(column) for column in zip(*runs)]
                      for runs in kept.values())
        return list(zip(weft, peer))


def burst(load: Load, command: str, threads: int) -> list[float]:
    figures = load.ask(command, BURST, threads)
    time.sleep(0.06)  # lets the recorder catch up, so that the next burst fits too
    return figures


def command_cost(bench: Bench, command: list[str], order: str, pause: float,
                 measured: int = MEASURED_BURSTS) -> float:
    """Sends bursts to a program that uses serve.h, and gives the median cost of a step."""
    with subprocess.Popen(command, env=bench.weft.environment, text=True, stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        costs = []
        for _ in range(WARM_UP_BURSTS + measured):
            print(order, file=process.stdin, flush=True)
            costs.append(float(process.stdout.readline()))
            time.sleep(pause)
        said = process.communicate()[1]
    if process.returncode or re.search(r"\d lost|LOST", said):
        raise RuntimeError(said)
    return statistics.median(costs[WARM_UP_BURSTS:])


def traced_bursts(setup: Setup, command: str, threads: int = 1) -> Callable[
    [Tracer], Optional[list[float]]
]:
    """Gives the burst's figures, and then the trace's bytes for each event."""

    def run(tracer: Tracer) -> Optional[list[float]]:
        with tracer.load() as load:
            load.ask("numbers", 1)
            tracer.start(setup, load)
            load.emitted = 0
            for _ in range(WARM_UP_BURSTS):
                burst(load, "numbers" if command == "latency" else command, threads)
            bursts = [burst(load, command, threads) for _ in range(MEASURED_BURSTS)]
            result = tracer.stop()
        if result.trace_bytes < 12 * (load.emitted - result.lost):
            raise RuntimeError(f"{tracer.name} did not record the events")
        figures = [statistics.median(column) for column in zip(*bursts)]
        return None if result.lost else figures + [result.trace_bytes / load.emitted]

    return run


def enabled(bench: Bench) -> Iterator[Row]:
    for command, title in [("numbers", "two integers"), ("string", "integer and string")]:
        cost, size = bench.alternate(traced_bursts(Setup(), command))
        yield Row(f"enabled event, {title}", "ns", *cost, target=2.5)
        yield Row(f"trace size, {title}", "bytes", *size, target=1)
        cost, _ = bench.alternate(traced_bursts(Setup(fast_clock=True), command))
        yield Row(f"with --clock fast, {title}", "ns", *cost, target=5)


def contexts(bench: Bench) -> Iterator[Row]:
    cost, size = bench.alternate(traced_bursts(Setup(contexts=True), "numbers"))
    yield Row("two integers with vpid and vtid", "ns", *cost, target=3.5)
    yield Row("trace size with vpid and vtid", "bytes", *size, target=1)


def threads(bench: Bench) -> Iterator[Row]:
    cost, _ = bench.alternate(traced_bursts(Setup(), "numbers", CPUS))
    yield Row(f"a thread on each of {CPUS} CPUs", "ns", *cost)


def latency(bench: Bench) -> Iterator[Row]:
    _, tail, _ = bench.alternate(traced_bursts(Setup(), "latency"))
    yield Row("99.9th percentile", "ns", *tail)


def disabled(bench: Bench) -> Iterator[Row]:
    def run(tracer: Tracer) -> list[float]:
        with tracer.load() as load:
            return [statistics.median(load.ask("numbers", 100_000_000)[0] for _ in range(5))]

    yield Row("disabled event", "ns", *bench.alternate(run)[0], target=1 / 1.2)


def rejected(bench: Bench) -> Iterator[Row]:
    def run(tracer: Tracer) -> list[float]:
        with tracer.load() as load:
            load.ask("numbers", 1)
            tracer.start(Setup(buffer_mib=None, filter="a < 0 || b < 0"), load)
            cost = statistics.median(load.ask("numbers", 5 * BURST)[0] for _ in range(5))
            result = tracer.stop()
        if result.lost or result.trace_bytes > BURST:
            raise RuntimeError(f"{tracer.name} did not reject the events")
        return [cost]

    yield Row("event that a two-term filter rejects", "ns", *bench.alternate(run)[0], target=3)


def start(bench: Bench) -> Iterator[Row]:
    bench.peer.close()  # LTTng's programs start faster when there is no daemon to register with
    programs = [str(bench.build / f"bench/start-{kind}") for kind in ("plain", "weft", "lttng")]
    lines = subprocess.run(
        [str(bench.build / "bench/spawn"), str(100 * bench.rounds), *programs],
        env={**bench.peer.environment, **bench.weft.environment},
        check=True, capture_output=True, text=True,
    ).stdout.splitlines()
    plain, weft, peer = (
        statistics.median(map(int, column)) for column in zip(*map(str.split, lines))
    )
    yield Row("added to a process's start", "µs", (weft - plain) / 1e3, (peer - plain) / 1e3, 5)


def first_event(bench: Bench) -> Iterator[Row]:
    def run(tracer: Tracer) -> list[float]:
        with tracer.load() as load:
            load.ask("numbers", 1)
            tracer.start(Setup(buffer_mib=None), load)
            cost = load.ask("numbers", 1)[0]
            tracer.stop()
        return [cost / 1e3]

    yield Row("first event after a late attach", "µs", *bench.alternate(run)[0])


def rate(bench: Bench) -> Iterator[Row]:
    def held(tracer: Tracer, wanted: int) -> float:
        """The rate that was reached for three seconds, or 0 if anything was lost."""
        with tracer.load() as load:
            load.ask("numbers", 1)
            tracer.start(Setup(buffer_mib=None), load)
            elapsed = load.ask("paced", 3 * wanted, wanted)[0]
            return 0 if tracer.stop().lost else 3 * wanted / elapsed * 1e9

    def run(tracer: Tracer) -> list[float]:
        best, wanted = 0.0, 1_000_000
        while (reached := held(tracer, wanted)) > 0.95 * wanted:
            best, wanted = reached, wanted * 3 // 2 // 1000 * 1000
        return [max(best, reached) / 1e6]

    figures = replace(bench, rounds=min(bench.rounds, 3)).alternate(run)
    yield Row("rate held on default buffers", "M/s", *figures[0], more_is_better=True)


def cpu_seconds(pids: list[int]) -> float:
    """Counts the user and kernel time of all threads, including those that have ended."""
    # This is the id that clock_getcpuclockid() makes.
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)


def private_mib(pids: list[int]) -> float:
    """Leaves out the buffers, which are shared, and the programs' text."""
    lines = [line for pid in pids for line in Path(f"/proc/{pid}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def recorder(bench: Bench) -> Iterator[Row]:
    pace = 2_000_000

    def run(tracer: Tracer) -> Optional[list[float]]:
        with tracer.load() as load:
            load.ask("numbers", 1)
            tracer.start(Setup(), load)
            time.sleep(1)
            pids = tracer.pids()
            figures = []
            for seconds, events in [(3, 0), (1, pace), (9, 9 * pace)]:
                before = cpu_seconds(pids)
                if events:
                    load.ask("paced", events, pace)
                else:
                    time.sleep(seconds)
                figures += [100 * (cpu_seconds(pids) - before) / seconds, private_mib(pids)]
            return None if tracer.stop().lost else figures

    idle_cpu, idle, _, early, busy_cpu, late = replace(bench, rounds=1).alternate(run)
    yield Row("recorder's CPU, idle", "%", *idle_cpu)
    yield Row("recorder's CPU at 2 M events/s", "%", *busy_cpu)
    yield Row("recorder's memory, idle", "MiB", *idle)
    yield Row("recorder's memory after 1 s of that", "MiB", *early)
    yield Row("recorder's memory after 10 s", "MiB", *late)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure
    for measure in (
        enabled, contexts, disabled, rejected, start, threads, latency, first_event, rate,
        recorder,
    )
}
