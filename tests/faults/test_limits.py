"""Machines and processes that are short of something. Weft does its job, or says why it cannot."""

import os
import re
import shutil
import signal
import time
from pathlib import Path

import pytest

from harness import ALICE, Trace, summary, wait_until
from soaking import some

SMALL = ["--buffer-size", "64k"]


def check_recorded_or_refused(weft, process, folder, due):
    """Gives whether all went well. Otherwise it must have said so, and still keep its account."""
    error = process.communicate(timeout=60)[1]
    assert process.returncode in (0, 125), error
    if "recorded" in error:
        recorded, lost = summary(error)
        trace = Trace(folder)
        assert recorded == len(trace.all), error
        assert recorded + lost == due or (process.returncode and "warning" in error), error
        assert process.returncode or not lost, error
    else:
        assert process.returncode and error.startswith("weft: "), error
    return not process.returncode


def sweep(weft, program, limits, prefix):
    """The last limit is ample, and the first is not."""
    results = []
    for limit in [limits[0], *some(limits[1:-1], 10), limits[-1]]:
        print("at", limit)
        folder = weft.new_trace()
        process = weft.spawn(*prefix(limit), weft.path, "record", "--strict", *SMALL, "-o", folder,
                             "--", program("lifecycle"))
        results.append(check_recorded_or_refused(weft, process, folder, 103))
    assert results[-1] and not results[0]


@pytest.mark.slow
def test_a_recorder_with_few_descriptors(weft, program, either_ring):
    sweep(weft, program, range(5, 32), lambda limit: ["prlimit", f"--nofile={limit}"])


@pytest.mark.slow
def test_a_recorder_with_little_address_space(weft, program):
    sweep(weft, program, range(16 << 20, 200 << 20, 2 << 20),
          lambda limit: ["prlimit", f"--as={limit}"])


@pytest.mark.root
@pytest.mark.parametrize("place, sizes", [("disk", range(4, 120, 4)),
                                          ("rundir", range(4, 4000, 36))])
def test_a_small_file_system(weft, program, place, sizes):
    results = []
    (weft.folder / "disk").mkdir()
    for size in [sizes[0], *some(sizes, 8), 8000]:
        print("at", size)
        folder = weft.new_trace()
        script = f"""mount -t tmpfs -o size={size}k tmpfs "$0" || exit
                     "$@"; status=$?; cp -r disk/trace {folder} 2>/dev/null
                     rm -rf disk/trace; exit $status"""
        process = weft.spawn("unshare", "--mount", "sh", "-c", script,
                             weft.rundir if place == "rundir" else "disk", weft.path, "record",
                             "--strict", *SMALL, "-o", "disk/trace", "--", program("lifecycle"))
        results.append(check_recorded_or_refused(weft, process, folder, 103))
    assert results[-1] and not results[0]


@pytest.mark.root
@pytest.mark.parametrize("options", [["--snapshot"], ["--on", "test:tock", "--do", "rotate"]],
                         ids=["snapshots", "chunks"])
def test_a_disk_that_fills_between_parts(weft, program, small_disk, options):
    (weft.folder / "disk").mkdir()
    inside, disk = small_disk(weft.folder / "disk", "1M")
    puppet = weft.puppet(program("puppet"))
    recorder = weft.spawn(*inside, weft.path, "record", "-a", "-e", "test:tick", *options, "-o",
                          weft.folder / "disk/trace")
    assert "recording to" in recorder.stderr.readline()

    def cut():
        puppet("tick 100")
        puppet("tock 1")
        recorder.send_signal(signal.SIGUSR2)
        return recorder.stderr.readline()

    assert "wrote" in cut()
    with pytest.raises(OSError):
        (disk / "filler").write_bytes(bytes(2 << 20))
    assert "No space left" in cut()
    recorder.send_signal(signal.SIGINT)
    recorded, lost = summary(recorder.communicate()[1])
    assert recorder.returncode == 1 and lost and recorded + lost >= 200
    weft.execute("cp", "-r", disk / "trace", "trace")
    assert Trace(weft.folder / "trace").ticks()[:100] == [*range(100)]


