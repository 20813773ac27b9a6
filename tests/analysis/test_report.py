"""`weft report`, against figures worked out from Babeltrace's reading."""

import collections
import html
import json
import math
import os
import re
import shutil
import signal

import pytest

from browser import render
from conftest import machine
from harness import wait_until
from ctf.test_foreign_traces import Forgery

HOSTILE = [b"</script><script>document.title='owned'</script>", b"<img src=x onerror=alert(1)>",
           b"\xff\x1b[2J\"'&amp;]]>"]


def report(weft, *arguments):
    [result] = weft.json("report", *arguments)
    return result


def recorded(weft, *arguments):
    """For traces that Babeltrace need not read."""
    path = weft.new_trace()
    weft.run("record", "-o", path, *arguments)
    return path


def durations_of(trace):
    return [trace.values(f"test:{name}_exit", "duration") for name in ("request", "part")]


def check_figures(pair, durations):
    durations = sorted(durations)
    assert (pair["count"], pair["total_ns"], pair["min_ns"], pair["max_ns"]) == (
        len(durations), sum(durations), durations[0], durations[-1])
    for key, share in ("p50_ns", 0.5), ("p90_ns", 0.9), ("p99_ns", 0.99):
        exact = durations[math.ceil(round(share * len(durations), 6)) - 1]
        assert exact <= pair[key] <= 1.01 * exact and pair[key] in durations
    assert [slow["duration_ns"] for slow in pair["slowest"]] == durations[::-1][:5]


def test_figures_of_spans(weft, program):
    trace = weft.record("--", program("slow"), "nest")
    result = report(weft, trace.path)
    assert result["events"] == collections.Counter(trace.names())
    assert result["lost"] == {"total": 0, "by_cause": {}} and result["unmatched"] == {}
    requests, parts = durations_of(trace)
    request, part = result["pairs"]["test:request"], result["pairs"]["test:part"]
    check_figures(request, requests)
    check_figures(part, parts)
    assert (request["errors"], part["errors"]) == (29, 0)
    outer = sum(parts[1::2])
    assert (request["self_ns"], part["self_ns"]) == (sum(requests) - outer, outer)
    assert [(thread["thread"], thread["events"], thread["running_ns"])
            for thread in result["threads"]] == [("slow", len(trace.all), None)]
    text = weft.run("report", trace.path).stdout
    assert re.search(r"^ +300 .* 29  test:request$", text, re.M)
    assert re.search(rf"test:request span_id=\d+ id={requests.index(max(requests))}\b", text)
    assert "sudo weft record -k" in " ".join(text.split())


@pytest.mark.parametrize("when", ["record", "report"])
def test_exits_alone_are_whole_pairs(weft, program, when):
    rule = ["-e", "test:request,part", "-f", "duration > 0"]
    trace = weft.record(*rule * (when == "record"), "--", program("slow"), "nest")
    pairs = report(weft, trace.path, *rule * (when == "report"))["pairs"]
    requests, parts = durations_of(trace)
    check_figures(pairs["test:request"], requests)
    assert pairs["test:part"]["self_ns"] == sum(parts[1::2])


def test_spans_that_do_not_nest(weft, program):
    trace = weft.record("--", program("slow"), "overlap")
    result = report(weft, trace.path)
    pair = result["pairs"]["test:request"]
    check_figures(pair, trace.values("test:request_exit", "duration"))
    assert pair["self_ns"] == pair["total_ns"] and pair["count"] == 3
    assert result["unmatched"] == {"test:request": {"unended": 1, "unbegun": 0, "across_losses": 0}}
    text = weft.run("report", trace.path).stdout
    assert "ended on another thread" in text and "leave out 1 whose end is not in" in text


def test_two_plain_events_as_a_pair(weft, program):
    trace = weft.record("--", program("slow"), "nest")
    pair = report(weft, trace.path, "--pair", "test:sent,answered")["pairs"][
        "test:sent,test:answered"]
    check_figures(pair, [end.time - start.time for start, end in
                         zip(trace.events("test:sent"), trace.events("test:answered"))])
    assert pair["errors"] == 3

    trace = weft.record("--", program("slow"), "overlap")
    name, times = "test:sent,test:answered", {(e.name, e.get("id")): e.time for e in trace.all}
    assert name not in report(weft, trace.path, "--pair", name)["pairs"]
    result = report(weft, trace.path, "--pair", name, "--key", "id")
    check_figures(result["pairs"][name],
                  [times["test:answered", n] - times["test:sent", n] for n in range(3)])
    assert result["unmatched"][name] == {"unended": 1, "unbegun": 1, "across_losses": 0}


