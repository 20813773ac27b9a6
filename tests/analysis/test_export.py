"""`weft export`, read by Perfetto's own trace processor and by SQLite."""

import collections
import csv
import json

import pytest

ON_THREADS = "slice join thread_track on track_id = thread_track.id join thread using (utid)"


def argument(name):
    return f"extract_arg(slice.arg_set_id, 'debug.{name}')"


@pytest.mark.parametrize("rule", [[], ["-e", "test:request,part", "-f", "duration > 0"]],
                         ids=["halves", "exits alone"])
def test_pairs_are_nested_slices(weft, program, perfetto, rule):
    trace = weft.record(*rule, "--", program("slow"), "nest")
    slices, depths, threads, instants = perfetto(
        weft, trace.path,
        f"select dur, {argument('id')}, {argument('ret')} from {ON_THREADS} "
        "where slice.name = 'test:request' order by ts",
        f"select distinct depth, {argument('text')} from slice where name = 'test:part' order by 1",
        "select thread.name, tid, process.name n, pid from thread "
        "join process using (upid) where tid",
        f"select ts, {argument('id')} from slice where name = 'test:sent' and dur = 0 order by ts")
    assert slices == [(event["duration"], n, event["ret"])
                      for n, event in enumerate(trace.events("test:request_exit"))]
    assert depths == [(1, "outer"), (2, "inner")]
    assert threads == [("slow", trace.all[0].tid, "slow", trace.all[0].pid)]
    assert instants == [(event.time, event["id"]) for event in trace.events("test:sent")]


def test_pairs_that_do_not_nest_keep_their_times(weft, program, perfetto):
    trace = weft.record("--", program("slow"), "overlap")
    requests, others = perfetto(
        weft, trace.path,
        f"select {argument('id')}, dur from slice where name = 'test:request' order by 1",
        "select name, dur > 0, dur < 0, count(*) from slice "
        "where name glob 'test:[as]*' group by 1, 2, 3",
        options=["--pair", "test:sent,answered", "--key", "id"])
    assert requests == [*enumerate(trace.values("test:request_exit", "duration"), 1), (4, -1)]
    assert others == [("test:answered", 0, 0, 1), ("test:said", 0, 0, 1),
                      ("test:sent,test:answered", 0, 1, 1), ("test:sent,test:answered", 1, 0, 3)]


def test_fields_of_every_type_and_losses(weft, program, perfetto):
    trace = weft.record("--buffer-size", "4k", "--", "sh", "-c",
                        f"{program('fields')}; {program('puppet')}", input="tick 200000\n")
    [details, [(lost,)], [(count,)]] = perfetto(
        weft, trace.path, "select key, display_value from args where key not glob 'debug.n'",
        f"select sum({argument('count')}) from slice where name = 'weft:lost'",
        "select count(*) from slice where name != 'weft:lost'")
    assert (lost, count) == (trace.lost, len(trace.all)) and lost
    assert {("debug.string", "café"), ("debug.bytes", "<00ff10>"), ("debug.yes", "true"),
            ("debug.door", 'half "shut"(-2)'), ("debug.cause", "buffer_full")} <= {*details}


@pytest.mark.parametrize("before", [[], ["unshare", "--pid", "--fork"]], ids=["plain", "contained"])
def test_scheduling_wake_ups_and_samples(host, program, perfetto, before):
    trace = host.record("-k", "-e", "test:*", "-e", "sample:499hz", "--stack", "--", *before,
                        "sh", "-c", f"{program('slow')} lock; {program('slow')} compute")
    slow = max(trace.events("test:request_exit")[:10], key=lambda event: event["duration"])
    [wakers, [(depth,)], [(running,)], [(samples,)], functions] = perfetto(
        host, trace.path,
        "select distinct name from thread_state join thread on waker_utid = thread.utid where "
        f"thread_state.utid in (select utid from thread where tid = {slow.tid})",
        f"select depth from {ON_THREADS} where slice.name = 'syscall_futex' "
        "order by dur desc limit 1",
        f"select sum(dur) from sched join thread using (utid) where tid = {slow.tid} and dur > 0",
        "select count(*) from perf_sample",
        "select name from perf_sample join stack_profile_callsite site on callsite_id = site.id "
        "join stack_profile_frame frame on frame_id = frame.id group by 1 order by count(*) desc")
    assert ("holder",) in wakers and depth == 1 and functions[0] == ("crunch",)
    assert samples == sum(event.tid > 0 for event in trace.events("sample"))
    [thread] = [thread for thread in host.json("report", trace.path)[0]["threads"]
                if (thread["vtid"], thread["thread"]) == (slow.tid, "slow")]
    assert 0 < running <= thread["running_ns"]


