"""Runs commands on other kernels, under QEMU. The tests themselves stay on the host."""

import contextlib
import itertools
import os
import shlex
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Weft, await_readable, wait_until

TIMEOUT = 600
# QEMU's command, the console and the port for jobs. Each has its own way to a second serial port.
# QEMU 7.2 now and then corrupts the flags after cmpxchg16b, which panics the kernel.
# It is slow at the bytewise copies that erms and fsrm invite, and at five levels of page tables.
X86_64 = ("qemu-system-x86_64 -cpu max,-cx16,-erms,-fsrm,-la57 -serial chardev:jobs",
          "ttyS0", "ttyS1")
ARM64 = ("qemu-system-aarch64 -machine virt -cpu neoverse-n1 -device pci-serial,chardev=jobs",
         "ttyAMA0", "ttyS0")
# At random addresses, QEMU would translate the C library again for each new process.
KERNEL_OPTIONS = "quiet panic=-1 mitigations=off no_timer_check init_on_alloc=0 norandmaps"


class Guest:
    """A running machine, which sees the host's files and can write to its folder."""

    def __init__(self, kernel, folder, machine=X86_64, usr="", parallel_cpus=None):
        self.folder = folder
        self.is_foreign = bool(usr)
        (qemu, *options), console, port = machine[0].split(), *machine[1:]
        self.jobs = itertools.count()
        share = "local,security_model=none,multidevs=remap"
        # With a thread for each CPU, QEMU 7.2 can run code that the kernel has just patched away.
        # So such a guest boots on one CPU, and its tests must not trace the scheduler or probe the
        # kernel, which patches code that idle CPUs run.
        threads, boot_cpus = ("multi", "maxcpus=1 ") if parallel_cpus else ("single", "")
        self.process = subprocess.Popen([
            qemu, "-accel", f"tcg,thread={threads}", "-smp", str(parallel_cpus or 2),
            "-m", "2G", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot",
            "-kernel", kernel / "vmlinuz", "-initrd", kernel / "initramfs",
            "-append", f"console={console} {KERNEL_OPTIONS} "
            f'{boot_cpus}shared={folder} port={port} usr="{usr}"',
            "-serial", f"file:{folder}/console", "-chardev", "stdio,id=jobs", *options,
            "-virtfs", f"{share},mount_tag=root,path=/,readonly=on",
            "-virtfs", f"{share},mount_tag=shared,path={folder}",
        ], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        assert self.answer() == "ready"
        if parallel_cpus:
            online = self.run("""cd /sys/devices/system/cpu
                for cpu in cpu[1-9]*/online; do echo 1 >$cpu; done; cat online""", "")
            assert online.stdout == f"0-{parallel_cpus - 1}\n", online.stderr

    def answer(self):
        answered = await_readable(self.process.stdout, TIMEOUT)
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


class GuestInput:
    """A FIFO in the guest, which a sleeping process holds open until this is closed."""

    def __init__(self, guest, fifo):
        self.guest, self.fifo = guest, fifo
        self.holder = int(guest.run(
            f"mkfifo {fifo}; exec 3<>{fifo}; sleep infinity >&3 & echo $!", "").stdout)

    def write(self, text):
        self.guest.run(f"exec cat 1<>{self.fifo}", text)

    def flush(self):
        """Nothing is held back."""

    def close(self):
        if self.holder:
            self.guest.run(f"kill {self.holder}", "")
        self.holder = None


class GuestProcess:
    """What tests use of a Popen. Its outputs go to shared files, and from there into pipes."""

    def __init__(self, guest, folder, words):
        self.guest = guest
        self.job = job = guest.folder / f"process{next(guest.jobs)}"
        self.is_abandoned = False
        self.copiers = []
        self.stdin = GuestInput(guest, f"/dev/shm/{job.name}")
        for suffix in ".out", ".err", ".pid", ".status":
            job.with_suffix(suffix).touch()
        # A shell has what it starts in the background ignore SIGINT.
        guest.run(f"""cd {folder}; exec 3<{self.stdin.fifo}; {{
            setsid env --default-signal {words} <&3 3<&- >{job}.out 2>{job}.err &
            echo $! >{job}.pid; wait $!; echo $? >{job}.status
        }} &""", "")
        wait_until(lambda: self.number(".pid"))
        self.pid = self.number(".pid")
        self.stdout, self.stderr = self.follow(".out"), self.follow(".err")

    def number(self, suffix):
        text = self.job.with_suffix(suffix).read_text()
        return int(text) if text else None

    def follow(self, suffix):
        def copy():
            with contextlib.suppress(BrokenPipeError), file, open(ends[1], "wb") as pipe:
                has_ended = False
                while not has_ended:
                    time.sleep(0.02)
                    has_ended = self.is_abandoned or self.poll() is not None
                    pipe.write(file.read())
                    pipe.flush()

        file, ends = open(self.job.with_suffix(suffix), "rb"), os.pipe()
        self.copiers.append(threading.Thread(target=copy, daemon=True))
        self.copiers[-1].start()
        return open(ends[0], errors="surrogateescape")

    def poll(self):
        return self.number(".status")

    returncode = property(poll)

    def send_signal(self, number):
        if self.poll() is None:
            self.guest.run(f"kill -{int(number)} {self.pid}", "")

    def communicate(self, input=None, timeout=TIMEOUT):
        if input:
            self.stdin.write(input)
        self.stdin.close()
        with ThreadPoolExecutor() as pool:
            outputs = [pool.submit(stream.read) for stream in (self.stdout, self.stderr)]
            try:
                return [output.result(timeout) for output in outputs]
            finally:
                self.is_abandoned = True

    def close(self):
        if self.poll() is None:
            self.guest.run(f"kill -9 -{self.pid}", "")
        self.is_abandoned = True
        for stream in self.stdin, self.stdout, self.stderr:
            stream.close()
        # They read files that are deleted with the guest.
        for copier in self.copiers:
            copier.join()


class GuestWeft(Weft):
    """As on the host, but the run folder and /proc are the guest's, and no path leads to them."""

    ATTEMPTS_AT_SLEEPS = 1

    def __init__(self, path, folder, guest):
        super().__init__(path, folder, f"/dev/shm/{folder.name}")
        self.guest = guest

    def words(self, command, env):
        variables = [f"{name}={value}" for name, value in (self.environment | (env or {})).items()]
        return shlex.join(map(str, ["env", "-i", *variables, *command]))

    def spawn(self, *command, env=None):
        self.processes.append(GuestProcess(self.guest, self.folder, self.words(command, env)))
        return self.processes[-1]

    def execute(self, *command, status=0, input="", env=None):
        result = self.guest.run(f"cd {self.folder} && exec {self.words(command, env)}", input)
        assert result.returncode == status, result.stderr
        return result

    def thread_stats(self, pid):
        return self.guest.run(f"exec cat /proc/{pid}/task/*/stat", "").stdout.splitlines()

    def run(self, *arguments, **options):
        """Traces are read on the host, which is faster, if it can run this weft."""
        reads = arguments[0] == "report" or arguments[0] == "view" and "--json" in arguments
        if self.guest.is_foreign or not reads:
            return super().run(*arguments, **options)
        with contextlib.closing(Weft(self.path, self.folder, self.rundir)) as on_host:
            return on_host.run(*arguments, **options)

    def end_processes(self):
        for process in self.processes:
            process.close()

    def close(self):
        self.end_processes()
        self.guest.run(f"rm -rf {self.rundir}", "")
