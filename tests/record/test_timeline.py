"""Events carry CLOCK_MONOTONIC, and a cause never follows its effect."""

import time

import pytest

from conftest import on_one_guest
from harness import Trace


def test_cause_never_follows_effect(weft, program, either_ring):
    trace = weft.record("--", program("stress"), "turns", 2, 20000)
    assert [event["n"] for event in trace.all] == list(range(20000))
    for event, following in zip(trace.all, trace.all[1:]):
        assert event["before"] <= event.time <= following["before"]


def test_fast_clock_is_within_a_microsecond(weft, program):
    trace = weft.record("--clock", "fast", "--", program("stress"), "turns", 2, 20000)
    events = sorted(trace.all, key=lambda event: event["n"])
    assert len(events) == 20000
    for event, following in zip(events, events[1:]):
        assert event["before"] - 1000 <= event.time <= following["before"] + 1000


@pytest.mark.parametrize("clock", ["monotonic", "fast"])
def test_times_hold_across_long_pauses(weft, program, clock):
    puppet = weft.puppet(program("puppet"))
    recorder = weft.start("-a", "--clock", clock)
    puppet("pin 0")
    # With the recorder stopped both fall in one packet, further apart than 32 bits can say.
    recorder.pause()
    bounds = []
    for pause in 4.5, 0:
        before = time.monotonic_ns()
        puppet("tick 1")
        bounds.append((before, time.monotonic_ns()))
        time.sleep(pause)
    recorder.resume()
    trace = recorder.stop()
    for event, (low, high) in zip(trace.all, bounds, strict=True):
        assert low <= event.time <= high
    assert [line["time_ns"] for line in weft.json("view", trace.path)] == [
        event.time for event in trace.all
    ]


@pytest.mark.root
@pytest.mark.parametrize("shifted", ["application", "recorder"])
def test_time_namespaces_do_not_move_events(weft, program, shifted):
    shift = ["unshare", "--time", "--fork", "--monotonic=100000", "--boottime=5000"]
    record = [weft.path, "record", "-o", "trace", "--"]
    # With no token, the program has to recognise the recorder by its time of starting.
    command = ["env", "-u", "WEFT_SESSION", program("lifecycle")]
    before = time.monotonic_ns()
    weft.execute(*(record + shift if shifted == "application" else shift + record), *command)
    times = [line["time_ns"] for line in weft.json("view", "trace")]
    assert len(set(times)) == 103 and before < times[0] and times[-1] < time.monotonic_ns()


@pytest.mark.root
def test_fast_clock_falls_back_where_the_counter_is_not_the_clock_source(weft, program, small_disk):
    inside, folder = small_disk("/sys/devices/system/clocksource/clocksource0", "64k")
    (folder / "current_clocksource").write_text("hpet\n")
    result = weft.execute(*inside, weft.path, "record", "-o", weft.folder / "trace", "--clock",
                          "fast", "--", program("stress"), "turns", 2, 100)
    assert "using the monotonic clock" in result.stderr
    assert all(line["fields"]["before"] <= line["time_ns"] for line in weft.json("view", "trace"))


@on_one_guest
def test_order_holds_while_the_clock_is_slewed(guest, program):
    trace = guest.script(f"""
        {program("slews")} 20 >slewed & slewing=$!
        trap 'kill $slewing; wait' EXIT
        await test -s slewed
        weft record -o calls --strict -e test:*,syscall:lseek --buffer-size 8M -- \\
            {program("calls")} bracket 3000 2>calls.log
        weft record -o $trace -- {program("stress")} turns 2 2000""")
    assert [event["n"] for event in trace.all] == [*range(2000)]
    for event, following in zip(trace.all, trace.all[1:]):
        assert event["before"] <= event.time <= following["before"]
    assert Trace(guest.folder / "calls").names() == 3000 * [
        "test:tick", "syscall_entry_lseek", "syscall_exit_lseek"]
