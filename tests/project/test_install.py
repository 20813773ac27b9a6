"""Programs that are built outside the checkout, against an installation that has been moved."""

import shutil
import signal

import pytest

from conftest import ROOT


@pytest.fixture
def examples(weft):
    return shutil.copytree(ROOT / "examples", weft.folder / "examples")


@pytest.fixture
def version(pkg_config):
    return pkg_config("--modversion")[0]


def needs_libweft(weft, program):
    return "[libweft.so.1]" in weft.execute("readelf", "-d", program).stdout


def test_pkg_config_builds_an_example(weft, examples, pkg_config):
    weft.execute("cc", examples / "shop.c", *pkg_config("--cflags", "--libs"), "-pthread")
    assert len(weft.record("--", "./a.out").events("shop:order")) == 6


def test_cmake_builds_the_examples_with_either_library(weft, examples, prefix):
    weft.execute("cmake", "-S", examples, "-B", "out", f"-DWeft_ROOT={prefix}")
    weft.execute("cmake", "--build", "out")
    assert needs_libweft(weft, "out/shop") and not needs_libweft(weft, "out/crash")
    assert len(weft.record("--", "out/shop").events("shop:order")) == 6
    trace = weft.record("-e", "queue:retry", "--", "out/crash", status=128 + signal.SIGABRT)
    assert trace.values("queue:retry", "id") == [73519]


def ask_cmake(weft, script, *options):
    (weft.folder / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.19)\nproject(asking NONE)\n{script}")
    return weft.execute("cmake", "-S", ".", "-B", "out", *options).stderr.splitlines()


def test_cmake_takes_this_version_for_any_earlier_one(weft, prefix, version):
    found = {"": 1, "0.0.1": 1, f"{version} EXACT": 1, f"0.0.1...{version}": 1, "0.0.1...<99": 1,
             "99": 0, "0.0.1 EXACT": 0, f"0.0.1...<{version}": 0, "0.0.1...0.0.2": 0}
    script = "".join(
        f"find_package(Weft {wanted} QUIET NO_DEFAULT_PATH PATHS {prefix})\n"
        'message("${Weft_FOUND}")\n' for wanted in found)
    assert dict(zip(found, map(int, ask_cmake(weft, script)))) == found


def test_cmake_finds_the_header_through_a_link_such_as_lib(weft, prefix):
    (weft.folder / "lib").symlink_to(prefix / "lib")
    script = """
        find_package(Weft REQUIRED)
        get_target_property(folder Weft::weft INTERFACE_INCLUDE_DIRECTORIES)
        message("${folder}")
    """
    assert ask_cmake(weft, script, f"-DWeft_DIR={weft.folder}/lib/cmake/Weft") == [
        str(prefix.resolve() / "include")]


def test_every_place_has_the_same_version(weft, version):
    assert weft.run("--version").stdout == f"weft {version}\n"
    assert (ROOT / "debian/changelog").read_text().startswith(f"weft ({version}) ")
