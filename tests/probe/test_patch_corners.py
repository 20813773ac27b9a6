"""Patches do no harm, and miss nothing in silence, in programs that leave the agent little room."""

import json
import os
import shutil
import signal

import pytest

from patching import BY_PATCH, only_x86_64

pytestmark = only_x86_64

LINKINGS = pytest.mark.parametrize("flags", [[], ["-static", "-DSTATIC"]],
                                   ids=["dynamic", "static"])
PROBE = [*BY_PATCH, "-e", "uretprobe:./cornered:work"]


@pytest.mark.parametrize("options", [[], ["-f", "n > 0", "--stack"]], ids=["plain", "stack"])
def test_a_handler_on_a_tiny_stack_is_recorded(weft, probed, options):
    trace = weft.record_unharmed(*PROBE, *options, "--", probed(weft, name="cornered"),
                                 "signal-stack")
    assert trace.stdout == "blocked 0\n"
    assert trace.values("work_entry", "n") == [1, *[signal.SIGUSR1] * 3, 2]


def test_a_handler_on_a_tiny_stack_is_counted(weft, probed):
    weft.run("stat", "--json", "-o", "counts", *PROBE, "--by", "$ctx.procname", "--",
             probed(weft, name="cornered"), "signal-stack", status=7)
    rows = map(json.loads, (weft.folder / "counts").read_text().splitlines())
    assert [row["count"] for row in rows] == [5, 5]


@LINKINGS
def test_a_filter_that_the_program_installs_without_libc_is_seen(weft, probed, flags):
    trace = weft.record(*PROBE, "--", probed(weft, *flags, name="cornered"), "confine", status=7)
    assert "installed a seccomp filter" in trace.stderr


@LINKINGS
def test_an_exec_without_libc_is_an_escape(weft, probed, flags):
    result = weft.run("record", "-o", "trace", "--strict", *PROBE, "--",
                      probed(weft, *flags, name="cornered"), "exec", "/bin/true", status=125)
    assert "escaped the patches" in result.stderr


def test_a_go_command_is_not_patched(weft, probed):
    result = weft.run("record", *BY_PATCH, "-e", "uprobe:libc:malloc", "--",
                      probed(weft, name="grows", compiler="go"), status=125)
    assert "the command is a Go program" in result.stderr


def test_the_semaphore_of_a_library_that_went_unseen_is_left_alone(weft, probed, program):
    plugin = shutil.copy(program("cornered", "-shared", "-fPIC", "-DPLUGIN", link="none"),
                         weft.folder / "plugin.so")
    target = probed(weft, name="cornered")
    recorder = weft.start(*PROBE, "-e", f"usdt:{plugin}:plugin:mark", "--", target, "semaphore",
                          plugin).process
    assert recorder.stdout.readline() == "raised 1\n"
    os.kill(recorder.pid, signal.SIGKILL)
    os.waitid(os.P_PID, recorder.pid, os.WEXITED | os.WNOWAIT)
    assert recorder.communicate("\n")[0] == "data 1000\n"


@pytest.mark.parametrize("variant", ["disarmed", "after-failure", "disarmed,after-failure"])
def test_a_tiny_stack_is_known_although_it_is_disarmed_or_a_change_has_failed(weft, probed,
                                                                              variant):
    trace = weft.record_unharmed(*PROBE, "--stack", "--", probed(weft, name="cornered"),
                                 "signal-stack", variant)
    assert len(trace.events("work_exit")) == 5


def test_any_signal_may_interrupt_a_probe_on_a_tiny_stack(weft, probed):
    [row, _] = weft.rows("stat", *PROBE, "--", probed(weft, name="cornered"), "nested-signals",
                         status=7)
    assert row["count"] > 100


def test_a_probe_may_interrupt_the_change_to_another_tiny_stack(weft, probed):
    weft.run("record", "-o", "trace", "--snapshot", *PROBE, "--stack", "--stack-size", 256, "--",
             probed(weft, name="cornered"), "changing-stacks", status=7)


def test_a_program_whose_elf_header_is_not_mapped_is_patched(weft):
    (weft.folder / "script").write_text(
        "ENTRY(_start) SECTIONS { . = 0x400000; .text : { *(.text*) } }")
    weft.execute("gcc", "-O2", "-g", "-static", "-nostdlib", "-Tscript", "-xc", "-", "-o", "bare",
                 input="""
        __attribute__((noipa)) long work(long n) { return 3 * n; }
        void _start(void) { __asm__ volatile("syscall" : : "a"(60), "D"(work(2) + 1)); }""")
    trace = weft.record_unharmed(*BY_PATCH, "-e", "uprobe:./bare:work", "--", "./bare")
    assert trace.values("work", "n") == [2]


@pytest.mark.parametrize("call, options", [
    (131, []), (150, []), (228, []), ("157:25", []), (98, ["-t", "perf:thread:page-faults"]),
], ids=["sigaltstack", "munlock", "clock_gettime", "PR_GET_TSC", "getrusage"])
def test_an_inherited_filter_that_forbids_a_call_of_the_agent_is_refused(weft, probed, call,
                                                                         options):
    target = probed(weft, name="cornered")
    # A sanitizer would set up a signal stack in weft itself, and ask the kernel for the time.
    quiet = ":use_sigaltstack=0:detect_leaks=0:allocator_release_to_os_interval_ms=-1"
    env = {name: weft.environment[name] + quiet for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")}
    result = weft.execute(target, "forbid", call, weft.path, "record", *PROBE, *options, "--",
                          target, "nothing", status=125, env=env)
    assert "would inherit a seccomp filter" in result.stderr


def test_a_signal_frame_just_beyond_a_guard_page_is_moved(weft, probed):
    process = weft.spawn(probed(weft, "-Wl,-z,now", name="near_stacks"))
    process.stdout.readline()
    recorder = weft.spawn(weft.path, "record", "-o", "trace", *BY_PATCH, "-p",
                          process.pid, "-e", "uprobe:./near_stacks:load")
    assert any("recording to" in line for line in iter(recorder.stderr.readline, ""))
    process.communicate("\n")
    assert process.returncode == 7
    assert recorder.wait() == 0
