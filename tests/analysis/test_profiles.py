"""Samples, perf counters, and stacks folded and drawn."""

import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest

from browser import render
from conftest import machine
from harness import ALICE

SVG = "{http://www.w3.org/2000/svg}"


def folded(weft, trace, *options):
    lines = weft.run("export", "--to", "folded", trace.path, *options).stdout.splitlines()
    return {line.rsplit(" ", 1)[0]: int(line.rsplit(" ", 1)[1]) for line in lines}


def weight_of(profile, part):
    return sum(weight for stack, weight in profile.items() if part in stack)


def test_a_timer_profiles_the_cpu(anywhere, program):
    trace = anywhere.record("-e", "sample:499hz", "--stack", "--", program("stacks"), "busy")
    profile = folded(anywhere, trace)
    assert sum(profile.values()) == len(trace.events("sample"))
    assert weight_of(profile, "stacks;_start;__libc_start_main;__libc_start_call_main;main;busy;"
                     "churn") >= 10
    assert not weight_of(profile, "churn;[incomplete]")


def test_samples_unwind_through_the_vdso(host, program):
    trace = host.record("-e", "sample:cpu-clock:999hz", "--stack=user", "--", program("stacks"),
                        "clock")
    inside = [line["stack"] for line in host.json("view", trace.path)
              if line["stack"]["user"] and line["stack"]["user"][0]["object"] == "[vdso]"]
    assert inside and all(stack["user"][-1]["function"] == "_start" for stack in inside)


def test_page_faults_have_their_addresses(anywhere, program):
    trace = anywhere.record("-e", "sample:page-faults,test:mark", "--", program("stacks"), "touch")
    first = trace.names().index("test:mark")
    start = int(trace.stdout, 16)
    assert [event["address"] - start for event in trace.all[first:]
            if 0 <= event.get("address", 0) - start < 50 * 4096] == [i * 4097 for i in range(50)]


@pytest.mark.parametrize("user", [None, pytest.param(ALICE, marks=pytest.mark.root)])
def test_a_threads_counters(weft, program, user):
    trace = weft.record("-t", "perf:thread:page-faults,perf:thread:task-clock", "--",
                        program("stacks"), "sort", "touch", "busy", "sort", user=user)
    _, before, after, last = (event.context for event in trace.all)
    assert 50 <= after["perf_thread_page_faults"] - before["perf_thread_page_faults"] < 56
    assert last["perf_thread_task_clock"] >= 250e6 > after["perf_thread_task_clock"]


def test_a_threads_counter_that_needs_a_perf_event(host, program):
    process = host.spawn("taskset", "-c", "0", program("stacks"), "await", "sort", "await", "doze",
                         "sort")
    process.stdout.readline()
    recorder = host.start("-t", "perf:thread:cpu-migrations", "-p", process.pid)
    print(file=process.stdin, flush=True)
    process.stdout.readline()
    assert sorted(Path(f"/proc/{process.pid}/fd").iterdir())[-1].name == "2"
    host.execute("taskset", "-pc", "1", process.pid)
    process.communicate("\n")
    assert [event.context["perf_thread_cpu_migrations"] for event in recorder.wait().all] == [0, 1]


def test_a_cpus_counter(anywhere, program):
    trace = anywhere.record("-e", "syscall:getppid", "-t", "perf:cpu:page-faults", "--",
                            "taskset", "-c", "0", program("stacks"), "touch")
    counts = [event.context["perf_cpu_page_faults"] for event in trace.all]
    assert counts == sorted(counts) and counts[2] - counts[1] >= 50


@pytest.mark.parametrize("option", ["-esample:cycles", "-tperf:thread:cycles"])
def test_hardware_that_has_no_counters_is_said_so(guest, option):
    assert "has no counter" in guest.run("record", option, "--", "true", status=125).stderr


@pytest.mark.parametrize("option, complaint", [
    ("-esample:page-falts", "'page-faults'"), ("-esample:0hz", "no period"),
    ("-esample:99", "ends in hz"), ("-esample:99999999hz", "at most"), ("-esample:*", "name what"),
    ("-esample:nothing/event=1,umask=2/", "no PMU 'nothing'"), ("-tperf:core:cs", "perf:cpu:NAME")])
def test_mistakes(host, option, complaint):
    assert complaint in host.run("record", option, "--", "true", status=125).stderr


