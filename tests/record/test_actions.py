"""Every source against every action."""

import shutil
from collections import Counter

import pytest

FIRST = 100000
# The program's kind, the selector, the field with its number, and the events that a hit gives.
SOURCES = {
    "event": ("item", "test:item", "n", ["test:item"]),
    "span": ("job", "test:job", "n", ["test:job_entry", "test:job_exit"]),
    "tracepoint": ("signal", "kernel:signal_generate", "errno", ["signal_generate"]),
    "syscall": ("seek", "syscall:lseek", "offset", ["syscall_entry_lseek", "syscall_exit_lseek"]),
    "kprobe": ("read", "kprobe:vfs_read", "count", ["vfs_read"]),
    "kretprobe": ("read", "kretprobe:vfs_read", "count", ["vfs_read_entry", "vfs_read_exit"]),
    "uprobe": ("call", "uprobe:./sources:twice", "n", ["twice"]),
    "uretprobe": ("call", "uretprobe:./sources:twice", "n", ["twice_entry", "twice_exit"]),
    "usdt": ("marker", "usdt:./sources:sources:step", "arg1", ["sources:step"]),
}


def check_source(weft, program, source):
    kind, selector, field, names = SOURCES[source]
    shutil.copy(program("sources"), weft.folder)
    rule = ["-e", selector, "-f", f"{field} >= {FIRST} && {field} % 3 == 0"]
    command = ["--", "./sources", kind, 2, 2, 30]
    numbers = [n for n in range(FIRST, FIRST + 30) if n % 3 == 0] * 4

    trace = weft.record(*rule, *command)
    recorded = [name for name in trace.names() if not name.startswith("lttng_statedump")]
    assert Counter(recorded) == dict.fromkeys(names, len(numbers))
    assert sorted(trace.values(names[0], field)) == sorted(numbers)

    rows = weft.rows("stat", *rule, "--by", f"{field} % 2", "--sum", field, *command)
    assert {(row["name"], *row["key"].values()): (row["count"], row["sum"]) for row in rows} == {
        (name, odd): (len(some), sum(some)) for name in names for odd in (0, 1)
        for some in [[n for n in numbers if n % 2 == odd]]}

    lines = weft.rows("watch", *rule, "--capture", f"{field} + 1", *command)
    assert Counter((line["name"], line["captures"][0]["value"]) for line in lines) == Counter(
        (name, n + 1) for name in names for n in numbers)


@pytest.mark.parametrize("source", [name for name in SOURCES if not name.endswith("kprobe")
                                    and name != "kretprobe"])
def test_a_source_is_recorded_counted_and_notified_of(host, program, source):
    check_source(host, program, source)


@pytest.mark.parametrize("source", ["kprobe", "kretprobe", "tracepoint", "syscall", "uretprobe"])
def test_so_it_is_on_other_kernels(guest, program, source):
    check_source(guest, program, source)
