"""Each fuzz target takes its seeds, and every input that once broke it. ./dev fuzz finds more."""

import re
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
