"""The recorder or the process dies, stops or runs short in the middle of an attach."""

import os
import re
import resource
import signal

import pytest

from attaching import Target
from harness import TIMEOUT, Puppet, wait_until
from patching import BY_PATCH
from soaking import some


def strike_recorder(weft, program, target, step, how=signal.SIGKILL, functions="dawdle,add"):
    """Starts a short recording that gets a signal at its `step`th call that can change a process.

    Returns the recorder, and how many such calls it has made.
    """
    report = weft.folder / "report"
    report.unlink(missing_ok=True)
    recorder = weft.spawn(program("at_call", "-DONLY_PATCHING", link="none"), int(how), step,
                          report, weft.path, "stat", "-d", "1ms", *target.options(functions),
                          env={"ASAN_OPTIONS": "detect_leaks=0"})
    wait_until(lambda: report.exists() and report.read_text(), seconds=TIMEOUT)
    return recorder, int(report.read_text())


def count_steps(weft, program, target):
    recorder, steps = strike_recorder(weft, program, target, 0)
    assert recorder.wait(TIMEOUT) == 0
    target.end()
    return steps


def forget(weft, *processes):
    """Closes the pipes of ended processes, of which a test may have thousands."""
    for process in processes:
        process.wait(TIMEOUT)
        for stream in process.stdin, process.stdout, process.stderr:
            stream.close()
        weft.processes.remove(process)


@pytest.mark.slow
@pytest.mark.parametrize("scene", ["park", "churn"])
def test_the_recorder_may_be_killed_at_any_step(weft, program, probed, scene):
    path = probed(weft, name="attached")

    def start_scene():
        target = Target(weft, path, weft.spawn(path))
        target(scene)
        return target

    steps = count_steps(weft, program, start_scene())
    killed = 0
    for step in some(range(1, steps + 1), {"park": 20, "churn": 5}[scene]):
        target = start_scene()
        recorder, _ = strike_recorder(weft, program, target, step,
                                      functions="dawdle,add,load_from")
        killed += recorder.wait(TIMEOUT) == -signal.SIGKILL
        assert target("add 5") == 40, step
        assert re.search(r"SigBlk:\s*0+\n", target.proc("status").read_text()), step
        target("join")
        target.check_recording()
        target.end()
        forget(weft, *weft.processes)
    assert killed


