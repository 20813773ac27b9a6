"""Measures weft beside LTTng-UST, and prints a Markdown table."""

import argparse
import contextlib
import tempfile
from pathlib import Path

from measures import MEASURES, Bench, Row
from tracers import Lttng, Weft


def figure(value: float, unit: str) -> str:
    digits = 0 if value >= 100 else 1 if value >= 3 else 2
    return f"{value:,.{digits}f} {unit}"


def format_row(row: Row) -> str:
    verdict = ""
    if row.target:
        verdict = f"{row.target:.2g}, {'met' if row.ratio >= row.target else 'MISSED'}"
    cells = [row.title, figure(row.weft, row.unit), figure(row.peer, row.unit),
             f"{row.ratio:.2f}", verdict]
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
        print("| | Weft | LTTng-UST | Weft is better by | Target |")
        print("| --- | ---: | ---: | ---: | --- |")
        for name in arguments.measures or MEASURES:
            for row in MEASURES[name](bench):
                print(format_row(row), flush=True)


if __name__ == "__main__":
    main()
