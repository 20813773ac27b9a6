"""A session traces the processes that it was asked to, and no others."""

import os
import signal
import time
from pathlib import Path

import pytest

from harness import Puppet, wait_until


def test_command_and_its_descendants_alone(weft, program):
    outsider = weft.puppet(program("puppet"))
    lifecycle = program("lifecycle")
    script = f'''{lifecycle}; env -i WEFT_RUNDIR="$WEFT_RUNDIR" {lifecycle}
                 (sleep 0.3; env -u WEFT_SESSION setsid {lifecycle}) &
                 exec {program("puppet")}'''
    recorder = weft.start("--", "sh", "-c", script)
    Puppet(recorder.process)
    outsider("tick 7")
    assert outsider("enabled") == 0
    assert recorder.wait().ticks() == list(range(100)) * 3


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("execs", [False, True])
def test_pid_with_the_children_that_it_has_or_gets(weft, program, when, execs):
    target, outsider = weft.puppet(program("puppet")), weft.puppet(program("puppet"))

    def descend():
        target("fork")
        target("fork")
        return target("exec" if execs else "pid")

    child = descend() if when == "before" else None
    recorder = weft.start("-p", target.pid)
    child = child or descend()
    target("tick 5")
    outsider("tick 5")
    target.end()
    trace = recorder.wait()
    assert trace.ticks() == trace.ticks(child) == list(range(5))


def test_pid_scope_follows_an_orphan(weft, program):
    target = weft.puppet(program("puppet"))
    recorder = weft.start("-p", target.pid)
    target("tick 1")
    target("fork")
    time.sleep(0.5)
    orphan = target("orphan")
    target("tick 1")
    time.sleep(1.5)
    target("exec")
    target("tick 2")
    assert recorder.process.poll() is None
    target.end()
    assert recorder.wait().ticks(orphan) == [1, 0, 1]


def test_several_pids(weft, program):
    puppets = [weft.puppet(program("puppet")) for _ in range(3)]
    recorder = weft.start("-p", f"{puppets[0].pid},{puppets[2].pid}")
    for puppet in puppets:
        puppet("tick 1")
        puppet.end()
    assert [event.pid for event in recorder.wait().all] == [puppets[0].pid, puppets[2].pid]


def test_command_after_another_scope_only_sets_the_length(weft, program):
    target = weft.puppet(program("puppet"))
    recorder = weft.start("-p", target.pid, "--", program("puppet"))
    Puppet(recorder.process)("tock 1")
    target("tick 3")
    assert recorder.wait().all == [{"n": n} for n in range(3)]


def test_cpu_narrows_a_scope(weft, program, either_ring):
    cpus = sorted(os.sched_getaffinity(0))[:2]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    script = f"pin {cpus[0]}\ntick 5\npin {cpus[1]}\ntick 5\n"
    trace = weft.record("--cpu", cpus[1], "--", program("puppet"), input=script)
    assert trace.ticks() == list(range(5, 10)) and trace.lost == 0
    trace = weft.record("--", program("puppet"), input=script)
    assert [event.cpu for event in trace.all] == [cpus[0]] * 5 + [cpus[1]] * 5


def test_duration_ends_the_recording_and_its_command(weft, program):
    recorder = weft.start("-d", "1s", "--", program("puppet"))
    puppet = Puppet(recorder.process)
    puppet("tick 3")
    assert recorder.process.wait(30) == 0
    assert not Path(f"/proc/{puppet.pid}").exists()
    assert recorder.wait().ticks() == [0, 1, 2]
    assert weft.record("-a", "-d", "100ms").all == []


def test_sigterm_reaches_the_command_and_its_last_events_are_kept(weft, program):
    script = f"trap '{program('lifecycle')}; exit 7' TERM; echo; while :; do sleep 0.05; done"
    recorder = weft.start("--", "sh", "-c", script)
    recorder.process.stdout.readline()
    recorder.process.send_signal(signal.SIGTERM)
    assert recorder.wait(status=7).ticks() == list(range(100))


@pytest.mark.root
def test_command_in_a_pid_namespace(weft, program):
    trace = weft.record("--", "unshare", "--pid", "--fork", "--mount-proc", program("lifecycle"))
    assert trace.ticks(1) == list(range(100))


def test_a_run_folder_is_kept_for_an_orphan_that_no_poll_has_met(weft, program):
    shell = weft.spawn("sh", "-c", 'read _; WEFT_RUNDIR=$WEFT_RUNDIR/own "$0"; exec sleep 600',
                       program("puppet"))
    (weft.rundir / "own").mkdir()
    recorder = weft.start("-p", shell.pid)
    shell.stdin.write("\n")
    puppet = Puppet(shell)
    wait_until(lambda: puppet("enabled"))
    puppet("tick 1")
    recorder.pause()
    puppet("orphan")
    puppet("orphan")
    recorder.resume()
    time.sleep(3)
    puppet("tick 2")
    assert recorder.stop().ticks() == [0, 1, 2]