@pytest.mark.parametrize("options, complaint", [
    ("--pair test:sent", "takes two events"),
    ("--pair test:sent,test:answerd", "did you mean 'test:answered'"),
    ("--pair test:sent,answered --key ret", "'test:sent' has no field 'ret'"),
    ("--pair test:sent,request_exit", "half of a pair already"),
    ("--key id", "belongs to a --pair"),
    ("--top 0", "at least 1"),
])
def test_mistakes_are_named(weft, program, options, complaint):
    trace = recorded(weft, "--", program("slow"), "overlap")
    assert complaint in weft.run("report", trace, *options.split(), status=2).stderr


def planted(weft, program, cause, *options, before=()):
    trace = recorded(weft, "-k", *options, "--", *before, program("slow"), cause)
    result = report(weft, trace)
    [slow] = [slow for slow in result["slowest"] if slow["fields"].endswith("id=7")]
    assert sum(cause["duration_ns"] for cause in slow["causes"]) == slow["duration_ns"]
    return slow, result, weft.run("report", trace).stdout


@pytest.mark.parametrize("before", [[], ["unshare", "--pid", "--fork"]], ids=["plain", "contained"])
def test_it_names_a_lock_and_its_holder(anywhere, program, before):
    slow, result, text = planted(anywhere, program, "lock", before=before)
    cause = next(cause for cause in slow["causes"] if cause["state"] == "blocked")
    assert cause["syscall"] == "futex" and cause["by"].startswith("holder[")
    assert cause["duration_ns"] > 2e8 and "blocked in futex, woken by holder[" in text
    [main] = [thread for thread in result["threads"] if thread["thread"] == "slow"]
    assert main["blocked_ns"] >= slow["blocked_ns"]
    names = sorted(thread["thread"] for thread in result["threads"])
    assert names == ["holder", "slow", *before[:1]]
    assert result["pairs"]["syscall_futex"]["max_ns"] >= cause["duration_ns"]
    assert result["unmatched"] == {}
    assert result["notes"] == [] or not hasattr(anywhere, "guest")


def test_a_thread_that_ends_in_a_container_stays_one_thread(host, program):
    slow, result, _ = planted(host, program, "brief", before=["unshare", "--pid", "--fork"])
    assert slow["running_ns"] > 0
    assert sorted(thread["thread"] for thread in result["threads"]) == ["slow", "slow", "unshare"]


@pytest.mark.parametrize("guest", [machine("6.1")], indirect=True)
def test_threads_that_have_a_containers_id_in_turn_share_a_row(guest, program):
    twice = '"$0" lock; echo 1 >/proc/sys/kernel/ns_last_pid; "$0" lock; sleep 1'
    result = report(guest, recorded(guest, "-e", "test:*,kernel:sched_switch,sched_process_exit",
                                    "--", "unshare", "-pf", "sh", "-c", twice, program("slow")))
    rows = [thread for thread in result["threads"] if thread["thread"] in ("slow", "holder")]
    assert sorted(row["thread"] for row in rows) == ["holder", "slow"]
    assert all(row["blocked_ns"] > 6e8 for row in rows)
    assert [slow["blocked_ns"] > 3e8 for slow in result["slowest"][:2]] == [True, True]


@pytest.mark.parametrize("guest", [machine("6.1")], indirect=True)
def test_an_event_inside_a_switch_does_not_end_the_wait(guest, program):
    trace = recorded(guest, "-e", "syscall:nanosleep", "-e",
                     "kernel:sched_switch,sched_waking,x86_fpu_regs_deactivated",
                     "--", program("calls"), "sleeps")
    result = report(guest, trace)
    assert result["events"]["x86_fpu_regs_deactivated"] and result["notes"] == []
    assert result["threads"][0]["blocked_ns"] > 2e8 and result["slowest"][0]["blocked_ns"] > 2e8


