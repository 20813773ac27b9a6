"""Background sessions, beyond what lttng can be compared on."""

import os
import random
import shutil
import signal
import socket
import struct
import time
from pathlib import Path

import pytest

from harness import ALICE, BOB, Trace, wait_until
from session_steps import BEGIN, add_channels, chunks


def items(path):
    return Trace(path).values("test:item", "n")


def test_the_trace_is_whole_at_each_stop(sessions, program, either_ring):
    puppet = sessions.puppet(program("puppet"))
    sessions.do(*BEGIN)
    for end in 10, 20:
        sessions.do("start")
        puppet("tick 10")
        sessions.do("stop")
        puppet("tock 1")
        assert Trace(sessions.folder / "out").ticks() == [*range(end)]
        view = sessions.run("view")
        assert len(view.stdout.splitlines()) == end
        assert view.stderr == f"weft: reading session s, in {sessions.folder}/out\n"
    assert "test:tick" in sessions.run("view", "s", "-e", "babeltrace2 --clock-seconds").stdout
    sessions.do("destroy")
    assert not sessions.buffers() and not sessions.background()


def test_changes_under_load_lose_and_repeat_nothing(sessions, program):
    sessions.do("create s -o out", "enable-channel -u channel0 --blocking-timeout inf",
                "enable-event -u test:tick", "start")
    puppet = sessions.puppet(program("puppet"), env={"LTTNG_UST_ALLOW_BLOCKING": "1"})
    changes = ["add-context -u -t vtid", "enable-event -u 'test:*' -f 'n % 2'", "track -u --vpid "
               f"{puppet.pid}", "add-context -u -t procname", f"track -u --vuid {os.geteuid()}",
               "disable-event -u 'test:*'", "enable-event -u -c more test:tock"]
    ticks = 0
    for change in changes:
        command = sessions.spawn("sh", "-c", f"{sessions.path} {change}")
        while command.poll() is None:
            puppet("tick 50")
            ticks += 50
            # Keeps the trace short, however long a busy machine takes over the command.
            time.sleep(max(0, ticks - 5000 * (changes.index(change) + 1)) / 1e5)
        assert command.returncode == 0
    puppet("tick 1")
    sessions.do("destroy")
    trace = Trace(sessions.folder / "out")
    assert trace.ticks() == [*range(ticks + 1)]
    assert trace.all[-1].context == {"vtid": puppet.pid, "procname": "puppet"}
    assert len(sessions.json("view", "out")) == ticks + 1


def test_rules_in_wefts_form(sessions, sources):
    sessions.do("create s -o out", "enable-event -e test:job -f 'duration > 20ms' --stack "
                "-e test:item -f 'n == 0 || title'", "start")
    sessions.execute(sources, "item", 1, 1, 0, 0, 30000)
    sessions.do("disable-event -e test:item", "save")
    sessions.execute(sources, "item", 1, 1, 0, 0)
    before = sessions.json("status")[0]["channels"]
    sessions.do("destroy")
    item, job = sessions.json("view", "out")
    assert (item["name"], job["name"], job["fields"]["n"]) == ("test:item", "test:job_exit", 1)
    assert job["stack"]["user"][0]["function"] == "main"
    assert "earlier" in sessions.do("load s").stderr
    assert sessions.json("list", "s")[0]["channels"] == before


def test_a_filter_that_names_no_field_is_told_of(sessions, sources):
    sessions.do("create s -o out", "enable-event -u test:item -f 'nn > 0'", "start")
    sessions.execute(sources, "item", 1, 1, 1)
    assert "'nn'" in sessions.do("stop").stderr


