"""Measures weft beside LTTng-UST, perf and bpftrace, and prints Markdown tables."""

import argparse
import contextlib
import math
import os
import tempfile
from pathlib import Path

import counting
import kernel
import measures
import probes
import reading
import recording
import servers
import sessions
import stacks
import stand_ins
from measures import Bench, Row
from tracers import Lttng, Weft

NEED_ROOT = (kernel.MEASURES | probes.MEASURES | stacks.MEASURES | counting.MEASURES
             | servers.MEASURES)
TABLES = [("LTTng-UST", measures.MEASURES | recording.MEASURES | sessions.MEASURES),
          ("One worker", recording.WORKER_MEASURES), ("Peer", NEED_ROOT),
          ("LTTng-UST or uftrace", stand_ins.MEASURES), ("Babeltrace 2", reading.MEASURES)]
MEASURES = [name for _, table in TABLES for name in table]


def figure(value: float, unit: str) -> str:
    digits = 0 if value >= 100 or unit == "events" else 1 if abs(value) >= 3 else 2
    return f"{value:,.{digits}f} {unit}"


def format_row(row: Row) -> str:
    verdict = ""
    if row.target:
        verdict = f"{round(row.target, 2):g}, {'met' if row.ratio >= row.target else 'MISSED'}"
    if row.limit:
        verdict = f"under {row.limit:g} {row.unit}, {'met' if row.weft < row.limit else 'MISSED'}"
    beside = ["", ""]
    if row.peer is not None:
        beside = [figure(row.peer, row.unit), "" if math.isnan(row.ratio) else f"{row.ratio:.2f}"]
    cells = [row.title, figure(row.weft, row.unit), *beside, verdict]
    return "| " + " | ".join(cells) + " |"


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("--build", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--rounds", type=int, default=7, help="runs of each tracer (7)")
    parser.add_argument("measures", nargs="*", help=f"some of: {', '.join(MEASURES)}")
    arguments = parser.parse_args()
    for name in set(arguments.measures) - set(MEASURES):
        parser.error(f"'{name}' is not a measure")

    build = arguments.build.resolve()
    with contextlib.ExitStack() as stack:
        # The traces go beside the build, since /tmp may be no disk.
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=build)))
        rundir = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/dev/shm")))
        weft = stack.enter_context(contextlib.closing(Weft(build, scratch, rundir)))
        peer = stack.enter_context(contextlib.closing(Lttng(build, scratch)))
        bench = Bench(build, weft, peer, arguments.rounds)
        for peer_name, table in TABLES:
            names = [name for name in arguments.measures or table if name in table]
            if names and table is NEED_ROOT and os.geteuid() != 0:
                print("The kernel's measures need root.")
            elif names:
                print(f"\n| | Weft | {peer_name} | Weft is better by | Target |")
                print("| --- | ---: | ---: | ---: | --- |")
                for row in (row for name in names for row in table[name](bench)):
                    print(format_row(row), flush=True)
            peer.close()


if __name__ == "__main__":
    main()
