"""The measurements of reading a trace, beside Babeltrace 2."""

import json
import shutil
import statistics
import subprocess
import time
from pathlib import Path
from typing import Callable, Iterator

from counting import command
from measures import Bench, Row

EVENTS = 20_000_000


def record(bench: Bench, trace: Path, events: int) -> int:
    """Gives how many events the trace has."""
    subprocess.run(command(bench, "record", "--strict", "--block", "-o", str(trace), "--",
                           str(bench.build / "bench/mixed"), str(events)),
                   env=bench.weft.environment, check=True, capture_output=True)
    report = subprocess.check_output(command(bench, "report", "--json", str(trace)))
    return int(sum(json.loads(report)["events"].values()))


def run(words: list[str]) -> tuple[float, float]:
    """Its seconds, and its peak memory in MiB."""
    start = time.monotonic()
    timed = subprocess.run(["/usr/bin/time", "-f", "%M", *words], check=True, text=True,
                           stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    return time.monotonic() - start, int(timed.stderr.split()[-1]) / 1024


def reading(bench: Bench) -> Iterator[Row]:
    large, small = bench.weft.trace / "large", bench.weft.trace / "small"
    bench.weft.trace.mkdir()
    events = record(bench, large, EVENTS)
    record(bench, small, EVENTS // 10)
    for name, sink, target in [("report", "sink.utils.counter", 10),
                               ("view", "sink.text.pretty", 8)]:
        rounds = [run(command(bench, name, str(large))) + run(command(bench, name, str(small)))
                  + run(["babeltrace2", str(large), "-c", sink])
                  for _ in range(min(bench.rounds, 3))]
        own, peak, _, small_peak, peer, _ = (statistics.median(each) for each in zip(*rounds))
        yield Row(f"`weft {name}`, beside `{sink}`", "M/s", events / own / 1e6,
                  events / peer / 1e6, target, more_is_better=True)
        yield Row("its peak memory, beside its own on a tenth", "MiB", peak, small_peak, 1 / 1.2)
    for form in "perfetto", "csv":
        output = "/dev/null" if form == "perfetto" else str(bench.weft.trace / form)
        seconds, _ = run(command(bench, "export", "--to", form, "-o", output, str(large)))
        yield Row(f"`weft export --to {form}`", "M/s", events / seconds / 1e6, None)
    shutil.rmtree(bench.weft.trace)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {"reading": reading}
