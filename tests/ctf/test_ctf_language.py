"""The parts of CTF 1.8 that neither weft nor LTTng writes."""

import struct

import pytest

from ctf_forgery import write_trace
from ctf_oracle import check_against_babeltrace


def event(fields):
    return f"event {{ name = e; fields := struct {{ {fields} }}; }};"


TAG = "enum : u8 { a, b, c }"
CLOCKS = """clock { name = slow; freq = 1000; offset_s = -5; offset = 250; absolute = true; };
    clock { name = fast; offset_s = 1; absolute = true; };
    typealias integer { size = 8; map = clock.slow.value; } := slow8;
    typealias integer { size = 64; map = clock.slow.value; } := slow64;
    typealias integer { size = 64; map = clock.fast.value; } := fast64;"""

# Each has its metadata, its streams, and the number of events in them.
AS_IN_BABELTRACE = {
    "several declarators": (event("u8 a, b[2], c;"), [b"\1\2\3\4"], 1),
    "two dimensions": (event("u8 n; u8 a[2][3]; u8 b[n][2];"), [bytes([1, *range(8)])], 1),
    "a variant that gets its tag later": (
        "variant v { u8 a; string b; struct { u8 n; letter s[n]; } c; };" +
        event(f"{TAG} t; variant v <t> x; u8 end;"), [b"\0\7\1" b"\1hi\0\2" b"\2\3a,b\3"], 3),
    "variants in an array": (
        event(f"struct {{ {TAG} t; variant <t> {{ u8 a; string b; u16 c[2]; }} v; }} all[3];"),
        [b"\0\7" b"\1\0" b"\2\1\0\2\0"], 1),
    "paths": (event("""struct { u8 n; } s; u8 a[s.n]; struct { u8 n; u8 b[n];
        u8 c[event.fields.s.n]; struct { struct { u8 k; } in; u8 d[in.k]; } e[1]; } t;"""),
              [b"\1\7" b"\2\1\2\3" b"\2\4\5"], 1),
    "lengths in other scopes": (
        """stream { packet.context := struct { u8 p; letter who[3]; };
            event.context := struct { u8 c; }; };
        event { name = e; context := struct { u8 own; string note; }; fields := struct {
            u8 a[stream.packet.context.p]; string b[stream.event.context.c];
            letter c[event.context.own]; }; };""",
        [b"\2me\0" + b"\1\2n\0" b"\5\6x\0yz" * 8000], 8000),
    "odd elements": (
        event("""integer { size = 3; signed = true; } a[5]; integer { size = 1; } b;
            integer { size = 24; } c[2]; integer { size = 8; align = 16; } d[2];
            enum : integer { size = 4; } { x = 1 } e[2];"""),
        [bytes(range(200, 211)) + b"\x21"], 1),
    "an empty structure at the end": (
        "stream { event.context := struct { u8 c; struct { } align(32) pad; }; };" +
        event("u8 a; u8 b; u16 c;"), [bytes(range(16))], 2),
    "a length in the environment": (
        "env { count = 2; };" + event("u8 a[env.count];"), [b"\1\2"], 1),
    "a large packet context": (
        "stream { packet.context := struct { u8 big[5000]; }; };" + event("u8 n;"),
        [bytes(5000) + b"\1"], 1),
    "packets without a size": (
        "stream { packet.context := struct { u8 content_size; }; };" + event("u8 n;"),
        [b"\x18\1\2" b"\x10\3"], 3),
    "escapes": (r'event { name = "\x41\102\"\\"; fields := struct { u8 n; }; };', [b"\1"], 1),
}


@pytest.mark.parametrize("name", AS_IN_BABELTRACE)
def test_it_reads_as_in_babeltrace(weft, name):
    metadata, streams, count = AS_IN_BABELTRACE[name]
    assert check_against_babeltrace(weft, write_trace(weft, metadata, *streams)) == count


def test_bit_fields_in_big_endian_arrays(weft):
    metadata, streams, _ = AS_IN_BABELTRACE["odd elements"]
    assert check_against_babeltrace(weft, write_trace(weft, metadata, *streams, order="be")) == 1


def test_each_stream_has_its_own_clock(weft):
    trace = write_trace(weft, CLOCKS + "".join(
        f"""stream {{ id = {n}; event.header := struct {{ {clock} timestamp; }}; }};
        event {{ name = e; stream_id = {n}; fields := struct {{ u8 n; }}; }};"""
        for n, clock in enumerate(["slow64", "fast64"])
    ), struct.pack("<BQBQB", 0, 5000, 1, 9000, 3), struct.pack("<BQB", 1, 7, 2),
        header="u8 stream_id;")
    assert [(line["time"][17:29], line["fields"]["n"]) for line in weft.json("view", trace)] == [
        ("00.250000000", 1), ("01.000000007", 2), ("04.250000000", 3)]


