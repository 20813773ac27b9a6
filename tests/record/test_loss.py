"""Emitted = recorded + counted as lost, exactly."""

import collections
import os
import signal
import time

import pytest

from harness import ALICE, NO_RSEQ, Puppet, Trace, summary, wait_until


def steps_by_writer(trace):
    """Also checks that no event is torn."""
    steps = collections.defaultdict(list)
    for event in trace.events("test:step"):
        writer, n = event["writer"], event["n"]
        length = n % 40 if n % 50 else 500
        assert event["_fill_length"] == length
        assert not length or event["fill"] == chr(ord("a") + (writer + n) % 26) * length
        steps[writer].append(n)
    return steps


@pytest.mark.parametrize("way, status", [("_exit", 3), ("crash", 139), ("kill", 137)])
def test_events_survive_their_process(weft, program, way, status, either_ring):
    trace = weft.record("--", program("lifecycle"), way, status=status)
    assert trace.ticks() == list(range(100))


@pytest.mark.slow
def test_more_threads_than_cpus(weft, program, either_ring):
    trace = weft.record("--", program("stress"), "threads", 100, 300)
    assert steps_by_writer(trace) == {writer: list(range(300)) for writer in range(100)}
    assert len({event.tid for event in trace.all}) == 100
    assert "later time" not in trace.stderr


def test_threads_that_overrun_a_small_buffer(weft, program, either_ring):
    trace = weft.record("--buffer-size", "4k", "--", program("stress"), "threads", 16, 4000)
    assert len(trace.all) + trace.lost == 16 * 4000
    assert all(steps == sorted(set(steps)) for steps in steps_by_writer(trace).values())


@pytest.mark.slow
def test_signal_handlers_that_interrupt_events(weft, program, either_ring):
    weft.run("record", "-o", "trace", "--block", "--", "sh", "-c",
             f"{program('stress')} signals 1 300 >counts")
    steps, signals = map(int, (weft.folder / "counts").read_text().split())
    trace = Trace(weft.folder / "trace")
    assert steps_by_writer(trace) == {0: list(range(steps))}
    assert [event["n"] for event in trace.events("test:signal")] == list(range(signals))
    assert any(event["nested"] for event in trace.events("test:signal"))


def test_writers_killed_at_random_while_another_goes_on(weft, program, either_ring):
    trace = weft.record("--block", "--", program("stress"), "killing", 60, 150)
    steps = steps_by_writer(trace)
    survivor, *victims = map(int, trace.stdout.split())
    assert steps[0] == list(range(survivor)) and trace.lost == 0
    assert sum(victims) > 0
    for writer, returned in enumerate(victims, 1):
        # The call that was cut short may have got as far as writing.
        assert steps[writer] in (list(range(returned)), list(range(returned + 1)))


def test_stopped_recorder(weft, program, either_ring):
    recorder = weft.start("--buffer-size", "4k", "--strict", "--", program("puppet"))
    puppet = Puppet(recorder.process)
    recorder.pause()
    puppet("tick 50000")
    recorder.resume()
    time.sleep(1.2)
    puppet("tock 1")
    trace = recorder.wait(status=125)
    assert trace.lost > 0 and len(trace.all) + trace.lost == 50001
    assert weft.losses(trace.path) == {"buffer_full": trace.lost}
    assert "buffer was full" in trace.stderr and "--buffer-size" in trace.stderr
    names = [line["name"] for line in weft.json("view", trace.path)]
    assert (names[0], names[-1] in ("test:tock", "weft:lost")) == ("test:tick", True)
    assert "test:tock" in names


def test_loss_stands_where_it_happened(weft, program):
    recorder = weft.start("--buffer-size", "4k", "--", program("puppet"))
    puppet = Puppet(recorder.process)
    puppet("pin 0")
    for _ in range(3):
        recorder.pause()
        puppet("tick 1000")
        recorder.resume()
        time.sleep(0.7)
    expected = 0
    for line in weft.json("view", recorder.wait().path):
        assert line["name"] == "weft:lost" or line["fields"]["n"] == expected
        expected += line["fields"].get("count", 1)
    assert expected == 3000


def test_block_loses_nothing(weft, program, either_ring):
    trace = weft.record("--block", "--buffer-size", "4k", "--strict", "--", program("stress"),
                        "threads", 8, 3000)
    assert steps_by_writer(trace) == {writer: list(range(3000)) for writer in range(8)}


def test_block_gives_up_at_its_timeout(weft, program):
    recorder = weft.start("--block=1ms", "--buffer-size", "4k", "--", program("puppet"))
    puppet = Puppet(recorder.process)
    recorder.pause()
    puppet("tick 1000")
    recorder.resume()
    trace = recorder.wait()
    assert trace.lost > 0 and len(trace.all) + trace.lost == 1000


def test_event_too_large_for_the_buffer(weft, program):
    trace = weft.record("--block", "--buffer-size", "16k", "--", program("api"), "sizes")
    assert len(trace.all) == 600 and weft.losses(trace.path) == {"too_large": 2}


@pytest.mark.parametrize("limit", ["files", "filesize"])
def test_process_that_cannot_get_a_buffer_counts_and_tries_again(weft, program, limit):
    puppet = weft.puppet(program("puppet"), env=NO_RSEQ)
    puppet(f"{limit} 3")
    recorder = weft.start("-a")
    puppet("tick 100")
    puppet(f"{limit} {1000 if limit == 'files' else 2**40}")
    emitted = 100

    def has_a_buffer():
        nonlocal emitted
        emitted += 1
        puppet("tick 1")
        return "buffer-" in open(f"/proc/{puppet.pid}/maps").read()

    wait_until(has_a_buffer)
    trace = recorder.stop()
    assert trace.ticks() == [emitted - 1]
    assert weft.losses(trace.path) == {"no_buffer": emitted - 1}


