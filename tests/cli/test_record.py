"""`weft record` as a command: its output, its exit status and its errors."""

import ctypes
import fcntl
import os
import pty
import re
import signal
import struct
import termios

import bt2
import pytest

from harness import ALICE, TIMEOUT


def test_layout_is_the_one_that_viewers_take_for_lttngs(weft, program):
    trace = weft.record("--", program("lifecycle"))
    folder = trace.path / f"ust/uid/{os.geteuid()}/64-bit"
    assert all(re.fullmatch(r"metadata|channel0_\d+", name) for name in os.listdir(folder))
    message = next(message for message in bt2.TraceCollectionMessageIterator(str(folder))
                   if isinstance(message, bt2._EventMessageConst))
    environment = message.event.stream.trace.environment
    assert [environment[key] for key in ("domain", "tracer_name", "tracer_major", "producer")] == [
        "ust", "lttng-ust", 2, "weft"
    ]
    assert environment["tracer_minor"] >= 11
    assert abs(message.default_clock_snapshot.ns_from_origin / 1e9 - folder.stat().st_mtime) < 60
    # Trace Compass looks for the contexts under these spellings.
    assert re.search(r" _vpid;.* _vtid;", (folder / "metadata").read_text(), re.DOTALL)
    shown = weft.execute("babeltrace2", trace.path)
    assert shown.stderr == "" and len(shown.stdout.splitlines()) == 103
    weft.execute("babeltrace2", trace.path, "-o", "ctf", "-w", "copy")
    assert len(list((weft.folder / "copy").glob("*/*/ust/uid/*/64-bit/metadata"))) == 1


@pytest.mark.parametrize("contexts, names", [
    ([], ["vpid", "vtid"]), (["-t", "none"], []), (["-t", "vtid,none"], ["vtid"]),
])
def test_contexts(weft, program, contexts, names):
    assert list(weft.record(*contexts, "--", program("lifecycle")).all[0].context) == names


def test_default_folder_is_named_after_the_time_and_is_private(weft, program):
    for _ in range(2):
        weft.run("record", program("lifecycle"))
    folders = list(weft.folder.iterdir())
    assert len(folders) == 2
    for folder in folders:
        assert re.fullmatch(r"weft-\d{8}-\d{6}(-2)?", folder.name)
        assert folder.stat().st_mode & 0o777 == 0o700


def test_command_keeps_its_streams_and_its_status(weft):
    result = weft.run("record", "--", "sh", "-c", "cat; echo oops >&2; exit 42", input="hi",
                      status=42)
    assert result.stdout == "hi" and result.stderr.startswith("oops\n")


def test_command_that_cannot_be_run(weft):
    (weft.folder / "text").write_text("")
    assert "cannot run 'nowhere'" in weft.run("record", "--", "nowhere", status=127).stderr
    assert "Permission denied" in weft.run("record", "--", "./text", status=126).stderr
    (weft.folder / "text").chmod(0o755)
    assert "did you mean './text'" in weft.run("record", "--", "text", status=127).stderr
    assert os.listdir(weft.folder) == ["text"] and weft.buffers() == []


def test_output_folder_must_be_new_or_empty(weft):
    (weft.folder / "used").mkdir()
    (weft.folder / "used/.notes").write_text("mine")
    error = weft.run("record", "-o", "used", "--", "touch", "ran", status=125).stderr
    assert "'used' is not empty" in error and "-o" in error
    assert "Not a directory" in weft.run("record", "-o", "used/.notes", "-a", status=1).stderr
    assert (weft.folder / "used/.notes").read_text() == "mine"
    assert os.listdir(weft.folder) == ["used"] and os.listdir(weft.folder / "used") == [".notes"]
    (weft.folder / "empty").mkdir()
    for output in "empty", "a/b/c/":
        weft.run("record", "-o", output, "--", "true")
        assert (weft.folder / output / "ust").is_dir()


