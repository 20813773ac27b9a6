"""Traces that weft did not write: LTTng-UST's own, and others in the forms that LTTng uses."""

import collections
import struct

import pytest

from harness import Trace
from peer import run_script

real = [pytest.mark.slow, pytest.mark.xdist_group("lttng")]


def check_agreement(weft, path):
    """With Babeltrace, which also shows the lengths of sequences."""
    def shown(fields):
        return {name: value for name, value in fields.items() if not name.endswith("_length")}

    trace, lines = Trace(path), weft.json("view", path)
    events = [line for line in lines if line["name"] != "weft:lost"]
    assert [(line["time_ns"], line["name"], line["cpu"], line["context"], line["fields"])
            for line in events] == [(event.time, event.name, event.cpu, event.context, shown(event))
                                    for event in trace.all]
    assert sum(weft.losses(path).values()) == trace.lost
    return trace


@pytest.mark.parametrize("channel", [
    pytest.param("", marks=real, id="default"),
    pytest.param("--buffers-pid --subbuf-size 1M", marks=real, id="of a process"),
    pytest.param("--subbuf-size 4k --num-subbuf 2", marks=real, id="with losses"),
])
def test_lttngs_own(weft, lttng, channel):
    *_, folder = run_script(lttng, lttng.twin, f"""begin; t enable-channel -u c {channel}
        t enable-event -u -c c 'twin:*'; t add-context -u -t vpid -t vtid -t procname
        run 0 3000; t destroy""")
    trace = check_agreement(weft, folder / "out")
    assert len(trace.all) + trace.lost == 9000 and bool(trace.lost) == ("4k" in channel)
    [report] = weft.json("report", folder / "out", "--pair", "twin:item,alarm", "--key", "n")
    assert report["events"] == collections.Counter(trace.names())
    assert [thread["thread"] for thread in report["threads"]] == ["twin"]
    assert trace.lost or report["pairs"]["twin:item,twin:alarm"]["count"] == 3000
    weft.run("export", "--to", "csv", "-o", "tables", folder / "out")
    assert (weft.folder / "tables/twin_note.csv").read_text().count("\n") == (
        1 + len(trace.events("twin:note")))


@pytest.mark.slow
@pytest.mark.xdist_group("lttng")
def test_lttngs_chunks_and_snapshots_merge(weft, lttng):
    *_, folder = run_script(lttng, lttng.twin, """
        t create s -o "$PWD/chunks"; t enable-channel -u c --subbuf-size 4k --num-subbuf 2
        t enable-event -u -c c twin:alarm; t start; twin 0 50000; t rotate; twin 0 5; t destroy
        t create s --snapshot -o "$PWD/snapshots"; t enable-event -u twin:alarm; t start
        twin 0 5; t snapshot record; twin 5 9; t snapshot record; t destroy""")
    [report] = weft.json("report", folder / "chunks")
    assert report["events"]["twin:alarm"] + report["lost"]["total"] == 50005
    assert not any("edge" in note for note in report["notes"])
    assert [line["fields"]["n"] for line in weft.json("view", folder / "snapshots")] == [*range(9)]


