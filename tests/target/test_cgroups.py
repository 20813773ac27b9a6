"""Tracing the programs in a cgroup or a container. Cgroups are made only in a guest."""

import os

import pytest

from conftest import on_one_guest
from harness import ALICE, wait_until

pytestmark = on_one_guest

# Gives a program its own processes, cgroups and /dev/shm, and so its own run folder.
CONTAINER = ("--pid", "--fork", "--mount-proc", "--cgroup", "sh", "-c",
             'mount -t tmpfs tmpfs /dev/shm && unset WEFT_RUNDIR && exec "$@"', "sh")


@pytest.fixture(params=["cgroup2", "cgroup"])
def cgroup(request, guest):
    """A new cgroup with the child "inner" and the sibling "NAME-other", in either version."""
    top = "/sys/fs/cgroup"
    if request.param == "cgroup":
        top = f"{guest.rundir}-cgroups"
        guest.execute("sh", "-c", f"mkdir {top} && mount -t cgroup -o freezer none {top}")
    path = f"{top}/{guest.folder.name}"
    guest.execute("mkdir", "-p", f"{path}/inner", f"{path}-other")
    yield path
    if request.param == "cgroup":
        guest.execute("umount", top)


def joining(cgroup):
    return "sh", "-c", f'echo $$ >{cgroup}/cgroup.procs && exec "$@"', "sh"


def test_cgroup(guest, program, cgroup):
    inner = guest.puppet(*joining(f"{cgroup}/inner"), program("puppet"))
    other = guest.puppet(*joining(f"{cgroup}-other"), program("puppet"))
    recorder = guest.start("--cgroup", cgroup, "-e", "test:*")
    inner("tick 2")
    other("tick 2")
    guest.execute(*joining(cgroup), program("lifecycle"))

    guest.execute("tee", f"{cgroup}/cgroup.procs", input=str(other.pid))
    guest.execute("tee", f"{cgroup}-other/cgroup.procs", input=str(inner.pid))
    wait_until(lambda: other("enabled") and not inner("enabled"))
    inner("tick 2")
    other("tick 2")
    trace = recorder.stop()
    assert (trace.ticks(inner.pid), trace.ticks(other.pid)) == ([0, 1], [2, 3])
    assert len(trace.all) == 104


@pytest.mark.parametrize("scope", ["-p", "--cgroup"])
def test_containers_with_their_own_run_folders(guest, program, cgroup, scope):
    rootless = ("setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups",
                "unshare", "--map-root-user")
    puppets = [
        guest.puppet(*joining(cgroup), "unshare", *CONTAINER, program("puppet")),
        guest.puppet(*joining(cgroup), *rootless, *CONTAINER, program("puppet")),
    ]
    pids = ",".join(str(puppet.process.pid) for puppet in puppets)
    recorder = guest.start(scope, pids if scope == "-p" else cgroup)
    for name, puppet in zip(["first", "second"], puppets):
        puppet(f"name {name}")
        puppet("tick 2")
    trace = recorder.stop()
    lines = guest.json("view", trace.path)
    assert [(line["context"]["vpid"], line["process"]) for line in lines] == (
        [(1, "first")] * 2 + [(1, "second")] * 2
    )
    assert len({line["pid_ns"] for line in lines}) == 2
    assert sorted(os.listdir(trace.path / "ust/uid")) == ["0", str(ALICE)]


@pytest.mark.parametrize("cgroup", ["cgroup2"], indirect=True)
def test_an_ended_containers_run_folder_is_let_go(guest, program, cgroup):
    def boards():
        return guest.execute("cat", f"/proc/{recorder.process.pid}/maps").stdout.count("/board")

    recorder = guest.start("--cgroup", cgroup)
    at_first = boards()
    for _ in range(2):
        puppet = guest.puppet(*joining(cgroup), "unshare", *CONTAINER, program("puppet"))
        wait_until(lambda: puppet("enabled"))
        puppet("tick 2")
        assert boards() > at_first
        puppet.end()
        wait_until(lambda: boards() == at_first)
    trace = recorder.stop()
    assert (trace.ticks(), trace.lost) == ([0, 1] * 2, 0)
