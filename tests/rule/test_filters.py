"""Filters, in applications and in `weft view`."""

import random

import pytest

import expression_model as model
from harness import Trace


def both_ways(weft, command, *rules):
    """Events as (name, fields), which must be the same whether filtered at once or afterwards."""

    def steady(trace, *options):
        return [
            (line["name"], {name: value for name, value in line["fields"].items()
                            if name not in ("span_id", "duration") or "timed" in line["name"]})
            for line in weft.json("view", trace, *options)
        ]

    whole, filtered = weft.new_trace(), weft.new_trace()
    weft.run("record", "-o", whole, "--", *command)
    weft.run("record", "-o", filtered, *rules, "--", *command)
    assert steady(filtered) == steady(whole, *rules)
    return steady(filtered)


@pytest.mark.parametrize("seed", range(20))
def test_random_expressions_agree_with_a_model(weft, program, seed):
    chance = random.Random(seed)
    rows = weft.record("-e", "row:e0", "--", program("filters")).all
    names = [f"row:e{n}" for n in range(16)] + [f"row:s{n}" for n in range(4)]
    for row in rows:
        row["huge"] = model.Unsigned(row["huge"])
    fields = model.Fields(["n", "small", "big", "huge", "door"], ["ratio", "real"],
                          ["word", "text"], "list", "door", {"open": 1, "shut": -2})
    trees = {name: model.condition(chance, fields, chance.randrange(4)) for name in names}
    rules = []
    for name, tree in trees.items():
        # Spans are filtered at their exits, on the fields that they have kept.
        rules += ["-e", name, "-f", model.render(tree)] + ["-f", "ret < 2"] * (":s" in name)
    weft.run("record", "-o", "trace", *rules, "--", program("filters"))
    recorded = Trace(weft.folder / "trace")

    # A reader knows every field, and refuses a name that none has.
    known = [word.replace("missing", "(1 / 0)") for word in rules]
    weft.run("record", "-o", "whole", "--", program("filters"))
    viewed = weft.json("view", "whole", *known)
    for name, tree in trees.items():
        event = name + "_exit" * (":s" in name)
        expected = [row["n"] for row in rows if model.truth(tree, row)]
        assert [row["n"] for row in recorded.events(event)] == expected, model.render(tree)
        assert [line["fields"]["n"] for line in viewed if line["name"] == event] == expected


@pytest.mark.parametrize("rules, numbers", [
    (["-f", "a & 3 == 1 && b > -10"], [1, 5, 9]),
    (["-f", "a > 25", "-f", "a % 2"], [27, 29]),
    (["-f", "a < 2", "-e", "test:pair", "-f", "a > 27"], [0, 1, 28, 29]),
    (["-f", "a * 1ms == 3000us || a * 1k == 0x1000 /* four */ || a == 010 // eight"], [3, 4, 8]),
    (["-f", "a * 1e3 >= 28.5e3f && a != 5ul"], [29]),
    (["-f", "10 / a == 10 || b / 0 == 0"], [1]),
    (["-f", "a in (" + ", ".join(map(str, range(28, 128))) + ")"], [28, 29]),
    (["-f", "a < 2 && $ctx.vpid == $ctx.vtid && $ctx.cpu_id >= 0 && $ctx.procname == 'fil*'"],
     [0, 1]),
    (["-f", "(a < 2) == true && !false && 0.1f != 0.1"], [0, 1]),
    (["-f", "$ctx.procname == 'other'"], []),
], ids=lambda value: str(value)[:30])
def test_language(weft, program, rules, numbers):
    events = both_ways(weft, [program("filters")], "-e", "test:pair", *rules)
    assert [fields["a"] for _, fields in events] == numbers


def test_filter_ahead_of_the_rules_applies_to_all(weft, program):
    events = both_ways(weft, [program("filters")], "-f", "n < 2", "-e", "row:e0", "-e", "row:e1",
                       "-f", "n > 0")
    assert [(name, fields["n"]) for name, fields in events] == [
        ("row:e0", 0), ("row:e0", 1), ("row:e1", 1)
    ]


def test_missing_field_spoils_only_its_own_comparison(weft, program):
    events = both_ways(weft, [program("filters")], "-e", "test:*", "-f", "a == 3 || duration == 5")
    assert events == [("test:pair", {"a": 3, "b": -3}), ("test:timed", {"duration": 5})]


def test_exit_follows_its_entry(weft, program, either_ring):
    events = both_ways(weft, [program("filters")], "-e", "row:s0", "-f", "n in (3, 5)")
    assert [(name, fields.get("n", fields.get("ret"))) for name, fields in events] == [
        ("row:s0_entry", 3), ("row:s0_exit", -1), ("row:s0_entry", 5), ("row:s0_exit", 1)
    ]
    exits = weft.record("-e", "row:s0_exit", "-f", "n == 3", "--", program("filters")).all
    assert [event["ret"] for event in exits] == [-1] and exits[0]["duration"] < 10**10


