"""`weft view --tree`, and traces of whole programs."""

import re
import shutil
import struct

import pytest

from ctf_forgery import write_trace

root = pytest.mark.root
TIME, DURATION = len("09:14:02.124741620"), len("  1.52 ms")


def tree(weft, *arguments):
    """The lines without their times, durations and ids. Each begins with a `?` or a space."""
    return [re.sub(r"\[\d+(/\d+)?\]", "[]", line if not line[:1].isdigit() else
                   line[TIME + DURATION + 1:], count=1 if "returned on" in line else 0)
            for line in weft.run("view", "--tree", *arguments).stdout.splitlines()]


@pytest.fixture
def play(host, program):
    """Records a scene. The program is a copy, so that no other test's processes meet its probes."""
    path = shutil.copy(program("trees"), host.folder)

    def record(scene, *options):
        return host.record("-e", f"uretprobe:{path}:fn_*", *options, "--", path, *scene.split())

    return record


FORGED = """
typealias integer { size = 64; base = 16; } := weft_pointer_t;
typealias floating_point { exp_dig = 11; mant_dig = 53; align = 8; } := real;
env { domain = "%s"; weft_format = 2; };
clock { name = c; };
typealias integer { size = 64; map = clock.c.value; } := stamp;
stream {
    packet.context := struct {
        stamp timestamp_begin; stamp timestamp_end; u64 content_size; u64 packet_size;
        u64 events_discarded; u32 cpu_id;
    };
    event.header := struct { u32 id; stamp timestamp; };
    event.context := struct { u32 vpid; u32 vtid; };
};
"""
CALL = """
event {{
    name = "{name}_{suffix}"; id = {id};
    model.emf.uri = "weft:half={half} uretprobe:/bin/server:{name} uretprobe:./server:*";
    fields := struct {{ weft_pointer_t _ip; weft_pointer_t _parent_ip; {fields} }};
}};
"""
INTEGER = "integer { size = 64; align = 8; signed = true; base = 10; }"


def forge(weft, names, *packets, domain="ust", floats=False):
    """A packet is the events lost so far, and then (TIME, FUNCTION, CALLER[, ENTRY'S TIME])."""
    number = "real" if floats else INTEGER
    metadata = FORGED % domain + "".join(
        CALL.format(name=name, suffix="entry", id=2 * index, half=1, fields=f"{number} _n;") +
        CALL.format(name=name, suffix="exit", id=2 * index + 1, half=2,
                    fields=f"{number} _ret; u64 _duration;")
        for index, name in enumerate(names))
    value = struct.pack("<d", -1.5) if floats else struct.pack("<q", 7)
    stream = b""
    for lost, *events in packets:
        body = b"".join(
            struct.pack("<IQIIQQ", 2 * function + len(began), time, 5, 5, 0x1000 + function,
                        caller) + value + b"".join(struct.pack("<Q", time - at) for at in began)
            for time, function, caller, *began in events)
        bits = 8 * (44 + len(body))
        stream += struct.pack("<5QI", events[0][0], events[-1][0], bits, bits, lost, 0) + body
    return write_trace(weft, metadata, stream)


def test_spans_and_events_nest(weft, program):
    trace = weft.record("--", program("trees"), "spans", 2)
    assert tree(weft, trace.path) == [
        "trees[]",
        "  tree:job(id=0) ret=0",
        "    tree:step(id=0) ret=0",
        '      tree:note text="in"',
        "    tree:step(id=1) ret=0",
        '      tree:note text="in"',
    ]
    entry, end = trace.all[0], trace.all[-1]
    job, _, note, *_ = weft.json("view", "--tree", trace.path)
    plain = weft.json("view", trace.path)[0]
    assert job == {
        "time_ns": entry.time, "time": plain["time"], "depth": 1, "kind": "span",
        "name": "tree:job", "duration_ns": end["duration"], "process": "trees", "thread": "trees",
        "pid_ns": plain["pid_ns"], "pid": entry.pid, "tid": entry.tid,
        "context": plain["context"], "fields": {"id": 0}, "result": {"ret": 0}}
    assert (note["depth"], note["kind"], note["duration_ns"], note["fields"]) == (
        3, "event", None, {"text": "in"})


def test_depth_says_what_it_hides(weft, program):
    trace = weft.record("--", program("trees"), "spans", 2).path
    assert tree(weft, trace, "--depth", 1) == ["trees[]", "  tree:job(id=0) ret=0 (4 hidden)"]
    assert [(line["depth"], line.get("hidden"))
            for line in weft.json("view", "--tree", "--depth", 2, trace)] == [
        (1, None), (2, 1), (2, 1)]
    assert tree(weft, trace, "--depth", 3) == tree(weft, trace)


