"""Follows the manual as a reader would: each page in a new folder, and its blocks in order.

A block is commands (`sh`, `console`), or a file that they use (`c`, `text`). A command must exit
with 0, or with what an `echo $?` after it shows. If output is shown, the real one must have its
shape. One that ends in `&` must show a line, which is waited for. Under root, the commands without
`sudo` run as an ordinary user.
"""

import os
import re
import shutil
import signal
import socket
import subprocess

import pytest

from conftest import machine
from harness import ALICE, TIMEOUT, Weft, open_folder, wait_until
from manual import PAGES, ROOT, Block, anchors, blocks, differences, links

REFERENCE = "docs/reference/README.md"
LIVE_PORT = "5344"
DIAGRAM = re.compile("[►├]")

# By page and first line, with the reason.
NOT_RUN = {
    ("README.md", "./dev demo"): "installs packages, and rebuilds the build that is under test",
    ("README.md", "sudo meson install -C build"): "writes to /usr/local; conftest.py stages it",
    ("CONTRIBUTING.md", "./dev test --fast -k plugin"): "rebuilds the build that is under test",
    ("CONTRIBUTING.md", "./dev test --fast tests/record/test_loss.py"): "does so too",
    ("docs/trace-format.md", "DIR/ust/uid/UID/64-bit/metadata a CTF trace for each user"):
        "is a list of files",
}

# Kprobes, and whatever touches processes that the test did not start.
BEYOND_ITS_OWN = re.compile(
    r"sudo .*(kprobe:|kretprobe:|--probes| -a\b|--all|--cgroup|weft (create|load)|probe:lib)",
    re.DOTALL,
)


def key(page, text):
    return page, " ".join(text.split("\n")[0].split())


def commands(page, block):
    return [command for command in block.commands() if key(page, command.text) not in NOT_RUN]


def needs_guest(block):
    return any(BEYOND_ITS_OWN.match(command.text) for command in block.commands())


def host_pages():
    for page in PAGES:
        texts = [command.text for block in blocks(page) if not needs_guest(block)
                 for command in commands(page, block)]
        if texts:
            marks = [pytest.mark.root] if any(text.startswith("sudo ") for text in texts) else []
            yield pytest.param(page, marks=marks)


class Reader:
    """Types commands into a shell."""

    def __init__(self, weft, prefix, pkg_config_path):
        self.weft = weft
        self.user = ALICE if os.geteuid() == 0 else None
        self.job = None
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = str(probe.getsockname()[1])
        weft.environment.update(
            PATH=f"{prefix}/bin:{weft.environment['PATH']}", HOME=str(weft.folder),
            PKG_CONFIG_PATH=str(pkg_config_path), WEFT_LIVE_ADDRESS=self.port,
        )
        shutil.copytree(ROOT / "examples", weft.folder / "examples")

    def follow(self, page, in_guest=False):
        for block in blocks(page):
            if block.file_name():
                (self.weft.folder / block.file_name()).write_text(block.text)
            elif needs_guest(block) == in_guest:
                for command in commands(page, block):
                    status, output = (self.run_in_guest if in_guest else self.run)(command)
                    context = f"{page}: {command.text}\n{output}"
                    assert status == command.status, context
                    if command.output:
                        assert differences(command.output, output.splitlines()) == [], context
        assert not self.job, f"{page} leaves a program running"

    def run_in_guest(self, command):
        script = command.text.removeprefix("sudo ")
        result = self.weft.execute("bash", "-o", "pipefail", "-c", f"exec 2>&1; {script}",
                                   status=command.status)
        return result.returncode, result.stdout

    def run(self, command):
        script = command.text.replace(f":{LIVE_PORT}/", f":{self.port}/")
        if "$!" in script:
            assert self.job.poll() is None
            script = script.replace("$!", str(self.job.pid))
        if script.endswith("&"):
            return self.start(script.removesuffix("&"))
        process = self.spawn(script, subprocess.PIPE)
        output, _ = process.communicate(timeout=TIMEOUT)
        if command.text == "kill $!":
            assert self.job.wait(TIMEOUT) == -signal.SIGTERM
            self.job = None
        status = process.returncode if process.returncode >= 0 else 128 - process.returncode
        return 0 if "| head" in script and status == 128 + signal.SIGPIPE else status, output

    def start(self, script):
        log = self.weft.folder / "job.log"
        with open(log, "w") as file:
            self.job = self.spawn(f"exec {script}", file)
        wait_until(lambda: log.read_text().endswith("\n"), f"a line from {script}")
        return self.job.poll() or 0, log.read_text()

    def spawn(self, script, output):
        who = {"user": self.user}
        if script.startswith("sudo "):
            who = {"env": {"SUDO_UID": str(self.user), "SUDO_GID": str(self.user)}}
        return self.weft.spawn("bash", "-o", "pipefail", "-c", script.removeprefix("sudo "),
                               stdout=output, stderr=subprocess.STDOUT, **who)


