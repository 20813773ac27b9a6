"""Which halves belong together, what filters make of them, and what their results mean."""

import shutil

import pytest

PAIR = "test:issue,test:done"
KEYED = "--pair", PAIR, "--key", "id"


def report(weft, *arguments):
    return weft.json("report", *arguments)[0]


def play(weft, program, script):
    """Each step is 'WHO LINE', where WHO numbers a process. Returns the trace."""
    puppets = [weft.puppet(program("pairing")) for _ in range(3)]
    recorder = weft.start("-p", ",".join(str(puppet.pid) for puppet in puppets))
    for step in script.split(", "):
        puppets[int(step[0])](step[2:])
    return recorder.stop()


@pytest.mark.parametrize("script, pairs", [
    ("0 issue 7, 1 issue 7, 2 done 7, 2 done 7", [(1, 2)]),
    ("0 issue 7, 1 issue 7, 0 done 7", []),
    ("0 issue 7, 0 issue 7, 0 done 7, 0 done 7", [(1, 2)]),
    ("0 issue 7, 0 thread issue 7, 0 done 7", []),
    ("0 issue 7, 1 issue 7, 0 done 7, 1 done 7", [(0, 2), (1, 3)]),
    ("0 issue 7, 1 issue 7, 1 done 7, 0 done 7", [(0, 3), (1, 2)]),
    ("0 issue 7, 1 done 7, 1 issue 7, 0 done 7", [(0, 1), (2, 3)]),
], ids=["stale elsewhere", "stale in the end's process", "stale in one thread",
        "stale in the end's thread", "own keys crossing", "own keys nested", "handed to and fro"])
def test_no_end_is_paired_with_a_stale_start(weft, program, script, pairs):
    trace = play(weft, program, script)
    result = report(weft, trace.path, *KEYED)
    times = [event.time for event in trace.all]
    assert not any(slow["unfinished"] for slow in result["slowest"])
    assert sorted((times.index(slow["time_ns"]), times.index(slow["time_ns"] + slow["duration_ns"]))
                  for slow in result["slowest"]) == pairs
    assert any("either of two starts" in note for note in result["notes"]) == (not pairs)


@pytest.mark.parametrize("script, options, sure, doubtful", [
    ("0 issue 7, 1 issue 7, 1 done 7", KEYED, 1, 0),
    ("0 issue 7, 0 thread issue 7", KEYED, 2, 0),
    ("0 issue 7, 1 issue 7, 0 issue 7", KEYED, 2, 0),
    ("0 issue 7, 1 issue 7, 2 done 7", KEYED, 0, 1),
    ("0 issue 1, 0 issue 2, 0 done 2", KEYED[:2], 0, 1),
], ids=["own keys", "two threads", "replaced", "perhaps stale", "nested"])
def test_a_later_start_does_not_hide_a_stuck_one(weft, program, script, options, sure, doubtful):
    result = report(weft, play(weft, program, script).path, *options)
    assert [sum(row["count"] for row in result[kind])
            for kind in ("unfinished", "maybe_unfinished")] == [sure, doubtful]


def test_a_filter_does_not_hide_what_was_left_out(weft, program):
    trace = play(weft, program, "0 issue 7, 1 issue 7, 0 done 7").path
    for condition, is_noted in ("duration > 0", True), ("duration > 1000s", False):
        notes = report(weft, trace, *KEYED, "-f", condition)["notes"]
        assert any("either of two starts" in note for note in notes) == is_noted


def test_a_slice_has_no_fields_of_an_earlier_pair(weft, program, perfetto):
    trace = play(weft, program, "0 issue 1, 0 done 1, 0 issue 2, 0 done 2, 0 enter 5, 0 leave")
    assert perfetto(weft, trace.path, "select extract_arg(arg_set_id, 'debug.owner') from slice "
                    "where name = 'test:request'", options=[*KEYED, "-f", "duration > 0"]) == [
        [(None,)]]


