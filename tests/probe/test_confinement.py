"""The kernel's probes are in every process of the scope from its start, and in no other."""

import pytest

from conftest import on_one_guest

KERNEL = ["--probe-by", "kernel"]

PROBES = ["-e", "uretprobe:./family:mark", "-e", "usdt:./family:family:mark"]
CLEAN, PROBED = "breakpoint=0 semaphore=0", "breakpoint=1 semaphore=1"
CHILDREN = [1, 2, 3, 4, 5, 6]
# A process has reached its step @NAME once `meet NAME` returns. A recorder that is stopped cannot
# help a new child, however quick it would have been. A guest's shared folder can have no FIFO.
PRELUDE = """
    fifos=$(mktemp -d -p /dev/shm); chmod 755 $fifos; trap 'rm -r $fifos' EXIT
    mkfifo $fifos/{ready,go,done,other,last,over}; ln -s $fifos/* .
    meet() { for fifo; do : >$fifo; done; }
    halt() { kill -STOP $recorder; await grep -q ') T ' /proc/$recorder/stat; }
    start() { weft record -o $trace "$@" 2>$trace.log & recorder=$!; }
    in_tracefs() {
        unshare -m sh -ec "mount -t tracefs none /sys/kernel/tracing; cd /sys/kernel/tracing; $1"
    }
"""
WITHOUT_WRITABLE_TRACEFS = ["unshare", "-m", "sh", "-ec", """
    mountpoint -q /sys/kernel/tracing || mount -t tracefs none /sys/kernel/tracing
    mount -o remount,bind,ro /sys/kernel/tracing
    exec setpriv --bounding-set=-sys_admin "$@"
""", "-"]


@pytest.fixture
def play(probed):
    """Runs a script beside a copy of the program `family`. "$@" has the options for a recording."""

    def run(weft, script, *options):
        probed(weft, name="family")
        return weft.script(PRELUDE + script, *KERNEL, *PROBES, *options)

    return run


def marks(trace):
    """The calls of mark(), which the entry, the marker and the exit must each have seen."""
    numbers = trace.values("mark_entry", "n")
    assert trace.values("family:mark", "arg1") == numbers
    assert trace.values("mark_exit", "ret") == [-n for n in numbers]
    assert trace.lost == 0
    return numbers


def test_a_commands_children_are_probed_at_once_and_bystanders_never(anywhere, play):
    trace = play(anywhere, """
        ./family @other show 100 & bystander=$!
        start "$@" -- ./family @ready @go show children thread exec 7 @done
        meet ready; halt
        meet other; wait $bystander
        ./family show 101
        meet go done; kill -CONT $recorder
        finish
    """, "--strict")
    assert trace.stdout.splitlines() == [CLEAN, CLEAN, PROBED]
    assert marks(trace) == CHILDREN + [7]


def test_with_p_children_are_probed_at_once_even_without_a_main_thread(anywhere, play):
    trace = play(anywhere, """
        ./family end-main-thread @ready @go show children exec 7 @done & target=$!
        meet ready
        begin "$@" -p $target; halt
        ./family show 100
        meet go done; kill -CONT $recorder
        finish
    """, "--strict")
    assert trace.stdout.splitlines() == [CLEAN, PROBED]
    assert marks(trace) == CHILDREN + [7]


def test_with_p_the_probes_survive_an_exec_by_a_new_thread(host, play):
    trace = play(host, """
        ./family @ready @go thread exec 7 children & target=$!
        meet ready
        begin "$@" -p $target
        meet go; finish
    """, "--strict")
    assert marks(trace) == [7] + CHILDREN


def test_with_p_threads_that_start_meanwhile_pass_the_probes_on(host, play):
    trace = play(host, """
        ./family @ready relay children @done & target=$!
        meet ready
        begin "$@" -p $target; halt
        meet over done; kill -CONT $recorder
        finish
    """)
    assert marks(trace) == CHILDREN


def test_an_unprivileged_child_keeps_its_probes_when_its_own_children_end(anywhere, play):
    trace = play(anywhere, """
        start "$@" -- ./family @ready @go fork setuid alternate @done
        meet ready; halt
        meet go done; kill -CONT $recorder
        finish
        uname -r
    """)
    if tuple(map(int, trace.stdout.split(".")[:2])) < (6, 12):
        # Only the recorder can prevent the loss there, and it is stopped.
        assert "Linux 6.12 and later have no such gap" in trace.stderr
    else:
        assert marks(trace) == list(range(40)) and "not counted" not in trace.stderr


