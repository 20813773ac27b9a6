"""Patching a process that is already running, and leaving it as it was."""

import collections
import os
import re
import shutil
import signal
from pathlib import Path

import pytest

from attaching import ATTACHES, Target
from harness import ALICE, TIMEOUT, Puppet, wait_until
from patching import BY_PATCH

STATIC = ["-static", "-DSTATIC"]


def as_user(user):
    return pytest.param(user, marks=pytest.mark.root)


@pytest.mark.parametrize("user", [None, as_user(ALICE)])
@pytest.mark.parametrize("flags", [[], STATIC], ids=["dynamic", "static"])
def test_calls_are_exact_and_the_code_is_restored(weft, start_target, flags, user):
    target = start_target(*flags, user=user)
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
def test_root_patches_another_users_process(start_target):
    start_target(user=ALICE).check_recording()


@pytest.mark.root
def test_root_and_the_user_take_turns_on_one_process(start_target):
    target = start_target(user=ALICE)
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


def test_a_process_may_fork_during_an_attach(target):
    target.tell("keep-forking")
    for _ in range(ATTACHES // 3):
        assert "patched into the code" in target.visit()
    target.tell("pid")
    assert target.answer() > 0
    assert target.answer() == target.pid
    assert target.changed_files() == []
    target.check_recording()


def test_an_attach_that_meets_an_exec_still_patches(target):
    def has_executed():
        """Each run of the program starts nine threads."""
        threads.update(os.listdir(target.proc("task")))
        return len(threads) > 30

    target.tell("keep-executing")
    for _ in range(ATTACHES // 2):
        recorder, threads = target.attach("--strict"), set()
        wait_until(has_executed)
        recorder.process.send_signal(signal.SIGINT)
        assert "escaped the patches" in recorder.finish(status=1).stderr
    target.tell("pid")
    assert target.answer() == target.pid
    assert target.changed_files() == []
    target.check_recording()
