"""Call stacks: whole where they can be, marked where not, and never invented."""

import json
import random
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import by_either_method
from harness import ALICE

MARK = 2**64 - 1
START = ["main", "__libc_start_call_main", "__libc_start_main", "_start"]
SORT = ["mark", "inlined", "compare", "msort_with_tmp", "msort_with_tmp", "qsort_r", "sort"]
SOURCES = {"application": "test:mark", "kernel": "syscall:getppid"}
either_source = pytest.mark.parametrize("selector", SOURCES.values(), ids=SOURCES)


def stacks(weft, trace, *options):
    return [line["stack"] for line in weft.json("view", trace.path, *options)]


def functions(stack, half="user"):
    """From mark() or whatever is innermost, so that all sources agree."""
    names = [frame["function"] for frame in stack[half]]
    return names[names[:1] == ["syscall"]:] + ["..."] * stack["truncated"]


def first_stack(weft, selector, *arguments, **options):
    trace = weft.record("-e", selector, "--stack=user", *arguments, **options)
    return functions(stacks(weft, trace)[0])


def by_gdb(weft, place, *command):
    script = Path(__file__).parents[1] / "support/gdb_stacks.py"
    output = weft.execute("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", "-ex",
                          "set breakpoint pending on", "-ex", place, "-x", script, "--args",
                          *command).stdout
    return [json.loads(line[6:]) for line in output.splitlines() if line.startswith("stack:")]


def places(frames):
    """Where in its page each is, which does not change from run to run."""
    return [int(frame["address"], 16) % 4096 for frame in frames]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_stacks_equal_gdbs(host, program, compiler):
    command = [program("stacks", compiler=compiler), "sort", "signal", "thread"]
    expected = by_gdb(host, "catch syscall getppid", *command)
    trace = host.record("-e", "syscall:getppid,test:mark", "--stack", "--", *command)
    found = stacks(host, trace, "-e", "syscall:getppid")
    assert len(found) == len(expected) == 6
    for stack, frames in zip(found, expected):
        assert not stack["truncated"]
        assert places(stack["user"]) == [address % 4096 for address, *_ in frames]
        own = [(frame["function"], frame["line"], *theirs[1:])
               for frame, theirs in zip(stack["user"], frames)
               if (frame["file"] or "").endswith("stacks.c")]
        assert len(own) >= 4 and [row[:2] for row in own] == [row[2:] for row in own]
    for stack, other in zip(stacks(host, trace, "-e", "test:mark"), found[::2], strict=True):
        assert stack["user"][0]["function"] == "mark" and stack["user"][1:] == other["user"][2:]


def test_pythons_stacks_equal_gdbs(host):
    command = ["/usr/bin/python3", "-Sc", "import os; sorted([1], key=lambda _: os.getppid())"]
    [expected, _] = by_gdb(host, "catch syscall getppid", *command)
    [found, _] = stacks(host, host.record("-e", "syscall:getppid", "--stack", "--", *command))
    assert places(found["user"]) == [address % 4096 for address, *_ in expected]
    assert len(expected) > 12 and "Py_RunMain" in functions(found) and not found["truncated"]


@pytest.mark.parametrize("user", [None, pytest.param(ALICE, marks=pytest.mark.root)])
@pytest.mark.parametrize("build", [("-O2", "shared"), ("-O0", "static"), ("-no-pie", "shared")])
def test_a_brief_program_has_named_stacks_once_it_is_gone(weft, program, either_ring, user, build):
    path = shutil.copy(program("stacks", build[0], link=build[1]), weft.folder)
    trace = weft.record("--stack", "--", path, "sort", "forms", user=user)
    Path(path).unlink()
    moved = shutil.move(trace.path, weft.folder / "moved")
    first, *others = [line["stack"] for line in weft.json("view", moved)]
    assert functions(first) == SORT + START
    assert [functions(stack) for stack in others] == [["other_forms"] + START] * 4
    assert [frame["inlined"] for frame in first["user"][:3]] == [False, True, False]
    assert first["user"][0]["file"].endswith("stacks.c") and first["user"][0]["object"] == path
    assert trace.all[0].context["callstack_user"] == [
        int(frame["address"], 16) for frame in first["user"] if not frame["inlined"]]


def test_only_the_rule_that_asks_has_stacks(weft, program):
    arguments = ["-e", "test:plain", "-e", "test:mark", "--", program("stacks"), "sort", "forms"]
    for options, expected in [([*arguments[:4], "--stack", *arguments[4:]], [True, False]),
                              (["-t", "callstack-user", *arguments], [True, True])]:
        assert [bool(event.context["callstack_user"])
                for event in weft.record(*options).all] == expected


@either_source
def test_a_deep_stack_carries_the_mark(host, program, selector):
    trace = host.record("-e", selector, "--stack", "--", program("stacks"), "deep")
    addresses = trace.all[0].context["callstack_user"]
    assert len(addresses) == 129 and addresses.index(MARK) == 128
    assert "    (incomplete)\n" in host.run("view", trace.path).stdout


