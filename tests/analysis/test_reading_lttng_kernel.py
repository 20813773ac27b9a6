"""The readers' options on real LTTng kernel traces, whose events do not name their threads."""

import collections
import os
from pathlib import Path

import bt2
import pytest

SAMPLES = os.environ.get("WEFT_CTF_SAMPLES")
pytestmark = pytest.mark.skipif(not SAMPLES, reason="WEFT_CTF_SAMPLES is not set")
ONE_CPU, ROTATED, OLD = (Path(SAMPLES or "", name) for name in (
    "lttng-modules-2.10", "ctf-1/lttng-tracefile-rotation", "lttng-modules-2.5"))


def report(weft, *arguments):
    return weft.json("report", *arguments)[0]


def test_filters_on_pairs_and_threads(weft):
    futex = ONE_CPU, "-e", "syscall:futex"
    count = report(weft, ONE_CPU)["pairs"]["syscall_futex"]["count"]
    calls = weft.json("view", *futex, "-f", "duration > 0 && op >= 0")
    assert len(calls) == count == 450
    assert report(weft, *futex, "-f", "duration > 0")["pairs"]["syscall_futex"]["count"] == count

    name, count = collections.Counter(call["thread"] for call in calls).most_common(1)[0]
    condition = f"duration > 0 && $ctx.procname == '{name}'"
    assert len(weft.json("view", *futex, "-f", condition)) == count
    late = [call for call in calls if call["time_ns"] >= calls[200]["time_ns"]]
    assert [call["time_ns"] for call in late] == [call["time_ns"] for call in weft.json(
        "view", *futex, "-f", "duration > 0", "--begin", calls[200]["time_ns"])]


def test_events_belong_to_the_task_that_had_the_cpu(weft):
    running, expected = {}, collections.defaultdict(list)
    for message in bt2.TraceCollectionMessageIterator(str(ROTATED)):
        if isinstance(message, bt2._DiscardedPacketsMessageConst):
            running.pop(message.stream.name, None)
        if not isinstance(message, bt2._EventMessageConst):
            continue
        event = message.event
        if event.name == "sched_switch":
            running[event.stream.name] = int(event["next_tid"])
        elif event.name == "sched_process_exit":
            assert running[event.stream.name] == event["tid"]
            expected[int(event["tid"])].append(message.default_clock_snapshot.value)
    tid, times = next(iter(expected.items()))
    for options in ["-p", tid], ["-f", f"$ctx.vtid == {tid}"], ["-f", f"$ctx.tid == {tid}"]:
        lines = weft.json("view", ROTATED, "-e", "sched_process_exit", *options)
        assert [line["time_ns"] for line in lines if line["name"] != "weft:lost"] == times
    assert [row["vtid"] for row in report(weft, ROTATED, "-p", tid)["threads"]] == [tid]


def test_no_call_is_stuck_that_may_have_ended_on_a_missing_cpu(weft):
    result = report(weft, ONE_CPU)
    assert result["unmatched"]["syscall_futex"]["unended"] and result["unfinished"] == []


def test_no_call_joins_two_across_a_missing_cpu(weft):
    result = report(weft, ONE_CPU, "-e", "syscall:epoll_wait")
    # Each of Xorg's calls has a timeout of under a second.
    assert not [slow for slow in result["slowest"]
                if slow["thread"] == "Xorg" and slow["duration_ns"] > 1e9]
    filtered = report(weft, ONE_CPU, "-e", "syscall:epoll_wait", "-f", "duration > 0")
    assert [each["unmatched"]["syscall_epoll_wait"]["across_losses"] > 0
            for each in (result, filtered)] == [True, True]
    assert all(slow["incomplete"] for slow in result["slowest"] if slow["causes"])
    assert any("a CPU that has no events" in note for note in result["notes"])


@pytest.mark.parametrize("selector, names", [
    ("kmalloc", ["kmem_kmalloc"]), ("hrtimer_start", ["timer_hrtimer_start"]),
    ("cpu_idle", ["power_cpu_idle"]), ("softirq_entry", ["irq_softirq_entry"]),
    ("writeback:global_dirty_state", ["writeback_global_dirty_state"]),
    ("skb:consume_skb", ["skb_consume"]), ("start*,kernel:kfree", ["kmem_kfree"]),
])
def test_the_kernels_names_select_lttngs_events(weft, selector, names):
    assert list(report(weft, ONE_CPU, "-e", f"kernel:{selector}")["events"]) == names


def test_wake_ups_in_interrupts_name_no_task(weft):
    result = report(weft, ONE_CPU, "--slowest", 200)
    causes = [cause for slow in result["slowest"] for cause in slow["causes"] if cause["by"]
              and cause["state"] == "blocked"]
    assert "timer" in {cause.get("wake_source") for cause in causes}
    assert all(("[" in cause["by"]) == (cause.get("wake_source") in ("task", None))
               for cause in causes)


def test_perfetto_reads_an_old_kernels_states(weft, perfetto):
    (weft.folder / "old").symlink_to(OLD)
    [states] = perfetto(weft, weft.folder / "old", "select distinct end_state from sched")
    assert ("R+",) in states and ("W",) not in states
