"""Events as they happen."""

import json

import pytest

from harness import Recorder

FIRST = 100000


def captures(line):
    return [(capture["expr"], capture["value"]) for capture in line["captures"]]


def test_an_event_is_shown_while_its_program_runs(weft, program):
    puppet = weft.puppet(program("puppet"))
    watcher = weft.spawn(weft.path, "watch", "--json", "-p", puppet.pid)
    assert "watching" in watcher.stderr.readline()
    for n in range(3):
        puppet("tick 1")
        assert json.loads(watcher.stdout.readline())["fields"] == {"n": n}


def test_events_come_in_order(weft, program):
    weft.run("watch", "--json", "-o", "out", "--", program("stress"), "turns", 2, 20000)
    lines = [json.loads(line) for line in (weft.folder / "out").read_text().splitlines()]
    assert [line["fields"]["n"] for line in lines] == [*range(20000)]


def test_it_reads_like_strace(host):
    text = host.run("watch", "-e", "syscall:openat", "-f", 'filename == "/no/*"', "--stack", "--",
                    "cat", "/no/such", status=1).stdout
    assert 'dfd=AT_FDCWD filename="/no/such" flags=O_RDONLY' in text
    assert "ret=-2 (ENOENT)" in text and "__libc_start_main" in text


def test_captures_keep_their_order_and_types(weft, sources):
    wanted = {"word": "coffee", "half": FIRST / 2, "n * 2": 2 * FIRST, "title": None,
              "near": [FIRST - 1, FIRST, FIRST + 1], "near[2]": FIRST + 1, "near[3]": None,
              "parity": {"value": 0, "label": "even"}, "$ctx.procname": "sources",
              "1 / (n - n)": None}
    command = [*(word for name in wanted for word in ("--capture", name)), "--", sources, "item",
               1, 1, 1]
    [line] = weft.rows("watch", *command)
    assert captures(line) == [*wanted.items()]
    assert 'word="coffee" half=50000.0 n * 2=200000 title=(unavailable)' in weft.run(
        "watch", *command).stdout


def test_captures_from_the_kernel(anywhere):
    lines = anywhere.rows("watch", "-e", "syscall:openat", "-f", 'ret < 0 && filename == "/no*"',
                          "--capture", "filename", "--capture", "-ret", "--capture", "$ctx.vuid",
                          "--", "cat", "/no/" + "x/" * 1500, status=1)
    assert [*map(captures, lines)] == [
        [("filename", "/no/" + "x/" * 1500), ("-ret", 2), ("$ctx.vuid", 0)]]


def test_a_capture_past_the_limit_is_marked(weft, sources):
    result = weft.run("watch", "--json", "--capture", "body", "--capture", "title", "--", sources,
                      "essay", 1, 1, 2)
    short, long = map(json.loads, result.stdout.splitlines())
    assert captures(short) == [("body", "x" * 10), ("title", "title")]
    assert captures(long) == [("body", None), ("title", "title")]
    assert long["captures"][0]["too_large"] and "'body'" in result.stderr


@pytest.mark.parametrize("policy, passed", [
    ("every:3", [2, 5, 8]), ("once-after:4", [3]), ("at-most-every:1000s", [0])])
def test_rate_policies(weft, sources, policy, passed):
    lines = weft.rows("watch", "--rate-policy", policy, "--", sources, "item", 1, 1, 10)
    assert [line["fields"]["n"] - FIRST for line in lines] == passed


def test_drops_are_counted(weft, sources):
    result = weft.run("watch", "--json", "--buffer-size", "4k", "--", sources, "item", 1, 2, 50000)
    lines = [*map(json.loads, result.stdout.splitlines())]
    lost = sum(line["fields"]["count"] for line in lines if line["name"] == "weft:lost")
    assert lost and lost + sum(line["name"] == "test:item" for line in lines) == 100000
    assert f"{lost:,}" in result.stderr


def test_a_burst_is_not_dropped_while_the_output_can_take_it(weft, program):
    puppet = weft.puppet(program("puppet"))
    watcher = Recorder(weft, weft.spawn(weft.path, "watch", "--json", "--output", "lines",
                                        "--buffer-size", "8M", "-p", puppet.pid), None)
    assert "watching" in watcher.process.stderr.readline()
    watcher.pause()
    puppet("tick 150000")
    watcher.resume()
    puppet.end()
    assert watcher.finish().stderr == ""
    lines = (weft.folder / "lines").read_text()
    assert lines.count('"test:tick"') == 150000 and len(lines) > 17 << 20


def test_traced_text_stays_text(weft, sources):
    for arguments in [], ["--capture", "word"]:
        text = weft.run("watch", *arguments, "--", sources, "item", 1, 1, 3).stdout
        assert "\x1b" not in text and len(text.splitlines()) == 3


def test_a_closed_pipe_ends_it_quietly(weft, sources):
    result = weft.execute("bash", "-c", '"$@" | head -1; exit ${PIPESTATUS[0]}', "bash", weft.path,
                          "watch", "--", sources, "item", 1, 1, 0, *[100000] * 5000)
    assert result.stderr == "" and len(result.stdout.splitlines()) == 1
