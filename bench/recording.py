"""What a whole recording costs, and how much load it holds. All events have vpid and vtid."""

import os
import statistics
import subprocess
import time
from dataclasses import replace
from typing import Callable, Iterator, Optional

from measures import Bench, Row, cpu_seconds
from tracers import Setup, Tracer

STEADY_RATE = 5_000_000
DEFAULTS = Setup(buffer_mib=None, contexts=True)


def whole(bench: Bench) -> Iterator[Row]:
    def run(tracer: Tracer) -> Optional[list[float]]:
        with tracer.load() as load:
            load.ask("numbers", 1)
            tracer.start(Setup(contexts=True), load)
            load.ask("steady", STEADY_RATE, STEADY_RATE)  # more than a lap of either buffer
            pids = tracer.pids()
            before = cpu_seconds(pids)
            [application] = load.ask("steady", 3 * STEADY_RATE, STEADY_RATE)
            recorder = (cpu_seconds(pids) - before) * 1e9 / (3 * STEADY_RATE)
            result = tracer.stop()
        if result.trace_bytes < 20 * (load.emitted - result.lost):
            raise RuntimeError(f"{tracer.name} did not record the events")
        return None if result.lost else [application + recorder, application, recorder]

    both, application, recorder = bench.alternate(run)
    yield Row("CPU of application and recorder, at 5 M events/s", "ns", *both, target=2.7)
    yield Row("the application's part", "ns", *application)
    yield Row("the recorder's part", "ns", *recorder, target=1)


def first_lap(bench: Bench) -> Iterator[Row]:
    def run(tracer: Tracer) -> Optional[list[float]]:
        with tracer.load() as load:
            load.ask("numbers", 1)
            tracer.start(DEFAULTS, load)
            cost = load.ask("numbers", 400_000)
            return None if tracer.stop().lost else cost

    yield Row("the first 400,000 events, default buffers", "ns", *bench.alternate(run)[0], target=3)


def flat_out(bench: Bench) -> Iterator[Row]:
    def runs_with(setup: Setup) -> Callable[[Tracer], Optional[list[float]]]:
        def run(tracer: Tracer) -> Optional[list[float]]:
            with tracer.load() as load:
                load.ask("numbers", 1)
                tracer.start(setup, load)
                [emitted] = load.ask("flat", 2000, 8)
                lost = tracer.stop().lost
            # The next run must not pay for writing or discarding this one's trace.
            os.sync()
            time.sleep(0.5)
            # LTTng now and then reports a count of losses that is near 2 ** 63.
            return None if lost > emitted else [100 * lost / emitted, (emitted - lost) / 2e6]

        return run

    cases: list[tuple[str, Optional[float], Setup]] = [("without root", None, DEFAULTS)]
    if os.geteuid() == 0:
        cases = [("as root", 1, DEFAULTS),
                 ("without root's priority", None, replace(DEFAULTS, may_raise_priority=False))]
    for title, limit, setup in cases:
        lost, recorded = bench.alternate(runs_with(setup))
        yield Row(f"lost by 8 flat-out writers, {title}", "%", *lost, limit=limit)
        yield Row("recorded meanwhile", "M/s", *recorded, more_is_better=True)


def workers(bench: Bench) -> Iterator[Row]:
    def drain_rate(count: int) -> float:
        return float(subprocess.check_output([bench.build / "bench/drain", str(count)]))

    rates = [(drain_rate(1), drain_rate(2)) for _ in range(bench.rounds)]
    one, two = (statistics.median(column) for column in zip(*rates))
    yield Row("draining full rings into memory: two workers, beside one", "M/s", two, one,
              target=1.7, more_is_better=True)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure for measure in (whole, first_lap, flat_out)
}
WORKER_MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {"workers": workers}
