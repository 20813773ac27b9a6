"""Size limits and full disks: the newest events survive, and all others are counted."""

import itertools
import shutil
import signal
from pathlib import Path

import pytest

from harness import ALICE, Puppet, Trace, deleted, summary, wait_until
from packets import losses_in_trace_compass


class Disk:
    """A small file system, with the commands that run on it."""

    def __init__(self, weft, small_disk, size):
        self.weft = weft
        self.path = weft.folder / "disk"
        self.path.mkdir()
        self.inside, self.outside = small_disk(self.path, size)

    def record(self, *arguments):
        return self.weft.spawn(*self.inside, self.weft.path, "record", "-o", self.path / "trace",
                               *arguments)

    def fill(self):
        with open(self.outside / "filler", "ab", buffering=0) as filler, pytest.raises(OSError):
            while True:
                filler.write(bytes(65536))

    def use_up_inodes(self, spare=0):
        with pytest.raises(OSError):
            for number in itertools.count():
                (self.outside / f"filler{number}").touch()
        for number in range(spare):
            (self.outside / f"filler{number}").unlink()

    def free(self):
        for filler in self.outside.glob("filler*"):
            filler.unlink()

    def copy_out(self):
        self.weft.execute("cp", "-r", self.outside / "trace", "copy")
        losses_in_trace_compass(self.weft.folder / "copy")
        assert not self.weft.run("view", "-e", "no:such", "copy").stderr.count("damaged")
        return self.weft.folder / "copy"


def account(path):
    lines = (path / "weft/losses").read_text().splitlines()
    return {key: int(count) for key, count in map(str.split, lines)}


def ticks_of_parts(path):
    return [n for part in sorted(path.iterdir()) for n in Trace(part).ticks()]


def size_on_disk(weft, path):
    return int(weft.execute("du", "-sB1", path).stdout.split()[0])


def start_ticking(disk, program, *options):
    """With --block and a small buffer, the recorder is never far behind the puppet."""
    recorder = disk.record("--block", "--buffer-size", "64k", *options, "--", program("puppet"))
    puppet = Puppet(recorder)
    puppet("pin 0")
    return recorder, puppet


@pytest.mark.root
@pytest.mark.parametrize("limit", ["1M", "1G"])
def test_a_disk_that_is_smaller_than_the_limit(weft, program, small_disk, limit):
    disk = Disk(weft, small_disk, "600k")
    recorder, puppet = start_ticking(disk, program, "--max-size", limit)
    puppet("tick 100000")
    stderr = recorder.communicate()[1]
    assert recorder.returncode == 0 and summary(stderr) == (100000, 0)
    path = disk.copy_out()
    assert ticks_of_parts(path) == [*range(deleted(stderr), 100000)]
    assert 0 < deleted(stderr) < 85000 and "the disk has less room" in stderr
    assert account(max(path.iterdir()))["deleted"] == deleted(stderr)


@pytest.mark.root
@pytest.mark.parametrize("before", [20000, 70000])
def test_a_disk_that_another_program_fills(weft, program, small_disk, before):
    disk = Disk(weft, small_disk, "64M")
    recorder, puppet = start_ticking(disk, program, "--max-size", "32M")
    puppet(f"tick {before}")
    disk.fill()
    puppet("tick 100000")
    stderr = recorder.communicate()[1]
    ticks, (recorded, lost) = ticks_of_parts(disk.copy_out()), summary(stderr)
    assert ticks[-5000:] == [*range(before + 95000, before + 100000)]
    assert recorded + lost == before + 100000 and len(ticks) + deleted(stderr) == recorded


@pytest.mark.root
def test_a_program_that_takes_all_freed_room_does_not_empty_the_trace(weft, program, small_disk):
    disk = Disk(weft, small_disk, "2M")
    recorder, puppet = start_ticking(disk, program, "--max-size", "1G")
    puppet("tick 80000")
    for _ in range(60):
        disk.fill()
        puppet("tick 2000")
    assert size_on_disk(weft, disk.outside / "trace") > 400000
    disk.free()
    puppet("tick 10000")
    stderr = recorder.communicate()[1]
    ticks, (recorded, lost) = ticks_of_parts(disk.copy_out()), summary(stderr)
    assert ticks[-5000:] == [*range(205000, 210000)]
    assert recorded + lost == 210000 and len(ticks) + deleted(stderr) == recorded


