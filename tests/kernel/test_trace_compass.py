"""What the analyses of Trace Compass need of a kernel trace."""

import os
from pathlib import Path

import pytest

from conftest import on_one_guest

RWBS = {"W": 1, "D": 2, "R": 4, "A": 8, "S": 32, "M": 64, "F": 512, "N": 0}


# A host's kernel may withhold the switches from certain tasks.
@on_one_guest
def test_a_switch_names_the_command_before_its_first_call(guest):
    trace = guest.record("-e", "syscall:*,kernel:sched_switch", "--", "true")
    first_call = next(event for event in trace.all if event.name.startswith("syscall_"))
    switches = [event for event in trace.events("sched_switch") if event.time < first_call.time]
    assert first_call.name == "syscall_entry_execve"
    assert (switches[-1]["next_tid"], switches[-1].cpu) == (first_call.tid, first_call.cpu)


@on_one_guest
def test_a_switch_names_a_thread_that_was_already_running(guest):
    trace = guest.script("""
        taskset -c 1 sh -c 'while :; do :; done' & spinner=$!; trap "kill $spinner" EXIT
        taskset -c 0 weft record -o $trace -e kernel:sched_switch -a -d 300ms
        echo $spinner""")
    # Kernel threads may come before and after the recorder, so this needs the switches of all.
    switches = [event for event in trace.events("sched_switch") if event.cpu == 1]
    visit = [switch["next_comm"] for switch in switches].index("weft")
    assert int(trace.stdout) in [switch["next_tid"] for switch in switches[visit:]]


def test_block_events_have_lttngs_flags_and_name_their_disks(host):
    if not os.major(host.folder.stat().st_dev):
        pytest.skip("needs a temporary folder on a disk")
    trace = host.record("-e", "kernel:block_bio_queue", "--", "sh", "-c", """
        dd if=/dev/zero of=block bs=4k count=1 oflag=direct conv=fsync
        dd if=block of=/dev/null bs=4k iflag=direct""")
    flags = dict(trace.values("block_bio_queue", "rwbs_text", "rwbs"))
    assert {"R", "W"} <= {letters[0] for letters in flags}
    for letters, bits in flags.items():
        preflush = letters.startswith("FW")
        assert bits == 1024 * preflush + sum(RWBS[letter] for letter in letters[preflush:])

    rows = [line.split() for line in Path("/proc/partitions").read_text().splitlines()[2:]]
    disks = dict(trace.values("lttng_statedump_block_device", "dev", "diskname"))
    assert disks == {int(major) << 20 | int(minor): name for major, minor, _, name in rows}
    assert set(trace.values("block_bio_queue", "dev")) <= set(disks)
