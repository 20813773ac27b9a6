"""Compares `weft view` with Babeltrace 2 on any CTF 1.8 trace, field by field."""

import calendar
import json
import re
import time

import bt2
import pytest


def string_of(field):
    # Babeltrace 2.0.4 leaves an earlier event's text in a string that is empty.
    return str(field) if len(field) else ""


def as_text(field, is_inside=False):
    """Returns the one string that weft makes of a variant or of an array of compound values."""
    if isinstance(field, bt2._VariantFieldConst):
        return as_text(field.selected_option, is_inside)
    if isinstance(field, bt2._StructureFieldConst):
        return "{" + ",".join(f"{name}={as_text(field[name], True)}" for name in field) + "}"
    if isinstance(field, bt2._ArrayFieldConst):
        return "[" + ",".join(as_text(item, True) for item in field) + "]"
    if isinstance(field, bt2._StringFieldConst):
        text = string_of(field)
        is_plain = not is_inside or re.fullmatch(r'[^,={}\[\]"\\]+', text)
        return text if is_plain else json.dumps(text)
    return str(float(field) if isinstance(field, bt2._RealFieldConst) else int(field))


def as_value(field):
    """Returns a field as weft's JSON has it."""
    if isinstance(field, bt2._EnumerationFieldConst):
        labels = (label for label, mapping in field.cls.items()
                  if mapping.ranges.contains_value(int(field)))
        return {"value": int(field), "label": next(labels, None)}
    if isinstance(field, bt2._IntegerFieldConst):
        return int(field)
    if isinstance(field, bt2._RealFieldConst):
        is_single = isinstance(field, bt2._SinglePrecisionRealFieldConst)
        return pytest.approx(float(field), rel=2**-24 if is_single else 0, abs=0)
    if isinstance(field, bt2._StringFieldConst):
        return string_of(field)
    simple = bt2._IntegerFieldClassConst, bt2._RealFieldClassConst, bt2._StringFieldClassConst
    is_array = isinstance(field, bt2._ArrayFieldConst)
    if is_array and isinstance(field.cls.element_field_class, simple):
        return [as_value(item) for item in field]
    return as_text(field)


def flatten(structure, prefix=""):
    for name, field in (structure or {}).items():
        if isinstance(field, bt2._StructureFieldConst):
            yield from flatten(field, f"{prefix}{name}.")
        else:
            yield prefix + name, as_value(field)


def without_lengths(fields):
    """Leaves out the lengths that tracers generate for their sequences, which weft may hide."""
    return {name: value for name, value in dict(fields).items()
            if not re.fullmatch("_.*_length", name)}


def read_with_babeltrace(path):
    """Returns the events with their times in nanoseconds since 1970, and the number lost."""
    events, lost = [], 0
    for message in bt2.TraceCollectionMessageIterator(str(path)):
        if isinstance(message, (bt2._DiscardedEventsMessageConst,
                                bt2._DiscardedPacketsMessageConst)):
            lost += message.count or 0
        if not isinstance(message, bt2._EventMessageConst):
            continue
        event = message.event
        has_clock = event.stream.cls.default_clock_class is not None
        context = dict(flatten(event.packet.context_field if event.packet else None))
        cpu = context.pop("cpu_id", None)
        context.update(flatten(event.common_context_field))
        context.update(flatten(event.specific_context_field))
        events.append((message.default_clock_snapshot.ns_from_origin if has_clock else 0,
                       cpu, event.name, without_lengths(context),
                       without_lengths(flatten(event.payload_field))))
    return events, lost


def nanoseconds(stamp):
    seconds = calendar.timegm(time.strptime(stamp[:19], "%Y-%m-%dT%H:%M:%S"))
    return seconds * 10**9 + int(stamp[20:29])


def check_against_babeltrace(weft, path):
    """Returns the number of events."""
    def in_order(events):
        # Events of one time on different CPUs may come in either order.
        return sorted(events, key=lambda event: (event[0], event[1] or 0))

    lines = weft.json("view", path)
    ours = [(nanoseconds(line["time"]), line["cpu"], line["name"], without_lengths(line["context"]),
             without_lengths(line["fields"])) for line in lines if line["name"] != "weft:lost"]
    theirs, lost = read_with_babeltrace(path)
    assert [event[0] for event in ours] == [event[0] for event in theirs]
    assert in_order(ours) == in_order(theirs)
    assert sum(line["fields"]["count"] for line in lines if line["name"] == "weft:lost") == lost
    return len(ours)
