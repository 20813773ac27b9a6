"""What each release wrote, and what was written for it, works with this version.

If one of these fails, mend the code: the folders of tests/released never change.
"""

import shutil

import pytest

import releases
from harness import Trace
from releases import RELEASED, kept


def each(pattern, marks=lambda path: ()):
    paths = sorted(RELEASED.glob(pattern))
    assert paths, pattern
    return [pytest.param(path, id=str(path.relative_to(RELEASED)), marks=marks(path))
            for path in paths]


def changes(old, new, place=""):
    """Where the new differs, other than by having more keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key in new:
                yield from changes(old[key], new[key], f"{place}.{key}")
            else:
                yield f"{place}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new)):
            yield from changes(*pair, f"{place}[{index}]")
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield f"{place} was {old!r}, and is {new!r}"


def assert_as_before(folder, answers):
    expected = kept(folder)
    assert expected
    assert [*changes(expected, answers)] == []


@pytest.mark.parametrize("new, count", [
    ({"a": [{"b": 1}]}, 0),
    ({"a": [{"b": 1, "c": 2}], "d": 3}, 0),
    ({"a": [{"b": 2}]}, 1),
    ({"a": [{"b": True}]}, 1),
    ({"a": [{}]}, 1),
    ({"a": []}, 1),
    ({"a": [{"b": 1}, {"b": 1}]}, 1),
])
def test_keys_may_be_added_and_nothing_else(new, count):
    assert len([*changes({"a": [{"b": 1}]}, new)]) == count


@pytest.mark.parametrize("release", each("*"))
def test_released_symbol_versions_neither_lose_nor_gain(weft, prefix, release):
    """With a gain, the loader would accept an old library for a program that needs the new."""
    soname, *symbols = (release / "symbols.txt").read_text().split()
    versions = {symbol.split("@")[1] for symbol in symbols}
    library = prefix / "lib/libweft.so"
    assert releases.soname(weft, library) == soname
    assert [symbol for symbol in releases.exported(weft, library)
            if symbol.split("@")[1] in versions] == symbols


@pytest.mark.parametrize("release", each("*"))
def test_commands_and_options_remain(weft, release):
    before = set((release / "options.txt").read_text().splitlines())
    assert "record --event=" in before
    assert before - set(releases.options(weft)) == set()


@pytest.mark.parametrize("compiler, link", [("gcc", "shared"), ("clang", "static")])
@pytest.mark.parametrize("header", ["its own", "this version's"])
@pytest.mark.parametrize("release", each("*"))
def test_program_emits_the_same(weft, prefix, pkg_config, release, header, compiler, link):
    headers = prefix / "include"
    if header == "its own":
        headers = weft.folder
        shutil.copy(release / "weft.h", headers)
    libraries = pkg_config("--libs") if link == "shared" else [prefix / "lib/libweft.a"]
    releases.build(weft, release, headers, *libraries, compiler=compiler)
    assert_as_before(release / "expected/program", releases.run_program(weft))


@pytest.mark.parametrize("trace", each("*/traces/*"))
def test_trace_reads_the_same(weft, trace):
    copy = shutil.copytree(trace, weft.folder / "traces" / trace.name)
    answers = releases.read_trace(weft, trace.name)
    assert_as_before(trace.parents[1] / "expected/traces" / trace.name, answers)
    # Babeltrace vouches for the expected output.
    names = [event["name"] for event in answers["view"] if event["name"] != "weft:lost"]
    assert names and sorted(names) == sorted(Trace(copy).names())
    for form in "perfetto", "csv":
        weft.run("export", "--to", form, "-o", form, copy)


@pytest.mark.parametrize("file", each(
    "*/sessions/*", lambda file: [pytest.mark.root] if file.stem == "kernel" else []))
def test_saved_session_loads_and_records_the_same(sessions, prefix, pkg_config, file):
    release = file.parents[1]
    releases.build(sessions, release, prefix / "include", *pkg_config("--libs"))
    assert_as_before(release / "expected/sessions" / file.stem,
                     releases.load_session(sessions, file))