@pytest.mark.root
@pytest.mark.parametrize("set_up", ["mount -t tmpfs -o ro tmpfs /dev/shm",
                                    "mount -t tmpfs -o ro tmpfs /dev"])
def test_without_dev_shm(weft, program, set_up):
    def run(*command, **options):
        return weft.execute("unshare", "--mount", "sh", "-c", f'{set_up} && exec "$@"', "sh",
                            *command, env={"WEFT_RUNDIR": ""}, **options)

    assert run(program("harmless"), 100).stderr == ""
    error = run(weft.path, "record", "--", "true", status=125).stderr
    assert "/dev/shm" in error and "WEFT_RUNDIR" in error
    result = run("env", "WEFT_RUNDIR=here", weft.path, "record", *SMALL, "-o", "trace", "--",
                 program("lifecycle"))
    assert len(Trace(weft.folder / "trace", result).all) == 103


def kib(pid, name):
    return int(re.search(rf"{name}:\s*(\d+)", open(f"/proc/{pid}/status").read())[1])


def test_a_program_with_little_address_space(weft, program, either_ring):
    recorder = weft.start("-a", *SMALL)
    spares = [0, *some([*range(4, 400, 4), *range(400, 8000, 100)], 12), 100_000]
    for spare in spares:
        puppet = weft.puppet(program("puppet"))
        puppet(f"space {(kib(puppet.pid, 'VmSize') + spare) * 1024}")
        puppet("tick 10")
        puppet.end()
    trace = recorder.stop()
    assert trace.ticks(puppet.pid) == [*range(10)]
    assert trace.lost and len(trace.all) + trace.lost == 10 * len(spares)


@pytest.mark.root
@pytest.mark.parametrize("locks_first", [True, False])
def test_a_program_that_locks_its_memory(weft, program, either_ring, locks_first):
    puppet = weft.puppet(program("puppet"))
    for n in range(3):
        recorder = weft.start("-a", "--buffer-size", "1M")
        puppet(f"tick {0 if locks_first else 50}")
        assert n or puppet("mlock") == 0
        puppet(f"tick {100 if locks_first else 50}")
        trace = recorder.stop()
        assert (trace.ticks(), trace.lost) == ([*range(100 * n, 100 * n + 100)], 0)
        assert kib(puppet.pid, "RssShmem") < 4096


@pytest.mark.root
def test_a_program_that_may_lock_too_little(weft, program):
    puppet = weft.puppet(program("puppet"), user=ALICE)
    assert puppet("mlock") == 0
    recorder = weft.start("-a", "--buffer-size", "16M")
    puppet("tick 100")
    assert weft.losses(recorder.stop().path) == {"no_buffer": 100}
    # There is room for one small buffer at a time.
    for _ in range(4):
        recorder = weft.start("-a", "--cpu", 0, "--buffer-size", "16k")
        puppet("pin 0")
        puppet("tick 10")
        assert len(recorder.stop().all) == 10


def binding_calls(weft, program):
    """The numbers of those that a first event makes."""
    weft.run("record", "-o", "traced", *SMALL, "--", "strace", "-n", "-o", "calls",
             program("harmless"), 20000)
    calls = (weft.folder / "calls").read_text().split("getppid", 1)[1].rsplit("getppid", 1)[0]
    return {int(number): name for number, name in re.findall(r"\[ *(\d+)\] (\w+)\(", calls)}


@pytest.mark.parametrize("scope", ["-a", "-p"])
def test_a_sandbox_that_refuses_a_system_call(weft, program, either_ring, scope):
    calls = binding_calls(weft, program)
    assert len(calls) > 8
    for number, name in calls.items():
        if name in ("getppid", "getpid", "read"):
            continue
        puppet = weft.puppet(program("puppet"))
        puppet(f"deny {number}")
        recorder = weft.start(scope, *[puppet.pid] * (scope == "-p"), *SMALL)
        puppet("tick 100")
        trace = recorder.stop()
        puppet.end()
        assert (trace.ticks(), trace.lost) in [([*range(100)], 0), ([], 100)] or (
            not trace.all and "check its limits and its sandbox" in trace.stderr), name


