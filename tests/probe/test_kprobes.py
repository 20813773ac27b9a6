"""Probes in the kernel."""

import errno

import pytest

from conftest import machine

READS = ["dd", "if=/dev/zero", "of=/dev/null", "bs=4321", "count=50", "status=none"]
# With these, a recording has enough probes for them to share links.
OTHERS = ["-e", "kretprobe:vfs_mkdir,vfs_mknod,vfs_rmdir,vfs_link,vfs_symlink,vfs_rename,vfs_unlink"
          ",vfs_create"]
# Debian's 6.1 has no such links, so all the other tests cover its way of attaching.
with_shared_links = pytest.mark.parametrize("guest", [machine("6.12")], indirect=True)


def test_a_function_has_named_arguments_and_a_result(guest):
    trace = guest.record_unharmed("-e", "kretprobe:vfs_read", "--fetch", "file->f_flags",
                                  "--fetch", "name=file->f_path.dentry->d_name.name:string",
                                  "-f", "count == 4321 && arg3 == 4321", "--", *READS, status=0)
    assert trace.names() == ["vfs_read_entry", "vfs_read_exit"] * 50
    assert set(trace.values("vfs_read_entry", "name", "f_flags")) == {("zero", 0o100000)}
    for entry, exit in zip(trace.all[::2], trace.all[1::2]):
        assert (exit["ret"], exit["duration"]) == (4321, exit.time - entry.time)
        assert (exit["ip"], exit["parent_ip"]) == (entry["ip"], entry["parent_ip"])
    [first, *_] = guest.json("view", trace.path)
    assert first["function"] == "vfs_read" and first["caller"].startswith("ksys_read")


def test_by_symbol_offset_and_address(guest):
    trace = guest.script("""
        address=$(awk '$3 == "vfs_write" { print $1 }' /proc/kallsyms)
        # Past the room for ftrace's call, and any landing pad before that.
        offset=$(weft record -o spare -e kprobe:vfs_write+5 -- true 2>/dev/null && echo 5 || echo 9)
        echo $address $offset
        weft record -o "$trace" -e kprobe:vfs_write -e kprobe:0x$address --event-name by_address \\
            -e kprobe:vfs_write+$offset --event-name later --fetch size=%dx -- "$@"
    """, *READS)
    address, offset = (int(word, 16) for word in trace.stdout.split())
    assert trace.values("vfs_write", "ip", "count") == [(address, 4321)] * 50
    assert trace.values("by_address", "ip") == [address] * 50
    assert trace.values("later", "ip", "size") == [(address + offset, 4321)] * 50


def test_a_filter_at_the_exit(guest):
    trace = guest.record("-e", "kretprobe:do_sys_openat2", "-f", 'ret < 0 && filename == "/no/*"',
                         "-e", "kretprobe:do_nanosleep", "-f", "duration > 300ms", "--",
                         "sh", "-c", "cat /no/such; sleep 0.001; sleep 0.4")
    assert trace.names() == ["do_sys_openat2_exit", "do_nanosleep_exit"]
    assert trace.values("do_sys_openat2_exit", "filename", "ret") == [("/no/such", -errno.ENOENT)]


def test_definitions_are_the_kernels_own(guest):
    result = guest.script("""
        weft events --definitions kretprobe:vfs_read --fetch 'file->f_flags' >lines
        unshare -m sh -ec 'mount -t tracefs none /sys/kernel/tracing; cd /sys/kernel/tracing
            cat "$0"/lines >kprobe_events; cat kprobe_events; : >kprobe_events' "$PWD"
    """)
    assert "kprobes/vfs_read_entry vfs_read file=%di" in result.stdout
    trace = guest.record("--probes", "lines", "--", *READS)
    assert trace.values("vfs_read_entry", "count", "f_flags").count((4321, 0o100000)) == 50
    assert trace.values("vfs_read_exit", "ret").count(4321) == 50


def test_any_number_of_threads_may_block_in_a_function(guest, probed):
    trace = guest.record_unharmed("-e", "kretprobe:pipe_read", "--",
                                  probed(guest, name="blocked"), 300, status=0)
    assert trace.values("pipe_read_exit", "ret") == [1] * 300
    entries = {event.tid: event for event in trace.events("pipe_read_entry")}
    for event in trace.events("pipe_read_exit"):
        assert event["duration"] == event.time - entries[event.tid].time


def test_the_locks_that_tracing_takes_may_be_probed(guest):
    trace = guest.record("-e", "kretprobe:_raw_spin_lock,vfs_read", "--", "true")
    assert trace.events("_raw_spin_lock_exit") and trace.events("vfs_read_exit")


def test_a_stack_does_not_show_how_a_return_is_followed(guest):
    trace = guest.record("--stack=kernel", "-e", "kretprobe:vfs_read", "-e", "kprobe:read_zero",
                         "--", *READS)
    stacks = {line["name"]: [frame["function"] for frame in line["stack"]["kernel"]]
              for line in guest.json("view", trace.path)}
    assert stacks["read_zero"][:3] == ["read_zero", "vfs_read", "ksys_read"]
    assert stacks["vfs_read_exit"] == stacks["read_zero"][2:] == stacks["vfs_read_entry"][1:]


