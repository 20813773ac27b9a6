"""Real servers fail no request while they are patched and restored again and again.

`./dev soak` attaches 1,000 times.
"""

import concurrent.futures
import contextlib
import http.client
import itertools
import json
import os
import shutil
import signal
import socket
import threading
from pathlib import Path

import pytest

from conftest import ROOT
from harness import ALICE, TIMEOUT, wait_until
from soaking import SECONDS

ATTACHES = 1000 if SECONDS else 25
LIBC = "uretprobe:libc:malloc,free,read,write,writev,recv,close,epoll_wait,memcpy,pthread_mutex_*"
NGINX = ROOT / "build/nginx/usr/sbin/nginx"
PAGE = b"".join(b"line %d\n" % n for n in range(2000))

pytestmark = [pytest.mark.root, pytest.mark.slow]


def start_server(weft, *command):
    """Starts it as ALICE, with the test's run directory as its /dev/shm.

    Both servers overwrite their environment, and WEFT_RUNDIR with it.
    """
    script = f"""mount --bind "$WEFT_RUNDIR" /dev/shm; unset WEFT_RUNDIR
                 exec setpriv --reuid {ALICE} --regid {ALICE} --clear-groups "$@" """
    with open(weft.folder / "server.log", "w") as log:
        server = weft.spawn("unshare", "--mount", "sh", "-ec", script, "sh", *command,
                            stdout=log, stderr=log)
    wait_until(lambda: accepts(weft.folder / "socket") or server.poll() is not None)
    assert server.poll() is None, (weft.folder / "server.log").read_text()
    return server


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(TIMEOUT)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def accepts(path):
    with contextlib.suppress(OSError), connect(path):
        return True
    return False


def family(pid):
    return [pid, *map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def code_of(pid):
    mappings = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    ranges = [[int(address, 16) for address in fields[0].split("-")]
              for fields in mappings if fields[1] == "r-xp" and fields[4] != "0"]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return b"".join(os.pread(memory.fileno(), end - start, start) for start, end in ranges)


def attach_under_load(weft, server, client, selectors):
    """`client` is a generator that checks one answer in each step."""
    original = {pid: code_of(pid) for pid in family(server.pid)}
    is_over = threading.Event()

    def load(number):
        return sum(1 for _ in itertools.takewhile(lambda _: not is_over.is_set(), client(number)))

    calls = 0
    with concurrent.futures.ThreadPoolExecutor() as pool:
        clients = [pool.submit(load, number) for number in range(3)]
        try:
            for cycle in range(ATTACHES):
                # Without root, patching is the default.
                result = weft.run("stat", "--json", "-d", "10ms", "-p", server.pid,
                                  "-e", selectors[cycle % len(selectors)], user=ALICE,
                                  env={"XDG_CACHE_HOME": str(weft.folder / "cache")})
                assert "patched into the code" in result.stderr
                assert "process" not in "".join(
                    line for line in result.stderr.splitlines() if "warning" in line)
                calls += sum(json.loads(line)["count"] for line in result.stdout.splitlines())
        finally:
            is_over.set()
    requests = [client.result() for client in clients]
    print(f"{ATTACHES} attaches, {sum(requests)} requests, {calls} events")
    assert all(requests) and calls
    assert {pid: code_of(pid) for pid in family(server.pid)} == original
    server.send_signal(signal.SIGTERM)
    assert server.wait(TIMEOUT) == 0


def test_redis_survives_many_attaches(weft):
    # Debian's redis-server is only a link to this program, which goes by its name.
    if not shutil.which("redis-check-rdb"):
        pytest.skip("needs redis-tools")
    program = shutil.copy(shutil.which("redis-check-rdb"), weft.folder / "redis-server")
    server = start_server(weft, program, "--port", 0, "--unixsocket", weft.folder / "socket",
                          "--save", "")

    def client(number):
        with connect(weft.folder / "socket") as connection, connection.makefile("rb") as answers:
            for n in itertools.count(1):
                text = b"%d" % n * (n % 50 + 1)
                connection.sendall(b"INCR n%d\r\nSET k%d %s\r\nGET k%d\r\n"
                                   % (number, number, text, number))
                expected = b":%d\r\n+OK\r\n$%d\r\n%s\r\n" % (n, len(text), text)
                assert answers.read(len(expected)) == expected
                yield

    attach_under_load(weft, server, client, [f"uretprobe:{program}:*", LIBC])


def test_nginx_survives_many_attaches(weft):
    if not NGINX.exists():
        pytest.skip(f"needs {NGINX}, which ./dev test unpacks on Debian")
    program = shutil.copy(NGINX, weft.folder)
    (weft.folder / "page").write_bytes(PAGE)
    temporary = "".join(f"{kind}_temp_path {kind};"
                        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (weft.folder / "nginx.conf").write_text(f"""
        daemon off; worker_processes 2; pid nginx.pid; error_log stderr warn;
        events {{}}
        http {{
            access_log off; {temporary}
            server {{ listen unix:{weft.folder}/socket; root .; }}
        }}""")
    server = start_server(weft, program, "-p", weft.folder, "-c", "nginx.conf", "-e", "stderr")
    wait_until(lambda: len(family(server.pid)) == 3)

    def client(_):
        while True:
            with contextlib.closing(http.client.HTTPConnection("localhost")) as connection:
                connection.sock = connect(weft.folder / "socket")
                for _ in range(20):
                    connection.request("GET", "/page")
                    response = connection.getresponse()
                    assert (response.status, response.read()) == (200, PAGE)
                    yield

    attach_under_load(weft, server, client, [f"uretprobe:{program}:*", LIBC])
    assert (weft.folder / "server.log").read_text() == ""
