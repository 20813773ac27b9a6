"""The measurements of user probes. They are on a program that only this run executes."""

import contextlib
import os
import re
import shutil
import statistics
import subprocess
import time
from dataclasses import replace
from pathlib import Path
from typing import Callable, Iterator

from kernel import (BUFFER, PRIVATELY, READY, Tracing, added_costs, counted, running, seconds,
                    weft_command)
from measures import Bench, Row, command_cost
from tracers import Load

BURST = 10_000
PATCHED_BURST = 200_000  # two events of each call fit the buffer
LIBRARIES = Path("/usr/lib/x86_64-linux-gnu")
COVERED_FILES = [LIBRARIES / "libc.so.6", LIBRARIES / "libstdc++.so.6", Path("/usr/bin/python3"),
                 LIBRARIES / "libsqlite3.so.0", Path("/usr/bin/git")]


def program(bench: Bench) -> str:
    return str(bench.build / "bench/functions")


def bpftrace_command(script: str, command: str) -> list[str]:
    mounted = ["sh", "-c", 'mount -t tracefs none /sys/kernel/tracing; exec "$@"', "sh"]
    return [*PRIVATELY, *mounted, "env", "BPFTRACE_MAX_PROBES=2000", "BPFTRACE_MAX_BPF_PROGS=2000",
            "prlimit", "--nofile=4096", "bpftrace", "-q", "-e", script, "-c", command]


def ready_command(bench: Bench) -> str:
    """READY for bpftrace, which splits its command at every space."""
    ready = bench.weft.trace.with_name("ready")
    ready.write_text(READY[-1])
    return f"/bin/sh {ready}"


def bpftrace(bench: Bench, function: str) -> Tracing:
    script = "".join(f"{kind}:{program(bench)}:{function} {{ @ = count(); }}"
                     for kind in ("uprobe", "uretprobe"))
    return counted(lambda _: bpftrace_command(script, ready_command(bench)), bench, r"@: (\d+)", 2)


def attach_command(bench: Bench, pid: int, functions: str, *options: str) -> list[str]:
    return weft_command(bench, "-e", f"uretprobe:{program(bench)}:{functions}", *options,
                        "--buffer-size", BUFFER, "-p", str(pid), "--", *READY)


def weft(bench: Bench, function: str, *options: str) -> Tracing:
    return counted(lambda load: attach_command(bench, load.process.pid, function, *options),
                   bench, r"recorded ([\d,]+) .*; none lost", 2)


