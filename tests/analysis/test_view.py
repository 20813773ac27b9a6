"""`weft view`, against Babeltrace 2 and on damaged traces."""

import datetime
import os
import random
import re
import shutil
import socket
import struct
import subprocess
import time

import bt2
import pytest


def test_json_of_every_field_type(weft, program):
    trace = weft.record("--", program("fields"))
    lines = weft.json("view", trace.path)
    assert [line["fields"] for line in lines[:4]] == [
        {},
        {**trace.all[1], "yes": True, "no": False, "f32": 0.1, "ptr": "0x7f00deadbeef",
         "door": {"value": -2, "label": 'half "shut"'}},
        {"string": "café", "text": "cut", "bytes": "00ff10", "last": 7},
        {"string": "(null)", "text": "", "bytes": "", "last": 8},
    ]
    assert lines[1]["fields"]["yes"] is True
    assert lines[4]["fields"] == {
        name: value for name, value in trace.all[4].items() if name[0] != "_"
    }
    assert lines[5]["fields"] == {
        "nan": "NaN", "infinite": "-Infinity", "unlabelled": {"value": 9, "label": None}
    }
    assert list(lines[6]["fields"]) == ["event", "Bool", "x", "x_length", "_y", "y_2", "vpid"]
    when = datetime.datetime.fromisoformat(lines[0]["time"])
    assert abs(when.timestamp() - trace.path.stat().st_mtime) < 60


def test_text(weft, program):
    trace = weft.record("--", program("fields"))
    lines = weft.run("view", trace.path).stdout.splitlines()
    first = trace.all[0]
    assert re.fullmatch(
        rf"\d\d:\d\d:\d\d\.\d{{9}} \+0\.0{{9}} cpu{first.cpu} fields\[{first.pid}\] test:nothing",
        lines[0],
    )
    assert lines[1].endswith(
        'h32=0xdeadbeef h64=0xfeedfacecafef00d yes=true f32=0.1 f64=-2.5e+300 ptr=0x7f00deadbeef '
        'door=half "shut"(-2) no=false'
    )
    assert lines[2].endswith('test:runs string="café" text="cut" bytes=<00ff10> last=7')
    assert "i8=[5,-128] " in lines[4]
    reference = weft.execute("babeltrace2", trace.path).stdout.splitlines()
    assert [line[:18] for line in lines] == [line[1:19] for line in reference]


def test_agrees_with_babeltrace_event_for_event(weft, program, either_ring):
    trace = weft.record("--", program("stress"), "threads", 6, 3000)
    ours = [
        (line["time_ns"], line["cpu"], *line["context"].values(), line["fields"]["n"], line["name"])
        for line in weft.json("view", trace.path)
    ]
    assert [event[0] for event in ours] == [event.time for event in trace.all]
    assert sorted(ours) == sorted(
        (event.time, event.cpu, event.pid, event.tid, event["n"], event.name) for event in trace.all
    )


def test_reads_the_ctf_of_another_writer(weft, program):
    trace = weft.record("--", program("stress"), "threads", 2, 100)
    # Babeltrace 2.1 writes CTF 2 unless it is told otherwise, and 2.0 has no such parameter.
    version = "" if bt2.__version__.startswith("2.0.") else ',ctf-version="1"'
    weft.execute("babeltrace2", trace.path, "-c", "sink.ctf.fs", "-p", f'path="copy"{version}')
    # LTTng also cuts its metadata into packets.
    metadata = next((weft.folder / "copy").rglob("metadata"))
    text = metadata.read_bytes()
    metadata.write_bytes(b"".join(
        struct.pack("<I20x2I3x2B", 0x75D11D57, 8 * (37 + len(part)), 8 * 1037, 1, 8)
        + part.ljust(1000, b"\0")
        for part in (text[start:start + 1000] for start in range(0, len(text), 1000))
    ))
    assert [(line["time_ns"], line["fields"]["n"]) for line in weft.json("view", "copy")] == [
        (event.time, event["n"]) for event in trace.all
    ]


def test_threads_are_named_as_they_were_at_the_time(weft, program):
    script = "name a b%\ntick 1\nfork\nname \x1bchild\ntick 1\nexec\ntick 1\n"
    trace = weft.record("--", program("puppet"), input=script)
    assert [line["thread"] for line in weft.json("view", trace.path)] == [
        "a b%", "\x1bchild", "puppet"
    ]
    assert r" \x1bchild[" in weft.run("view", trace.path).stdout


def test_traced_text_stays_text(weft, program):
    texts = [b'\x1b[2J\x07"\\\n', b"\xff\xc0\x80\xed\xa0\x80", "\u009b\u202e\U0001f600".encode()]
    weft.run("record", "-o", "trace", "--", program("api"), "text", *texts)
    assert [line.split("text=")[1] for line in weft.run("view", "trace").stdout.splitlines()] == [
        r'"\x1b[2J\x07\"\\\n"', r'"\xff\xc0\x80\xed\xa0\x80"', '"\\u009b\\u202e\U0001f600"',
    ]
    assert [line["fields"]["text"] for line in weft.json("view", "trace")] == [
        texts[0].decode(), r"\xff\xc0\x80\xed\xa0\x80", texts[2].decode(),
    ]
    assert "\x1b" not in weft.run("view", "--json", "trace").stdout


