"""Runs weft and traced programs as a user would, and reads traces with Babeltrace 2."""

import contextlib
import fcntl
import json
import operator
import os
import re
import select
import shlex
import shutil
import signal
import struct
import subprocess
import tempfile
import time
from pathlib import Path

from babeltrace import read_trace
from packets import losses_in_trace_compass

TIMEOUT = 400
NO_RSEQ = {"GLIBC_TUNABLES": "glibc.pthread.rseq=0"}
# Ids that no account should have.
ALICE, BOB = 61001, 61002


def open_folder(parent=None):
    folder = Path(tempfile.mkdtemp(prefix="weft-test-", dir=parent))
    folder.chmod(0o1777)
    return folder


def await_readable(file, seconds=TIMEOUT):
    """Returns whether it became readable in time. select() cannot take high descriptors."""
    poller = select.poll()
    poller.register(file, select.POLLIN)
    return bool(poller.poll(1000 * seconds))


def wait_until(condition, what="the condition", seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(0.01)


class Trace:
    """A trace as Babeltrace reads it, with what `weft record` said of it."""

    def __init__(self, path, process=None):
        self.path = Path(path)
        self.all, self.lost, self.classes = read_trace(path)
        if process:
            losses_in_trace_compass(self.path)
            self.stdout, self.stderr = process.stdout, process.stderr
            assert summary(self.stderr) == (len(self.all), self.lost)

    def events(self, name):
        return [event for event in self.all if event.name == name]

    def values(self, name, *fields):
        """Of one field, or tuples of several."""
        return [*map(operator.itemgetter(*fields), self.events(name))]

    def has_whole_sleeps(self, comm):
        """Whether the thread of that name was seen to be woken and to come back, each time."""
        steps = "".join("w" if event.name == "sched_waking" else
                        "b" if event["next_comm"] == comm else
                        "s" if event["prev_state"] == 1 else "-"
                        for event in self.all if event.name in ("sched_switch", "sched_waking")
                        and comm in (event.get(key) for key in ("comm", "prev_comm", "next_comm")))
        return not re.search("s(?!wb)" if "w" in steps else "s(?!b)", steps)

    def names(self):
        return [event.name for event in self.all]

    def ticks(self, pid=None):
        return [event["n"] for event in self.events("test:tick") if pid in (None, event.pid)]


def summary(stderr):
    """The events recorded and lost, by the closing summary."""
    found = re.search(r"recorded ([\d,]+) events? .*; (none|[\d,]+) lost", stderr)
    assert found, stderr
    return tuple(int(group.replace(",", "").replace("none", "0")) for group in found.groups())


def deleted(stderr):
    """The events that a size limit deleted, by the closing summary."""
    found = re.search(r"([\d,]+) of the oldest deleted", stderr)
    return int(found[1].replace(",", "")) if found else 0


class Puppet:
    """The dialogue with programs/puppet.c."""

    def __init__(self, process):
        self.process = process
        self.pid = self("pid")

    def tell(self, line):
        self.process.stdin.write(line + "\n")
        self.process.stdin.flush()

    def answer(self):
        return int(self.process.stdout.readline())

    def __call__(self, line):
        self.tell(line)
        return self.answer()

    def end(self):
        self.process.communicate(timeout=TIMEOUT)
        assert self.process.returncode == 0


class Recorder:
    """A `weft record` that is running."""

    def __init__(self, weft, process, path):
        self.weft = weft
        self.process = process
        self.path = path

    def finish(self, status=0):
        stdout, stderr = self.process.communicate(timeout=TIMEOUT)
        assert self.process.returncode == status, stderr
        return subprocess.CompletedProcess([], status, stdout, stderr)

    def wait(self, status=0):
        return Trace(self.path, self.finish(status))

    def stop(self, status=0):
        self.process.send_signal(signal.SIGINT)
        return self.wait(status)

    def pause(self):
        self.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: all(") T " in stat for stat in self.weft.thread_stats(self.process.pid)))

    def resume(self):
        self.process.send_signal(signal.SIGCONT)


