"""Runs the C unit tests, so that one command counts them all."""

import subprocess
from pathlib import Path

import pytest

from conftest import ROOT


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests/unit").glob("*.c")))
def test_unit(request, name):
    subprocess.run([Path(request.config.getoption("--build")) / "tests" / name], check=True)
