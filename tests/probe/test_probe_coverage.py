"""A probe covers every copy of its function, or says what it leaves out."""

import platform
from pathlib import Path

import pytest

from conftest import by_either_method

SOURCE = Path(__file__).parents[1] / "programs/copies.c"
FUNCTIONS = ["namesake", "both_ways", "only_inlined", "cloned", "split"]


def build(weft, *flags, compiler="gcc"):
    weft.execute(compiler, *flags, "-DOTHER_UNIT", "-c", SOURCE, "-o", "other.o")
    weft.execute(compiler, *flags, SOURCE, "other.o", "-o", "copies")
    return "./copies"


def calls(trace, names):
    """The calls that the program says it made."""
    lines = [line.split() for line in trace.stdout.splitlines()]
    return [(name, int(n)) for name, n in lines if name in names]


@by_either_method
@pytest.mark.parametrize("compiler, flags", [("gcc", "-O0"), ("gcc", "-O2"), ("gcc", "-O3"),
                                             ("gcc", "-O2 -flto"), ("clang", "-O2")])
def test_every_call_is_recorded_once(host, compiler, flags):
    target = build(host, "-g", *flags.split(), compiler=compiler)
    trace = host.record_unharmed("-e", f"uprobe:{target}:{','.join(FUNCTIONS)}", "--", target)
    made = calls(trace, FUNCTIONS)
    assert trace.names() == [name for name, _ in made]
    # An argument is right, or else it is shown to be unknown.
    assert all(event["n"] in (n, "(unreadable)") for event, (_, n) in zip(trace.all, made))
    assert "not seen" not in trace.stderr
    assert "may be miscounted" in trace.stderr


@by_either_method
def test_copies_have_the_functions_parameters(anywhere):
    target = build(anywhere, "-g", "-O3")
    assert "cloned.constprop" in anywhere.execute("nm", target).stdout
    trace = anywhere.record_unharmed(
        "-e", f"uprobe:{target}:only_inlined", "--fetch", "second=$arg2:s64", "--fetch", "raw=%di",
        "-e", f"uretprobe:{target}:cloned", "-f", "arg2 >= 48", "--", target)
    assert trace.values("only_inlined", "word", "n", "second", "raw") == [
        ("first", 1, 1, "(unreadable)"), ("second", -5, -5, "(unreadable)")]
    assert trace.values("cloned_entry", "scale", "n") == [(3, 48), (3, 49), (2, 77)]
    assert trace.values("cloned_exit", "ret") == [144, 147, 154]


@by_either_method
def test_an_inlined_call_in_an_unrolled_loop(host):
    target = build(host, "-g", "-O2")
    trace = host.record_unharmed("-e", f"uprobe:{target}:unrolled", "--", target)
    assert trace.values("unrolled", "n") == [0, 1, 2]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="has x86 instructions")
@by_either_method
def test_copies_that_begin_with_an_awkward_instruction(host, probed):
    target = probed(host, name="awkward")
    seen = ["fill", "save_flags", "increment", "pad"]
    trace = host.record_unharmed("-e", f"uprobe:{target}:{','.join(seen)}", "--", target)
    assert trace.names() == seen
    for place, complaint in ("enter_kernel", "cannot step over"), ("padded+2", "overwrite"):
        result = host.run("record", "--probe-by", "kernel", "-e", f"uprobe:{target}:{place}", "--",
                          target, status=125)
        assert complaint in result.stderr


@by_either_method
def test_a_wildcard_takes_inlined_functions(host):
    target = build(host, "-g", "-O2")
    trace = host.record_unharmed("-e", f"uprobe:{target}:*ways,only_*", "--", target)
    assert trace.names() == [name for name, _ in calls(trace, ["both_ways", "only_inlined"])]
    assert [line["name"] for line in host.json("events", f"uprobe:{target}:*ways,only_*")] == [
        "both_ways", "only_inlined"]


@pytest.mark.parametrize("flags, rule, warning", [
    ("-g -O2", "uretprobe:./copies:both_ways", "inlined calls of 'both_ways' are not seen"),
    ("-g -O2", "uretprobe:./copies:*ne*", "inlined calls of 'only_inlined' are not seen"),
    ("-g -O2", "p:x ./copies:both_ways", "a definition probes one place"),
    ("-O2", "uprobe:./copies:both_ways", "without debug information"),
    ("-O2", "uprobe:./copies:split", "has split 'split'"),
    ("-O3", "uprobe:./copies:cloned", "recorded without arguments"),
])
def test_what_is_not_covered_is_said(host, flags, rule, warning):
    target = build(host, *flags.split())
    trace = host.record("-e", rule, "--", target, status=7)
    assert warning in trace.stderr