class Weft:
    """The installed command, with a run folder and a working folder of its own."""

    ATTEMPTS_AT_SLEEPS = 5

    def __init__(self, path, folder, rundir):
        self.path = path
        self.folder = folder
        self.rundir = rundir
        self.environment = {
            "PATH": "/usr/sbin:/usr/bin:/sbin:/bin",
            "WEFT_RUNDIR": str(rundir),
            "ASAN_OPTIONS": "exitcode=99",
            "UBSAN_OPTIONS": "halt_on_error=1:exitcode=99",
            "TSAN_OPTIONS": "halt_on_error=1:exitcode=99:die_after_fork=0",
            "LC_ALL": "C",
            "LTTNG_HOME": str(folder),
            # All tests share their plans for patching, since one of libc takes a while to make.
            "XDG_CACHE_HOME": f"{os.environ.get('WEFT_TEST_STAGE', folder)}/cache",
        }
        self.record_options = []
        self.processes = []
        self.traces = 0

    def spawn(self, *command, env=None, user=None, **options):
        if user is not None:
            options.update(user=user, group=user, extra_groups=[])
        for stream in "stdin", "stdout", "stderr":
            options.setdefault(stream, subprocess.PIPE)
        process = subprocess.Popen(
            [word if isinstance(word, bytes) else str(word) for word in command],
            env={**self.environment, **(env or {})}, cwd=self.folder, text=True,
            errors="surrogateescape", start_new_session=True, **options,
        )
        self.processes.append(process)
        return process

    def execute(self, *command, status=0, input=None, **options):
        process = self.spawn(*command, **options)
        stdout, stderr = process.communicate(input, timeout=TIMEOUT)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(command, status, stdout, stderr)

    def run(self, *arguments, **options):
        return self.execute(self.path, *arguments, **options)

    def json(self, *arguments, **options):
        lines = self.run(*arguments, "--json", **options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def rows(self, command, *arguments, **options):
        """As json(), for arguments that end in a COMMAND."""
        lines = self.run(command, "--json", *arguments, **options).stdout.splitlines()
        return [json.loads(line) for line in lines]

    def peek(self, trace):
        """At one that is being written, whose newest packet may look damaged for a moment."""
        return self.spawn(self.path, "view", trace).communicate(timeout=TIMEOUT)[0]

    def new_trace(self):
        self.traces += 1
        return self.folder / f"trace{self.traces}"

    def record(self, *arguments, **options):
        path = self.new_trace()
        return Trace(path, self.run("record", "-o", path, *self.record_options, *arguments,
                                    **options))

    def record_unharmed(self, *arguments, status=7, **options):
        """Also checks that the command does just what it does untraced."""
        command = arguments[arguments.index("--") + 1:]
        trace = self.record(*arguments, status=status, **options)
        assert trace.stdout == self.execute(*command, status=status, **options).stdout
        assert trace.lost == 0
        return trace

    def record_sleeps(self, comm, *arguments):
        """A host's kernel may withhold what happens while certain other tasks are on the CPU."""
        for _ in range(self.ATTEMPTS_AT_SLEEPS):
            trace = self.record(*arguments)
            if trace.has_whole_sleeps(comm):
                break
        return trace

    def copy_library(self, name):
        """For LD_LIBRARY_PATH, so that only the test's own processes meet its probes."""
        path = subprocess.check_output(["gcc", f"-print-file-name={name}"], text=True).strip()
        shutil.copy(path, self.folder / name)
        return {"LD_LIBRARY_PATH": str(self.folder)}

    def start(self, *arguments, **options):
        """Returns once tracing has begun, unless there is a COMMAND."""
        path = self.new_trace()
        process = self.spawn(self.path, "record", "-o", path, *self.record_options, *arguments,
                             **options)
        line = b""
        while "--" not in arguments and not line.endswith(b"\n"):
            line += os.read(process.stderr.fileno(), 1) or b"\n"
        assert "--" in arguments or b"recording to" in line, line
        return Recorder(self, process, path)

    def script(self, text, *arguments, **options):
        """Runs bash, where `begin ARGUMENT...` starts a recorder and `end` stops it."""
        path = self.new_trace()
        prelude = f"""
            PATH={self.path.parent}:$PATH trace={path}
            await() {{ for _ in $(seq 3000); do "$@" && return; sleep 0.02; done; false; }}
            begin() {{
                weft record -o {path} {shlex.join(self.record_options)} "$@" 2>{path}.log &
                recorder=$!
                await grep -qs "weft:" {path}.log
            }}
            finish() {{ wait $recorder; cat {path}.log >&2; }}
            end() {{ kill -TERM $recorder; finish; }}
        """
        result = self.execute("bash", "-ec", prelude + text, "script", *arguments, **options)
        return Trace(path, result) if path.exists() else result

    def puppet(self, *command, **options):
        return Puppet(self.spawn(*command, **options))

    def losses(self, trace):
        causes = {}
        for line in self.json("view", "-e", "no:such", trace):
            cause = line["fields"]["cause"]
            causes[cause] = causes.get(cause, 0) + line["fields"]["count"]
        return causes

    def thread_stats(self, pid):
        return [stat.read_text() for stat in Path(f"/proc/{pid}/task").glob("*/stat")]

    def buffers(self):
        return sorted(self.rundir.glob("weft-*/buffer-*"))

    def background(self):
        """The ids of the sessions' processes and of the hub, by their names."""
        found = {}
        for lock in Path(self.rundir).glob("weft-*/control/*/lock"):
            with contextlib.suppress(FileNotFoundError), open(lock, "r+") as file:
                held = fcntl.fcntl(file, fcntl.F_OFD_GETLK, struct.pack("h30x", fcntl.F_WRLCK))
                if struct.unpack("h30x", held)[0] != fcntl.F_UNLCK:
                    found[lock.parent.name.removeprefix("session-")] = int(file.read())
        return found

    def kill(self, name):
        os.kill(self.background()[name], signal.SIGKILL)
        wait_until(lambda: name not in self.background())

    def do(self, *lines, **options):
        """Runs commands, written as in a shell. Gives the last one's result."""
        return [self.run(*shlex.split(line), **options) for line in lines][-1]

    def close(self):
        for pid in self.background().values():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for process in self.processes:
            # Until it is reaped, its id and its group's are still ours.
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            for stream in process.stdin, process.stdout, process.stderr:
                if stream:
                    try:
                        stream.close()
                    except BrokenPipeError:
                        pass
