"""Filters that run in the kernel, beside the same ones in `weft view`."""

import random

import pytest

import expression_model as model
from guests import GuestWeft

FAMILIES = {"AF_UNIX": 1, "AF_INET": 2, "AF_INET6": 10}
XATTR = model.Fields(["size", "flags"], texts=["pathname", "name"])
# Each call's fields, and those of them that have 64 bits and no sign.
CALLS = {
    "sync_file_range": (model.Fields(["fd", "offset", "nbytes", "flags"]), []),
    "fadvise64": (model.Fields(["fd", "offset", "len", "advice"]), ["len"]),
    "setxattr": (XATTR, ["size"]),
    "lsetxattr": (XATTR, ["size"]),
    "sendto": (model.Fields(["len", "flags", "port"], enum="family", labels=FAMILIES), ["len"]),
    "unknown": (model.Fields(["id"], array="args"), []),
}


def by_row(events, name):
    """The numbers of the rows in which an event is, by the lseek that begins each."""
    rows = []
    for own_name, fields in events:
        if own_name == "syscall_entry_lseek":
            row = fields["offset"]
        elif own_name == name:
            rows.append(row)
    return rows


def model_row(event, unsigned):
    row = {name: model.Unsigned(value) if name in unsigned else value
           for name, value in event.items()}
    return row | {"args": [model.Unsigned(value) for value in event.get("args", [])]}


@pytest.mark.parametrize("seed", range(2))
def test_kernel_evaluator_and_model_agree_on_random_expressions(anywhere, program, seed):
    command = ["--buffer-size", "256k", "--", program("calls"), "rows"]
    whole = anywhere.record("-e", "syscall:lseek," + ",".join(CALLS), *command)
    chance = random.Random(seed)
    for _ in range(4 if isinstance(anywhere, GuestWeft) else 40):
        trees = {name: model.condition(chance, fields, chance.randrange(4))
                 for name, (fields, _) in CALLS.items()}
        # Every other one is decided at the exit, on the arguments that were kept.
        at_exit = {name: chance.randrange(2) for name in CALLS}
        rules = ["-e", "syscall:lseek"]
        for name, tree in trees.items():
            rules += ["-e", f"syscall:{name}", "-f", model.render(tree).replace("missing", "(1/0)")]
            rules += ["-f", "ret < 0"] * at_exit[name]
        recorded = [(event.name, event) for event in anywhere.record(*rules, *command).all]
        lines = anywhere.json("view", whole.path, *rules)
        viewed = [(line["name"], line["fields"]) for line in lines]

        for name, tree in trees.items():
            rows = [model_row(row, CALLS[name][1]) for row in whole.events(f"syscall_entry_{name}")]
            assert len(rows) == 30
            expected = [n for n, row in enumerate(rows) if model.truth(tree, row)]
            for events in recorded, viewed:
                assert by_row(events, f"syscall_exit_{name}") == expected, model.render(tree)
                assert by_row(events, f"syscall_entry_{name}") == expected * (not at_exit[name])


def test_filter_on_the_exit_keeps_it_alone_with_the_entrys_fields(anywhere, program):
    rule = ["-e", "syscall:nanosleep", "-f", "duration > 250ms && $exit.ret == 0 && !$entry.rmtp"]
    command = ["--", program("calls"), "sleeps"]
    [event] = anywhere.record(*rule, *command).all
    assert event.name == "syscall_exit_nanosleep" and event["duration"] >= 300_000_000
    assert list(event) == ["ret", "duration", "rqtp", "rmtp"]

    whole = anywhere.record("-e", "syscall:nanosleep", *command)
    [line] = anywhere.json("view", whole.path, *rule)
    assert list(line["fields"]) == list(event)
    assert line["fields"]["duration"] == whole.all[3].time - whole.all[2].time


@pytest.mark.realtime
def test_filter_waits_for_a_string_that_is_not_yet_in_memory(anywhere, program):
    command = ["--", program("calls"), "strings"]
    trace = anywhere.record("-e", "syscall:faccessat", "-f", "filename == '/*/two'", *command)
    assert trace.names() == ["syscall_entry_faccessat", "syscall_exit_faccessat"]
    assert trace.all[0]["filename"] == "/late/two"
    # The calls with a bad pointer and with a string that is cut cannot be judged.
    assert anywhere.losses(trace.path) == {"unreadable": 2}

    trace = anywhere.record("-e", "syscall:faccessat", "-f", "!(filename == '/late/*')", *command)
    assert len(trace.events("syscall_entry_faccessat")) == len(trace.all) / 2 == 7


