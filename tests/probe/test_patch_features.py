"""Patched probes give what the kernel's probes give, to every command and without root."""

import json
import re

import pytest

from harness import ALICE, summary
from patching import BY_PATCH, only_x86_64, patched_count

pytestmark = only_x86_64

SCENES = ["types", 3, "descend", 20, "tail", 5, "add", 50, "parcels", 3, "loop", 4, "leaves", 2,
          "fibres", 4, "marker", 3, "fork", 3]


@pytest.fixture
def target(program):
    return program("probed", link="none")


@pytest.fixture
def floats(program):
    return program("floats", link="none")


def count(weft, *arguments):
    weft.run("stat", *BY_PATCH, "--json", "-o", "counts", *arguments, status=7)
    return [*map(json.loads, (weft.folder / "counts").read_text().splitlines())]


@pytest.mark.parametrize("compiler, flag", [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O2")])
def test_events_equal_those_of_the_kernels_probes(host, probed, compiler, flag):
    target = probed(host, flag, "-no-pie", compiler=compiler)
    functions = "add,greet,weigh,descend,*_leg,*_leaf,last_of,yield_in"

    def record(method):
        trace = host.record_unharmed(
            "--probe-by", method, "-e", f"uretprobe:{target}:{functions}", "-e",
            f"uprobe:{target}:narrowed*", "-e", f"usdt:{target}:probed:*", "--", target, *SCENES)
        assert bool(patched_count(trace.stderr)) == (method == "patch")
        # Durations differ, and so do addresses outside the program.
        events = [(event.name, {name: value for name, value in event.items() if name != "duration"
                                and not (isinstance(value, int) and 2**40 < value < 2**47)})
                  for event in trace.all]
        # The kernel can end a function and the one that it ends in by a tail call in either order.
        return sorted(events, key=lambda event: event[0] == "first_leg_exit")

    events = record("patch")
    assert events == record("kernel") and len(events) > 180


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_floating_point_arguments_and_results(weft, program, compiler):
    target = program("floats", compiler=compiler, link="none")
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{target}:blend,halve,many", "--",
                                 target)
    assert trace.values("blend_entry", "first", "count", "second", "name", "third") == [
        (1.5 * n, n, 0.25, "name", -8) for n in (1, 2, 3)]
    assert trace.values("blend_exit", "ret") == [-6.25, -1.75, 5.75]
    assert trace.values("halve_entry", "whole") == [1, 2, 3]
    assert trace.values("halve_exit", "ret") == [0.5, 1, 1.5]
    assert trace.values("many_entry", "a", "h", "ninth", "count") == [(1, 8, 9.5, 2)]
    assert trace.values("many_exit", "ret") == [91]


def test_vector_registers_can_be_fetched_and_filtered_by(weft, program):
    target = program("floats", "-g0", link="none")
    trace = weft.record_unharmed(
        *BY_PATCH, "-e", f"uretprobe:{target}:blend", "--fetch", "x=%xmm0:f64", "--fetch",
        "y=%xmm1:f32", "--fetch", "sum=$retval:f64", "-f", "x > 2.5", "--", target)
    assert trace.values("blend_entry", "x", "y") == [(3, 0.25), (4.5, 0.25)]
    assert trace.values("blend_exit", "sum") == [-1.75, 5.75]


def test_a_floating_point_result_can_be_filtered_by(weft, floats):
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{floats}:blend,halve", "-f",
                                 "ret > 1.25", "--", floats)
    assert sorted(event["ret"] for event in trace.all) == [1.5, 5.75]
    assert trace.values("blend_exit", "first", "second") == [(4.5, 0.25)]


def test_stat_adds_up_floats(weft, floats):
    [row] = count(weft, "-e", f"uprobe:{floats}:blend", "--sum", "first", "--", floats)
    assert (row["count"], row["sum"]) == (3, 9)


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_patching_is_the_default_and_needs_no_root(host, program, flags):
    target = program("probed", *flags, link="none")
    trace = host.record_unharmed("-e", f"uretprobe:{target}:greet", "-e",
                                 f"usdt:{target}:probed:step", "--", target, "types", 3,
                                 "marker", 2, user=ALICE)
    assert trace.values("greet_entry", "name") == ["world", "(null)", "(unreadable)"]
    assert trace.values("probed:step", "arg1") == [0, -1]
    assert patched_count(trace.stderr) == 2