def test_process_and_time_window(weft, program):
    trace = weft.record("--", program("puppet"), input="tick 10\nfork\ntick 10\n")
    lines = weft.json("view", trace.path)

    def ticks(*options):
        return [line["fields"]["n"] for line in weft.json("view", trace.path, *options)]

    assert ticks("-p", trace.all[-1].pid) == list(range(10, 20))
    assert ticks("--begin", lines[3]["time_ns"], "--end", lines[5]["time_ns"]) == [3, 4, 5]
    assert ticks("--begin", lines[18]["time"]) == [18, 19]
    ahead = datetime.datetime.fromisoformat(lines[0]["time"]) + datetime.timedelta(minutes=59)
    assert len(ticks("--begin", ahead.strftime("%Y-%m-%dT%H:%M+01:00"))) == 20
    assert ticks("--end", f"{lines[2]['time_ns'] - lines[0]['time_ns']}ns") == [0, 1, 2]
    zone = {"TZ": "XYZ-5:30"}
    shown = weft.run("view", trace.path, env=zone).stdout.splitlines()
    assert len(weft.json("view", trace.path, "--begin", shown[15].split()[0], env=zone)) == 5
    assert "not a time" in weft.run("view", trace.path, "--end", "noon", status=2).stderr
    assert "passes these options" in weft.run("view", trace.path, "--begin", "1h").stderr
    assert "did you mean 'test:tick'" in weft.run("view", trace.path, "-e", "test:tik").stderr


def test_choice_of_traces(weft, program):
    assert "no trace in this directory" in weft.run("view", status=1).stderr
    older = weft.record("--", program("puppet"), input="tick 2\n")
    newer = weft.record("--", program("puppet"), input="tock 1\n")
    result = weft.run("view")
    assert "test:tock" in result.stdout and f"reading {newer.path.name}" in result.stderr
    merged = weft.json("view", newer.path, "-t", older.path, newer.path)
    assert [line["name"] for line in merged] == ["test:tick", "test:tick", "test:tock"]
    assert weft.run("view", "-o", "out", newer.path).stdout == ""
    assert (weft.folder / "out").read_text() == result.stdout
    assert "No space left" in weft.run("view", "-o", "/dev/full", status=1).stderr
    assert "No such file" in weft.run("view", "missing", status=1).stderr
    assert "holds no trace" in weft.run("view", weft.rundir, status=1).stderr


def test_a_system_calls_name_runs_no_program(weft, program):
    trace = weft.record("--", program("lifecycle")).path
    assert "write 'syscall:chmod'" in weft.run("view", "-e", "chmod", trace, status=2).stderr
    assert weft.run("view", "-e", "echo", trace).stdout == f"{trace}\n"


def test_closed_pipe_ends_it_quietly(weft, program):
    weft.run("record", "-o", "trace", "--", program("puppet"), input="tick 100000\n")
    viewer = weft.spawn(weft.path, "view", "trace")
    viewer.stdout.readline()
    viewer.stdout.close()
    assert (viewer.wait(), viewer.stderr.read()) == (0, "")


