"""Tracing cannot hurt the application."""

import os
import re
import signal

import pytest

from conftest import ROOT
from harness import Puppet, Trace, wait_until


def test_process_is_left_as_it_was(weft, program, either_ring):
    trace = weft.record("--", program("harmless"), 1000)
    assert trace.ticks() == list(range(1000))
    assert trace.stdout == "" and trace.stderr.count("\n") == 1


def system_calls(weft):
    """Those at the first event, and those at all the later ones."""
    names = re.findall(r"^(\w+)\(", (weft.folder / "calls").read_text(), re.MULTILINE)
    return [part.split() for part in " ".join(names).split("getppid")[1:3]]


def test_system_calls_are_documented_and_one_for_each_packet(weft, program):
    weft.run("record", "--buffer-size", "32M", "--", "strace", "-o", "calls", program("harmless"),
             100_000)
    first, later = system_calls(weft)
    manual = (ROOT / "docs/reference/c-api.md").read_text()
    assert first and [name for name in first if f"`{name}`" not in manual] == []
    ring_bytes = 100_000 * (40 + 28 + 44)
    assert set(later) == {"futex"} and len(later) <= ring_bytes // (256 * 1024) + 1


def test_no_system_call_without_a_session(weft, program):
    weft.execute("strace", "-o", "calls", program("harmless"), 1000)
    assert system_calls(weft) == [[], []]


def test_daemon_that_forks_twice_and_closes_everything(weft, program, either_ring):
    trace = weft.record("--", program("lifecycle"), "daemon")
    started, main, ended = trace.events("life:stage")
    assert trace.ticks(main["pid"]) == list(range(100))
    assert started.pid != main.pid == main["pid"] == main.tid == ended.pid


def test_child_of_a_raw_clone_has_its_own_ids(weft, program):
    started, main, _ = weft.record("-e", "life:*", "--", program("lifecycle"), "clone").all
    assert started.pid != main.pid == main["pid"] == main.tid


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("sanitizer", ["address,undefined", "thread"])
def test_sanitizers_find_nothing(weft, program, compiler, sanitizer, either_ring):
    path = program("stress", f"-fsanitize={sanitizer}", compiler=compiler)
    # These sanitizers cannot cope with the widest address randomisation.
    trace = weft.record("--", "setarch", "-R", path, "everything", 8, 500)
    assert trace.stderr.count("\n") == 1
    assert len(trace.all) == 8 * 503 and trace.lost == 0


@pytest.mark.parametrize("tool", ["memcheck", "helgrind"])
def test_valgrind_finds_nothing(weft, program, tool):
    valgrind = "valgrind", f"--tool={tool}", "-q", "--error-exitcode=98"
    # Helgrind takes every atomic access for a race, so it gets one thread at a time.
    threads = 4 if tool == "memcheck" else 1
    trace = weft.record("--", *valgrind, program("stress"), "everything", threads, 500)
    assert len(trace.all) == threads * 503 and trace.stderr.count("\n") == 1
    trace = weft.record("--", *valgrind, program("api"), "spans")
    assert len({event.pid for event in trace.all}) == 2


@pytest.mark.parametrize("rundir", ["/no/such/folder", "/dev/null", "/proc",
                                    pytest.param("x" * 5000, id="long")])
def test_without_a_run_folder_the_program_runs_as_if_untraced(weft, program, rundir):
    result = weft.execute(program("harmless"), 100, env={"WEFT_RUNDIR": rundir})
    assert (result.stdout, result.stderr) == ("", "")
    error = weft.run("record", "-a", env={"WEFT_RUNDIR": rundir}, status=1).stderr
    assert "run directory" in error and list(weft.folder.iterdir()) == []


def test_weft_disable_keeps_a_process_out(weft, program):
    trace = weft.record("--", program("lifecycle"), env={"WEFT_DISABLE": "1"})
    assert trace.all == [] and "WEFT_DISABLE is set" in trace.stderr


