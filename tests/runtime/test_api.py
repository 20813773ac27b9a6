"""The C API: what compiles, and what it records."""

import math
import subprocess
import sys

import bt2
import pytest

from conftest import ROOT, WARNINGS

COMPILERS = ["gcc", "clang", "g++", "clang++"]


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("optimise", ["-O0", "-O2"])
def test_every_field_type_reads_back(weft, program, compiler, optimise):
    trace = weft.record("--", program("fields", optimise, compiler=compiler))
    nothing, numbers, runs, nulls, arrays, odd, names = trace.all
    assert nothing == {}
    assert numbers == {
        "u8": 255, "u16": 65535, "u32": 2**32 - 1, "u64": 2**64 - 1,
        "i8": -128, "i16": -32768, "i32": -(2**31), "i64": -(2**63),
        "h32": 0xDEADBEEF, "h64": 0xFEEDFACECAFEF00D, "yes": 1, "f32": pytest.approx(0.1),
        "f64": -2.5e300, "ptr": 0x7F00DEADBEEF, "door": -2, "no": 0,
    }
    assert (runs["string"], runs["text"], runs["bytes"]) == ("café", "cut", [0, 255, 16])
    assert (nulls["string"], nulls["_text_length"], nulls["bytes"]) == ("(null)", 0, [])
    assert (runs["last"], nulls["last"]) == (7, 8)
    assert {name: value for name, value in arrays.items() if name[0] != "_"} == {
        "u8": [1, 255], "u16": [2, 65535], "u32": [3, 2**32 - 1], "u64": [4, 2**64 - 1],
        "i8": [5, -128], "i16": [6, -32768], "i32": [7, -(2**31)], "i64": [8, -(2**63)],
        "h32": [3], "h64": [], "f32": [0.5, -1.5], "f64": [0.25, 1e100],
    }
    assert math.isnan(odd["nan"]) and odd["infinite"] == -math.inf and odd["unlabelled"] == 9
    assert names == {
        "event": 1, "Bool": 2, "_x_length_2": 4, "x": "four", "x_length": 3, "_y": 5, "y_2": 6,
        "vpid": 7,
    }
    members = trace.classes["test:numbers"].payload_field_class
    # Trace Compass cannot parse the value of the label "least", so only weft reads that one.
    assert set(members["door"].field_class) == {"open", 'half "shut"'}
    assert members["h32"].field_class.preferred_display_base == 16


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_templates_lambdas_and_exceptions(weft, program, compiler):
    trace = weft.record("--", program("templates", compiler=compiler))
    assert trace.events("test:size") == [{"bytes": 1, "now": 1}, {"bytes": 8, "now": 1}]
    assert trace.names()[2:] == ["test:risky_entry", "test:risky_exit"]


def compile_snippet(pkg_config, compiler, declaration, call, *flags):
    source = f"#include <weft.h>\n{declaration};\nvoid f(void);\nvoid f(void) {{ {call}; }}\n"
    language = ["-std=c++17", "-xc++"] if "++" in compiler else ["-std=c11", "-xc"]
    return subprocess.run(
        [compiler, *pkg_config("--cflags"), *flags, *language, "-fsyntax-only", "-"],
        input=source, text=True, capture_output=True,
    )