class Forgery:
    """A kernel trace with compact headers, natural alignment and no contexts."""

    METADATA = """/* CTF 1.8 */
        typealias integer { size = 5; align = 1; } := u5;
        typealias integer { size = 8; align = 8; } := u8;
        typealias integer { size = 8; align = 8; encoding = UTF8; } := letter;
        typealias integer { size = 16; align = 16; } := u16;
        typealias integer { size = 32; align = 32; } := u32;
        typealias integer { size = 64; align = 64; signed = true; } := i64;
        typealias integer { size = 64; align = 64; } := u64;
        trace { major = 1; minor = 8; byte_order = ORDER;
            packet.header := struct { u32 magic; u32 stream_id; }; };
        env { domain = "kernel"; };
        clock { name = "monotonic"; freq = 1000000000; offset = 1700000000000000000; };
        typealias integer { size = 27; align = 1; map = clock.monotonic.value; } := t27;
        typealias integer { size = 64; align = 64; map = clock.monotonic.value; } := t64;
        stream { id = 0;
            packet.context := struct { t64 timestamp_begin; t64 timestamp_end; u64 content_size;
                u64 packet_size; u64 events_discarded; u32 cpu_id; };
            event.header := struct { enum : u5 { compact = 0 ... 30, extended = 31 } id;
                variant <id> { struct { t27 timestamp; } compact;
                    struct { u32 id; t64 timestamp; } extended; } v; } align(32); };
        event { name = "sched_switch"; id = 0; stream_id = 0; fields := struct {
            letter _prev_comm[16]; u32 _prev_tid; i64 _prev_state; letter _next_comm[16];
            u32 _next_tid; }; };
        event { name = "sched_waking"; id = 1; stream_id = 0; fields := struct { u32 _tid; }; };
        event { name = "syscall_entry_read"; id = 2; stream_id = 0; fields := struct {
            u8 _fd; u64 _count; u16 _last; }; };
        event { name = "syscall_exit_read"; id = 40; stream_id = 0; fields := struct {
            i64 _ret; }; };
        event { name = "sched_wakeup"; id = 5; stream_id = 0; fields := struct {
            u32 _tid; u32 _target_cpu; }; };
        event { name = "sched_waking"; id = 6; stream_id = 0; fields := struct {
            u32 _tid; u32 _target_cpu; }; };
        event { name = "net"; id = 4; stream_id = 0; fields := struct {
            enum : u8 { _none = 0, _port = 1 } _kind;
            variant <_kind> { struct { } _none; struct { u16 _number; } _port; } _header;
            u8 _fds_length; struct { u8 _fd; u16 _events; } _fds[_fds_length]; u8 _after; }; };
    """

    def __init__(self, order):
        self.order, self.data, self.time = order, bytearray(52), 0

    def put(self, align, formats, *values):
        self.data += bytes(-len(self.data) % align)
        for code, value in zip(formats.split(), values):
            self.data += bytes(-len(self.data) % (1 if "s" in code else struct.calcsize(code)))
            self.data += struct.pack(self.order + code, value)

    def event(self, time, number, align, formats, *values):
        is_compact, low = number < 31 and time - self.time < 1 << 27, time % (1 << 27)
        if is_compact:
            self.put(4, "I", number | low << 5 if self.order == "<" else number << 27 | low)
        else:
            self.put(4, "B", 31 if self.order == "<" else 31 << 3)
            self.put(8, "I Q", number, time)
        self.time = time
        self.put(align, formats, *values)

    def switch(self, time, *values):
        self.event(time, 0, 8, "16s I q 16s I", *values)

    def write(self, folder):
        folder.mkdir()
        bits = 8 * len(self.data)
        struct.pack_into(self.order + "IIQQQQQI", self.data, 0, 0xC1FC1FC1, 0, 0, self.time, bits,
                         bits + 64, 0, 0)
        (folder / "channel0_0").write_bytes(self.data + bytes(8))
        text = self.METADATA.replace("ORDER", "le" if self.order == "<" else "be").encode()
        (folder / "metadata").write_bytes(b"".join(
            struct.pack(self.order + "I20xII3xBB", 0x75D11D57, 8 * (37 + len(part)), 8 * 1037, 1, 8)
            + part.ljust(1000, b"\0") for at in range(0, len(text), 1000)
            for part in [text[at:at + 1000]]))
        return folder


@pytest.mark.parametrize("order", "<>")
def test_a_kernel_trace_without_contexts(weft, order):
    ms, forgery = 1000000, Forgery(order)
    forgery.switch(100 * ms, b"swapper/0", 0, 0, b"reader", 10)
    forgery.event(130 * ms, 2, 8, "B Q H", 3, 4096, 7)
    forgery.switch(140 * ms, b"reader", 10, 1, b"writer", 11)
    forgery.event(440 * ms, 1, 4, "I", 10)
    forgery.switch(460 * ms, b"writer", 11, 0, b"reader", 10)
    forgery.event(465 * ms, 40, 8, "q", -11)
    path = forgery.write(weft.folder / "trace")
    assert len(check_agreement(weft, path).all) == 6
    [report] = weft.json("report", path)
    assert [tuple(cause.values()) for cause in report["slowest"][0]["causes"]] == [
        ("blocked", 300 * ms, "read", "writer[/11] or an interrupt on its CPU"),
        ("waiting", 20 * ms, None, "writer[/11]"), ("running", 15 * ms, "read", None)]
    assert report["pairs"]["syscall_read"]["errors"] == 1
    assert [[thread[key] for key in ("thread", "running_ns", "waiting_ns", "blocked_ns")]
            for thread in report["threads"]] == [["writer", 320 * ms, 5 * ms, 0],
                                                 ["reader", 45 * ms, 20 * ms, 300 * ms]]
    assert report["notes"] == []


@pytest.mark.parametrize("target", [0, 7])
def test_a_cpu_is_missing_only_if_tasks_were_sent_there(weft, target):
    forgery = Forgery("<")
    forgery.switch(1000, b"swapper/0", 0, 0, b"waker", 10)
    for tid in 11, 12:
        forgery.event(tid * 1000, 6, 4, "I I", tid, 7)
        forgery.event(tid * 1000 + 1, 5, 4, "I I", tid, target)
    [report] = weft.json("report", forgery.write(weft.folder / "trace"))
    assert any("a CPU that has no events" in note for note in report["notes"]) == (target == 7)


def test_variants_and_arrays_of_structures_become_text(weft):
    forgery = Forgery("<")
    forgery.event(1, 4, 2, "B H B", 1, 80, 2)
    forgery.put(2, "B H B H B", 3, 1, 4, 5, 9)
    forgery.event(2, 4, 2, "B B", 0, 0)
    forgery.put(2, "B", 8)
    lines = weft.json("view", forgery.write(weft.folder / "trace"))
    assert [[line["fields"][name] for name in ("header", "fds", "after")] for line in lines] == [
        ["{number=80}", "[{fd=3,events=1},{fd=4,events=5}]", 9], ["{}", "[]", 8]]
