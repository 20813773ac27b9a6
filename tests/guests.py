"""Runs commands on other kernels, under QEMU. The tests themselves stay on the host."""

import itertools
import select
import shlex
import subprocess

from harness import Weft

TIMEOUT = 600


class Guest:
    """A running machine, which sees the host's files and can write to its folder."""

    def __init__(self, kernel, folder):
        self.folder = folder
        self.jobs = itertools.count()
        share = "local,security_model=none,multidevs=remap"
        # With a thread for each CPU, QEMU 7.2 can run code that the kernel has just patched away.
        self.process = subprocess.Popen([
            "qemu-system-x86_64", "-accel", "tcg,thread=single", "-cpu", "max", "-smp", "2",
            "-m", "2G", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
            "-kernel", kernel / "vmlinuz", "-initrd", kernel / "initramfs",
            "-append", f"console=ttyS0 quiet panic=-1 mitigations=off no_timer_check "
            f"shared={folder}",
            "-serial", f"file:{folder}/console", "-serial", "stdio",
            "-virtfs", f"{share},mount_tag=root,path=/,readonly=on",
            "-virtfs", f"{share},mount_tag=shared,path={folder}",
        ], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.answer() == "ready"

    def answer(self):
        answered = select.select([self.process.stdout], [], [], TIMEOUT)[0]
        line = self.process.stdout.readline() if answered else ""
        if not line:
            self.close()
        assert line, (self.folder / "console").read_text(errors="replace")
        return line.strip()

    def run(self, script, input):
        job = self.folder / f"job{next(self.jobs)}"
        job.write_text(script, errors="surrogateescape")
        job.with_suffix(".in").write_text(input)
        print(job, file=self.process.stdin, flush=True)
        status = int(self.answer())
        outputs = [job.with_suffix(suffix).read_text(errors="surrogateescape")
                   for suffix in (".out", ".err")]
        return subprocess.CompletedProcess(script, status, *outputs)

    def close(self):
        self.process.kill()
        self.process.wait()


class GuestWeft(Weft):
    """As on the host, but each command runs to its end. What must overlap goes in a script."""

    def __init__(self, path, folder, guest):
        super().__init__(path, folder, f"/dev/shm/{folder.name}")
        self.guest = guest

    def execute(self, *command, status=0, input="", env=None):
        variables = [f"{name}={value}" for name, value in (self.environment | (env or {})).items()]
        words = shlex.join(map(str, ["env", "-i", *variables, *command]))
        result = self.guest.run(f"cd {self.folder} && exec {words}", input)
        assert result.returncode == status, result.stderr
        return result

    def json(self, *arguments, **options):
        """Traces are read on the host, which is faster."""
        on_host = Weft(self.path, self.folder, self.rundir)
        try:
            reader = on_host if arguments[0] == "view" else self
            return Weft.json(reader, *arguments, **options)
        finally:
            on_host.close()