def test_relative_run_folder_survives_a_change_of_folder(weft, program):
    trace = weft.record("--", "sh", "-c", f"cd / && {program('lifecycle')}",
                        env={"WEFT_RUNDIR": "meeting"})
    assert trace.ticks() == list(range(100))


def test_killed_recorder_frees_a_blocked_writer(weft, program, either_ring):
    recorder = weft.start("--block", "--buffer-size", "4k", "--", program("puppet"))
    puppet = Puppet(recorder.process)
    recorder.pause()
    puppet.tell("tick 100000")
    wait_until(lambda: ") S " in open(f"/proc/{puppet.pid}/stat").read())
    recorder.process.send_signal(signal.SIGKILL)
    assert puppet.answer() == puppet.pid
    assert puppet("enabled") == 0

    left = weft.buffers()
    assert len(weft.record("--", program("lifecycle")).all) == 103
    assert weft.buffers() == left != []
    weft.run("recover", "--discard")
    assert weft.buffers() == []


def test_memory_is_given_back_while_the_program_writes_on(weft, program, either_ring):
    puppet = weft.puppet(program("puppet"))
    puppet.tell(f"tick {10**15}")
    for _ in range(5):
        recorder = weft.start("-a", "--buffer-size", "1M")
        wait_until(lambda: list(recorder.path.rglob("channel0*")))
        files = [open(path) for path in weft.buffers()]
        recorder.process.send_signal(signal.SIGINT)
        recorder.finish()
        for file in files:
            with file:
                assert os.fstat(file.fileno()).st_blocks * 512 < 1024 * 1024
    assert puppet.process.poll() is None and weft.buffers() == []


@pytest.mark.root
def test_full_run_folder_costs_events_and_nothing_else(weft, program, small_disk):
    inside, rundir = small_disk(weft.rundir, "16M")
    recorder = weft.spawn(*inside, weft.path, "record", "-a", "-o", weft.folder / "trace")
    assert "recording to" in recorder.stderr.readline()
    puppet = weft.puppet(*inside, "setpriv", "--reuid=61001", program("puppet"))
    with pytest.raises(OSError):
        (rundir / "filler").write_bytes(bytes(16 << 20))
    puppet("tick 1000")
    weft.execute(*inside, program("harmless"), 10)
    second = weft.execute(*inside, weft.path, "record", "-a", "-o", weft.folder / "more", status=1)
    assert "No space left" in second.stderr
    recorder.send_signal(signal.SIGINT)
    assert recorder.wait() == 0
    assert weft.losses("trace") == {"no_buffer": 1000}
    assert Trace(weft.folder / "trace").ticks() == list(range(10))


def test_buffer_never_takes_a_standard_descriptor(weft, program, either_ring):
    trace = weft.record("-e", "test:*", "--", program("lifecycle"), "noisy")
    assert trace.ticks() == list(range(100))


def test_plugin_with_its_own_copy_is_linked_to_stay_loaded(pkg_config):
    assert "-Wl,-z,nodelete" in pkg_config("--static", "--libs")
    assert "-Wl,-z,nodelete" not in pkg_config("--libs")


@pytest.mark.parametrize("test, passed", [("wide > 1.0", 3), ("wide * wide / narrow > 3", 4),
                                          ("n + 0.1 > 1", 5), ("n > 0.1", 5)])
def test_a_program_whose_floats_trap_can_be_filtered(weft, edges, test, passed):
    assert len(weft.record("-f", test, "--", edges, "floats").all) == passed


def test_a_program_whose_floats_trap_can_be_summed(weft, edges):
    [row] = weft.rows("stat", "--sum", "wide", "--hist", "narrow", "--", edges, "floats")
    assert row["count"] == 5


@pytest.mark.root
def test_a_descendant_with_a_dead_ancestors_id_has_counters_of_its_own(weft, edges):
    trace = weft.record("-t", "perf:thread:cpu-migrations", "--", "unshare", "--pid", "--fork",
                        edges, "pid")
    assert trace.values("test:reading", "n") == [1, 2]
