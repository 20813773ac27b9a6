"""The kernel's tracepoints, and the machines on which it cannot be traced."""

import contextlib
import os
import re
import signal
from pathlib import Path

import pytest

from conftest import on_one_guest
from harness import ALICE, wait_until

AWAIT_DETACHING = "while pgrep -x weft-detach -r R,S,D; do sleep 0.2; done"
WAKE = ["comm", "tid", "prio", "target_cpu"]
LTTNG_FIELDS = {
    "sched_switch": ["prev_comm", "prev_tid", "prev_prio", "prev_state", "next_comm", "next_tid",
                     "next_prio"],
    "sched_waking": [*WAKE, "woken_by"], "sched_wakeup": WAKE, "sched_wakeup_new": WAKE,
    "sched_migrate_task": ["comm", "tid", "prio", "orig_cpu", "dest_cpu"],
    "sched_process_fork": ["parent_comm", "parent_tid", "parent_pid", "parent_ns_inum",
                           "child_comm", "child_tid", "vtids", "child_pid", "child_ns_inum"],
    "sched_process_exec": ["filename", "tid", "old_tid"],
    "sched_process_exit": ["comm", "tid", "prio"], "sched_process_free": ["comm", "tid", "prio"],
    "sched_pi_setprio": ["comm", "tid", "oldprio", "newprio"],
    "irq_handler_entry": ["irq", "name"], "irq_handler_exit": ["irq", "ret"],
    "irq_softirq_entry": ["vec"], "irq_softirq_exit": ["vec"], "irq_softirq_raise": ["vec"],
}


def test_scheduling_events_are_listed_with_lttngs_fields(anywhere):
    listed = {line["name"]: [field["name"] for field in line["fields"]]
              for line in anywhere.json("events", "kernel:sched:*,kernel:irq:*")}
    assert {name: listed[name] for name in LTTNG_FIELDS} == LTTNG_FIELDS


def test_tracepoints_go_by_lttngs_names_too(guest):
    names = {"mm_shrink_slab_start": "mm_vmscan_shrink_slab_start",
             "x86_platform_ipi_entry": "x86_irq_vectors_ipi_entry",
             "regcache_sync": "regmap_regcache_sync",
             "regcache_drop_region": "regcache_drop_region"}
    for spellings in names, names.values():
        listed = guest.json("events", ",".join(f"kernel:{name}" for name in spellings))
        assert {line["name"] for line in listed} == set(names.values())


def test_trace_shows_why_a_program_waited(anywhere, program):
    trace = anywhere.record_sleeps("calls", "-k", "--", "nice", "-n", 5, program("calls"),
                                   "bracket", 1, "sleeps")
    pid = trace.events("test:tick")[0].pid
    assert trace.names()[:4] == [
        "lttng_statedump_start", "lttng_statedump_process_state",
        "lttng_statedump_process_pid_ns", "lttng_statedump_end"]
    assert next(name for name in trace.names() if "syscall" in name) == "syscall_entry_execve"
    assert trace.all[1]["tid"] == pid

    story = [event for event in trace.all if event.name in ("sched_switch", "sched_waking")
             and event.time > trace.events("syscall_entry_nanosleep")[-1].time]
    asleep = next(event for event in story if event.get("prev_state") == 1)
    waking, back = story[story.index(asleep) + 1:][:2]
    assert waking.time - asleep.time > 200_000_000
    assert (asleep["prev_comm"], asleep["prev_tid"], asleep["prev_prio"]) == ("calls", pid, 25)
    assert (waking["comm"], waking["tid"], back["next_tid"]) == ("calls", pid, pid)

    metadata = (trace.path / "kernel/metadata").read_text()
    for line in 'domain = "kernel"', 'tracer_name = "lttng-modules"', "_prev_tid;", "_vtid;":
        assert line in metadata
    lines = anywhere.json("view", trace.path, "-e", "kernel:sched:sched_switch", "-p", pid)
    assert lines and all(line["name"] == "sched_switch" for line in lines)
    assert lines[-1]["thread"] == "calls"


def test_process_events(anywhere):
    trace = anywhere.record("-e", "kernel:sched_process_fork,sched_process_ex*"
                            ",sched_process_wait",
                            "--", "sh", "-c", "/bin/true & echo $$ $!; wait")
    parent, child = map(int, trace.stdout.split())
    [fork] = trace.events("sched_process_fork")
    assert (fork["parent_comm"], fork["parent_pid"], fork["child_tid"]) == ("sh", parent, child)
    assert fork["vtids"][-1] == child
    assert trace.events("sched_process_exec")[1] == {
        "filename": "/bin/true", "tid": child, "old_tid": child}
    assert [event["tid"] for event in trace.events("sched_process_exit")] == [child, parent]
    assert trace.events("sched_process_wait")[0] == {"comm": "sh", "tid": 0, "prio": 20}