@either_source
def test_a_wide_frame_needs_a_larger_copy(host, program, selector):
    command = ["--", program("stacks"), "wide"]
    assert first_stack(host, selector, *command) == ["mark", "wide", "..."]
    assert first_stack(host, selector, "--stack-size", "64k", *command) == ["mark", "wide"] + START


@either_source
def test_other_stacks_are_safe(host, program, selector):
    command = ["--", program("stacks")]
    assert first_stack(host, selector, *command, "coroutine") == SORT + ["..."]
    assert first_stack(host, selector, *command, "alternate")[:3] == [
        "mark", "handle", "__restore_rt"]


def test_a_coroutine_beside_a_stack_with_no_guard(weft, program):
    trace = weft.record("--stack", "--", program("guardless"))
    assert [functions(stack)[0] for stack in stacks(weft, trace)] == ["tick", "tick"]


def test_captures_nest_in_signal_handlers(weft, program, either_ring):
    trace = weft.record("--stack", "--block", "--", program("stacks"), "nested")
    assert len(trace.all) == int(trace.stdout) and "nested" in trace.values("test:mark", "note")
    for stack in stacks(weft, trace, "-f", 'note == "outer"'):
        assert functions(stack) == ["nested"] + START
    for stack in stacks(weft, trace, "-f", 'note == "nested"'):
        assert functions(stack)[:2] == ["handle_alarm", "__restore_rt"]


@pytest.mark.parametrize("selector, user", [("test:mark", ALICE), ("test:mark", None),
                                            ("syscall:getppid", None)])
def test_a_library_that_is_loaded_later(host, program, selector, user):
    shutil.copy(program("calls_back", "-shared", "-fPIC", link="none"),
                host.folder / "libcalls_back.so")
    trace = host.record("-e", selector, "--stack=user", "--", "sh", "-c",
                        f"{program('stacks')} sort library; true", user=user)
    assert functions(stacks(host, trace)[-1]) == SORT + ["call_back", "in_library"] + START


@either_source
def test_a_process_that_was_running(host, program, selector):
    process = host.spawn(program("stacks"), "await", "sort", "thread")
    process.stdout.readline()
    recorder = host.start("-e", selector, "--stack=user", "-p", process.pid)
    process.communicate("\n")
    found = stacks(host, recorder.wait())
    assert functions(found[0]) == SORT + START
    assert functions(found[-1]) in [SORT + ["start", "start_thread", clone]
                                    for clone in ("clone3", "__clone3")]


@either_source
def test_frame_pointers(host, program, selector):
    without_tables = program("stacks", "-g0", "-O0", "-fno-asynchronous-unwind-tables")
    assert first_stack(host, selector, "--", without_tables, "wide", "sort")[:2] == ["mark", "wide"]
    trace = host.record("-e", selector, "--stack=user", "--", without_tables, "sort")
    assert functions(stacks(host, trace)[0]) == [
        name for name in SORT if name != "inlined"] + START
    # The C library keeps none.
    assert first_stack(host, selector, "--unwind", "fp", "--", program("stacks", "-O0"),
                       "wide") == ["mark", "wide"] + START[:2] + ["..."]


@by_either_method
@pytest.mark.parametrize("unwinding", ["cfi", "fp"])
def test_probes_show_their_caller_and_no_trampoline(anywhere, probed, unwinding):
    target = probed(anywhere, "-O0")
    trace = anywhere.record("--stack=user", "--unwind", unwinding, "-e",
                            f"uretprobe:{target}:add,second_leg,busy_leaf",
                            "-e", f"uprobe:{target}:inner_leaf", "--",
                            target, "tail", 1, "leaves", 1, status=7)
    found = {line["name"]: functions(line["stack"]) for line in anywhere.json("view", trace.path)}
    assert found["add_entry"][:5] == ["add", "second_leg", "first_leg", "play_tail", "main"]
    assert found["second_leg_exit"][:3] == ["second_leg", "first_leg", "play_tail"]
    assert found["inner_leaf"][:4] == ["inner_leaf", "busy_leaf", "play_leaves", "main"]


def test_kernel_stacks(anywhere):
    trace = anywhere.record("-e", "kernel:sched_switch,signal_generate", "--stack", "--",
                            "sh", "-c", "sleep 0.2; kill -CONT $$")
    found = [(line["name"], functions(line["stack"], "kernel"), functions(line["stack"]))
             for line in anywhere.json("view", trace.path)]
    [(kernel, user), *_] = [row[1:] for row in found if "do_nanosleep" in row[1]]
    assert kernel[:4] == ["__schedule", "schedule", "do_nanosleep", "hrtimer_nanosleep"]
    assert kernel[-2:] == ["do_syscall_64", "entry_SYSCALL_64_after_hwframe"]
    # Newer versions of glibc make the system call in helpers of their own.
    user = [name for name in user if "syscall_cancel" not in str(name)]
    assert user[:2] == ["clock_nanosleep", "nanosleep"] and "..." not in user
    assert any(name == "signal_generate" and "kill_pid_info" in str(kernel) and user[0] == "kill"
               for name, kernel, user in found)
    assert not [name for _, kernel, _ in found for name in kernel if not name or "bpf" in name]


