"""Every trace, chunk and snapshot says which time it covers."""

import re
import time
from pathlib import Path

from harness import Trace


def covered(path):
    account = dict(line.split() for line in (path / "weft/losses").read_text().splitlines())
    return int(account["begin"]), int(account["end"])


def recording_ids(path):
    return {re.search(r'weft_recording = "(\w+)"', metadata.read_text())[1]
            for metadata in path.rglob("metadata")}


def test_a_trace_ends_when_the_recording_does(weft, program):
    puppet = weft.puppet(program("puppet"))
    before = time.monotonic_ns()
    recorder = weft.start("-p", puppet.pid)
    puppet("tick 1")
    idle = time.monotonic_ns()
    trace = recorder.stop()
    begin, end = covered(trace.path)
    assert before < begin < trace.all[0].time < idle < end < time.monotonic_ns()


def test_chunks_follow_each_other_up_to_the_stop(sessions, sources):
    sessions.do("create s -o out", "enable-event -u -a", "start")
    sessions.execute(sources, "item", 1, 1, 3)
    sessions.do("rotate")
    running = time.monotonic_ns()
    sessions.do("stop")
    stopped = time.monotonic_ns()
    sessions.do("destroy")
    first, second = sorted(sessions.folder.glob("out/archives/*"), key=lambda path: path.name[-1])
    assert Trace(first).all[-1].time < covered(first)[1] == covered(second)[0]
    assert running < covered(second)[1] < stopped
    assert len(recording_ids(sessions.folder / "out")) == 1


def test_each_snapshot_ends_when_it_is_taken(sessions):
    sessions.do("create s --snapshot -o out", "enable-event -u -a", "start")
    for _ in range(2):
        before = time.monotonic_ns()
        begin, end = covered(Path(sessions.do("snapshot record").stdout.split()[-1]))
        assert begin < before < end < time.monotonic_ns()
