"""System calls, on each kernel."""

import collections
import platform
import re
import shutil
import subprocess
import sys

import pytest

from guests import GuestWeft
from harness import Trace, summary


def read_marks(path):
    """(thread, what, number) for each event. Babeltrace's own output is quicker than its API."""
    lines = subprocess.run(["babeltrace2", path], check=True, capture_output=True, text=True).stdout
    pattern = r"(tick|entry|exit)\w*: .*?vtid = (\d+) }, (?:.*(?:\bn|offset) = (\d+))?"
    return [(int(tid), what, int(n or -1)) for what, tid, n in re.findall(pattern, lines)]


def in_order(count):
    return [step for n in range(count) for step in [("tick", n), ("entry", n), ("exit", -1)]]


def test_calls_lie_between_the_events_that_bracket_them(anywhere, program):
    anywhere.run("record", "-o", "trace", "--strict", "-e", "test:*,syscall:lseek",
                 "--buffer-size", "32M", "--", program("calls"), "bracket", 100_000)
    assert [mark[1:] for mark in read_marks(anywhere.folder / "trace")] == in_order(100_000)


@pytest.mark.realtime
def test_each_of_more_threads_than_cpus_keeps_its_order(anywhere, program):
    count = 3000 if isinstance(anywhere, GuestWeft) else 15_000
    anywhere.run("record", "-o", "trace", "--strict", "-e", "test:*,syscall:lseek",
                 "-e", "kernel:sched_switch", "--buffer-size", "32M",
                 "--", program("calls"), "threads", count)
    threads = collections.defaultdict(list)
    for tid, *step in read_marks(anywhere.folder / "trace"):
        threads[tid].append(tuple(step))
    assert list(threads.values()) == [in_order(count)] * 6


def test_counts_agree_with_strace(anywhere):
    command = ["sh", "-c", "find /usr/share/common-licenses -type f -exec cksum {} + >sums; id"]
    anywhere.execute(*command)
    # On arm64 the loader aligns each library, with a munmap that depends on its random address.
    fixed = ["setarch", "--addr-no-randomize"]
    anywhere.execute(*fixed, "strace", "-f", "-qq", "-e", "signal=none", "-o", "calls", *command)
    calls = re.findall(r"^\d+ +(\w+)\(", (anywhere.folder / "calls").read_text(), re.MULTILINE)
    renamed = {"uname": "newuname", "fstat": "newfstat"}
    expected = collections.Counter(renamed.get(call, call) for call in calls)

    done = anywhere.execute(*fixed, anywhere.path, "record", "-o", "trace", "-e", "syscall:*",
                            "--strict", "--", *command)
    names = Trace(anywhere.folder / "trace", done).names()
    assert names[0] == "syscall_entry_execve" and sum(expected.values()) > 300
    assert collections.Counter(name[14:] for name in names if "_entry_" in name) == expected


def test_strings_are_whole_or_marked(anywhere, program):
    trace = anywhere.record("-e", "syscall:faccessat,renameat", "--", program("calls"), "strings")
    # On arm64, the dynamic linker makes this call too.
    shown = [line for line in anywhere.json("view", trace.path, "-x", "syscall_exit_*")
             if line["fields"].get("filename") != "/etc/ld.so.preload"]
    assert [line["fields"].get("filename", line["fields"]) for line in shown] == [
        "", "a" * 4096, "b" * 4096 + "...(cut)", "(null)", None, '\\xff\033[31m"', "/late/one",
        "/late/two", "/early",
        {"olddfd": -1, "oldname": "/no/old", "newdfd": -2, "newname": "/no/new"}]
    assert trace.events("syscall_entry_faccessat")[-5]["filename"] == "(unreadable)"
    assert "1 cut to fit" in trace.stderr and "1 had a field that could" in trace.stderr
    anywhere.run("record", "--strict", "-e", "syscall:faccessat", "--", program("calls"),
                 "strings", status=125)


def test_entry_of_a_call_that_blocks_gets_its_string(anywhere, program):
    trace = anywhere.record("-e", "syscall:openat,test:*", "--", program("calls"), "blocked")
    entries = [event["filename"] for event in trace.all if "entry" in event.name]
    assert entries[-2:] == ["fifo", "./fifo"]


def test_many_late_strings_all_arrive(host, program):
    host.run("record", "--strict", "-e", "syscall:faccessat", "--", program("calls"), "cold")


@pytest.mark.realtime
def test_exec_has_its_arguments(anywhere, program):
    trace = anywhere.record("-e", "syscall:execve*", "--", program("calls"), "execs")
    late, failed, at, long = trace.all[2::2]
    assert (late["filename"], late["argv"]) == ("/bin/true", ["late", "a b", ""])
    assert (failed["filename"], failed["argv"]) == ("/no/such", ["failed"])
    assert (at.name, at["fd"], at["argv"]) == ("syscall_entry_execveat", -100, ["at"])
    assert long["argv"] == ["x" * 4096 + "...(cut)", *["y" * 1000] * 13, "...(cut)"]
    assert [(event.name, event["ret"]) for event in trace.all[3::2]] == [
        ("syscall_exit_execve", 0), ("syscall_exit_execve", -2), ("syscall_exit_execveat", 0),
        ("syscall_exit_execve", 0)]
    alone = anywhere.record("-e", "syscall:execve", "--", program("calls"), "execs")
    assert len(alone.events("syscall_exit_execve")) == 4


