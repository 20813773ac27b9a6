"""A standard error that nobody reads does not stop a recording, and hides nothing."""

import fcntl
import os
import re
import signal

import pytest

from harness import TIMEOUT, summary, wait_until


@pytest.fixture
def full_pipe():
    """Gives the two ends of a pipe that is filled with empty lines."""
    read_fd, write_fd = os.pipe()
    with open(read_fd) as reading, open(write_fd, "w") as writing:
        os.write(write_fd, b"\n" * fcntl.fcntl(write_fd, fcntl.F_SETPIPE_SZ, 4096))
        yield reading, writing


def rotate_often(weft, program, trace, stderr, count):
    """Returns the recorder and the chunks that it has ended, once its command is told to end."""
    recorder = weft.spawn(weft.path, "record", "-o", trace, "--on", "test:tock", "--do", "rotate",
                          "--", program("puppet"), stderr=stderr)
    for n in range(count):
        print("tock", n, file=recorder.stdin, flush=True)
        wait_until(lambda: len(list(trace.glob("chunk-*"))) == n + 2, "a rotation")
    recorder.stdin.close()
    return recorder, sorted(trace.glob("chunk-*"))[:count]


def test_messages_wait_for_their_reader(weft, program, full_pipe):
    reading, writing = full_pipe
    recorder, chunks = rotate_often(weft, program, weft.new_trace(), writing, 5)
    assert os.get_blocking(writing.fileno())
    writing.close()
    *notes, last = reading.read().strip().splitlines()
    assert notes == [f"weft: wrote {chunk}" for chunk in chunks]
    assert summary(last) == (5, 0) and recorder.wait(TIMEOUT) == 0


def test_messages_that_find_no_room_are_counted(weft, program, full_pipe):
    reading, writing = full_pipe
    trace = weft.folder.joinpath(*["x" * 250] * 14)
    trace.parent.mkdir(parents=True)
    rotate_often(weft, program, trace, writing, 90)
    wait_until(lambda: not weft.buffers())
    writing.close()
    *notes, warning, last = reading.read().strip().splitlines()
    dropped = re.fullmatch(r"weft: warning: (\d+) messages were dropped here, .*", warning)
    assert len(notes) + int(dropped[1]) == 90
    assert summary(last) == (90, 0)


@pytest.mark.parametrize("command", ["record", "watch", "stat"])
def test_a_signal_ends_the_wait_for_the_reader(weft, program, full_pipe, command):
    recorder = weft.spawn(weft.path, command, "-a", stderr=full_pipe[1])
    puppet = weft.puppet(program("puppet"))
    wait_until(lambda: puppet("tock 1") is not None and weft.buffers())
    recorder.terminate()
    wait_until(lambda: not weft.buffers())
    wait_until(lambda: recorder.terminate() or recorder.poll() is not None)
    assert recorder.returncode == -signal.SIGTERM


# LeakSanitizer needs ptrace for itself.
@pytest.mark.slow
def test_a_late_repeat_of_the_signal_does_not_cost_the_summary(weft, program, full_pipe):
    reading, writing = full_pipe
    # The second SIGTERM of timeout(1) comes as weft removes its buffers.
    recorder = weft.spawn("strace", "-Do", "calls", "-e", "inject=unlinkat:signal=SIGTERM:when=1",
                          weft.path, "record", "-o", "trace", "-a", stderr=writing)
    writing.close()
    puppet = weft.puppet(program("puppet"))
    wait_until(lambda: puppet("tock 1") is not None and weft.buffers())
    recorder.terminate()
    # Weft unblocks the signals once it has waited a second for the reader.
    wait_until(lambda: "SIG_UNBLOCK, [HUP INT TERM]" in (weft.folder / "calls").read_text())
    assert summary(reading.read())[1] == 0 and recorder.wait(TIMEOUT) == 0
