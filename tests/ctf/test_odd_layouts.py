"""Metadata and sidecar files that are not as weft writes them."""

import re
import shutil

import pytest

from ctf_forgery import write_trace


@pytest.mark.parametrize("metadata", [
    "env { weft_format = 99; }; env { domain = ust; };",
    "clock { name = stopped; freq = 0; }; env { weft_format = 99; };",
], ids=["in an earlier environment", "after another fault"])
def test_a_newer_format_is_named_wherever_it_is_stated(weft, metadata):
    assert "upgrade weft" in weft.run("view", write_trace(weft, metadata), status=1).stderr


def test_an_account_inside_a_traces_own_directory_gives_its_times(weft, program):
    recording = weft.record("--", program("fields")).path
    trace = next(recording.rglob("metadata")).parent
    account = recording / "weft/losses"
    begin = int(re.search(r"^begin (\d+)", account.read_text(), re.M)[1])
    account.write_text(re.sub(r"(?m)^end \d+", f"end {begin + 1000 * 10**9}", account.read_text()))
    above = weft.run("report", trace).stdout

    shutil.move(recording / "weft", trace)
    assert weft.run("report", trace).stdout == above
    shutil.rmtree(trace / "weft")
    assert weft.run("report", trace).stdout != above
