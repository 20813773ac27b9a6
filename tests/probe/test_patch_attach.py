"""Patching a process that is already running, and leaving it as it was."""

import collections
import os
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest

from harness import ALICE, BOB, TIMEOUT, Puppet, Recorder, wait_until
from patching import BY_PATCH
from soaking import SECONDS, some

STATIC = ["-static", "-DSTATIC"]
ATTACHES = 1000 if SECONDS else 25
WAITS = "epoll_wait epoll_pwait sigtimedwait sigsuspend nanosleep poll pselect recv read".split()


class Target(Puppet):
    """The dialogue with programs/attached.c."""

    def __init__(self, weft, path, process):
        super().__init__(process)
        self.weft, self.path = weft, path
        self.original = self.code()

    def answer(self):
        line = self.process.stdout.readline()
        assert line, (self.process.wait(), self.process.stderr.read())
        return int(line)

    def proc(self, name, pid=None):
        return Path(f"/proc/{pid or self.pid}/{name}")

    def code(self, pid=None):
        """The bytes of every executable mapping of a file."""
        found = re.findall(r"^(\w+)-(\w+) r-xp .* (/.*)", self.proc("maps", pid).read_text(), re.M)
        with open(self.proc("mem", pid), "rb") as memory:
            pieces = [(path, os.pread(memory.fileno(), int(end, 16) - int(start, 16),
                                      int(start, 16))) for start, end, path in found]
        return {path: b"".join(piece for name, piece in pieces if name == path)
                for path, _ in pieces}

    def changed_files(self, pid=None):
        code = self.code(pid)
        return [path for path in self.original if code[path] != self.original[path]]

    def states(self):
        return {stat.rsplit(") ", 1)[1][0] for stat in self.weft.thread_stats(self.pid)}

    def kibibytes(self, name):
        return int(re.search(rf"{name}:\s*(\d+)", self.proc("status").read_text())[1])

    def options(self, functions="add", kind="uretprobe"):
        return [*BY_PATCH, "-p", self.pid, "-e", f"{kind}:{self.path}:{functions}"]

    def attach(self, *arguments, functions="add", **options):
        """Returns a recorder that has begun, with what it has said so far as `greeting`."""
        path = self.weft.new_trace()
        recorder = Recorder(self.weft, self.weft.spawn(
            self.weft.path, "record", "-o", path, *self.options(functions), *arguments, **options),
            path)
        recorder.greeting = ""
        while not re.search("recording to.*\n", recorder.greeting):
            byte = os.read(recorder.process.stderr.fileno(), 1)
            assert byte, recorder.greeting
            recorder.greeting += byte.decode()
        return recorder

    def visit(self, *arguments, functions="add"):
        """Attaches and detaches, and returns the recorder's messages."""
        result = self.weft.run("stat", "-d", "1ms", *self.options(functions), *arguments)
        assert "patches stay" not in result.stderr
        return result.stderr

    def check_recording(self, **options):
        recorder = self.attach(**options)
        assert self("add 5") == 40
        trace = recorder.stop()
        assert [event["ret"] for event in trace.events("add_exit")] == [0, 4, 8, 12, 16]
        assert self.changed_files() == []
        return trace


@pytest.fixture
def start(weft, probed):
    def start_target(*flags, prefix=(), **options):
        path = probed(weft, *flags, name="attached")
        return Target(weft, path, weft.spawn(*prefix, path, **options))

    return start_target


@pytest.fixture
def target(start):
    return start()


def as_user(user):
    return pytest.param(user, marks=pytest.mark.root)


@pytest.mark.parametrize("user", [None, as_user(ALICE)])
@pytest.mark.parametrize("flags", [[], STATIC], ids=["dynamic", "static"])
def test_calls_are_exact_and_the_code_is_restored(weft, start, flags, user):
    target = start(*flags, user=user)
    assert target("add 7") == 84
    method = [] if user else BY_PATCH
    recorder = weft.start(*method, "-p", target.pid, "-e", f"uretprobe:{target.path}:add",
                          "-e", f"usdt:{target.path}:attached:added", user=user)
    assert str(target.path) in target.changed_files()
    assert target("semaphore") == 1
    assert target("add 1000") == 4 * sum(range(1000))
    trace = recorder.stop()
    assert trace.values("add_entry", "a", "b") == [(i, 3 * i) for i in range(1000)]
    assert trace.values("attached:added", "arg1") == list(range(1000))
    assert trace.values("add_exit", "ret") == [4 * i for i in range(1000)]
    assert {(event.pid, event.tid) for event in trace.all} == {(target.pid, target.pid)}
    assert trace.lost == 0
    assert re.search(r"2 probes patched into the code, which stopped a process for", trace.stderr)
    assert target.changed_files() == []
    assert (target("semaphore"), target("add 7")) == (0, 84)
    target.end()