@pytest.mark.realtime
def test_sockets_have_their_addresses(anywhere, program):
    trace = anywhere.record("-e", "syscall:bind,connect,accept,getsockname,send*,pipe2",
                            "--", program("calls"), "sockets")
    server, client, *ends = map(int, trace.stdout.split())
    assert [(event.name[8:], event["family"], event["port"], event["address"])
            for event in trace.all if "address" in event] == [
        ("entry_bind", 2, 0, "127.0.0.1:0"),
        ("exit_getsockname", 2, server, f"127.0.0.1:{server}"),
        ("entry_connect", 2, server, f"127.0.0.1:{server}"),
        ("exit_accept", 2, client, f"127.0.0.1:{client}"),
        ("entry_sendto", 0, 0, ""),
        ("entry_connect", 10, 443, "[::1]:443"),
        ("entry_connect", 1, 0, "@name"),
        ("entry_sendmsg", 1, 0, "/run/x"),
        ("exit_accept", 0, 0, ""),
        ("exit_getsockname", 2, server, "...(cut)"),
    ]
    assert trace.events("syscall_exit_pipe2")[0]["fds"] == ends


@pytest.mark.skipif(platform.machine() != "x86_64", reason="makes x86's 32-bit calls")
def test_odd_numbers_get_no_wrong_name(anywhere, program):
    trace = anywhere.record("-e", "syscall:unknown,access,dup2,getpid,mkdir,rt_sigreturn",
                            "--", program("calls"), "odd")
    events = [(event.name, {name: event[name] for name in event if name[0] != "_"})
              for event in trace.all]
    first = events.index(("syscall_entry_unknown", {"id": 999, "args": [1, 2, 3, 4, 5, 6]}))
    events = events[first + 1:]
    assert events[:-2] == [
        ("syscall_exit_unknown", {"id": 999, "ret": -38}),
        ("syscall_entry_unknown", {"id": 100000, "args": [0] * 6}),
        ("syscall_exit_unknown", {"id": 100000, "ret": -38}),
        ("syscall_entry_rt_sigreturn", {}),
        ("syscall_exit_rt_sigreturn", {"ret": 0}),
        ("compat_syscall_entry_access", {"filename": "/no/where", "mode": 4}),
        ("compat_syscall_exit_access", {"ret": -2}),
        ("compat_syscall_entry_mkdir", {"pathname": "/no/where", "mode": 4}),
        ("compat_syscall_exit_mkdir", {"ret": -2}),
    ]
    assert [(name, fields["id"]) for name, fields in events[-2:]] == [
        ("compat_syscall_entry_unknown", 998), ("compat_syscall_exit_unknown", 998)]


@pytest.fixture
def calls32(program):
    if platform.machine() != "x86_64":
        pytest.skip("makes x86's 32-bit calls")
    return program("calls32", "-no-pie", link="none")


def compat_events(weft, trace, half="entry", *options):
    prefix = f"compat_syscall_{half}_"
    return [(line["name"].removeprefix(prefix), line["fields"])
            for line in weft.json("view", trace.path, *options) if line["name"].startswith(prefix)]


def test_name_takes_the_32_bit_forms_of_its_call(anywhere, calls32):
    rule = "-e", "syscall:stat,mmap,lseek,fcntl,getuid,clock_gettime,futex,pread64"
    trace = anywhere.record(*rule, "--", calls32)
    entries = dict(compat_events(anywhere, trace, "entry", *rule))
    assert list(entries) == ["stat64", "mmap2", "_llseek", "fcntl64", "getuid32",
                             "clock_gettime64", "futex_time64", "pread64"]
    assert entries["stat64"]["filename"] == "/no/where"
    assert (entries["mmap2"]["len"], entries["mmap2"]["off"]) == (8192, 0x300000 * 4096)
    assert entries["_llseek"] == {"fd": -1, "offset": 5 << 32 | 7, "whence": 1}
    assert entries["pread64"]["pos"] == 1 << 32 | 1
    by_position = compat_events(anywhere, trace, "entry", "-e", "syscall:mmap2", "-f", "arg2 == 8k")
    assert len(by_position) == 1
    text = anywhere.run("view", trace.path).stdout
    assert "(ENOENT)" in text and "whence=SEEK_CUR" in text


def test_operations_of_socketcall_and_ipc_are_calls_of_their_own(anywhere, calls32):
    trace = anywhere.record("-e", "syscall:bind,getsockname,sendto,listen,shutdown,semop,msgrcv",
                            "--", calls32)
    names, (bind, _, send, listen, shutdown, semop, *receives) = zip(
        *compat_events(anywhere, trace))
    assert names == ("bind", "getsockname", "sendto", "listen", "shutdown", "semop", "msgrcv",
                     "msgrcv")
    assert bind["address"] == "127.0.0.1:0" and (send["len"], send["addr_len"]) == (5, 0)
    assert (listen, shutdown) == ({"fd": -1, "backlog": 42}, {"fd": None, "how": None})
    assert (semop["semid"], semop["nsops"]) == (-1, 2)
    assert [(fields["msgsz"], fields["msgtyp"]) for fields in receives] == [(3, 6), (3, 7)]
    exits = compat_events(anywhere, trace, "exit")
    assert tuple(name for name, _ in exits) == names and exits[1][1]["port"] > 0