@pytest.mark.parametrize("output", ["locked", "locked/trace"])
def test_output_folder_must_be_writable(weft, output):
    (weft.folder / "locked").mkdir(0o555)
    error = weft.run("record", "-a", "-o", output, user=None if os.geteuid() else ALICE, status=1)
    assert f"'{output}': Permission denied" in error.stderr


@pytest.mark.parametrize("arguments, message", [
    ("", "nothing to trace"),
    ("--", "nothing to trace"),
    ("-a -p 1", "only one of"),
    ("-a -e", "needs SELECTOR"),
    ("-a -e shop", "'shop:*'"),
    ("-a -e shop:", "name is missing"),
    ("-a -e :order", "provider is missing"),
    ("-a -e a:b,,c", "name is missing"),
    ("-a -e a:b:c", "too many colons"),
    ("-a -e a:b?", "cannot contain '?'"),
    ("-a -e java:x", "'user:java:x'"),
    ("-a -e a:" + "b" * 30000, "limit is"),
    ("-a -x a:", "bad exclusion"),
    ("-a --loglevel warnign", "did you mean 'warning'"),
    ("-a --loglevel warn", "did you mean 'warning'"),
    ("-a --loglevel 15", "not a level"),
    ("-a --buffer-size 4X", "'4X' is not a size"),
    ("-a --buffer-size -1", "not a size"),
    ("-a --buffer-size 99999999999999999999G", "not a size"),
    ("-a --buffer-size 100", "from 4k to 1G"),
    ("-a -d soon", "not a duration"),
    ("-a -d 0", "more than 0"),
    ("-a --clock slow", "monotonic or fast"),
    ("-a --cpu 3-1", "not a list of CPUs"),
    ("-a --cpu 4095", "not online"),
    ("-p 12x", "not a list of PIDs"),
    ("-a -t vtdi", "did you mean 'vtid'"),
    ("-a --block", "-- COMMAND alone"),
    ("-a --user nobody", "needs a COMMAND"),
    ("-a --strcit", "did you mean '--strict'"),
    ("-a --strict=1", "takes no value"),
    ("-aZ", "'-Z' is not an option"),
    ("-a -d 1ms -x *", "exclusions leave none"),
    ("-a -d 1ms -e shop:* -x shop:*", "exclusions leave none"),
    ("-a -d 1ms -x *r* -e shop:order,re* -e *:refund", "exclusions leave none"),
], ids=lambda value: value[:30])
def test_wrong_usage(weft, arguments, message):
    result = weft.run("record", *arguments.split(), status=2)
    assert message in result.stderr and result.stdout == ""
    assert os.listdir(weft.folder) == []


def test_with_a_command_every_failure_of_wefts_is_125(weft):
    weft.run("record", "--clock", "slow", "--", "true", status=125)
    assert "--block=1s" in weft.run("record", "--block", "1s", "--", "true", status=125).stderr
    assert "no user 'nemo'" in weft.run("record", "--user", "nemo", "true", status=125).stderr


@pytest.mark.parametrize("scope, message", [
    ("-p 4194303", "no process 4194303"), ("--cgroup /tmp", "is not a cgroup"),
])
def test_scope_that_is_not_there(weft, scope, message):
    assert message in weft.run("record", *scope.split(), status=1).stderr
    assert os.listdir(weft.folder) == []


@pytest.mark.parametrize("rules, reason", [
    ("-e test:tikc", "did you mean 'test:tick'?"),
    ("-e tets:*", "did you mean 'test:*'?"),
    ("-e test:tock", "none was reached"),
    ("--loglevel err", "levels or exclusions"),
    ("-e sched:sched_switch", "'kernel:sched:sched_switch'"),
])
def test_empty_trace_says_why(weft, program, rules, reason):
    trace = weft.record(*rules.split(), "--", program("puppet"), input="tick 1\n")
    assert trace.all == [] and "the trace is empty" in trace.stderr and reason in trace.stderr


def test_uninstrumented_command_is_pointed_out(weft):
    assert "'true' declares no events" in weft.record("--", "true").stderr