@pytest.mark.parametrize("guest", [machine("6.1")], indirect=True)
def test_a_wake_up_alone_does_not_prove_a_wait(guest):
    # A thread can be woken before it has left its CPU. This trace looks just as that one would.
    trace = recorded(guest, "-e", "kernel:sched_waking", "-f", "woken_by == 2",
                     "-e", "kernel:sched_switch", "-f", "prev_state == 16 || prev_state == 32",
                     "--", "sleep", 0.1)
    # As in a snapshot, no dump of the state says that it was asleep.
    metadata = trace / "kernel/metadata"
    metadata.write_text(metadata.read_text().replace(" _status;", " _ignored;"))
    result = report(guest, trace)
    assert result["events"]["sched_waking"] == 1 and result["notes"] == []
    assert [thread["blocked_ns"] for thread in result["threads"]
            if thread["thread"] == "sleep"] == [0]


def test_it_tells_of_waits_without_an_end(host, program):
    shutil.copy(program("calls"), host.folder / "sleeper")
    trace = host.record("-e", "syscall:nanosleep", "-e", "kernel:sched_switch",
                        "-f", "prev_comm == 'sleeper' && prev_state == 1",
                        "--", "./sleeper", "sleeps")
    result = report(host, trace.path)
    assert result["slowest"][0]["causes"][0]["state"] == "unknown"
    assert [thread["blocked_ns"] for thread in result["threads"]] == [0]
    assert f"leave out {len(trace.events('sched_switch'))} wait" in result["notes"][0]


def test_it_names_a_wait_for_a_cpu_and_who_had_it(anywhere, program):
    slow, _, text = planted(anywhere, program, "starve")
    assert slow["waiting_ns"] > 2 * slow["running_ns"] and slow["causes"][0]["state"] == "waiting"
    rivals = [cause["by"] for cause in slow["causes"] if cause["by"]]
    # Others may have had the CPU for longer, such as a ksoftirqd in a guest that was held up.
    assert any(rival.startswith("hog[") for rival in rivals) or not hasattr(anywhere, "guest")
    assert f"waiting for a CPU, behind {rivals[0]}" in text


def test_it_names_a_computation_and_its_function(anywhere, program):
    slow, result, text = planted(anywhere, program, "compute", "-e", "test:*", "-e", "sample:199hz",
                                 "--stack")
    assert slow["running_ns"] > 3e8 > 10 * slow["blocked_ns"] and slow["hot_function"] == "crunch"
    assert re.search(r"on a CPU, with \S+ of the samples in crunch", text)
    assert any(stack["frames"][0] == "crunch" for stack in result["stacks"])


def test_system_calls_and_functions(host, probed):
    slow = probed(host, "-DWEFT_DISABLE", name="slow")
    trace = host.record("-e", "syscall:*", "-e", f"uretprobe:{slow}:crunch", "--", slow, "compute")
    pairs = report(host, trace.path)["pairs"]
    check_figures(pairs["crunch"], trace.values("crunch_exit", "duration"))
    opens = zip(trace.events("syscall_entry_openat"), trace.events("syscall_exit_openat"))
    check_figures(pairs["syscall_openat"], [end.time - start.time for start, end in opens])
    assert pairs["syscall_openat"]["errors"] == sum(
        ret < 0 for ret in trace.values("syscall_exit_openat", "ret"))
    assert 0 < pairs["crunch"]["total_ns"] - pairs["crunch"]["self_ns"] <= (
        pairs["syscall_clock_gettime"]["total_ns"])


def test_a_pair_across_a_loss_is_left_out(weft, program):
    puppet = weft.puppet(program("puppet"))
    recorder = weft.start("--buffer-size", "4k", "-p", puppet.pid)
    puppet("pin 0")
    puppet("tick 1")
    recorder.pause()
    puppet("tick 5000")
    recorder.resume()
    wait_until(lambda: len(weft.peek(recorder.path).splitlines()) > 50)
    puppet("tick 1")
    trace = recorder.stop()
    result = report(weft, trace.path, "--pair", "test:tick,tick")
    assert result["lost"] == {"total": trace.lost, "by_cause": {"buffer_full": trace.lost}}
    assert result["unmatched"]["test:tick,test:tick"]["across_losses"] == 1
    assert result["pairs"]["test:tick,test:tick"]["count"] == len(trace.all) - 2
    assert "Events were lost between" in result["notes"][0]