@pytest.mark.parametrize("options, message", [
    (["--depth", "2"], "--depth belongs to --tree"),
    (["--tree", "--depth", "0"], "'0' is not a depth"),
    (["--tree", "--depth", "-1"], "'-1' is not a depth"),
    (["--tree", "--viewer", "true"], "--tree cannot be used with a viewer"),
])
def test_wrong_usage(weft, options, message):
    assert message in weft.run("view", *options, weft.folder, status=2).stderr


def test_rules_and_times_choose_the_lines(weft, program):
    trace = weft.record("--", program("trees"), "spans", 3)
    assert tree(weft, trace.path, "-x", "tree:step")[1:] == [
        "  tree:job(id=0) ret=0", *['    tree:note text="in"'] * 3]
    for condition in "id == 1", "id == 1 && duration >= 0":
        assert tree(weft, trace.path, "-e", "tree:step", "-f", condition)[1:] == [
            "  tree:step(id=1) ret=0"]
    notes = [event.time for event in trace.events("tree:note")]
    assert tree(weft, trace.path, "--begin", notes[1], "--end", notes[2])[1:] == [
        "  tree:step(...) ret=0", '    tree:note text="in"',
        "  tree:step(id=2) ret=0", '    tree:note text="in"']
    done = weft.run("view", "--tree", trace.path, "-p", 1)
    assert done.stdout == "" and "no event in the trace passes" in done.stderr


def test_exits_that_a_filter_kept_enclose_what_came_before(weft, program):
    trace = weft.record("-e", "tree:job,tree:step", "-f", "duration >= 0", "--",
                        program("trees"), "spans", 2)
    assert trace.names() == ["tree:step_exit", "tree:step_exit", "tree:job_exit"]
    assert tree(weft, trace.path)[1:] == [
        "  tree:job(id=0) ret=0", "    tree:step(id=0) ret=0", "    tree:step(id=1) ret=0"]


def test_a_pause_is_shown_in_its_place(weft, program):
    weft.do(f"create paused -o {weft.folder}/paused", "enable-event -u tree:*",
            "add-context -u -t vpid -t vtid", "start")
    process = weft.spawn(program("trees"), "pause")
    for command in "stop", "start":
        process.stdout.readline()
        weft.do(command)
        process.stdin.write("\n")
        process.stdin.flush()
    assert process.wait() == 0
    weft.do("destroy")
    assert tree(weft, weft.folder / "paused")[1:] == [
        "  tree:job(id=0) ret=0", "    weft:paused", '    tree:note text="seen"']


def test_a_large_tree_is_sorted_in_a_temporary_file(weft, program):
    count, trace, scratch = 200_000, weft.new_trace(), weft.folder / "scratch"
    weft.run("record", "-o", trace, "--buffer-size", "64M", "--", program("trees"), "spans", count)
    done = weft.run("view", "--tree", trace, env={"TMPDIR": str(scratch)}, status=1)
    assert f"cannot sort the calls in '{scratch}'" in done.stderr and done.stdout == ""
    scratch.mkdir()
    lines = weft.run("view", "--tree", trace, env={"TMPDIR": str(scratch)}).stdout.splitlines()
    assert [line[TIME + DURATION + 3:] for line in lines[1:]] == ["tree:job(id=0) ret=0"] + [
        line for id in range(count)
        for line in (f"  tree:step(id={id}) ret=0", '    tree:note text="in"')]
    assert not list(scratch.iterdir())


@root
def test_calls_spans_and_system_calls_share_a_tree(host, play):
    trace = play("work", "-e", "tree:*", "-e", "syscall:close", "-f", "fd == -1")
    assert tree(host, trace.path) == ["trees[]"] + [line for id in (1, 2) for line in (
        f"  fn_work(id={id}) ret={2 * id}",
        f"    tree:job(id={id}) ret=5",
        r'      tree:note text="a\x1b[31m\n"',
        f"      fn_leaf(n={id}) ret={id + 1}",
        "      syscall_close(fd=-1) ret=-9 (EBADF)")]
    assert [line["duration_ns"] for line in host.json("view", "--tree", trace.path)
            if line["name"] == "fn_work"] == trace.values("fn_work_exit", "duration")


@root
def test_deep_recursion(host, play):
    trace = play("recurse 3000").path
    assert [(line["depth"], line["fields"]["n"]) for line in host.json("view", "--tree", trace)
            ] == [(depth + 1, 3000 - depth) for depth in range(3001)]
    last = host.run("view", "--tree", trace).stdout.splitlines()[-1]
    assert last[TIME + DURATION + 3:] == "  " * 39 + "[3001] fn_recurse(n=0) ret=0"


