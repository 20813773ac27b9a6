"""One party is stopped or killed at each of its steps. The others go on, and the sums add up."""

import collections
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import Trace, summary, wait_until
from soaking import SECONDS, SEED, some

# LeakSanitizer needs ptrace for itself.
pytestmark = pytest.mark.slow
each_signal = pytest.mark.parametrize("how", [signal.SIGSTOP, signal.SIGKILL], ids=["stop", "kill"])


def state(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rsplit(") ", 1)[1][0]
    return "Z"


def ticks_in(*folders):
    """What Babeltrace reads in the traces below the folders, and how many it says are lost."""
    found, lost = [], 0
    for folder in folders:
        for metadata in sorted(folder.rglob("metadata")):
            trace = Trace(metadata.parent)
            found += trace.ticks()
            lost += trace.lost
    return sorted(found), lost


class Victim:
    """A process that programs/at_call.c follows. Step 0 is never reached, and so counts them."""

    def __init__(self, weft, program, how, step):
        self.report = weft.folder / "report"
        self.report.unlink(missing_ok=True)
        self.prefix = [program("at_call"), int(how), step, self.report]
        self.how, self.step, self.pid, self.was_struck = how, step, None, False

    def steps(self):
        text = self.report.read_text() if self.report.exists() else ""
        return int(text) if text else None

    def wait_for(self, condition, meanwhile):
        """Until the condition holds or it is dead. `meanwhile` is called once it is struck."""
        def look():
            if not self.was_struck and self.steps() == self.step:
                self.was_struck = True
                wait_until(lambda: state(self.pid) in "TZ")
                meanwhile()
                with contextlib.suppress(ProcessLookupError):
                    os.kill(self.pid, signal.SIGCONT)
            return condition() or (state(self.pid) == "Z" and self.steps() is not None)

        wait_until(look, f"step {self.step}")
        look()

    def is_killed(self):
        return self.how == signal.SIGKILL and self.steps() == self.step


def at_each_step(weft, program, how, scenario, count):
    """Plays a scenario once to count its steps, and then with a strike at each, or at some."""
    def play(step):
        victim = Victim(weft, program, how, step)
        try:
            scenario(victim)
        except BaseException:
            print(f"at step {step}")
            raise
        wait_until(lambda: victim.steps() is not None)
        for folder in weft.folder.iterdir():
            if folder.is_dir() and not folder.name.startswith("."):
                shutil.rmtree(folder)
        return victim

    steps = some(range(1, play(0).steps() + 1), count)
    struck = sum(play(step).steps() == step for step in steps)
    print(f"struck at {struck} of {len(steps)} steps")
    assert struck > len(steps) / 2


def recover(weft):
    """Afterwards nothing of any recorder is left in the run folder."""
    if weft.json("recover", "--list"):
        weft.run("recover", "-o", "recovered")
    assert not list(weft.rundir.glob("weft-*/will-*")) and not weft.buffers()


@pytest.mark.parametrize("rules", [[], ["-f", "n < 1M", "-t", "procname", "--stack"]],
                         ids=["plain", "filtered"])
def test_a_writer_at_each_instruction(weft, program, prefix, toolchain, either_ring, rules):
    listing = subprocess.check_output([*toolchain.get("objdump", ["objdump"]), "-d", "-j", ".text",
                                       "--no-show-raw-insn", prefix / "lib/libweft.so"], text=True)
    # The signature ahead of a sequence's abort handler is data, which the kernel checks.
    offsets = re.findall(r"^ +(\w+):\t(?!ud1|brk\t#0x45e0)", listing, re.MULTILINE)
    trace = weft.record("--block", "--buffer-size", "256k" if rules else "8k",
                        *rules, "--",
                        program("at_instruction"), 0 if SECONDS else 40, SEED,
                        input="\n".join(offsets))
    [reached], *ledgers = [[*map(int, line.split())] for line in trace.stdout.splitlines()]
    print(f"stopped at {reached} instructions, and killed at {len(ledgers) - 2}")
    assert reached > 1000 and sum(begun > returned for begun, returned in ledgers) > 10

    numbers = collections.defaultdict(list)
    for event in trace.all:
        writer, n, fill = event["writer"], event["n"], event.get("fill", event.get("b"))
        assert fill in (None, chr(ord("a") + (writer + n) % 26) * (20 if n % 5 == 2 else 599))
        numbers[writer].append(n)
    missing = 0
    for writer, (begun, returned) in enumerate(ledgers):
        assert numbers[writer] == sorted(set(numbers[writer]) & set(range(begun)))
        missing += len(set(range(returned)) - set(numbers[writer]))
    # Without rseq, writers that die in quick succession can for a moment hold every ring.
    assert trace.lost == 0 or (SECONDS and either_ring == "locked")
    assert missing <= trace.lost


@each_signal
def test_a_writer_at_each_system_call(weft, program, either_ring, how):
    """It is the first of its kind, so it is the one to create whatever is missing."""
    def scenario(victim):
        recorder = weft.start("-a", "--buffer-size", "64k")
        writer = weft.spawn(*victim.prefix, program("lifecycle"))
        victim.pid, others = writer.pid, []

        def another_writes():
            others.append(weft.spawn(program("lifecycle")))
            assert others[-1].wait(30) == 0

        victim.wait_for(lambda: False, another_writes)
        writer.communicate()
        another_writes()
        trace = recorder.stop()
        assert trace.lost == 0 and not weft.buffers()
        for process in others + [writer] * (not victim.is_killed()):
            assert trace.ticks(process.pid) == [*range(100)]

    at_each_step(weft, program, how, scenario, 6)


@each_signal
def test_a_recorder_at_each_system_call(weft, program, how):
    puppet = weft.puppet(program("puppet"))

    def scenario(victim):
        first = puppet("emit 0")
        recorder = weft.spawn(*victim.prefix, weft.path, "record", "-a", "-o", "trace", "-e",
                              "test:tick", "--buffer-size", "32k", "--on", "test:tock", "--do",
                              "rotate", stderr=open(weft.folder / "log", "w"))
        victim.pid = recorder.pid

        def said(words):
            return lambda: words in (weft.folder / "log").read_text()

        def the_program_goes_on():
            puppet("emit 200")

        victim.wait_for(said("recording to"), the_program_goes_on)
        puppet("emit 1500")
        puppet("tock 1")
        victim.wait_for(said("wrote"), the_program_goes_on)
        puppet("emit 400")
        recorder.send_signal(signal.SIGINT)
        victim.wait_for(lambda: False, the_program_goes_on)
        assert recorder.wait() == (-how if victim.is_killed() else 0)
        due = range(first, puppet("emit 0"))
        check_account(weft, program, victim, due)

    at_each_step(weft, program, how, scenario, 14)


def check_account(weft, program, victim, due):
    # What a killed recorder had of no use to anyone goes when the next one starts.
    if victim.is_killed():
        assert summary(weft.run("record", "-o", "next", "--buffer-size", "64k", "--",
                                program("lifecycle")).stderr) == (103, 0)
    recover(weft)
    ticks, lost = ticks_in(weft.folder / "trace", weft.folder / "recovered")
    assert len(set(ticks)) == len(ticks) and set(ticks) <= set(due)
    # Of those that it had taken from a ring but not yet written, it knows only that some are lost.
    recovered = weft.folder / "recovered"
    assert len(ticks) + lost == len(due) or (
        len(ticks) + lost < len(due) and recovered.exists() and "killed" in weft.losses(recovered))


@pytest.mark.root
@each_signal
def test_a_background_session_at_each_system_call(sessions, program, how):
    puppet = sessions.puppet(program("puppet"))

    def scenario(victim):
        first = puppet("emit 0")
        sessions.do("create s -o trace", "enable-channel -u c --subbuf-size 8k",
                    "enable-event -u -c c test:tick")
        victim.pid = sessions.background()["s"]
        sessions.spawn(*victim.prefix, "-p", victim.pid)
        wait_until(victim.report.exists)
        for line in "start", "rotate", "add-context -u -t vtid", "stop", "start", "destroy":
            command = sessions.spawn(sessions.path, *shlex.split(line))
            victim.wait_for(lambda: command.poll() is not None, lambda: puppet("emit 100"))
            error = command.communicate(timeout=30)[1]
            # The command can learn of a kill before the report has it.
            if "its process ended" in error:
                wait_until(lambda: victim.steps() is not None)
            if victim.is_killed():
                break
            assert command.returncode == 0, error
            puppet(f"emit {3000 if line == 'start' else 200}")
        victim.wait_for(lambda: False, lambda: None)
        check_account(sessions, program, victim, range(first, puppet("emit 0")))

    at_each_step(sessions, program, how, scenario, 10)


@each_signal
def test_a_command_outlives_the_kernels_recorder_or_never_begins(host, program, sources, how):
    def scenario(victim):
        recorder = host.spawn(*victim.prefix, host.path, "record", "-o", "trace", "-e",
                              "syscall:lseek", "-f", "offset >= 100000", "--buffer-size", "64k",
                              "--", "sh", "-c", f"echo began; {sources} seek 1 1 50; echo ended")
        victim.pid = recorder.pid
        victim.wait_for(lambda: False, lambda: None)
        output = recorder.communicate(timeout=30)[0]
        assert output == "began\nended\n" or (victim.is_killed() and not output)
        if not victim.is_killed():
            assert len(Trace(host.folder / "trace").events("syscall_exit_lseek")) == 50

    at_each_step(host, program, how, scenario, 5)