@pytest.mark.parametrize("rules, expected", [
    (["-e", "syscall:listen", "-f", "backlog == 42"], ["listen"]),
    (["-e", "syscall:listen,bind", "-f", "ret < 0 && backlog == 42"], ["listen"]),
    (["-e", "syscall:socketcall"], ["socketcall"] * 7),
    (["-e", "syscall:socketcall,bind", "-x", "syscall:socket,getsockname,sendto,shutdown"],
     ["bind", "socketcall", "socketcall"]),
], ids=["entry", "exit", "itself", "excluded"])
def test_rules_choose_among_the_operations_of_socketcall(host, calls32, rules, expected):
    trace = host.record(*rules, "--", calls32)
    assert [name for name, _ in compat_events(host, trace, "exit")] == expected


def test_view_finds_an_operation_among_all_calls(host, calls32):
    trace = host.record("-e", "syscall:*", "--", calls32)
    [(name, fields)] = compat_events(host, trace, "entry", "-e", "syscall:bind")
    assert (name, fields["arg1"]) == ("socketcall", 2)
    rows = host.rows("stat", "-e", "syscall:socketcall", "--", calls32)
    assert [row["count"] for row in rows if row["name"] == "compat_syscall_exit_socketcall"] == [7]


def test_calls_that_are_newer_than_the_headers_have_names(host):
    script = "import ctypes; [ctypes.CDLL(None).syscall(n, -1, 0, 0, 0) for n in (451, 470, 472)]"
    trace = host.record("-e", "syscall:cachestat,listns,fchroot,unknown", "-x", "syscall_exit_*",
                        "--", sys.executable, "-c", script)
    assert [name[14:] for name in trace.names()] == ["cachestat", "listns", "fchroot"]


def test_calls_that_probes_make_are_left_out(anywhere, program):
    calls = shutil.copy(program("calls"), anywhere.folder)
    trace = anywhere.record("-e", f"uretprobe:{calls}:returns_at_once", "-e", "syscall:*",
                            "--", calls, "returns")
    assert len(trace.events("returns_at_once_exit")) == 3
    assert [name for name in trace.names() if "unknown" in name or "probe" in name] == []


@pytest.mark.realtime
def test_fields_that_all_events_have_are_left_out(anywhere):
    trace = anywhere.record("-x", "lttng_statedump_*", "-e", "syscall:exit_group",
                            "-e", "kernel:task_rename", "--", "sh", "-c", "exit 7", status=7)
    renamed, exited = trace.all
    assert renamed["newcomm"] == "sh" and not [name for name in renamed if "common" in name]
    assert exited == {"error_code": 7}


def test_paths_are_strings_on_a_kernel_that_clang_built(host):
    script = """
        mount -t tracefs tracefs /sys/kernel/tracing
        format=/sys/kernel/tracing/events/syscalls/sys_enter_execve/format
        sed '/field:/s/ *\\*/ __attribute__((btf_type_tag("user"))) */g' $format >format
        mount --bind format $format
        exec "$0" record -o trace -e syscall:execve -- /bin/true one"""
    host.execute("unshare", "--mount", "sh", "-ec", script, host.path)
    assert '("user"))) * filename' in (host.folder / "format").read_text()
    fields = host.json("view", "trace")[0]["fields"]
    assert (fields["filename"], fields["argv"]) == ("/bin/true", ["/bin/true", "one"])


def test_call_is_known_by_both_its_names(host):
    for name in "uname", "newuname":
        trace = host.record("-e", f"syscall:{name}", "--", "uname")
        assert trace.names() == ["syscall_entry_newuname", "syscall_exit_newuname"]
        assert len(host.json("view", trace.path, "-e", "syscall:uname")) == 2


def test_full_ring_loses_an_exact_number(anywhere, program):
    trace = anywhere.script("""
        "$1" await go bracket 20000 & load=$!
        begin -p $load --buffer-size 64k -e syscall:lseek
        kill -STOP $recorder; touch go; wait $load; kill -CONT $recorder
        finish""", program("calls"))
    assert len(trace.all) + trace.lost == 40_000 and trace.lost > 30_000
    assert anywhere.losses(trace.path) == {"buffer_full": trace.lost}
    assert trace.all[0]["offset"] == 0


def test_small_ring_that_is_drained_adds_up(host, program):
    result = host.run("record", "-o", "trace", "--buffer-size", "64k", "-e", "syscall:lseek",
                      "--", program("calls"), "threads", 100_000)
    recorded, lost = summary(result.stderr)
    assert recorded + lost == 1_200_000 and recorded == len(read_marks(host.folder / "trace"))