PAIR = "WEFT_EVENT(a, b, WEFT_U32(n), WEFT_STRING(s))"
SIXTEEN = ", ".join(f"WEFT_U8(f{i})" for i in range(16))
# Each mistake beside the nearest thing that is right, so that no other error can pass for it.
MISTAKES = {
    "too few": (PAIR, 'weft_trace(a, b, 1, "x")', ', "x"', ""),
    "too many": (PAIR, 'weft_trace(a, b, 1, "x")', '"x"', '"x", 2'),
    "string for number": (PAIR, 'weft_trace(a, b, 1, "x")', "b, 1", 'b, "y"'),
    "number for string": (PAIR, 'weft_trace(a, b, 1, "x")', '"x"', "5"),
    "unknown event": (PAIR, 'weft_trace(a, b, 1, "x")', "weft_trace(a, b", "weft_trace(a, c"),
    "wrong element": ("WEFT_EVENT(a, b, WEFT_ARRAY(U32, v))",
                      "uint32_t v[1] = { 0 }; weft_trace(a, b, v, 1)", "uint32_t", "uint64_t"),
    "span as event": ("WEFT_SPAN(a, b)", "weft_scope(a, b)", "weft_scope", "weft_trace"),
    "span's argument": ("WEFT_SPAN(a, b, WEFT_U8(n))", "weft_scope(a, b, 1)", "1", '"x"'),
    "same field twice": (PAIR, "", "STRING(s)", "STRING(n)"),
    "span field ret": ("WEFT_SPAN(a, b, WEFT_U8(n))", "", "(n)", "(ret)"),
    "span field duration": ("WEFT_SPAN(a, b, WEFT_U8(n))", "", "(n)", "(duration)"),
    "span field span_id": ("WEFT_SPAN(a, b, WEFT_U8(n))", "", "(n)", "(span_id)"),
    "17 fields": (f"WEFT_EVENT(a, b, {SIXTEEN})", "", "(f15)", "(f15), WEFT_U8(f16)"),
    "level 15": ("WEFT_EVENT_AT(14, a, b)", "", "14", "15"),
}


@pytest.mark.parametrize("compiler", COMPILERS)
@pytest.mark.parametrize("mistake", MISTAKES)
def test_mistakes_do_not_compile(pkg_config, compiler, mistake):
    declaration, call, right, wrong = MISTAKES[mistake]
    assert compile_snippet(pkg_config, compiler, declaration, call, *WARNINGS).stderr == ""
    broken = declaration.replace(right, wrong), call.replace(right, wrong)
    for flags in [], ["-DWEFT_DISABLE"]:
        assert compile_snippet(pkg_config, compiler, *broken, *flags).returncode != 0


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_disabled_build_needs_no_library(weft, program, compiler):
    path = program("api", "-DWEFT_DISABLE", "-O0", compiler=compiler, link="none")
    trace = weft.record("--", path, "laziness")
    assert (trace.stdout, trace.all) == ("0 0 0\n", [])
    assert weft.run("events", "*", path).stdout == ""


def test_arguments_are_evaluated_once_and_only_when_selected(weft, program):
    command = program("api"), "laziness"
    assert weft.execute(*command).stdout == "0 0 0\n"
    assert weft.record("-e", "test:work", "--", *command).stdout == "1 0 1\n"
    assert weft.record("-e", "test:*", "--", *command).stdout == "2 1 1\n"


@pytest.mark.parametrize("clock", ["monotonic", "fast"])
def test_spans(weft, program, clock, either_ring):
    trace = weft.record("--clock", clock, "--", program("api"), "spans")
    entries = {event["span_id"]: event for event in trace.events("test:work_entry")}
    exits = trace.events("test:work_exit")
    assert len(entries) == len(exits) == 5
    assert [entries[event["span_id"]]["n"] for event in exits] == [2, 1, 3, 4, 4]
    for event in exits:
        error = event["duration"] - (event.time - entries[event["span_id"]].time)
        assert error == 0 if clock == "monotonic" else abs(error) < 2000
    assert exits[0]["duration"] >= 20_000_000
    assert [event["ret"] for event in exits] == [0, 0, -5, 0, 0]
    moved = entries[exits[2]["span_id"]]
    assert moved["what"] == "a" * 1000 and moved.tid != exits[2].tid


def test_one_half_of_a_span_can_be_selected(weft, program):
    trace = weft.record("-e", "test:work_exit", "--", program("api"), "spans")
    assert set(trace.names()) == {"test:work_exit"}
    assert 20_000_000 <= trace.all[0]["duration"] < 60_000_000_000


def test_printf_forms(weft, program):
    trace = weft.record("--", program("api"), "printing")
    assert trace.events("weft:tracef") == [{"msg": "1 apple"}]
    error, debug = trace.events("weft:tracelog")
    assert error["msg"] == "No such file or directory: " + "a" * 2000
    assert error["file"].endswith("api.c") and error["func"] == "printing" and error["line"] > 0
    assert 65_000 < len(debug["msg"]) < 65_536 and "1 cut" in trace.stderr
    severe = weft.record("--loglevel", "warning", "--", program("api"), "printing")
    assert severe.names() == ["weft:tracelog"]
    assert severe.classes["weft:tracelog"].log_level == bt2.EventClassLogLevel.ERROR