# Babeltrace 2.0 or 2.1 refuses these, or does not survive them.
BEYOND_BABELTRACE = {
    "a length in an earlier variant": (
        event(f"""{TAG} t; variant <t> {{ struct {{ u8 n; }} a; u8 b; u8 c; }} v;
            u8 s[v.a.n];"""), b"\0\2\7\7" b"\0\1\5",
        [{"t": {"value": 0, "label": "a"}, "v": "{n=2}", "s": [7, 7]},
         {"t": {"value": 0, "label": "a"}, "v": "{n=1}", "s": [5]}]),
    "a length in another scope's variant": (
        f"""stream {{ event.context := struct {{ {TAG} t;
            variant <t> {{ struct {{ u8 n; }} a; u8 b; u8 c; }} v; }}; }};""" +
        event("u8 s[stream.event.context.v.a.n];"), b"\0\2\7\7" b"\0\1\5",
        [{"s": [7, 7]}, {"s": [5]}]),
    "wide and narrow numbers": (
        event("""integer { size = 72; } a; floating_point { exp_dig = 5; mant_dig = 11; } b;
            floating_point { exp_dig = 15; mant_dig = 113; } c;"""),
        bytes(range(1, 10)) + struct.pack("<e", -1.5) + bytes(13) + b"\x40\x00\x40",
        [{"a": "0x090807060504030201", "b": "-1.5", "c": "2.5"}]),
    "scoped definitions": (
        """typedef u8 t; event { name = e; typedef u16 inner; fields := struct {
            struct { typealias u16 := t; t wide; } s; t narrow; inner i;
            struct pair { u8 x; u8 y; }; struct pair p[1]; }; };""", bytes(range(7)),
        [{"s.wide": 256, "narrow": 2, "i": 1027, "p": "[{x=5,y=6}]"}]),
    "pointers, bit fields and constants": (
        "typealias u16 := unsigned long *; typealias u8 := unsigned char;" +
        event("const unsigned char c; unsigned long *p; u8 low:3, high:5; u8 a[(+1)];"),
        b"\1\2\0\x0b\4", [{"c": 1, "p": 2, "low": 3, "high": 1, "a": [4]}]),
    "names that differ by underscores": (
        event("u8 _n; u8 n; u8 __n; u8 a[_n];"), b"\1\2\3\4",
        [{"_n": 1, "n": 2, "__n": 3, "a": [4]}]),
    "ids that the headers lack": (
        "stream { id = 7; }; event { name = e; id = 9; fields := struct { u8 n; }; };", b"\1",
        [{"n": 1}]),
    "padding after the only packet": (
        "stream { packet.context := struct { u8 content_size; }; };" +
        event("integer { size = 3; } n;"), b"\x0e\x11\0\0\0", [{"n": 1}, {"n": 2}]),
    "an event before its packet": (
        """stream { packet.context := struct { u64 timestamp_begin; u64 timestamp_end; };
            event.header := struct { u64 timestamp; }; };""" + event("u8 n;"),
        struct.pack("<QQQBQB", 5, 6, 4, 1, 7, 2), [{"n": 1}, {"n": 2}]),
}


@pytest.mark.parametrize("name", BEYOND_BABELTRACE)
def test_it_reads_as_specified(weft, name):
    metadata, stream, fields = BEYOND_BABELTRACE[name]
    lines = weft.json("view", write_trace(weft, metadata, stream))
    assert [line["fields"] for line in lines] == fields


def test_a_header_of_any_form(weft):
    metadata = CLOCKS + f"""stream {{ event.header := struct {{ {TAG} kind;
        variant <kind> {{ struct {{ slow8 ticks; }} a;
            struct {{ string why; slow64 ticks; }} b; }} v;
        struct {{ u8 id; }} last; }}; }};
        event {{ name = e; id = 3; fields := struct {{ u8 n; }}; }};
        event {{ name = f; id = 4; fields := struct {{ u8 n; }}; }};"""
    stream = b"\1w\0" + struct.pack("<Q", 9000) + b"\3\1" b"\0\1\4\2" b"\0\0\3\3"
    trace = write_trace(weft, metadata, stream)
    assert [(line["time"][17:23], line["name"], line["fields"]["n"])
            for line in weft.json("view", trace)] == [
        ("04.250", "e", 1), ("04.467", "f", 2), ("04.722", "e", 3)]


def test_a_field_that_is_mapped_to_the_clock_moves_it(weft):
    metadata = CLOCKS + """typealias integer { size = 8; map = clock.fast.value; } := fast8;
        stream { event.header := struct { enum : u8 { short = 0 ... 9 } id;
            variant <id> { struct { fast8 timestamp; } short; } v; }; };
        event { name = e; id = 0; fields := struct { u8 n; }; };
        event { name = f; id = 1; fields := struct { fast64 now; slow64 other; }; };"""
    stream = b"\0\1\0" + struct.pack("<BBQQ", 1, 2, 1000, 7) + b"\0\xf0\0" b"\0\1\0"
    lines = weft.json("view", write_trace(weft, metadata, stream))
    assert [int(line["time"][20:29]) for line in lines] == [1, 2, 1008, 1025]


def test_narrow_counters_wrap(weft):
    metadata = """stream { packet.context := struct { u8 packet_size; u8 packet_seq_num;
        u8 events_discarded; }; };""" + event("u8 n;")
    stream = b"".join(bytes([32, n % 256, n * 100 % 256, 0]) for n in range(300))
    trace = write_trace(weft, metadata, stream)
    assert weft.losses(trace) == {"buffer_full": 29900}


def test_contexts_of_one_name_are_all_shown(weft):
    trace = write_trace(weft, """stream { packet.context := struct { u8 n; };
        event.context := struct { u8 n; }; };
        event { name = e; context := struct { u8 n; u32 vtid; }; };""", b"\1\2\3\4\0\0\0")
    assert weft.run("view", trace).stdout.endswith(
        "[/4] e $ctx.n=2 $ctx.event.n=3 $ctx.packet.n=1\n")


def test_equal_events_of_unrelated_traces_are_no_repeats(weft):
    assert len(weft.json("view", *(write_trace(weft, event("u8 n;"), b"\1") for _ in "ab"))) == 2


@pytest.mark.parametrize("fields, complaint", [
    ("u8 n; u8 a[missing];", "no earlier integer"),
    (f"{TAG} t; variant <t> {{ u8 a; }} v;", "selects none of its options"),
    ("u8 n; struct { } a[4000000000];", "too many empty elements"),
])
def test_a_field_that_cannot_be_read_is_named_as_damage(weft, fields, complaint):
    assert complaint in weft.run("view", write_trace(weft, event(fields), b"\1\1"), status=1).stderr