def test_filters_see_a_chosen_pair_whole(weft, program, perfetto):
    trace = play(weft, program, "0 issue 1, 0 sleep 20, 0 issue 2, 1 done 2, 1 done 1")
    short = trace.all[2].time - trace.all[1].time

    def ids(*options):
        return [slow["fields"].split()[0]
                for slow in report(weft, trace.path, *KEYED, *options)["slowest"]]

    assert ids("-f", f"duration > {short}") == ids("-f", "owner == 'odd'") == ["id=1"]
    assert ids("-f", f"$exit.duration <= {short} && $entry.owner == 'even'") == ["id=2"]
    assert ids("-f", "!(owner == 'odd')") == ["id=2"]
    assert ids("-p", trace.all[0].pid) == ids("-p", trace.all[2].pid) == ["id=1", "id=2"]
    assert "no selected event has the field" in weft.run(
        "report", trace.path, *KEYED, "-f", "duratio > 0", status=2).stderr
    assert perfetto(weft, trace.path, "select name, extract_arg(arg_set_id, 'debug.owner') "
                    "from slice", options=[*KEYED, "-f", f"duration > {short}"]) == [
        [(PAIR, "odd")]]
    weft.run("export", "--to", "perfetto", "-o", "ends", trace.path, *KEYED, "-e", "test:done")


@pytest.mark.parametrize("flags, lines, errors", [
    ("-g", "echo -1\necho 3\n", 1), ("-g0", "echo -1\necho 3\n", None), ("-g0", "echo 3\n", 0)])
def test_errors_are_right_or_unknown(host, program, flags, lines, errors):
    path = shutil.copy(program("pairing", flags), host.folder)
    trace = host.record("-e", f"uretprobe:{path}:echo", "--", path, input=lines)
    result = report(host, trace.path)
    assert result["pairs"]["echo"]["errors"] == errors
    assert {slow["ret"] for slow in result["slowest"]} <= {-1, 3, None}
    assert "4294967295" not in host.run("report", trace.path).stdout


def test_a_call_that_ends_on_another_thread_is_a_pair(host, program, perfetto):
    path = shutil.copy(program("pairing"), host.folder)
    trace = host.record("-e", f"uretprobe:{path}:migrate", "--", path,
                        input="fibre\nthread resume\n")
    entry, end = trace.all
    assert entry.tid != end.tid and "never returned" not in host.run("view", trace.path).stdout
    [line] = host.json("view", trace.path, "-f", "id == 41 && ret == 42")
    assert line["name"] == "migrate_exit" and len(host.json("view", trace.path, "-f", "id")) == 2
    result = report(host, trace.path)
    assert (result["pairs"]["migrate"]["count"], result["unmatched"]) == (1, {})
    assert perfetto(host, trace.path, "select name, dur from slice") == [
        [("migrate", end["duration"])]]


def test_every_event_is_selected_by_its_printed_name(host, program):
    path = shutil.copy(program("pairing"), host.folder)
    trace = host.record("-e", f"usdt:{path}:app:*", "-e", f"uretprobe:{path}:echo", "-e",
                        f"uprobe:{path}:try_jump", "--event-name", "sync", "-e",
                        "test:*,syscall:write,kernel:sched_process_exit", "--", path,
                        input="mark\necho 1\njump 0\nenter\nleave\n")
    names = trace.names()

    def selected(*options):
        done = host.run("view", trace.path, *options)
        assert done.stderr == ""
        return [line["name"] for line in host.json("view", trace.path, *options)]

    assert {"app:start", "echo_exit", "sync", "syscall_entry_write"} <= set(names)
    for name in set(names):
        assert selected("-e", name) == [name] * names.count(name)
        assert selected("-x", name) == [other for other in names if other != name]
    assert selected("-e", "app:*") == ["app:start"]
    assert selected("-e", "echo,app:start") == ["app:start", "echo_entry", "echo_exit"]
    assert list(report(host, trace.path, "-e", "syscall_write")["pairs"]) == ["syscall_write"]
    assert "write PROVIDER:NAME" in host.run("report", trace.path, "-e", "ech", status=2).stderr
