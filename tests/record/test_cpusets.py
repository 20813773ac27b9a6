"""Recorders and programs that a cpuset keeps to some of the CPUs, as in a container."""

import json
import os
import shutil

import pytest

from conftest import on_one_guest

# Puts the script into a cpuset of CPU 0. `outside` runs a command on CPU 1, out of that cpuset.
CONFINED = """
    top=/sys/fs/cgroup; own=$top/$(basename $PWD)
    echo +cpuset >$top/cgroup.subtree_control
    mkdir $own; echo 0 >$own/cpuset.cpus; echo $$ >$own/cgroup.procs
    outside() { echo $BASHPID >$top/cgroup.procs; exec taskset -c 1 "$@"; }
"""
# Gives the script a run folder of its own, of the size in its first argument.
SMALL_RUN_FOLDER = """
    mkdir $WEFT_RUNDIR; mount -t tmpfs -o size=$1 tmpfs $WEFT_RUNDIR
    trap 'umount -l $WEFT_RUNDIR' EXIT
"""
# Starts a puppet with the words of `before`. `tell LINE` waits for its answer.
PUPPET = """
    coproc {{ {before} ./puppet; }}
    tell() {{ echo "$1" >&${{COPROC[1]}}; read -r answer <&${{COPROC[0]}}; }}
    tell pid; puppet=$answer
"""


@on_one_guest
def test_buffers_are_freed_while_a_program_outside_the_cpuset_lives_on(guest, program):
    shutil.copy(program("puppet", link="static"), guest.folder)
    trace = guest.script(CONFINED + SMALL_RUN_FOLDER + PUPPET.format(before="outside") + """
        begin -p $puppet; tell "tick 100"; end
        tell "tick 100"
        df -k --output=used $WEFT_RUNDIR | tail -n 1""", "64M")
    assert trace.ticks() == [*range(100)] and trace.lost == 0
    assert int(trace.stdout) < 1024


@on_one_guest
def test_rings_suit_the_cpuset_and_still_take_events_once_it_changes(guest, program):
    # Shared evenly, this room would make rings that are too small for the largest events.
    shutil.copy(program("moves_on", link="static"), guest.folder)
    trace = guest.script(CONFINED + SMALL_RUN_FOLDER + """
        weft record -o $trace -- ./moves_on $own/cpuset.cpus 1""", "4000k")
    assert [(event.cpu, len(event["text"])) for event in trace.all] == [
        (0, 65536), *[(1, 100)] * 2000]
    assert guest.losses(trace.path) == {"too_large": 1}


@on_one_guest
def test_a_given_size_shrinks_only_for_cpus_out_of_reach_and_with_a_warning(guest):
    result = guest.script(SMALL_RUN_FOLDER + """
        taskset -c 0 weft record -o everything -a -d 10ms --buffer-size 16M 2>&1
        echo and then
        taskset -c 0 weft record -o command --buffer-size 16M -- true 2>&1""", "40M")
    assert ["lacks the room" in part for part in result.stdout.split("and then")] == [False, True]


@on_one_guest
def test_a_cpu_that_goes_offline_or_comes_online_costs_nothing(guest, program):
    shutil.copy(program("puppet", link="static"), guest.folder)
    trace = guest.script(SMALL_RUN_FOLDER + PUPPET.format(before="") + """
        online=/sys/devices/system/cpu/cpu1/online
        trap 'echo 1 >$online; umount -l $WEFT_RUNDIR' EXIT
        echo 0 >$online; begin -p $puppet
        echo 1 >$online; tell "pin 1"; tell "tick 100"; tell "pin 0"
        echo 0 >$online; end
        df -k --output=used $WEFT_RUNDIR | tail -n 1""", "256M")
    assert trace.ticks() == [*range(100)] and trace.lost == 0
    assert int(trace.stdout) < 1024


@on_one_guest
def test_events_outside_the_cpuset_come_once_while_rules_change(guest, program):
    result = guest.script(CONFINED + f"""
        weft -q create s -o out; weft -q add-map-channel m -t kernel
        count="--action incr-map-value -s s -c m -t kernel"
        weft -q add-trigger --name t --condition event-rule-matches --type syscall:entry \\
            --name lseek -f '$ctx.procname == "seeker" && offset >= 100000' $count -k seeks
        weft -q start
        outside {program("seeker", link="none")} flat-out >count & seeker=$!
        await test -s count
        for _ in 1 2; do
            weft add-trigger --name u -e syscall:dup3 $count -k other >&2; weft remove-trigger u >&2
        done
        kill $seeker; wait $seeker
        weft -q stop; weft show-maps --json --key seeks
        weft -q destroy; weft -q remove-trigger t""")
    count = int((guest.folder / "count").read_text().split()[-1])
    assert "missing" not in result.stderr
    assert json.loads(result.stdout)["value"] == count


@pytest.mark.skipif(not {0, 1} <= os.sched_getaffinity(0), reason="needs CPUs 0 and 1")
def test_a_cpu_that_a_container_lists_as_offline_is_still_visited(host, program):
    # LXCFS shortens this list. The other CPUs have rings, and a writer may be in the middle of one.
    (host.folder / "online").write_text("0\n")
    shutil.copy(program("puppet", link="static"), host.folder)
    trace = host.script(PUPPET.format(before="") + """
        weft record -o $trace -e syscall:sched_setaffinity -- unshare --mount sh -ec "
            mount --bind online /sys/devices/system/cpu/online
            taskset -c 0 weft record -o inner --buffer-size 4k -d 10ms -p $puppet 2>log"
        tell pid""")
    assert 1 in [event.cpu for event in trace.events("syscall_exit_sched_setaffinity")[1:]]