def test_a_process_is_patched_twice_on_any_kernel(anywhere, probed):
    trace = anywhere.script("""
        answers() { [[ $(wc -l <out) == $1 ]]; }
        exec 3> >(exec $1 >out); pid=$!
        echo threads 2 >&3; await answers 1
        weft stat -d 1ms --probe-by patch -p $pid -e uretprobe:$1:add >counts 2>first 3>&-
        grep -q "patched into the code" first
        begin --probe-by patch -p $pid -e uretprobe:$1:add -e usdt:$1:attached:added 3>&-
        await grep -q "recording to" $trace.log
        echo add 10 >&3; await answers 2
        end
        echo semaphore >&3; await answers 3
        cat out
    """, probed(anywhere, name="attached"))
    assert trace.stdout.split() == ["2", "180", "0"]
    assert trace.values("add_exit", "ret") == list(range(0, 40, 4))
    assert trace.values("attached:added", "arg1") == list(range(10))


@pytest.mark.root
def test_root_patches_another_users_process(start):
    start(user=ALICE).check_recording()


@pytest.mark.root
def test_root_and_the_user_take_turns_on_one_process(start):
    target = start(user=ALICE)
    for user in None, ALICE, None:
        target.check_recording(user=user)


@pytest.mark.root
@pytest.mark.parametrize("is_patched_first", [False, True])
def test_a_process_that_has_dropped_its_privileges_is_patched(target, is_patched_first):
    if is_patched_first:
        target.check_recording()
    assert target(f"become {ALICE}") == 0
    target.check_recording()


def test_a_process_that_may_not_make_memory_executable_is_patched(target):
    # Kernels before 6.3 have no such setting, and refuse it.
    target("mdwe")
    target.check_recording()


def test_a_process_whose_first_thread_has_ended_is_patched(target):
    target("end-first-thread")
    wait_until(lambda: "Z" in target.states())
    [living] = {int(path.name) for path in target.proc("task").iterdir()} - {target.pid}
    recorder = target.attach()
    target("add 3")
    assert recorder.stop().values("add_exit", "ret") == [0, 4, 8]
    assert target.changed_files(living) == []


def test_a_second_mapping_of_some_code_is_not_taken_for_the_program(target):
    assert target("map-again") == 0
    recorder = target.attach()
    assert target("add 7") == 84
    trace = recorder.stop()
    assert len(trace.events("add_exit")) == 7 and "not patched" not in recorder.greeting


def test_a_duration_restores_the_code(weft, target):
    trace = weft.record("-d", "10ms", *target.options())
    assert "1 probe patched into the code" in trace.stderr
    assert target.changed_files() == []


@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGHUP])
def test_other_signals_than_ctrl_c_restore_the_code(target, how):
    recorder = target.attach()
    target("add 3")
    recorder.process.send_signal(how)
    assert recorder.wait().values("add_exit", "ret") == [0, 4, 8]
    assert target.changed_files() == []


def test_the_recording_ends_with_the_process(target):
    recorder = target.attach("--strict")
    target("add 3")
    target.end()
    trace = recorder.wait()
    assert trace.values("add_exit", "ret") == [0, 4, 8]
    assert "warning" not in trace.stderr


@pytest.mark.parametrize("command, shown", [
    (["stat", "--json"], r'"count": ?3\b'),
    (["watch", "--json", "--capture", "b"], r'"value": 0.*\n.*"value": 3.*\n.*"value": 6'),
], ids=["stat", "watch"])
def test_other_commands_patch_too(weft, target, command, shown):
    process = weft.spawn(weft.path, command[0], *target.options(kind="uprobe"), *command[1:])
    assert "Ctrl-C" in process.stderr.readline()
    target("add 3")
    process.send_signal(signal.SIGINT)
    stdout, stderr = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 0, stderr
    assert re.search(shown, stdout)
    assert target.changed_files() == []


# Threads in windows


def test_signal_frames_are_moved_out_of_a_window(target):
    assert target("park") == 2
    recorder = target.attach(functions="load_from")
    # Each thread checks the function's result, after its handler has returned into it.
    target("join")
    assert recorder.stop().lost == 0
    target.end()


