"""What the tests of patching a running process share."""

import os
import re
from pathlib import Path

from harness import Puppet, Recorder
from patching import BY_PATCH
from soaking import SECONDS

ATTACHES = 1000 if SECONDS else 25


class Target(Puppet):
    """The dialogue with programs/attached.c."""

    def __init__(self, weft, path, process):
        super().__init__(process)
        self.weft, self.path = weft, path
        self.original = self.code()

    def answer(self):
        line = self.process.stdout.readline()
        assert line, (self.process.wait(), self.process.stderr.read())
        return int(line)

    def proc(self, name, pid=None):
        return Path(f"/proc/{pid or self.pid}/{name}")

    def code(self, pid=None):
        """The bytes of every executable mapping of a file."""
        found = re.findall(r"^(\w+)-(\w+) r-xp .* (/.*)", self.proc("maps", pid).read_text(), re.M)
        with open(self.proc("mem", pid), "rb") as memory:
            pieces = [(path, os.pread(memory.fileno(), int(end, 16) - int(start, 16),
                                      int(start, 16))) for start, end, path in found]
        return {path: b"".join(piece for name, piece in pieces if name == path)
                for path, _ in pieces}

    def changed_files(self, pid=None):
        code = self.code(pid)
        return [path for path in self.original if code[path] != self.original[path]]

    def states(self):
        return {stat.rsplit(") ", 1)[1][0] for stat in self.weft.thread_stats(self.pid)}

    def kibibytes(self, name):
        return int(re.search(rf"{name}:\s*(\d+)", self.proc("status").read_text())[1])

    def options(self, functions="add", kind="uretprobe"):
        return [*BY_PATCH, "-p", self.pid, "-e", f"{kind}:{self.path}:{functions}"]

    def attach(self, *arguments, functions="add", **options):
        """Returns a recorder that has begun, with what it has said so far as `greeting`."""
        path = self.weft.new_trace()
        recorder = Recorder(self.weft, self.weft.spawn(
            self.weft.path, "record", "-o", path, *self.options(functions), *arguments, **options),
            path)
        recorder.greeting = ""
        while not re.search("recording to.*\n", recorder.greeting):
            byte = os.read(recorder.process.stderr.fileno(), 1)
            assert byte, recorder.greeting
            recorder.greeting += byte.decode()
        return recorder

    def visit(self, *arguments, functions="add"):
        """Attaches and detaches, and returns the recorder's messages."""
        result = self.weft.run("stat", "-d", "1ms", *self.options(functions), *arguments)
        assert "patches stay" not in result.stderr
        return result.stderr

    def check_recording(self, **options):
        recorder = self.attach(**options)
        assert self("add 5") == 40
        trace = recorder.stop()
        assert [event["ret"] for event in trace.events("add_exit")] == [0, 4, 8, 12, 16]
        assert self.changed_files() == []
        return trace
