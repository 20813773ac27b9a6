"""What a killed recorder leaves."""

import datetime
import os
import re
import signal
import time

import pytest

from harness import Trace, wait_until


def recover(weft, *arguments):
    path = weft.new_trace()
    return Trace(path, weft.run("recover", "-o", path, *arguments))


@pytest.mark.parametrize("clock", ["monotonic", "fast"])
def test_the_two_traces_have_every_event_once(weft, program, either_ring, clock):
    puppet = weft.puppet(program("puppet"))
    recorder = weft.start("-p", puppet.pid, "--clock", clock, "-t", "procname")
    # So that both traces have events of one ring.
    puppet("pin 0")
    puppet("tick 100")
    wait_until(lambda: "test:tick" in weft.peek(recorder.path))
    recorder.pause()
    puppet("tick 5000")
    recorder.process.kill()
    recorder.process.wait()
    recovered = recover(weft)
    assert Trace(recorder.path).ticks() + recovered.ticks() == [*range(5100)]
    assert "earlier events are not there" in weft.run("report", recovered.path).stdout
    assert "earlier events" not in weft.run("report", recorder.path, recovered.path).stdout
    assert recovered.all[0].context["procname"] == "puppet"
    assert Trace(recorder.path).all[-1].time < recovered.all[0].time < time.monotonic_ns()
    assert not weft.buffers() and "no killed recorder" in weft.run("recover", status=1).stderr


@pytest.mark.parametrize("delay", [0, 0.003, 0.01])
def test_so_they_do_when_it_is_killed_at_work(weft, program, delay):
    puppet = weft.puppet(program("puppet"))
    puppet("pin 0")
    recorder = weft.start("-p", puppet.pid)
    puppet("tick 60000")
    time.sleep(delay)
    recorder.process.kill()
    recorder.process.wait()
    recovered = recover(weft)
    assert Trace(recorder.path).ticks() + recovered.ticks() == [*range(60000)]


@pytest.mark.parametrize("mode", [[], ["--snapshot"]], ids=["whole", "snapshot"])
def test_buffers_are_freed_only_once_their_events_are_written(weft, program, mode):
    puppet = weft.puppet(program("puppet"))
    recorder = weft.spawn("strace", "-Dfo", "calls", "-e", "inject=pwrite64:delay_enter=100000",
                          weft.path, "record", "-o", "trace", *mode, "-p", puppet.pid)
    assert "recording to" in recorder.stderr.readline()
    puppet("tick 100")
    with open(weft.buffers()[0]) as buffer:
        blocks = os.fstat(buffer.fileno()).st_blocks
        recorder.send_signal(signal.SIGINT)
        wait_until(lambda: os.fstat(buffer.fileno()).st_blocks < blocks)
    recorder.kill()
    recorder.wait()
    traces = [recover(weft)] if weft.json("recover", "--list") else []
    traces.append(Trace(weft.folder / "trace"))
    assert [n for trace in traces for n in trace.ticks()] == [*range(100)]
    assert not any(trace.lost for trace in traces)


def test_a_torn_packet_is_written_again(sessions, sources):
    sessions.do("create s -o out", "enable-event -u -a", "start")
    for count in 3, 4:
        sessions.execute("taskset", "-c", 0, sources, "item", 1, 1, count)
        sessions.do("stop", "start")
    sessions.kill("s")
    [stream] = sessions.folder.glob("out/ust/uid/*/*/channel0_0")
    os.truncate(stream, stream.stat().st_size - 50)
    assert len(recover(sessions).all) == 4 and len(Trace(sessions.folder / "out").all) == 3


@pytest.mark.parametrize("mover", ["weft", "user", "user, and the path is used again"])
def test_a_trace_that_has_moved(sessions, sources, mover):
    begin = "create s -o out", "enable-event -u -a", "start"
    sessions.do(*begin)
    sessions.execute(sources, "item", 1, 1, 3)
    sessions.do("stop")
    sessions.kill("s")
    if mover != "weft":
        (sessions.folder / "out").rename(sessions.folder / "mine")
    if mover != "user":
        sessions.do(*begin)
    recovered = recover(sessions)
    assert ("may repeat" in recovered.stderr) == (mover != "weft")
    if mover == "weft":
        assert not recovered.all and "out.earlier-" in recovered.stderr