@root
@pytest.mark.parametrize("options", [[], ["-f", "duration >= 0"]])
def test_tail_calls(host, play, options):
    assert tree(host, play("tail", *options).path)[1:] == [
        "  fn_tail(n=1) ret=4",
        "    fn_middle(n=2) ret=4",
        "      fn_leaf(n=3) ret=4",
        "  fn_leaf(n=9) ret=10",
    ]


@root
@pytest.mark.parametrize("order", ["abc", "bca", "cab", "cba"])
def test_tail_calls_nest_in_whichever_order_their_probes_run(host, program, order):
    path = shutil.copy(program("trees"), host.folder)
    probes = [word for name in order for word in ("-e", f"uretprobe:{path}:chain_{name}")]
    assert tree(host, host.record(*probes, "--", path, "chain").path)[1:] == [
        "  chain_a(n=1) ret=4", "    chain_b(n=2) ret=4", "      chain_c(n=3) ret=4"]


@root
def test_calls_that_longjmp_left_swallow_no_siblings(host, play):
    trace = play("jump", "-e", "tree:*").path
    assert tree(host, trace)[7:] == [
        "  fn_catch(n=1) ret=0",
        "    fn_try(n=1) (never returned)",
        '      tree:note text="before"',
        "      fn_throw(n=1) (never returned)",
        '?       tree:note text="after"',
        "    fn_leaf(n=1) ret=2",
        "  fn_leaf(n=9) ret=10",
    ]
    # The calls that the rules reject still show where the others are over.
    assert tree(host, trace, "-e", "fn_try,fn_leaf")[3:] == [
        "  fn_try(n=1) (never returned)", "  fn_leaf(n=1) ret=2", "  fn_leaf(n=9) ret=10"]


@root
def test_exceptions_and_demangled_names(host, program):
    path = shutil.copy(program("throws", compiler="g++", link="none"), host.folder)
    trace = host.record("-e", f"uretprobe:{path}:shop::*", "-e", f"uretprobe:{path}:main",
                        "--", path, status=7).path
    lines = host.json("view", "--tree", trace)
    assert [(line["depth"], line["name"], "returned" in line) for line in lines] == [
        (1, "main", False),
        *[(depth, name, amount % 4 == 3) for amount in range(8)
          for depth, name in [(2, "shop::checkout"), (3, "shop::Till::charge")]]]
    assert not any("uncertain" in line for line in lines)
    assert host.json("view", "--tree", "--no-demangle", trace)[1]["name"].startswith("_ZN4shop")


@root
def test_a_caller_that_jumps_back_again_and_again(host, play):
    assert tree(host, play("storm 2").path)[1:] == [
        "  fn_storm(count=2) ret=2",
        *["    fn_throw(n=1) (never returned)"] * 2,
        "    fn_throw(n=0) ret=0",
    ]


@root
def test_each_thread_has_a_tree_even_if_it_dies_in_a_call(host, play):
    assert tree(host, play("die").path) == [
        r"doomed\x1b[] of trees",
        "  fn_die(n=0) ret=0",
        "    fn_leaf(n=0) ret=1",
        "  fn_die(n=1) (never returned)",
        "    fn_leaf(n=1) ret=2",
    ]


@root
def test_fibres_that_return_out_of_order(host, play):
    assert tree(host, play("fibres").path)[1:] == [
        "  fn_yield(id=0) ret=0",
        "  fn_yield(id=1) ret=1 (overlaps)",
        "? fn_leaf(n=0) ret=1",
        "  fn_leaf(n=1) ret=2",
    ]


@root
def test_a_fibre_that_returns_on_another_thread(host, play):
    assert tree(host, play("move").path) == [
        "trees[]",
        "  fn_yield(id=0) ret=0 (returned on trees[])",
        "?   fn_leaf(n=9) ret=10",
        "",
        "trees[] of trees",
        "  fn_leaf(n=0) ret=1",
    ]


def test_instrumented_functions_nest_too(weft, program):
    trace = weft.record("--preload", "functions", "--",
                        program("trees", "-finstrument-functions"), "recurse", 1)
    assert [(line["depth"], line["name"]) for line in weft.json("view", "--tree", trace.path)
            if line["name"] in ("main", "fn_recurse")] == [
        (1, "main"), (2, "fn_recurse"), (3, "fn_recurse")]


