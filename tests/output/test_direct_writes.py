"""Large batches of packets go straight to the disk, and long metadata is appended to."""

import re

import pytest

from harness import wait_until
from packets import packets_of, streams_of

pytestmark = pytest.mark.threads
TICKS = 45000


def burst(weft, program, *options, before=()):
    puppet = weft.puppet(*before, weft.path, "record", *options, "--", program("puppet"))
    puppet("pin 0")
    for _ in range(3):
        puppet(f"tick {TICKS}")
    puppet.end()


def read_ticks(weft):
    """Babeltrace's own output is quicker than its API."""
    return [*map(int, re.findall(r"n = (\d+)", weft.execute("babeltrace2", "trace").stdout))]


def packets_in(trace):
    return [packet for stream in streams_of(trace) for packet in packets_of(stream)]


# LeakSanitizer needs ptrace for itself.
@pytest.mark.slow
def test_large_batches_bypass_the_page_cache(weft, program):
    burst(weft, program, "-o", "trace", "--block", "--buffer-size", "2M",
          before=["strace", "-f", "-o", "calls", "-e", "fcntl,pwritev"])
    assert read_ticks(weft) == [*range(3 * TICKS)]
    calls = (weft.folder / "calls").read_text()
    assert "O_DIRECT" in calls
    assert sum(map(int, re.findall(r"pwritev.* = (\d+)$", calls, re.MULTILINE))) > 21 * TICKS
    padded = [packet for packet in packets_in(weft.folder / "trace") if packet.padding]
    assert padded and all(packet.end % 4096 == 0 for packet in padded)


@pytest.mark.root
def test_a_file_system_without_direct_writes_gets_the_same_trace(weft, program):
    (weft.folder / "ram").mkdir()
    script = 'mount -t ramfs ramfs ram && "$@" && cp -r ram/trace trace'
    burst(weft, program, "-o", "ram/trace", "--block", "--buffer-size", "2M",
          before=["unshare", "-m", "sh", "-c", script, "sh"])
    assert read_ticks(weft) == [*range(3 * TICKS)]


@pytest.mark.root
def test_a_padded_packet_still_says_why_events_were_lost_and_in_which_namespace(weft, program):
    puppet = weft.puppet("unshare", "-pf", program("puppet"))
    recorder = weft.start("--buffer-size", "1M", "-p", puppet.process.pid)
    puppet("pin 0")
    recorder.pause()
    puppet(f"tick {TICKS}")
    recorder.resume()
    trace = recorder.stop()
    assert any(packet.padding for packet in packets_in(trace.path))
    assert weft.losses(trace.path) == {"buffer_full": TICKS - len(trace.all)}
    assert {line["thread"] for line in weft.json("view", "-e", "test:*", trace.path)
            if line["name"] == "test:tick"} == {"puppet"}


def test_long_metadata_is_appended_to_and_is_whole_at_each_page(weft, program):
    recorder = weft.start("-a", "--buffer-size", "1M")

    def declare(count, length):
        weft.execute(program("many_types"), count, length)
        wait_until(lambda: metadata.read_text().count(f"n{0:0{length}};") == count)

    [metadata] = recorder.path.rglob("metadata")
    declare(300, 200)
    with open(metadata) as first:
        appended_at = len(first.read())
        declare(100, 100)
        assert "many:e99" in first.read()
    text = metadata.read_text()
    pages = range(appended_at - appended_at % 4096 + 4096, len(text), 4096)
    assert len(pages) > 3 and all(text[:end].rstrip().endswith("\n};") for end in pages)
    assert len(recorder.stop().all) == 400
