"""A wake-up records whether a task or an interrupt caused it, and which kind of interrupt."""

import os
import shutil

import pytest

from conftest import GUESTS, REALTIME_GUEST, machine


@pytest.fixture
def woken(program):
    return program("woken", link="none")


def wake_ups(weft, woken, *arguments):
    """Records the program on the CPU of a busy process that is outside the scope.

    Returns the source of each wake-up, with the name of the thread that was running.
    """
    shutil.copy(woken, weft.folder / "waiter")
    trace = weft.script("""
        taskset -c 0 sh -c 'while :; do :; done' & trap "kill $!" EXIT
        weft record -o $trace -e kernel:sched_waking -f 'comm == "woken"' -- taskset -c 0 "$@"
    """, "./waiter", *arguments)
    return {(line["fields"]["woken_by"]["label"], line["thread"])
            for line in weft.json("view", trace.path) if line["name"] == "sched_waking"}


@pytest.mark.parametrize("anywhere", map(machine, ["host", *GUESTS, REALTIME_GUEST]), indirect=True)
@pytest.mark.parametrize("source", ["timer", "network", "task"])
def test_a_wake_up_names_its_source(anywhere, woken, source):
    found = wake_ups(anywhere, woken, source)
    # A guest reads the program's own pages through a device that is no disk.
    assert {label for label, _ in found} - {"interrupt"} == {source}
    assert {thread for label, thread in found if label == "task"} <= {"sender"}


def test_a_wake_up_names_the_disk(host, woken):
    if not os.major(host.folder.stat().st_dev):
        pytest.skip("needs a temporary folder on a disk")
    with open(host.folder / "block", "wb") as file:
        file.write(b"x" * 4096)
        file.flush()
        os.fsync(file.fileno())
    assert {label for label, _ in wake_ups(host, woken, "disk", "block")} == {"disk"}
