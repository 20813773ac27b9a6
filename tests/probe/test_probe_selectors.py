"""Naming probes: symbols, definitions, listings, and mistakes."""

import re
import subprocess

import pytest


def test_a_files_probes_are_listed(weft, probed):
    names = [line["name"] for line in weft.json("events", probed(weft))]
    assert {"add", "greet", "probed:step"} <= set(names)
    fields = weft.run("events", "--fields", "uretprobe:./probed:add").stdout
    assert re.search(r"\ba\b.*\bb\b.*\bret\b.*\bduration\b", fields, re.S)


def test_libraries_wildcards_and_versions(weft):
    names = [line["name"] for line in weft.json("events", "uprobe:libc:str*")]
    assert {"strlen", "strtol", "strcmp"} <= set(names)
    places = [weft.run("events", "--definitions", f"uprobe:libc:realpath{at}").stdout.split()[1]
              for at in ("", "@GLIBC_2.3", "@GLIBC_2.2.5")]
    assert places[0] == places[1] != places[2]


def test_names_may_be_mangled_or_not(weft, probed):
    target = probed(weft, name="throws", compiler="g++")
    rust = ["_ZN4shop4till6charge17h0123456789abcdefE", "_RNvNtCs1234_4shop4till6refund"]
    subprocess.run(["objcopy", f"--redefine-sym=main={rust[0]}",
                    f"--redefine-sym=_start={rust[1]}", target], check=True)

    def place(symbol):
        return weft.run("events", "--definitions", f"uprobe:{target}:{symbol}").stdout.split()[1]

    assert place("_ZN4shop4Till6chargeEi") == place("shop::Till::charge(int)")
    assert place("shop::till::charge") == place(rust[0])
    assert place("shop::till::refund") == place(rust[1])
    complaint = weft.run("events", f"uprobe:{target}:shop::Till::charge", status=2).stderr
    assert "charge(int)" in complaint and "charge(char const*)" in complaint


@pytest.mark.parametrize("start, end", [("", "\n"), ("\ufeff", "\r\n"), ("", " \t\n\n  ")])
def test_a_file_of_definitions(host, probed, start, end):
    target = probed(host)
    lines = ["# sums", f"p:shop/sum {target}:add left=%di:s32 %si # two", f"p:gone {target}:nap",
             f"r:shop/summed {target}:add $retval:s64", "-:gone"]
    (host.folder / "probes").write_bytes((start + end.join(lines)).encode())
    trace = host.record_unharmed("--probes", "probes", "--", target, "add", 3, "nap", 0)
    assert trace.names() == ["sum", "summed"] * 3
    assert trace.values("sum", "left", "arg2") == [(0, 0), (-1, 3), (-2, 6)]
    assert trace.values("summed", "arg1") == [0, 2, 4]


def test_definitions_read_back(host, probed):
    target = probed(host)
    rules = ["-e", f"uprobe:{target}:weigh", "--fetch", "parcel->label", "--fetch",
             "parcel->zone", "--fetch", "n=@shipped:u64", "-e", f"usdt:{target}:*"]
    host.run("events", "--definitions", "-o", "lines", *rules)
    trace = host.record("--probes", "lines", "--", target, "parcels", 1, "marker", 2, status=7)
    assert trace.values("weigh", "label", "zone", "n") == [("first", 21, 77)]
    assert trace.values("step", "arg1", "arg2", "arg3") == [(0, 77, 42), (-1, 77, 42)]


def test_an_offset_in_a_file_or_a_function(host, probed):
    target = probed(host, "-O0")
    offset = host.run("events", "--definitions", f"uprobe:{target}:add").stdout.split()[1]
    trace = host.record_unharmed("-e", f"uprobe:{offset}", "-e", f"uprobe:{target}:add+1",
                                 "--event-name", "second", "--", target, "add", 2)
    assert trace.names() == ["add", "second"] * 2
    assert trace.all[1]["ip"] == trace.all[0]["ip"] + 1


