"""Reads the packets of weft's streams, and applies Trace Compass's rule to them."""

import collections
import struct

HEADER = struct.Struct("<I16sIQQQQQQQI")
TRAILER_SIZE = 32
Packet = collections.namedtuple("Packet", "has_events discarded padding end")


def packets_of(stream):
    data, at = stream.read_bytes(), 0
    while at < len(data):
        content_bits, packet_bits, _, discarded = HEADER.unpack_from(data, at)[6:10]
        at += packet_bits // 8
        yield Packet(content_bits > 8 * HEADER.size, discarded,
                     (packet_bits - content_bits) // 8 - TRAILER_SIZE, at)


def streams_of(trace):
    return [path for metadata in trace.rglob("metadata") for path in metadata.parent.iterdir()
            if path != metadata and not path.name.startswith(".")]


def losses_in_trace_compass(trace):
    """It ends a stream at any empty packet but the first. Checks that this hides no event."""
    lost = 0
    for stream in streams_of(trace):
        packets = [*packets_of(stream)]
        end = next((n for n, packet in enumerate(packets) if n and not packet.has_events),
                   len(packets))
        assert not any(packet.has_events for packet in packets[end:]), stream
        lost += packets[end - 1].discarded
    return lost