def test_strict_fails_if_calls_are_known_to_be_missed(host):
    succeeding = "--", "sh", "-c", f"{build(host, '-g', '-O2')}; true"
    host.record("--strict", "-e", "uprobe:./copies:both_ways", *succeeding)
    host.record("--strict", "-e", "uretprobe:./copies:both_ways", *succeeding, status=125)


@pytest.mark.parametrize("rule, complaint", [
    ("uretprobe:./copies:only_inlined", "no return to probe"),
    ("uprobe:./copies:namesake+1", "2 are called 'namesake'"),
])
def test_what_cannot_be_covered_at_all_is_refused(host, rule, complaint):
    target = build(host, "-g", "-O2")
    assert complaint in host.run("record", "-e", rule, "--", target, status=125).stderr


def test_the_kernels_clones_and_namesakes(guest):
    result = guest.script("""
        awk '$2 == "t" && NF == 3 && $3 !~ /^__pfx_/ { print $3 }' /proc/kallsyms >names
        clone=$(grep -m1 -x '[a-z_]*\\.isra\\.0' names)
        weft events --definitions kprobe:${clone%%.*} | grep -c " $clone"
        grep -cx type_show names
        weft events --definitions kprobe:type_show | grep -c ' 0x'
    """)
    clones, namesakes, probed = map(int, result.stdout.split())
    assert clones == 1 and probed >= namesakes > 1
    assert "inlined are not seen" in result.stderr


def test_only_small_kernel_functions_are_said_to_be_inlined(guest):
    result = guest.run("events", "--definitions", "kprobe:vfs_read,__x64_sys_getpid,fput")
    assert "small functions such as 'fput' into" in result.stderr


@by_either_method
def test_a_tail_call_that_cuts_a_duration_short_is_said(host):
    host.execute("gcc", "-g", "-O2", "-xc", "-", "-o", "naps", input="""
        int usleep(unsigned);
        __attribute__((noipa)) int nap(int ms) { return usleep(1000 * ms); }
        __attribute__((noipa)) int whole(int ms) { return usleep(1000 * ms) + 7; }
        int main(void) { return nap(1) + whole(1); }""")
    trace = host.record_unharmed("-e", "uretprobe:./naps:nap,whole", "--", "./naps")
    assert trace.values("nap_exit", "ret") == ["(unreadable)"]
    assert "calls of 'nap' can end by jumping to another library" in trace.stderr


def test_a_wildcard_shortens_long_names_and_keeps_them_apart(host):
    first, second = ("long_" + "x" * 300 + end for end in "ab")
    host.execute("gcc", "-g", "-xc", "-", "-o", "long", input=f"""
        int {first}(void) {{ return 3; }}
        int {second}(void) {{ return 4; }}
        int main(void) {{ int n = {first}(); return n + {second}(); }}""")
    trace = host.record_unharmed("-e", "uretprobe:./long:long_*", "--", "./long")
    assert [event["ret"] for event in trace.all[1::2]] == [3, 4]
    assert len(set(trace.names())) == 4 and max(map(len, trace.names())) == 255


def test_code_that_v8_runs_from_a_copy_is_left_to_the_kernel(host):
    host.execute("gcc", "-g", "-xc", "-", "-o", "engine", input="""
        int Builtins_Add(int n) { return n + 4; }
        int main(void) { return Builtins_Add(3); }""")
    trace = host.record_unharmed("-e", "uprobe:./engine:Builtins_Add", "--", "./engine")
    assert trace.values("Builtins_Add", "n") == [3] and "placed by the kernel" in trace.stderr


def test_a_wildcard_gives_the_kernel_only_a_few_functions_that_share_an_exit(host):
    legs = "".join(f"KEPT int Builtins_{n}(int n) {{ return end(n + {n}); }}" for n in range(6))
    host.execute("gcc", "-g", "-O2", "-xc", "-", "-o", "engine", input=f"""
        #define KEPT __attribute__((noipa))
        int getpid(void), (*volatile unknown)(void) = getpid;
        KEPT int end(int n) {{ return unknown() ? n + 4 : 0; }} {legs}
        int main(void) {{ return Builtins_0(3); }}""")
    trace = host.record_unharmed("-e", "uretprobe:./engine:Builtins_*", "--", "./engine")
    assert "4 probes placed by the kernel" in trace.stderr
    assert trace.stderr.count("shares an exit with too many") == 2


def test_a_wildcard_leaves_the_kernel_room_for_a_function_that_is_named(host):
    functions = "".join(f"int Builtins_{n}(int n) {{ return n + 4; }}" for n in range(2050))
    host.execute("gcc", "-g", "-xc", "-", "-o", "engine",
                 input=functions + "int main(void) { return Builtins_2049(3); }")
    trace = host.record("-e", "uprobe:./engine:Builtins_*", "-e", "uprobe:./engine:Builtins_2049",
                        "--", "./engine", status=7)
    assert trace.names() == ["Builtins_2049"] and "at their limit" in trace.stderr