@on_one_guest
def test_on_an_old_kernel_the_recorder_anchors_a_childs_probes(guest, play):
    trace = play(guest, """
        count_events() { ls -l /proc/$recorder/fd | grep -c perf_event; }
        has_more() { (($(count_events) >= $1)); }
        start "$@" -- ./family @ready @go fork @other alternate
        meet ready; before=$(count_events)
        definitions=$(in_tracefs 'ls events/weft_probes' | grep -c ^u)
        meet go; await has_more $((before + definitions))
        meet other; finish
    """, "--strict")
    assert marks(trace) == list(range(40))


def test_a_set_user_id_program_gets_the_probes_back_and_the_gap_is_reported(anywhere, probed):
    probed(anywhere, name="family")
    trace = anywhere.record(*KERNEL, "--strict", "-e", "uprobe:./family:mark", "--", "./family",
                            "fork", "exec-set-user-id", "await-probes", "7", status=125)
    assert "set-user-ID program" in trace.stderr
    assert trace.values("mark", "n") == [7]


def test_a_killed_recorder_leaves_no_trap_and_fork_works(host, play):
    result = play(host, """
        start "$@" -- ./family fork setuid show @ready @go show fork show exec show @done
        meet ready
        kill -KILL $recorder; wait $recorder || true
        meet go done
        rm -r $trace; weft record -o next "$@" -- true
    """)
    assert result.stdout.splitlines() == [PROBED, CLEAN, CLEAN, CLEAN]


def test_only_the_definitions_of_ended_recorders_are_removed(guest, play):
    trace = play(guest, """
        list() { in_tracefs 'cut -d" " -f1 uprobe_events'; }
        in_tracefs "echo p:other/kept $PWD/family:0 >>uprobe_events"
        start "$@" -e uprobe:./family:main -- ./family @ready @go children
        meet ready; list >running
        weft record -o killed "$@" -- ./family @other @last show @done 2>killed.log & killed=$!
        meet other; kill -KILL $killed; wait $killed || true
        meet last done
        list | grep -Fxf running | cmp - running
        list | grep -qvFxf running
        meet go; finish
        list; in_tracefs ': >uprobe_events'
    """, "--strict")
    assert trace.stdout.splitlines() == [CLEAN, "p:other/kept"]
    assert marks(trace) == CHILDREN


def test_a_thousand_probes_each_have_their_own_events(host):
    numbers = range(1000)
    host.execute("gcc", "-g", "-xc", "-", "-o", "many", input="".join(
        [f"int fn{n}(void) {{ return {n}; }}\n" for n in numbers]
        + ["int fork(), wait(); int main() { if (fork()) return wait(0) < 0;"]
        + [f"fn{n}();" for n in numbers] + ["}"]))
    trace = host.record(*KERNEL, "--strict", "-e", "uretprobe:./many:fn*", "--", "./many")
    assert [(event.name, event.get("ret")) for event in trace.all] == [
        pair for n in numbers for pair in [(f"fn{n}_entry", None), (f"fn{n}_exit", n)]]


def test_a_probe_that_the_kernel_refuses_does_not_take_the_others_along(host):
    host.execute("gcc", "-O2", "-xc", "-", "-o", "halts", input="""
        #define PROBED __attribute__((noipa)) void
        PROBED fn1(void) {}
        PROBED fn2(void) { __asm__("mov %eax, %ss"); }
        PROBED fn3(void) {}
        int main(void) { fn1(); fn3(); }""")
    trace = host.record(*KERNEL, "-e", "uprobe:./halts:fn*", "--", "./halts")
    assert "cannot trace 'fn2': the kernel cannot step over" in trace.stderr
    assert trace.names() == ["fn1", "fn3"]


def test_without_writable_tracefs_bystanders_are_spared_and_the_gap_is_reported(host, probed):
    probed(host, name="family")
    path = host.new_trace()
    host.execute("mkfifo", "go")
    recorder = host.spawn(*WITHOUT_WRITABLE_TRACEFS, host.path, "record", "-o", path, *KERNEL,
                          "--strict", "-e", "uprobe:./family:mark", "--",
                          "./family", "7", "show", "@go", "fork", "exec", "await-probes", "8")
    assert recorder.stdout.readline() == "breakpoint=1 semaphore=0\n"
    assert host.execute("./family", "show").stdout.splitlines() == [CLEAN]
    host.execute("sh", "-c", ": >go")
    stderr = recorder.communicate()[1]
    assert recorder.returncode == 125 and "a moment after it begins" in stderr
    assert [line["fields"]["n"] for line in host.json("view", path)] == [7, 8]
