"""Each folder uses only what its row in docs/architecture.md allows."""

import re
import subprocess
from pathlib import Path

import pytest

from conftest import ROOT

ROWS = {Path(folder).name: (ROOT / folder, set(uses.replace(",", " ").split()))
        for folder, uses in re.findall(r"^\| `(\S+)/` \|.*\|(.*)\|$",
                                       (ROOT / "docs/architecture.md").read_text(), re.MULTILINE)}


def includes(path):
    names = re.findall(r'^#\s*include ["<](\S+/\S+)[">]', path.read_text(), re.MULTILINE)
    found = [(top / name).resolve() for name in names for top in (ROOT / "src", ROOT, path.parent)]
    return {file for file in found if file.is_file()}


def test_every_folder_has_a_row_and_uses_only_earlier_ones():
    assert {path for path, _ in ROWS.values()} == {
        ROOT / "compat", *filter(Path.is_dir, (ROOT / "src").iterdir())}
    for index, (_, uses) in enumerate(ROWS.values()):
        assert uses <= {*[*ROWS][:index]}


@pytest.mark.parametrize("name", ROWS)
def test_includes(name):
    folder, uses = ROWS[name]
    assert [(path.name, header) for path in folder.glob("*.[ch]") for header in includes(path)
            if header.parent.name not in {name, *uses}] == []


def test_what_runs_in_applications_reaches_nothing_of_base():
    reached, fresh = set(), {*(ROOT / "src/lib").iterdir(), *(ROOT / "compat").glob("*.[ch]")}
    while fresh:
        reached |= fresh
        fresh = set().union(*map(includes, fresh)) - reached
    assert {path.parent.name for path in reached} == {"lib", "compat", "shm", "event", "expr"}


def test_calls(pytestconfig):
    """A header of one folder must not open a way into another for its users."""
    build = Path(pytestconfig.getoption("--build")) / "src"
    objects = [*build.glob("libweft-core.a.p/*.o"), *build.glob("weft.p/*.o")]
    listing = subprocess.check_output(["nm", "-A", "-g", *objects], text=True)
    symbols = re.findall(r"/([a-z]+)_\w+\.c\.o:\w* +(\w) (\w+)$", listing, re.MULTILINE)
    homes = {symbol: folder for folder, kind, symbol in symbols if kind != "U"}
    assert len(homes) > 500
    assert {(folder, symbol) for folder, _, symbol in symbols
            if homes.get(symbol, folder) not in {folder, *ROWS[folder][1]}} == set()