def test_without_root_a_wildcard_leaves_out_what_cannot_be_patched(host, program):
    shapes = program("shapes", link="none")
    trace = host.record_unharmed("-e", f"uprobe:{shapes}:*_ret", "--", shapes, user=ALICE)
    assert trace.names() == ["padded_ret"] * 3
    assert re.search("cannot trace 'bare_ret'.*cannot be patched.*sudo", trace.stderr)


def test_a_command_is_followed_when_it_becomes_another_user(host, target):
    trace = host.record_unharmed("-e", f"uretprobe:{target}:add", "--", "setpriv",
                                 f"--reuid={ALICE}", target, "add", 3)
    assert trace.values("add_exit", "ret") == [0, 2, 4] and "escaped" not in trace.stderr


@pytest.mark.slow
def test_a_wildcard_may_select_tens_of_thousands_of_functions(weft):
    numbers = range(30000)
    functions = "".join(f".type f{n}, @function\nf{n}: .cfi_startproc; mov ${n}, %eax; ret\n"
                        f".cfi_endproc; .size f{n}, . - f{n}; .p2align 3\n" for n in numbers)
    calls = "".join(f"call f{n}\n" for n in numbers)
    weft.execute("gcc", "-xassembler", "-", "-Wl,-z,noexecstack", "-o", "many",
                 input=f"{functions}.globl main\nmain: {calls} mov $7, %eax; ret\n")
    result = weft.run("record", "-o", "trace", *BY_PATCH, "-e", "uretprobe:./many:f*", "-x", "f*7",
                      "-x", "frame_dummy", "--", "./many", status=7)
    kept = [n for n in numbers if n % 10 != 7]
    assert patched_count(result.stderr) == len(kept)
    shown = weft.run("view", "trace").stdout
    assert re.findall(r" f(\d+)_exit .* ret=(\w+)", shown) == [(str(n), hex(n)) for n in kept]


def test_stat_counts_by_an_argument(weft, target):
    rows = count(weft, "-e", f"uretprobe:{target}:descend", "--by", "depth", "--sum", "ret", "--",
                 target, "threads", 2)
    assert sorted((row["key"]["depth"], row["count"], row["sum"]) for row in rows
                  if row["name"] == "descend_exit") == [(0, 80, 160), (1, 80, 320), (2, 80, 480)]


def test_watch_prints_calls(weft, target):
    weft.run("watch", *BY_PATCH, "-o", "seen", "-e", f"uretprobe:{target}:add", "-f", "ret > 2",
             "--", target, "add", 4, status=7)
    assert re.findall(r"ret=(\d+) .* b=(\d+)", (weft.folder / "seen").read_text()) == [
        ("4", "6"), ("6", "9")]


def test_a_trigger_fires_on_a_patched_probe(weft, target):
    result = weft.run("record", "-o", "trace", *BY_PATCH, "-e", f"uprobe:{target}:add", "--on",
                      f"uprobe:{target}:descend", "-f", "depth == 2", "--capture", "depth + 40",
                      "--", target, "add", 3, "descend", 4, status=7)
    assert re.findall(r"descend .*=(\d+)", result.stdout + result.stderr) == ["42"]
    assert len(weft.json("view", "-e", "add", "trace")) == 3


def test_a_snapshot_has_the_newest_calls(weft, target):
    weft.run("record", "-o", "trace", *BY_PATCH, "--snapshot", "--buffer-size", "256k", "-e",
             f"uprobe:{target}:add", "--", target, "add", 100000, status=7)
    seen = [line["fields"]["b"] // 3 for line in weft.json("view", "-e", "add", "trace")
            if "b" in line["fields"]]
    assert 1000 < len(seen) < 100000 and seen[-1000:] == list(range(99000, 100000))


def test_block_loses_nothing_in_a_small_buffer(weft, target, either_ring):
    result = weft.run("record", "-o", "trace", *BY_PATCH, "--block", "--buffer-size", "256k", "-e",
                      f"uretprobe:{target}:add", "--", target, "add", 300000, status=7)
    assert summary(result.stderr) == (600000, 0)


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_stacks_begin_in_the_original_code(weft, program, flags):
    target = program("probed", *flags, link="none")
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{target}:inner_leaf", "--stack", "--",
                                 target, "leaves", 1)
    entry = weft.json("view", trace.path)[0]
    assert [frame["function"] for frame in entry["stack"]["user"]][:4] == [
        "inner_leaf", "busy_leaf", "play_leaves", "main"]