def test_filter_on_the_exit_keeps_it_alone_with_the_entrys_fields(weft, program, either_ring):
    events = both_ways(weft, [program("filters")], "-e", "row:s0", "-f",
                       "$exit.ret < 0 && $entry.n < 7 && word == 'tea*'", "-e", "row:s0", "-f",
                       "n == 6")
    assert [(name, fields.get("n"), fields.get("ret")) for name, fields in events] == [
        ("row:s0_exit", 0, -1), ("row:s0_entry", 6, None), ("row:s0_exit", None, -1)
    ]


@pytest.mark.parametrize("clock", ["monotonic", "fast"])
def test_slow_spans_only(weft, program, clock):
    trace = weft.record("--clock", clock, "-f", "duration > 15ms && n < 3", "--", program("api"),
                        "spans")
    assert [(event.name, event["what"]) for event in trace.all] == [
        ("test:work_exit", "inner"), ("test:work_exit", "outer")
    ]
    assert all(20e6 <= event["duration"] < 60e9 for event in trace.all)
    assert len(weft.json("view", trace.path, "-e", "test:work", "-f", "what == 'inner'")) == 1


def test_span_keeps_what_fits_and_counts_the_cut(weft, program):
    trace = weft.record("-f", "ret == -5", "--", program("api"), "spans")
    assert [(event["n"], event["what"]) for event in trace.all] == [(3, "a" * 156)]
    assert "1 cut" in trace.stderr


@pytest.mark.parametrize("seed", range(3))
def test_filter_on_the_exit_sees_the_whole_entry(weft, program, seed):
    command = "--", program("filters"), "long"
    whole = weft.record("-e", "row:s0", *command)
    rows = [{**entry, **exit} for entry, exit in zip(whole.all[::2], whole.all[1::2])]
    fields = model.Fields(["n", "ret"], texts=["word", "text"], array="list")
    chance = random.Random(seed)
    for _ in range(5):
        trees = {f"row:s{n}": model.condition(chance, fields, 4) for n in range(4)}
        rules = [word for name, tree in trees.items()
                 for word in ("-e", name, "-f", model.render(tree), "-f", "ret < 2")]
        recorded = weft.record(*rules, *command)
        for name, tree in trees.items():
            assert [row["n"] for row in recorded.events(name + "_exit")] == [
                row["n"] for row in rows if model.truth(tree, row)], model.render(tree)


@pytest.mark.parametrize("expressions", [
    ["ret == 0 && word == '*pot'"], ["ret > 0 || word != '*tea'"], ["ret < 1 && word == text"],
    ["list[99] == ret"], ["!(list[n + 60] > ret)"],
    [f"ret == {n % 3 - 1} && text == '*{n}'" for n in range(100)] + ["ret && text == '*m'"],
], ids=lambda value: value[-1])
def test_long_fields_pass_the_same_spans_as_in_view(weft, program, expressions):
    command = "--", program("filters"), "long"
    rules = [word for expression in expressions for word in ("-e", "row:s0", "-f", expression)]
    viewed = weft.json("view", weft.record("-e", "row:s0", *command).path, *rules)
    recorded = weft.record(*rules, *command)
    assert [row["n"] for row in recorded.all] == [line["fields"]["n"] for line in viewed] != []
    assert f" {len(viewed)} cut" in recorded.stderr


def test_each_recorder_of_a_long_span_carries_its_own_results(weft, program):
    recorders = [weft.start("-a", "-e", "row:s0", "-f", f"ret < 2 && word == '*{ending}'")
                 for ending in ("pot", "m")]
    weft.execute(program("filters"), "long")
    assert [[row["n"] for row in recorder.stop().all] for recorder in recorders] == [
        list(range(1, 30, 5)), list(range(3, 30, 5))]


def test_one_of_several_triggers_fires_on_a_long_field(weft, program):
    result = weft.run("record", "-e", "row:s2", "--on", "row:s1", "-f", "n > 99", "--do", "notify",
                      "--on", "row:s0", "-f", "ret < 2 && word == '*pot'", "--do", "notify",
                      "--", program("filters"), "long")
    assert result.stdout.count("row:s0_exit") == 6


def test_rejection_on_a_cut_field_is_counted(weft, program):
    command = "--", program("filters"), "long"
    assert "30 cut" in weft.record("-e", "row:s0", "-f", "list[ret + 90] == 5", *command).stderr
    assert " cut" not in weft.record("-e", "row:s0", "-f", "ret && word == 'x'", *command).stderr


@pytest.mark.parametrize("expression, values", [
    ("(huge & (1 << 63)) == (1 << 63)", {2**63, 2**64 - 128, 2**64 - 1}),
    ("huge >= 1 << 63 && huge > 0 && huge > -1", {2**63, 2**64 - 128, 2**64 - 1}),
    ("huge in (1 << 63, ~0)", {2**63, 2**64 - 1}),
    ("huge == -128 && ~huge == 127", {2**64 - 128}),
    ("huge == 2 && (1 << 63) == 9223372036854775808 && (1 << 63) < 0", {2}),
    ("n == 8 && big == 0xffffffffffffffff", {2**64 - 128}),
    ("n == 8 && huge & (1 << n + 55) == 1 << n + 55", {2**64 - 128}),
    ("n == 8 && big - 127 != huge && big - 127 < huge", {2**64 - 128}),
    ("huge == 2 && huge > -(1 << 20)", {2}),
])
def test_top_bit_can_be_tested(weft, program, expression, values):
    events = both_ways(weft, [program("filters")], "-e", "row:e0", "-f", expression)
    assert {fields["huge"] for _, fields in events} == values


