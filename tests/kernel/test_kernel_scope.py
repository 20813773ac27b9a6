"""Whose kernel events are recorded, and what their contexts say of them."""

import os

from harness import ALICE, Trace

NAMESPACES = ["cgroup", "ipc", "mnt", "net", "pid", "time", "user", "uts"]
IDS = ["uid", "euid", "suid", "gid", "egid", "sgid"]
MARKS = "-e syscall:lseek -f 'fd == -1'"


def marks(trace):
    return sorted(event["offset"] for event in trace.events("syscall_entry_lseek"))


def test_command_is_traced_with_its_whole_tree_and_nobody_else(anywhere, program):
    trace = anywhere.script(f"""
        ("$1" await started mark 99; touch outsider) &
        begin {MARKS} -- sh -c '
            echo weft: >&2; touch started; "$0" mark 1 await outsider
            (env -i setsid "$0" await gone mark 2 &); touch gone' "$1"
        finish""", program("calls"))
    assert marks(trace) == [1, 2]


def test_pids_are_traced_with_the_children_that_they_have_or_get(anywhere, program):
    trace = anywhere.script(f"""
        "$1" await go mark 99 &
        sh -c '"$0" await go mark 1 & "$0" await go mark 2; "$0" threads 1; wait' "$1" &
        echo $!; await sh -c "pgrep -cx -P $! calls | grep -qx 2"
        begin -p $! {MARKS} -e kernel:sched_process_exit
        touch go; finish""", program("calls"))
    assert marks(trace) == [0] * 6 + [1, 2]
    states = {event["pid"]: event for event in trace.events("lttng_statedump_process_state")}
    assert states[int(trace.stdout)]["name"] == "sh"
    assert [state["name"] for state in states.values() if state["ppid"] == int(trace.stdout)] == [
        "calls", "calls"]
    assert len(states) == 3


def test_recorder_that_descends_from_its_target_leaves_itself_out(anywhere, program):
    trace = anywhere.script("""
        begin -p $$ -e 'syscall:*' --buffer-size 1M; echo $recorder; "$1" mark 5; end""",
                            program("calls"))
    pids = {event.pid for event in trace.all}
    assert int(trace.stdout) not in pids and 5 in marks(trace)


def test_cpus_narrow_the_scope(anywhere, program):
    trace = anywhere.record("--cpu", 1, "-e", "syscall:lseek", "--", "sh", "-c",
                            'taskset -c 0 "$0" mark 1; taskset -c 1 "$0" mark 2', program("calls"))
    assert marks(trace) == [2] and {event.cpu for event in trace.all} == {1}


def test_call_that_left_the_cpus_lends_no_later_one_its_entry(host, program):
    trace = host.record("--cpu", 0, "-e", "syscall:sched_setaffinity", "-f", "duration > 100ms",
                        "--", program("calls"), "migrates")
    assert not trace.all


def who(event):
    return event.pid, event.tid, event.context["pid_ns"]


def test_container_is_traced_from_outside(anywhere, program):
    trace = anywhere.record(
        "-e", "test:*,syscall:lseek,kernel:sched_process_fork", "-t", "pid_ns,pid,vppid",
        "--", "unshare", "--pid", "--fork", "--mount-proc", program("calls"), "threads", 1)
    ticks, calls = trace.events("test:tick"), trace.events("syscall_entry_lseek")
    assert sorted(map(who, ticks)) == sorted(map(who, calls))
    assert sorted(who(call)[:2] for call in calls) == [(1, tid) for tid in range(2, 8)]
    fork = trace.events("sched_process_fork")[0]
    assert fork["vtids"] == [calls[0].context["pid"], 1] and calls[0].context["vppid"] == 0
    assert fork["child_ns_inum"] == who(calls[0])[2] != fork["parent_ns_inum"]
    lines = anywhere.json("view", trace.path, "-e", "test:*,syscall:lseek")
    assert {(line["pid_ns"], line["process"]) for line in lines} == {(who(calls[0])[2], "calls")}


def test_recorder_works_inside_a_pid_namespace(anywhere, program):
    inside = ["unshare", "--pid", "--fork", "--mount-proc", "bash", "-ec", """
        "$0" record -o command -e 'test:*,syscall:lseek' -t pid_ns -- "$1" bracket 1
        "$1" await go mark 99 & "$1" await go mark 1 & echo $!
        "$0" record -o attached -e syscall:lseek -p $! -- sh -c 'touch go; sleep 1'
        wait""", anywhere.path, program("calls")]
    pid = int(anywhere.execute(*inside).stdout)
    tick, entry, _ = Trace(anywhere.folder / "command").all
    assert who(tick) == who(entry) and tick.pid < 20
    attached = Trace(anywhere.folder / "attached")
    assert marks(attached) == [1] and attached.all[0].pid == pid


def test_whole_machine_is_traced_but_for_the_recorder(guest, program):
    trace = guest.script("""
        "$1" await go mark 1 & early=$!
        await grep -q calls /proc/$early/comm
        begin -a -k --buffer-size 4M; echo $recorder
        touch go; "$1" mark 2; wait $early; sleep 0.6; end""", program("calls"))
    assert {1, 2} <= set(marks(trace)) and not trace.lost
    recorder = int(trace.stdout)
    assert {event.name[:6] for event in trace.all if event.pid == recorder} == {"sched_"}
    states = {event["name"]: event for event in trace.events("lttng_statedump_process_state")}
    assert states["kthreadd"]["type"] == 1 and states["calls"]["type"] == 0
    assert any(event.pid == 0 for event in trace.events("x86_irq_vectors_local_timer_entry"))
    assert any(event["name"].startswith("virtio") for event in trace.events("irq_handler_entry"))