def abandoned_patch(bench: Bench) -> Tracing:
    """Leaves the patch of a killed recorder in the load. A later attach restores the code."""

    @contextlib.contextmanager
    def tracing(load: Load) -> Iterator[None]:
        command = attach_command(bench, load.process.pid, "leaf", "--probe-by", "patch")
        with subprocess.Popen(command, env=bench.weft.environment, stdin=subprocess.PIPE,
                              stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as recorder:
            assert recorder.stdout and recorder.stdout.readline() == b"ready\n"
            recorder.kill()
        yield
        shutil.rmtree(bench.weft.trace)
        with weft(bench, "leaf", "--probe-by", "patch")(load):
            pass

    return tracing


def patched_calls(bench: Bench) -> Iterator[Row]:
    own, fast, inert, peer = added_costs(bench, "leaf", [
        weft(bench, "leaf", "--probe-by", "patch"),
        weft(bench, "leaf", "--probe-by", "patch", "--clock", "fast"), abandoned_patch(bench),
        bpftrace(bench, "leaf")
    ], "functions", PATCHED_BURST // 4)
    yield Row("a patched call's entry and return, beside bpftrace counting them", "ns", own, peer,
              target=80)
    yield Row("the same with `--clock fast`", "ns", fast, peer, target=130)
    yield Row("a patch whose recorder has gone, beside a recorded call", "ns", inert, own, 10)


def patched_commands(bench: Bench) -> Iterator[Row]:
    trace = str(bench.weft.trace)

    def cost(*tracer: str) -> float:
        return command_cost(bench, [*tracer, program(bench)], f"leaf {PATCHED_BURST}", 0.06, 5)

    def traced_cost(*tracer: str) -> float:
        added = cost(*tracer) - cost()
        # Two events of even eight bytes for each call show that the function was traced at all.
        size = sum(path.stat().st_size for path in Path(trace).rglob("*"))
        shutil.rmtree(trace)
        if size < 9 * PATCHED_BURST * 16:
            raise RuntimeError(f"{tracer[0]} recorded only {size} bytes")
        return added

    own_command = weft_command(bench, "-e", f"uretprobe:{program(bench)}:leaf", "--clock", "fast",
                               "--buffer-size", BUFFER, "--")
    rounds = [(traced_cost(*own_command),
               traced_cost("uftrace", "record", "-d", trace, "--no-libcall", "-P", "^leaf$"))
              for _ in range(bench.rounds)]
    own, peer = (statistics.median(each) for each in zip(*rounds))
    yield Row("a COMMAND's patched call with `--clock fast`, beside `uftrace record -P`", "ns", own,
              peer, target=1)


def calls(bench: Bench) -> Iterator[Row]:
    for function, title in ("leaf", "the kernel's probes"), ("branch", "the same, by `ret`"):
        own, peer = added_costs(bench, function, [
            weft(bench, function, "--probe-by", "kernel"), bpftrace(bench, function)
        ], "functions", BURST)
        yield Row(f"{title}, beside bpftrace counting the calls", "ns", own, peer, target=1 / 1.1)


def probed_bystanders(bench: Bench) -> Iterator[Row]:
    def tracing(method: str) -> Tracing:
        return counted(lambda _: weft_command(bench, "-e", f"uretprobe:{program(bench)}:leaf",
                                              "--probe-by", method, "--", *READY), bench, "", 0)

    costs = added_costs(bench, "leaf", [tracing("patch"), tracing("kernel")], "functions",
                        PATCHED_BURST)
    for title, cost in zip(["patches", "kernel probes"], costs):
        yield Row(f"added to a call outside the scope of a COMMAND's {title}", "ns", cost, None,
                  limit=1)


def many_probes(bench: Bench) -> Iterator[Row]:
    probes = f"uprobe:{program(bench)}:many*"
    command = weft_command(bench, "-e", probes, "--probe-by", "kernel", "--", "/bin/true")
    own = statistics.median(seconds(bench, command) for _ in range(bench.rounds))
    peer = seconds(bench, bpftrace_command(probes + "{ @ = count(); }", "/bin/true"))
    yield Row("1,000 kernel probes, start to end, beside bpftrace", "s", own, peer, target=5)


def patched_start(bench: Bench) -> Iterator[Row]:
    # The kernel's probes go on a copy of libc, which no other process maps.
    copy = shutil.copy(LIBRARIES / "libc.so.6", bench.weft.trace.parent)
    commands = [["env", f"LD_LIBRARY_PATH={bench.weft.trace.parent}",
                 *weft_command(bench, "-e", f"uretprobe:{copy}:malloc", "--probe-by", method, "--",
                               "/bin/true")] for method in ("patch", "kernel")]
    seconds(bench, commands[0])  # caches the plan
    rounds = [[1e3 * seconds(bench, command) for command in commands] for _ in range(bench.rounds)]
    own, peer = (statistics.median(column) for column in zip(*rounds))
    yield Row("`record -- true` with a patch in libc, beside the kernel's probe", "ms", own, peer,
              target=1)


def attach_stops(bench: Bench) -> Iterator[Row]:
    def stop(functions: str) -> float:
        report: list[str] = []
        with Load(Path(program(bench)), bench.weft.environment) as load:
            load.ask("leaf", 1)
            with running(attach_command(bench, load.process.pid, functions, "--probe-by", "patch"),
                         bench.weft.environment, report):
                pass
        shutil.rmtree(bench.weft.trace)
        found = re.search(r"stopped a process for ([\d.]+) (\S+)", report[0])
        assert found, report[0]
        return float(found[1]) * {"s": 1e3, "ms": 1}.get(found[2], 1e-3)

    for functions, title in ("leaf", "one return probe"), ("many*", "1,000 return probes"):
        yield Row(f"the longest stop of a process, to patch in or remove {title}", "ms",
                  statistics.median(stop(functions) for _ in range(bench.rounds)), None)


def plan(bench: Bench, path: Path) -> tuple[int, int, float]:
    """Gives a file's functions, those whose entry and exits can be patched, and the peak MiB."""
    with subprocess.Popen([bench.build / "bench/plan", path], stdout=subprocess.PIPE) as process:
        assert process.stdout
        functions, patched = map(int, process.stdout.read().split())
        return functions, patched, os.wait4(process.pid, 0)[2].ru_maxrss / 1024


def patch_coverage(bench: Bench) -> Iterator[Row]:
    for path in COVERED_FILES:
        functions, patched, _ = plan(bench, path)
        yield Row(f"of the {functions:,} functions of {path.name}, not patchable", "%",
                  100 - 100 * patched / functions, None, limit=0.5)


def large_plan(bench: Bench) -> Iterator[Row]:
    node = Path(shutil.which("node") or "/usr/bin/node").resolve()
    library = next(LIBRARIES.glob("libnode.so.*"), node)
    # Debian's node is a small program around a library.
    path = max(node, library, key=lambda each: each.stat().st_size)
    start = time.monotonic()
    functions, _, memory = plan(bench, path)
    row = Row(f"planning the {functions:,} functions of node", "s", time.monotonic() - start, None)
    yield row
    yield replace(row, title="the same, peak memory", unit="MiB", weft=memory)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure
    for measure in (patched_calls, patched_commands, patched_start, attach_stops, patch_coverage,
                    large_plan, calls, probed_bystanders, many_probes)
}
