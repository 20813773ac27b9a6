"""`weft events` lists what can be traced, without running anything."""

import os
import shutil

from harness import ALICE


def test_file(weft, program):
    assert weft.run("events", "--fields", "test:work,big", program("api")).stdout.split("\n") == [
        "test:big                         debug_line",
        "    n: u64",
        "    small: string",
        "    text: text",
        "    words: u64[]",
        "test:work_entry                  debug_line",
        "    span_id: u64",
        "    n: u64",
        "    what: string",
        "test:work_exit                   debug_line",
        "    span_id: u64",
        "    duration: u64",
        "    ret: i64",
        "",
    ]
    events = {event["name"]: event for event in weft.json("events", program("api"))}
    assert events["level:err"]["level"] == 3 and events["weft:tracelog"]["level"] is None
    assert events["test:work_exit"]["pair"] == "test:work"
    assert events["test:tick"]["fields"] == [{"name": "n", "type": "u64"}]


def test_stripped_program_on_the_path(weft, program):
    (weft.folder / "bin").mkdir()
    weft.execute("strip", "-s", "-o", "bin/tool", program("puppet"))
    assert len(weft.json("events", "tool", env={"PATH": str(weft.folder / "bin")})) == 4


def test_running_process_with_its_libraries(weft, program):
    plugin = program("plugin", "-shared", "-fPIC")
    user = None if os.geteuid() else ALICE
    path = shutil.copy(program("puppet"), weft.folder)
    puppet = weft.puppet(path, env={"LD_PRELOAD": str(plugin)}, user=user)
    os.unlink(path)
    for viewer in user, None:
        events = weft.json("events", "*:tick", "-p", puppet.pid, user=viewer)
        assert [(event["name"], event["object"]) for event in events] == [
            ("plugin:tick", str(plugin)), ("test:tick", f"{path} (deleted)"),
        ]
    assert f"process {puppet.pid} (puppet):\nplugin:stage" in weft.run("events").stdout


def test_bad_input(weft, program):
    (weft.folder / "notes.txt").write_text("hello")
    (weft.folder / "short").write_bytes(program("api").read_bytes()[:700])
    os.mkfifo(weft.folder / "pipe")
    for name, message in [("missing", "No such file"), ("notes.txt", "no ELF file"),
                          ("short", "cut short"), ("pipe", "not a program")]:
        assert message in weft.run("events", name, status=1).stderr
    assert "no process" in weft.run("events", "-p", 4194303, status=1).stderr
    weft.execute("gcc", "-s", "-xc", "-", "-o", "bare", input="int main(void) { return 0; }")
    assert "declares no events" in weft.run("events", "./bare").stderr
    assert "did you mean 'test:work'" in weft.run("events", "test:wrok", program("api")).stderr


def test_output_is_written_only_on_success(weft, program):
    shutil.copy(program("api"), weft.folder)
    weft.run("events", "api", "-o", "api", status=2)
    weft.run("events", "missing", "-o", "api", status=1)
    weft.run("events", "api", program("puppet"), "-o", "list")
    assert f"debug_line     {program('puppet')}" in (weft.folder / "list").read_text()
