"""The throughput that Redis and PostgreSQL lose while they are traced.

Each server is this run's own. It runs as `nobody`, listens only on a Unix socket in its scratch
directory, and ends when the benchmark does. Both tools trace the server's processes and no others.

The server, its client and the tool share as many CPUs as the server and the client keep busy. Idle
time would hide the cost of tracing, and a spare CPU would hide that of the tool's own process.
"""

import contextlib
import math
import os
import platform
import pwd
import re
import shutil
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Callable, Iterator, Optional, Union

from kernel import READY, perf_command, running, weft_command
from measures import Bench, Row

RUN_SECONDS = 1.0  # the length of an untraced run
# This is Weft's default. With a much larger buffer, perf would write nothing until a run is over.
BUFFER = "8M"
SAMPLE_HZ = 999
PGBENCH_CLIENTS = 8

# These are the events of -k, which are KERNEL_ESSENTIALS in src/kernel/sources/scheduler.h.
KERNEL_EVENTS = [
    "raw_syscalls:*", "irq:irq_handler_*", "irq:softirq_*",
    *(f"sched:sched_{name}" for name in (
        "switch", "waking", "wakeup", "wakeup_new", "migrate_task", "pi_setprio", "process_fork",
        "process_exec", "process_exit", "process_free")),
    *(f"irq_vectors:{name}_*" for name in ("local_timer", "reschedule", "call_function")
      if platform.machine() == "x86_64"),
]

# The user's own PGHOST and its like must not lead a client to another server.
ENVIRONMENT = {"PATH": os.environ["PATH"], "LC_ALL": "C"}
NOBODY = pwd.getpwnam("nobody")
AS_NOBODY = ["setpriv", f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}", "--clear-groups",
             "--pdeathsig=INT"]

Command = list[Union[str, Path]]


class RowWithoutRatio(Row):
    """A row whose column for the ratio stays empty."""

    @property
    def ratio(self) -> float:
        return math.nan


@dataclass(frozen=True)
class Server:
    name: str
    pids: list[int]  # the processes that it has while no client is connected
    on_cpus: list[str]  # the prefix that confines a command to the server's CPUs
    serve: Callable[[int], float]  # sends that many requests, and returns their rate

    def cpu_seconds(self) -> float:
        """Returns the main process's CPU time, with that of its children that have ended."""
        fields = Path(f"/proc/{self.pids[0]}/stat").read_text().rpartition(")")[2].split()
        return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")


@dataclass(frozen=True)
class Run:
    rate: float
    recorded: int = 0
    lost: int = 0


def on_first_cpus(count: int) -> list[str]:
    return ["taskset", "--cpu-list", ",".join(map(str, sorted(os.sched_getaffinity(0))[:count]))]


def output_of(command: Command, environment: Optional[dict[str, str]] = None) -> str:
    result = subprocess.run(command, env=environment or ENVIRONMENT, cwd="/", text=True,
                            capture_output=True)
    if result.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed: {result.stderr}")
    return result.stdout


def number_in(text: str, pattern: str) -> float:
    found = re.search(pattern, text, re.MULTILINE)
    if not found:
        raise RuntimeError(f"cannot find '{pattern}' in: {text}")
    return float(found[1])


@contextlib.contextmanager
def server_home() -> Iterator[Path]:
    """Makes a directory that `nobody` can reach, unlike many a checkout. Its `data` is private."""
    with tempfile.TemporaryDirectory(prefix="weft-bench-", dir="/tmp") as name:
        home = Path(name)
        home.chmod(0o755)
        (home / "data").mkdir(0o700)
        os.chown(home / "data", NOBODY.pw_uid, NOBODY.pw_gid)
        yield home


@contextlib.contextmanager
def started(command: Command, home: Path, on_cpus: list[str]) -> Iterator[list[int]]:
    """Runs a server until the end of the block, and gives the ids of its processes."""
    log = home / "log"
    with log.open("w") as output:
        process = subprocess.Popen([*on_cpus, *AS_NOBODY, *command], env=ENVIRONMENT,
                                   cwd=home / "data", stdout=output, stderr=output)
    try:
        deadline = time.monotonic() + 30
        while "ready to accept connections" not in log.read_text().lower():
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{command[0]} did not start: {log.read_text()}")
            time.sleep(0.05)
        children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
        yield [process.pid, *map(int, children.split())]
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


