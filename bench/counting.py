"""The measurements of counting and of notifications, on this run's own processes."""

import contextlib
import json
import os
import statistics
import subprocess
import time
from typing import Callable, Iterator

from kernel import PRIVATELY, READY, Tracing, added_costs, counted, running
from measures import BURST, Bench, Row, traced_bursts
from probes import bpftrace_command, ready_command
from tracers import Load, Setup


def command(bench: Bench, *arguments: str) -> list[str]:
    return [str(bench.build / "src/weft"), *arguments]


def application_counts(bench: Bench) -> Iterator[Row]:
    def counting(*options: str) -> float:
        report: list[str] = []
        with bench.weft.load() as load:
            stat = command(bench, "stat", "--json", *options, "-p", str(load.process.pid), "--")
            with running(stat + READY, bench.weft.environment, report):
                costs = [load.ask("numbers", BURST)[0] for _ in range(7)]
        if sum(json.loads(row)["count"] for row in report[0].splitlines()) != load.emitted:
            raise RuntimeError(report[0])
        return statistics.median(costs[4:])

    rounds = []
    for _ in range(bench.rounds):
        recorded = traced_bursts(Setup(contexts=True), "numbers")(bench.weft)
        if recorded:
            rounds.append([recorded[0], counting(), counting("--by", "a & 255")])
    recording, plain, keyed = (statistics.median(column) for column in zip(*rounds))
    yield Row("an application event counted, beside recording it", "ns", plain, recording, 5)
    yield Row("the same, by an integer key", "ns", keyed, recording, 2)


def syscall_counts(bench: Bench) -> Iterator[Row]:
    def bpftrace(load: Load) -> list[str]:
        script = (f"tracepoint:syscalls:sys_enter_getppid /pid == {load.process.pid}/ "
                  "{ @[tid] = count(); }")
        return bpftrace_command(script, ready_command(bench))

    tracings: list[Tracing] = [
        counted(lambda load: command(bench, "stat", "-e", "syscall:getppid", "--by", "$ctx.tid",
                                     "-p", str(load.process.pid), "--", *READY),
                bench, r"syscall_entry_getppid +\d+ +([\d,]+)", 1),
        counted(bpftrace, bench, r"@\[\d+\]: (\d+)", 1)]
    own, peer = added_costs(bench, "calls", tracings)
    yield Row("added by counting a system call by key, beside bpftrace", "ns", own, peer, 4 / 3)


def stat_start(bench: Bench) -> Iterator[Row]:
    def measure(words: list[str]) -> list[float]:
        start = time.monotonic()
        timed = subprocess.run(["/usr/bin/time", "-f", "%M", *words], env=bench.weft.environment,
                               check=True, capture_output=True, text=True)
        return [1e3 * (time.monotonic() - start), int(timed.stderr.split()[-1]) / 1024]

    script = "tracepoint:syscalls:sys_enter_getppid /pid == cpid/ { @ = count(); }"
    rounds = [measure(PRIVATELY + command(bench, "stat", "-e", "syscall:getppid", "--", "true"))
              + measure(bpftrace_command(script, "/bin/true")) for _ in range(bench.rounds)]
    medians = [statistics.median(each) for each in zip(*rounds)]
    own_time, own_memory, peer_time, peer_memory = medians
    yield Row("`stat -e syscall:getppid -- true`, beside bpftrace", "ms", own_time, peer_time, 4)
    yield Row("its peak memory", "MiB", own_memory, peer_memory, 4)


def delays(bench: Bench, program: str, step: str, *rule: str) -> list[float]:
    """From each event's time until its line has been read from a pipe."""
    found = []
    with contextlib.ExitStack() as stack:
        load = stack.enter_context(Load(bench.build / "bench" / program, bench.weft.environment))
        watch = stack.enter_context(subprocess.Popen(
            command(bench, "watch", "--json", *rule, "-p", str(load.process.pid)),
            env=bench.weft.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        stack.callback(watch.terminate)
        assert watch.stdout and watch.stderr and load.process.stdin and load.process.stdout
        watch.stderr.readline()
        for _ in range(200 * bench.rounds):
            time.sleep(0.005)
            os.write(load.process.stdin.fileno(), f"{step} 1 1\n".encode())
            line = os.read(watch.stdout.fileno(), 1 << 16)
            found.append((time.monotonic_ns() - json.loads(line.splitlines()[0])["time_ns"]) / 1e3)
            load.process.stdout.readline()
    return sorted(found)


def notifications(bench: Bench) -> Iterator[Row]:
    for title, source in [
            ("an application's event", ("load-weft", "numbers", "-e", "bench:numbers")),
            ("a system call", ("calls", "calls", "-e", "syscall:getppid", "-f", "ret > 0"))]:
        found = delays(bench, *source)
        yield Row(f"from {title} to its notification, median", "µs", statistics.median(found), None)
        yield Row("the same, 99th percentile", "µs", found[len(found) * 99 // 100], None)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure
    for measure in (application_counts, syscall_counts, stat_start, notifications)
}