def test_signal_frames_may_return_to_a_trampoline_long_after_the_end(target):
    recorder = target.attach(functions="load_from")
    assert target("park") == 2
    assert recorder.stop().values("load_from_entry", "ip") != []
    for _ in range(3):
        target.visit()
    target("join")
    target.end()


@pytest.mark.slow
def test_busy_threads_survive_many_attaches(target):
    target("churn")
    for cycle in range(ATTACHES):
        libc = ["-e", "uretprobe:libc:malloc,free,pthread_*,usleep,mmap"] * (cycle % 5 == 4)
        assert "patched into the code" in target.visit(*libc, functions="dawdle,add")
    assert target("join") > 0
    assert target.changed_files() == []
    target.end()


# Interrupted waits


@pytest.mark.parametrize("wait", WAITS)
def test_no_wait_is_interrupted(target, wait):
    assert target(f"wait {wait}") == len(WAITS)
    wait_until(lambda: target.states() == {"S"})
    target.visit()
    wait_until(lambda: target.states() <= {"S", "Z"})
    # Each thread checks that its wait ends with this signal, and with its own mask.
    os.kill(target.pid, signal.SIGUSR1)
    assert target.answer() == 0
    target.end()


def test_a_stopped_process_stays_stopped(target):
    target("threads 3")
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: target.states() == {"T"})
    target.tell("add 3")
    target.visit()
    recorder = target.attach()
    wait_until(lambda: target.states() == {"T"})
    os.kill(target.pid, signal.SIGCONT)
    assert target.answer() == 12
    # If the process had run meanwhile, the recorder would have missed the calls.
    assert recorder.stop().values("add_exit", "ret") == [0, 4, 8]


QUIET_SIGNALS = [signal.SIGURG, signal.SIGWINCH, signal.SIGCHLD]


@pytest.mark.parametrize("numbers", [[signal.SIGUSR1], QUIET_SIGNALS], ids=["fatal", "quiet"])
def test_blocked_signals_stay_pending(target, numbers):
    for number in numbers:
        target(f"block {number:d}")
        os.kill(target.pid, number)
    target.check_recording()
    for count, number in enumerate(numbers):
        assert target(f"count {number:d}") == count
        target(f"unblock {number:d}")
    assert target(f"count {numbers[0]:d}") == len(numbers)


@pytest.mark.parametrize("handled", [1, len(QUIET_SIGNALS)])
def test_no_handler_gets_a_signal_from_weft(target, handled):
    for number in QUIET_SIGNALS[:handled]:
        target(f"count {number:d}")
    target.check_recording()
    assert target(f"count {QUIET_SIGNALS[0]:d}") == 0


def test_no_signal_is_lost_during_attaches(weft, target):
    target(f"count {signal.SIGRTMIN:d}")
    target("threads 2")
    sent = 0
    for _ in range(5):
        recorder = weft.spawn(weft.path, "stat", "-d", "1ms", *target.options())
        while recorder.poll() is None:
            # Real-time signals queue up, so each one counts.
            for _ in range(3):
                os.kill(target.pid, signal.SIGRTMIN)
            sent += 3
            target("pid")
        assert recorder.returncode == 0
    target("join")
    assert target(f"count {signal.SIGRTMIN:d}") == sent


# The recorder or the process dies


def strike_recorder(weft, program, target, step, how=signal.SIGKILL, functions="dawdle,add"):
    """Starts a short recording that gets a signal at its `step`th call that can change a process.

    Returns the recorder, and how many such calls it has made.
    """
    report = weft.folder / "report"
    report.unlink(missing_ok=True)
    recorder = weft.spawn(program("at_call", "-DONLY_PATCHING", link="none"), int(how), step,
                          report, weft.path, "stat", "-d", "1ms", *target.options(functions),
                          env={"ASAN_OPTIONS": "detect_leaks=0"})
    wait_until(lambda: report.exists() and report.read_text())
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
        assert recorder.wait(30) == 0, (step, recorder.stderr.read())
        assert target.process.wait(30) == -signal.SIGKILL
        forget(weft, *weft.processes)


