"""Traces keep to what Trace Compass can read, and other readers lose nothing by it."""

import os
import re
import signal

import bt2
import pytest

from harness import Puppet, Trace, wait_until
from packets import losses_in_trace_compass
from control.test_live import follow, port, shown  # noqa: F401


def loss_times(path):
    return [(message.beginning_default_clock_snapshot.value,
             message.end_default_clock_snapshot.value)
            for message in bt2.TraceCollectionMessageIterator(str(path))
            if isinstance(message, bt2._DiscardedEventsMessageConst)]


def check_losses_are_in_place(weft, path, emitted):
    expected = 0
    for line in weft.json("view", path):
        if line["name"] != "test:tock":
            assert line["name"] == "weft:lost" or line["fields"]["n"] == expected
            expected += line["fields"].get("count", 1)
    assert expected == emitted


def test_a_loss_is_reported_with_the_next_event(weft, program):
    recorder = weft.start("--buffer-size", "4k", "--", program("puppet"))
    puppet = Puppet(recorder.process)
    puppet("pin 0")
    for round in range(3):
        recorder.pause()
        puppet("tick 1000")
        recorder.resume()
        wait_until(lambda: puppet(f"tock {round}") is not None and
                   f"tock n={round}" in weft.peek(recorder.path))
    trace = recorder.wait()
    assert losses_in_trace_compass(trace.path) == trace.lost > 0
    times = [event.time for event in trace.all]
    assert len(loss_times(trace.path)) >= 3
    assert set(loss_times(trace.path)) <= set(zip(times, times[1:]))
    lines = weft.json("view", trace.path)
    for before, line, after in zip(lines, lines[1:], lines[2:]):
        if line["name"] == "weft:lost":
            assert line["time_ns"] == before["time_ns"] and after["name"] == "test:tock"


@pytest.mark.parametrize("files", ["", "--tracefile-size 8k"])
def test_a_loss_that_no_event_follows_hides_no_later_one(sessions, program, files):
    sessions.do("create s -o out", f"enable-channel -u c --subbuf-size 4k {files}",
                "enable-event -u -c c -a")
    puppet = sessions.puppet(program("puppet"))
    puppet("pin 0")
    for _ in range(3):
        sessions.do("start")
        os.kill(sessions.background()["s"], signal.SIGSTOP)
        puppet("tick 5000")
        os.kill(sessions.background()["s"], signal.SIGCONT)
        sessions.do("stop")
    trace = Trace(sessions.folder / "out")
    losses_in_trace_compass(trace.path)
    assert len(trace.all) + trace.lost == 15000
    assert sessions.losses(trace.path) == {"buffer_full": trace.lost}
    check_losses_are_in_place(sessions, trace.path, 15000)


def test_a_live_session_writes_no_empty_packets(sessions, program, port):  # noqa: F811
    sessions.do("create s --live 20ms -o out", "enable-channel -u c --subbuf-size 4k",
                "enable-event -u -c c -a", "start")
    puppet = sessions.puppet(program("puppet"))
    puppet("pin 0")
    reader = follow(sessions, port, puppet)
    for round, change in enumerate(["status", "enable-event -u -c more a:b"], 2):
        os.kill(sessions.background()["s"], signal.SIGSTOP)
        puppet("tick 5000")
        os.kill(sessions.background()["s"], signal.SIGCONT)
        sessions.do(change)
        wait_until(lambda: puppet(f"tock {round}") is not None and round in shown(sessions, "tock"))
    sessions.do("destroy")
    warnings = reader.communicate()[1]
    assert reader.returncode == 0, warnings
    trace = Trace(sessions.folder / "out")
    losses_in_trace_compass(trace.path)
    assert shown(sessions, "tick") == trace.ticks()
    assert sum(map(int, re.findall(r"discarded (\d+) event", warnings))) == trace.lost > 0


def test_labels_of_the_largest_values_are_for_weft_alone(weft, program):
    trace = weft.record("--", program("wide_enums"))
    [metadata] = trace.path.rglob("metadata")
    visible = re.sub(r"/\*.*?\*/|\"[^\"]*\"", "", metadata.read_text())
    assert max(map(int, re.findall(r"\d+", visible))) < 2**63
    assert trace.values("test:wide", "some", "all") == [(-2**63, -2**63), (-5, 1), (1, 1)]
    text = weft.run("view", trace.path).stdout
    assert re.findall(r"some=\W*(\w+)", text) == ["least", "negative", "one"]
    assert "least */" in text