def test_everyone_in_a_pid_namespace_means_those_in_it(guest, program):
    guest.script("""
        unshare --pid --fork --mount-proc --kill-child weft record -o inside -a -e syscall:lseek \\
            -f 'fd == -1' -- sh -c '"$0" mark 1; touch go; "$0" await done' "$1" &
        "$1" await go mark 99
        nsenter -t $(cat /proc/$!/task/$!/children) --pid "$1" mark 2
        touch done; wait""", program("calls"))
    assert marks(Trace(guest.folder / "inside")) == [1, 2]


def test_cgroup_is_traced_with_those_below_it(guest, program):
    trace = guest.script(f"""
        top=/sys/fs/cgroup/top; mkdir -p $top/below/deeper /sys/fs/cgroup/beside
        run() {{ sh -c 'echo $$ >$1/cgroup.procs; exec "$0" mark $2 sleeps' "$calls" "$@"; }}
        calls=$1
        begin --cgroup $top {MARKS} -e kernel:sched_waking
        run $top 1; run $top/below/deeper 2; run /sys/fs/cgroup/beside 98; "$1" mark 99
        end""", program("calls"))
    assert marks(trace) == [1, 2]
    assert {event["tid"] for event in trace.events("sched_waking")} == {
        event.tid for event in trace.events("syscall_entry_lseek")}


def test_cgroup_of_the_first_version_is_traced(guest, program):
    trace = guest.script(f"""
        mkdir /dev/shm/v1; mount -t cgroup -o freezer none /dev/shm/v1; mkdir -p /dev/shm/v1/a/b
        begin --cgroup /dev/shm/v1/a {MARKS}
        sh -c '"$0" mark 99; echo $$ >/dev/shm/v1/a/b/cgroup.procs; "$0" mark 1' "$1"
        end""", program("calls"))
    assert marks(trace) == [1]


def test_cpu_that_was_offline_at_the_start_counts_its_events(guest, program):
    trace = guest.script(f"""
        echo 0 >/sys/devices/system/cpu/cpu1/online
        begin -p $$ {MARKS}
        echo 1 >/sys/devices/system/cpu/cpu1/online
        taskset -c 1 "$1" mark 1; end""", program("calls"))
    assert not marks(trace) and guest.losses(trace.path)["no_buffer"] >= 2


def test_kernel_and_application_agree_on_every_context(anywhere, program):
    listed = [line for line in anywhere.json("events", "--contexts")
              if not line["name"].startswith(("callstack", "perf"))]
    names = [line["name"] for line in listed]
    trace = anywhere.record(
        "-e", "test:*,syscall:lseek", "-t", ",".join(names), "--",
        "unshare", "--uts", "--net", "sh", "-c", f"""
            hostname box; echo $$ $PPID
            stat -Lc %i {" ".join(f"/proc/self/ns/{kind}" for kind in NAMESPACES)}
            exec nice -n 4 taskset -c 1 "$0" ids bracket 1
        """, program("calls"))
    pid, parent, *namespaces = map(int, trace.stdout.split())
    tick, entry = trace.events("test:tick")[0].context, trace.all[-2].context
    assert list(tick) == [line["name"] for line in listed if line["applications"]]
    assert list(entry) == [line["name"] for line in listed if line["kernel"]]
    assert tick.pop("pthread_id") and tick.pop("ip")
    assert tick == {name: entry[name] for name in tick}
    assert entry.pop("need_reschedule") in (0, 1)
    assert entry == {
        "vpid": pid, "vtid": pid, "pid": pid, "tid": pid, "ppid": parent, "vppid": parent,
        "procname": "calls", "cpu_id": 1, "hostname": "box", "prio": 24, "nice": 4,
        "interruptible": 1, "preemptible": 1, "migratable": 0,
        **{f"{kind}_ns": inode for kind, inode in zip(NAMESPACES, namespaces)},
        **{v + name: value for v in ("", "v") for name, value in zip(IDS, [7, 0, 8, 9, 10, 11])},
    }


def test_ids_in_a_user_namespace(host, program):
    trace = host.record("-e", "syscall:lseek", "-f", "$ctx.vuid == 5 && $ctx.vgid == 6",
                        "-t", "uid,vuid,vgid", "--user", ALICE, "--",
                        "unshare", "--map-user=5", "--map-group=6", program("calls"), "mark", 1)
    context = trace.all[-1].context
    assert (context["uid"], context["vuid"], context["vgid"]) == (ALICE, 5, 6)


def test_applications_contexts_need_no_privileges(weft, program, either_ring):
    rule = ["-e", "test:tick", "-f", f"$ctx.veuid == {os.geteuid()} && $ctx.ip && $ctx.net_ns"]
    command = ["--", program("calls", "-no-pie"), "threads", 1]
    trace = weft.record(*rule, "-t", "none,procname,pthread_id,ip", *command)
    assert len({event.context["pthread_id"] for event in trace.all}) > 1
    assert [event.context["procname"] for event in trace.all] == ["calls"] * 6
    place = weft.execute("addr2line", "-ie", command[1], hex(trace.all[0].context["ip"] - 1))
    assert "calls.c" in place.stdout

    assert len(weft.json("view", trace.path, "-f", "$ctx.ip && $ctx.procname == 'calls'")) == 6
    assert "does not have $ctx.vuid" in weft.run("view", trace.path, "-f", "$ctx.vuid").stderr
    assert "only the kernel's events have it" in weft.record("-t", "prio", *command).stderr