def test_lost_entries_and_exits(weft):
    trace = forge(
        weft, ["outer", "inner"],
        (0, (100, 0, 0x10), (110, 1, 0x20), (120, 1, 0x20, 110), (130, 1, 0x20)),
        (2, (200, 1, 0x20, 190), (210, 1, 0x20), (220, 1, 0x20, 210)),
        (2, (300, 0, 0x10, 100)))
    lines = weft.json("view", "--tree", trace)
    assert [(line["time_ns"], line["depth"], line["duration_ns"], line["fields"])
            for line in lines if line["kind"] == "function"] == [
        (100, 1, 200, {"n": 7}), (110, 2, 10, {"n": 7}), (130, 2, None, {"n": 7}),
        (190, 2, 10, None), (210, 2, 10, {"n": 7})]
    assert "    inner(n=7) (no return in this trace)" in tree(weft, trace)
    assert tree(weft, trace, "--depth", 1)[1:] == [
        "  outer(n=7) ret=7 (4 hidden)", "  weft:lost count=2 cause=buffer_full"]


def test_calls_that_end_at_one_moment_nest_in_any_order(weft):
    trace = forge(weft, ["a", "b", "c"], (
        0, (10, 0, 0x10), (10, 1, 0x10), (12, 2, 0x10),
        (20, 0, 0x10, 10), (20, 2, 0x10, 12), (20, 1, 0x10, 10), (20, 0, 0x18), (20, 0, 0x18, 20)))
    assert tree(weft, trace)[1:] == [
        "  a(n=7) ret=7", "    b(n=7) ret=7", "      c(n=7) ret=7", "  a(n=7) ret=7"]


def test_very_many_calls_that_never_return_do_not_push_out_the_outer_one(weft):
    count = 300_000
    trace = forge(weft, ["outer", "thrower"], (
        0, (1, 0, 0x10), *[(2 + i, 1, 0x20) for i in range(count)], (count + 5, 0, 0x10, 1)))
    assert tree(weft, trace, "--depth", 1)[1:] == ["  outer(n=7) ret=7 (300,000 hidden)"]


def test_floating_point_arguments_and_results(weft):
    trace = forge(weft, ["half"], (0, (10, 0, 0x10), (30, 0, 0x10, 10)), floats=True)
    assert tree(weft, trace)[1:] == ["  half(n=-1.5) ret=-1.5"]
    assert len(weft.json("view", trace, "-f", "ret < -1")) == 1
    pair = weft.json("report", trace)[0]["pairs"]["half"]
    assert (pair["kind"], pair["count"], pair["errors"]) == ("function", 1, 0)


@root
def test_probes_in_a_users_trace_read_as_in_the_kernels(host, play):
    trace = play("jump", "--stack", "--probe-by", "kernel").path
    commands = [["view"], ["view", "--json"], ["view", "--tree"],
                ["view", "-e", "fn_leaf", "-f", "n == 1 && ret == 2"],
                ["view", "-e", "uretprobe:trees:fn_t*"], ["report"], ["report", "--json"],
                ["export", "--to", "folded"], ["export", "--to", "folded", "--weight", "duration"],
                ["export", "--to", "flamegraph"]]

    def read():
        return [host.run(*command, trace).stdout for command in commands]

    before = read()
    moved = trace / "ust/uid/0/64-bit"
    shutil.rmtree(moved, ignore_errors=True)
    moved.parent.mkdir(parents=True, exist_ok=True)
    (trace / "kernel").rename(moved)
    metadata = moved / "metadata"
    metadata.write_text(metadata.read_text().replace('domain = "kernel"', 'domain = "ust"'))
    assert all(before) and read() == before


def test_perfetto_has_slices_for_probes_in_a_users_trace(weft, perfetto):
    trace = forge(weft, ["outer", "inner"], (
        0, (100, 0, 0x10), (110, 1, 0x20), (120, 1, 0x20, 110), (300, 0, 0x10, 100)), floats=True)
    assert perfetto(weft, trace, "select name, dur, depth from slice") == [
        [("outer", 200, 0), ("inner", 10, 1)]]


def test_sixty_thousand_event_types(weft):
    names = [f"function_{index}" for index in range(30_000)]
    trace = forge(weft, names, (0, *[
        event for index in range(len(names))
        for event in [(10 * index + 1, index, 0x10), (10 * index + 4, index, 0x10, 10 * index + 1)]
    ]))
    assert tree(weft, trace)[1:] == [f"  {name}(n=7) ret=7" for name in names]
    assert weft.run("view", trace).stdout.count("\n") == 60_000
    assert weft.run("view", trace, "-f", "duration == 3").stdout.count("\n") == 30_000
    assert weft.json("report", trace)[0]["pairs"].keys() == set(names)
    weft.run("export", "--to", "perfetto", "-o", weft.folder / "out", trace)
    assert b"function_29999" in (weft.folder / "out").read_bytes()


def test_a_whole_program_has_main_at_the_top(weft, probed):
    trace = weft.record("-e", "uretprobe:./probed:*", "--", probed(weft), "add", 1, status=7)
    shown = weft.run("view", "--tree", "--depth", 1, trace.path).stdout
    assert " main(" in shown and "_start" not in shown and " ? " not in shown
