"""Public CTF 1.8 traces, which `weft view` must read just as Babeltrace does.

WEFT_CTF_SAMPLES names a directory whose `ctf-1` holds Babeltrace's valid test traces.
"""

import os
from pathlib import Path

import pytest

from ctf_oracle import check_against_babeltrace

SAMPLES = os.environ.get("WEFT_CTF_SAMPLES")
pytestmark = pytest.mark.skipif(not SAMPLES, reason="WEFT_CTF_SAMPLES is not set")

# Babeltrace 2.0 or 2.1.1 fails on these, so their times and fields are spelled out.
BEYOND_BABELTRACE = {
    "def-clk-freq": [(10, {"value": 42}), (20, {"value": 42})],
    "meta-ctx-sequence": [],
    "meta-trailing-byte": [(257960490358932, {"procname": "sample-ust"}),
                           (257971894873186, {"procname": "sample-ust"})],
}


def sample_names():
    return sorted(path.name for path in Path(SAMPLES, "ctf-1").iterdir()) if SAMPLES else ["none"]


@pytest.mark.parametrize("name", sample_names())
def test_a_sample_reads_as_in_babeltrace(weft, name):
    path = Path(SAMPLES, "ctf-1", name)
    if name in BEYOND_BABELTRACE:
        assert [(line["time_ns"], line["fields"]) for line in weft.json("view", path)] == (
            BEYOND_BABELTRACE[name])
        return
    # Babeltrace cannot merge traces whose clocks are unrelated, so each is compared alone.
    traces = [metadata.parent for metadata in path.rglob("metadata")]
    assert traces
    for trace in traces:
        check_against_babeltrace(weft, trace)
