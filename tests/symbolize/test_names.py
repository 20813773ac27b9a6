"""Threads' names and processes' mappings last as long as an event can refer to them."""

import mmap
import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import ALICE, BOB, wait_until

CPUS = sorted(os.sched_getaffinity(0))
WHILE_STOPPED = 'kill -STOP $PPID; "$@"; kill -CONT $PPID'
IN_A_CONTAINER = pytest.param(["unshare", "--pid", "--fork", "--mount-proc"],
                              marks=pytest.mark.root, id="container")


@pytest.fixture
def crowd(weft, program):
    """A copy, which a test may delete."""
    return Path(shutil.copy(program("crowd", "-pthread"), weft.folder))


def step(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline()


def ticks(weft, trace, *options):
    return [line for line in weft.json("view", trace, *options) if line["name"] == "test:tick"]


def names(weft, trace):
    return {line["fields"]["n"]: line["thread"] for line in ticks(weft, trace)}


def functions(line):
    return [frame["function"] for frame in line["stack"]["user"]]


def private_kib(pid):
    return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def test_few_threads_read_the_memory_map_at_once(weft, crowd):
    trace = weft.record("--stack", "--strict", "--", crowd, "slowly", 1, "together", 200,
                        "readers", 0)
    assert 1 <= int(trace.stdout) <= 4
    found = ticks(weft, trace.path)
    assert len(found) == 200 and not any(line["stack"]["truncated"] for line in found)


def test_threads_have_names_however_many_start_before_the_recorder_runs(weft, crowd, either_ring):
    weft.run("record", "-o", "trace", "--strict", "--", "sh", "-c", WHILE_STOPPED, "sh", crowd,
             "threads", 6000)
    assert names(weft, "trace") == {n: f"w{n}" for n in range(6000)}


def test_a_flight_recorders_ring_keeps_the_name_that_its_log_had_no_room_for(weft, crowd,
                                                                             either_ring):
    weft.run("record", "-o", "trace", "--snapshot", "--buffer-size", "4k", "--", "sh", "-c",
             WHILE_STOPPED, "sh", crowd, "threads", 4000, "flood", 20000)
    assert names(weft, "trace")[19999] == "crowd"


def test_a_name_that_is_lost_is_counted(weft, crowd):
    recorder = weft.start("-a", "--strict")
    recorder.pause()
    weft.execute(crowd, "tick", 0)
    [buffer] = weft.buffers()
    with open(buffer, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        # An entry of the log of names has its serial number 24 bytes before the thread's name.
        memory[(at := memory.find(b"crowd\0") - 24):at + 8] = bytes(8)
    recorder.resume()
    recorder.process.send_signal(signal.SIGINT)
    result = recorder.finish(status=1)
    assert " 1 thread ended before the recorder could learn" in result.stderr
    assert names(weft, recorder.path) == {0: None}


@pytest.mark.parametrize("mode", [["--snapshot", "--buffer-size", "64k"], ["--max-size", "2M"]],
                         ids=["snapshot", "chunks"])
@pytest.mark.parametrize("wrapper", [pytest.param([], id="plain"), IN_A_CONTAINER])
def test_a_thread_keeps_its_name_while_others_come_and_go(weft, crowd, mode, wrapper):
    keeper = shutil.copy(crowd, weft.folder / "keeper")
    weft.run("record", "-o", "trace", *mode, "--", *wrapper, "sh", "-c",
             f"{crowd} threads 6000; {keeper} tick 0 threads 14000 tick 99999")
    newest = max((weft.folder / "trace").glob("*-*"))
    found = names(weft, newest)
    assert found.pop(99999) == "keeper"
    assert all(name == f"w{n}" for n, name in found.items() if n)


def test_each_snapshot_names_the_kernels_threads(host, program):
    puppet = host.puppet(program("puppet"))
    recorder = host.start("--snapshot", "-e", "syscall:getpid", "-p", puppet.pid)
    puppet("pid")
    recorder.process.send_signal(signal.SIGUSR2)
    wait_until(lambda: [*recorder.path.glob("snapshot-*")])
    recorder.process.send_signal(signal.SIGINT)
    recorder.finish()
    snapshots = sorted(recorder.path.glob("snapshot-*"))
    assert len(snapshots) > 1
    for snapshot in snapshots:
        assert {line["thread"] for line in host.json("view", snapshot)} == {"puppet"}


@pytest.mark.parametrize("wrapper", [pytest.param([], id="plain"), IN_A_CONTAINER])
def test_a_renamed_thread_gets_its_new_name(weft, program, wrapper):
    recorder = weft.start("-a", "-t", "procname")
    puppet = weft.puppet(*wrapper, program("puppet"))
    puppet("tock 0")
    puppet("name renamed")
    wait_until(lambda: puppet("tock 1") and 'procname="renamed"' in weft.peek(recorder.path))
    puppet("tock 2")
    trace = recorder.stop()
    first, *_, last = weft.json("view", trace.path)
    assert first["thread"] == first["process"] == first["context"]["procname"] == "puppet"
    assert last["thread"] == last["process"] == last["context"]["procname"] == "renamed"


@pytest.mark.root
@pytest.mark.parametrize("pid", [1, 2])
def test_a_sandboxed_child_is_not_taken_for_one_of_the_machines(weft, program, pid):
    (weft.folder / "jail").mkdir()
    recorder = weft.start("-a")
    puppet = weft.puppet(program("puppet"))
    for line in "tock 0", "chroot jail", "unshare", *["fork"] * pid, "tock 1":
        puppet(line)
    # Once this one's new name is known, the recorder has had a look at all names.
    witness = weft.puppet(program("puppet"))
    witness("tock 2")
    witness("name renamed")
    wait_until(lambda: witness("tock 2") and " renamed[" in weft.peek(recorder.path))
    puppet("tock 3")
    lines = weft.json("view", recorder.stop().path, "-f", "n == 3")
    assert [(line["context"]["vpid"], line["thread"]) for line in lines] == [(pid, "puppet")]


def test_a_rename_costs_no_system_call_unless_procname_is_used(weft, program):
    recorder = weft.start("-a", "-t", "ip")
    puppet = weft.puppet(program("puppet"))
    for line in "tock 0", "name renamed", "sandbox":
        puppet(line)
    wait_until(lambda: puppet("tock 1") and " renamed[" in weft.peek(recorder.path))
    puppet("tock 2")
    assert recorder.stop().all[-1]["n"] == 2


@pytest.mark.slow
@pytest.mark.parametrize("selector", ["test:tick", pytest.param("syscall:exit_group",
                                                                marks=pytest.mark.root)])
def test_a_flight_recorder_keeps_only_what_its_rings_need(weft, crowd, selector):
    # The old event's ring is not written to again, so it outlives all that come after it.
    old = shutil.copy(crowd, weft.folder / "old")
    steps = "await 0 fork 700 " * 8
    recorder = weft.start("--snapshot", "--buffer-size", "64k", "-e", selector, "--stack=user",
                          "--", "sh", "-c", f"""
        {old} pin {CPUS[0]} tick 99999 await 0; rm {old}; exec {crowd} pin {CPUS[-1]} {steps}""")
    sizes = []
    recorder.process.stdout.readline()
    wait_until(lambda: old in [Path(os.path.realpath(fd))
                               for fd in Path(f"/proc/{recorder.process.pid}/fd").iterdir()])
    while step(recorder.process):
        time.sleep(0.6)
        sizes.append(private_kib(recorder.process.pid))
    recorder.finish()
    found = [line for line in weft.json("view", recorder.path) if line["name"] != "weft:lost"]
    assert found[0]["thread"] == "old" and not found[0]["stack"]["truncated"]
    assert "_start" in functions(found[0]) and not any(line["stack"]["truncated"] for line in found)
    assert sizes[-1] - sizes[2] < 3000, sizes


def test_stacks_that_the_recorder_was_too_late_for_are_counted(weft, crowd):
    result = weft.run("record", "-o", "trace", "--stack", "--strict", "--", "sh", "-c",
                      WHILE_STOPPED, "sh", crowd, "exec", 1500, status=125)
    incomplete = sum(line["stack"]["truncated"] for line in ticks(weft, "trace"))
    assert f" {incomplete:,} had a stack that is incomplete" in result.stderr
    assert f"stacks {incomplete}\n" in (weft.folder / "trace/weft/losses").read_text()


def test_a_stack_whose_program_was_deleted_is_counted(weft, crowd):
    result = weft.run("record", "--stack", "--strict", "--", "sh", "-c", WHILE_STOPPED, "sh", "sh",
                      "-c", f"{crowd} tick 0; rm {crowd}", status=125)
    assert " 1 had a stack that is incomplete" in result.stderr


@pytest.mark.parametrize("scene", ["deep", "wide", "coroutine"])
@pytest.mark.parametrize("unwinding", ["cfi", "fp"])
def test_a_stack_beyond_the_limits_is_no_loss(weft, program, scene, unwinding):
    trace = weft.record("--stack", "--unwind", unwinding, "--strict", "--", program("stacks"),
                        scene)
    assert weft.json("view", trace.path)[0]["stack"]["truncated"]


@pytest.mark.root
def test_a_user_cannot_misname_anothers_thread_or_code(weft, program):
    # Without address randomisation, the two programs have their code at the same addresses.
    victim = shutil.copy(program("crowd", "-pthread", "-no-pie"), weft.folder / "victim")
    forger = shutil.copy(victim, weft.folder / "forger")
    recorder = weft.start("-a", "--stack")
    process = weft.spawn(victim, "tick", 1, "await", 0, "tick", 3, "await", 0, user=ALICE)
    pid = int(process.stdout.readline())
    weft.execute(forger, "forge", pid, "tick", 2, user=BOB)
    step(process)
    found = ticks(weft, recorder.stop().path)
    assert [line["context"]["vtid"] for line in found] == [pid] * 3
    assert [line["thread"] for line in found] == ["victim", "forger", "victim"]
    assert [line["stack"]["user"][0]["object"] for line in found] == [
        str(victim), str(forger), str(victim)]


@pytest.mark.root
@pytest.mark.parametrize("selector", ["test:mark", "syscall:getppid"])
@pytest.mark.parametrize("owner, is_believed", [(ALICE, True), (BOB, False)])
def test_a_map_of_generated_code_must_be_its_processs_own(weft, program, selector, owner,
                                                          is_believed):
    recorder = weft.start("-e", selector, "--stack=user", "--user", ALICE, "--", program("stacks"),
                          "generated", "await")
    path = Path(recorder.process.stdout.readline().strip())
    os.chown(path, owner, owner)
    trace = recorder.wait()
    path.unlink()
    assert ("js::" in str(functions(weft.json("view", trace.path)[0]))) == is_believed