def test_interrupts_of_a_busy_program_pair_up(anywhere):
    trace = anywhere.record("-e", "kernel:local_timer_*,softirq_entry",
                            "--", "timeout", "0.3", "sh", "-c", "while :; do :; done", status=124)
    entries, exits = (trace.events(f"x86_irq_vectors_local_timer_{half}")
                      for half in ("entry", "exit"))
    assert len(entries) == len(exits) > 5 and entries[0]["vector"] == 236
    assert trace.events("irq_softirq_entry")


def test_other_tracepoints_have_typed_fields(anywhere):
    trace = anywhere.record(
        "-e", "tracepoint:signal:signal_generate,kernel:task_rename,kernel:raw_syscalls:sys_enter",
        "-e", "kernel:mm_page_alloc",
        "--", "sh", "-c", "trap '' USR1; echo $$; kill -USR1 $$")
    pid = int(trace.stdout)
    [sent] = [event for event in trace.events("signal_generate") if event["pid"] == pid]
    assert (sent["sig"], sent["comm"], sent["code"]) == (signal.SIGUSR1, "sh", 0)
    assert trace.events("task_rename")[0]["newcomm"] == "sh"
    assert [pid, signal.SIGUSR1] in [event["args"][:2] for event in trace.events("sys_enter")]
    assert trace.events("kmem_mm_page_alloc")
    for name in "mm_page_alloc", "kmem_mm_page_alloc", "kmem:mm_page_alloc":
        lines = anywhere.json("view", trace.path, "-e", f"kernel:{name}")
        assert {line["name"] for line in lines} - {"weft:lost"} == {"kmem_mm_page_alloc"}


@pytest.mark.slow
def test_every_tracepoint_loads_or_is_listed_with_the_reason(guest_at_length):
    guest = guest_at_length
    listed = guest.json("events", "kernel:*")
    offered = guest.script("""
        unshare --mount sh -c 'mount -t tracefs none /sys/kernel/tracing
                               cat /sys/kernel/tracing/available_events'""").stdout.split()
    selectors = {line["selector"]: line["unavailable"] for line in listed}
    for name in offered:
        assert bool(selectors[f"kernel:{name}"]) == name.startswith("syscalls:")

    trace = guest.record("-e", "kernel:*", "--", "sh", "-c", "ls -l /proc/$PPID/fd || :")
    assert "warning" not in trace.stderr
    attached = trace.stdout.count("perf_event")
    assert attached > sum(not name.startswith("syscalls:") for name in offered) - 30 > 500
    assert len(set(trace.names())) > 30
    assert len(guest.json("view", trace.path)) >= len(trace.all)
    assert set(guest.losses(trace.path)) <= {"skipped"}
    guest.script(AWAIT_DETACHING)


def test_tracepoints_with_equal_fields_share_a_program(guest, program):
    lister = program("bpf_exists", link="none")
    before = set(guest.execute(lister).stdout.split())
    trace = guest.record("-e", "kernel:cgroup_mkdir,cgroup_rmdir,cgroup_release,cgroup_rename",
                         "--", lister)
    # The other four follow forks, list tasks, dump their state, and dispatch.
    assert len(set(trace.stdout.split()) - before) == 1 + 4


def lock_tracefs(guest, first_byte, count):
    """Returns a process that holds the lock until it reads a line."""
    holder = guest.spawn("unshare", "--mount", "sh", "-ec", f"""
        mount -t tracefs none /sys/kernel/tracing
        exec /usr/bin/python3 -Sc 'import fcntl
fcntl.lockf(3, fcntl.LOCK_SH, {count}, {first_byte}); print(flush=True); input()' \\
            3</sys/kernel/tracing/available_events""")
    assert holder.stdout.readline() == "\n"
    return holder


def test_many_tracepoints_are_left_to_a_process_that_holds_nothing_else(guest, program):
    lister = program("bpf_exists", link="none")
    guest.script(AWAIT_DETACHING)
    before = set(guest.execute(lister).stdout.split())
    # This lock keeps the process from finishing, as a recorder does while it attaches.
    pauser = lock_tracefs(guest, first_byte=0, count=1)
    held = guest.script("""
        weft record -o t -e 'kernel:timer:*' -- true 2>&1 7>&1 9>&1 | cat >summary
        cd /proc/$(pgrep -x weft-detach -r R,S,D)
        readlink cwd fd/* || true
        grep -c 'bpf-map\\|/dev/shm' maps || true
    """).stdout.split()
    assert (held[0], held[-1]) == ("/", "0") and "anon_inode:[perf_event]" in held
    assert all(re.search(r"perf_event|bpf.link|available_events|/dev/null|socket", name)
               for name in held[1:-1])
    wait_until(lambda: len(set(guest.execute(lister).stdout.split()) - before) <= 1,
               "all programs but the dispatcher to be freed")

    pauser.communicate("\n")
    guest.script(AWAIT_DETACHING)
    wait_until(lambda: set(guest.execute(lister).stdout.split()) <= before,
               "the dispatcher to be freed")


