"""Background sessions that trace the kernel."""

import json
import shutil

from harness import Trace
from session_steps import chunks


def test_kernel_commands(guest, sources):
    shutil.copy(sources, guest.folder)
    result = guest.script("""
        exec 2>&1
        weft create s -o out
        weft enable-channel -k k --subbuf-size 256k
        weft enable-event -k -c k sched_process_exec,lttng_statedump_end,no_such_event
        weft enable-event -k -c k --syscall lseek -f 'offset >= 100000'
        weft enable-event -k -c k --function vfs_read reading -f 'count >= 100000'
        weft add-context -k -t procname -t pid
        weft add-map-channel m -t kernel
        weft add-trigger --condition event-rule-matches --type kretprobe -L vfs_read \\
            -f 'count >= 100000' --action incr-map-value -s s -c m -t kernel -k '{event_name}'
        weft start
        ./sources seek 1 1 3; ./sources read 1 1 2
        weft enable-event -k -c k --userspace-probe ./sources:twice doubling
        weft enable-event -k -c k --probe no_such_symbol x || echo refused
        weft rotate
        weft regenerate statedump
        (weft track -k --pid $BASHPID; exec ./sources call 1 1 2)
        ./sources call 1 1 5
        weft stop
        weft show-maps
        weft save -o .
        weft destroy
        weft remove-trigger trigger0
        weft load -i s.lttng --no-triggers; weft list s; weft destroy s""")
    assert "'no_such_event'" in result.stdout or "kernel:no_such_event" in result.stdout
    assert "refused" in result.stdout and "reading (function, location: vfs_read" in result.stdout
    assert " 2  vfs_read_entry\n" in result.stdout and " 2  vfs_read_exit\n" in result.stdout
    first, second = map(Trace, chunks(guest))
    assert first.values("syscall_entry_lseek", "offset") == [100000, 100001, 100002]
    assert first.values("reading_entry", "count") == [100000, 100001]
    assert len(first.events("reading_exit")) == 2
    assert {event.context["procname"] for event in first.events("reading_exit")} == {"sources"}
    assert "./sources" in first.values("sched_process_exec", "filename")
    assert [len(part.events("lttng_statedump_end")) for part in (first, second)] == [1, 1]
    assert second.values("doubling", "n") == [100000, 100001]


def test_kernel_triggers_and_snapshots(guest, sources):
    result = guest.script(f"""
        weft create s --snapshot -o out >/dev/null
        weft -q enable-event -k --syscall lseek -f 'offset >= 100000'
        weft -q enable-event -u test:item
        weft -q add-trigger --name t -e kretprobe:vfs_read -f 'count == 100001 && ret == 0' \\
            --capture count --action snapshot-session s --action notify
        weft listen t >heard 2>said & listener=$!
        await grep -q listening said
        weft -q start
        {sources} seek 1 1 3 0; {sources} read 1 1 3
        await test -s heard; kill $listener; cat heard
        weft -q destroy; weft -q remove-trigger t""")
    assert result.stdout.startswith("t: ") and result.stdout.endswith(" count=100001\n")
    assert Trace(guest.folder / "out").names() == [
        "syscall_entry_lseek", "syscall_exit_lseek"] * 3 + ["test:item"]


def test_the_kernels_events_come_once_while_rules_change(guest, program):
    guest.script(f"""
        weft create s -o out
        own='$ctx.procname == "seeker" && offset >= 100000'
        weft enable-event -k --syscall lseek -f "$own"
        weft add-map-channel m -t kernel
        count="--action incr-map-value -s s -c m -t kernel"
        weft add-trigger --name t --condition event-rule-matches --type syscall:entry \\
            --name lseek -f "$own" $count -k seeks
        weft start
        {program("seeker", link="none")} >count & seeker=$!
        await test -s count
        weft add-context -k -t tid
        weft add-trigger --name u -e syscall:dup3 $count -k other
        kill $seeker; wait $seeker
        weft stop; weft show-maps --json --key seeks >map
        weft destroy; weft remove-trigger t; weft remove-trigger u""")
    count = int((guest.folder / "count").read_text().split()[-1])
    seeks = Trace(guest.folder / "out").events("syscall_entry_lseek")
    assert [seek["offset"] for seek in seeks] == [*range(100000, 100000 + count)]
    assert not seeks[0].context and seeks[-1].context
    assert json.loads((guest.folder / "map").read_text())["value"] == count


def test_an_exit_after_a_pause_does_not_take_an_earlier_calls_entry(guest):
    guest.script("""
        pipe=$WEFT_RUNDIR.pipe; mkfifo $pipe; exec 3<>$pipe
        cat <$pipe >copied 3>&- & reader=$!
        weft -q create s -o out
        weft -q enable-event -k --syscall read -f '$ctx.procname == "cat" && ret > 0 && fd == 0'
        feed() {
            echo $1 >&3
            await grep -q $1 copied
            await grep -q '^0 ' /proc/$reader/syscall
        }
        feed a; weft -q start
        feed bb; feed ccc; weft -q stop
        feed dddd; weft -q start
        feed eeeee; feed ffffff; weft -q destroy""")
    assert Trace(guest.folder / "out").values("syscall_exit_read", "ret") == [4, 7]