def test_ctrl_z_leaves_no_process_stopped(weft, program, target):
    # The kernel discards SIGTSTP unless the recorder is a job of a shell.
    report = weft.folder / "report"
    weft.spawn("bash", "-c", 'set -m; "$@" & echo $! >recorder; read -r', "bash",
               program("at_call", "-DONLY_PATCHING", link="none"), int(signal.SIGTSTP), 20, report,
               weft.path, "stat", *target.options())
    wait_until(lambda: report.exists() and report.read_text())
    recorder = int((weft.folder / "recorder").read_text())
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


# Other patchers


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_two_recorders_end_in_either_order(target, first_to_end):
    marker = ["-e", f"usdt:{target.path}:attached:added"]
    recorders = [target.attach(*marker), target.attach(*marker, functions="add,dawdle")]
    assert (target("add 2"), target("semaphore")) == (4, 2)
    assert recorders.pop(first_to_end).stop().values("add_exit", "ret") == [0, 4]
    assert (target("add 3"), target("semaphore")) == (12, 1)
    trace = recorders[0].stop()
    assert trace.values("add_exit", "ret") == [0, 4, 0, 4, 8]
    assert trace.values("attached:added", "arg1") == [0, 1, 0, 1, 2]
    assert (target.changed_files(), target("semaphore")) == ([], 0)


def test_recorders_that_begin_and_end_together_take_turns(weft, target):
    target("threads 8")
    recorders = [weft.spawn(weft.path, "stat", "--json", *target.options(kind="uprobe"))
                 for _ in range(4)]
    for recorder in recorders:
        assert "Ctrl-C" in recorder.stderr.readline()
    target("add 3")
    for recorder in recorders:
        recorder.send_signal(signal.SIGINT)
    for recorder in recorders:
        stdout, stderr = recorder.communicate(timeout=TIMEOUT)
        assert re.search(r'"count": ?3\b', stdout) and "warning" not in stderr
    assert target.changed_files() == []


def test_a_patched_command_can_be_attached_to(weft, probed):
    path = probed(weft, name="attached")
    outer = weft.start(*BY_PATCH, "-e", f"uretprobe:{path}:add", "--", path)
    target = Target(weft, path, outer.process)
    inner = target.attach(functions="add,dawdle")
    target("add 2")
    assert inner.stop().values("add_exit", "ret") == [0, 4]
    assert target.changed_files() == []
    target("add 3")
    assert outer.wait().values("add_exit", "ret") == [0, 4, 0, 4, 8]


def poke(target, address, data):
    with open(target.proc("mem"), "r+b") as memory:
        old = os.pread(memory.fileno(), len(data), address)
        os.pwrite(memory.fileno(), data, address)
    return old


def test_a_breakpoint_in_a_window_is_refused(weft, target):
    address = target("address")
    old = poke(target, address, b"\xcc")
    refusal = weft.run("record", "-o", "refused", *target.options(), status=1).stderr
    assert "'add' is not patched, since a debugger or another tracer" in refusal
    assert poke(target, address, old) == b"\xcc"
    assert target.changed_files() == []
    target.check_recording()


def test_a_kernel_probe_in_a_window_is_refused(host, target):
    trapping = host.start("--probe-by", "kernel", "-p", target.pid, "-e",
                          f"uprobe:{target.path}:add")
    patching = target.attach("--strict", functions="add,dawdle")
    target("add 3")
    assert "'add' is not patched, since a debugger or another tracer" in patching.greeting
    assert patching.stop(status=1).all == []
    assert trapping.stop().values("add", "a") == [0, 1, 2]
    assert target.changed_files() == []


def test_a_process_under_a_debugger_is_refused(weft, target):
    tracer = weft.spawn("strace", "-o", "/dev/null", "-p", target.pid)
    assert "attached" in tracer.stderr.readline()
    assert "under a debugger" in weft.run("stat", *target.options(), status=1).stderr
    assert (target("add 5"), target.changed_files()) == (40, [])


# Forks, libraries and execs


@pytest.mark.parametrize("is_forked_first", [True, False])
def test_children_are_patched_and_restored(target, is_forked_first):
    child = target("fork") if is_forked_first else None
    recorder = target.attach("--strict")
    child = child or target("fork")
    target("add 3")
    trace = recorder.stop()
    assert [(event.pid, event["ret"]) for event in trace.events("add_exit")] == [
        (child, 0), (child, 4), (child, 8)]
    assert target.changed_files(child) == target.changed_files() == []
    assert (target("add 5"), target("exit"), target("add 5")) == (40, 0, 40)