def test_mistyped_name_is_pointed_out_beside_good_ones(weft, program):
    trace = weft.record("-e", "test:tick,tcok", "--", program("puppet"), input="tick 1\n")
    assert "did you mean 'test:tock'?" in trace.stderr and "'test:tick'" not in trace.stderr


def on_a_terminal(weft, *arguments, rows=24, env=None):
    master, slave = pty.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, 80, 0, 0))
    process = weft.spawn(weft.path, *arguments, stdout=slave, stderr=slave, env=env)
    os.close(slave)
    screen = b""
    with open(master, "rb", buffering=0) as terminal, pytest.raises(OSError):
        while True:
            screen += terminal.read(4096)
    assert process.wait() == 0
    return screen.decode()


@pytest.mark.parametrize("rows", [0, 24])
def test_progress_and_colour_on_a_terminal_only(weft, program, rows):
    command = "--", "sh", "-c", f"{program('lifecycle')}; sleep 1.5"
    screen = on_a_terminal(weft, "record", "-o", "trace", *command, rows=rows)
    assert re.search(r"\x1b\[Kweft: 103 events, [\d.]+ KiB, 0 lost", screen)
    assert ("\x1b[1;23r" in screen) == ("\x1b[r" in screen) == (rows > 0)
    assert "\x1b[1;36mtest:tick" in on_a_terminal(weft, "view", "trace")
    assert "\x1b" not in on_a_terminal(weft, "view", "trace", env={"NO_COLOR": "1"})
    assert "\x1b" not in weft.run("record", *command).stderr + weft.run("view", "trace").stdout


def test_help_and_version(weft):
    for command in "record", "view", "events":
        assert command in weft.run("--help").stdout
        assert weft.run(command, "--help").stdout == weft.run("help", command).stdout != ""
    assert weft.run("help", "help").stdout == weft.run("--help").stdout
    assert re.fullmatch(r"weft \d+\.\d+\.\d+\n", weft.run("--version").stdout)
    assert "did you mean 'record'" in weft.run("recrod", status=2).stderr
    assert "Usage" in weft.run(status=2).stderr


def test_mistyped_exclusion_is_pointed_out(weft, program):
    trace = weft.record("-x", "tcok,work", "--", program("puppet"), input="tick 1\n")
    assert trace.stderr.count("in an exclusion") == 1 and "'*:tock'?" in trace.stderr


def test_stray_user_signals_do_not_end_it(weft, program):
    recorder = weft.start("-a")
    for number in signal.SIGUSR1, signal.SIGUSR2:
        recorder.process.send_signal(number)
    weft.execute(program("lifecycle"))
    assert len(recorder.stop().all) == 103


def test_a_prompt_repeat_of_the_signal_does_not_cost_the_last_events(weft, program):
    script = f'trap "sleep 0.1; echo tick 3 | {program("puppet")}; exit 0" TERM; echo; read x'
    recorder = weft.start("--", "sh", "-c", script)
    pid = recorder.process.pid
    recorder.process.stdout.readline()
    recorder.pause()
    # A signal for the process and one for its thread do not merge while they are pending.
    os.kill(pid, signal.SIGTERM)
    assert ctypes.CDLL(None).tgkill(pid, pid, signal.SIGTERM) == 0
    recorder.resume()
    recorder.process.wait(TIMEOUT)
    assert recorder.wait().ticks() == [0, 1, 2]


def test_descendants_that_outlive_it_are_pointed_out(weft):
    trace = weft.record("-d", "200ms", "--", "sh", "-c", "sleep 2 & wait")
    assert "descendants of 'sh' are still running" in trace.stderr


def test_a_closed_standard_output_is_an_error_and_no_hang(weft, sources):
    script = 'exec timeout 60 "$0" stat -- "$1" >&-'
    result = weft.execute("sh", "-c", script, weft.path, sources, status=125)
    assert "Bad file descriptor" in result.stderr


def test_a_command_finds_closed_what_was_closed(weft):
    script = 'exec "$0" record -o trace -- sh -c "! test -e /dev/fd/0" <&-'
    weft.execute("sh", "-c", script, weft.path)