@pytest.mark.slow
def test_a_thousand_rotations_under_load(sessions, program):
    sessions.do("create s -o out", "enable-channel -u channel0 --blocking-timeout inf",
                "enable-event -u test:tick", "enable-rotation --timer 2ms", "start")
    puppets = [sessions.puppet(program("puppet"), env={"LTTNG_UST_ALLOW_BLOCKING": "1"})
               for _ in range(2)]
    archives, ticks = sessions.folder / "out/archives", 0
    while not archives.exists() or archives.stat().st_nlink < 3 or len(os.listdir(archives)) < 1000:
        for puppet in puppets:
            puppet.tell("tick 200")
        ticks += sum(200 for puppet in puppets if puppet.answer() is not None) // 2
    sessions.do("destroy")
    numbers = [[int(line.split()[-2]) for line in sessions.execute(
        "babeltrace2", chunk).stdout.splitlines()] for chunk in chunks(sessions)]
    assert sum(map(bool, numbers)) > 500
    assert sorted(n for some in numbers for n in some) == sorted([*range(ticks)] * 2)


def test_rotation_by_size(sessions, sources):
    sessions.do(*BEGIN, "enable-rotation --size 100k", "start")
    sessions.execute(sources, "item", 1, 1, 5000)
    wait_until((sessions.folder / "out/archives").exists)
    sessions.execute(sources, "item", 1, 1, 3)
    sessions.do("destroy")
    assert sorted(n for chunk in chunks(sessions) for n in items(chunk)) == sorted(
        [*range(100000, 105000), 100000, 100001, 100002])


@pytest.mark.parametrize("own", ["kernel/main.c", "ust/.git/HEAD", "archives/a/metadata", "weft"])
def test_a_users_own_files_stay_where_they_are(sessions, own):
    path = sessions.folder / own
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("mine")
    sessions.do("create s -o .", "enable-event -u -a")
    assert f"'{sessions.folder}/{own.split('/')[0]}'" in sessions.do("start", status=1).stderr
    assert path.read_text() == "mine"


def test_only_a_finished_trace_is_moved_aside(sessions, sources):
    sessions.do(*BEGIN, "start", "rotate", "create t -o .//out/.", "enable-event -u -a")
    assert "another session" in sessions.do("start", status=1).stderr
    sessions.execute(sources, "item", 1, 1, 3)
    assert "earlier" in sessions.do("destroy s", "start t").stderr
    [earlier] = sessions.folder.glob("out.earlier-*")
    assert len(items(earlier)) == 3


def test_a_failed_rotation_leaves_the_session_as_it_was(sessions, sources):
    sessions.do(*BEGIN, "start")
    (sessions.folder / "out/archives").touch()
    sessions.execute(sources, "item", 1, 1, 1)
    assert "archives" in sessions.do("rotate", status=1).stderr
    sessions.execute(sources, "item", 1, 1, 2)
    (sessions.folder / "out/archives").unlink()
    assert items(sessions.do("rotate").stdout.split()[-1]) == [100000, 100000, 100001]


def test_a_trace_that_is_removed_begins_again(sessions, sources):
    sessions.do(*BEGIN, "start", "stop")
    for count, removal in enumerate(["rm -r out", "rm -r out/ust", "mv out kept"], 1):
        sessions.execute(*removal.split())
        sessions.do("start")
        sessions.execute(sources, "item", 1, 1, count)
        sessions.do("stop")
        assert len(items(sessions.folder / "out")) == count
    assert len(items(sessions.folder / "kept")) == 2


def test_files_take_turns(sessions, sources):
    sessions.do("create s -o out", "enable-channel -u c -C 16k -W 3", "enable-event -u -c c -a",
                "start")
    sessions.execute("taskset", "-c", 0, sources, "item", 1, 1, 20000)
    sessions.do("destroy")
    files = sorted((sessions.folder / "out").glob("ust/uid/*/*/c_*"))
    assert [file.name for file in files] == ["c_0_0", "c_0_1", "c_0_2"]
    assert all(file.stat().st_size <= 16384 for file in files)
    kept = items(sessions.folder / "out")
    assert len(kept) > 500 and kept == [*range(120000 - len(kept), 120000)]
    assert len(sessions.json("view", "out")) == len(kept)


@pytest.mark.parametrize("channels", [["c -C 8k", "c_0", "c_1", "channel0-losses"],
                                      ["c_0", "c_1", "c -C 8k"]])
