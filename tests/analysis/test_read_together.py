"""Recordings that are read together do not spoil each other's figures."""

import re
from pathlib import Path

from harness import wait_until

STATES = "running_ns", "waiting_ns", "blocked_ns"


def report(weft, *arguments):
    return weft.json("report", *arguments)[0]


def times(result, puppet):
    [row] = [row for row in result["threads"] if row["vtid"] == puppet.pid]
    return [row[state] for state in STATES]


def record(weft, puppet, *options):
    recorder = weft.start(*options, "-p", puppet.pid)
    for line in "enter 1", "sleep 50", "leave":
        puppet(line)
    wait_until(lambda: Path(f"/proc/{puppet.pid}/syscall").read_text() != "running\n")
    return recorder


def test_the_time_between_recordings_is_in_no_state(host, program, perfetto):
    puppet, other = (host.puppet(program("pairing")) for _ in range(2))
    paths = [record(host, one, "-k").stop().path for one in (puppet, other, puppet)]
    first, middle, last = (report(host, path) for path in paths)
    whole = report(host, *paths)
    assert times(whole, puppet) == [*map(sum, zip(times(first, puppet), times(last, puppet)))]
    assert times(whole, other) == times(middle, other)
    assert [[]] == perfetto(
        host, paths[0], "select state from thread_state join thread using (utid) where "
        f"tid = {puppet.pid} and state in ('S', 'R', 'Running') and ts < {middle['begin_ns']} "
        f"and (ts + dur > {middle['end_ns']} or dur < 0)", options=paths[1:])


def test_no_filter_joins_halves_from_two_recordings(host, program):
    puppet = host.puppet(program("pairing"))
    paths = [record(host, puppet, "-e", "syscall:read").stop().path for _ in range(2)]

    def calls(*chosen):
        return [line["fields"] for line in host.json("view", *chosen, "-f", "duration > 0")]

    assert calls(*paths) == calls(paths[0]) + calls(paths[1])


def test_the_time_that_recordings_share_counts_once(host, program):
    puppet = host.puppet(program("pairing"))
    outer = record(host, puppet, "-k")
    inner = record(host, puppet, "-k").stop().path
    puppet("sleep 50")
    outer = outer.stop().path
    alone, both = report(host, outer), report(host, outer, inner)
    assert 0.99 * sum(times(alone, puppet)) <= sum(times(both, puppet)) <= (
        both["end_ns"] - both["begin_ns"])
    assert all(slow["blocked_ns"] <= slow["duration_ns"] for slow in both["slowest"])


def test_a_recording_explains_only_the_threads_that_it_follows(host, program):
    followed, other = (host.puppet(program("pairing")) for _ in range(2))
    kernel = host.start("-e", "kernel:sched_switch,sched_waking", "-p", followed.pid)
    paths = [record(host, one).stop().path for one in (followed, other)]
    result = report(host, kernel.stop().path, *paths)
    assert times(result, other) == [None] * 3
    blocked = {slow["vtid"]: slow["blocked_ns"] for slow in result["slowest"]}
    assert blocked[other.pid] is None and blocked[followed.pid] > 0


def test_another_boots_ids_are_other_threads(host, program):
    puppet = host.puppet(program("pairing"))
    paths = [record(host, puppet, "-k").stop().path for _ in range(2)]
    for metadata in paths[1].rglob("metadata"):
        metadata.write_text(re.sub(r'(name = "monotonic";\s+uuid = ")\w{8}', r"\g<1>00000000",
                                   metadata.read_text()))
    rows = [report(host, path)["threads"][0] for path in paths]
    assert sorted(report(host, *paths)["threads"], key=str) == sorted(rows, key=str)


def test_a_missing_chunk_is_in_no_state(host, program):
    puppet = host.puppet(program("pairing"))
    recorder = record(host, puppet, "-k", "--on", "test:done", "--do", "rotate")
    for count in 2, 3:
        puppet("sleep 20")
        puppet("done 0")
        wait_until(lambda: len(list(recorder.path.glob("chunk-*"))) == count)
    puppet("sleep 1")
    path = recorder.stop().path
    first, _, last = sorted(path.glob("chunk-*"))
    assert sum(times(report(host, first, last), puppet)) < sum(
        times(report(host, path), puppet)) - 2e7
