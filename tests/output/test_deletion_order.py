"""--max-size deletes the oldest events, whichever rings they waited in and for however long."""

import os
import shutil
import signal

import pytest

from harness import ALICE, Puppet, Trace, deleted, summary

CPUS = sorted(os.sched_getaffinity(0))
BOTH_WAYS = pytest.mark.parametrize("cpus", [(CPUS[0], CPUS[-1]), (CPUS[-1], CPUS[0])],
                                    ids=["up", "down"])
TICKS = "{crowd} flood 80000"
READS = "dd if=/dev/zero of=/dev/null bs=1 count=25000 status=none"
LAST_TICK = "{crowd} tick 999999"
LAST_CALL = "mkdir last"


def events_of_chunks(path):
    """Reads each chunk alone, and checks that it ends before the next one begins."""
    events = [event for chunk in sorted(path.iterdir()) for event in Trace(chunk).all]
    times = [event.time for event in events]
    assert times == sorted(times)
    return events


def record_script(weft, program, script):
    """Returns the names of the events that were kept. Some must have been deleted."""
    done = weft.run("record", "-o", "trace", "--max-size", "1M", "-e", "test:tick",
                    "-e", "syscall:read,openat,mkdir,mkdirat", "--", "sh", "-c",
                    script.format(crowd=program("crowd", "-pthread")))
    events = events_of_chunks(weft.folder / "trace")
    assert deleted(done.stderr) and summary(done.stderr) == (len(events) + deleted(done.stderr), 0)
    return [event.name for event in events]


def block_in_a_call(program):
    """Shell commands that leave a job blocked on a path which could not be read at the entry."""
    return f"""{program("calls")} blocked &
        until [ -p $WEFT_RUNDIR/fifo ]; do sleep 0.05; done; sleep 0.05"""


