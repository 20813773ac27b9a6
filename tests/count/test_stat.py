"""Counting at the source."""

import os
import pty
import signal
from pathlib import Path

import pytest

from harness import wait_until

FIRST = 100000
WORDS = ["tea", "coffee", '\x1b[2J"cocoa"\n']


def counts(rows, name=None):
    return {tuple(row["key"].values()): row["count"] for row in rows if name in (None, row["name"])}


def test_counts_are_exact_with_more_writers_than_cpus(weft, sources, either_ring):
    writers = 3 * 4 * min(os.cpu_count(), 16)
    command = ["--", sources, "item", 3, writers // 3, 60000]
    assert counts(weft.rows("stat", *command)) == {(): writers * 60000}
    rows = weft.rows("stat", "--by", "n % 500", "--sum", "n", "--hist", "n", *command)
    assert counts(rows) == {(key,): writers * 120 for key in range(500)}
    assert sum(row["sum"] for row in rows) == writers * sum(range(FIRST, FIRST + 60000))
    assert all(sum(bin["count"] for bin in row["hist"]) == row["count"] for row in rows)


def test_so_they_are_in_the_kernel(host, sources):
    rows = host.rows("stat", "-e", "syscall:lseek", "--by", "offset % 500", "--sum", "offset",
                     "--hist", "offset", "--", sources, "seek", 3, 8, 20000)
    for name in "syscall_entry_lseek", "syscall_exit_lseek":
        assert counts(rows, name) == {(key,): 24 * 40 for key in range(500)}
    assert sum(row["sum"] for row in rows) == 2 * 24 * sum(range(FIRST, FIRST + 20000))
    assert all(sum(bin["count"] for bin in row["hist"]) == row["count"] for row in rows)


def test_a_signal_handler_counts_inside_a_count(weft, program, either_ring):
    result = weft.run("stat", "-o", "out", "--by", "n % 7", "--sum", "1", "--",
                      program("stress"), "signals", 1, 3000)
    totals = {}
    for name, _, count, _ in map(str.split, (weft.folder / "out").read_text().splitlines()[1:]):
        totals[name] = totals.get(name, 0) + int(count.replace(",", ""))
    assert [totals["test:step"], totals["test:signal"]] == [*map(int, result.stdout.split())]


def test_keys_are_strings_enums_floats_and_contexts(weft, sources):
    rows = weft.rows("stat", "--by", "word", "--by", "parity", "--by", "$ctx.procname", "--by",
                     "half * 0", "--sum", "half", "--", sources, "item", 1, 1, 60)
    for row in rows:
        row["key"]["parity"] = row["key"]["parity"]["label"]
    assert counts(rows) == {(word, parity, "sources", 0): 10
                            for word in WORDS for parity in ("even", "odd")}
    assert sum(row["sum"] for row in rows) == sum(range(FIRST, FIRST + 60)) / 2
    text = weft.run("stat", "--by", "word", "--", sources, "item", 1, 1, 60).stdout
    assert "\x1b" not in text and len(text.splitlines()) == 4


def test_string_keys_in_the_kernel(anywhere, sources):
    rows = anywhere.rows("stat", "-e", "syscall:faccessat", "--by", "filename", "--by",
                         "$ctx.procname", "--by", "ret", "--", sources, "look", 1, 2, 30)
    assert counts(rows, "syscall_exit_faccessat") == {(word, "sources", -9): 20 for word in WORDS}


@pytest.mark.parametrize("kind, rule, name", [
    ("item", ["--by", "n", "--sum", "n"], "test:item"),
    pytest.param("seek", ["-e", "syscall:lseek", "--by", "offset", "--sum", "offset"],
                 "syscall_entry_lseek", marks=pytest.mark.root),
])
def test_keys_past_the_limit_keep_the_totals(weft, sources, kind, rule, name):
    command = [*rule, "--max-keys", 50, "--", sources, kind, 2, 2, 5000]
    rows = [row for row in weft.rows("stat", *command) if row["name"] == name]
    assert 20 <= len(rows) <= 51 and [row.get("other") for row in rows].count(True) == 1
    assert sum(row["count"] for row in rows) == 20000
    assert sum(row["sum"] for row in rows) == 4 * sum(range(FIRST, FIRST + 5000))
    result = weft.run("stat", *command)
    assert "(other)" in result.stdout and "--max-keys" in result.stderr


@pytest.mark.parametrize("kind, selector, field", [
    ("item", "test:item", "n"),
    pytest.param("seek", "syscall:lseek", "offset", marks=pytest.mark.root),
])
@pytest.mark.parametrize("scale", [1, -7, 1 << 40])
def test_percentiles_are_good_to_a_tenth(weft, sources, kind, selector, field, scale):
    row, *_ = weft.rows("stat", "-e", selector, "--hist", f"({field} - {FIRST}) * {scale}", "--",
                        sources, kind, 1, 1, 10000)
    values = sorted(n * scale for n in range(10000))
    for percent in 50, 90, 99:
        assert row[f"p{percent}"] == pytest.approx(values[percent * 100], rel=0.1)
    for bin in row["hist"]:
        assert bin["count"] == sum(bin["from"] <= value < bin["to"] for value in values)


@pytest.mark.parametrize("scale", [1e-15, -1e-7, 1e9])
def test_so_are_those_of_floats(weft, sources, scale):
    [row] = weft.rows("stat", "--hist", f"(n - {FIRST}) * {scale:.20f}", "--", sources, "item", 1,
                      1, 1000)
    values = sorted(n * scale for n in range(1000))
    assert [row["p50"], row["p90"]] == pytest.approx([values[500], values[900]], rel=0.1, abs=0)


@pytest.mark.parametrize("selector, name", [
    ("test:job", "test:job_exit"),
    pytest.param("syscall:clock_nanosleep", "syscall_exit_clock_nanosleep", marks=pytest.mark.root),
])
def test_the_latency_of_a_pair(weft, sources, selector, name):
    command = ["-e", selector, "--hist", "duration", "--", sources, "job", 1, 1, 0, *[30000] * 3]
    [row] = [row for row in weft.rows("stat", *command) if row["hist"]]
    assert (row["name"], row["count"]) == (name, 3) and row["p50"] >= 27e6
    assert " ms " in (text := weft.run("stat", *command).stdout) and "####" in text


def test_a_sum_that_overflows_is_flagged(weft, sources):
    [row] = weft.rows("stat", "--sum", "0x7000000000000000", "--", sources, "item", 1, 1, 5)
    assert row["overflow"] is True and row["count"] == 5


@pytest.mark.parametrize("kind, selector", [
    ("item", "test:item"), pytest.param("seek", "syscall:lseek", marks=pytest.mark.root)])
def test_rows_follow_the_topology(weft, sources, kind, selector, either_ring):
    cpu = max(os.sched_getaffinity(0))
    core, socket = (int(Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/{name}").read_text())
                    for name in ("core_id", "physical_package_id"))
    for option, place in [("--per-cpu", {"cpu": cpu}), ("--per-socket", {"socket": socket}),
                          ("--per-core", {"core": core, "socket": socket})]:
        rows = weft.rows("stat", option, "-e", selector, "--", "taskset", "-c", cpu, sources, kind,
                         1, 2, 1000)
        busiest = max(rows, key=lambda row: row["count"])
        assert busiest["count"] >= 2000 and place.items() <= busiest.items()


def test_intervals_add_up(weft, sources):
    rows = weft.rows("stat", "-I", "20ms", "-e", "test:item", "--", sources, "item", 1, 1, 0,
                     *[10000] * 20)
    assert sum(row["count"] for row in rows) == 20 and len({row["time_ns"] for row in rows}) > 2


def test_a_terminal_is_redrawn_in_place(weft, sources):
    ours, theirs = pty.openpty()
    weft.spawn(weft.path, "stat", "-I", "20ms", "-e", "test:item", "--", sources, "item", 1, 1, 0,
               *[10000] * 20, stdout=theirs, env={"TERM": "xterm"}).wait()
    shown = os.read(ours, 1 << 16).decode()
    os.close(ours), os.close(theirs)
    assert "A\x1b[J" in shown.replace("\r", "") and shown.split()[-2:] == ["test:item", "20"]


def test_repeats_give_a_mean_and_a_spread(weft, sources):
    script = f"echo >>runs; exec {sources} item 1 1 $(($(wc -l <runs) * 10))"
    [row] = weft.rows("stat", "-r", 3, "--", "sh", "-c", script)
    assert (row["runs"], row["mean"], row["stddev"]) == (3, 20, 10)


def test_repeating_ends_at_ctrl_c(weft, sources):
    process = weft.spawn(weft.path, "stat", "-r", 0, "--", "sh", "-c",
                         f"echo >>runs; exec {sources} item 1 1 7")
    runs = weft.folder / "runs"
    wait_until(lambda: runs.exists() and len(runs.read_text()) > 4)
    process.send_signal(signal.SIGINT)
    stdout, _ = process.communicate()
    assert process.returncode == 0 and stdout.split()[-3:] == ["test:item", "7", "+-0.00%"]


def test_a_run_of_empty_bars_is_one_line(weft, sources):
    text = weft.run("stat", "--hist", f"(n - {FIRST + 1}) * 100", "--", sources, "item", 1, 1, 4)
    assert [line.split()[:4] for line in text.stdout.splitlines()[2:-1]] == [
        ["-128", "to", "-64", "1"], ["-64", "to", "0", "0"], ["0", "to", "1", "1"],
        ["1", "to", "64", "0"], ["64", "to", "128", "1"], ["128", "to", "256", "1"]]


@pytest.mark.parametrize("number, options", [(signal.SIGTERM, []), (signal.SIGINT, ["--json"])])
def test_a_signal_ends_a_long_printing(weft, sources, number, options):
    stat = weft.spawn(weft.path, "stat", "--by", "n", "--hist", "n", *options, "--", sources,
                      "item", 1, 1, 5000)
    assert stat.stdout.readline()
    stat.send_signal(number)
    assert stat.wait(30) == 128 + number
    assert "not all counts were printed" in stat.stderr.read()
    assert weft.buffers() == []


def test_a_signal_ends_the_long_printing_of_an_interval_and_the_command(weft, sources):
    stat = weft.spawn(weft.path, "stat", "--by", "n", "--hist", "n", "-I", "1s", "--", sources,
                      "item", 1, 1, 5000, 100_000_000)
    wait_until(lambda: any("test:item" in stat.stdout.readline() for _ in range(3)))
    stat.terminate()
    assert stat.wait(30) == 128 + signal.SIGTERM
    messages = stat.stderr.read()
    assert "not all counts were printed" in messages and "still running" not in messages


def test_a_signal_ends_the_printing_of_repeats_that_were_stopped_between_runs(weft, sources):
    # At the end of the duration, the command answers weft's SIGTERM with a signal for weft.
    script = f'trap "kill -INT $PPID; sleep 1; exit" TERM; {sources} item 1 1 5000; read x'
    stat = weft.spawn(weft.path, "stat", "--by", "n", "--hist", "n", "-r", 2, "-d", 3, "--",
                      "sh", "-c", script)
    assert stat.stdout.readline()
    wait_until(lambda: stat.terminate() or stat.poll() is not None)
    assert stat.returncode == 128 + signal.SIGTERM


def test_perf_events_join_the_table(host, sources):
    touch = "import mmap; mmap.mmap(-1, 5000 << 12).write(bytes(5000 << 12))"
    rows = host.rows("stat", "--counter", "page-faults,software/config=1/", "-e", "test:item", "--",
                     "sh", "-c", f"{sources} item 1 1 3; /usr/bin/python3 -Sc '{touch}'")
    found = {row["name"]: row["count"] for row in rows}
    assert found["test:item"] == 3 and found["page-faults"] > 5000
    assert found["software/config=1/"] > 0


def test_a_running_process_is_counted(weft, program):
    puppet = weft.puppet(program("puppet"))
    process = weft.spawn(weft.path, "stat", "-p", puppet.pid, "-e", "test:tick")
    assert "counting" in process.stderr.readline()
    puppet("tick 25")
    puppet.end()
    assert process.communicate()[0].split()[-2:] == ["test:tick", "25"]


@pytest.mark.parametrize("arguments, complaint", [
    (["--sum", "word"], "--sum: 'word' is a string"),
    (["--hist", "word"], "--hist: 'word' is a string"),
    (["--sum", "$ctx.procname"], "--sum: '$ctx.procname' is a string"),
    (["--by", "near"], "--by: 'near' is an array"),
    (["--by", "n +"], "--by: in 'n +', at column 4"),
    (["--max-keys", "0"], "--max-keys"),
    (["--counter", "page-falts"], "page-faults"),
    (["--per-cpu", "--per-core"], "only one"),
    (["-I", "1ms"], "10ms"),
])
def test_mistakes_are_named(weft, sources, arguments, complaint):
    assert complaint in weft.run("stat", *arguments, "--", sources, "item", 1, 1, 1,
                                 status=125).stderr


def test_a_key_that_a_span_cannot_keep_whole_is_counted_as_cut(weft, edges):
    result = weft.run("stat", "--by", "path", "--", edges, "jobs", 3)
    assert "3 cut" in result.stderr
    assert "cut" not in weft.run("stat", "--hist", "duration", "--", edges, "jobs", 3).stderr


def test_each_run_has_the_limits_that_weft_was_given(weft):
    result = weft.execute("prlimit", "--nofile=200:400", weft.path, "stat", "-r", 2, "--counter",
                          "task-clock", "--", "sh", "-c", "ulimit -n >>limits")
    assert (weft.folder / "limits").read_text() == "200\n200\n", result.stderr
