"""Times that are in UTC do not depend on the time zone."""

import csv
import datetime
import struct
import time

import pytest

from ctf_forgery import write_trace


@pytest.fixture
def leaping_zone(weft):
    """Returns the environment of a zone that counts leap seconds, as right/UTC does.

    It has a thousand of them, so that no delay in a test can hide the difference.
    """
    leaps = b"".join(struct.pack(">ii", 10**8 + 10**6 * n, n) for n in range(1, 1001))
    path = weft.folder / "zone"
    path.write_bytes(b"TZif" + struct.pack(">16x6i", 0, 0, 1000, 0, 1, 4) +
                     struct.pack(">iBB", 0, 0, 0) + b"UTC\0" + leaps)
    return {"TZ": f":{path}"}


def test_json_csv_and_begin(weft, leaping_zone):
    stamps = ["1970-01-01T00:00:01", "1999-12-31T23:59:59", "2000-02-29T12:00:00",
              "2024-12-31T23:59:59", "2025-01-01T00:00:00", "2100-03-01T00:00:00"]
    seconds = [int(datetime.datetime.fromisoformat(f"{stamp}+00:00").timestamp())
               for stamp in stamps]
    trace = write_trace(weft, "stream { event.header := struct { u64 timestamp; }; };"
                              "event { name = e; fields := struct { u8 n; }; };",
                        b"".join(struct.pack("<QB", second * 10**9, 0) for second in seconds))
    wanted = [f"{stamp}.000000000Z" for stamp in stamps]
    assert [line["time"] for line in weft.json("view", trace, env=leaping_zone)] == wanted
    assert [line["time"] for line in weft.json(
        "view", trace, "--begin", "2025-01-01T01:00:00+01:00", env=leaping_zone)] == wanted[4:]
    weft.run("export", "--to", "csv", "-o", "tables", trace, env=leaping_zone)
    with open(weft.folder / "tables/e.csv") as table:
        assert [row["time"] for row in csv.DictReader(table)] == wanted


def test_a_date_with_its_offset(weft, program, leaping_zone):
    before = int(time.time())
    trace = weft.record("--", program("fields"), env=leaping_zone)
    metadata = next(trace.path.rglob("metadata")).read_text()
    stamp = metadata.split('trace_creation_datetime = "')[1].split('"')[0]
    assert before <= datetime.datetime.strptime(stamp, "%Y%m%dT%H%M%S%z").timestamp() <= time.time()