@BOTH_WAYS
@pytest.mark.parametrize("turn", [80000, 2000])
def test_a_recorder_that_is_behind_keeps_the_newest_of_all_cpus(weft, program, cpus, turn):
    recorder = weft.start("-a", "--max-size", "1M")
    puppet = weft.puppet(program("puppet"))
    recorder.pause()
    for number in range(80000 // turn):
        puppet(f"pin {cpus[number % 2]}")
        puppet(f"tick {turn}")
    puppet(f"pin {cpus[1]}")
    puppet("tick 1")
    # The recorder then finds all the events waiting when it ends.
    recorder.process.send_signal(signal.SIGINT)
    recorder.resume()
    stderr = recorder.finish().stderr
    ticks = [event["n"] for event in events_of_chunks(recorder.path)]
    assert summary(stderr) == (80001, 0) and 0 < deleted(stderr) == 80001 - len(ticks)
    assert len(ticks) > 20000 and ticks == [*range(deleted(stderr), 80001)]


def test_a_recorder_that_keeps_up_ends_a_chunk_at_one_time_on_all_cpus(weft, program):
    recorder = weft.start("--max-size", "1M", "--block", "--buffer-size", "16k", "--",
                          program("puppet"))
    puppet = Puppet(recorder.process)
    for number in range(400):
        puppet(f"pin {CPUS[-(number % 2)]}")
        puppet("tick 200")
    stderr = recorder.finish().stderr
    ticks = [event["n"] for event in events_of_chunks(recorder.path)]
    assert deleted(stderr) and ticks == [*range(deleted(stderr), 80000)]
    assert "oldest events were deleted" in weft.run("report", recorder.path).stdout


def test_a_buffer_that_appears_while_the_recorder_is_stopped_is_merged_too(weft, program):
    """A program without restartable sequences creates a buffer of its own."""
    crowd = program("crowd", "-pthread")
    done = weft.run("record", "-o", "trace", "--max-size", "1M", "--", "sh", "-c", f"""
        {crowd} tick 0; sleep 0.05; kill -STOP $PPID
        GLIBC_TUNABLES=glibc.pthread.rseq=0 {crowd} flood 80000
        {crowd} pin {CPUS[0]} flood 2500 pin {CPUS[-1]} tick 999999
        sleep 0.05; kill -CONT $PPID; sleep 0.3""")
    assert deleted(done.stderr) and events_of_chunks(weft.folder / "trace")[-1]["n"] == 999999


def test_a_call_that_returns_in_a_later_chunk_is_not_said_never_to_return(host, program):
    crowd = program("crowd", "-pthread")
    host.run("record", "-o", "trace", "--max-size", "16M", "-e", "test:tick",
             "-e", f"uretprobe:{crowd}:main", "--", "taskset", "-c", CPUS[0], "sh", "-c",
             f"{crowd} flood 100000; {shutil.copy(crowd, host.folder)} flood 150000")
    first, *_, last = sorted((host.folder / "trace").iterdir())
    for chunks in [first], [first, last]:
        assert "(no return in this trace)" in host.run("view", "-x", "test:tick", *chunks).stdout
    assert "return" not in host.run("view", "-x", "test:tick", "trace").stdout
    assert "deleted" not in host.run("report", "trace").stdout


@pytest.mark.root
@pytest.mark.parametrize("users", [(None, ALICE), (ALICE, None)], ids=["root-first", "root-last"])
def test_one_users_old_events_do_not_push_out_anothers_new_ones(weft, program, users):
    recorder = weft.start("-a", "--max-size", "1M")
    busy, quiet = (weft.puppet(program("puppet"), user=user) for user in users)
    quiet("tick 1")
    recorder.pause()
    busy("tick 80000")
    quiet("tock 7")
    recorder.process.send_signal(signal.SIGINT)
    recorder.resume()
    assert deleted(recorder.finish().stderr)
    assert events_of_chunks(recorder.path)[-1].name == "test:tock"


@BOTH_WAYS
@pytest.mark.parametrize("flood, last, name", [(READS, LAST_TICK, "test:tick"),
                                               (READS, LAST_CALL, "syscall_entry_mkdir"),
                                               (TICKS, LAST_CALL, "syscall_entry_mkdir")],
                         ids=["tick-after-calls", "call-after-calls", "call-after-ticks"])
def test_the_kernels_rings_are_merged_too(host, program, cpus, flood, last, name):
    # After the sleep, the recorder's first drain also takes the packets that are not full.
    kept = record_script(host, program, f"""kill -STOP $PPID
        taskset -c {cpus[0]} {flood}; taskset -c {cpus[1]} {last}; sleep 0.6
        kill -CONT $PPID; sleep 0.3""")
    assert any(found.startswith(name) for found in kept)


def test_a_ring_that_waits_for_a_calls_exit_does_not_push_out_newer_events(host, program):
    on_one_cpu = f"taskset -c {CPUS[0]}"
    kept = record_script(host, program, f"{on_one_cpu} {block_in_a_call(program)}; "
                                        f"{on_one_cpu} {READS}; {LAST_TICK}; wait")
    assert "test:tick" in kept


def test_a_ring_that_holds_little_still_waits_for_a_calls_exit(host, program):
    host.run("record", "-o", "trace", "--strict", "--max-size", "1M", "-e", "syscall:read,openat",
             "--", "taskset", "-c", CPUS[0], "sh", "-c", f"""{block_in_a_call(program)}
             dd if=/dev/zero of=/dev/null bs=1 count=700 status=none; wait""")
    assert 'filename="fifo"' in host.run("view", "trace").stdout


def test_a_chunk_that_can_grow_waits_for_a_calls_exit(host, program):
    host.run("record", "-o", "trace", "--strict", "--max-size", "1G", "-e", "test:tick",
             "-e", "syscall:openat", "--", "sh", "-c", f"""{block_in_a_call(program)}
             {program("crowd", "-pthread")} flood 100000; wait""")
    assert 'filename="fifo"' in host.run("view", "-e", "syscall:openat", "trace").stdout


def test_the_report_dates_a_loss_that_is_older_than_all_events(weft, program):
    recorder = weft.start("-a", "--max-size", "1M", "--buffer-size", "4M")
    puppet = weft.puppet(program("puppet"))
    recorder.pause()
    for line in f"pin {CPUS[0]}", "tick 200000", f"pin {CPUS[-1]}", "tick 100000":
        puppet(line)
    recorder.process.send_signal(signal.SIGINT)
    recorder.resume()
    recorder.finish()
    first = weft.run("view", recorder.path).stdout.split("\n", 1)[0]
    assert "weft:lost" in first
    assert f"lost between {first.split()[0]} and" in weft.run("report", recorder.path).stdout