def weft_totals(bench: Bench) -> tuple[int, int]:
    """Returns the numbers of recorded and lost events."""
    text = (bench.weft.trace / "weft/losses").read_text()
    lost = re.findall(r"^lost\.\S+ (\d+)", text, re.MULTILINE)
    return int(number_in(text, r"^recorded (\d+)")), sum(map(int, lost))


def perf_totals(bench: Bench) -> tuple[int, int]:
    """Returns the numbers of recorded and lost events."""
    text = output_of(["perf", "report", "--stats", "-i", bench.weft.trace])
    # The first section counts the reports of losses. Each event's section counts what was lost.
    _, overall, *events = text.split(" stats:")
    lost = re.findall(r"LOST_SAMPLES events: +(\d+)", "".join(events))
    if "LOST" in overall and not lost:
        raise RuntimeError(f"perf lost events, and does not say how many: {text}")
    return int(number_in(overall, r" SAMPLE events: +(\d+)")), sum(map(int, lost))


@dataclass(frozen=True)
class Tool:
    name: str
    record: list[str]  # the command, without its scope
    totals: Callable[[Bench], tuple[int, int]]
    print_stacks: Optional[Command] = None  # only for a tool that samples


def weft_record(bench: Bench, *events: str) -> list[str]:
    return weft_command(bench, *events, "--buffer-size", BUFFER)


def perf_record(bench: Bench, *events: str) -> list[str]:
    # By default, perf also watches the whole machine's eBPF programs, and fills a cache in $HOME.
    return perf_command(bench, *events, "-m", BUFFER, "--no-bpf-event", "--no-buildid",
                        "--no-buildid-cache")


def kernel_tools(bench: Bench) -> list[Tool]:
    return [Tool("weft", weft_record(bench, "-k"), weft_totals),
            Tool("perf", perf_record(bench, "-e", ",".join(KERNEL_EVENTS)), perf_totals)]


def sampling_tools(bench: Bench) -> list[Tool]:
    trace = bench.weft.trace
    return [Tool("weft", weft_record(bench, "-e", f"sample:{SAMPLE_HZ}hz", "--stack"), weft_totals,
                 [bench.build / "src/weft", "view", trace]),
            Tool("perf", perf_record(bench, "-e", "cpu-clock", "-F", str(SAMPLE_HZ),
                                     "--call-graph", "dwarf"), perf_totals,
                 ["perf", "script", "--no-inline", "-i", trace])]


def traced_run(bench: Bench, tool: Tool, server: Server, requests: int) -> Run:
    """Fails unless the tool's trace accounts for the work that the server did."""
    command = [*server.on_cpus, *tool.record, "-p", ",".join(map(str, server.pids)), "--", *READY]
    report: list[str] = []
    try:
        before = server.cpu_seconds()
        with running(command, bench.weft.environment, report):
            if tool.print_stacks:
                # Weft reads the symbols once, at its first samples. In so short a run, that would
                # pass for a lasting cost, so both tools begin with a run that is not timed.
                server.serve(requests)
            rate = server.serve(requests)
        recorded, lost = tool.totals(bench)
        if tool.print_stacks:
            # Only half of the samples are demanded, because the CPU time is a rough figure.
            least = SAMPLE_HZ * (server.cpu_seconds() - before) / 2
            stacks = output_of(tool.print_stacks, bench.weft.environment)
            whole = stacks.count("__libc_start_main")  # the stacks that were unwound to the end
            if whole < recorded / 2:
                raise RuntimeError(f"only {whole} of {tool.name}'s {recorded} stacks are whole")
        else:
            least = 4 * requests  # A request is read and answered, and each call is two events.
        if not recorded or recorded + lost < least:
            raise RuntimeError(f"{tool.name} did not record {server.name}: {report[0]}")
        return Run(rate, recorded, lost)
    finally:
        subprocess.run(["rm", "-rf", bench.weft.trace], check=True)


def one_round(bench: Bench, tools: list[Tool], server: Server, requests: int,
              is_reversed: bool) -> list[Run]:
    """Returns the runs of Weft, of no tool and of perf. The untraced run is next to both others."""
    order = -1 if is_reversed else 1
    return [traced_run(bench, tool, server, requests) if tool else Run(server.serve(requests))
            for tool in (tools[0], None, tools[1])[::order]][::order]