@pytest.mark.root
@pytest.mark.parametrize("before", [0, 10000])
def test_a_trace_goes_on_when_the_disk_has_room_again(weft, program, small_disk, before):
    disk = Disk(weft, small_disk, "16M")
    recorder, puppet = start_ticking(disk, program)
    puppet(f"tick {before}")
    disk.fill()
    puppet("name latecomer")
    puppet("tock 1")
    # This is more than the recorder can hold, so some of it has met the full disk.
    puppet("tick 400000")
    disk.free()
    puppet("tick 10000")
    stderr = recorder.communicate()[1]
    assert recorder.returncode == 125 and "No space left" in stderr
    trace = Trace(disk.copy_out())
    assert summary(stderr) == (len(trace.all), trace.lost)
    assert len(trace.all) + trace.lost == before + 410001
    assert trace.ticks()[-10000:] == [*range(before + 400000, before + 410000)]
    assert weft.losses(trace.path) == {"write_failed": trace.lost}
    assert weft.json("view", trace.path)[-1]["thread"]


@pytest.mark.root
def test_trace_files_take_turns_on_a_disk_that_is_too_small(sessions, program, small_disk):
    disk = Disk(sessions, small_disk, "400k")
    sessions.execute(*disk.inside, sessions.path, "create", "s", "-o", disk.path / "trace")
    sessions.do("enable-channel -u c --tracefile-size 64k --tracefile-count 100",
                "enable-event -u -c c -a", "start")
    sessions.execute(program("puppet"), input="pin 0\ntick 60000\n")
    sessions.do("destroy")
    path = disk.copy_out()
    counts = account(path)
    assert Trace(path).ticks() == [*range(counts["deleted"], 60000)]
    assert counts["recorded"] == 60000 - counts["deleted"] > 15000


@pytest.mark.root
def test_snapshots_on_a_disk_that_is_smaller_than_the_buffers(weft, program, small_disk):
    disk = Disk(weft, small_disk, "500k")
    recorder = disk.record("--snapshot", "--buffer-size", "2M", "--max-size", "1G", "--on",
                           "test:tock", "--do", "snapshot", "--do", "notify", "--",
                           program("puppet"))
    stderr = recorder.communicate("pin 0\n" + "tick 50000\ntock 1\n" * 3 + "tick 1\n")[1]
    assert recorder.returncode == 0, stderr
    assert Trace(max(disk.copy_out().iterdir())).ticks()[-1000:] == [*range(149001, 150001)]


@pytest.mark.root
def test_a_snapshot_follows_one_that_failed(weft, program, small_disk):
    disk = Disk(weft, small_disk, "1M")
    recorder = disk.record("--snapshot", "--", program("puppet"))
    puppet = Puppet(recorder)
    puppet("tick 100")
    disk.fill()
    recorder.send_signal(signal.SIGUSR2)
    assert "No space left" in recorder.stderr.readline()
    disk.free()
    puppet("tick 100")
    recorder.communicate()
    assert Trace(max(disk.copy_out().iterdir())).ticks() == [*range(200)]


@pytest.mark.root
def test_a_snapshot_is_whole_once_the_disk_has_room_again(weft, program, small_disk):
    disk = Disk(weft, small_disk, "32M")
    recorder = disk.record("--snapshot", "--buffer-size", "4M", "--max-size", "1G", "--",
                           program("puppet"))
    puppet = Puppet(recorder)
    puppet("pin 0")
    puppet("tick 50000")
    disk.fill()
    recorder.send_signal(signal.SIGUSR2)
    assert "No space left" in recorder.stderr.readline()
    disk.free()
    recorder.communicate()
    assert Trace(max(disk.copy_out().iterdir())).ticks() == [*range(50000)]


@pytest.mark.root
def test_a_channel_without_a_limit_deletes_no_files_of_another(sessions, program, small_disk):
    disk = Disk(sessions, small_disk, "1M")
    sessions.execute(*disk.inside, sessions.path, "create", "s", "-o", disk.path / "trace")
    sessions.do("enable-channel -u kept --tracefile-size 64k --tracefile-count 100",
                "enable-event -u -c kept test:tock", "enable-channel -u busy",
                "enable-event -u -c busy test:tick", "start")
    sessions.execute(program("puppet"), input="pin 0\n" + "tock 1\n" * 20000)
    sessions.do("stop", "start")
    sessions.execute(program("puppet"), input="pin 0\ntick 200000\n")
    sessions.execute(sessions.path, "destroy", status=1)
    trace = Trace(disk.copy_out())
    assert trace.lost and len(trace.events("test:tock")) == 20000


