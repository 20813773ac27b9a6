"""A pair that is still in progress when its recording ends, and those that only seem to be."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import Puppet, wait_until


def report(weft, *arguments):
    return weft.json("report", *arguments)[0]


def unfinished(result):
    return [slow for slow in result["slowest"] if slow["unfinished"]]


def linger(puppet):
    """Returns the two ends of a time in which the puppet is blocked, and writes no event."""
    wait_until(lambda: Path(f"/proc/{puppet.pid}/syscall").read_text() != "running\n")
    begin = time.monotonic_ns()
    time.sleep(0.2)
    return begin, time.monotonic_ns()


def stage(weft, path, lines, *options):
    """Records a puppet that obeys the lines, and is then idle until the recording ends."""
    puppet = weft.puppet(path)
    recorder = weft.start(*options, "-p", puppet.pid)
    for line in lines:
        puppet(line)
    begin, end = linger(puppet)
    return recorder.stop().path, begin, end


@pytest.fixture
def pairing(weft, program):
    """A copy, so that no other test's processes meet this one's probes."""
    return shutil.copy(program("pairing"), weft.folder)


def test_a_stuck_span_leads_the_report(host, pairing):
    trace, begin, end = stage(host, pairing, ["enter 1", "leave", "enter 2"], "-k")
    result = report(host, trace)
    slow = result["slowest"][0]
    assert slow["unfinished"] and slow["fields"].endswith("id=2") and slow["ret"] is None
    assert slow["time_ns"] + slow["duration_ns"] == result["end_ns"] >= end
    assert sum(cause["duration_ns"] for cause in slow["causes"]) == slow["duration_ns"]
    assert any((cause["state"], cause["syscall"]) == ("blocked", "read")
               and cause["duration_ns"] >= end - begin for cause in slow["causes"])
    assert result["threads"][0]["blocked_ns"] >= end - begin
    assert result["pairs"]["test:request"]["count"] == 1
    assert {row["name"] for row in result["unfinished"]} == {"test:request", "syscall_read"}
    host.run("report", trace, "--html", "page.html")
    for text in host.run("report", trace).stdout, (host.folder / "page.html").read_text():
        assert "id=2 (unfinished)" in text and "blocked in read" in text

    for condition, count in [("duration > 150ms", 1), ("duration > 150ms && id == 2", 1),
                             ("duration > 1000s", 0), ("ret == 0", 0), ("id == 1", 0)]:
        assert len(unfinished(report(host, trace, "-e", "test:*", "-f", condition))) == count


def test_perfetto_runs_to_the_end_of_the_recording(weft, pairing, perfetto):
    trace, begin, end = stage(weft, pairing, ["enter 2"])
    [[(duration, flag, so_far)], [(bound,)]] = perfetto(
        weft, trace, "select dur, extract_arg(arg_set_id, 'debug.unfinished'), extract_arg("
        "arg_set_id, 'debug.duration_so_far') from slice where name = 'test:request'",
        "select end_ts from trace_bounds")
    assert (duration, flag) == (-1, 1) and so_far >= end - begin and bound >= end


def test_off_cpu_stacks_run_to_the_end_of_the_recording(host, pairing):
    trace, begin, end = stage(host, pairing, ["await"], "-e", "kernel:sched_switch", "--stack")
    lines = host.run("export", "--to", "folded", "--weight", "off-cpu", trace).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in lines if "await_line" in line) >= end - begin


def test_a_stuck_span_weighs_its_duration_so_far(weft, pairing):
    trace, begin, end = stage(weft, pairing, ["enter 1", "leave", "enter 2"], "--stack")
    lines = weft.run("export", "--to", "folded", "--weight", "duration", trace).stdout.splitlines()
    assert sum(int(line.split()[-1]) for line in lines) == sum(
        slow["duration_ns"] for slow in report(weft, trace)["slowest"]) >= end - begin


def test_a_thread_that_never_wakes_is_blocked_throughout(host, pairing):
    puppet = host.puppet(pairing)
    linger(puppet)
    recorder = host.start("-k", "-p", puppet.pid)
    begin, end = linger(puppet)
    [thread] = report(host, recorder.stop().path)["threads"]
    assert thread["blocked_ns"] >= end - begin


def test_a_trace_in_which_nothing_woke_does_not_lack_wake_ups(host, pairing):
    trace, _, _ = stage(host, pairing, [], "-k")
    assert "Wake-ups are not in the trace" not in host.run("report", trace).stdout


def test_the_table_of_unfinished_pairs_begins_with_the_longest(host, pairing):
    trace, _, _ = stage(host, pairing, ["enter 1"], "-k")
    table = host.run("report", "--top", 1, trace).stdout.split("Unfinished")[1].split("\n\n")[0]
    assert "syscall_read" not in table and "and 1 more" in table


@pytest.mark.parametrize("line, selector, name", [
    ("await", "uretprobe:{}:await_line", "await_line"),
    ("sleep 100000", "syscall:clock_nanosleep", "syscall_clock_nanosleep")])
def test_a_first_call_that_never_returns(host, pairing, line, selector, name):
    puppet = host.puppet(pairing)
    recorder = host.start("-e", selector.format(pairing), "-p", puppet.pid)
    puppet.tell(line)
    wait_until(lambda: host.peek(recorder.path).count("_entry"))
    trace = recorder.stop().path
    for options in [], ["-f", "duration > 0"]:
        assert [slow["name"] for slow in unfinished(report(host, trace, *options))] == [name]


def test_a_chosen_pair_whose_end_never_occurred(weft, pairing):
    trace, begin, end = stage(weft, pairing, ["issue 1", "issue 2"])
    pair = "--pair", "test:issue,done"
    assert "has no event 'test:done'" in weft.run("report", trace, *pair).stderr
    for key, ids in ([], ["id=2"]), (["--key", "id"], ["id=1", "id=2"]):
        slowest = unfinished(report(weft, trace, *pair, *key))
        assert [slow["fields"].split()[0] for slow in slowest] == ids
        assert all(slow["duration_ns"] >= end - begin for slow in slowest)


@pytest.mark.parametrize("options", [[], pytest.param(["-k"], marks=pytest.mark.root)], ids=str)
def test_a_span_whose_thread_has_died_is_not_stuck(weft, pairing, options):
    trace, _, _ = stage(weft, pairing, ["thread enter 1", "enter 2"], *options)
    result = report(weft, trace)
    assert [slow["fields"].split()[-1] for slow in unfinished(result)] == ["id=2"]
    assert result["unmatched"]["test:request"]["unended"] == 2


@pytest.mark.parametrize("options", [[], pytest.param(["-k"], marks=pytest.mark.root)], ids=str)
def test_a_span_that_an_exec_has_left_is_not_stuck(weft, pairing, options):
    trace, _, _ = stage(weft, pairing, ["enter 1", "exec"], *options)
    assert "test:request" not in [row["name"] for row in report(weft, trace)["unfinished"]]


@pytest.mark.parametrize("options", [[], pytest.param(["-k"], marks=pytest.mark.root),
                                     ["--snapshot"]], ids=str)
@pytest.mark.parametrize("victim, number", [
    ("recorder", signal.SIGINT), ("recorder", signal.SIGTERM), ("command", signal.SIGKILL)])
def test_a_hang_that_a_signal_ends_is_unfinished(weft, pairing, options, victim, number):
    recorder = weft.spawn(weft.path, "record", "-o", "trace", *options, "--", pairing)
    puppet = Puppet(recorder)
    for line in "enter 1", "leave", "enter 2":
        puppet(line)
    begin, end = linger(puppet)
    os.kill(recorder.pid if victim == "recorder" else puppet.pid, number)
    assert recorder.wait() == 128 + number
    slow = report(weft, "trace")["slowest"][0]
    assert slow["unfinished"] and slow["fields"].endswith("id=2")
    assert slow["duration_ns"] >= end - begin
    assert "-k" not in options or slow["blocked_ns"] >= end - begin


@pytest.mark.parametrize("status", [0, 255])
def test_a_span_that_a_plain_exit_has_left_is_not_stuck(weft, pairing, status):
    trace = weft.record("--", "sh", "-c", f"{pairing}; exit {status}", input="enter 1\n",
                        status=status)
    assert report(weft, trace.path)["unfinished"] == []


def test_a_zombie_is_found_before_the_recording_ends(weft, pairing):
    recorder = weft.start("--", "sh", "-c", f"echo enter 1 | {pairing} & exec sleep 600")
    threads = recorder.path / "weft/threads"
    wait_until(lambda: threads.exists() and " ended" in threads.read_text())
    assert recorder.process.poll() is None


@pytest.mark.parametrize("lines, count", [(["name busy"], 1), (["exec", "tock 1"], 0),
                                          (["exec", "enter"], 1)], ids=str)
def test_a_new_name_is_told_from_a_new_program(weft, program, lines, count):
    trace, _, _ = stage(weft, program("puppet"), ["enter", *lines])
    result = report(weft, trace)
    assert (len(result["unfinished"]), result["maybe_unfinished"]) == (count, [])


def test_a_trace_that_shows_no_deaths_says_so(weft, pairing):
    trace, _, _ = stage(weft, pairing, ["enter 1"])
    assert "may_have_died" not in report(weft, trace)["slowest"][0]
    for metadata in trace.rglob("metadata"):
        metadata.write_text(metadata.read_text().replace("weft_format = 2", "weft_format = 1"))
    assert report(weft, trace)["slowest"][0]["may_have_died"]
    assert "its thread may have died" in weft.run("report", trace).stdout


def test_a_call_that_a_jump_has_left_is_not_stuck(host, pairing):
    trace, _, _ = stage(host, pairing, ["jump 1", "jump 0"], "-e",
                        f"uretprobe:{pairing}:maybe_jump")
    result = report(host, trace)
    assert result["pairs"]["maybe_jump"]["count"] == 1 and result["unfinished"] == []
    trace, _, _ = stage(host, pairing, ["jump 0", "jump 1"], "-e",
                        f"uretprobe:{pairing}:maybe_jump,try_jump")
    result = report(host, trace)
    assert result["pairs"]["try_jump"]["count"] == 2 and result["unfinished"] == []
    trace, _, _ = stage(host, pairing, ["jump 1"], "-e", f"uretprobe:{pairing}:maybe_jump")
    result = report(host, trace)
    assert result["unfinished"][0]["may_have_unwound"] and result["slowest"][0]["may_have_unwound"]
    assert any("longjmp" in note for note in result["notes"])


def test_a_span_whose_exit_was_lost_is_not_stuck(weft, pairing):
    puppet = weft.puppet(pairing)
    recorder = weft.start("--buffer-size", "4k", "-p", puppet.pid)
    weft.execute("taskset", "-p", "1", puppet.pid)
    puppet("enter 1")
    recorder.pause()
    puppet("flood 5000")
    puppet("leave")
    recorder.resume()
    trace = recorder.stop()
    assert trace.events("test:request_entry") and not trace.events("test:request_exit")
    assert report(weft, trace.path)["unfinished"] == []


def test_a_span_that_may_be_stuck_is_named_despite_a_loss(weft, pairing):
    stuck, busy = weft.puppet(pairing), weft.puppet(pairing)
    recorder = weft.start("--buffer-size", "4k", "-p", f"{stuck.pid},{busy.pid}")
    busy("enter 1")
    stuck("enter 2")
    recorder.pause()
    busy("flood 5000")
    recorder.resume()
    trace = recorder.stop().path
    for options in [], ["-f", "duration > 0"]:
        result = report(weft, trace, *options)
        [row] = result["maybe_unfinished"]
        assert (row["name"], row["count"], row["vpid"]) == ("test:request", 2, stuck.pid)
        assert result["unfinished"] == []
    assert report(weft, trace, "-f", "duration > 1000s")["maybe_unfinished"] == []
    assert "Of test:request, 2 may be unfinished" in weft.run("report", trace).stdout


@pytest.mark.parametrize("later", [[], ["issue 1"]], ids=["silent", "with events"])
def test_a_span_that_is_stuck_since_before_the_window(weft, pairing, later):
    puppet = weft.puppet(pairing)
    recorder = weft.start("-p", puppet.pid)
    for line in "enter 1", "leave", "enter 2":
        puppet(line)
    begin, _ = linger(puppet)
    for line in later:
        puppet(line)
    trace = recorder.stop().path
    [slow] = report(weft, trace, "--begin", f"{begin:010}")["slowest"]
    assert [slow] == unfinished(report(weft, trace))
    assert "id=2 (unfinished)" in weft.run("report", trace, "--begin", f"{begin:010}").stdout


def test_a_stuck_system_call_comes_after_the_spans(host, pairing):
    puppet = host.puppet(pairing)
    recorder = host.start("-k", "-p", puppet.pid)
    began = time.monotonic()
    for line in ["enter 1", "leave"] * 6:
        puppet(line)
    all_spans = time.monotonic() - began
    linger(puppet)
    time.sleep(all_spans)
    slowest = report(host, recorder.stop().path)["slowest"]
    assert [slow["name"] for slow in slowest] == ["test:request"] * 4 + ["syscall_read"]
    assert slowest[-1]["unfinished"]


def test_only_a_pause_that_ended_hides_an_end(sessions, pairing):
    puppet = sessions.puppet(pairing)
    sessions.do("create s -o out", "enable-event -u 'test:*'", "add-context -u -t vpid -t vtid",
                "start")
    puppet("issue 1")
    sessions.do("stop")
    puppet("done 1")
    sessions.do("start")
    puppet("issue 2")
    begin, end = linger(puppet)
    sessions.do("stop")
    stopped = linger(puppet)[0]
    sessions.do("destroy")
    [slow] = unfinished(report(sessions, "out", "--pair", "test:issue,done", "--key", "id"))
    assert slow["fields"].startswith("id=2")
    assert end <= slow["time_ns"] + slow["duration_ns"] <= stopped
