"""The tests use an installed weft, in folders that other users can reach."""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from harness import NO_RSEQ, Weft

ROOT = Path(__file__).resolve().parent.parent
WARNINGS = ["-Wall", "-Wextra", "-Wshadow", "-Werror"]


def open_folder(parent=None):
    folder = Path(tempfile.mkdtemp(prefix="weft-test-", dir=parent))
    folder.chmod(0o1777)
    return folder


def pytest_addoption(parser):
    parser.addoption("--build", default=ROOT / "build", help="the Meson build to test")


def pytest_configure(config):
    config.addinivalue_line("markers", "root: needs root")
    os.umask(0o022)
    if hasattr(config, "workerinput"):
        return
    stage = open_folder()
    config.add_cleanup(lambda: shutil.rmtree(stage))
    os.environ["WEFT_TEST_STAGE"] = str(stage)
    subprocess.run(
        ["meson", "install", "--quiet", "--no-rebuild", "-C", config.getoption("--build"),
         "--destdir", stage], check=True,
    )


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("needs root")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    report = (yield).get_result()
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"CI may skip nothing: {report.longrepr}"


@pytest.fixture(scope="session")
def prefix():
    return Path(os.environ["WEFT_TEST_STAGE"]) / "usr/local"


@pytest.fixture(scope="session")
def pkg_config(prefix):
    def ask(*options):
        return subprocess.run(
            ["pkg-config", "--define-prefix", *options, "weft"], check=True, text=True,
            capture_output=True, env={**os.environ, "PKG_CONFIG_PATH": prefix / "lib/pkgconfig"},
        ).stdout.split()

    return ask


@pytest.fixture(scope="session")
def program(prefix, pkg_config):
    """Builds a program of tests/programs, once for each set of flags."""

    def build(name, *flags, compiler="gcc", link="shared"):
        source = next((ROOT / "tests/programs").glob(f"{name}.c*"))
        libraries = {"shared": pkg_config("--libs"), "static": [prefix / "lib/libweft.a"],
                     "none": []}[link]
        language = ["-std=c++17", "-x", "c++"] if "++" in compiler else ["-std=c11"]
        command = [compiler, "-O2", "-g", "-D_GNU_SOURCE", *WARNINGS, *pkg_config("--cflags"),
                   *flags, *language, source, "-x", "none", *libraries]
        folder = prefix / "programs" / hashlib.sha1(str(command).encode()).hexdigest()[:12]
        folder.mkdir(parents=True, exist_ok=True)
        with open(folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (folder / name).exists():
                subprocess.run([*command, "-o", folder / name], check=True)
        return folder / name

    return build


@pytest.fixture
def weft(prefix):
    tool = Weft(prefix / "bin/weft", open_folder(), open_folder("/dev/shm"))
    yield tool
    tool.close()
    shutil.rmtree(tool.folder)
    shutil.rmtree(tool.rundir)


@pytest.fixture(params=["rseq", "locked"])
def either_ring(request, weft):
    """Runs a test on the per-CPU rings, and again on their fallback."""
    if request.param == "locked":
        weft.environment.update(NO_RSEQ)
    return request.param


@pytest.fixture
def small_disk(weft):
    """Mounts a tmpfs that only commands behind the prefix which it gives can see."""

    def mount(path, size):
        script = f'mount -t tmpfs -o size={size} tmpfs "$0" && echo && exec cat'
        holder = weft.spawn("unshare", "--mount", "sh", "-c", script, path)
        assert holder.stdout.readline() == "\n"
        return ["nsenter", "--mount", "-t", holder.pid], Path(f"/proc/{holder.pid}/root{path}")

    return mount
