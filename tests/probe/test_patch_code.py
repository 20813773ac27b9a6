"""Patches in awkward code: exact counts, and nothing that the program could notice."""

import re
import subprocess
from collections import Counter

import pytest

from harness import NO_RSEQ
from patching import BY_PATCH, only_x86_64, patched_count

pytestmark = only_x86_64

# What each function of programs/shapes.c returns for 1, 2 and 3.
RESULTS = {
    "tiny": [1, 2, 3], "count_down": [9, 9, 9], "tail": [12, 13, 14], "tail_if": [50, 3, 50],
    "falls": [1201, 1202, 1203], "shares": [301, 302, 303], "enters_late": [321, 322, 323],
    "calls_first": [7, 8, 9], "calls_pointer": [8, 9, 10], "calls_by_stack": [201, 202, 203],
    "reads_global": [201, 201, 202, 202, 203, 203], "branded": [0xfa1e0ff3] * 3,
}


@pytest.fixture
def shapes(program):
    return program("shapes", link="none")


@pytest.fixture
def interrupted(program):
    return program("interrupted", "-fexceptions", "-Wl,-z,now", link="none")


@pytest.mark.parametrize("flags", [(), ("-no-pie",)], ids=["pie", "fixed"])
def test_functions_of_every_shape_have_exact_counts_and_results(weft, program, flags):
    target = program("shapes", *flags, link="none")
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{target}:*", "--", target)
    assert {name: trace.values(f"{name}_exit", "ret") for name in RESULTS} == RESULTS
    counts = Counter(trace.names())
    # Tail calls and falling through enter a function too. A loop to its first byte does not.
    expected = {**dict.fromkeys([*RESULTS, "padded_ret", "tail_by_pointer"], 3),
                "neighbour": 10, "fallen": 6, "reads_global": 6, "whence": 6}
    assert {name: (counts[f"{name}_entry"], counts[f"{name}_exit"]) for name in expected} == {
        name: (count, count) for name, count in expected.items()}


@pytest.mark.parametrize("name", ["tail_if", "falls", "enters_late"])
def test_a_function_that_ends_in_an_unprobed_one_has_only_its_own_exits(weft, shapes, name):
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{shapes}:{name}", "--", shapes)
    assert trace.names() == [f"{name}_entry", f"{name}_exit"] * 3
    assert trace.values(f"{name}_exit", "ret") == RESULTS[name]


@pytest.mark.parametrize("name, reason", [
    ("bare_ret", "no room for a jump"), ("computed", "indirect jumps")])
def test_a_function_in_doubt_is_refused_with_the_reason(weft, shapes, name, reason):
    result = weft.run("record", *BY_PATCH, "-e", f"uprobe:{shapes}:{name}", "--", shapes,
                      status=125)
    assert reason in result.stderr and result.stdout == ""


@pytest.mark.parametrize("compiler, flag", [
    ("gcc", "-mindirect-branch=thunk"), ("gcc", "-mindirect-branch=thunk-inline"),
    ("clang", "-mretpoline")])
def test_a_tail_call_through_a_retpoline_is_refused_and_not_missed(weft, compiler, flag):
    weft.execute(compiler, "-O2", flag, "-xc", "-", "-o", "hidden", input="""
        int (*volatile next)(int);
        __attribute__((noinline)) int leave(int n) { return next(n + 1); }
        int main(int count, char **words) { return leave(count); }""")
    result = weft.run("record", *BY_PATCH, "-e", "uretprobe:./hidden:leave", "--", "true",
                      status=125)
    assert "cannot be patched" in result.stderr


def test_root_leaves_only_the_functions_in_doubt_to_the_kernel(host, probed):
    target = probed(host, name="shapes")
    trace = host.record_unharmed("-e", f"uprobe:{target}:bare_ret,neighbour,computed", "--", target)
    assert Counter(trace.names()) == {"bare_ret": 3, "neighbour": 10, "computed": 3}
    assert patched_count(trace.stderr) == 1 and "2 probes placed by the kernel" in trace.stderr


def test_every_return_matches_its_call_as_a_shadow_stack_demands(weft, shapes):
    untraced = weft.execute(shapes, "step", status=7)
    trace = weft.record(*BY_PATCH, "-e", f"uretprobe:{shapes}:padded_ret,calls_*,tail_if,tiny",
                        "--", shapes, "step", status=7, env=NO_RSEQ)
    assert trace.values("calls_first_exit", "ret") == RESULTS["calls_first"]
    assert int(trace.stdout) > 3 * int(untraced.stdout) > 0


WORK_AT_A_HIT = {
    "plain": (),
    "float filter": ("--fetch", "x=%xmm0:f64", "-f", "x * 3.3 != 0.7 || x / 0.0 > 1"),
    "strings": ("--fetch", "text=+0(%di):string", "--fetch", "who=$comm"),
    "stack": ("--stack",),
    "contexts": ("--context", "procname,vuid,pid_ns"),
}