@pytest.mark.parametrize("clock", ["monotonic", "fast"])
def test_snapshots_merge_without_repeats_and_tell_of_their_edge(weft, program, clock):
    puppet = weft.puppet(program("puppet"))
    recorder = weft.start("--snapshot", "--clock", clock, "--buffer-size", "64k", "-p", puppet.pid)
    puppet("pin 0")
    for number, count in enumerate([10, 1000, 1000, 1000, 1000, 9000], 1):
        puppet(f"tick {count}")
        recorder.process.send_signal(signal.SIGUSR2)
        while "wrote" not in recorder.process.stderr.readline():
            continue
    recorder.process.terminate()
    recorder.finish()
    parts = sorted(recorder.path.iterdir())

    def ticks(*paths):
        return [line["fields"]["n"] for line in weft.json("view", *paths)]

    def has_edge(*paths):
        return any("edge of a snapshot" in note for note in report(weft, *paths)["notes"])

    assert ticks(*parts[:5]) == ticks(*parts[4::-1]) == list(range(4010))
    assert ticks(recorder.path) == [*range(4010), *ticks(parts[5])]
    assert not has_edge(*parts[4::-1])
    assert [has_edge(parts[0]), has_edge(*parts[:5]), has_edge(parts[4]), has_edge(*parts)] == [
        False, False, True, True]


def test_traced_text_stays_text(weft, program):
    trace = recorded(weft, "--", program("slow"), "hostile", *HOSTILE)
    text = weft.run("report", trace).stdout
    assert text.isascii() and "\x1b" not in text and r"=<b>\x1b[2J\xff" in text
    assert report(weft, trace)["threads"][0]["thread"] == '=<b>\x1b[2J\\xff"'


PROBE = """<script>
    document.querySelector('[data-name="say_all"]').dispatchEvent(new Event("click"));
    const sizes = (selector) => [...document.querySelectorAll(selector)]
        .map((node) => node.getBoundingClientRect()).filter((box) => box.width * box.height).length;
    document.body.dataset.found = JSON.stringify({
        title: document.title, text: document.querySelector("main").innerText,
        foreign: document.querySelectorAll("img, link, iframe, [src], [href], [onerror]").length,
        scripts: document.querySelectorAll("script").length, above: sizes(".frame.above"),
        timelines: sizes(".timeline"), marks: sizes(".timeline .mark"),
        histograms: sizes(".histogram"), bars: sizes(".histogram rect"), rates: sizes(".rate rect"),
    });
</script>"""


@pytest.mark.slow
@pytest.mark.browser
def test_the_page_in_a_browser(weft, program):
    trace = recorded(weft, "--stack", "--", program("slow"), "hostile", *HOSTILE)
    page = weft.folder / "page.html"
    assert weft.run("report", "--html", page, trace).stdout == ""
    page.write_text(page.read_text().replace("</body>", PROBE + "</body>"))
    found = json.loads(html.unescape(re.search(r'data-found="([^"]*)"', render(page))[1]))
    assert found["title"].endswith("weft report") and (found["foreign"], found["scripts"]) == (0, 2)
    assert all(text.decode() in found["text"] for text in HOSTILE[:2])
    assert (found["timelines"], found["marks"], found["histograms"]) == (3, 3, 1)
    assert found["bars"] and found["rates"] and found["above"]


def test_a_window_has_its_own_length_and_only_traced_threads(host, program):
    trace = recorded(host, "-k", "--", program("slow"), "lock")
    whole = report(host, trace)
    begin = whole["slowest"][0]["time_ns"] + 100000000
    result = report(host, trace, "--begin", f"{begin:010}")
    assert (result["begin_ns"], result["end_ns"]) == (begin, whole["end_ns"])
    blocked = {thread["thread"]: thread["blocked_ns"] for thread in result["threads"]}
    assert set(blocked) == {"slow", "holder"} and blocked["slow"] > 2e8
    assert "after --end" in host.run("report", trace, "--begin", 2, "--end", 1, status=2).stderr


def test_a_pair_across_damage_is_left_out(weft, program):
    weft.run("record", "-o", "trace", "--block", "--buffer-size", "4k", "--", program("puppet"),
             input="pin 0\ntick 2000\n")
    stream = next(weft.folder.rglob("channel0_0"))
    data = stream.read_bytes()
    stream.write_bytes(data[:9000] + b"\xc8" * 100 + data[9100:])
    [result] = weft.json("report", "trace", "--pair", "test:tick,tick", status=1)
    assert result["damaged"] and "damaged" in result["notes"][0]
    assert result["unmatched"]["test:tick,test:tick"]["across_losses"] == 1


