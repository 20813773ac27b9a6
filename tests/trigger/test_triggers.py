"""Triggers, the flight recorder and the bounds of a recording."""

import json
import re
import signal
from collections import defaultdict
from pathlib import Path

import pytest

from harness import Trace, wait_until

ROOT = Path(__file__).resolve().parents[2]


def record(weft, *arguments, **options):
    """Gives each part as a trace, and the process."""
    path = weft.new_trace()
    result = weft.run("record", "-o", path, *arguments, **options)
    return [Trace(part) for part in sorted(path.iterdir())], result


def size_of(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def test_the_example_in_the_docs(host, pkg_config):
    host.execute("gcc", ROOT / "examples/shop.c", *pkg_config("--cflags", "--libs"), "-o", "shop")
    [line] = re.findall(r"^\$ sudo (weft record --snapshot -k .*\\\n.*)$",
                        (ROOT / "docs/reference/triggers.md").read_text(), re.MULTILINE)
    result = host.script(line)
    assert re.search(r"shop:checkout_exit.* id=3\n", result.stdout)
    first = Trace(min(host.folder.glob("weft-*/snapshot-*")))
    assert max(first.values("shop:checkout_exit", "duration")) > 50e6
    assert {"sched_switch", "syscall_entry_clock_nanosleep"} <= set(first.names())


def test_nothing_is_written_until_it_is_asked_for(weft, program):
    puppet = weft.puppet(program("puppet"))
    recorder = weft.start("--snapshot", "--buffer-size", "64k", "-p", puppet.pid)
    puppet("pin 0")
    puppet("tick 100000")
    assert size_of(recorder.path) == 0
    recorder.process.send_signal(signal.SIGUSR2)
    assert "wrote" in recorder.process.stderr.readline()
    puppet("tick 5")
    puppet.end()
    recorder.finish()
    for part, end in zip(sorted(recorder.path.iterdir()), [100000, 100005], strict=True):
        ticks = Trace(part).ticks()
        assert len(ticks) > 1000 and ticks == [*range(end - len(ticks), end)]


def check_streams(trace, name, field):
    """The writers are pinned, so within a snapshot each one's numbers follow on."""
    numbers = defaultdict(list)
    for event in trace.events(name):
        numbers[event.tid].append(event[field])
    assert numbers and trace.lost == 0
    for run in numbers.values():
        assert run == [*range(run[0], run[0] + len(run))]


def snapshots_under_load(weft, load, *arguments):
    pinned = [f"taskset -c {cpu} {load} &" for cpu in (0, 1)]
    recorder = weft.start("--snapshot", *arguments, "--", "sh", "-c",
                          f"trap 'kill $a $b' TERM; {pinned[0]} a=$!; {pinned[1]} b=$!; "
                          "sleep 0.3; echo; wait; wait")
    recorder.process.stdout.readline()
    for _ in range(8):
        recorder.process.send_signal(signal.SIGUSR2)
        assert "wrote" in recorder.process.stderr.readline()
    recorder.process.terminate()
    recorder.process.communicate()
    return [Trace(part) for part in sorted(recorder.path.iterdir())[:8]]


def test_snapshots_under_full_load_are_whole(weft, program, either_ring):
    for trace in snapshots_under_load(weft, f"{program('stress')} threads 2 4000000000",
                                      "--buffer-size", "128k"):
        check_streams(trace, "test:step", "n")
        for writer, n, fill in trace.values("test:step", "writer", "n", "fill"):
            assert fill == chr(ord("a") + (writer + n) % 26) * (n % 40 if n % 50 else 500)


def test_so_are_the_kernels(host, sources):
    for trace in snapshots_under_load(host, f"{sources} seek 1 2 4000000000", "-e", "syscall:lseek",
                                      "-f", "offset >= 100000", "--buffer-size", "128k"):
        check_streams(trace, "syscall_entry_lseek", "offset")


def test_a_kernel_snapshot_has_the_newest(anywhere, sources):
    [trace], _ = record(anywhere, "--snapshot", "--buffer-size", "64k", "-e", "syscall:lseek", "--",
                        "taskset", "-c", 0, sources, "seek", 1, 1, 20000)
    check_streams(trace, "syscall_entry_lseek", "offset")
    assert trace.values("syscall_entry_lseek", "offset")[-1] == 119999


def test_a_crash_is_saved(weft, sources):
    [trace], _ = record(weft, "--snapshot", "--", sources, "item", 1, 1, 10, "crash", status=134)
    assert len(trace.events("test:item")) == 10


def test_after_shows_both_sides(weft, sources):
    (first, last), _ = record(weft, "--snapshot", "--on", "test:item", "-f", "n == 1", "--do",
                              "snapshot", "--after", "1s", "--", sources, "item", 1, 1, 0,
                              0, 0, 20000, 3000000)
    assert first.values("test:item", "n") == [0, 1, 2]
    assert last.values("test:item", "n") == [0, 1, 2, 3]


def test_start_and_stop(weft, sources):
    trace = weft.record("-e", "test:item", "--on", "test:job_entry", "-f", "n == 1", "--do",
                        "start", "--on", "test:job_entry", "-f", "n == 3", "--do", "stop", "--",
                        sources, "item", 1, 1, 5, 0, 700000, 0, 700000, 0)
    assert trace.values("test:item", "n") == [1, 2]


def test_rotation_loses_and_repeats_nothing(host, sources):
    parts, _ = record(host, "-e", "test:item", "-e", "syscall:clock_nanosleep", "--on", "test:item",
                      "--rate-policy", "every:10", "--do", "rotate", "--", sources, "item", 1, 1, 0,
                      *[10000] * 35)
    assert len(parts) > 1
    assert [n for part in parts for n in part.values("test:item", "n")] == [*range(35)]
    assert sum(len(part.events("syscall_exit_clock_nanosleep")) for part in parts) == 35


def test_max_size_keeps_the_newest(weft, sources):
    parts, result = record(weft, "--max-size", "1M", "--block", "--", "taskset", "-c", 0, sources,
                           "item", 1, 1, 200000)
    assert 500000 < size_of(parts[0].path.parent) <= 1 << 20 and "deleted" in result.stderr
    numbers = [n for part in parts for n in part.values("test:item", "n")]
    assert numbers == [*range(300000 - len(numbers), 300000)]


def test_max_size_bounds_snapshots(weft, sources):
    parts, _ = record(weft, "--snapshot", "--max-size", "1M", "--on", "test:job_entry", "--do",
                      "snapshot", "--", sources, "item", 1, 1, 200000, 200000, 200000)
    assert size_of(parts[0].path.parent) <= 1 << 20
    assert parts[-1].values("test:item", "n")[-1] == 1


def test_a_full_trace_buffer_drops_no_notification(weft, sources):
    trace = weft.record("--buffer-size", "4k", "--on", "test:item", "-f", "n % 1000 == 0", "--json",
                        "--capture", "n", "--", sources, "item", 1, 1, 200000)
    assert trace.lost
    assert [json.loads(line)["captures"][0]["value"] for line in trace.stdout.splitlines()] == [
        *range(100000, 300000, 1000)]


def test_a_program_gets_json_and_holds_up_nothing(weft, sources):
    hook = weft.folder / "hook; $(touch wrong)"
    hook.write_text("#!/bin/sh\nexec >/dev/null 2>&1\ncat >>got\n"
                    "until [ -e go ] || [ ! -e got ]; do sleep 0.1; done\n")
    hook.chmod(0o755)
    trace = weft.record("--on", "test:item", "--capture", "word", "--do", f"exec:{hook}", "--do",
                        "notify", "--", sources, "item", 1, 1, 3)
    got = weft.folder / "got"
    try:
        wait_until(lambda: got.exists() and got.read_text().count("\n") == 3)
    finally:
        (weft.folder / "go").touch()
    assert {json.loads(line)["captures"][0]["value"] for line in got.read_text().splitlines()} == {
        "tea", "coffee", '\x1b[2J"cocoa"\n'}
    assert len(trace.stdout.splitlines()) == 3 and not (weft.folder / "wrong").exists()


@pytest.mark.parametrize("arguments, complaint", [
    ("--on a:b --do notfy", "'notfy'"),
    ("--on a:b --rate-policy seldom", "'seldom'"),
    ("--on a:b --rate-policy every:0", "every:0"),
    ("--on a:b --do snapshot", "needs --snapshot"),
    ("--on a:b --do exec:/no/such", "/no/such"),
    ("--do notify", "--on"),
    ("--snapshot --block", "--block"),
    ("--max-size 1k", "at least 1M"),
])
def test_mistakes_are_named(weft, arguments, complaint):
    assert complaint in weft.run("record", *arguments.split(), "--", "true", status=125).stderr
    assert not [*weft.folder.iterdir()]


def test_an_unread_notification_holds_up_nothing(weft, sources):
    recorder = weft.start("-e", "test:item", "--buffer-size", "64k", "--block", "--on", "test:item",
                          "-f", "n % 10 == 0", "--", "sh", "-c",
                          f"{sources} item 1 1 50000; touch done")
    wait_until((weft.folder / "done").exists)
    trace = recorder.wait()
    assert len(trace.all) == 50000 and len(trace.stdout.splitlines()) == 5000


def test_a_program_gets_the_snapshot_of_a_command_that_has_ended(weft, sources):
    hook = weft.folder / "hook"
    hook.write_text("#!/bin/sh\ncat\n")
    hook.chmod(0o755)
    _, result = record(weft, "--snapshot", "--on", "test:item", "-f", "n == 100009", "--do",
                       "snapshot", "--do", "exec:./hook", "--after", "1h", "--", sources, "item", 1,
                       1, 10)
    assert len(Trace(json.loads(result.stdout)["trace"]).all) == 10


def test_small_chunks_count_by_their_blocks(weft, sources):
    parts, _ = record(weft, "--max-size", "1M", "--on", "test:item", "--do", "rotate", "--",
                      sources, "item", 1, 1, 0, *[5000] * 100)
    assert int(weft.execute("du", "-sk", parts[0].path.parent).stdout.split()[0]) <= 1024