def test_a_dead_session_blocks_no_name(sessions, sources):
    sessions.do("create s -o out", "enable-event -u -c a test:item",
                "enable-event -u -c b test:job", "start")
    sessions.execute(sources, "item", 1, 1, 9)
    sessions.do("rotate")
    os.kill(sessions.background()["s"], signal.SIGSTOP)
    sessions.execute(sources, "item", 1, 1, 0, 0)
    sessions.kill("s")
    assert sessions.json("list") == sessions.json("status") == [{"name": "s", "state": "dead"}]
    assert "weft recover" in sessions.do("stop", status=1).stderr
    sessions.do("create s --snapshot", "enable-event -u -a", "start")
    sessions.execute(sources, "item", 1, 1, 5)
    sessions.kill("s")
    later, earlier = sessions.json("recover", "--list")
    assert "2 recorders" in sessions.do("recover s", status=2).stderr
    assert recover(sessions, earlier["pid"]).names() == [
        "test:job_entry", "test:job_exit", "test:item"]
    assert len(recover(sessions, "s").all) == 5 and sessions.json("list") == []


@pytest.mark.parametrize("lines", [
    ["create s --snapshot", "enable-channel -u c --subbuf-size 4k", "enable-event -u -c c -a"],
    ["create s --no-output", "add-map-channel m -t user",
     "add-trigger -e test:tick --action incr-map-value -s s -c m -t user -k k"]])
def test_applications_leave_a_dead_session(sessions, program, lines):
    sessions.do(*lines, "start")
    puppet = sessions.puppet(program("puppet"))
    assert puppet("enabled")
    sessions.kill("s")
    puppet("tick 1000")
    if "--no-output" in lines[0]:
        sessions.do("list")
    assert not puppet("enabled")


def test_only_the_latest_buffers_are_kept(weft):
    for n in range(6):
        recorder = weft.start("--buffer-size", "4k", "--", "sh", "-c", "echo; exec cat")
        recorder.process.stdout.readline()
        recorder.process.kill()
        assert ("'trace1'" in recorder.process.communicate()[1]) == (n == 5)
    assert len(weft.buffers()) == len(weft.json("recover", "--list")) == 5
    assert "not empty" in weft.run("recover", "trace6", "-o", ".", status=1).stderr
    for line in "recover --json -o rest", "recover --list --discard":
        assert "only one of" in weft.do(line, status=2).stderr
    weft.run("recover", "--discard", "trace6")
    assert len(weft.buffers()) == 4


def test_losses_of_no_ring_are_told_once_and_in_their_place(weft, program):
    def await_drains():
        for _ in range(2):
            shown = f"test:tick n={puppet('emit 1') - 1}\n"
            wait_until(lambda: shown in weft.peek(recorder.path))

    puppet = weft.puppet(program("puppet"))
    recorder = weft.start("-a", "--buffer-size", "16k")
    await_drains()
    weft.execute(program("api"), "sizes")
    wait_until(lambda: "too_large" in weft.peek(recorder.path))
    await_drains()
    recorder.pause()
    weft.execute(program("api"), "sizes")
    recorder.process.kill()
    recorder.process.wait()
    lines = weft.json("view", recorder.path, recover(weft).path)
    losses = [line for line in lines if line["fields"].get("cause") == "too_large"]
    assert [line["fields"]["count"] for line in losses] == [2, 2]
    assert "test:tick" in [line["name"] for line in lines[:lines.index(losses[0])]]


def test_it_says_when_the_recording_ended(weft, program):
    puppet = weft.puppet(program("puppet"))
    recorder = weft.start("-p", puppet.pid)
    before = time.time()
    recorder.pause()
    puppet("tick 10")
    recorder.process.kill()
    recorder.process.wait()
    killed, killed_ns = time.time(), time.monotonic_ns()
    path = weft.new_trace()
    said = weft.run("recover", "-o", path, env={"TZ": "UTC"}).stderr
    ended = re.search(r"ended at (\S+ \S{15})", said)[1]
    assert before < datetime.datetime.fromisoformat(ended + "+00:00").timestamp() < killed
    end = int(re.search(r"^end (\d+)", (path / "weft/losses").read_text(), re.M)[1])
    assert Trace(path).all[-1].time <= end < killed_ns


@pytest.mark.parametrize("mode", ["-o out", "--snapshot"])
def test_pauses_survive_the_recorder(sessions, program, mode):
    puppet = sessions.puppet(program("puppet"))
    sessions.do(f"create s {mode}", "enable-event -u -a", "start")
    puppet("enter")
    sessions.do("stop")
    in_first_pause = time.monotonic_ns()
    sessions.do("start", "stop")
    in_second_pause = time.monotonic_ns()
    os.kill(sessions.background()["s"], signal.SIGSTOP)
    puppet("leave")
    sessions.kill("s")
    recovered = recover(sessions)
    assert recovered.names()[-1] == "test:work_exit"
    lines = (recovered.path / "weft/pauses").read_text().splitlines()
    pauses = [range(*map(int, line.split())) for line in lines]
    for moment in in_first_pause, in_second_pause, recovered.all[-1].time:
        assert any(moment in pause for pause in pauses)