@pytest.mark.parametrize("work", WORK_AT_A_HIT)
def test_registers_flags_red_zone_and_errno_are_unchanged(weft, program, work, either_ring):
    target = program("registers", link="none")
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{target}:idle", *WORK_AT_A_HIT[work],
                                 "-e", f"usdt:{target}:test:idle", "--", target)
    assert trace.names() == ["idle_entry", "test:idle", "idle_exit"] * 9


def test_registers_are_unchanged_by_adding_up_floats(weft, program):
    target = program("registers", link="none")
    [row] = weft.rows("stat", *BY_PATCH, "-e", f"uprobe:{target}:idle", "--fetch", "x=%xmm0:f64",
                      "--sum", "x", "--", target, status=7)
    assert row["count"] == 9


def test_the_agent_calls_nothing_and_has_no_state_that_the_stub_does_not_save(prefix):
    [agent] = prefix.rglob("libweft-agent.so")
    headers = subprocess.check_output(["readelf", "-Wld", "--dyn-syms", agent], text=True)
    assert set(re.findall(r" UND (\w+)", headers)) <= {
        "__environ", "__libc_stack_end", "__rseq_offset"}
    assert "INITFIRST" in headers and not re.search(r"NEEDED|\bTLS\b", headers)
    code = subprocess.check_output(["objdump", "-d", "--no-show-raw-insn", agent], text=True)
    assert "%xmm15" in code and not re.findall(r"%[yz]?mm\d|%st\b|:\t[vf]\w+ .*", code)


@pytest.mark.parametrize("room", [2048, 16384])
@pytest.mark.parametrize("options", [(), ("-f", 'text != "none"', "--stack", "--stack-size", 256)],
                         ids=["plain", "stack"])
def test_probed_handlers_at_10_khz_on_a_small_stack(weft, interrupted, options, room):
    trace = weft.record(*BY_PATCH, "--block", "-e", f"uretprobe:{interrupted}:work", *options, "-e",
                        f"uretprobe:{interrupted}:on_alarm", "--", interrupted, "signals", room,
                        status=7)
    numbers, results = trace.values("work_entry", "n"), trace.values("work_exit", "ret")
    assert sorted(numbers) == list(range(-1000, int(trace.stdout)))
    assert sorted(results) == [3 * n for n in sorted(numbers)]
    assert len(trace.events("on_alarm_entry")) == len(trace.events("on_alarm_exit")) >= 1000


def test_a_backtrace_from_a_signal_is_whole_unless_it_begins_in_a_trampoline(weft, interrupted):
    result = weft.run("stat", *BY_PATCH, "-e", f"uretprobe:{interrupted}:work", "--", interrupted,
                      "unwind", status=7)
    whole, in_trampoline, total = map(int, result.stdout.splitlines()[0].split())
    assert whole + in_trampoline == total and whole > in_trampoline


def test_cancellation_runs_every_clean_up(weft, interrupted):
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{interrupted}:*", "-e",
                                 "uretprobe:libc:*", "--", interrupted, "cancel", 5)
    assert trace.stdout == "20 -3\n"
    assert trace.values("wait_for_ever_entry", "depth") == [3, 2, 1, 0] * 5
    assert trace.events("wait_for_ever_exit") == []
    # Each thread reuses the stack on which the one before it left calls unfinished.
    for entry, exit in zip(trace.events("work_entry"), trace.events("work_exit"), strict=True):
        assert exit["duration"] == exit.time - entry.time


def test_asynchronous_cancellation_in_a_patch_stops_no_other_thread(weft, interrupted, either_ring):
    result = weft.run("record", "-o", "trace", *BY_PATCH, "--snapshot", "-e",
                      f"uretprobe:{interrupted}:work", "--", interrupted, "cancel-anywhere", 100,
                      status=7)
    assert result.stdout == "0 -3\n"
    assert [line["fields"]["n"] for line in weft.json("view", "trace", "-e", "work_entry", "-f",
                                                      "n < 0") if "n" in line["fields"]] == [-1]


def test_a_moved_instruction_may_fault_and_resume(weft, interrupted):
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{interrupted}:load,work", "--",
                                 interrupted, "fault", 3)
    assert trace.names() == ["load_entry", "work_entry", "work_exit", "load_exit"] * 3
    assert trace.values("load_exit", "ret") == [5, 8, 11]


@pytest.mark.parametrize("options", [(), ("--stack",), ("--stack", "--unwind", "fp")],
                         ids=["plain", "cfi", "fp"])
def test_a_function_may_begin_with_an_empty_stack(weft, interrupted, options):
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{interrupted}:*_fibre", *options,
                                 "--", interrupted, "empty-stack")
    assert [(event.name, event["parent_ip"]) for event in trace.all] == [
        ("begin_fibre_entry", 0), ("end_fibre_entry", 0)]