def test_no_two_channels_share_a_file(sessions, sources, channels):
    sessions.do("create s -o out")
    for channel in channels:
        sessions.do(f"enable-channel -u {channel}", f"enable-event -u -a -c {channel.split()[0]}")
    sessions.do("start")
    sessions.execute("taskset", "-c", 0, sources, "item", 1, 1, 300)
    sessions.do("destroy")
    assert len(items(sessions.folder / "out")) == 300 * len(channels)
    assert not [*sessions.folder.glob("out/ust/uid/*/*/channel0-losses_0")]


@pytest.mark.parametrize("allows", [False, True])
def test_losses_are_told_unless_a_program_waits(sessions, sources, allows):
    sessions.do("create s -o out", "enable-channel -u c --subbuf-size 4k --blocking-timeout inf",
                "enable-event -u -c c -a", "start")
    os.kill(sessions.background()["s"], signal.SIGSTOP)
    writer = sessions.spawn(sources, "item", 1, 1, 5000,
                            env={"LTTNG_UST_ALLOW_BLOCKING": "1"} if allows else {})
    time.sleep(0.2) if allows else writer.wait()
    os.kill(sessions.background()["s"], signal.SIGCONT)
    writer.wait()
    told = sessions.do("stop").stderr
    trace, [status] = Trace(sessions.folder / "out"), sessions.json("status")
    assert len(trace.all) + trace.lost == 5000 and bool(trace.lost) != allows
    assert status["lost"] == status["channels"][0]["discarded"] == trace.lost
    assert (f"lost {trace.lost:,} events" in told) != allows


@pytest.mark.parametrize("mode, end", [("--overwrite", -1), ("--discard", 0)])
def test_a_full_buffer_keeps_one_end(sessions, sources, mode, end):
    sessions.do("create s --snapshot -o out", f"enable-channel -u c {mode} --subbuf-size 16k",
                "enable-event -u -c c -a", "start")
    sessions.execute("taskset", "-c", 0, sources, "item", 1, 1, 20000)
    whole = items(sessions.do("snapshot record").stdout.split()[-1])
    assert whole == [*range(whole[0], whole[-1] + 1)] and whole[end] == (100000, 119999)[end]
    limit = 64 * 1024 * os.cpu_count()
    path = Path(sessions.do(f"snapshot record -m {limit}").stdout.split()[-1])
    assert 0 < len(items(path)) < len(whole)
    assert sum(file.stat().st_size for file in path.rglob("*") if file.is_file()) <= limit
    assert "--max-size" in sessions.do("snapshot record -m 1k", status=1).stderr
    assert "/proc/no" in sessions.do("snapshot record /proc/no", status=1).stderr
    sessions.do("clear", "add-context -u -t vpid")
    sessions.execute(sources, "item", 1, 1, 2)
    sessions.do("add-context -u -t vtid")
    sessions.execute(sources, "item", 1, 1, 1)
    assert items(sessions.do("snapshot record").stdout.split()[-1]) == [100000, 100001, 100000]


def test_a_channel_that_cannot_overwrite_says_so(sessions):
    for lines in (["create s -o out", "enable-channel -u c --overwrite"],
                  ["save", "destroy", "load s"]):
        assert "--snapshot" in sessions.do(*lines).stderr
        assert sessions.json("list", "s")[0]["channels"][0]["when_full"] == "discard"


def test_snapshots_reach_back_over_changes(sessions, sources):
    sessions.do("create s --snapshot -o out")
    add_channels(sessions, 6)
    sessions.do("start")
    sessions.execute(sources, "item", 1, 1, 1)
    for context in "vpid", "vtid", "procname", "vuid", "vgid":
        assert not sessions.do(f"add-context -u -t {context}").stderr
    assert len(items(sessions.do("snapshot record").stdout.split()[-1])) == 6
    for n, context in enumerate(["veuid", "vegid", "vsuid", "vsgid"]):
        sessions.execute(sources, "item", 1, 1, 1)
        assert ("'c0'" in sessions.do(f"add-context -u -c c0 -t {context}").stderr) == (n == 3)
    assert len(items(sessions.do("snapshot record").stdout.split()[-1])) == 6 * 5 - 1


