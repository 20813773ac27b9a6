"""The source has the directories and the layers that docs/architecture.md describes."""

import graphlib
import json
import re
import subprocess
from pathlib import Path

import pytest

from conftest import ROOT

SOURCE = ROOT / "src"
PAGE = (ROOT / "docs/architecture.md").read_text()


def locate(name):
    return (ROOT if name.startswith(("compat/", "include/", "tests/")) else SOURCE) / name


def read_layers():
    """Maps each directory to those that it may use."""
    layers = {}
    for section in PAGE.split("## Where things are")[1].split("\n## ")[0].split("\n### ")[1:]:
        text = section.split("|")[0]
        named = [locate(name) for name in re.findall(r"`(\w+/)`", text)]
        allowed = {earlier for earlier in layers if "all the directories above" in text
                   or any(map(earlier.is_relative_to, named))}
        for name in re.findall(r"^\| `(\S+/)` \|", section, re.MULTILINE):
            allowed.add(locate(name))
            layers[locate(name)] = set(allowed)
    return layers


LAYERS = read_layers()


def includes(path):
    names = re.findall(r'^#\s*include ["<](\S+/\S+)[">]', path.read_text(), re.MULTILINE)
    found = [(top / name).resolve() for name in names for top in (SOURCE, ROOT, path.parent)]
    return {file for file in found if file.is_file()}


@pytest.fixture(scope="module")
def calls(pytestconfig):
    """Maps each source file of libweft and of the command to the files whose symbols it uses."""
    build = Path(pytestconfig.getoption("--build"))
    files = {str(build / entry["output"]): (build / entry["file"]).resolve()
             for entry in json.loads((build / "compile_commands.json").read_text())
             if entry["output"].startswith("src/")}
    listing = subprocess.check_output(["nm", "-A", "-g", *files], text=True)
    symbols = re.findall(r"^(\S+):\w* +(\w) (\w+)$", listing, re.MULTILINE)
    homes = {symbol: files[path] for path, kind, symbol in symbols if kind != "U"}
    assert len(homes) > 500
    used = {file: set() for file in files.values()}
    for path, kind, symbol in symbols:
        if kind == "U" and symbol in homes:
            used[files[path]].add(homes[symbol])
    return used


def test_every_directory_has_a_row():
    assert set(LAYERS) == {ROOT / "compat", *(path.parent for path in SOURCE.rglob("*.[ch]"))}


@pytest.mark.parametrize("directory", LAYERS, ids=lambda path: str(path.relative_to(ROOT)))
def test_includes(directory):
    assert [(path.name, header) for path in directory.glob("*.[ch]") for header in includes(path)
            if header.parent not in LAYERS[directory]] == []


def test_what_runs_in_applications_reaches_nothing_of_base():
    reached, fresh = set(), {*SOURCE.glob("runtime/*/*.[ch]"), *ROOT.glob("compat/*.[ch]")}
    while fresh:
        reached |= fresh
        fresh = set().union(*map(includes, fresh)) - reached
    assert {path.parent for path in reached} == {ROOT / "compat", *SOURCE.glob("runtime/*")}


def test_calls(calls):
    """A header of one directory must not open a way into another for its users."""
    assert [(caller, callee) for caller, callees in calls.items() for callee in callees
            if callee.parent not in LAYERS[caller.parent]] == []


def test_no_files_call_each_other(calls):
    assert len([*graphlib.TopologicalSorter(calls).static_order()]) == len(calls)


@pytest.mark.parametrize("page", ["docs/architecture.md", "CONTRIBUTING.md"])
def test_the_files_and_functions_that_a_page_names_exist(page):
    text = (ROOT / page).read_text()
    sources = [*SOURCE.rglob("*.[ch]"), *ROOT.glob("compat/*.[ch]"), *ROOT.glob("include/*.h")]
    names = {path.name for path in sources}
    files = set(re.findall(r"(?<![\w/])[a-z_/]+\.(?:[ch]|py)\b", text))
    assert len(files) > 5
    assert [name for name in files if name not in names and not locate(name).exists()
            and not (ROOT / name).exists()] == []
    words = set().union(*(re.findall(r"\w+(?=\()", path.read_text()) for path in sources))
    assert set(re.findall(r"`(\w+)\(\)`", text)) - words == set()