def test_a_kretprobe_has_a_large_pool_and_leaves_no_definition(guest, probed):
    # Only a kretprobe has the registers at the exit.
    trace = guest.script(f"""
        in_tracefs() {{
            unshare -m sh -ec "mount -t tracefs none /sys/kernel/tracing
                               cd /sys/kernel/tracing; $1"
        }}
        in_tracefs 'echo r:weft_returns/abandoned vfs_read >>kprobe_events
                    echo p:other/kept vfs_read >>kprobe_events'
        weft record -o $trace -e 'r:back pipe_read %sp' -- {probed(guest, name="blocked")} 300
        in_tracefs 'cat kprobe_events; : >kprobe_events'
    """)
    assert len(trace.events("back")) == 300 and not trace.lost
    assert trace.stdout.splitlines() == ["p:other/kept vfs_read"]


def test_missed_returns_are_counted(guest, probed):
    # More threads block than the largest pool has room for.
    trace = guest.record("-e", "r:back pipe_read %sp", "--", probed(guest, name="blocked"), 4200)
    assert len(trace.events("back")) + trace.lost == 4200
    assert set(guest.losses(trace.path)) == {"missed_return"}


def test_a_modules_function_is_followed_without_a_kretprobe(guest):
    trace = guest.script("""
        echo text >file
        weft record -o $trace -e kretprobe:v9fs_file_read_iter -- unshare -m sh -ec '
            head -c3 file >/dev/null
            mount -t debugfs none /sys/kernel/debug; cat /sys/kernel/debug/kprobes/list'
    """)
    assert 3 in trace.values("v9fs_file_read_iter_exit", "ret")
    assert [line.split()[1] for line in trace.stdout.splitlines()] == ["k"]


@with_shared_links
def test_many_probes_share_links_unless_they_cannot(guest):
    trace = guest.record("-e", "kretprobe:vfs_*", "-e", "kprobe:ksys_write", "--fetch", "at=%ip",
                         "--", "sh", "-c", "echo; cat /proc/$PPID/fdinfo/* || true")
    kinds = [line.split()[1] for line in trace.stdout.splitlines() if line.startswith("link_type")]
    assert 2 <= sum("multi" in kind for kind in kinds) <= 4 and kinds.count("perf") == 1
    assert "cannot trace 'vfs_caches_init': the kernel forbids" in trace.stderr
    assert trace.events("vfs_write_exit") and trace.events("ksys_write")


@with_shared_links
def test_excluded_probes_do_not_count_towards_sharing_links(guest):
    trace = guest.record(*OTHERS, "-x", "vfs_mk*", "-e", "kprobe:ksys_write", "--",
                         "sh", "-c", "cat /proc/$PPID/fdinfo/* || true")
    assert "link_type:\tperf" in trace.stdout and "multi" not in trace.stdout


@with_shared_links
def test_shared_links_give_the_same_fields_and_stacks(guest):
    def record(*others):
        trace = guest.record(
            "--stack=kernel", "-e", "kretprobe:vfs_read", "-f", "count == 4321",
            "--fetch", "name=file->f_path.dentry->d_name.name:string", "-e", "kprobe:read_zero",
            "-e", "kretprobe:vfs_read", "--event-name", "again", "-f", "ret == 4321",
            *others, "--", *READS)
        for entry, exit in zip(trace.events("vfs_read_entry"), trace.events("vfs_read_exit")):
            assert exit["duration"] == exit.time - entry.time
        assert not trace.lost
        return sorted(
            (line["name"], [frame["function"] for frame in line["stack"]["kernel"]],
             [line["fields"].get(name) for name in ("ip", "parent_ip", "count", "name", "ret")])
            for line in guest.json("view", trace.path))

    shared = record(*OTHERS)
    assert len(shared) >= 4 * 50 and shared == record()


@with_shared_links
def test_a_tail_call_does_not_show_how_its_callers_return_is_followed(guest):
    trace = guest.record("-e", "kretprobe:__x64_sys_read,ksys_read", *OTHERS, "--", *READS)
    callers = trace.values("ksys_read_exit", "parent_ip")
    assert len(callers) > 50 and callers == trace.values("__x64_sys_read_exit", "parent_ip")


@with_shared_links
def test_a_shared_link_follows_many_calls_at_once(guest, probed):
    trace = guest.record_unharmed("-e", "kretprobe:pipe_read", *OTHERS, "--",
                                  probed(guest, name="blocked"), 300, status=0)
    assert trace.values("pipe_read_exit", "ret") == [1] * 300


def test_what_the_kernel_forbids_is_refused_and_nothing_stays(guest):
    for selector, complaint in [("kretprobe:vfs_read,do_int3", "the kernel forbids"),
                                ("kprobe:vfs_read+1", "not the start of an instruction"),
                                ("kprobe:vfs_raed", "did you mean 'vfs_read'"),
                                ("kprobe:*", "the limit is 2048")]:
        result = guest.run("record", "-o", "none", "-e", selector, "--", "touch", "ran", status=125)
        assert complaint in result.stderr
    assert not list(guest.folder.iterdir())
    listing = "mount -t debugfs none /sys/kernel/debug; cat /sys/kernel/debug/kprobes/list"
    assert guest.execute("unshare", "-m", "sh", "-ec", listing).stdout == ""


def test_the_error_and_the_doctor_agree_on_kprobes(anywhere):
    result = anywhere.script("""
        test -d /sys/bus/event_source/devices/kprobe && echo has || echo lacks
        weft doctor | grep -i kprobes
        weft record -o t -e kprobe:vfs_read -- true 2>&1 || true
    """)
    has, doctor, *recording = result.stdout.splitlines()
    assert ("no kprobes" in doctor) == ("no kprobes" in recording[-1]) == (has == "lacks")