def test_fields_of_any_length_and_the_cut_at_64_kib(weft, program, either_ring):
    trace = weft.record("--", program("api"), "sizes")
    *small, exact, cut = trace.all
    assert [(event["_text_length"], event["words"]) for event in small] == [
        (length, list(range(length % 3))) for length in range(600)
    ]
    assert all(event["text"] == "a" * event["n"] for event in small[1:])
    assert exact["text"] == "a" * (65536 - 9)
    assert cut["small"] == "whole" and cut["words"] == list(range(len(cut["words"])))
    assert 65536 - 16 < 8 + 5 + len(cut["text"]) + 8 * len(cut["words"]) <= 65536
    assert abs(len(cut["text"]) - 8 * len(cut["words"])) < 8
    assert "1 cut" in trace.stderr and trace.lost == 0


def test_one_run_of_any_length_is_read_to_its_ends_and_no_further(weft, program, either_ring):
    events = weft.record("--", program("api"), "edges").all
    assert [event["run"] for event in events] == [
        [(start + i) % 256 for i in range(length)]
        for length in range(400) for start in (0, -length)
    ]
    assert {tuple(event[name] for name in "abcdef") for event in events} == {(1, 2, 3, 4, 5, 6)}


def test_prepare_takes_the_page_faults_ahead(weft, program):
    def faults(*arguments):
        return int(weft.run("record", "--", program("api"), "faults", *arguments).stdout)

    assert faults("prepared") * 10 < faults()


def test_libraries_export_the_public_names_alone(prefix):
    def symbols(*arguments):
        lines = subprocess.check_output(["nm", "-gP", "--defined-only", *arguments], text=True)
        return {line.split()[0] for line in lines.splitlines() if " T " in line or " D " in line
                or " B " in line}

    public = {"weft_bind_", "weft_emit_", "weft_begin_", "weft_end_", "weft_log_", "weft_log_on_",
              "weft_prepare", "weft_define", "weft_defined_enabled", "weft_defined_emit"}
    assert symbols(prefix / "lib/libweft.a") == public
    assert symbols("-D", prefix / "lib/libweft.so") == {f"{name}@@WEFT_1" for name in public}
    dynamic = subprocess.check_output(["readelf", "-d", prefix / "lib/libweft.so"], text=True)
    needed = {line.split("[")[1] for line in dynamic.splitlines() if "NEEDED" in line}
    assert {name for name in needed if not name.startswith("ld-linux")} == {"libc.so.6]"}


def test_the_library_never_asks_the_loader_for_its_thread_variables(prefix):
    """__tls_get_addr() may call malloc."""
    imports = subprocess.check_output(["nm", "-u", prefix / "lib/libweft.a"], text=True)
    assert "syscall" in imports and "__tls_get_addr" not in imports


def test_events_that_are_defined_at_run_time(weft, program):
    trace = weft.record("--", program("defined"))
    common = {"real": 0.5, "name": "tea", "pair": [4, 5]}
    assert trace.all == [
        {"small": -2, **common, "_list_length": 0, "list": [], "level": 2**64 - 1},
        {"small": -1, **common, "_list_length": 1, "list": [1.5], "level": 4},
        {"small": 0, **common, "_list_length": 2, "list": [1.5, 2.5], "level": 9},
        {"small": 0, "real": 0, "name": "(null)", "pair": [0, 0], "_list_length": 0, "list": [],
         "level": 0}]
    condition = 'level == "low" && small < 0 || secret == 2'
    trace = weft.record("-f", condition, "--", program("defined"))
    assert trace.values("late:mixed", "level") == [4, 9] and "warning" not in trace.stderr
    weft.execute(program("defined"), env={"WEFT_DISABLE": "1"})


def test_the_example_for_python(weft, prefix):
    trace = weft.record("--", sys.executable, ROOT / "examples/weft_ctypes.py",
                        env={"WEFT_LIBRARY": prefix / "lib/libweft.so.1"})
    assert trace.values("shop:order", "id", "item", "price") == [
        (0, "tea", 4.5), (1, "saffron", 19.9)]
