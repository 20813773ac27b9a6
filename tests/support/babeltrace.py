"""Reads traces with Babeltrace 2 into plain Python values.

The tests read millions of events, and the bindings would make several objects for each field. So
their objects serve only for each class of event, and the values come from the C API below them.
"""

import bt2
from bt2 import field_class as classes
from bt2 import native_bt as native


def read_string(field):
    # Babeltrace 2.0.4 leaves an earlier event's text in a string that is empty.
    return native.field_string_get_value(field) if native.field_string_get_length(field) else ""


def value_reader(kind):
    """Returns a function that gives the value of a field of this class."""
    if isinstance(kind, classes._ArrayFieldClassConst):
        read = value_reader(kind.element_field_class)
        return lambda field: [read(native.field_array_borrow_element_field_by_index_const(field, i))
                              for i in range(native.field_array_get_length(field))]
    for base, reader in [
        (classes._UnsignedIntegerFieldClassConst, native.field_integer_unsigned_get_value),
        (classes._SignedIntegerFieldClassConst, native.field_integer_signed_get_value),
        (classes._SinglePrecisionRealFieldClassConst, native.field_real_single_precision_get_value),
        (classes._DoublePrecisionRealFieldClassConst, native.field_real_double_precision_get_value),
        (classes._StringFieldClassConst, read_string),
    ]:
        if isinstance(kind, base):
            return reader
    raise TypeError(kind)


def struct_reader(kind):
    members = [(index, name, value_reader(member.field_class))
               for index, (name, member) in enumerate((kind or {}).items())]
    borrow = native.field_structure_borrow_member_field_by_index_const
    return lambda field: {name: read(borrow(field, index)) for index, name, read in members}


class EventReader:
    """Reads the events of one class."""

    def __init__(self, kind):
        self.kind, self.name = kind, kind.name
        self.read_payload = struct_reader(kind.payload_field_class)
        self.read_context = struct_reader(kind.stream_class.event_common_context_field_class)


class Event(dict):
    """An event's fields, with the rest as attributes."""

    def __init__(self, message, readers):
        """`readers` has an EventReader for each class so far, by the class's address."""
        event = native.message_event_borrow_event_const(message._ptr)
        address = int(native.event_borrow_class_const(event))
        if address not in readers:
            readers[address] = EventReader(message.event.cls)
        reader = readers[address]
        super().__init__(reader.read_payload(native.event_borrow_payload_field_const(event)))
        self.name = reader.name
        self.time = native.clock_snapshot_get_value(
            native.message_event_borrow_default_clock_snapshot_const(message._ptr))
        self.context = reader.read_context(native.event_borrow_common_context_field_const(event))
        self.pid = self.context.get("vpid")
        self.tid = self.context.get("vtid")
        packet = native.packet_borrow_context_field_const(native.event_borrow_packet_const(event))
        cpu = native.field_structure_borrow_member_field_by_name_const(packet, "cpu_id")
        assert cpu is not None
        self.cpu = native.field_integer_unsigned_get_value(cpu)


def read_trace(path):
    """Returns the events, how many were discarded, and the events' classes by name."""
    events, lost, readers = [], 0, {}
    for message in bt2.TraceCollectionMessageIterator(str(path)):
        if isinstance(message, bt2._EventMessageConst):
            events.append(Event(message, readers))
        elif isinstance(message, bt2._DiscardedEventsMessageConst):
            lost += message.count
        else:
            assert not isinstance(message, bt2._DiscardedPacketsMessageConst)
    return events, lost, {reader.name: reader.kind for reader in readers.values()}
