"""Profiles with very many distinct stacks."""

import random
import re
import struct
from pathlib import Path

from ctf_forgery import write_trace


def trace_of_stacks(weft, stacks):
    """Each stack has its innermost address first. All have the same depth."""
    depth = len(stacks[0])
    metadata = f"""
        stream {{ event.context := struct {{ u64 callstack_user[{depth}]; }}; }};
        event {{ name = "sample"; }};
    """
    return write_trace(weft, metadata, b"".join(struct.pack(f"<{depth}Q", *s) for s in stacks))


def test_frames_with_any_number_of_callees_are_merged_and_sorted(weft):
    stacks = [(0x1000 + callee, 0x100 + width) for width in [*range(1, 20), 3000]
              for callee in range(width)] * 2
    random.Random(1).shuffle(stacks)
    lines = weft.run("export", "--to", "folded", trace_of_stacks(weft, stacks)).stdout.splitlines()
    assert lines == sorted(f"[unknown];{outer:#x};{inner:#x} 2" for inner, outer in set(stacks))


def test_folded_stacks_are_not_all_held_in_memory(weft):
    outer = [0x7654321076543210] * 199
    trace = trace_of_stacks(weft, [(0x1000 + n, *outer) for n in range(20000)])
    export = weft.spawn(weft.path, "export", "--to", "folded", trace)
    size = 20000 * len(export.stdout.readline())
    status = Path(f"/proc/{export.pid}/status").read_text()
    assert 1024 * int(re.search(r"RssAnon:\s*(\d+)", status)[1]) < size * 0.75
    assert sum(1 for _ in export.stdout) == 19999
