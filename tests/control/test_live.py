"""Reading a session as it is written, with Babeltrace."""

import random
import re
import signal
import socket
import struct
import sys

import pytest

from harness import ALICE, BOB, wait_until

GREETING = struct.pack(">QIIQIII", 20, 1, 0, 0, 2, 4, 1)


@pytest.fixture
def port(sessions):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        sessions.environment["WEFT_LIVE_ADDRESS"] = str(probe.getsockname()[1])
        return probe.getsockname()[1]


def follow(weft, port, puppet, name="s"):
    """Returns once the reader has shown that it is there."""
    reader = weft.spawn("stdbuf", "-oL", "babeltrace2", "--retry-duration", 10000, "-i",
                        "lttng-live", f"net://localhost:{port}/host/{socket.gethostname()}/{name}",
                        stdout=open(weft.folder / "shown", "w"))
    wait_until(lambda: puppet("tock 1") is not None and shown(weft, "tock"))
    return reader


def shown(weft, event):
    lines = (weft.folder / "shown").read_text()
    return [*map(int, re.findall(rf"test:{event}: .* n = (\d+)", lines))]


def test_a_reader_follows_through_every_change(sessions, program, sources, port, either_ring):
    sessions.do("create s --live 20ms", "enable-event -u -a", "start")
    puppet = sessions.puppet(program("puppet"))
    puppet("pin 0")
    reader = follow(sessions, port, puppet)
    changes = ["status", "add-context -u -t vtid", "rotate", "enable-event -u -c more a:b"]
    for done, change in enumerate(changes, 1):
        sessions.do(change)
        puppet("tick 3")
        wait_until(lambda: shown(sessions, "tick") == [*range(3 * done)], change)
    sessions.execute(sources, "item", 2, 2, 3000)
    sessions.do("stop")
    wait_until(lambda: len(shown(sessions, "item")) == 12000)
    sessions.do("destroy")
    assert reader.communicate() == (None, "") and reader.returncode == 0
    wait_until(lambda: not sessions.background())


@pytest.mark.parametrize("lags", [False, True])
def test_a_reader_gets_every_chunk(sessions, program, port, lags):
    sessions.do("create s --live 20ms", "enable-event -u -a", "start", "rotate")
    puppet = sessions.puppet(program("puppet"))
    reader = follow(sessions, port, puppet)
    if lags:
        reader.send_signal(signal.SIGSTOP)
    for _ in range(20):
        puppet("tick 1")
        sessions.do("rotate")
    reader.send_signal(signal.SIGCONT)
    wait_until(lambda: shown(sessions, "tick") == [*range(20)])
    sessions.do("clear")
    puppet("tick 1")
    sessions.do("destroy")
    assert reader.communicate() == (None, "") and reader.returncode == 0
    assert shown(sessions, "tick") == [*range(21)]


def is_answered(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def test_it_listens_only_for_live_sessions_and_on_loopback(sessions, port):
    sessions.do("create plain", "add-trigger -e a:b --action notify")
    assert not is_answered(port)
    sessions.do("create a --live", "create b --live 5000 -U net://localhost")
    listed = sessions.execute("babeltrace2", "-i", "lttng-live", f"net://localhost:{port}").stdout
    assert re.findall(r"/(\w+) \(timer = (\d+)", listed) == [("a", "1000000"), ("b", "5000")]
    with open("/proc/net/tcp") as table:
        assert re.findall(rf"(\w+):{port:04X} 0+:0+ 0A", table.read()) == ["0100007F"]
    sessions.do("destroy a", "destroy b")
    wait_until(lambda: not is_answered(port))


def test_a_killed_hub_is_brought_back(sessions, program, port):
    sessions.do("create s --live 20ms", "enable-event -u -a")
    for command in "start", "status", "list":
        sessions.kill("hub")
        sessions.do(command)
        assert is_answered(port)
    follow(sessions, port, sessions.puppet(program("puppet")))


def test_a_port_that_is_taken_leaves_no_session(sessions, port):
    with socket.create_server(("127.0.0.1", port)):
        assert "--live-address" in sessions.do("create s --live", status=1).stderr
    assert sessions.json("list") == []


@pytest.mark.root
def test_only_the_owner_and_root_are_admitted(sessions, port):
    sessions.do("create s --live", user=ALICE)
    script = f"""import socket, contextlib
with socket.create_connection(("127.0.0.1", {port})) as client, contextlib.suppress(OSError):
    client.send({GREETING!r})
    print(len(client.recv(99)) or "")"""
    assert [sessions.execute(sys.executable, "-c", script, user=user).stdout.strip()
            for user in (ALICE, BOB, 0)] == ["20", "", "20"]


def test_garbage_and_stalled_readers_hold_up_no_other(sessions, program, port):
    sessions.do("create s --live 20ms", "enable-event -u -a", "start")
    noise = random.Random(1)
    messages = [b"GET / HTTP/1.0\r\n\r\n", GREETING[:9], GREETING + noise.randbytes(99),
                GREETING + struct.pack(">QII", 0, 2, 0) * 3000]
    for seed in range(40):
        messages.append(GREETING + b"".join(
            struct.pack(">QII", size, command, 0) + struct.pack(
                ">QQI", noise.randrange(12), noise.choice([0, 1 << 63]), 1 << seed % 32)[:size]
            for command, size in noise.choices([(3, 20), (4, 8), (5, 20), (6, 8), (7, 8), (9, 8)],
                                               k=30)))
    clients = [socket.create_connection(("127.0.0.1", port)) for _ in messages]
    for client, message in zip(clients, messages):
        client.sendall(message)
    assert clients[0].recv(99) == b""
    follow(sessions, port, sessions.puppet(program("puppet")))
    for client in clients:
        client.close()
