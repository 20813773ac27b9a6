"""The measurements of programs that were built for LTTng-UST, and of --preload."""

import shutil
import statistics
from dataclasses import replace
from typing import Callable, Iterator

import measures
from counting import command
from measures import BURST, Bench, Row
from tracers import Load, Setup, Weft


class StandIns(Weft):
    """Traces the very program that LTTng does."""

    def load(self) -> Load:
        return Load(self.build / "bench/load-lttng",
                    {**self.environment, "LD_LIBRARY_PATH": str(self.build / "compat")})


def stand_ins(bench: Bench) -> Iterator[Row]:
    weft = StandIns(bench.build, bench.weft.trace.parent, bench.weft.rundir)
    bench = replace(bench, weft=weft)
    try:
        for step, title in [("numbers", "two integers"), ("string", "integer and string")]:
            cost, _ = bench.alternate(measures.traced_bursts(Setup(), step))
            yield Row(f"LTTng's program on the stand-ins, {title}", "ns", *cost, target=2)
        yield from (replace(row, title="the same, disabled") for row in measures.disabled(bench))
    finally:
        weft.close()


def functions(bench: Bench) -> Iterator[Row]:
    program, trace = str(bench.build / "bench/instrumented"), str(bench.weft.trace)

    def cost(pause: float, *tracer: str) -> float:
        each = measures.command_cost(bench, [*tracer, program], f"calls {BURST // 2}", pause)
        shutil.rmtree(trace)
        return each

    weft = command(bench, "record", "-o", trace, "--preload", "functions", "--clock", "fast",
                   "--block")
    for title, pause, size, target in [
            ("a call under `--preload functions --clock fast`, beside `uftrace record`",
             0.1, "64M", 2),
            ("the same with no pause and default buffers, waiting for the disk", 0, "16M", None)]:
        rounds = [(cost(pause, *weft, "--buffer-size", size, "--"),
                   cost(pause, "uftrace", "record", "-d", trace)) for _ in range(bench.rounds)]
        own, peer = (statistics.median(each) for each in zip(*rounds))
        yield Row(title, "ns", own, peer, target)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure for measure in (stand_ins, functions)
}