def test_a_kprobes_stack_and_a_modules_names(guest):
    trace = guest.record("--stack", "-e", "kretprobe:vfs_read", "-e", "kprobe:v9fs_file_open",
                         "--", "sh", "-c", "echo >file; head -c1 file")
    lines = guest.json("view", trace.path)
    [*_, inner] = [line["stack"] for line in lines if line["name"] == "v9fs_file_open"]
    assert functions(inner, "kernel")[:2] == ["v9fs_file_open", "do_dentry_open"]
    assert [frame["object"] for frame in inner["kernel"][:2]] == ["9p", "vmlinux"]
    assert functions(lines[-1]["stack"], "kernel")[0] == "ksys_read"


def test_a_kernel_that_walks_no_stacks_is_an_error(guest):
    result = guest.script("""
        cd /proc/sys/kernel; before=$(cat perf_event_max_stack); echo 0 >perf_event_max_stack
        weft record -o $trace -e syscall:read --stack -- true || echo $?
        echo $before >perf_event_max_stack
    """)
    assert result.stdout == "125\n" and "perf_event_max_stack is 0" in result.stderr


def test_an_interrupt_may_capture_during_a_capture(anywhere, program):
    trace = anywhere.record("--stack", "-e", "syscall:clock_gettime", "-e", "sample:499hz", "-e",
                            "kernel:irq_vectors:local_timer_entry", "--buffer-size", "32M", "--",
                            program("stacks"), "busy")
    assert {"sample", "syscall_entry_clock_gettime"} < set(trace.names())
    assert set(anywhere.losses(trace.path)) <= {"skipped"}


def test_generated_code_is_named_by_its_map(weft, program):
    trace = weft.record("--stack", "--", program("stacks"), "generated")
    Path(trace.stdout.strip()).unlink()
    name = "js::</text><script>alert(1)</script>]]>;\x1b"
    assert functions(stacks(weft, trace)[0]) == SORT + [name, "generated"] + START
    assert "\x1b" not in weft.run("view", trace.path).stdout


def test_names_are_demangled_unless_asked(host, probed):
    trace = host.record("-e", "uprobe:./throws:shop::Till::charge(int)", "--stack=user", "--",
                        probed(host, name="throws", compiler="g++"), status=7)
    assert functions(stacks(host, trace)[0])[:2] == ["shop::Till::charge", "shop::checkout"]
    assert functions(stacks(host, trace, "--no-demangle")[0])[0] == "_ZN4shop4Till6chargeEi"


def test_a_stripped_program_gives_offsets(weft, program):
    subprocess.run(["strip", "-o", weft.folder / "bare", program("stacks")], check=True)
    trace = weft.record("--stack", "--", "./bare", "sort")
    assert functions(stacks(weft, trace)[0]) == [None, None, *SORT[3:6], None, None, *START[1:3],
                                                 None]
    assert "\n    bare+0x" in weft.run("view", trace.path).stdout


@either_source
@pytest.mark.parametrize("spoil", ["rm own", "cp other own", "truncate -s 3000 own",
                                   "rm own; cp other own"])
def test_no_name_comes_from_another_file(host, program, selector, spoil):
    shutil.copy(program("stacks"), host.folder / "own")
    shutil.copy(program("stacks", "-O1"), host.folder / "other")
    # The recorder must not see it first.
    script = f"kill -STOP $PPID; ./own sort; {spoil}; kill -CONT $PPID"
    trace = host.record("-e", selector, "--stack=user", "--", "bash", "-c", script)
    assert functions(stacks(host, trace)[-1]) in ([None, "..."], ["..."])


def test_corrupt_tables_invent_no_frame(weft, program):
    whole = weft.record("--stack", "--", program("stacks"), "sort")
    real = {(frame["object"].split("/")[-1], frame["function"], frame["offset"])
            for frame in stacks(weft, whole)[0]["user"]}
    section = weft.folder / "section"
    subprocess.run(["objcopy", f"--dump-section=.eh_frame={section}", program("stacks"),
                    "/dev/null"], check=True)
    original, marked = section.read_bytes(), 0
    for seed in range(12):
        spoiled, dice = bytearray(original), random.Random(seed)
        for _ in range(60):
            spoiled[dice.randrange(len(spoiled))] = dice.randrange(256)
        image = program("stacks").read_bytes().replace(original, spoiled)
        (weft.folder / "stacks").write_bytes(image)
        (weft.folder / "stacks").chmod(0o755)
        [stack] = stacks(weft, weft.record("--stack", "--", "./stacks", "sort"))
        assert {(frame["object"].split("/")[-1], frame["function"], frame["offset"])
                for frame in stack["user"]} <= real
        marked += stack["truncated"]
    assert marked


@pytest.mark.parametrize("option, complaint", [
    ("--stack=all", "user, kernel or both"), ("--unwind=dwarf", "cfi or fp"),
    ("--stack-size=1M", "to 128k"), ("--context=callstack-usr", "'callstack-user'")])
def test_mistakes(weft, option, complaint):
    assert complaint in weft.run("record", option, "-a", status=2).stderr


def test_a_trace_with_stacks_and_no_events_opens(weft):
    assert weft.record("--stack", "--", "true").all == []