def tables(folder):
    return {path.stem: list(csv.DictReader(path.open(newline="")))
            for path in folder.glob("*.csv")}


def sql(weft, folder, query):
    result = weft.execute("sh", "-c", f"cd {folder} && (cat import.sql -) | sqlite3 -bail -json",
                          input=query)
    assert result.stderr == ""
    return json.loads(result.stdout)


def test_a_table_for_each_event_with_typed_columns(weft, program):
    trace = weft.record("--", "sh", "-c", f"{program('fields')}; {program('slow')} nest")
    weft.run("export", "--to", "csv", "-o", "out", trace.path)
    found = tables(weft.folder / "out")
    assert {name: len(rows) for name, rows in found.items()} == collections.Counter(
        name.replace(":", "_") for name in trace.names())
    numbers = trace.all[1]
    [row] = sql(weft, "out", f"select * from {numbers.name.replace(':', '_')};")
    assert (row["time_ns"], row["vtid"], row["thread"]) == (numbers.time, numbers.tid, "fields")
    expected = {**numbers, "f32": 0.1, "ptr": "0x7f00deadbeef", "door_label": 'half "shut"'}
    assert {name: row[name] for name in expected} == pytest.approx(expected)
    # As in the manual.
    slowest = max(enumerate(trace.values("test:request_exit", "duration")), key=lambda it: it[1])
    assert sql(weft, "out", """SELECT id, duration FROM test_request_entry
        JOIN test_request_exit USING (vpid, span_id) ORDER BY duration DESC LIMIT 1;""") == [
        dict(zip(["id", "duration"], slowest))]


def test_traced_text_is_no_formula(weft, program):
    formulas = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "'quoted"]
    plain = ['a,"b"\nc', "", "é=1"]
    trace = weft.record("-e", "test:said", "--", program("slow"), "hostile", *formulas, *plain)
    weft.run("export", "--to", "csv", "-o", "out", trace.path)
    rows = tables(weft.folder / "out")["test_said"]
    assert [row["text"] for row in rows] == ["'" + text for text in formulas] + plain
    assert rows[0]["thread"] == "'=<b>\\x1b[2J\\xff\""
    assert [row["text"] for row in sql(weft, "out", "select text from test_said;")] == (
        formulas + plain)


def test_one_table_needs_no_folder(weft, program):
    trace = weft.record("--", program("slow"), "nest")
    lines = weft.run("export", "--to", "csv", "-e", "test:sent", trace.path).stdout.splitlines()
    assert [int(row["id"]) for row in csv.DictReader(lines)] == list(range(300))
    for options, status, complaint in [
            ("csv", 2, "there are several tables"), (f"csv -o {trace.path}", 1, "not empty"),
            ("csv --weight id", 2, "--weight is for"), ("perfeto", 2, "did you mean 'perfetto'"),
            ("perfetto -o /dev/full", 1, "No space left")]:
        result = weft.run("export", trace.path, "--to", *options.split(), status=status)
        assert complaint in result.stderr and result.stdout == ""


def test_instrumented_functions_are_slices_by_name(weft, program, perfetto):
    plain = program("plain", "-finstrument-functions", "-fno-builtin", link="none")
    trace = weft.record("--preload", "functions", "-e", "*:func_*", "--", plain)
    assert perfetto(weft, trace.path, "select name, count(*), min(depth), max(depth) from slice "
                    "where name in ('main', 'fibonacci') group by 1") == [
        [("fibonacci", 177, 1, 10), ("main", 1, 0, 0)]]
