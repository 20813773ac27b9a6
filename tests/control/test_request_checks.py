"""Well-formed requests that no command sends, and processes that are stalled or ending."""

import os
import signal
import struct
import time

import pytest

from test_protocol import answering_as_release_0_1, exchange


def overhear(weft, name, line):
    """Returns the request that a command sends, without letting it arrive."""
    with answering_as_release_0_1(weft, name) as requests:
        weft.do(line, status=1)
    return requests[0]


def test_a_trigger_works_as_its_stored_words_say(sessions):
    sessions.do("add-trigger --name first -e a:b --action notify")
    request = overhear(sessions, "hub", "add-trigger -e old:event --action notify")
    exchange(sessions, "hub", request.replace(b"old:event", b"new:event", 1))
    listed = sessions.json("list-triggers")
    assert listed[1]["condition"]["rule"]["name"] == "new:event"
    sessions.kill("hub")
    assert sessions.json("list-triggers") == listed


@pytest.mark.parametrize("line, old, new, complaint", [
    ("snapshot add-output /x/y", b"/x/y", b"xx/y", b"malformed"),
    ("enable-event -u a:b", b"\1" + 7 * b"\0" + b"/", b"\1" + 7 * b"\0" + b"x", b"malformed"),
    ("enable-event -u a:b --stack --stack-size 1000", struct.pack("Q", 1000),
     struct.pack("Q", 1001), b"malformed"),
    # A system call's rule among the applications' would select every event.
    ("enable-event -u a:b", struct.pack("Q", 0) + b"a:b", struct.pack("Q", 1) + b"a:b",
     b"only for the kernel"),
], ids=["relative output", "relative directory", "unaligned stack size", "wrong domain"])
def test_a_value_that_no_command_sends_is_refused(sessions, line, old, new, complaint):
    sessions.do("create s --no-output")
    before = sessions.json("status")
    request = overhear(sessions, "s", line)
    assert request.count(old) == 1
    assert complaint in exchange(sessions, "s", request.replace(old, new))[2]
    assert sessions.json("status") == before


def test_a_stalled_daemon_does_not_hold_up_a_new_session(sessions):
    sessions.do("add-trigger -e a:b --action notify")
    os.kill(sessions.background()["hub"], signal.SIGSTOP)
    began = time.monotonic()
    assert sessions.do("create s -o out").stderr == ""
    assert time.monotonic() - began < 4


def test_a_command_that_meets_an_ending_daemon_starts_another(sessions):
    sessions.do("add-trigger --name first -e a:b --action notify")
    daemon = sessions.background()["hub"]
    os.kill(daemon, signal.SIGSTOP)
    os.kill(daemon, signal.SIGTERM)
    command = sessions.spawn(sessions.path, "list-triggers")
    time.sleep(0.5)
    os.kill(daemon, signal.SIGCONT)
    listing, complaints = command.communicate()
    assert (command.returncode, complaints) == (0, "") and "first" in listing


def test_commands_at_once_share_one_daemon(sessions):
    commands = [sessions.spawn(sessions.path, "add-trigger", "-e", f"a:b{n}", "--action", "notify")
                for n in range(8)]
    assert [command.communicate()[1] for command in commands] == 8 * [""]
    assert len({trigger["name"] for trigger in sessions.json("list-triggers")}) == 8


def test_a_command_whose_session_is_killed_says_so(sessions):
    sessions.do("create s -o out")
    os.kill(sessions.background()["s"], signal.SIGSTOP)
    command = sessions.spawn(sessions.path, "enable-event", "-u", "a:b")
    time.sleep(0.5)
    sessions.kill("s")
    complaint = command.communicate()[1]
    assert command.returncode == 1
    assert "ended before it answered" in complaint or "is dead" in complaint
