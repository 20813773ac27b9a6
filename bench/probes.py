"""The measurements of user probes. They are on a program that only this run executes."""

import statistics
from typing import Callable, Iterator

from kernel import PRIVATELY, READY, Tracing, added_costs, counted, seconds, weft, weft_command
from measures import Bench, Row

BURST = 10_000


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


def calls(bench: Bench) -> Iterator[Row]:
    for function, title in ("leaf", "a call's entry and return"), ("branch", "the same, by `ret`"):
        own, peer = added_costs(bench, function, [
            weft(bench, f"uretprobe:{program(bench)}:{function}", 2), bpftrace(bench, function)
        ], "functions", BURST)
        yield Row(f"{title}, beside bpftrace counting them", "ns", own, peer, target=1 / 1.1)


def probed_bystanders(bench: Bench) -> Iterator[Row]:
    rule = ["-e", f"uretprobe:{program(bench)}:leaf"]
    [own] = added_costs(bench, "leaf", [
        counted(lambda _: weft_command(bench, *rule, "--", *READY), bench, "", 0)
    ], "functions", BURST)
    yield Row("outside a COMMAND's scope, added to that call", "ns", own, None)


def many_probes(bench: Bench) -> Iterator[Row]:
    probes = f"uprobe:{program(bench)}:many*"
    own = statistics.median(seconds(bench, weft_command(bench, "-e", probes, "--", "/bin/true"))
                            for _ in range(bench.rounds))
    peer = seconds(bench, bpftrace_command(probes + "{ @ = count(); }", "/bin/true"))
    yield Row("1,000 probes, start to end, beside bpftrace", "s", own, peer, target=5)


MEASURES: dict[str, Callable[[Bench], Iterator[Row]]] = {
    measure.__name__: measure for measure in (calls, probed_bystanders, many_probes)
}