def comparison_rows(title: str, rounds: list[list[Run]], noise: float) -> Iterator[Row]:
    own_runs, untraced, peer_runs = zip(*rounds)
    own, peer = (statistics.median(100 * (1 - run.rate / base.rate)
                                   for run, base in zip(runs, untraced))
                 for runs in (own_runs, peer_runs))
    # A slowdown near the noise could as well be zero, so a ratio with it would mean nothing.
    row = Row if min(own, peer) > 2 * noise else RowWithoutRatio
    yield row(f"{title}, beside `perf record`", "%", own, peer)
    own_lost, peer_lost = (sum(run.lost for run in runs) for runs in (own_runs, peer_runs))
    if own_lost or peer_lost:
        own_all, peer_all = (sum(run.recorded + run.lost for run in runs)
                             for runs in (own_runs, peer_runs))
        yield RowWithoutRatio(f"events LOST in those runs, of {own_all:,} and {peer_all:,}",
                              "events", own_lost, peer_lost)


def slowdowns(bench: Bench, server: Server) -> Iterator[Row]:
    requests = 8_000
    for _ in range(2):  # These runs warm the server up, and find how long a run must be.
        requests = int(RUN_SECONDS * server.serve(requests))
    kernel, sampling = [], []
    for number in range(bench.rounds):
        kernel.append(one_round(bench, kernel_tools(bench), server, requests, number % 2 == 1))
        sampling.append(one_round(bench, sampling_tools(bench), server, requests, number % 2 == 1))
    untraced = [(first[1].rate, second[1].rate) for first, second in zip(kernel, sampling)]
    noise = statistics.median(100 * (1 - min(rates) / max(rates)) for rates in untraced)
    yield Row(f"{server.name}, requests without tracing", "k/s",
              statistics.median(rate for rates in untraced for rate in rates) / 1e3, None)
    yield Row(f"{server.name}, difference between two untraced runs", "%", noise, None)
    yield from comparison_rows(f"{server.name}, slowdown under `-k`", kernel, noise)
    yield from comparison_rows(f"{server.name}, slowdown under `sample:{SAMPLE_HZ}hz --stack`",
                               sampling, noise)


def redis(bench: Bench) -> Iterator[Row]:
    # With a CPU of its own, Redis would often be idle, because its client is slower than it is.
    on_cpus = on_first_cpus(1)
    with server_home() as home:
        socket = home / "data/socket"

        def serve(requests: int) -> float:
            text = output_of([*on_cpus, "redis-benchmark", "-s", socket, "-t", "set",
                              "-r", "10000", "-n", str(requests), "--csv"])
            return number_in(text, r'^"SET","([\d.]+)"')

        # Debian's package redis-server would start a server for the whole machine. Its program is
        # only a link to this one from redis-tools, which is the server when it has that name.
        program = home / "redis-server"
        program.symlink_to(output_of(["sh", "-c", "command -v redis-check-rdb"]).strip())
        with started([program, "--port", "0", "--unixsocket", socket, "--save", ""],
                     home, on_cpus) as pids:
            yield from slowdowns(bench, Server("Redis", pids, on_cpus, serve))


def postgresql(bench: Bench) -> Iterator[Row]:
    unpacked = bench.build / "postgresql"
    if not unpacked.is_dir():
        print(f"PostgreSQL is not measured, because it is not in {unpacked}.", file=sys.stderr)
        return
    on_cpus = on_first_cpus(2)
    with server_home() as home:
        shutil.copytree(unpacked / "usr", home / "usr", symlinks=True)
        [programs] = home.glob("usr/lib/postgresql/*/bin")
        data = home / "data"
        pgbench: Command = [*on_cpus, programs / "pgbench", "--host", data,
                            "--username", "postgres", "--no-vacuum", "postgres"]

        def serve(requests: int) -> float:
            text = output_of([*pgbench, "--select-only", f"--client={PGBENCH_CLIENTS}", "--jobs=2",
                              f"--transactions={math.ceil(requests / PGBENCH_CLIENTS)}"])
            return number_in(text, r"^tps = ([\d.]+)")

        output_of([*AS_NOBODY, programs / "initdb", "--username=postgres", "--auth=trust",
                   "--no-sync", data])
        with started([programs / "postgres", "-D", data, "-k", data, "--listen_addresses=",
                      "--fsync=off", "--autovacuum=off"], home, on_cpus) as pids:
            output_of([*pgbench, "--initialize"])
            yield from slowdowns(bench, Server("PostgreSQL", pids, on_cpus, serve))


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure for measure in (redis, postgresql)
}
