"""libweft builds with musl, and the ordinary weft records the programs that link it."""

import os
import platform
import shutil
import subprocess

import pytest

from conftest import ROOT, WARNINGS
from harness import open_folder
from record.test_loss import steps_by_writer

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("musl")]


@pytest.fixture(scope="module")
def musl_build():
    if not shutil.which("musl-gcc"):
        pytest.skip("needs musl-tools")
    folder = open_folder()
    # Debian's musl-gcc sees no headers of the kernel's. It gets those, and none of glibc's.
    headers = folder / "kernel"
    headers.mkdir()
    for name in "linux", "asm-generic", f"{platform.machine()}-linux-gnu/asm":
        (headers / os.path.basename(name)).symlink_to(f"/usr/include/{name}")
    subprocess.run(["meson", "setup", folder, ROOT, "--werror", "-Dtool=false"], check=True,
                   env={**os.environ, "CC": "musl-gcc", "CFLAGS": f"-idirafter {headers}"})
    subprocess.run(["ninja", "-C", folder], check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module", params=["shared", "static"])
def on_musl(request, musl_build):
    libraries = musl_build / "src"
    link = {"shared": [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-lweft"],
            "static": ["-static", libraries / "libweft.a"]}[request.param]

    def build(name):
        path = musl_build / f"{name}-{request.param}"
        subprocess.run(["musl-gcc", "-O2", "-D_GNU_SOURCE", *WARNINGS, f"-I{ROOT}/include",
                        ROOT / f"tests/programs/{name}.c", *link, "-o", path], check=True)
        assert b"GLIBC_" not in path.read_bytes()
        return path

    return build


def test_threads(weft, on_musl):
    trace = weft.record("--block", "--", on_musl("stress"), "everything", 8, 200)
    assert steps_by_writer(trace) == {writer: list(range(200)) for writer in range(8)}
    assert (len(trace.all), trace.lost) == (8 * 203, 0)


def test_constructors_forks_and_death(weft, on_musl):
    path = on_musl("lifecycle")
    trace = weft.record("--", path, "daemon")
    started, main, ended = trace.events("life:stage")
    assert trace.ticks(main["pid"]) == list(range(100)) and started.pid != main.pid == ended.pid
    assert weft.record("--", path, "kill", status=137).ticks() == list(range(100))