@pytest.mark.root
def test_full_disk(weft, program, small_disk):
    (weft.folder / "disk").mkdir()
    inside, disk = small_disk(weft.folder / "disk", "600k")
    result = weft.execute(*inside, weft.path, "record", "--block", "-o", weft.folder / "disk/trace",
                          "--", program("puppet"), input="tick 300000\nenabled\n", status=125)
    assert "No space left on device" in result.stderr and result.stdout.endswith("\n1\n")
    weft.execute("cp", "-r", disk / "trace", "trace")
    trace = Trace(weft.folder / "trace", result)
    assert trace.all and len(trace.all) + trace.lost == 300000
    assert weft.losses(trace.path) == {"write_failed": trace.lost}


def test_file_size_limit_on_the_recorder(weft, program):
    result = weft.execute("prlimit", f"--fsize={4 << 20}", weft.path, "record", "--block", "-o",
                          "trace", "--buffer-size", "64k", "--", program("puppet"),
                          input="pin 0\ntick 1000000\n", status=125)
    assert "File too large" in result.stderr and sum(summary(result.stderr)) == 1000000
    weft.execute("babeltrace2", "-o", "dummy", "trace")


def test_trace_of_a_killed_recorder_opens(weft, program):
    recorder = weft.start("-a")
    weft.execute(program("lifecycle"))
    wait_until(lambda: len(weft.peek(recorder.path).splitlines()) == 103)
    recorder.process.send_signal(signal.SIGKILL)
    assert Trace(recorder.path).ticks() == list(range(100))
    assert "was killed" in weft.run("view", recorder.path).stderr


def test_removed_board_is_reported(weft):
    recorder = weft.start("-a", "--strict")
    next(weft.rundir.glob("weft-*/board")).unlink()
    assert "was removed" in recorder.stop(status=1).stderr


def test_recorder_memory_does_not_grow(weft, program):
    recorder = weft.start("--block", "--buffer-size", "1M", "--", program("puppet"),
                          env={"ASAN_OPTIONS": "quarantine_size_mb=0"})
    puppet = Puppet(recorder.process)

    def kib():
        status = open(f"/proc/{recorder.process.pid}/status").read()
        return int(status.split("RssAnon:")[1].split()[0])

    puppet("tick 1")
    wait_until(lambda: "test:tick" in weft.peek(recorder.path))
    early = kib()
    # The trace grows by 220 MiB. The spool keeps 4 MiB, and borrows 64 more if the disk stalls.
    puppet("tick 10999999")
    assert kib() < early + (5 + 64) * 1024
    wait_until(lambda: kib() < early + 5 * 1024, "the borrowed blocks to be freed")
    assert summary(recorder.finish().stderr) == (11_000_000, 0)


def test_a_long_trace_leaves_the_page_cache(weft, program):
    if weft.execute("stat", "-fc", "%T", weft.folder).stdout == "tmpfs\n":
        pytest.skip("the tests' folder is in memory")
    recorder = weft.start("--block", "--", program("puppet"))
    puppet = Puppet(recorder.process)
    puppet("pin 0")
    puppet("tick 2000000")
    count = 2_000_000

    def is_mostly_gone():
        nonlocal count
        puppet("tick 20000")
        count += 20_000
        stream = max(recorder.path.rglob("channel0_*"), key=lambda path: path.stat().st_size)
        cached = int(weft.execute("fincore", "-nbo", "RES", stream).stdout)
        return cached < 12 << 20 and stream.stat().st_size > 32 << 20

    wait_until(is_mostly_gone)
    assert summary(recorder.finish().stderr) == (count, 0)
    report, = weft.json("report", recorder.path)
    assert report["events"] == {"test:tick": count}


@pytest.mark.parametrize("policy, threads", [
    ("--other", {os.SCHED_OTHER, os.SCHED_BATCH}), ("--idle", {os.SCHED_IDLE})])
def test_the_thread_that_writes_files_does_not_preempt(weft, policy, threads):
    recorder = weft.spawn("chrt", policy, 0, weft.path, "record", "-o", weft.new_trace(), "--",
                          "sh", "-c", "chrt -p $$; exec cat")
    assert recorder.stdout.readline().split()[-1] == "SCHED_" + policy[2:].upper()
    wait_until(lambda: threads == {os.sched_getscheduler(int(task))
                                   for task in os.listdir(f"/proc/{recorder.pid}/task")})
    recorder.communicate()


@pytest.mark.root
def test_process_that_has_changed_root_is_counted(weft, program):
    jail = weft.folder / f"jail{weft.rundir}"
    jail.mkdir(parents=True)
    trace = weft.record("--block", "--", program("puppet"), input="chroot jail\ntick 1000\n")
    assert weft.losses(trace.path) == {"no_buffer": 1000} and list(jail.iterdir()) == []


@pytest.mark.root
def test_process_that_cannot_read_roots_board_is_reported_and_tries_again(weft, program):
    puppet = weft.puppet(program("puppet"), user=ALICE)
    puppet("files 3")
    recorder = weft.start("-a", "--strict")
    assert puppet("enabled") == 0
    puppet("files 100")
    wait_until(lambda: puppet("enabled"))
    assert "could not tell whether it is in scope" in recorder.stop(status=1).stderr
