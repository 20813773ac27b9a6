"""What happens between a stop and a start is not known, and no reader may make it up."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness import Trace, wait_until
from session_steps import chunks

PAIR = "test:tick,test:tock"
STATES = "running", "waiting", "blocked"


def linger():
    """Gives a stretch of time that lies between what came before and what comes after."""
    begin = time.monotonic_ns()
    time.sleep(0.3)
    return begin, time.monotonic_ns()


class Stage:
    """A recording of a puppet named 'actor', which another one starts and stops."""

    def __init__(self, weft, program, *options, others=()):
        self.actor, self.operator = (weft.puppet(program("puppet")) for _ in range(2))
        self.actor("name actor")
        self.recorder = weft.start(
            *options, "-e", "test:*", "-p", ",".join(map(str, [self.actor.pid, self.operator.pid,
                                                               *others])),
            "--on", "test:tock", "-f", "n == 1", "--do", "start", "--do", "notify",
            "--on", "test:tock", "-f", "n == 0", "--do", "stop", "--do", "notify")
        self.switch(1)

    def switch(self, on):
        self.operator(f"tock {on}")
        assert f"n={on}" in self.recorder.process.stdout.readline()

    def act(self, line):
        """Returns once it is off its CPU again, in the next read."""
        self.actor(line)
        wait_until(lambda: Path(f"/proc/{self.actor.pid}/syscall").read_text() != "running\n")


def actor(result):
    [thread] = [thread for thread in result["threads"] if thread["thread"] == "actor"]
    return thread


def unknown(slow):
    assert sum(cause["duration_ns"] for cause in slow["causes"]) == slow["duration_ns"]
    return sum(cause["duration_ns"] for cause in slow["causes"]
               if (cause["state"], cause["syscall"]) == ("unknown", None))


@pytest.mark.parametrize("ending", [["start", "leave"], ["leave", "start"], ["leave"]],
                         ids=" ".join)
def test_a_pause_is_no_wait_and_spoils_none(host, program, ending):
    stage = Stage(host, program, "-k")
    stage.act("enter")
    asleep, stopping = linger()
    stage.switch(0)
    begin, end = linger()
    stage.act("pid")
    for step in ending:
        stage.switch(1) if step == "start" else stage.act(step)
    stage.act("pid")
    trace = stage.recorder.stop()

    [result] = host.json("report", trace.path)
    assert result["paused_ns"] >= end - begin
    assert any("was paused 2 times" in note for note in result["notes"])
    assert stopping - asleep <= actor(result)["blocked_ns"]
    assert sum(actor(result)[f"{state}_ns"] for state in STATES) <= (
        result["end_ns"] - result["begin_ns"] - (end - begin))
    for read in result["pairs"].get("syscall_read", {"slowest": []})["slowest"]:
        assert read["time_ns"] > end or read["time_ns"] + read["duration_ns"] < begin

    for call in host.json("view", trace.path, "-e", "syscall:*", "-f", "duration > 0"):
        assert call["time_ns"] < begin or call["time_ns"] - call["fields"]["duration"] > end

    [slow] = [slow for slow in result["slowest"] if slow["name"] != "syscall_read"]
    assert [slow["duration_ns"]] == trace.values("test:work_exit", "duration")
    assert slow["incomplete"] and unknown(slow) >= end - begin
    assert slow["blocked_ns"] >= stopping - asleep

    [inside] = host.json("report", trace.path, "--end", end)
    assert stopping - asleep <= actor(inside)["blocked_ns"] <= begin - result["begin_ns"]


def test_time_counts_again_from_the_start(host, program):
    stage = Stage(host, program, "-k")
    stage.act("pid")
    stage.switch(0)
    stage.switch(1)
    begin, end = linger()
    stage.act("pid")
    [result] = host.json("report", stage.recorder.stop().path)
    assert actor(result)["blocked_ns"] >= end - begin


def test_a_pause_has_no_off_cpu_weight(host, program):
    stage = Stage(host, program, "-e", "kernel:sched_switch", "--stack")
    stage.act("pid")
    stage.switch(0)
    begin, end = linger()
    stage.switch(1)
    stage.act("pid")
    trace = stage.recorder.stop()
    done = host.run("export", "--to", "folded", "--weight", "off-cpu", "-p", stage.actor.pid,
                    trace.path)
    weight = sum(int(line.split()[-1]) for line in done.stdout.splitlines())
    switches = trace.events("sched_switch")
    [result] = host.json("report", trace.path)
    assert weight <= result["end_ns"] - switches[0].time - (end - begin)
    assert "whose end is not in the trace" in done.stderr


def test_perfetto_shows_a_pause_with_nobody_on_a_cpu(host, program, perfetto):
    spinner = host.spawn("sh", "-c", "while :; do :; done")
    stage = Stage(host, program, "-k", others=[spinner.pid])
    # So that it tends to have its CPU at both ends.
    cpus = os.sched_getaffinity(0)
    os.sched_setaffinity(spinner.pid, {max(cpus)})
    for pid in stage.operator.pid, stage.recorder.process.pid:
        os.sched_setaffinity(pid, {min(cpus)})
    linger()
    stage.switch(0)
    begin, end = linger()
    stage.switch(1)
    linger()
    [[(start, duration)], running, states] = perfetto(
        host, stage.recorder.stop().path,
        "select ts, dur from slice where name = 'weft:paused' order by ts desc limit 1",
        "select ts from sched join thread using (utid) "
        f"where tid and ts < {end} and (ts + dur > {begin} or dur < 0)",
        "select distinct state from thread_state join thread using (utid) "
        f"where tid in ({spinner.pid}, {stage.operator.pid}) and ts < {end} "
        f"and (ts + dur > {begin} or dur < 0)")
    assert start < begin and end < start + duration and running == [] and states == [("I",)]


def test_perfetto_runs_no_task_on_to_a_pause(host, program, perfetto):
    spinner = host.spawn("sh", "-c", "while :; do :; done")
    stage = Stage(host, program, "-k", others=[spinner.pid])
    for pid in spinner.pid, stage.actor.pid:
        os.sched_setaffinity(pid, {max(os.sched_getaffinity(0))})
    linger()
    # The export has the switch to the spinner, but not the one from it.
    stage.act("pid")
    spinner.send_signal(signal.SIGSTOP)
    os.waitpid(spinner.pid, os.WUNTRACED)
    end = linger()[1]
    stage.switch(0)
    stage.switch(1)
    stage.act("pid")
    assert [[]] == perfetto(
        host, stage.recorder.stop().path, "select ts from sched join thread using (utid) "
        f"where tid = {spinner.pid} and ts + dur > {end}", options=["-p", stage.actor.pid])


def test_one_recordings_pause_is_not_anothers(host, program):
    puppet = host.puppet(program("puppet"))
    steady = host.start("-k", "-e", "test:*", "-p", puppet.pid)
    stage = Stage(host, program)
    puppet("tick 1")
    stage.switch(0)
    linger()
    stage.switch(1)
    puppet("tock 2")
    paths = steady.stop().path, stage.recorder.stop().path
    [alone], [both] = (host.json("report", *chosen, "--pair", PAIR, "-p", puppet.pid)
                       for chosen in (paths[:1], paths))
    assert alone["paused_ns"] == 0 < both["paused_ns"]
    assert both["pairs"] == alone["pairs"] and both["pairs"][PAIR]["count"] == 1
    assert both["threads"][0]["blocked_ns"] >= alone["threads"][0]["blocked_ns"] > 0


@pytest.mark.parametrize("mode, cut", [("", "list"), ("", "rotate"),
                                       ("--snapshot", "snapshot record")])
def test_no_pair_is_made_across_a_sessions_stop(sessions, program, mode, cut):
    puppet = sessions.puppet(program("puppet"))
    sessions.do(f"create s -o out {mode}", "enable-event -u 'test:*'",
                "add-context -u -t vpid -t vtid", "start")
    puppet("tick 1")
    sessions.do("stop", cut)
    begin, end = linger()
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


def test_a_last_stop_is_no_pause(sessions, program):
    puppet = sessions.puppet(program("puppet"))
    for name in "a", "b":
        sessions.do(f"create s -o {name}", "enable-event -u 'test:*'", "start")
        puppet("tick 1")
        sessions.do("stop", "destroy")
    [result] = sessions.json("report", "a", "b")
    assert (result["events"], result["paused_ns"]) == ({"test:tick": 2}, 0)


def test_lines_that_overlap_count_once_and_bad_ones_not_at_all(weft, program):
    trace = weft.record("--", program("slow"), "nest")
    first = trace.all[0].time
    lines = [f"{first + begin} {first + end}"
             for begin, end in [(50, 70), (10, 20), (10, 30), (15, 18), (90, 80), (100, 200)]]
    (trace.path / "weft/pauses").write_text("\n".join(["what", "", *lines]))
    assert weft.json("report", trace.path)[0]["paused_ns"] == 40


@pytest.mark.parametrize("rotation", [[], ["rotate"]])
def test_an_exit_after_the_last_rotation_is_kept(sessions, program, rotation):
    puppet = sessions.puppet(program("puppet"))
    sessions.do("create s -o out", "enable-event -u 'test:*'", "start")
    puppet("enter")
    sessions.do("stop", "rotate")
    puppet("leave")
    sessions.do(*rotation, "destroy")
    assert [Trace(chunk).names() for chunk in chunks(sessions)] == [
        ["test:work_entry"], ["test:work_exit"]]
