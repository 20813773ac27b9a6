"""Root traces a user who attacks the run folder all the while, and another who does not."""

import ctypes
import itertools
import json
import os
import shutil
import signal
import struct
import time

import pytest

from harness import ALICE, BOB, Trace
from soaking import SECONDS, SEED

pytestmark = pytest.mark.root
DEEDS = {"scribbles": "s", "truncates": "ssth", "plants": "rrfl", "everything": "ssssthrfl"}
ROUNDS = 60 if SECONDS else 12
ANY_USE = 0xfff


@pytest.fixture
def bait(weft):
    """A folder for the links to lead to. Nothing may so much as open it, or anything in it."""
    folder = weft.folder / "bait"
    folder.mkdir()
    with open(folder / "board", "wb") as file:
        file.truncate(40 << 20)
    libc = ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC), "rb", buffering=0) as uses:
        assert libc.inotify_add_watch(uses.fileno(), bytes(folder), ANY_USE) > 0
        yield folder
        assert uses.read(4096) is None
        (folder / "board").open().close()
        assert struct.unpack_from("iI", uses.read(4096))[1]


def endure(weft, program, bait, deeds, seed, meanwhile=lambda: None):
    """Gives the numbers that the honest user has emitted."""
    honest = weft.puppet(program("puppet"), user=BOB)
    vandal = weft.spawn(program("vandal"), SEED * 1000 + seed, DEEDS[deeds], bait, user=ALICE)
    for _ in range(ROUNDS):
        honest("tick 20")
        meanwhile()
        time.sleep(0.02)
    return [*range(20 * ROUNDS)], vandal


def check_end(vandal):
    assert vandal.poll() is None and int(vandal.communicate()[0]) > 0


each_attack = pytest.mark.parametrize(
    "deeds, seed", [(deeds, seed) for deeds in DEEDS for seed in range(8 if SECONDS else 1)])


@each_attack
@pytest.mark.parametrize("options", [[], ["--stack", "--clock", "fast", "-t", "procname"],
                                     ["--snapshot"]], ids=["plain", "stacks", "snapshot"])
def test_recording(weft, program, bait, deeds, seed, options):
    recorder = weft.start("-a", "--buffer-size", "4M" if "--stack" in options else "256k", *options)
    ticks, vandal = endure(weft, program, bait, deeds, seed)
    recorder.process.send_signal(signal.SIGINT)
    recorder.finish()
    check_end(vandal)
    [own] = recorder.path.rglob(f"ust/uid/{BOB}")
    honest = Trace(own)
    assert (honest.ticks(), honest.lost) == (ticks, 0)
    # What the vandal made up must not keep the whole from being read.
    weft.execute("babeltrace2", "-o", "dummy", recorder.path)
    weft.run("report", recorder.path)


@each_attack
def test_counting_and_watching(weft, program, bait, deeds, seed, either_ring):
    of_bob = ["-a", "--json", "-e", "test:*"]
    tools = [weft.spawn(weft.path, *words, "-o", name) for name, words in [
        ("counts", ["stat", *of_bob, "--by", "$ctx.vuid", "--by", "text", "--hist", "n"]),
        ("lines", ["watch", *of_bob, "-t", "vuid", "--buffer-size", "256k"])]]
    assert all("Ctrl-C" in tool.stderr.readline() for tool in tools)
    ticks, vandal = endure(weft, program, bait, deeds, seed)
    for tool in tools:
        tool.send_signal(signal.SIGINT)
        error = tool.communicate(timeout=60)[1]
        assert tool.returncode == 0, error
    check_end(vandal)

    def rows(name):
        return [row for row in map(json.loads, (weft.folder / name).read_bytes().splitlines())
                if row["name"] == "test:tick"]

    assert [row["count"] for row in rows("counts") if row["key"].get("$ctx.vuid") == BOB
            ] == [len(ticks)]
    assert [row["fields"]["n"] for row in rows("lines") if row["context"]["vuid"] == BOB] == ticks


@each_attack
def test_a_background_session(sessions, program, bait, deeds, seed):
    sessions.do("create s -o out", "enable-channel -u c --subbuf-size 32k",
                "enable-event -u -c c -a", "start")
    changes = itertools.cycle(["rotate", "enable-event -u -c c a:b", "disable-event -u -c c a:b"])
    ticks, vandal = endure(sessions, program, bait, deeds, seed,
                           lambda: sessions.do(next(changes)))
    sessions.do("destroy")
    check_end(vandal)
    parts = [Trace(own) for own in sessions.folder.glob(f"out/archives/*/ust/uid/{BOB}")]
    assert sorted(n for part in parts for n in part.ticks()) == ticks


def test_roots_rules_leave_the_board_with_their_session(weft):
    recorder = weft.start("-a", "-f", 'word == "open sesame"')
    assert b"open sesame" in (weft.rundir / "weft-0/board").read_bytes()
    recorder.stop()
    assert b"open sesame" not in (weft.rundir / "weft-0/board").read_bytes()


@pytest.mark.parametrize("link", ["shared.debug", "{}/shared.debug"])
def test_a_program_cannot_have_root_open_a_pipe_for_its_dwarf(weft, probed, link):
    path = probed(weft)
    shutil.copy(path, weft.folder / "twin")
    weft.execute("dwz", "-m", "shared.debug", "-M", link.format(weft.folder), path, "twin")

    def fields():
        [event] = weft.json("events", "--fields", f"uprobe:{path}:main")
        return [field["name"] for field in event["fields"]]

    assert "argc" in fields()
    (weft.folder / "shared.debug").unlink()
    os.mkfifo(weft.folder / "shared.debug")
    assert "arg1" in fields()