def test_a_library_that_is_loaded_later_is_patched(weft, program, target):
    library = shutil.copy(program("attached", "-DLIBRARY", "-shared", "-fPIC", link="none"),
                          weft.folder / "libtriple.so")
    recorder = weft.start(*BY_PATCH, "--strict", "-p", target.pid, "-e",
                          f"uretprobe:{library}:triple")
    assert [target(f"load {library}") for _ in range(3)] == [42] * 3
    assert recorder.stop().values("triple_exit", "ret") == [42] * 3
    assert (target.changed_files(), target(f"load {library}")) == ([], 42)


def test_a_library_may_be_replaced_between_attaches(weft, program, target):
    library = weft.folder / "libtriple.so"
    for level in "-O2", "-O0":
        # The new file has the old one's inode, and is likely to get its address.
        shutil.copyfile(program("attached", "-DLIBRARY", "-shared", "-fPIC", level, link="none"),
                        library)
        assert target(f"keep-loaded {library}") == 1
        recorder = target.attach("--strict", "-e", f"uretprobe:{library}:triple")
        assert target(f"load {library}") == 42
        assert recorder.stop().values("triple_exit", "ret") == [42]
        assert target("keep-loaded") == 0


def test_an_exec_is_reported_and_fails_strict(target):
    recorder = target.attach("--strict")
    target("add 2")
    target.tell("exec")
    assert target("add 3") == 12
    trace = recorder.stop(status=1)
    assert f"process {target.pid} escaped the patches" in trace.stderr
    assert trace.values("add_exit", "ret") == [0, 4]
    target.check_recording()


@pytest.mark.parametrize("command", ["keep-forking", "keep-executing"])
def test_a_process_may_fork_or_execute_during_an_attach(target, command):
    target.tell(command)
    for _ in range(ATTACHES // 3):
        assert "patched into the code" in target.visit()
    target.tell("pid")
    assert command == "keep-executing" or target.answer() > 0
    assert target.answer() == target.pid
    assert target.changed_files() == []
    target.check_recording()


# Refusals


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


def test_a_process_that_intercepts_its_system_calls_is_refused(weft, target):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 4):
        pytest.skip("only Linux 6.4 and later reveal that")
    assert target("dispatch") == 0
    assert "intercepts" in weft.run("stat", "-d", "1ms", *target.options(), status=1).stderr
    assert (target("add 5"), target.changed_files()) == (40, [])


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
def test_another_users_process_is_refused(weft, start):
    target = start(user=ALICE)
    refusal = weft.run("stat", *target.options(), user=BOB, status=1).stderr
    assert f"belongs to user {ALICE}" in refusal
    assert target.changed_files() == []


@pytest.mark.root
def test_a_process_in_other_namespaces_is_patched(weft, probed):
    path = probed(weft, name="attached")
    (weft.folder / "inside").mkdir()
    script = f"""mount -t tmpfs tmpfs /dev/shm; mount -t tmpfs tmpfs inside
                 cp {path} inside/server; unset WEFT_RUNDIR; exec inside/server"""
    container = Puppet(weft.spawn("unshare", "--mount", "--pid", "--fork", "--mount-proc",
                                  "sh", "-ec", script))
    outer = container.process.pid
    pid = int(Path(f"/proc/{outer}/task/{outer}/children").read_text())
    recorder = weft.start(*BY_PATCH, "-p", pid, "-e", "uretprobe:server:add")
    container("add 3")
    assert recorder.stop().values("add_exit", "ret") == [0, 4, 8]
    container.end()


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
        os.pwrite(memory.fileno(), b"\xeb\xfe", agent + entry)  # a jump to itself
    recorder = weft.spawn(weft.path, "stat", *target.options())
    assert "it does not answer" in recorder.communicate(timeout=TIMEOUT)[1]
    assert recorder.returncode == 1 and "t" not in target.states()


def test_memory_stays_flat(target):
    def usage_after(attaches):
        for _ in range(attaches):
            recorder = target.attach("-e", "uretprobe:libc:str*")
            target("add 100")
            assert len(recorder.stop().events("add_exit")) == 100
        return collections.Counter(
            mappings=len(target.proc("maps").read_text().splitlines()),
            **{name: target.kibibytes(name) for name in ("VmSize", "RssAnon")})

    before = usage_after(2)
    growth = usage_after(12) - before
    # Each recorder leaves a few hundred bytes for good.
    assert growth["mappings"] <= 4 and growth["VmSize"] <= 64 and growth["RssAnon"] <= 32, growth
