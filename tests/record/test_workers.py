"""The drain workers go on without the main thread, and take a higher priority only under load."""

import contextlib
import ctypes
import os
import platform
from pathlib import Path

import pytest

from harness import ALICE, wait_until

pytestmark = pytest.mark.threads

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
PPOLL = {"x86_64": "271", "aarch64": "73"}[platform.machine()]
# With these, a ring has four packets of 16 KiB.
SMALL_RINGS = ["--buffer-size", "64k"]
# Each is a few more than fit.
TICKS_IN_A_PACKET, CALLS_IN_A_PACKET = 600, 165


def ptrace(request, pid):
    arguments = map(ctypes.c_long, [request, pid, 0, 0])
    assert ctypes.CDLL(None, use_errno=True).ptrace(*arguments) == 0, ctypes.get_errno()


@contextlib.contextmanager
def main_thread_held(pid):
    """Stops that thread alone, at a moment when it waits for work."""
    def hold():
        ptrace(PTRACE_SEIZE, pid)
        ptrace(PTRACE_INTERRUPT, pid)
        os.waitpid(pid, 0)
        is_waiting = Path(f"/proc/{pid}/syscall").read_text().split()[0] == PPOLL
        if not is_waiting:
            ptrace(PTRACE_DETACH, pid)
        return is_waiting

    wait_until(hold)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, pid)


def emit_packets(weft, recorder, emit, name, in_a_packet, packets):
    """
    After each packet's worth of events, waits until the trace lacks only the open packet. A packet
    is freed after it is written, so a larger step could overflow a ring that is drained promptly.
    """
    def recorded():
        return weft.peek(recorder.path).count(name)

    before = recorded()
    for full_packets in range(packets):
        emit(in_a_packet)
        wait_until(lambda: recorded() > before + full_packets * in_a_packet, "a worker")


def emit_ticks(weft, recorder, puppet, packets):
    emit_packets(weft, recorder, lambda count: puppet(f"tick {count}"), "test:tick",
                 TICKS_IN_A_PACKET, packets)


def start_with_a_known_type(weft, puppet, *options):
    recorder = weft.start(*SMALL_RINGS, *options, "-p", puppet.pid)
    puppet("pin 0")
    puppet("tick 1")
    wait_until(lambda: "test:tick" in weft.peek(recorder.path))
    return recorder


@pytest.mark.root
@pytest.mark.parametrize("options", [[], ["--clock", "fast"], ["-t", "vtid,cpu_id"],
                                     ["--max-size", "100M"]], ids=lambda words: " ".join(words))
def test_rings_are_drained_while_the_main_thread_is_held_up(weft, program, options):
    puppet = weft.puppet(program("puppet"))
    recorder = start_with_a_known_type(weft, puppet, *options)
    with main_thread_held(recorder.process.pid):
        emit_ticks(weft, recorder, puppet, 12)
    trace = recorder.stop()
    assert trace.ticks() == [*range(1 + 12 * TICKS_IN_A_PACKET)] and trace.lost == 0


@pytest.mark.root
def test_kernel_rings_are_drained_while_the_main_thread_is_held_up(weft, program):
    shell = weft.spawn("taskset", "-c", 0, "bash", "-c",
                       "while read -r n; do while ((n--)); do kill -0 $$; done; echo; done")

    def call(count):
        print(count, file=shell.stdin, flush=True)
        shell.stdout.readline()

    call(0)
    recorder = weft.start(*SMALL_RINGS, "-e", "syscall:kill", "-p", shell.pid)
    call(1)
    wait_until(lambda: "syscall_exit_kill" in weft.peek(recorder.path))
    with main_thread_held(recorder.process.pid):
        emit_packets(weft, recorder, call, "syscall_exit_kill", CALLS_IN_A_PACKET, 12)
    trace = recorder.stop()
    assert len(trace.events("syscall_exit_kill")) == 1 + 12 * CALLS_IN_A_PACKET
    assert trace.lost == 0


