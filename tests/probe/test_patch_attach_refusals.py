"""A running process that cannot be patched safely is refused, and runs on."""

import re

import pytest

from conftest import GUESTS, machine
from harness import ALICE, BOB, Puppet
from patching import BY_PATCH


@pytest.mark.parametrize("confine", ["confine", "confine-thread"])
def test_a_seccomp_filter_is_refused(weft, target, confine):
    target(confine)
    assert "has a seccomp filter" in weft.run("stat", "-d", "1ms", *target.options(),
                                              status=1).stderr
    assert (target("add 5"), target.changed_files()) == (40, [])


def test_a_process_that_may_not_read_the_cycle_counter_is_refused(weft, target):
    assert target("forbid-counter") == 0
    assert "cycle counter" in weft.run("stat", "-d", "1ms", *target.options(), status=1).stderr
    assert (target("add 5"), target.changed_files()) == (40, [])


@pytest.mark.parametrize("guest", [machine(GUESTS[-1])], indirect=True)
def test_a_process_that_intercepts_its_system_calls_is_refused(guest, probed):
    """Only Linux 6.4 and later reveal that, and the host's may be older."""
    path = probed(guest, name="attached")
    target = guest.puppet(path)
    assert target("dispatch") == 0
    assert "intercepts" in guest.run("stat", "-d", "1ms", *BY_PATCH, "-p", target.pid, "-e",
                                     f"uretprobe:{path}:add", status=1).stderr
    assert target("add 5") == 40


def test_a_thread_that_may_not_read_the_cycle_counter_survives(target):
    target("thread-without-counter")
    recorder = target.attach("--strict")
    assert target("join") == 3
    assert "forbids what a patch needs" in recorder.stop(status=1).stderr
    assert target("add 5") == 40


def test_a_process_that_intercepts_its_system_calls_later_survives(weft, probed):
    path = probed(weft, name="attached")
    recorder = weft.start(*BY_PATCH, "-e", f"uretprobe:{path}:add", "-e", "uprobe:libc:dprintf",
                          "--", path)
    target = Puppet(recorder.process)
    assert (target("add 2"), target("dispatch"), target("add 5")) == (4, 0, 40)
    trace = recorder.wait()
    assert trace.values("add_exit", "ret") == [0, 4]
    assert "forbids what a patch needs" in trace.stderr


def test_a_confined_child_is_left_out(weft, target):
    child = target("fork")
    target("confine")
    assert re.search(f"process {child}.* has a seccomp filter", target.visit())
    assert (target("add 5"), target("exit")) == (40, 0)


def test_a_process_that_confines_itself_later_survives(target):
    recorder = target.attach()
    target("add 2")
    target("confine")
    assert target("add 5") == 40
    trace = recorder.stop()
    assert trace.values("add_exit", "ret") == [0, 4]
    assert "installed a seccomp filter" in trace.stderr
    assert "its patches stay, and do nothing" in trace.stderr
    assert target("add 5") == 40


def test_root_falls_back_to_the_kernel_for_a_confined_process(host, target):
    target("confine")
    recorder = host.start("-p", target.pid, "-e", f"uretprobe:{target.path}:add")
    target("add 3")
    trace = recorder.stop()
    assert trace.values("add_exit", "ret") == [0, 4, 8]
    assert "placed by the kernel, since the process has a seccomp filter" in trace.stderr


def test_go_is_refused_as_a_process_and_left_out_as_a_child(weft, probed):
    path = probed(weft, name="echoes", compiler="go")
    shell = weft.spawn("bash", "-c", f"{path}; true")
    child = Puppet(shell)
    probe = ["-d", "1ms", *BY_PATCH, "-e", "uprobe:libc:malloc"]
    assert "is a Go program" in weft.run("stat", *probe, "-p", child.pid, status=1).stderr
    assert re.search(f"process {child.pid}.* is a Go program",
                     weft.run("stat", *probe, "-p", shell.pid).stderr)
    child.end()


@pytest.mark.root
def test_another_users_process_is_refused(weft, start_target):
    target = start_target(user=ALICE)
    refusal = weft.run("stat", *target.options(), user=BOB, status=1).stderr
    assert f"belongs to user {ALICE}" in refusal
    assert target.changed_files() == []