@pytest.fixture(scope="module")
def installed(prefix):
    """A folder with a weft.pc for the stage, and the programs that the reference begins with."""
    folder = open_folder()
    builder = Weft(prefix / "bin/weft", folder, folder)
    staged = (prefix / "lib/pkgconfig/weft.pc").read_text()
    (folder / "weft.pc").write_text(re.sub(r"(?m)^prefix=.*", f"prefix={prefix}", staged))
    try:
        Reader(builder, prefix, folder).follow(REFERENCE)
        yield folder
    finally:
        builder.close()
        shutil.rmtree(folder)


def copy_programs(installed, weft):
    for path in installed.iterdir():
        if path.is_file() and os.access(path, os.X_OK):
            shutil.copy(path, weft.folder)


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in host_pages() if page.values != (REFERENCE,)])
def test_commands_do_what_the_page_shows(sessions, prefix, installed, page):
    if page.startswith("docs/reference/"):
        copy_programs(installed, sessions)
    Reader(sessions, prefix, installed).follow(page)


@pytest.mark.parametrize("guest", [machine("6.1")], indirect=True)
def test_commands_for_a_whole_machine_do_too(guest, prefix, installed):
    copy_programs(installed, guest)
    reader = Reader(guest, prefix, installed)
    for page in PAGES:
        reader.follow(page, in_guest=True)


def test_every_block_is_run_or_listed():
    met = set()
    for page in PAGES:
        later = []
        for block in reversed(blocks(page)):
            if block.file_name():
                assert any(block.file_name() in command.text.split() for command in later), \
                    f"no command of {page} uses {block.file_name()}"
            elif not block.commands() and not DIAGRAM.search(block.text):
                assert key(page, block.text) in NOT_RUN, "this block is neither run nor listed"
            later += commands(page, block)
            met |= {key(page, part.text) for part in [block, *block.commands()]}
    assert NOT_RUN.keys() - met == set()


def test_links_and_anchors_resolve():
    broken, reached = [], {ROOT / "README.md"}
    for page in PAGES:
        for link in links(ROOT / page):
            if "://" in link:
                continue
            name, _, anchor = link.partition("#")
            target = ((ROOT / page).parent / name).resolve() if name else ROOT / page
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page}: {link}")
            reached |= {target} - {ROOT / page}
    assert broken == []
    assert [page for page in PAGES if ROOT / page not in reached] == []


def test_a_block_is_split_into_commands():
    text = "$ a \\\n  b  # why\none\n$ echo $?\n3\n$ c 'd\n  e'\n"
    found = [tuple(vars(command).values()) for command in Block("console", text).commands()]
    assert found == [("a \\\n  b", ["one"], 3), ("c 'd\n  e'", [], 0)]


@pytest.mark.parametrize("shown, real, count", [
    (["a=1 took 2.5 ms at 0x1f"], ["a=1,024  took 70 us at 0xabc"], 0),
    (["a=1"], ["b=1"], 2),
    (["a=1"], ["a=1", "a warning"], 1),
    (["a=1", "..."], ["a=1", "a warning"], 0),
    (["a=1", "..."], ["a warning"], 1),
    (["a ... z"], ["a b c z"], 0),
    (["a ... z"], ["a b c"], 2),
])
def test_only_numbers_and_what_is_left_out_may_differ(shown, real, count):
    assert len(differences(shown, real)) == count