@pytest.mark.parametrize("expression, doors", [
    (r"door == 'it\'s odd'", {-1, 0}), ("door != 'it*'", {-2, 1}), ("!(door == '*t*')", {1}),
])
def test_label_stands_for_all_its_values(weft, program, expression, doors):
    events = both_ways(weft, [program("filters")], "-e", "row:e0", "-f", expression)
    assert {fields["door"]["value"] for _, fields in events} == doors


def test_filter_on_an_exit_that_is_not_selected(weft, program):
    result = weft.run("record", "-e", "row:s0_entry", "-f", "ret", program("filters"), status=125)
    assert "needs the exit of 'row:s0'" in result.stderr


def test_view_says_when_its_filters_are_too_long(weft, program):
    trace = weft.record("-e", "test:pair", "--", program("filters"))
    rule = "-e", "*", "-f", "a + 0 in (" + "99," * 80 + "99)"
    assert "too long" in weft.run("view", trace.path, *rule * 200, status=2).stderr


def test_each_recorder_has_its_own_filter(weft, program):
    puppet = weft.puppet(program("puppet"))
    recorders = [weft.start("-a", *rules) for rules in (["-f", "n < 2"], ["-f", "n % 4 == 1"], [])]
    puppet("tick 6")
    assert [recorder.stop().ticks() for recorder in recorders] == [[0, 1], [1, 5], list(range(6))]


def test_filtering_leaves_the_process_as_it_was(weft, program):
    trace = weft.record("-f", "text == 'f*' && $ctx.cpu_id >= 0 || duration < 0", "--",
                        program("harmless"), 100)
    assert trace.ticks() == [0]


@pytest.mark.parametrize("expression, column, message", [
    ("", 1, "expected a name"),
    ("a >", 4, "expected a name"),
    ("a = 1", 3, "write =="),
    ("a b", 3, "expected an operator"),
    ("(a > 1", 7, "expected ')'"),
    ("a in 1", 6, "expected '('"),
    ("a == 'x", 6, "does not end"),
    (r"a == 'x\n'", 8, "can be escaped"),
    ("a /* b", 3, "does not end"),
    ("a > 5parsecs", 5, "not a number"),
    ("a > 09", 5, "not a number"),
    ("a > 99999999999999999999", 5, "64 bits"),
    ("a > -9223372036854775809", 5, "64 bits"),
    ("$app.x", 1, "expected $ctx.NAME"),
    ("1 + $ctx.vtdi", 5, "did you mean 'vtid'"),
    ("'x'", 1, "a string can only"),
    ("a + 'x' > 1", 5, "a string can only"),
    ("a < 'x*y'", 5, "a pattern can only"),
    ("'*x' >= a", 1, "a pattern can only"),
    ("a & 1.5", 3, "only integers"),
    ("(" * 200 + "a" + ")" * 200, 129, "nests more than 32"),
    ("a" + "+a" * 40, 64, "nests more than 32"),
    ("a in (" + "1," * 200 + "1)", 3, "at most 512 terms"),
], ids=lambda value: str(value)[:20])
def test_errors_point_at_the_column(weft, expression, column, message):
    error = weft.run("record", "-a", "-f", expression, status=2).stderr
    assert f"at column {column}: " in error and message in error


def test_overlong_filter_is_refused(weft):
    assert "at most 4095 bytes" in weft.run("view", "-f", " " * 5000 + "a", status=2).stderr


@pytest.mark.parametrize("expression, message", [
    ("word > 3", "text can only"), ("n == 'x'", "a string can only"), ("list == 1", "an index"),
    ("n[0]", "no elements"), ("real % 2", "only integers"),
])
def test_clash_of_types_is_an_error_at_the_start(weft, program, expression, message):
    error = weft.run("record", "-f", expression, "--", program("filters"), status=125).stderr
    assert "for row:e0" in error and message in error and list(weft.folder.iterdir()) == []


@pytest.mark.parametrize("expression, message", [
    ("$exit.n == 1", "'$exit.n'; did you mean 'n'"),
    ("wrod == 'tea'", "did you mean 'word'"), ("door == 'ajar'", "no such label"),
    ("word > 3", "text can only"),
])
def test_what_is_not_known_at_the_start_is_never_silent(weft, program, expression, message):
    trace = weft.record("-f", expression, "--", "env", program("filters"))
    assert trace.all == [] and message in trace.stderr and "passed the filters" in trace.stderr
    assert message in weft.run("view", trace.path, "-f", expression, status=2).stderr


def test_field_of_events_that_were_all_rejected_draws_no_warning(weft, program):
    assert "warning" not in weft.record("-f", "n > 99", "--", "env", program("filters")).stderr