def test_arguments_of_exec_are_one_text(anywhere, program):
    command = ["--", program("calls"), "execs"]
    whole = anywhere.record("-e", "syscall:execve", *command)
    for more in [], ["-f", "ret == 0"]:
        rule = ["-e", "syscall:execve", "-f", "argv == 'late a b '", *more]
        event = anywhere.record(*rule, *command).all[0]
        assert (event["filename"], event["argv"]) == ("/bin/true", ["late", "a b", ""])
        assert len(anywhere.json("view", whole.path, *rule)) == 1 + (not more)


@pytest.mark.realtime
def test_exit_has_the_string_that_its_call_overwrote(anywhere, program):
    rule = ["-e", "syscall:readlinkat", "-f", "ret > 0 && pathname == '*/self/exe'"]
    command = ["--buffer-size", "16M", "--", program("calls"), "overwrites"]
    trace = anywhere.record("--strict", *rule, *command)
    assert [event["pathname"] for event in trace.all] == [
        "/proc/self/exe", *["/" * 3000 + "/proc/self/exe"] * 2499]


def test_key_at_the_exit_is_the_string_of_the_entry(host, program):
    rows = host.rows("stat", "-e", "syscall:readlinkat", "-f", "ret > 0 && dfd == 0",
                     "--by", "pathname", "--", program("calls"), "overwrites")
    assert [row["key"] for row in rows if row["count"]] == [{"pathname": "/proc/self/exe"}]


def test_exec_of_a_script_never_shows_the_interpreters_arguments(anywhere, program):
    (anywhere.folder / "script").write_text("#!/bin/true\n")
    (anywhere.folder / "script").chmod(0o755)
    reads_early = "sched_prepare_exec" in anywhere.run("events", "kernel:sched_pr*").stdout
    expected = [["early", "1"], ["late", "2"] if reads_early else "(unreadable)"]
    command = ["--", program("calls"), "scripts"]
    for rule in ["-x", "syscall_exit_*"], ["-f", "ret == 0"]:
        trace = anywhere.record("-e", "syscall:execve", *rule, *command)
        assert [(event["filename"], event["argv"]) for event in trace.all[1:]] == [
            ("./script", argv) for argv in expected]
    trace = anywhere.record("-e", "syscall:execve", "-f", "!ret && argv == 'early 1'", *command)
    assert len(trace.all) == 1


def test_exit_has_the_fields_that_the_entry_would_have(anywhere, program):
    rule = ["-e", "syscall:execve*,faccessat,renameat,connect,sendmsg"]
    command = ["--", program("calls"), "strings", "execs", "sockets"]

    def strings(*more):
        lines = anywhere.json("view", anywhere.record(*rule, *more, *command).path)
        return [[line["fields"].get(name) for name in ("filename", "argv", "newname", "family")]
                for line in lines]

    assert strings("-f", "duration > 0") == strings("-x", "syscall_exit_*,compat_*")


def test_filter_that_had_all_it_needed_is_not_asked_again(anywhere, program):
    trace = anywhere.record("-e", "syscall:execve", "-f", "$ctx.procname == 'calls'",
                            "--", program("calls"), "execs")
    assert [event.get("filename") for event in trace.all[:2]] == ["/bin/true", None]


def test_field_that_only_the_exit_has_is_tested_there(anywhere, program):
    rule = ["-e", "syscall:pipe2,getsockname", "-f", "fds[1] > fds[0] || port > 0"]
    command = ["--", program("calls"), "sockets"]
    expected = ["syscall_exit_getsockname"] * 2 + ["syscall_exit_pipe2"]
    assert anywhere.record(*rule, *command).names() == expected
    whole = anywhere.record("-e", "syscall:pipe2,getsockname", *command)
    assert [line["name"] for line in anywhere.json("view", whole.path, *rule)] == expected


def test_exit_without_an_entry_is_judged_alone(anywhere):
    trace = anywhere.record("-e", "syscall:clone,vfork", "-f", "ret == 0",
                            "--", "sh", "-c", "/bin/true & wait")
    assert trace.all == [{"ret": 0}]