@pytest.mark.slow
def test_a_stopped_process_survives_a_killed_recorder_and_then_another(weft, program, probed):
    path = probed(weft, name="attached")

    def start_stopped():
        target = Target(weft, path, weft.spawn(path))
        target.pid = target("fork")
        target.tell("stop-in-window")
        wait_until(lambda: target.states() == {"T"})
        return target

    steps = strike_recorder(weft, program, start_stopped(), 0)[1]
    for step in some(range(1, steps // 2), 8):
        target = start_stopped()
        strike_recorder(weft, program, target, step)[0].wait(TIMEOUT)
        wait_until(lambda: target.states() == {"T"})
        # This is refused if the first recorder has left the agent in the middle of its work.
        second = weft.spawn(weft.path, "stat", *target.options("load_from"))
        assert re.search("Ctrl-C|is busy", second.stderr.readline()), step
        os.kill(target.pid, signal.SIGCONT)
        assert (target.answer(), target("exit")) == (42, 0), step
        target.end()
        second.wait(TIMEOUT)


@pytest.mark.slow
def test_the_process_may_be_killed_at_any_step(weft, program, probed):
    path = probed(weft, name="attached")

    def start_threads():
        target = Target(weft, path, weft.spawn(path))
        target("threads 3")
        return target

    for step in some(range(1, count_steps(weft, program, start_threads())), 12):
        target = start_threads()
        recorder, _ = strike_recorder(weft, program, target, step, signal.SIGSTOP)
        target.process.kill()
        recorder.send_signal(signal.SIGCONT)
        assert recorder.wait(TIMEOUT) == 0, (step, recorder.stderr.read())
        assert target.process.wait(TIMEOUT) == -signal.SIGKILL
        forget(weft, *weft.processes)


def test_a_process_that_has_become_go_since_it_was_checked_is_refused(weft, program, probed):
    echoes = probed(weft, name="echoes", compiler="go")
    shell = weft.spawn("bash", "-c", f"echo; read -r; exec {echoes}")
    shell.stdout.readline()
    report = weft.folder / "report"
    recorder = weft.spawn(program("at_call", "-DONLY_PTRACE", link="none"), int(signal.SIGSTOP),
                          1, report, weft.path, "stat", "-d", "1ms", *BY_PATCH, "-p", shell.pid,
                          "-e", "uprobe:libc:malloc", env={"ASAN_OPTIONS": "detect_leaks=0"})
    wait_until(lambda: report.exists() and report.read_text(), seconds=TIMEOUT)
    print(file=shell.stdin, flush=True)
    wait_until(lambda: os.readlink(f"/proc/{shell.pid}/exe").endswith("/echoes"))
    recorder.send_signal(signal.SIGCONT)
    assert "is a Go program" in recorder.communicate(timeout=TIMEOUT)[1]
    Puppet(shell).end()


def test_ctrl_z_leaves_no_process_stopped(weft, program, target):
    # The kernel discards SIGTSTP unless the recorder is a job of a shell.
    report, pid_file = weft.folder / "report", weft.folder / "recorder"
    weft.spawn("bash", "-c", 'set -m; "$@" & echo $! >recorder; read -r', "bash",
               program("at_call", "-DONLY_PATCHING", link="none"), int(signal.SIGTSTP), 20, report,
               weft.path, "stat", *target.options())
    wait_until(lambda: all(file.exists() and file.read_text() for file in (report, pid_file)),
               seconds=TIMEOUT)
    recorder = int(pid_file.read_text())
    try:
        wait_until(lambda: ") T " in target.proc("stat", recorder).read_text())
        assert "t" not in target.states()
        assert target("add 5") == 40
    finally:
        os.kill(recorder, signal.SIGKILL)


def test_patches_do_nothing_once_their_recorder_is_killed(target):
    recorder = target.attach("-e", f"usdt:{target.path}:attached:added")
    recorder.process.kill()
    recorder.process.wait()
    assert target.changed_files() != []
    assert (target("add 5"), target("semaphore")) == (40, 0)
    target.check_recording()


@pytest.mark.slow
def test_an_attach_that_found_no_descriptor_can_be_repeated(weft, target):
    limits = resource.prlimit(target.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(target.pid, resource.RLIMIT_NOFILE, (0, limits[1]))
    weft.run("stat", "-d", "1ms", *target.options(), status=1)
    resource.prlimit(target.pid, resource.RLIMIT_NOFILE, limits)
    target.visit()
    assert target.changed_files() == []


@pytest.mark.slow
def test_a_process_whose_agent_never_answers_does_not_hold_the_recorder(weft, prefix, target):
    target.visit()
    image = next(prefix.rglob("libweft-agent.so")).read_bytes()
    entry = int.from_bytes(image[24:32], "little")
    starts = re.findall(r"^(\w+)-\w+ r..p 0+ 00:00 0 *$", target.proc("maps").read_text(), re.M)
    with open(target.proc("mem"), "r+b") as memory:
        [agent] = [start for start in (int(start, 16) for start in starts)
                   if os.pread(memory.fileno(), 64, start) == image[:64]]
        # This is `mov $SYS_pause, %eax; syscall`, and a jump back to that.
        os.pwrite(memory.fileno(), bytes.fromhex("b822000000 0f05 ebf7"), agent + entry)
    recorder = weft.spawn(weft.path, "stat", *target.options())
    assert "it does not answer" in recorder.communicate(timeout=TIMEOUT)[1]
    assert recorder.returncode == 1 and "t" not in target.states()