@pytest.mark.root
def test_a_thread_that_only_a_worker_has_met_is_named(weft, program):
    puppet = weft.puppet(program("puppet"))
    recorder = start_with_a_known_type(weft, puppet)
    with main_thread_held(recorder.process.pid):
        newcomer = puppet("fork")
        puppet("tick 1")
        puppet("fork")
        emit_ticks(weft, recorder, puppet, 4)
    recorder.stop()
    assert [line["thread"] for line in weft.json("view", recorder.path)
            if line["context"]["vtid"] == newcomer] == ["puppet"]


def scheduling(pid):
    """The policy and the nice value of each of the threads that move events."""
    found = {}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            name = "main" if task.name == str(pid) else (task / "comm").read_text().strip()
            policy = os.sched_getscheduler(int(task.name)) & ~os.SCHED_RESET_ON_FORK
            found[name] = policy, os.getpriority(os.PRIO_PROCESS, int(task.name))
    return {name: found.get(name) for name in ["main", "weft-slot", "weft-drain", "weft-write"]}


def at_rest(nice=0):
    return {"main": (os.SCHED_OTHER, nice), "weft-slot": (os.SCHED_OTHER, nice),
            "weft-drain": (os.SCHED_BATCH, nice), "weft-write": (os.SCHED_BATCH, nice)}


def raised(nice):
    return dict.fromkeys(at_rest(), (os.SCHED_OTHER, nice))


class Busy:
    """A puppet that runs under `weft record`."""

    def __init__(self, weft, program, *before, **options):
        self.puppet = weft.puppet(*before, weft.path, "record", "-o", "trace", *SMALL_RINGS, "--",
                                  program("puppet"), **options)
        self.pid = self.puppet.process.pid

    def is_scheduled(self, expected):
        self.puppet("tick 20000")
        return scheduling(self.pid) == expected


@pytest.mark.root
def test_priority_rises_with_the_load_and_falls_after_it(weft, program):
    nice = os.getpriority(os.PRIO_PROCESS, 0)
    busy = Busy(weft, program, "nice", "-n", -nice)
    busy.puppet("tick 10")
    wait_until(lambda: "test:tick" in weft.peek("trace") and scheduling(busy.pid) == at_rest())
    wait_until(lambda: busy.is_scheduled(raised(-20)))
    assert os.getpriority(os.PRIO_PROCESS, busy.puppet.pid) == 0
    wait_until(lambda: scheduling(busy.pid) == at_rest())


@pytest.mark.root
def test_priority_rises_only_as_far_as_the_user_is_allowed(weft, program):
    nice = os.getpriority(os.PRIO_PROCESS, 0)
    busy = Busy(weft, program, "nice", "-n", -nice, "prlimit", "--nice=0", "setpriv",
                f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups")
    wait_until(lambda: busy.is_scheduled(raised(0)))
    wait_until(lambda: scheduling(busy.pid) == at_rest())


def test_a_recorder_that_the_user_has_made_nice_stays_so(weft, program):
    busy = Busy(weft, program, "nice", "-n", 40)
    wait_until(lambda: scheduling(busy.pid) == at_rest(19))
    assert all(busy.is_scheduled(at_rest(19)) for _ in range(50))


@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 reads before it writes")
def test_the_first_lap_takes_few_page_faults(weft, program):
    def faults():
        return int(Path(f"/proc/{puppet.pid}/stat").read_text().rsplit(") ", 1)[1].split()[7])

    puppet = weft.puppet(program("puppet"))
    recorder = weft.start("--buffer-size", "16M", "--cpu", 0, "-p", puppet.pid)
    puppet("pin 0")
    puppet("tick 1")
    before = faults()
    puppet("tick 9000")
    assert faults() - before < 9000 * 28 / 4096 / 4
    assert len(recorder.stop().all) == 9001