def test_a_chunk_that_cannot_grow_is_followed_by_another(weft, program):
    result = weft.execute("prlimit", f"--fsize={4 << 20}", weft.path, "record", "--block", "-o",
                          "trace", "--buffer-size", "64k", "--max-size", "1G", "--",
                          program("puppet"), input="pin 0\ntick 1000000\n", status=125)
    recorded, lost = summary(result.stderr)
    assert recorded + lost == 1000000 and recorded > 800000
    assert weft.losses(weft.folder / "trace") == {"write_failed": lost}


def test_names_that_outweigh_their_events_still_end_a_chunk(weft, program):
    recorder = weft.start("--max-size", "1M", "--stack", "--", program("crowd", "-pthread"),
                          "fork", 1000)
    recorder.finish()
    assert 300000 < size_on_disk(weft, recorder.path) <= 1 << 20


@pytest.mark.root
def test_a_snapshot_that_gets_its_room_from_an_old_one_is_no_failure(weft, program, small_disk):
    disk = Disk(weft, small_disk, "3M")
    recorder = disk.record("--snapshot", "--max-size", "4M", "--", program("puppet"))
    puppet = Puppet(recorder)
    puppet("pin 0")
    puppet("tick 20000")
    recorder.send_signal(signal.SIGUSR2)
    assert "snapshot-0001" in recorder.stderr.readline()
    disk.fill()
    puppet("tick 100")
    stderr = recorder.communicate()[1]
    assert recorder.returncode == 0 and "cannot write" not in stderr
    assert Trace(max(disk.copy_out().iterdir())).ticks()[-1] == 20099


def test_the_limit_covers_large_metadata(weft, program):
    recorder = weft.start("--max-size", "1M", "--block", "--", program("large_metadata"))
    stderr = recorder.finish().stderr
    assert max(file.stat().st_size for file in recorder.path.rglob("metadata")) > 200000
    assert size_on_disk(weft, recorder.path) <= 1 << 20
    assert ticks_of_parts(recorder.path)[-1] == 99999 and deleted(stderr)


def test_the_limit_of_a_sessions_snapshot_covers_large_metadata(sessions, program):
    sessions.do("create s --snapshot -o out", "enable-channel -u c --subbuf-size 4k "
                "--num-subbuf 64", "enable-event -u -c c -a", "start")
    sessions.execute(program("large_metadata"))
    [whole] = Path(sessions.do("snapshot record").stdout.split()[-1]).rglob("metadata")
    limit = whole.stat().st_size + 64 * 1024
    path = Path(sessions.do(f"snapshot record -m {limit}").stdout.split()[-1])
    assert size_on_disk(sessions, path) <= limit
    ticks, counts = Trace(path).ticks(), account(path)
    assert ticks == [*range(100000 - counts["recorded"], 100000)] and ticks and counts["deleted"]
    assert not sessions.run("view", path).stderr


@pytest.mark.root
def test_a_directory_that_cannot_be_made_stops_one_user_for_a_while(weft, program, small_disk):
    disk = Disk(weft, small_disk, "8M,nr_inodes=64")
    recorder = disk.record("-a", "--buffer-size", "1M")
    assert "recording to" in recorder.stderr.readline()
    first, late = weft.puppet(program("puppet")), weft.puppet(program("puppet"), user=ALICE)
    first("pin 0")
    first("tock 1")
    wait_until(lambda: "tock n=1" in weft.peek(disk.outside / "trace"))
    disk.use_up_inodes()
    late("tick 100")
    assert "cannot create" in recorder.stderr.readline()
    first("tock 2")
    wait_until(lambda: "tock n=2" in weft.peek(disk.outside / "trace"))
    disk.free()
    late("tick 100")
    recorder.send_signal(signal.SIGINT)
    stderr = recorder.communicate()[1]
    trace = Trace(disk.copy_out())
    assert summary(stderr) == (len(trace.all), trace.lost)
    assert trace.ticks() == [*range(trace.lost, 200)] and trace.lost <= 100
    assert weft.json("view", trace.path)[-1]["thread"]


@pytest.mark.root
def test_a_session_goes_on_after_a_rotation_that_filled_the_disk(sessions, program, small_disk):
    disk = Disk(sessions, small_disk, "8M,nr_inodes=64")
    sessions.execute(*disk.inside, sessions.path, "create", "s", "-o", disk.path / "trace")
    sessions.do("enable-event -u -a", "start")
    # The archive takes the last two, so the next chunk gets no directories.
    disk.use_up_inodes(spare=2)
    sessions.do("rotate")
    disk.free()
    sessions.execute(program("puppet"), input="tick 100\n")
    sessions.execute(sessions.path, "stop", status=1)
    shutil.rmtree(disk.outside / "trace/archives")
    path = disk.copy_out()
    assert Trace(path).ticks() == [*range(100)] and account(path)["recorded"] == 100