@pytest.mark.parametrize("arguments, complaint", [
    (["-e", "uprobe:./missing:add"], "No such file"),
    (["-e", "uprobe:/etc/passwd:add"], "no ELF file"),
    (["-e", "uprobe:/dev/null:add"], "not a program"),
    (["-e", "uprobe:./probed:desend"], "'descend'"),
    (["-e", "uprobe:./probed:add+2"], "not the start of an instruction"),
    (["-e", "uprobe:./probed:add+9999"], "past the function's end"),
    (["-e", "uretprobe:./probed:add+1"], "whole function"),
    (["-e", "uretprobe:./probed:add", "--event-name", "n" * 250], "at most 255"),
    (["-e", "uprobe:./probed:add", "--fetch", "+8(%di"], "')' is missing"),
    (["-e", "uprobe:./probed:add", "--fetch", "%zz"], "not a register"),
    (["-e", "uprobe:./probed:add", "--fetch", "$retval"], "only a return probe"),
    (["-e", "uprobe:./probed:add", "--fetch", "%di:u7"], "not a type"),
    (["-e", "uprobe:./probed:weigh", "--fetch", "parcel->mass"], "no member 'mass'"),
    (["-e", "uprobe:./probed:add", "-f", "arg0 > 1"], "arg1"),
    (["-e", "syscall:read", "--fetch", "%di"], "is for a probe"),
    (["--probe-by", "kernel", "-e", "uprobe:libc:*"], "the limit is 2048"),
    (["-e", "usdt:./probed:probed:stop"], "probed:step"),
    (["-e", "p:9 ./probed:add"], "bad definition"),
    (["-e", "p:x ./probed:add(0x3000)"], "semaphore"),
    (["--probes", "/etc/passwd"], "line 1"),
])
def test_mistakes_are_refused_before_anything_runs(host, probed, arguments, complaint):
    probed(host, "-O0")
    result = host.run("record", *arguments, "--", "touch", "ran", status=125)
    assert complaint in result.stderr
    assert [path.name for path in host.folder.iterdir()] == ["probed"]


@pytest.mark.parametrize("name", ["a b", "a:b,c#d", 'a"(<\\b', "a\n\t\x1b\udcff\u202eb"])
def test_what_is_printed_for_an_odd_path_is_accepted(host, probed, name):
    target = probed(host).rename(host.folder / name)
    listed = dict(line.split(None, 1) for line in host.run("events", target).stdout.splitlines())
    rules = ["-e", listed["add"], "-e", listed["probed:step"]]
    command = ["--", target, "add", 2, "marker", 1]
    trace = host.record(*rules, *command, status=7)
    assert trace.names() == ["add", "add", "probed:step"]
    assert len(host.json("view", trace.path, "-e", listed["add"])) == 2
    host.run("events", "--definitions", "-o", "lines", *rules)
    assert host.record("--probes", "lines", *command, status=7).names() == ["add", "add", "step"]


def test_each_listed_selector_names_its_own_function(weft, probed):
    target = probed(weft, name="throws", compiler="g++")
    odd = ["one+1", "2nd", "a,b", 'q"\\', "s*", "e\x1b"]
    renamed = ["main", "_start", "_init", "_fini", "frame_dummy", "register_tm_clones"]
    weft.execute("objcopy", target, *(f"--redefine-sym={old}={new}"
                                      for old, new in zip(renamed, odd)))
    for line in weft.json("events", target):
        [again] = weft.json("events", line["selector"])
        assert again["selector"] == line["selector"]


def test_a_session_keeps_a_path_with_a_colon(host, probed):
    probed(host).rename(host.folder / "a:b")
    host.do("create odd -o trace", """enable-event -k --userspace-probe '"./a:b":add' sum""",
            "save odd -o saved", "destroy odd", "load -i saved odd")
    assert "a:b" in host.run("list", "odd").stdout


def test_completion_offers_only_selectors_that_are_accepted(host, probed):
    def offered(line):
        rows = host.run("__complete", "", line, "").stdout.splitlines()[2:]
        return [row.split("\t")[1] for row in rows]

    target = probed(host, name="throws", compiler="g++")
    overloads = offered(f"weft record -e uprobe:{target}:shop::Till::ch")
    assert len(overloads) == 2
    trace = host.record(*(f"--event={name}" for name in overloads), "--", target, status=7)
    for name in offered(f"weft view {trace.path} -e "):
        assert host.run("view", trace.path, "-e", name).stdout