def test_a_sandbox_that_kills(weft, program):
    untraced, kept_out = (weft.puppet(program("puppet"), env=env)
                          for env in ({}, {"WEFT_DISABLE": "1"}))
    for puppet in untraced, kept_out:
        puppet("sandbox")
        puppet("tick 100")
    untraced.process.kill()
    recorder = weft.start("-a")
    assert kept_out("tick 100") == kept_out.pid and not recorder.stop().all


def test_cpus_that_go_offline_and_a_clock_that_is_stepped(guest, program):
    trace = guest.script("""
        online() { echo $1 >/sys/devices/system/cpu/cpu1/online; }
        trap 'online 1; date -s @$now >/dev/null' EXIT
        now=$(date +%s)
        begin -p $$ -e 'test:item' -e syscall:lseek -f 'offset >= 100000' \\
            --on test:job_exit --do rotate
        play() { taskset -c $1 "$2" item 1 1 50 0; taskset -c $1 "$2" seek 1 1 50; }
        play 1 "$1"; online 0; date -s '-3 days' >/dev/null
        play 0 "$1"; online 1; date -s '+400 days' >/dev/null
        play 1 "$1"; online 0; end""", program("sources"))
    numbers = [*range(100000, 100050)]
    assert trace.values("test:item", "n") == (numbers + [0]) * 3 and trace.lost == 0
    assert trace.values("syscall_entry_lseek", "offset") == numbers * 3
    assert [event.cpu for event in trace.events("test:item")][::51] == [1, 0, 1]
    times = [line["time"] for line in guest.json("view", trace.path)]
    assert times == sorted(times) and times[-1][:10] <= time.strftime(
        "%Y-%m-%d", time.gmtime(time.time() + 2 * 86400))


def test_more_programs_than_descriptors(weft, program):
    for i in range(60):
        shutil.copy(program("lifecycle"), weft.folder / f"copy{i}")
    script = 'for copy in ./copy*; do $copy; done'
    for limit, is_enough in ("48:4096", True), ("48:48", False):
        folder = weft.new_trace()
        result = weft.execute("prlimit", f"--nofile={limit}", weft.path, "record", "--strict",
                              "-o", folder, "-e", "test:tick", "-f", "n == 0", "--stack", "--",
                              "sh", "-c", script, status=0 if is_enough else 125)
        assert summary(result.stderr) == (60, 0)
        assert ("raise 'ulimit -n'" in result.stderr) != is_enough
        assert (weft.run("view", folder).stdout.count(" main") == 60) == is_enough


@pytest.mark.slow
def test_the_files_of_ended_programs_are_closed(weft, program):
    recorder = weft.start("-a", "-e", "test:tick", "-f", "n == 0", "--stack")
    descriptors = Path(f"/proc/{recorder.process.pid}/fd")
    before = len(os.listdir(descriptors))
    for i in range(60):
        weft.execute(shutil.copy(program("lifecycle"), weft.folder / f"copy{i}"))
    wait_until(lambda: weft.peek(recorder.path).count("test:tick") == 60)
    wait_until(lambda: len(os.listdir(descriptors)) < before + 50, seconds=120)
    assert weft.run("view", recorder.stop().path).stdout.count("lifecycle.c:") >= 60


def test_buffers_that_keep_being_removed(weft, program):
    recorder = weft.start("-a", "-e", "test:tick")
    maps = Path(f"/proc/{recorder.process.pid}/maps")
    for _ in range(17):
        weft.execute(program("puppet"), input="tick 1\n")
        [buffer] = weft.buffers()
        wait_until(lambda: f"{buffer}\n" in maps.read_text())
        buffer.unlink()
    assert recorder.stop().ticks() == [0] * 17


@pytest.mark.slow
def test_spans_that_never_end_take_bounded_memory(weft, edges):
    def peak(count):
        folder = weft.new_trace()
        weft.run("record", "--block", "-o", folder, "--", edges, "unended", count)
        view = weft.spawn(weft.path, "view", "-f", "duration > 1s", folder)
        _, view.returncode, usage = os.wait4(view.pid, 0)
        assert view.returncode == 0
        return usage.ru_maxrss

    assert peak(1500000) < peak(500000) + 16384
