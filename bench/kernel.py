"""The measurements of the kernel's events. Every tracer is confined to this run's own processes."""

import contextlib
import re
import statistics
import subprocess
import time
from typing import Callable, ContextManager, Iterator

from measures import Bench, Row
from tracers import Load

BURST = 100_000  # well under the buffer, in either tracer's records
BUFFER = "64M"
# perf mounts tracefs and leaves it there.
PRIVATELY = ["unshare", "--mount"]
READY = ["sh", "-c", "echo ready; exec cat"]

Tracing = Callable[[Load], ContextManager[None]]


class Lost(Exception):
    pass


@contextlib.contextmanager
def running(command: list[str], environment: dict[str, str], report: list[str]) -> Iterator[None]:
    """Until the end of the block, after which report has what the command said."""
    process = subprocess.Popen(command, env=environment, text=True, stdin=subprocess.PIPE,
                               stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    try:
        assert process.stdout
        if process.stdout.readline() != "ready\n":
            raise RuntimeError(process.communicate()[1])
        yield
    finally:
        report.append("".join(process.communicate()))


def counted(command: Callable[[Load], list[str]], bench: Bench, pattern: str, each: int) -> Tracing:
    """A tracer that must report at least so many events for each of the load's steps."""

    @contextlib.contextmanager
    def tracing(load: Load) -> Iterator[None]:
        report: list[str] = []
        before = load.emitted
        with running(command(load), bench.weft.environment, report):
            yield
        subprocess.run(["rm", "-rf", bench.weft.trace], check=True)
        found = re.search(pattern, report[0])
        if each and (not found or int(found[1].replace(",", "")) < each * (load.emitted - before)):
            raise Lost(report[0])

    return tracing


def weft_command(bench: Bench, *arguments: str) -> list[str]:
    return [str(bench.build / "src/weft"), "record", "-o", str(bench.weft.trace), *arguments]


def perf_command(bench: Bench, *arguments: str) -> list[str]:
    return [*PRIVATELY, "perf", "record", "-o", str(bench.weft.trace), *arguments]


def weft(bench: Bench, selector: str, each: int) -> Tracing:
    return counted(lambda load: weft_command(bench, "-e", selector, "--buffer-size", BUFFER,
                                             "-p", str(load.process.pid), "--", *READY),
                   bench, r"recorded ([\d,]+) .*; none lost", each)


def perf(bench: Bench, events: str, each: int) -> Tracing:
    return counted(lambda load: perf_command(bench, "-e", events, "-m", BUFFER,
                                             "-p", str(load.process.pid), "--", *READY),
                   bench, r"\((\d+) samples\)", each)


def added_costs(bench: Bench, step: str, tracings: list[Tracing], program: str = "calls",
                burst: int = BURST) -> list[float]:
    """What each adds to a step: the median of rounds that alternate, untraced among them."""

    def cost(load: Load, tracing: Tracing) -> float:
        with tracing(load):
            bursts = []
            for _ in range(9):
                bursts.append(load.ask(step, burst)[0])
                time.sleep(0.03)
        return statistics.median(bursts[4:])

    rounds: list[list[float]] = []
    with Load(bench.build / "bench" / program, bench.weft.environment) as load:
        load.ask(step, 2)
        for _ in range(3 * bench.rounds):
            with contextlib.suppress(Lost):
                untraced = cost(load, lambda _: contextlib.nullcontext())
                rounds.append([cost(load, tracing) - untraced for tracing in tracings])
            if len(rounds) == bench.rounds:
                return [statistics.median(column) for column in zip(*rounds)]
    raise RuntimeError("too many runs lost events")


def empty_programs(bench: Bench) -> Tracing:
    return counted(lambda _: [str(bench.build / "bench/empty")], bench, "", 0)


def syscalls(bench: Bench) -> Iterator[Row]:
    own, peer, empty = added_costs(bench, "calls", [
        weft(bench, "syscall:*", 2), perf(bench, "raw_syscalls:*", 2), empty_programs(bench)])
    yield Row("added to a system call, beside `perf record`", "ns", own, peer, target=4)
    yield Row("the same, beside empty programs", "ns", own, empty, target=1 / 1.6)


def switches(bench: Bench) -> Iterator[Row]:
    own, peer = added_costs(bench, "switches", [
        weft(bench, "kernel:sched_switch", 1), perf(bench, "sched:sched_switch", 1)])
    yield Row("added to a context switch, beside `perf record`", "ns", own, peer, target=2)


def bystanders(bench: Bench) -> Iterator[Row]:
    events = "raw_syscalls:*,sched:sched_switch,sched:sched_waking,sched:sched_wakeup"
    tracings = [counted(lambda _: weft_command(bench, "-k", "--", *READY), bench, "", 0),
                counted(lambda _: perf_command(bench, "-e", events, "--", *READY), bench, "", 0)]
    for step, title in ("calls", "a system call"), ("switches", "a switch, with its two calls"):
        own, peer = added_costs(bench, step, tracings)
        yield Row(f"outside the scope, added to {title}, beside `perf record`", "ns", own, peer)


def seconds(bench: Bench, command: list[str]) -> float:
    start = time.monotonic()
    subprocess.run(command, env=bench.weft.environment, check=True, capture_output=True)
    elapsed = time.monotonic() - start
    subprocess.run(["rm", "-rf", bench.weft.trace], check=True)
    return elapsed


def kernel_start(bench: Bench) -> Iterator[Row]:
    commands = [PRIVATELY + weft_command(bench, "-k", "--", "true"),
                perf_command(bench, "-e", "sched:*", "true")]
    rounds = [[1e3 * seconds(bench, command) for command in commands] for _ in range(bench.rounds)]
    own, peer = (statistics.median(column) for column in zip(*rounds))
    yield Row("`record -k -- true`, beside `perf record -e 'sched:*' true`", "ms", own, peer, 8)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure
    for measure in (syscalls, switches, bystanders, kernel_start)
}
