"""The control socket: peers of another version, and malformed requests."""

import contextlib
import os
import re
import socket
import struct
import threading

import pytest

from conftest import ROOT

VERSION = re.search(r"PROTOCOL_VERSION '(.)'", (ROOT / "src/control/api/protocol.h").read_text())[1]
MAGIC = b"wft" + VERSION.encode()
PLACES = {"s": "session-s", "hub": "hub"}


def message(magic, body, status=0):
    return struct.pack("4s3I", magic, len(body), status, 0) + body


@contextlib.contextmanager
def socket_path(weft, name):
    directory = os.open(next(weft.rundir.glob(f"weft-*/control/{PLACES[name]}")), os.O_PATH)
    yield f"/proc/self/fd/{directory}/socket"
    os.close(directory)


def exchange(weft, name, request):
    with socket_path(weft, name) as path, socket.socket(socket.AF_UNIX) as client:
        client.connect(path)
        client.sendall(request)
        magic, size, status, _ = struct.unpack("4s3I", client.recv(16, socket.MSG_WAITALL))
        return magic, status, client.recv(size, socket.MSG_WAITALL)


@contextlib.contextmanager
def answering_as_release_0_1(weft, name):
    """Takes over a process's socket, and answers as weft 0.1 answers what it cannot read.

    It yields the list of the requests that have come.
    """
    requests = []

    def serve():
        with contextlib.suppress(OSError):
            while True:
                with listener.accept()[0] as client, contextlib.suppress(OSError):
                    requests.append(client.recv(65536))
                    client.send(message(b"wft1", b"that is no command of weft's\0", status=1))

    with socket_path(weft, name) as path, socket.socket(socket.AF_UNIX) as listener:
        os.rename(path, path + "-real")
        listener.bind(path)
        listener.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield requests
        finally:
            listener.shutdown(socket.SHUT_RDWR)
            thread.join()
            os.rename(path + "-real", path)


def test_a_session_of_another_version_is_explained(sessions):
    sessions.do("create s -o out")
    advice = f"kill {sessions.background()['s']}'"
    with answering_as_release_0_1(sessions, "s"):
        for line, status in [("start", 1), ("status", 1), ("destroy --all", 1), ("save", 1),
                             ("view s", 1), ("view", 1), ("list", 0)]:
            told = sessions.do(line, status=status).stderr
            assert "session 's' was started by another version" in told and advice in told
        assert [session["name"] for session in sessions.json("list")] == ["s"]


def test_a_notification_daemon_of_another_version_is_explained(sessions):
    sessions.do("add-trigger -e a:b --action notify")
    advice = f"kill {sessions.background()['hub']}'"
    with answering_as_release_0_1(sessions, "hub"):
        for line, status in [("list-triggers", 1), ("add-trigger -e c:d --action notify", 1),
                             ("listen", 1), ("create s", 0)]:
            told = sessions.do(line, status=status).stderr
            assert "daemon was started by another version" in told and advice in told


@pytest.mark.parametrize("name", PLACES)
@pytest.mark.parametrize("magic", [b"wft1", b"wft9"])
def test_a_command_of_another_version_is_refused_in_the_first_form(sessions, name, magic):
    sessions.do("create s -o out", "add-trigger -e a:b --action notify")
    reply = exchange(sessions, name, message(magic, b"/\0destroy\0"))
    assert reply[:2] == (b"wft1", 1)
    assert b"another version of weft" in reply[2] and reply[2].endswith(b"\0")
    assert set(sessions.background()) == set(PLACES)


@pytest.mark.parametrize("name", PLACES)
def test_a_malformed_request_is_refused(sessions, name):
    sessions.do("create s -o out", "add-trigger -e a:b --action notify")
    before = sessions.json("status"), sessions.json("list-triggers")
    bodies = [b"", struct.pack("2Q", 1000, 0), struct.pack("2Q", 0, 2),
              *(struct.pack("2Q", kind, 0) + b"\xff" * 64 for kind in range(40))]
    for request in [*(message(MAGIC, body) for body in bodies),
                    struct.pack("4s3I", MAGIC, 1 << 30, 0, 0)]:
        magic, _, reply = exchange(sessions, name, request)
        assert magic == MAGIC and b"malformed" in reply
    assert (sessions.json("status"), sessions.json("list-triggers")) == before


def test_a_trigger_that_could_not_be_loaded_again_is_refused(sessions):
    sessions.do("add-trigger --name first -e a:b --action notify")
    with answering_as_release_0_1(sessions, "hub") as requests:
        sessions.do("add-trigger -e c:d --action notify", status=1)
    request = requests[0].replace(b"--action", b"--nosuch")
    assert b"--nosuch" in exchange(sessions, "hub", request)[2]
    assert [trigger["name"] for trigger in sessions.json("list-triggers")] == ["first"]


def test_a_saved_trigger_cannot_ask_for_help(sessions):
    """The command parses a saved trigger's words itself, and --help would end it with success."""
    (sessions.folder / "t.lttng").write_text(
        "<sessions><weft_trigger>t / --help</weft_trigger></sessions>")
    result = sessions.do("load -i t.lttng", status=1)
    assert "--help" in result.stderr and not result.stdout
