"""Busy writers on many CPUs, while the trace is rotated, changed and killed under the workers."""

import collections
import re
import shutil
import subprocess

import pytest

from conftest import LARGE_GUEST, PARALLEL_GUEST, machine, weft_on
from harness import summary
from soaking import SECONDS

pytestmark = pytest.mark.threads

# Keeps the script, and all that it starts, to half of the large guest's CPUs.
CPUSET = """
    top=/sys/fs/cgroup; own=$top/$(basename $PWD)
    echo +cpuset >$top/cgroup.subtree_control
    mkdir $own; echo 8-23 >$own/cpuset.cpus; echo $$ >$own/cgroup.procs
"""
# Starts the flood, which `release` sets off and `dry_up` ends.
FLOOD = """
    exec 3> >(exec ./flood "$@" >counts); flood=$!
    await test -s counts
    release() { echo >&3; }
    dry_up() { exec 3>&-; wait $flood; }
    start() {
        local name=$1; shift
        weft record -o $name "$@" -p $flood 2>$name.log 3>&- & recorder=$!
        await grep -qs "recording to" $name.log
    }
    exists() { compgen -G "$1" >/dev/null; }
"""


class Machine:
    def __init__(self, weft, name):
        self.weft, self.is_large = weft, name == LARGE_GUEST
        self.load = {"host": [6, 150, 8000], PARALLEL_GUEST: [4, 150, 20000],
                     LARGE_GUEST: [4, 150, 100000]}[name]

    def run(self, script, *flags):
        return self.weft.script(CPUSET * self.is_large + FLOOD + script, *self.load, *flags)

    def text(self, name):
        return (self.weft.folder / name).read_text()

    def emitted(self):
        return {thread << 32 | n for thread, count in enumerate(self.text("counts").split())
                for n in range(int(count))}

    def parts(self, pattern):
        return [Part(path) for path in sorted(self.weft.folder.glob(pattern))]


def on_machines(is_large_too):
    names = ["host", PARALLEL_GUEST, *[LARGE_GUEST] * is_large_too]
    return pytest.mark.parametrize("loaded", [*map(machine, names)], indirect=True)


# The large guest is slow, so it takes all the tests only under `./dev soak`.
on_all, on_all_in_a_soak = on_machines(True), on_machines(bool(SECONDS))


@pytest.fixture
def loaded(request, sessions, program):
    weft = weft_on(request)
    shutil.copy(program("flood", link="static"), weft.folder)
    return Machine(weft, request.param)


class Part:
    """A chunk or snapshot, as Babeltrace prints it. Each thread's numbers must be in order."""

    def __init__(self, path):
        result = subprocess.run(["babeltrace2", path], capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        self.event_count = result.stdout.count("\n")
        self.lost = sum(map(int, re.findall(r"discarded (\d+) event", result.stderr)))
        self.cpus = set(map(int, re.findall(r"cpu_id = (\d+)", result.stdout)))
        self.steps = [*map(int, re.findall(r"{ n = (\d+)", result.stdout))]
        self.calls = [*map(int, re.findall(r"offset = (\d+)", result.stdout))]
        for numbers in self.steps, self.calls:
            latest = collections.defaultdict(lambda: -1)
            for n in numbers:
                assert n > latest[n >> 32], path
                latest[n >> 32] = n
        names = path / "weft/threads"
        named = names.read_text() if names.exists() else ""
        self.unnamed = {tid for tid in set(re.findall(r"vtid = (\d+)", result.stdout))
                        if not re.search(rf"\s{tid}\s.*flood", named)}


def once_each(lists):
    numbers = [n for numbers in lists for n in numbers]
    assert len(set(numbers)) == len(numbers)
    return set(numbers)


@on_all
def test_every_number_is_accounted_for_across_rotations_and_snapshots(loaded):
    loaded.run("""
        start flight --snapshot --buffer-size 16k -e test:step; flight=$recorder
        start trace --buffer-size 32k -e test:step -e syscall:lseek --on test:lap --do rotate
        release
        for n in 1 2 3; do
            await exists "trace/chunk-000$n-*/ust/uid/0/64-bit/channel0_*"
            await exists "trace/chunk-000$((n + 1))-*"
            kill -USR2 $flight; await exists "flight/snapshot-000$n-*"
        done
        cat /proc/$recorder/task/*/comm >threads
        dry_up; wait $recorder; wait $flight""", "calls")
    chunks, emitted = loaded.parts("trace/chunk-*"), loaded.emitted()
    recorded, lost = summary(loaded.text("trace.log"))
    assert (recorded, lost) == (sum(chunk.event_count for chunk in chunks),
                                sum(chunk.lost for chunk in chunks))
    # A step is an event of the program, and the entry and the exit of a call.
    assert recorded + lost == 3 * len(emitted)
    assert once_each(chunk.steps for chunk in chunks) <= emitted
    assert once_each(chunk.calls for chunk in chunks) <= emitted
    snapshots = loaded.parts("flight/snapshot-*")
    assert len(snapshots) == 4
    assert all(part.steps and {*part.steps} <= emitted for part in snapshots)
    assert not any(part.unnamed for part in chunks + snapshots)
    if loaded.is_large:
        assert set().union(*(chunk.cpus for chunk in chunks)) == set(range(8, 24))
        assert 1 <= loaded.text("threads").count("weft-drain") <= 4


@on_all_in_a_soak
def test_every_number_is_accounted_for_across_rule_changes(loaded):
    loaded.run("""
        weft -q create s -o out 3>&-
        weft -q enable-channel -u --subbuf-size 4k --num-subbuf 4 c
        weft -q enable-event -u -c c test:step; weft -q start
        release
        for n in 1 2 3; do
            weft -q enable-event -u -c c other:$n
            weft -q rotate
            weft -q enable-event -u -c c -f "\\$ctx.vuid == $n" another:$n
        done
        dry_up; weft -q destroy""")
    chunks, emitted = loaded.parts("out/archives/*"), loaded.emitted()
    steps = once_each(chunk.steps for chunk in chunks)
    assert steps and steps <= emitted
    assert len(steps) + sum(chunk.lost for chunk in chunks) == len(emitted)
    assert not any(chunk.unnamed for chunk in chunks)


@on_all_in_a_soak
def test_every_number_is_accounted_for_across_a_kill(loaded):
    # The trace is not in a guest's shared folder, where Linux 6.12 garbles a write that is killed.
    loaded.run("""
        mkdir -p $WEFT_RUNDIR/work; cd $WEFT_RUNDIR/work
        start trace --buffer-size 512k -e test:step
        release
        has_grown() { (($(cat trace/ust/uid/0/64-bit/channel0_* 2>/dev/null | wc -c) > 400000)); }
        await has_grown
        kill -KILL $recorder; wait $recorder || true
        dry_up; weft recover -o recovered; cp -r trace recovered $OLDPWD""")
    parts = loaded.parts("trace") + loaded.parts("recovered")
    steps = once_each(part.steps for part in parts)
    # A thread stops writing once it finds that the recorder is dead.
    ends = collections.Counter()
    for n in steps:
        ends[n >> 32] = max(ends[n >> 32], n % (1 << 32) + 1)
    assert len(ends) == loaded.load[0]
    # Writers may have overwritten events that were on their way to the disk. That has no count.
    assert (sum(ends.values()) - len(steps) <= sum(part.lost for part in parts)
            or "killed" in loaded.weft.losses("recovered"))
