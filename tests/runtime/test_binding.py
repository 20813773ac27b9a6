"""Rules take effect whenever their events turn up."""

import mmap
import struct

import pytest


def test_running_program_is_traced_from_the_start_to_the_stop(weft, program, either_ring):
    puppet = weft.puppet(program("puppet"))
    for first in 10, 25:
        puppet("tick 10")
        assert puppet("enabled") == 0
        recorder = weft.start("-a")
        assert puppet("enabled") == 1
        puppet("tick 5")
        assert recorder.stop().ticks() == list(range(first, first + 5))


def test_program_that_starts_later_is_traced(weft, program):
    recorder = weft.start("-a", "-e", "test:tick")
    weft.execute(program("lifecycle"))
    assert recorder.stop().ticks() == list(range(100))


@pytest.mark.parametrize("link", ["shared", "static"])
def test_constructors_and_destructors(weft, program, link):
    trace = weft.record("-e", "life:*", "--", program("lifecycle", link=link))
    assert [event["name"] for event in trace.all] == ["constructor", "main", "destructor"]


def test_fully_static_program(weft, program):
    trace = weft.record("--", program("lifecycle", "-static", link="static"))
    assert trace.ticks() == list(range(100))


@pytest.mark.parametrize("link", ["shared", "static"])
def test_plugin_loaded_unloaded_and_loaded_again(weft, program, link, either_ring):
    plugin = program("plugin", "-shared", "-fPIC", link=link)
    trace = weft.record("-e", "plugin:*", "--", program("loads_plugin", link="none"), plugin, 20)
    assert [event["n"] for event in trace.events("plugin:tick")] == list(range(20))
    assert [event["name"] for event in trace.events("plugin:stage")] == ["load", "unload"] * 20
    metadata = next(trace.path.rglob("metadata")).read_text()
    assert metadata.count('"plugin:tick"') == 1


def test_span_outlives_its_plugin(weft, program):
    plugin = program("plugin", "-shared", "-fPIC")
    trace = weft.record("-e", "*:work", "--", program("loads_plugin", "-DENDS_SPANS"), plugin, 3)
    assert trace.names() == ["plugin:work_entry", "plugin:work_exit"] * 3


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flags", [["-O0"], ["-flto", "-ffunction-sections", "-fdata-sections"]])
def test_one_name_with_different_fields(weft, program, compiler, flags):
    other = program("twins", "-c", "-DOTHER", "-Wno-unused-command-line-argument", *flags,
                    compiler=compiler, link="none")
    path = program("twins", other, "-s", "-Wl,--gc-sections", *flags, compiler=compiler)
    trace = weft.record("--", path)
    assert trace.all == [{"n": 7}, {"from": 1}, {"text": "other", "weight": 1.5}, {"from": 2}]
    listed = [event["name"] for event in weft.json("events", path)]
    assert listed == ["test:shared", "test:twin", "test:twin"]


def test_several_recorders_trace_one_process(weft, program):
    puppet = weft.puppet(program("puppet"))
    first = weft.start("-p", puppet.pid)
    puppet("tick 3")
    puppet("enter")
    second = weft.start("-a", "--clock", "fast", "-x", "tock")
    puppet("leave")
    puppet("tick 3")
    puppet("tock 1")
    trace = first.stop()
    puppet("tick 3")
    assert trace.ticks() == list(range(6))
    assert {"test:tock", "test:work_entry", "test:work_exit"} <= set(trace.names())
    assert second.stop().all == [{"n": n} for n in range(3, 9)]


def test_sixteen_sessions_and_no_more(weft, program):
    recorders = [weft.start("-a", "--buffer-size", "64k") for _ in range(16)]
    assert "at most 16 " in weft.run("record", "-a", status=1).stderr
    weft.execute(program("lifecycle"))
    assert [recorder.stop().ticks() for recorder in recorders] == [list(range(100))] * 16


def test_recorder_inside_a_recorder(weft, program):
    outer = weft.run("record", "-o", "outer", "--", weft.path, "record", "-o", "inner", "--",
                     program("lifecycle"))
    assert outer.stderr.count("recorded 103 events") == 2


@pytest.mark.parametrize("count, length", [(17_000, 1), (700, 4000)], ids=["ids", "room"])
@pytest.mark.slow
def test_full_catalog_is_counted_and_reported(weft, program, count, length):
    trace = weft.record("--", program("many_types"), count, length)
    assert trace.lost > 0 and len(trace.all) + trace.lost == count
    assert [(event.name, *event.values()) for event in trace.all] == [
        (f"many:e{n}", n) for n in range(len(trace.all))
    ]
    assert weft.losses(trace.path) == {"catalog_full": trace.lost}
    assert "too many event types" in trace.stderr
    assert [line["name"] for line in weft.json("view", trace.path, "-e", "many:e400")
            if line["name"] != "weft:lost"] == ["many:e400"]


def test_posting_of_an_unknown_version_is_declined_aloud(weft, program):
    recorder = weft.start("-a", "--strict")
    with open(next(weft.rundir.glob("weft-*/board")), "r+b") as file:
        with mmap.mmap(file.fileno(), 0) as board:
            for posting in 0, 1:
                struct.pack_into("I", board, 65536 + posting * 32768, 99)
    weft.execute(program("lifecycle"))
    trace = recorder.stop(status=1)
    assert trace.all == [] and "does not know this weft's layout" in trace.stderr


ALL = ["level:err", "level:info", "level:usual", "level:debug", "kernel:own", "test:tick"]


@pytest.mark.parametrize("rules, names", [
    ("", ALL),
    ("-e *", ALL),
    ("-e level:err,debug,test:*", ["level:err", "level:debug", "test:tick"]),
    ("-e l*l:*u*", ["level:usual", "level:debug"]),
    ("-e *o", ["level:info"]),
    ("-e user:kernel:own", ["kernel:own"]),
    ("-e level:* -e level:err -e *:err", ALL[:4]),
    ("-e level:* -x info,usual", ["level:err", "level:debug"]),
    ("-e level:* -x level:* -e test:*", ["test:tick"]),
    ("-x *r* -e level:* -e *:own", ALL[1:4]),
    ("--loglevel info", ALL[:2]),
    ("--loglevel-only TRACE_DEBUG_LINE -e level:* -e test:*", ["level:usual", "test:tick"]),
    ("-e level:* --loglevel=3 -e test:*", ["level:err", "test:tick"]),
])
def test_rules_mean_the_same_to_record_and_view(weft, program, rules, names):
    command = program("api"), "levels"
    assert weft.record(*rules.split(), "--", *command).names() == names
    whole = weft.record("--", *command)
    assert [line["name"] for line in weft.json("view", whole.path, *rules.split())] == names


def test_each_recorder_gets_exact_durations(weft, program):
    recorders = [weft.start("-a") for _ in range(2)]
    weft.execute(program("puppet"), input="enter\nleave\n")
    for recorder in recorders:
        entry, exit = recorder.stop().all
        assert exit["duration"] == exit.time - entry.time
