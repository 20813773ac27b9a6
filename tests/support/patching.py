"""What the tests of patched commands share."""

import platform
import re

import pytest

# This never falls back to the kernel's probes, so it touches no other process.
BY_PATCH = ("--probe-by", "patch")
only_x86_64 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


def patched_count(stderr):
    found = re.search(r"([\d,]+) probes? patched into the code", stderr)
    return int(found[1].replace(",", "")) if found else 0


def own_cache(weft):
    """Gives the test a plan cache of its own, and returns the directory that the plans go to."""
    weft.environment["XDG_CACHE_HOME"] = str(weft.folder / "cache")
    (weft.folder / "cache").mkdir()
    return weft.folder / "cache/weft"
