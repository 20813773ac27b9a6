"""The measurements of call stacks, on a program without frame pointers."""

import contextlib
import resource
import statistics
import subprocess
import time
from typing import Callable, Iterator

from kernel import BUFFER, READY, Lost, added_costs, counted, perf_command, running, weft_command
from measures import Bench, Row
from tracers import Load

BURST = 10_000
BATCH = 500  # with pauses between, in which perf writes its copies
UNWOUND = 200_000


def stacked_event(bench: Bench) -> Iterator[Row]:
    def command(load: Load) -> list[str]:
        return weft_command(bench, "--stack", "--buffer-size", BUFFER, "-p", str(load.process.pid),
                            "--", *READY)

    [own] = added_costs(bench, "event", [
        counted(command, bench, r"recorded ([\d,]+) .*; none lost", 1)], "stacks", BURST)
    with Load(bench.build / "bench/stacks", bench.weft.environment) as load:
        peer = statistics.median(load.ask("backtrace", BURST)[0] for _ in range(5 * bench.rounds))
    yield Row("an event with a stack of 20 frames, beside `backtrace()`", "ns", own, peer, target=3)


def cpu_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def record_calls(bench: Bench, command: Callable[[str], list[str]], count: int,
                 whole: str) -> list[float]:
    """The recorder's CPU time from start to end, and its trace's size."""
    report: list[str] = []
    with Load(bench.build / "bench/stacks", bench.weft.environment) as load:
        load.ask("call", 1)
        before = cpu_of_children()
        with running(command(str(load.process.pid)), bench.weft.environment, report):
            for _ in range(count // BATCH):
                load.ask("call", BATCH)
                time.sleep(0.02)
        spent = cpu_of_children() - before
    if whole not in report[0]:
        raise Lost(report[0])
    trace = bench.weft.trace
    return [spent, sum(path.stat().st_size for path in [trace, *trace.rglob("*")])]


def unwinding_round(bench: Bench, count: int) -> list[float]:
    trace = str(bench.weft.trace)
    try:
        own = record_calls(bench, lambda pid: weft_command(
            bench, "-e", "syscall:getppid", "-x", "syscall_exit_*", "--stack", "--buffer-size",
            BUFFER, "-p", pid, "--", *READY), count, f"recorded {count:,} events")
        subprocess.run(["rm", "-rf", trace], check=True)
        _, peer_size = record_calls(bench, lambda pid: perf_command(
            bench, "-e", "syscalls:sys_enter_getppid", "--call-graph", "dwarf", "-m", BUFFER,
            "--no-buildid-cache", "-p", pid, "--", *READY), count, f"({count} samples)")
        before = cpu_of_children()
        # Looking for inlined functions would slow it much further.
        subprocess.run(["perf", "script", "--no-inline", "-i", trace], check=True,
                       stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        return [*own, cpu_of_children() - before, peer_size]
    finally:
        subprocess.run(["rm", "-rf", trace], check=True)


def unwinding(bench: Bench) -> Iterator[Row]:
    rounds: list[list[float]] = []
    for _ in range(6):
        with contextlib.suppress(Lost):
            if len(rounds) < min(3, bench.rounds):
                # Less a short run, which has all the starting and the reading of symbols.
                long, short = (unwinding_round(bench, BATCH + more) for more in (UNWOUND, 0))
                rounds.append([a - b for a, b in zip(long, short)])
    if not rounds:
        raise RuntimeError("too many runs lost events")
    own, own_size, peer, peer_size = (statistics.median(column) for column in zip(*rounds))
    yield Row("stacks unwound, beside `perf script`", "k/s", UNWOUND / own / 1e3,
              UNWOUND / peer / 1e3, target=10, more_is_better=True)
    yield Row("trace size for each, beside `perf record`", "bytes", own_size / UNWOUND,
              peer_size / UNWOUND, target=20)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure for measure in (stacked_event, unwinding)
}