def test_a_failed_start_holds_nothing(sessions, sources):
    sessions.do("create other -o other", "enable-event -u -a", "start", "create s -o out")
    add_channels(sessions, 16)
    assert "16 channels" in sessions.do("start", status=1).stderr
    assert len(sessions.buffers()) == 1 and not (sessions.folder / "out").exists()
    assert len(sessions.record("--", sources, "item", 1, 1, 1).all) == 1
    sessions.do("destroy other", "start s")
    sessions.execute(sources, "item", 1, 1, 1)
    sessions.do("stop s")
    assert len(items(sessions.folder / "out")) == 16


def test_a_change_needs_only_one_free_slot(sessions, sources):
    sessions.do("create s -o out")
    add_channels(sessions, 15)
    sessions.do("start")
    for context in "vpid", "vtid":
        sessions.execute(sources, "item", 1, 1, 1)
        sessions.do(f"add-context -u -t {context}")
    sessions.do("enable-event -u -c last test:item")
    assert "16 channels" in sessions.do("add-context -u -t procname", status=1).stderr
    sessions.execute(sources, "item", 1, 1, 1)
    sessions.do("stop")
    assert sorted(len(event.context) for event in Trace(sessions.folder / "out").all) == (
        [0] * 16 + [1] * 15 + [2] * 15)


@pytest.mark.root
def test_a_full_disk_is_an_error_at_the_stop(sessions, sources, small_disk):
    (sessions.folder / "disk").mkdir()
    inside, disk = small_disk(sessions.folder / "disk", "256k")
    sessions.execute(*inside, sessions.path, "create", "s", "-o", sessions.folder / "disk/out")
    sessions.do("enable-event -u -a", "start")
    sessions.execute(sources, "item", 1, 1, 20000)
    assert "No space" in sessions.do("stop", status=1).stderr
    sessions.do("destroy", status=1)
    trace = Trace(disk / "out")
    assert trace.lost and len(trace.all) + trace.lost == 20000


@pytest.mark.parametrize("line, complaint", [
    ("create s", "already"), ("create a/b", "'/'"), ("create ..", "'..'"), ("create ''", "empty"),
    ("start nothing", "no session 'nothing'"), ("enable-event -u -s ../s a:b", "no session"),
    ("enable-channel -u ../c", "'/'"), ("enable-event -u a:b -c ..", "'..'"),
    ("enable-event -u a:b,test:item", "already"), ("enable-event -u a:b -f 'x =='", "column"),
    ("enable-event -u --syscall read", "needs -k"), ("add-context -u -t vpid -t pid", "'pid'"),
    ("enable-channel -u c --subbuf-size 1G", "1G"), ("track -u --vpid 1,x", "'x'"),
    ("disable-event -u test:item,a:b", "'a:b'"), ("enable-rotation --timer 0", "more than 0"),
    (f"track -u --vpid {','.join(map(str, range(300)))}", "too many"),
    ("enable-event -j a", "--jul is not supported"), ("enable-event -p a", "--python"),
    ("add-context -u -t '$app.a:b'", "not supported"), ("create t -U net://there", "relay"),
    ("create t -C tcp://a -D tcp://a", "--ctrl-url"), ("create t -F ctf-2", "ctf-2"),
    ("create t --live -U net://localhost:1234:5678", "--live-address"),
    ("enable-channel -u c --buffer-allocation junk", "'junk'"),
    ("enable-channel -u c --watchdog-timer x", "'x'"),
    ("enable-channel -u c --output 'mmap|splice'", "--output"),
    ("enable-channel -u c --buffers-global", "kernel's"),
    ("reclaim-memory -u c", "not supported"), ("snapshot record net://there", "relay"),
], ids=lambda value: value[:40])
def test_a_mistake_leaves_the_session_as_it_was(sessions, line, complaint):
    sessions.do("create s -o out", "enable-event -u test:item", "start")
    before = sessions.json("status"), sessions.json("list")
    result = sessions.do(line, status=1)
    assert complaint in result.stderr and not result.stdout
    assert (sessions.json("status"), sessions.json("list")) == before


