"""Events go through the restartable sequences, and one that the kernel abandons does no harm."""

import re
import subprocess

from harness import summary

RUN = [n % 256 for n in range(300)]


def test_a_fault_in_the_middle_of_a_copy(weft, program, either_ring):
    trace = weft.record("--", program("restarts"), "faults", 40)
    assert trace.stdout == f"40 40 {40 if either_ring == 'rseq' else 0}\n"
    assert trace.values("test:one", "n", "a") == [(n, RUN) for n in range(0, 40, 2)]
    assert trace.values("test:two", "n", "a", "b") == [(n, RUN[:10], RUN) for n in range(1, 40, 2)]
    assert trace.values("test:signal", "n") == list(range(40)) and trace.lost == 0


def test_a_timer_in_the_middle_of_an_event(weft, program):
    result = weft.run("record", "-o", "trace", "--block", "--", program("restarts"), "timer", 10)
    ticks, signals, aborts = map(int, result.stdout.split())
    assert aborts >= 10 and summary(result.stderr) == (ticks + signals, 0)
    text = subprocess.check_output(["babeltrace2", weft.folder / "trace"], text=True)
    for name, count in ("tick", ticks), ("signal", signals):
        assert [*map(int, re.findall(rf"test:{name}: .* n = (\d+)", text))] == list(range(count))


def test_a_fault_in_the_middle_of_a_count(weft, program):
    result = weft.run("stat", "-o", "out", "--", program("restarts"), "locked-buffer", 40)
    assert result.stdout == "41 40 40\n"
    counts = re.findall(r"(test:\w+) +([\d,]+)", (weft.folder / "out").read_text())
    assert dict(counts) == {"test:tick": "41", "test:signal": "40"}
