"""Each fuzz target takes its seeds, and every input that once broke it. ./dev fuzz finds more."""

import re
import struct
from pathlib import Path

import pytest

from fuzz.seeds import ROOT, TARGETS, write_seeds

FOLDER = ROOT / "tests/fuzz"


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_findings(sessions, request, name):
    build = Path(request.config.getoption("--build")).resolve()
    seeds = write_seeds(name, sessions, build, sessions.folder / "seeds")
    findings = sorted(FOLDER.glob(f"findings/{name}/*"))
    lines = sessions.execute(build / "tests/fuzz" / name, *seeds, *findings,
                             env={"TMPDIR": str(sessions.folder)}).stdout.splitlines()
    # A seed that is refused would leave the fuzzer at the parser's door.
    assert lines[:len(seeds)] == [f"used {seed}" for seed in seeds]
    assert len(lines) == len(seeds) + len(findings)


def test_no_target_and_no_finding_is_left_out():
    defined = {source.stem for source in FOLDER.glob("*.c")
               if re.search(r"^void fuzz\(", source.read_text(), re.MULTILINE)}
    assert defined == set(TARGETS) >= {folder.name for folder in FOLDER.glob("findings/*")}


@pytest.mark.parametrize("place", ["segments", "sections"])
def test_notes_that_overlap_are_refused(weft, place):
    """Each was read into memory of its own, so a file of 220 KiB could take 800 MiB."""
    count, size = 100, 4000
    if place == "segments":
        tables, entry = (64, 0, 0, 64, 56, count, 64, 0), struct.pack("<II24xQ8xQ", 4, 4, size, 4)
    else:
        tables, entry = (0, 64, 0, 64, 56, 0, 64, count), struct.pack("<4xI24xQ8xQ8x", 7, size, 4)
    (weft.folder / "program").write_bytes(
        struct.pack("<16sHHI8xQQI5H2x", b"\x7fELF\2\1\1", 3, 62, 1, *tables) + count * entry)
    assert "damaged" in weft.run("events", "program", status=1).stderr