def test_time_off_cpu(host, program):
    trace = host.record_sleeps("stacks", "-e", "kernel:sched_switch", "--stack", "--",
                               program("stacks"), "doze")
    profile = folded(host, trace, "--weight", "off-cpu")
    # Its timer of 300 ms runs from before it leaves the CPU, which a busy machine can delay.
    assert weight_of(profile, ";main;doze;usleep;") >= 200e6
    assert all(stack.endswith(";__schedule_[k]") for stack in profile)
    asleep = folded(host, trace, "--weight", "off-cpu", "-f", "prev_state == 1")
    assert weight_of(asleep, ";main;doze;usleep;") >= 200e6
    assert sum(profile.values()) <= trace.all[-1].time - trace.all[0].time


def test_time_off_cpu_tells_of_waits_without_an_end(host, program):
    shutil.copy(program("stacks"), host.folder / "dozer")
    trace = host.record("-e", "kernel:sched_switch", "-f", "prev_comm == 'dozer'", "--stack", "--",
                        "./dozer", "doze", "doze")
    result = host.run("export", "--to", "folded", "--weight", "off-cpu", trace.path)
    waits = len(trace.events("sched_switch")) - 1
    assert waits and f"leave out {waits} wait" in result.stderr


@pytest.mark.parametrize("guest", [machine("6.1")], indirect=True)
def test_time_off_cpu_does_not_begin_at_a_threads_end(guest):
    again = "sleep 0 & wait; sleep 0; echo $(($! - 1)) >/proc/sys/kernel/ns_last_pid; sleep 0; :"
    trace = guest.record("-e", "kernel:sched_switch", "--stack", "--", "sh", "-c", again)
    ended = [tid for tid, state in trace.values("sched_switch", "prev_tid", "prev_state")
             if state in (16, 32)]
    assert len(set(ended)) < len(ended)
    assert weight_of(folded(guest, trace, "--weight", "off-cpu"), "do_task_dead") == 0


def test_weights(weft, program):
    trace = weft.record("--stack", "--", program("stacks"), "sort", "sort", "signal", "forms")
    assert weight_of(folded(weft, trace), ";compare;inlined;mark") == 2
    # A pair counts once.
    assert weight_of(folded(weft, trace), "other_forms") == 3
    assert sorted(folded(weft, trace, "--weight", "bytes * 2").values()) == [20, 400]
    assert [*folded(weft, trace, "--weight", "duration").values()] == trace.values(
        "test:work_exit", "duration")
    for weight, complaint in ("note", "needs a number"), ("byts", "'bytes'"), ("1 +", "column"):
        assert complaint in weft.run("export", "--to", "folded", "--weight", weight, trace.path,
                                     status=2).stderr


def test_a_trace_without_stacks_says_so(weft, program):
    trace = weft.record("--", program("stacks"), "sort")
    result = weft.run("export", "--to", "flamegraph", "-o", "none.svg", trace.path, status=1)
    assert "--stack" in result.stderr and not (weft.folder / "none.svg").exists()


@pytest.fixture
def graph(weft, program):
    trace = weft.record("--stack", "--", program("stacks"), "generated", "sort", "sort", "signal")
    Path(trace.stdout.strip()).unlink()
    assert all(stack.count(";") < 16 for stack in folded(weft, trace))
    weft.run("export", "--to", "flamegraph", "-o", "graph.svg", trace.path)
    return weft.folder / "graph.svg"


def test_names_stay_text_in_a_flame_graph(graph):
    root = ElementTree.parse(graph).getroot()
    assert len(root.findall(f".//{SVG}script")) == 1
    titles = [title.text for title in root.iter(f"{SVG}title")]
    assert "all: 4 stacks, 100.00%" in titles
    assert "js::</text><script>alert(1)</script>]]>;\\x1b: 1 stacks, 25.00%" in titles
    assert not re.search("href|src=|url", graph.read_text())


@pytest.mark.slow
@pytest.mark.browser
def test_a_flame_graph_zooms_and_searches_in_a_browser(graph):
    graph.write_text(graph.read_text().replace("</svg>", """<script>
        document.querySelector('[data-name="in_signal"]').dispatchEvent(new Event("click"));
        document.getElementById("search").value = "SORT";
        document.getElementById("search").dispatchEvent(new Event("input"));
    </script></svg>"""))
    root = ElementTree.fromstring(render(graph))
    shown = {frame.get("data-name"): round(float(frame[1].get("width")))
             for frame in root.iter(f"{SVG}g") if "none" not in frame.get("style", "")}
    assert shown["handle"] == shown["main"] == 1180 and "sort" not in shown
    assert root.find("*[@id='matched']").text == "75.0% matched"