@on_one_guest
def test_weft_says_when_it_must_wait_for_the_tracepoints_itself(guest):
    guest.script(AWAIT_DETACHING)
    as_eight_processes = lock_tracefs(guest, first_byte=1, count=8)
    trace = guest.record("-e", "kernel:timer:*,kernel:xen:*,kernel:cgroup:*", "--", "true")
    guest.execute("pgrep", "-x", "weft-detach", "-r", "R,S,D", status=1)
    as_eight_processes.communicate("\n")
    assert re.search(r"detaching from \d\d hooks may take", trace.stderr)


def test_the_detaching_process_is_no_child_of_a_recorder_that_lives_on(host):
    result = host.run("stat", "--repeat", 3, "-o", "counts", "-e", "kernel:timer:*", "--",
                      "sh", "-c", "echo $(ps -o comm= --ppid $PPID)")
    assert result.stdout.splitlines() == ["sh"] * 3


def test_programs_that_the_kernel_skips_are_counted(host, program):
    # Timer interrupts come while the program for the calls is running.
    trace = host.record("-e", "kernel:hrtimer_expire_entry",
                        "-e", "kernel:raw_syscalls:sys_enter", "-f", "id < 0",
                        "--", program("calls"), "threads", 1_000_000)
    assert host.losses(trace.path)["skipped"] > 0
    assert "the kernel skipped weft's program" in trace.stderr


def program_ids(pid):
    infos = []
    for info in Path(f"/proc/{pid}/fdinfo").iterdir():
        # The recorder also opens files for a moment.
        with contextlib.suppress(FileNotFoundError):
            infos.append(info.read_text())
    return {int(number) for info in infos for number in re.findall(r"prog_id:\s+(\d+)", info)}


def test_nothing_stays_after_sigkill(host, program):
    mounts = Path("/proc/self/mountinfo").read_text()
    target = host.spawn("sleep", "600")
    recorder = host.start("-k", "-e", "kernel:signal_generate", "-p", target.pid)
    programs = program_ids(recorder.process.pid)
    exists = [program("bpf_exists", link="none"), *programs]
    assert len(programs) > 20 and len(host.execute(*exists).stdout.split()) == len(programs)
    os.kill(recorder.process.pid, signal.SIGKILL)
    wait_until(lambda: not host.execute(*exists).stdout, "the programs to be freed")
    assert ("tracefs" in Path("/proc/self/mountinfo").read_text()) == ("tracefs" in mounts)


def doctor(result):
    return {line[:14].strip(): line[15:].split()[0] for line in result.stdout.splitlines()}


def test_doctor_finds_all_in_order(anywhere):
    findings = {line["check"]: line["status"] for line in anywhere.json("doctor")}
    for check in "applications", "BTF", "tracefs", "scheduling", "system calls", "tracepoints":
        assert findings[check] == "ok"


def test_user_without_privileges_is_told_so(host):
    for command in ["record", "-k", "--", "true"], ["events", "-k"]:
        result = host.run(*command, user=ALICE, status=125 if "record" in command else 1)
        assert "needs root, or CAP_BPF and CAP_PERFMON; use sudo" in result.stderr
    findings = doctor(host.run("doctor", user=ALICE))
    assert (findings["applications"], findings["privileges"]) == ("ok", "missing")
    result = host.execute("unshare", "-Ur", host.path, "record", "-k", "--", "true", status=125)
    assert "outside any user namespace" in result.stderr
    assert not list(host.folder.iterdir())


def test_kernel_without_btf_is_told_so(host, small_disk):
    enter, _ = small_disk("/sys/kernel/btf", "4k")
    result = host.execute(*enter, host.path, "record", "-k", "--", "true", status=125)
    assert "no BTF" in result.stderr and "CONFIG_DEBUG_INFO_BTF" in result.stderr
    assert doctor(host.execute(*enter, host.path, "doctor"))["BTF"] == "missing"


def test_too_few_descriptors_leave_nothing_behind(host):
    result = host.execute("prlimit", "--nofile=30", host.path, "record", "-k", "--", "true",
                          status=125)
    assert "ulimit -n" in result.stderr and not list(host.folder.iterdir())
    trace = host.execute("prlimit", "--nofile=40:4000", host.path, "record", "-k", "--",
                         "sh", "-c", "ulimit -n")
    assert trace.stdout == "40\n"


def test_lockdown_is_named(guest):
    guest.script("echo confidentiality >/sys/kernel/security/lockdown")
    result = guest.run("record", "-k", "--", "true", status=125)
    assert "lockdown" in result.stderr and "boot with lockdown=" in result.stderr
    assert doctor(guest.run("doctor"))["lockdown"] == "missing"