def test_rules_are_ored_and_halves_can_be_left_out(anywhere, program):
    trace = anywhere.record(
        "-e", "syscall:lseek", "-f", "offset == 1", "-x", "syscall_exit_*",
        "-e", "syscall:lseek", "-f", "offset == 2", "-x", "syscall_entry_*",
        "-e", "syscall:lseek", "-f", "offset >= 2 && ret < 0",
        "--", program("calls"), "bracket", 4)
    assert [(event.name[8:], event.get("offset")) for event in trace.all] == [
        ("entry_lseek", 1), ("exit_lseek", None), ("exit_lseek", 3)]


def test_tracepoints_are_filtered_by_text_and_context(anywhere):
    trace = anywhere.record(
        "-x", "lttng_statedump_*",
        "-e", "kernel:sched_process_exec", "-f", "filename == '*/true' && $ctx.nice == 3",
        "-e", "kernel:task_rename", "-f", "newcomm == 'n*e' && oldcomm == $ctx.procname",
        "--", "sh", "-c", "/bin/true; nice -n 3 /bin/true; nice -n 3 /bin/echo")
    assert trace.names() == ["task_rename", "sched_process_exec", "task_rename"]


def test_filters_at_the_limits_load(anywhere, program):
    deep = "offset"
    for _ in range(30):
        deep = f"1 + ({deep})" if len(deep) % 2 else f"fd * ({deep})"
    long = "offset in (" + ", ".join(map(str, range(3, 120))) + ") || $ctx.procname == '*x*y'"
    trace = anywhere.record("-e", "syscall:lseek", "-f", f"{deep} == 1234567",
                            "-e", "syscall:lseek", "-f", long, "--", program("calls"), "bracket", 5)
    assert [event["offset"] for event in trace.events("syscall_entry_lseek")] == [3, 4]


def test_one_filter_serves_every_system_call(anywhere, program):
    trace = anywhere.record("-e", "syscall:*", "-f", "fd == -1 || filename == '/ear*'",
                            "--", program("calls"), "mark", 7)
    assert {"syscall_entry_mmap", "syscall_entry_lseek"} == {
        name for name in trace.names() if "entry" in name}


def test_one_filter_serves_the_exit_of_every_system_call(anywhere, program):
    trace = anywhere.record("-e", "syscall:*", "-f", "ret < 0 && filename == '/ear*'",
                            "--", program("calls"), "strings")
    assert trace.names() == ["syscall_exit_faccessat"]


def test_program_may_be_longer_than_a_jump(host, program):
    trace = host.record("-e", "syscall:*", "-f", "$ctx.procname in ('a', 'b', 'c', 'd', 'calls')",
                        "-f", "ret < 0 && fd == -1", "--", program("calls"), "mark", 7)
    assert trace.names() == ["syscall_exit_lseek"]


@pytest.mark.parametrize("rule, complaint", [
    (["-e", "kernel:sched_swich"], "did you mean 'kernel:sched_switch'"),
    (["-e", "syscall:opnat"], "did you mean 'syscall:openat'"),
    (["-e", "kernel:zzzzzz*"], "'weft events 'kernel:*'' lists them"),
    (["-e", "kernel:sys_enter_read"], "use 'syscall:read'"),
    (["-e", "syscall:a:b"], "write syscall:NAME"),
    (["-e", "syscall:read", "-x", "read"], "leave none of the kernel's events"),
    (["-e", "kernel:sched_switch", "-f", "prev_pid == 1"], "did you mean 'prev_tid'"),
    (["-e", "syscall:openat", "-f", "flags && filename > 3"], "column 10"),
    (["-e", "syscall:read", "-f", "count * 0.5 > 1"], "cannot compute with fractions"),
    (["-e", "syscall:connect", "-f", "address == 'x'"], "only 'weft view' can filter on it"),
    (["-e", "syscall:read", "-f", "$ctx.ip"], "no selected event has '$ctx.ip'"),
    (["-e", "syscall:read", "-f", "ret", "-x", "syscall_exit_*"], "needs the exit"),
    (["-e", "syscall:read", "-f", "~" * 40 + "fd"], "deep"),
], ids=lambda value: value[-1][:20] if isinstance(value, list) else "")
def test_bad_rule_is_refused_before_anything_runs(host, rule, complaint):
    result = host.run("record", "-o", "trace", *rule, "--", "touch", "ran", status=125)
    assert complaint in result.stderr
    assert not list(host.folder.iterdir())
