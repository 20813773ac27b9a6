"""The measurements of background sessions, beside LTTng's daemons."""

import json
import shutil
import statistics
import subprocess
import time
from typing import Callable, Iterator

from measures import Bench, Row, cpu_seconds, private_mib
from tracers import Tracer

IDLE_SECONDS = 5


def order(bench: Bench, tracer: Tracer, *words: str) -> str:
    if tracer is bench.peer:
        return bench.peer.run(*words).stdout
    return subprocess.run([bench.build / "src/weft", *words], env=tracer.environment, check=True,
                          capture_output=True, text=True).stdout


def begin(bench: Bench, tracer: Tracer) -> None:
    order(bench, tracer, "create", "bench", "--output", str(bench.weft.trace))
    order(bench, tracer, "enable-event", "-u", "bench:*")
    order(bench, tracer, "start")


def end(bench: Bench, tracer: Tracer) -> None:
    order(bench, tracer, "stop")
    order(bench, tracer, "destroy")


def session_commands(bench: Bench) -> Iterator[Row]:
    def run(tracer: Tracer) -> list[float]:
        with tracer.load() as load:
            load.ask("numbers", 1)
            times = []
            for _ in range(5):
                start = time.monotonic()
                begin(bench, tracer)
                load.ask("numbers", 1)
                end(bench, tracer)
                times.append(1e3 * (time.monotonic() - start))
                shutil.rmtree(bench.weft.trace)
        return [statistics.median(times)]

    yield Row("create, enable-event, start, stop and destroy", "ms", *bench.alternate(run)[0], 2)


def idle_session(bench: Bench) -> Iterator[Row]:
    def run(tracer: Tracer) -> list[float]:
        with tracer.load() as load:
            begin(bench, tracer)
            try:
                load.ask("numbers", 1)
                time.sleep(1)
                pids = (tracer.pids() if tracer is bench.peer else
                        [json.loads(order(bench, tracer, "list", "--json"))["pid"]])
                before = cpu_seconds(pids)
                time.sleep(IDLE_SECONDS)
                return [100 * (cpu_seconds(pids) - before) / IDLE_SECONDS, private_mib(pids)]
            finally:
                end(bench, tracer)
                shutil.rmtree(bench.weft.trace)

    cpu, memory = zip(run(bench.weft), run(bench.peer))
    yield Row("an idle session's CPU", "%", cpu[0], cpu[1])
    yield Row("the same, beside a limit of 0.5%", "%", cpu[0], 0.5, 1)
    yield Row("its memory", "MiB", memory[0], memory[1], 1)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure for measure in (session_commands, idle_session)
}
