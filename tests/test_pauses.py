"""What happens between a stop and a start is not known, and no reader may make it up."""

import time

import pytest

from harness import Trace

PAIR = "test:tick,test:tock"


def sleep_in_pause():
    """Gives a stretch of time that lies inside it."""
    begin = time.monotonic_ns()
    time.sleep(0.3)
    return begin, time.monotonic_ns()


def record_around_a_pause(weft, program, *options):
    """A span lasts through it, and its thread is in a read at either end, but not the same one."""
    puppet = weft.puppet(program("puppet"))
    recorder = weft.start(
        *options, "-e", "test:*", "-p", puppet.pid,
        "--on", "test:tock", "-f", "n == 1", "--do", "start", "--do", "notify",
        "--on", "test:tock", "-f", "n == 0", "--do", "stop", "--do", "notify")

    def switch(on):
        puppet(f"tock {on}")
        assert f"n={on}" in recorder.process.stdout.readline()

    switch(1)
    puppet("enter")
    switch(0)
    pause = sleep_in_pause()
    switch(1)
    puppet("leave")
    return recorder.stop(), pause


def test_a_pause_is_no_wait(host, program):
    trace, (begin, end) = record_around_a_pause(host, program, "-k")
    [result] = host.json("report", trace.path)
    assert result["paused_ns"] >= end - begin
    assert any("was paused 2 times" in note for note in result["notes"])
    [thread] = [thread for thread in result["threads"] if thread["thread"] == "puppet"]
    spent = sum(thread[f"{state}_ns"] for state in ("running", "waiting", "blocked"))
    assert 0 < spent <= result["end_ns"] - result["begin_ns"] - (end - begin)
    for read in result["pairs"]["syscall_read"]["slowest"]:
        assert read["time_ns"] > end or read["time_ns"] + read["duration_ns"] < begin

    [slow] = result["slowest"]
    assert [slow["duration_ns"]] == trace.values("test:work_exit", "duration")
    assert slow["incomplete"]
    assert sum(cause["duration_ns"] for cause in slow["causes"]) == slow["duration_ns"]
    assert end - begin <= sum(cause["duration_ns"] for cause in slow["causes"]
                              if (cause["state"], cause["syscall"]) == ("unknown", None))

    [inside] = host.json("report", trace.path, "--begin", result["begin_ns"], "--end", end)
    [thread] = [thread for thread in inside["threads"] if thread["thread"] == "puppet"]
    assert thread["blocked_ns"] + thread["waiting_ns"] + thread["running_ns"] <= (
        begin - result["begin_ns"])


def test_a_pause_has_no_off_cpu_weight(host, program):
    trace, (begin, end) = record_around_a_pause(host, program, "-e", "kernel:sched_switch",
                                                "--stack")
    done = host.run("export", "--to", "folded", "--weight", "off-cpu", trace.path)
    weight = sum(int(line.split()[-1]) for line in done.stdout.splitlines())
    switches = trace.events("sched_switch")
    assert weight <= switches[-1].time - switches[0].time - (end - begin)
    assert "whose end is not in the trace" in done.stderr


def test_perfetto_shows_a_pause(weft, program, perfetto):
    trace, (begin, end) = record_around_a_pause(weft, program)
    [[(start, duration)]] = perfetto(
        weft, trace.path, "select ts, dur from slice where name = 'weft:paused'")
    entry, leaving = trace.events("test:work_entry")[0], trace.events("test:work_exit")[0]
    assert entry.time < start < begin and end < start + duration < leaving.time


@pytest.mark.parametrize("mode, cut", [("", "list"), ("", "rotate"),
                                       ("--snapshot", "snapshot record")])
def test_no_pair_is_made_across_a_sessions_stop(sessions, program, mode, cut):
    puppet = sessions.puppet(program("puppet"))
    sessions.do(f"create s -o out {mode}", "enable-event -u 'test:*'",
                "add-context -u -t vpid -t vtid", "start")
    puppet("tick 1")
    sessions.do("stop", cut)
    begin, end = sleep_in_pause()
    sessions.do("start")
    for line in "tock 0", "tick 1", "tock 1":
        puppet(line)
    sessions.do(cut, cut if mode else "list", "destroy")
    trace = Trace(sessions.folder / "out")
    tick, tock = trace.events("test:tick")[-1], trace.events("test:tock")[-1]
    [result] = sessions.json("report", trace.path, "--pair", PAIR)
    assert (result["pairs"][PAIR]["count"], result["pairs"][PAIR]["max_ns"]) == (
        1, tock.time - tick.time)
    assert result["unmatched"][PAIR]["across_losses"] == 1
    assert end - begin <= result["paused_ns"] < result["end_ns"] - result["begin_ns"]
    assert any("was paused 1 time," in note for note in result["notes"])