@pytest.fixture
def stream(weft, program):
    """A trace's only stream, and the offsets of its packets. The first packet is empty."""
    weft.run("record", "-o", "trace", "--block", "--buffer-size", "4k", "--", program("puppet"),
             input="pin 0\ntick 2000\n")
    path = next(weft.folder.rglob("channel0_0"))
    data, offsets = path.read_bytes(), [0]
    while offsets[-1] < len(data):
        offsets.append(offsets[-1] + struct.unpack_from("Q", data, offsets[-1] + 56)[0] // 8)
    assert len(offsets) > 8
    return path, offsets


@pytest.mark.parametrize("damage", ["cut", "magic", "size", "event", "removed"])
def test_damaged_stream_gives_the_rest_and_names_the_place(weft, stream, damage):
    path, offsets = stream
    data, at = bytearray(path.read_bytes()), offsets[3]
    if damage == "cut":
        del data[at + 100:]
    elif damage == "removed":
        del data[at:offsets[4]]
    else:
        place = at + {"magic": 0, "size": 60, "event": 84}[damage]
        data[place] = 200
    path.write_bytes(data)
    result = weft.run("view", "trace", status=1)
    assert f"{path.name}' is damaged at offset {at + 84 * (damage == 'event')}" in result.stderr

    def count(start, end):
        return sum((high - low - 116) // 21
                   for low, high in zip(offsets[start:end], offsets[start + 1:]))

    before, after = count(0, 3), count(0, 4)
    assert [int(line.split("n=")[1]) for line in result.stdout.splitlines()] == (
        list(range(before)) + ([] if damage == "cut" else list(range(after, 2000)))
    )


@pytest.mark.parametrize("change, message", [
    (lambda text: text[:len(text) // 2], "line "),
    (lambda text: "", "describes no trace"),
    (lambda text: "\x1e{}", "CTF 2"),
    (lambda text: "\0\1\2", "not text"),
    (lambda text: text.replace("weft_format = 2", "weft_format = 99"), "upgrade weft"),
    (lambda text: text + "struct { " * 100000, "nest more than"),
    (lambda text: text + "struct s0 { uint8_t a; };" + "".join(
        f"struct s{n + 1} {{ struct s{n} a; struct s{n} b; }};" for n in range(30)
    ) + "event { id = 9; fields := struct s30; };", "too many fields"),
], ids=["cut", "empty", "ctf2", "binary", "future", "deep", "exponential"])
def test_bad_metadata_is_refused_by_name(weft, stream, change, message):
    metadata = stream[0].with_name("metadata")
    metadata.write_text(change(metadata.read_text()))
    error = weft.run("view", "trace", status=1).stderr
    assert "64-bit/metadata" in error and message in error


def test_bad_metadata_spoils_only_its_own_trace(weft, stream):
    shutil.copytree(stream[0].parent, weft.folder / "trace/more")
    (weft.folder / "trace/more/metadata").write_text("nonsense")
    result = weft.run("view", "trace", status=1)
    assert "more/metadata" in result.stderr and len(result.stdout.splitlines()) == 2000


def test_no_damage_crashes_it(weft, program):
    trace = weft.record("--", "sh", "-c", f"{program('fields')}; {program('slow')} overlap")
    chance = random.Random(1)
    statuses = set()
    for _ in range(150):
        copy = weft.folder / "copy"
        shutil.copytree(trace.path, copy)
        path = chance.choice(sorted(path for path in copy.rglob("*") if path.is_file()))
        data = bytearray(path.read_bytes())
        for _ in range(chance.randint(1, 3)):
            byte = chance.choice([*b"\0\xff019[{", chance.randrange(256)])
            data[chance.randrange(len(data))] = byte
        path.write_bytes(data)
        command = chance.choice(["view", "view", "report --json", "report --html page",
                                 "export --to perfetto", f"export --to csv -o {copy}/out"])
        viewer = weft.spawn(weft.path, *command.split(), copy, stdout=subprocess.DEVNULL)
        stderr = viewer.communicate(timeout=60)[1]
        assert viewer.returncode in (0, 1), stderr
        statuses.add(viewer.returncode)
        shutil.rmtree(copy)
    assert statuses == {0, 1}


def test_missing_stream_is_noticed(weft, stream):
    stream[0].unlink()
    assert "2000 recorded events are missing" in weft.run("view", "trace", status=1).stderr


def test_output_may_not_spoil_the_trace(weft, stream):
    assert "would spoil" in weft.run("view", "trace", "-o", stream[0], status=2).stderr
    assert len(weft.json("view", "trace")) == 2000


def test_application_cannot_imitate_a_loss(weft, program):
    assert weft.record("--", program("api"), "forgery").names() == ["weft:lost_"]


def test_what_lies_before_the_beginning_is_not_decoded(weft, stream):
    path, offsets = stream
    lines = weft.json("view", "trace")
    data = bytearray(path.read_bytes())
    data[offsets[3] + 84] = 200
    path.write_bytes(data)
    for first in range(1500, 1580, 7):
        begin = lines[first]["time_ns"]
        assert weft.json("view", "trace", "--begin", f"{begin:010}") == lines[first:]
    for command in "view", "report", "export --to csv":
        assert "is damaged at offset" in weft.run(*command.split(), "trace", status=1).stderr


def test_chunks_and_copies_merge_without_repeats(weft, program):
    weft.run("record", "-o", "trace", "--on", "test:tock", "--do", "rotate", "--",
             program("puppet"), input="tick 500\ntock\n" * 5)
    shutil.copytree(weft.folder / "trace", weft.folder / "copy")
    lines = weft.json("view", "trace", "copy", "trace", "-e", "test:tick")
    assert [line["fields"]["n"] for line in lines] == list(range(2500))


def test_a_long_run_shows_progress_on_a_terminal(weft, program):
    weft.run("record", "-o", "trace", "--block", "--", program("puppet"), input="tick 200000\n")
    ours, theirs = os.openpty()
    reader, writer = socket.socketpair()
    viewer = weft.spawn("setsid", "-wc", weft.path, "view", "trace", stdin=theirs, stdout=writer,
                        stderr=theirs)
    os.close(theirs)
    writer.close()
    with reader, open(ours, "rb", buffering=0) as terminal:
        # The run is long because its output waits.
        lines = reader.recv(1).count(b"\n")
        time.sleep(0.3)
        assert lines + reader.makefile("rb").read().count(b"\n") == 200000 and viewer.wait() == 0
        assert re.fullmatch(rb"(\r\033\[Kweft: reading, \d+%)+\r\033\[K", terminal.read(4096))
