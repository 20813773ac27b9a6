"""Every source and action at once. `./dev soak` makes it last, and adds a guest for kprobes."""

import collections
import json
import re
import socket
import subprocess

import pytest

import guests
import harness
from conftest import ROOT, machine, weft_on
from harness import summary
from soaking import SECONDS

FIRST = 100000
# Each event that carries a round's number, and the field that has it.
NUMBERED = {
    "soak:item": "n", "soak:job_entry": "n", "weft:tracef": "msg", "kinds:tick": "n",
    "soak:marker": "arg1", "probed": "n", "paired_entry": "n", "paired_exit": "ret",
    "syscall_entry_lseek": "offset", "signal_generate": "errno",
}
UNNUMBERED = ["soak:job_exit", "syscall_exit_lseek"]
KPROBES = ["-e", "kprobe:null_lseek", "--event-name", "seek", "-e", "kretprobe:null_lseek"]


@pytest.fixture(params=[machine(name) for name in ["host", *["6.12"] * bool(SECONDS)]])
def soaked(request, monkeypatch):
    for module in harness, guests:
        monkeypatch.setattr(module, "TIMEOUT", module.TIMEOUT + 2 * SECONDS)
    return weft_on(request), request.param == "host"


def numbers(lines, fields):
    """Of each event in Babeltrace's text."""
    found = collections.defaultdict(list)
    patterns = {name: re.compile(rf'.*[{{,] {field} = "?(\w+)') for name, field in fields.items()}
    for line in lines:
        name = line.split(": {", 1)[0].rsplit(" ", 1)[-1]
        found[name].append(int(patterns[name].match(line)[1], 0) if name in patterns else None)
    return found


def read(folders, fields):
    def lines():
        for folder in sorted(folders):
            with subprocess.Popen(["babeltrace2", folder], stdout=subprocess.PIPE,
                                  text=True) as reader:
                yield from reader.stdout
            assert reader.returncode == 0, folder

    return numbers(lines(), fields)


def count_missing(values, rounds):
    assert len(set(values)) == len(values) and set(values) <= set(rounds)
    return len(rounds) - len(values)


def check_usage(text):
    """After the first third, in which buffers and caches fill, nothing may grow."""
    samples = collections.defaultdict(list)
    for name, *figures in map(str.split, text.splitlines()):
        samples[name].append([*map(int, figures)])
    assert len(samples) == 10
    for name, rows in samples.items():
        print(name, "KiB, descriptors, mappings:", rows[0], rows[4], rows[7], rows[-1])
        # The least of some, since a rotation or a snapshot takes more for a moment.
        early, late = ([*map(min, zip(*part))] for part in (rows[4:7], rows[-3:]))
        allowances = [1536 if SECONDS else 16384, 12, 40]
        assert all(b - a <= more for a, b, more in zip(early, late, allowances)), (name, rows)


@pytest.mark.slow
def test_every_number_is_accounted_for_in_flat_memory(soaked, probed, pkg_config):
    weft, is_host = soaked
    path = probed(weft, f"-I{ROOT}/tests/programs", "-Wno-shadow", "-Wl,--no-as-needed",
                  "-llttng-ust", "-llttng-ust-common", *pkg_config("--libs"), name="soak")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    if not is_host:
        # Its memory would rise by 2 MiB at a time.
        weft.execute("sh", "-c", "echo never >/sys/kernel/mm/transparent_hugepage/enabled")
    pause, lap = (2000, 50) if not SECONDS else (20000, 1000) if is_host else (200000, 100)
    # A guest's rounds start too few threads to show a leak of their names.
    extras, probes = (0, []) if is_host else (30000, KPROBES)
    weft.execute(ROOT / "tests/faults/soak", path, SECONDS or 3, pause, lap, extras, *probes,
                 env={"PATH": f"{weft.path.parent}:{weft.environment['PATH']}",
                      "WEFT_LIVE_ADDRESS": str(port)})

    def text(name):
        return (weft.folder / name).read_text()

    def rows(name):
        return [json.loads(line) for line in text(name).splitlines()]

    rounds = range(FIRST, FIRST + int(text("program.out")))
    laps = [n for n in rounds if n % lap == 0]
    fields = NUMBERED | ({} if is_host else {"seek": "offset", "null_lseek_entry": "offset"})
    unnumbered = UNNUMBERED + ([] if is_host else ["null_lseek_exit"])

    trace = read((weft.folder / "trace").glob("chunk-*"), fields)
    recorded, lost = summary(text("trace.log"))
    print(f"{len(rounds)} rounds; {recorded} events recorded, {lost} lost")
    assert recorded == sum(map(len, trace.values()))
    assert lost >= (sum(count_missing(trace[name], rounds) for name in fields)
                    + sum(len(rounds) - len(trace[name]) for name in unnumbered))
    assert lost < len(rounds) / 10 and (trace["sample"] or not SECONDS)

    for name in "trace.out", "hooked", "listen.out":
        notified = sorted(row["captures"][0]["value"] for row in rows(name))
        # The listener is ended as soon as the program is.
        assert notified == laps or (name, notified) == ("listen.out", laps[:-1]), name

    counts, sums = collections.Counter(), collections.Counter()
    for row in rows("counts.out"):
        counts[row["name"]] += row["count"]
        sums[row["name"]] += row["sum"] or 0
    assert counts == dict.fromkeys([*fields, *unnumbered], len(rounds))
    assert sums["soak:item"] == sums["probed"] == sum(rounds)
    assert [row["value"] for row in rows("map.out")] == [len(rounds)]

    watched = collections.defaultdict(list)
    for row in rows("watch.out"):
        watched[row["name"]].append(row["captures"][row["name"] != "soak:item"]["value"])
    assert watched["soak:item"] == watched["syscall_entry_lseek"] == [*rounds]

    items = {"soak:item": "n"}
    assert read((weft.folder / "session/archives").iterdir(), items)["soak:item"] == [*rounds]
    drained = read((weft.folder / "workers").glob("chunk-*"), fields)
    recorded, lost = summary(text("workers.log"))
    assert recorded == sum(map(len, drained.values())) and lost < len(rounds) / 10 + extras
    assert lost >= sum(count_missing(drained[name], rounds)
                       for name in ["soak:item", "syscall_entry_lseek"])
    # A live reader begins where the trace is when it arrives.
    live = numbers(text("live.out").splitlines(), items)["soak:item"]
    assert live == [*rounds[len(rounds) - len(live):]] and (live or not SECONDS)
    windows = read([weft.folder / "windows"], items)["soak:item"]
    assert 0 < count_missing(windows, rounds) < len(rounds)
    newest = read([max((weft.folder / "flight").glob("snapshot-*"))], fields)
    assert all(rounds[-1] in newest[name] for name in fields)
    check_usage(text("usage"))