def test_options_that_change_what_a_script_finds_are_warned_of(sessions):
    assert "--shm-path" in sessions.do("create s --shm-path shm").stderr
    assert "ust/pid" in sessions.do("enable-channel -u a --buffers-pid").stderr
    assert not sessions.do("enable-channel -u b --buffers-uid --buffer-allocation per-cpu "
                           "--watchdog-timer 2s --auto-reclaim-memory older-than:1s").stderr


def test_listing_by_domain(sessions):
    sessions.do(*BEGIN, "track -u --vpid 1")
    assert "Domains:" in sessions.do("list s -d").stdout
    assert sessions.json("list", "s", "-d")[0]["domains"] == ["user"]
    assert [len(sessions.json("list", "s", flag)[0]["tracked"]) for flag in ("-u", "-k")] == [1, 0]


def test_general_options(sessions):
    assert sessions.do("-q -n -v create s").stdout == ""
    assert "--mi is not supported" in sessions.do("--mi xml list", status=2).stderr
    assert "Tracing already stopped" in sessions.do("stop", status=4).stderr
    for command in sessions.do("--list-commands").stdout.split():
        assert f"Usage: weft {command}" in sessions.do(f"help {command}").stdout


def test_commands_that_race(sessions):
    def race(lines):
        racers = [sessions.spawn(sessions.path, *line.split()) for line in lines]
        assert all(racer.communicate()[1] or not racer.returncode for racer in racers)
        return [racer.returncode for racer in racers]

    assert sorted(race(["create s -o out"] * 8)) == [0] + [1] * 7
    assert race([f"enable-event -u -s s a:b{n}" for n in range(8)]) == [0] * 8
    assert sorted(race(["start s"] * 4)) == [0, 4, 4, 4]
    assert len(sessions.json("list", "s")[0]["channels"][0]["rules"]) == 8
    assert race(["destroy s", "rotate s", "destroy s", "stop s", "destroy s"])[::2].count(0) == 1
    assert not sessions.json("list") and not sessions.buffers()


def connect(weft, place):
    folder = os.open(next(weft.rundir.glob(f"weft-*/control/{place}")), os.O_PATH)
    client = socket.socket(socket.AF_UNIX)
    client.connect(f"/proc/self/fd/{folder}/socket")
    os.close(folder)
    return client


@pytest.mark.parametrize("place", ["session-s", "hub"])
def test_garbage_and_stalled_clients_hold_up_nothing(sessions, sources, place):
    sessions.do(*BEGIN, "start", "add-trigger -e a:b --action notify")
    stalled = [connect(sessions, place) for _ in range(300)]
    stalled[-1].send(b"wft1")
    noise = random.Random(1)
    words = [b"/\0start\0--help\0", b"/\0follow\0", b"/\0", b"/\0create\0t\0", b"/\0listen"]
    for message in [noise.randbytes(64), struct.pack("4s3I", b"wft1", 1 << 30, 0, 0),
                    *(struct.pack("4s3I", b"wft1", len(body), 0, 0) + body for body in words)]:
        with connect(sessions, place) as client:
            client.send(message)
            assert struct.unpack_from("3I", client.recv(4096))[2] == 1
    sessions.execute(sources, "item", 1, 1, 3)
    sessions.do("list-triggers", "stop")
    assert len(items(sessions.folder / "out")) == 3
    for client in stalled:
        client.close()