def test_a_wake_up_in_an_interrupt_names_no_bystander(host, program, perfetto):
    cpu = min(os.sched_getaffinity(0))
    spin = f"taskset -c {cpu} sh -c 'while :; do :; done' & taskset -c {cpu} $0; kill $!"
    path = host.new_trace()
    host.run("record", "-o", path, "-e", "test:*,kernel:sched_switch,sched_waking", "--stack",
             "--", "sh", "-c", spin, program("pairing"), input="alarm\n")
    [cause] = [cause for cause in report(host, path)["slowest"][0]["causes"]
               if cause["state"] == "blocked" and cause["duration_ns"] > 1e7]
    assert (cause["by"], cause["wake_source"]) == ("a timer", "timer")
    assert re.search(r"sigsuspend.*;\[woken by a timer\]",
                     host.run("export", "--to", "folded", "--weight", "off-cpu", path).stdout)
    wakers, instants, states = perfetto(
        host, path,
        "select distinct waker_utid from thread_state where waker_utid is not null "
        "and ts in (select ts from slice where name = 'weft:woken')",
        "select extract_arg(arg_set_id, 'debug.by') from slice where name = 'weft:woken'",
        "select distinct end_state from sched")
    assert wakers == [(0,)] and ("a timer",) in instants and ("W",) not in states

    # As in a trace of 0.1, which has neither the wake-up's context nor any interrupts.
    metadata = path / "kernel/metadata"
    metadata.write_text(metadata.read_text().replace("_woken_by", "_ignored"))
    assert re.search(r"blocked, woken by (\S+ or )?an interrupt", host.run("report", path).stdout)
    assert all(cause.get("wake_source") != "task"
               for cause in report(host, path)["slowest"][0]["causes"])


def test_a_waker_that_may_be_a_bystander_is_not_given_as_a_fact(host, program):
    """The trace loses its record of what woke each thread, as if Weft 0.1 had written it."""
    # Interrupts' own events would show that the waker was no interrupt.
    trace = recorded(host, "-k", "-x", "*irq*", "--", program("slow"), "lock")
    metadata = trace / "kernel/metadata"
    metadata.write_text(metadata.read_text().replace("woken_by", "anything"))
    [slow] = [slow for slow in report(host, trace)["slowest"] if slow["fields"].endswith("id=7")]
    cause = next(cause for cause in slow["causes"] if cause["state"] == "blocked")
    assert re.fullmatch(r"holder\[.*\] or an interrupt on its CPU", cause["by"])


def test_a_brief_last_task_is_not_blamed_for_the_whole_wait_after_a_wake_up(weft):
    ms, forgery = 1000000, Forgery("<")
    forgery.switch(100 * ms, b"swapper/0", 0, 0, b"reader", 10)
    forgery.event(130 * ms, 2, 8, "B Q H", 3, 4096, 7)
    forgery.switch(140 * ms, b"reader", 10, 1, b"first", 11)
    forgery.event(150 * ms, 1, 4, "I", 10)
    forgery.switch(170 * ms, b"first", 11, 0, b"hog", 12)
    forgery.switch(470 * ms, b"hog", 12, 0, b"ksoftirqd/0", 13)
    forgery.switch(471 * ms, b"ksoftirqd/0", 13, 1, b"reader", 10)
    forgery.event(475 * ms, 40, 8, "q", 0)
    [report] = weft.json("report", forgery.write(weft.folder / "trace"))
    waits = {cause["by"] and cause["by"].split("[")[0]: cause["duration_ns"]
             for cause in report["slowest"][0]["causes"] if cause["state"] == "waiting"}
    assert waits == {None: 20 * ms, "hog": 300 * ms, "ksoftirqd/0": ms}


def test_a_wait_for_a_cpu_is_shared_among_those_who_had_it(weft):
    ms, forgery = 1000000, Forgery("<")
    forgery.switch(100 * ms, b"swapper/0", 0, 0, b"reader", 10)
    forgery.event(110 * ms, 2, 8, "B Q H", 3, 4096, 7)
    forgery.switch(120 * ms, b"reader", 10, 0, b"hog", 11)
    forgery.switch(420 * ms, b"hog", 11, 0, b"brief", 12)
    forgery.switch(421 * ms, b"brief", 12, 1, b"reader", 10)
    forgery.event(430 * ms, 40, 8, "q", 1)
    [slow] = report(weft, forgery.write(weft.folder / "trace"))["slowest"]
    assert [(cause["by"], cause["duration_ns"]) for cause in slow["causes"]
            if cause["state"] == "waiting"] == [("hog[/11]", 300 * ms), ("brief[/12]", ms)]
