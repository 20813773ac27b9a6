"""Starts and stops the two tracers in the same way, each confined to this run's own processes."""

import os
import re
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from types import TracebackType
from typing import Optional, Protocol

WITHOUT_PRIORITY = ["prlimit", "--nice=0", "setpriv", "--bounding-set=-sys_nice"]


@dataclass(frozen=True)
class Setup:
    """What both tracers are given."""

    buffer_mib: Optional[int] = 64  # for each CPU; None is the tracer's default
    contexts: bool = False  # vpid and vtid
    filter: Optional[str] = None
    fast_clock: bool = False  # weft alone has one
    may_raise_priority: bool = True  # as root may; LTTng never tries


@dataclass(frozen=True)
class Result:
    lost: int
    trace_bytes: int


class Load:
    """A running bench/load.c."""

    def __init__(self, program: Path, environment: dict[str, str]) -> None:
        self.process = subprocess.Popen(
            [program], env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self.emitted = 0

    def ask(self, command: str, count: int, more: int = 1) -> list[float]:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.write(f"{command} {count} {more}\n")
        self.process.stdin.flush()
        figures = [float(word) for word in self.process.stdout.readline().split()]
        if command == "flat":
            self.emitted += int(figures[0])
        else:
            self.emitted += count * (1 if command in ("paced", "steady") else more)
        return figures

    def __enter__(self) -> "Load":
        return self

    def __exit__(
        self,
        kind: Optional[type[BaseException]],
        error: Optional[BaseException],
        traceback: Optional[TracebackType],
    ) -> None:
        self.process.communicate()


class Tracer(Protocol):
    name: str
    environment: dict[str, str]

    def load(self) -> Load: ...

    def start(self, setup: Setup, load: Load) -> None: ...

    def stop(self) -> Result: ...

    def pids(self) -> list[int]: ...


def take_trace(directory: Path) -> int:
    """Removes a trace, and gives the size of its streams."""
    size = sum(path.stat().st_size for path in directory.rglob("channel0*")
               if path.suffix != ".idx")
    shutil.rmtree(directory)
    return size


class Weft:
    name = "weft"

    def __init__(self, build: Path, scratch: Path, rundir: Path) -> None:
        self.build = build
        self.rundir = rundir
        self.trace = scratch / "weft"
        self.environment = {**os.environ, "WEFT_RUNDIR": str(rundir), "LTTNG_HOME": str(rundir),
                            "XDG_CACHE_HOME": str(scratch / "cache")}
        self.recorder: Optional[subprocess.Popen[str]] = None

    def load(self) -> Load:
        return Load(self.build / "bench/load-weft", self.environment)

    def start(self, setup: Setup, load: Load) -> None:
        command = [] if setup.may_raise_priority else WITHOUT_PRIORITY.copy()
        command += [str(self.build / "src/weft"), "record", "-o", str(self.trace)]
        command += ["-e", "bench:*", "-p", str(load.process.pid)]
        command += ["--buffer-size", f"{setup.buffer_mib}M"] if setup.buffer_mib else []
        command += ["-f", setup.filter] if setup.filter else []
        command += [] if setup.contexts else ["-t", "none"]
        command += ["--clock", "fast"] if setup.fast_clock else []
        self.recorder = subprocess.Popen(
            command, env=self.environment, stderr=subprocess.PIPE, text=True
        )
        assert self.recorder.stderr
        line = self.recorder.stderr.readline()
        if "recording to" not in line:
            self.close()
            raise RuntimeError(line)

    def stop(self) -> Result:
        self.close()
        lines = (self.trace / "weft/losses").read_text().splitlines()
        lost = sum(int(line.split()[1]) for line in lines if line.startswith("lost."))
        return Result(lost, take_trace(self.trace))

    def pids(self) -> list[int]:
        return [self.recorder.pid] if self.recorder else []

    def close(self) -> None:
        if self.recorder:
            self.recorder.send_signal(signal.SIGINT)
            self.recorder.communicate()
        self.recorder = None


class Lttng:
    name = "LTTng-UST"

    def __init__(self, build: Path, scratch: Path) -> None:
        self.build = build
        self.trace = scratch / "lttng"
        self.environment = {**os.environ, "LTTNG_HOME": str(scratch)}
        self.daemon: Optional[subprocess.Popen[bytes]] = None

    def start_daemon(self) -> None:
        self.daemon = subprocess.Popen(
            ["lttng-sessiond", "--no-kernel", "--quiet"], env=self.environment
        )
        for _ in range(200):
            time.sleep(0.05)
            if self.daemon.poll() is not None:
                raise RuntimeError("cannot start lttng-sessiond; stop the one that is running")
            if self.run("list", check=False).returncode == 0:
                break

    def run(self, *words: str, check: bool = True) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            ["lttng", "--no-sessiond", *words],
            env=self.environment, check=check, capture_output=True, text=True,
        )

    def load(self) -> Load:
        if not self.daemon:
            self.start_daemon()
        return Load(self.build / "bench/load-lttng", self.environment)

    def start(self, setup: Setup, load: Load) -> None:
        self.run("create", "bench", "--output", str(self.trace))
        sizes = ["--subbuf-size", "1M", "--num-subbuf", str(setup.buffer_mib)]
        self.run("enable-channel", "-u", "channel0", *(sizes if setup.buffer_mib else []))
        condition = ["-f", setup.filter] if setup.filter else []
        self.run("enable-event", "-u", "-c", "channel0", "bench:*", *condition)
        self.run("track", "-u", "--vpid", str(load.process.pid))
        if setup.contexts:
            self.run("add-context", "-u", "-t", "vpid", "-t", "vtid")
        self.run("start")

    def stop(self) -> Result:
        self.run("stop")
        found = re.search(r"Discarded events: (\d+)", self.run("list", "bench").stdout)
        assert found
        self.run("destroy")
        return Result(int(found[1]), take_trace(self.trace))

    def pids(self) -> list[int]:
        assert self.daemon
        tasks = Path(f"/proc/{self.daemon.pid}/task").glob("*/children")
        return [self.daemon.pid] + [int(pid) for task in tasks for pid in task.read_text().split()]

    def close(self) -> None:
        if self.daemon:
            self.daemon.terminate()
            self.daemon.wait()
        self.daemon = None