@pytest.mark.root
def test_another_user_can_neither_read_nor_control(sessions, sources):
    sessions.do(*BEGIN, "start", user=ALICE)
    for user in ALICE, BOB:
        sessions.execute(sources, "item", 1, 1, 2, user=user)
    assert "no session 's'" in sessions.do("stop s", user=BOB, status=1).stderr
    assert sessions.json("list", user=BOB) == []
    sessions.execute("ls", sessions.rundir / f"weft-{ALICE}/control", user=BOB, status=2)
    sessions.do("stop s", user=ALICE)
    sessions.do("view out", user=BOB, status=1)
    assert len(items(sessions.folder / "out")) == 2
    assert "needs root" in sessions.do("enable-event -k -s s -a", user=ALICE, status=1).stderr


@pytest.mark.root
def test_under_sudo_a_trace_is_handed_over_once_root_is_done_with_it(sessions, sources):
    sessions.do(*BEGIN, "start", env={"SUDO_UID": str(ALICE), "SUDO_GID": str(ALICE)})
    sessions.execute(sources, "item", 1, 1, 2)
    sessions.do("stop")
    assert (sessions.folder / "out/ust").stat().st_uid == 0
    chunk = sessions.do("rotate").stdout.split()[-1]
    assert len(sessions.json("view", chunk, user=ALICE)) == 2
    sessions.do("start", "destroy")
    assert {path.stat().st_uid for path in (sessions.folder / "out").rglob("*")} == {ALICE}


@pytest.mark.parametrize("how", ["signal", "removal"])
def test_a_session_that_is_ended_from_outside_completes_its_trace(sessions, sources, how):
    sessions.do(*BEGIN, "start")
    sessions.execute(sources, "item", 1, 1, 3)
    if how == "signal":
        os.kill(sessions.background()["s"], signal.SIGTERM)
    else:
        shutil.rmtree(next(sessions.rundir.glob("weft-*/control")))
    wait_until((sessions.folder / "out/weft/losses").read_text)
    assert len(items(sessions.folder / "out")) == 3


def test_a_span_that_outlasts_its_channel_is_counted_as_lost(sessions, program, either_ring):
    puppet = sessions.puppet(program("puppet"))
    sessions.do(*BEGIN, "start")
    puppet("enter")
    first = set(sessions.buffers())
    sessions.do("add-context -u -t vuid", "add-context -u -t vgid")
    wait_until(lambda: not first & set(sessions.buffers()))
    puppet("leave")
    assert "has lost 1 event" in sessions.do("stop").stderr
    assert Trace(sessions.folder / "out").lost == 1


def test_destroy_tells_of_losses_after_a_triggers_stop(sessions, program):
    puppet = sessions.puppet(program("puppet"))
    sessions.do(*BEGIN, "add-trigger -e test:tock --action stop-session s", "start")
    puppet("files 3")
    puppet("tick 3")
    sessions.puppet(program("puppet"))("tock 1")
    wait_until(lambda: "inactive" in sessions.do("status").stdout)
    assert "has lost 3 events" in sessions.do("destroy").stderr


def test_a_snapshot_session_knows_its_losses_between_snapshots(sessions, program):
    puppet = sessions.puppet(program("puppet"))
    sessions.do("create s --snapshot -o out", BEGIN[1], "start")
    puppet("files 3")
    puppet("tick 3")
    assert "has lost 3 events" in sessions.do("stop").stderr
    sessions.do("snapshot record")
    [snapshot] = (sessions.folder / "out").iterdir()
    assert sessions.losses(snapshot) == {"no_buffer": 3}
    assert "lost.no_buffer 3" in (snapshot / "weft/losses").read_text()
    assert "has lost 3 events" in sessions.do("start", "stop").stderr


def test_a_span_that_outlasts_the_table_of_a_map_is_counted_as_lost(sessions, program):
    puppet = sessions.puppet(program("puppet"))
    count = "--action incr-map-value -s s -c m -t user -k {event_name}"
    sessions.do("create s -o out", "add-map-channel m -t user", f"add-trigger -e test:work {count}",
                "start")
    puppet("enter")
    first = set(sessions.buffers())
    sessions.do(f"add-trigger -e test:tick -f 'n > 1' {count}")
    wait_until(lambda: not first & set(sessions.buffers()))
    puppet("leave")
    wait_until(lambda: "1 event" in sessions.do("show-maps").stderr)
