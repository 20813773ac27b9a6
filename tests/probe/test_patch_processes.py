"""Patches follow a command from before its constructors through fork, exec and dlopen."""

import os
import re
import shutil

import pytest

from harness import ALICE
from patching import BY_PATCH, only_x86_64, patched_count

pytestmark = only_x86_64

ESCAPED = "escaped the patches"


@pytest.fixture
def spawns(program):
    return program("spawns", link="none")


def build_library(weft, name, body="return n + 1;", extra="", flags=()):
    weft.execute("gcc", "-O2", "-g", "-shared", "-fPIC", *flags, "-xc", "-", "-o", name,
                 input=f"long in_library(long n) {{ {body} }} {extra}")
    return weft.folder / name


def steps_of(trace):
    """Also checks that each event has the ids of the thread that made the call."""
    for event in trace.events("mark_entry"):
        assert (event.pid, event.tid) == (event["pid"], event["tid"]), event
    assert trace.values("mark_exit", "ret") == trace.values("mark_entry", "step")
    return trace.values("mark_entry", "step")


@pytest.mark.parametrize("more", [(), ("-e", "uretprobe:libc:*")], ids=["alone", "with libc"])
def test_every_kind_of_child_is_traced_with_its_own_ids(weft, spawns, more, either_ring):
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{spawns}:mark", *more, "--", spawns,
                                 "family")
    assert steps_of(trace) == list(range(1, 17))
    assert ESCAPED not in trace.stderr


def test_a_shell_and_a_failed_exec_pass_strict(weft, spawns):
    trace = weft.record(*BY_PATCH, "--strict", "-e", f"uretprobe:{spawns}:mark", "--", "sh", "-c",
                        f"{spawns} step 1; ./none; env {spawns} step 2 | cat; true")
    assert steps_of(trace) == [1, 2]


@pytest.mark.parametrize("way", ["cleared environment", "static", "set-uid"])
def test_a_descendant_that_escapes_is_reported_and_fails_strict(host, program, spawns, way):
    other = shutil.copy(program("spawns", *["-static"] * (way == "static"), link="none"),
                        host.folder / "other")
    os.chmod(other, 0o4755 if way == "set-uid" else 0o755)
    clear = "env -i" if way == "cleared environment" else ""
    arguments = ["-e", f"uretprobe:{spawns}:mark", "--", "sh", "-c",
                 f"{clear} {other} step 1; echo $?; {spawns} step 2; true"]
    trace = host.record(*arguments, user=ALICE)
    assert trace.stdout == "7\n" and steps_of(trace) == [2]
    assert re.search(rf"process \d+ {ESCAPED} by running a program \('{other}'\)", trace.stderr)
    assert ESCAPED in host.record("--strict", *arguments, user=ALICE, status=125).stderr


DROPS_PRIVILEGES = f"""
import ctypes, os
getenv = ctypes.CDLL(None).getenv
getenv.restype = ctypes.c_char_p
preload = getenv(b"LD_PRELOAD")
os.setuid({ALICE})
os.system("echo spawned")
assert getenv(b"LD_PRELOAD") == preload
assert ctypes.CDLL(None).execl(b"/none", b"none", None) == -1
assert getenv(b"LD_PRELOAD") == preload
os.execl("/bin/grep", "grep", "-qF", "libm.so", "/proc/self/maps")
"""


AS_ALICE = ["setpriv", f"--reuid={ALICE}"]


@pytest.fixture
def record_privately(weft, prefix):
    """Records with a copy of weft that only root can read. The command also preloads libm."""
    private = weft.folder / "private"
    for part in "bin", "lib":
        shutil.copytree(prefix / part, private / part, symlinks=True)
    private.chmod(0o700)
    return lambda command, *options: weft.execute(
        private / "bin/weft", "record", *BY_PATCH, "-e", "uprobe:libc:abort", *options, "--",
        "sh", "-c", 'LD_PRELOAD=$LD_PRELOAD:libm.so.6 exec "$@"', "sh", *command)


@pytest.mark.root
@pytest.mark.parametrize("command, options", [
    (["/usr/bin/python3", "-Ic", DROPS_PRIVILEGES], []),
    ([*AS_ALICE, "echo", "spawned"], []),
    ([*AS_ALICE, "echo", "spawned"], ["--preload", "malloc"]),
], ids=["setuid", "capabilities until the exec", "another library"])
def test_a_descendant_that_cannot_read_the_agent_prints_no_error(record_privately, command,
                                                                 options):
    result = record_privately(command, *options)
    assert result.stdout == "spawned\n" and ESCAPED in result.stderr
    assert "ld.so" not in result.stderr


@pytest.mark.root
def test_a_capability_that_outlasts_the_exec_keeps_the_agent(record_privately):
    result = record_privately([*AS_ALICE, "--inh-caps=+dac_read_search",
                               "--ambient-caps=+dac_read_search", "cat", "/proc/self/maps"])
    assert "libweft-agent.so" in result.stdout


def test_a_set_uid_command_is_left_to_the_kernel(host, probed):
    target = probed(host, name="spawns")
    shutil.chown(target, ALICE)
    target.chmod(0o4755)
    arguments = ["-e", f"uretprobe:{target}:mark", "--", target, "step", 1]
    trace = host.record_unharmed(*arguments)
    assert steps_of(trace) == [1] and "placed by the kernel" in trace.stderr
    assert "set-uid" in host.run("record", *BY_PATCH, *arguments, status=125).stderr


def test_go_is_left_to_the_kernel_and_refused_without_root(host, probed):
    target = probed(host, name="grows", compiler="go")
    arguments = ["-e", f'uprobe:{target}:"main.(*Well).Dig"', "--", target]
    trace = host.record_unharmed(*arguments)
    assert len(trace.all) == 903 and re.search("placed by the kernel.* Go program", trace.stderr)
    assert re.search("Go program.*sudo",
                     host.run("record", *arguments, user=ALICE, status=125).stderr)


@pytest.mark.parametrize("flag", ["-static", "-static-pie"])
def test_a_static_program_is_patched_before_it_has_a_thread_pointer(weft, program, flag):
    target = program("probed", flag, link="none")
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{target}:*", "--", target,
                                 "add", 3, "threads", 2, "fork", 2)
    names = trace.names()
    assert names.index("__libc_setup_tls_entry") < names.index("__libc_setup_tls_exit") < (
        names.index("main_entry"))
    assert trace.values("add_exit", "ret") == [0, 2, 4, 0, 2]
    assert len({event.pid for event in trace.events("add_exit")}) == 2
    assert len({event.tid for event in trace.events("descend_exit")}) == 4
    assert len(trace.events("descend_exit")) == 4 * 20 * 3


def test_a_program_may_link_jemalloc(weft, program):
    target = program("probed", "-Wl,--no-as-needed", "-l:libjemalloc.so.2", link="none")
    trace = weft.record_unharmed(*BY_PATCH, "-e", "uretprobe:libjemalloc:*", "-e",
                                 "uretprobe:libc:*", "--", target, "malloc", 4, "threads", 1)
    blocks = {int(address, 16) for address in re.findall(r"block (\w+)", trace.stderr)}
    assert blocks and blocks <= set(trace.values("malloc_exit", "ret"))


@pytest.mark.parametrize("sanitizer", ["address", "thread"])
def test_a_program_may_have_a_sanitizer(weft, program, sanitizer):
    target = program("probed", "-O0", f"-fsanitize={sanitizer}", link="none")
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{target}:descend,greet", "--", target,
                                 "threads", 1, "types", 1)
    assert len(trace.events("descend_exit")) == 4 * 20 * 2
    assert trace.values("greet_entry", "name") == ["world"]


CONSTRUCTOR = """
    long (*volatile call)(long) = in_library;
    __attribute__((constructor)) static void begin(void) { call(-1); }
    __attribute__((destructor)) static void end(void) { call(-2); }"""


def test_calls_from_a_librarys_constructor_are_seen(weft):
    library = build_library(weft, "libearly.so", extra=CONSTRUCTOR)
    weft.execute("gcc", "-xc", "-", "-xnone", library, "-o", "early", input="""
        long in_library(long);
        static void first(void) { in_library(-3); }
        __attribute__((section(".preinit_array"))) void (*hook)(void) = first;
        int main(void) { return in_library(6); }""")
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uprobe:{library}:in_library", "--", "./early")
    assert trace.values("in_library", "n") == [-3, -1, 6, -2]


@pytest.mark.parametrize("probes_both", [False, True])
def test_libraries_may_take_each_others_place_again_and_again(weft, spawns, probes_both):
    first = build_library(weft, "libfirst.so", extra=CONSTRUCTOR)
    second = build_library(weft, "libsecond.so", "return n * n - 1000;", CONSTRUCTOR)
    trace = weft.record_unharmed(
        *BY_PATCH, "-e", f"uretprobe:{first}:in_library",
        *["-e", f"uretprobe:{second}:in_library"] * probes_both, "--",
        spawns, "reload", first, second, 100)
    assert trace.values("in_library_exit", "ret") == [
        result for n in range(100)
        for result in [0, n + 1, -1] + [-999, n * n - 1000, -996] * probes_both]


@pytest.mark.parametrize("flag", [
    "-fuse-ld=gold", "-fuse-ld=lld", "-Wl,-z,noseparate-code", "-Wl,-z,max-page-size=0x200000",
    "-Wl,-Ttext-segment=0x12340000", "-Wl,--build-id=none", "-Wl,-z,pack-relative-relocs"])
def test_a_library_may_be_laid_out_in_any_way(weft, spawns, flag):
    library = build_library(weft, "libodd.so", flags=[flag])
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{library}:in_library", "--", spawns,
                                 "reload", library, library, 3)
    assert trace.values("in_library_exit", "ret") == [1, 1, 2, 2, 3, 3]


def test_a_library_with_text_relocations_is_refused(weft):
    library = build_library(weft, "libtext.so", extra='__asm__(".text; .quad in_library");')
    assert "text relocations" in weft.run("record", *BY_PATCH, "-e", f"uprobe:{library}:in_library",
                                          "--", "true", status=125).stderr


def test_threads_may_load_libraries_while_another_forks(weft, spawns):
    first, second = build_library(weft, "libfirst.so"), build_library(weft, "libsecond.so")
    trace = weft.record_unharmed(
        *BY_PATCH, "-e", f"uprobe:{first}:in_library", "-e", f"uprobe:{second}:in_library", "-e",
        f"uretprobe:{spawns}:mark", "--", spawns, "crowd", first, second)
    assert steps_of(trace) == list(range(50)) and len(trace.events("in_library")) == 200


def test_code_that_a_program_maps_for_itself_is_left_alone(weft, spawns):
    library = build_library(weft, "libtwice.so")
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uprobe:{library}:in_library", "--", spawns,
                                 "remap", library)
    assert trace.values("in_library", "n") == [1] and "warning" not in trace.stderr


def record_restricted(weft, spawns, how, *options):
    library = build_library(weft, "liblate.so")
    trace = weft.record(*BY_PATCH, *options, "-e", f"uretprobe:{spawns}:mark", "-e",
                        f"uprobe:{library}:in_library", "--", spawns, "restrict", how, library,
                        status=7)
    assert trace.stdout == "4\n"
    return trace


@pytest.mark.parametrize("how", ["mdwe", "harmless", "no-pwrite"])
def test_tracing_goes_on_under_a_restriction_that_leaves_a_way(weft, spawns, how):
    trace = record_restricted(weft, spawns, how)
    assert steps_of(trace) == [1, 2, 4] and trace.values("in_library", "n") == [3]
    assert "warning" not in trace.stderr


@pytest.mark.parametrize("how, steps, warning", [
    ("deadly", [1], "installed a seccomp filter"),
    ("no-reads", [1], "installed a seccomp filter"),
    ("no-files", [1, 2], "could not follow"),
    ("mdwe-and-no-pwrite", [1, 2], "is not patched, since"),
])
def test_a_restriction_that_leaves_no_way_is_reported(weft, spawns, how, steps, warning):
    trace = record_restricted(weft, spawns, how)
    assert steps_of(trace) == steps and trace.events("in_library") == []
    assert warning in trace.stderr
    assert "--strict was given" in record_restricted(weft, spawns, how, "--strict").stderr


def test_a_process_survives_seccomps_strict_mode(weft, spawns):
    trace = weft.record_unharmed(*BY_PATCH, "-e", f"uretprobe:{spawns}:mark", "--", spawns,
                                 "strict")
    assert steps_of(trace) == [1] and "installed a seccomp filter" in trace.stderr


def test_a_command_may_inherit_a_harmless_filter_from_weft(weft, program, spawns):
    trace = weft.script(f"{program('confined', link='none')} $(which weft) record -o $trace "
                        f"--probe-by patch -e uretprobe:{spawns}:mark -- {spawns} family || true")
    assert steps_of(trace) == list(range(1, 17))


def test_two_recorders_share_a_function(weft, program):
    target = program("probed", link="none")
    outer = weft.record(*BY_PATCH, "-e", f"uretprobe:{target}:add,descend", "--", "sh", "-c",
                        f"{weft.path} record -o inner --probe-by patch -e uretprobe:{target}:add "
                        f"-f 'b > 0' -- {target} add 3 descend 1 2>inner.log", status=7)
    assert outer.values("add_exit", "ret") == [0, 2, 4]
    assert outer.values("descend_exit", "ret") == [2, 4]
    assert [line["fields"]["ret"] for line in weft.json("view", "-e", "add_exit", "inner")] == [
        2, 4]
    assert ESCAPED not in outer.stderr + (weft.folder / "inner.log").read_text()


def test_a_function_that_has_a_breakpoint_is_refused(weft, program):
    target = program("probed", link="none")
    trace = weft.record(*BY_PATCH, "-e", f"uretprobe:{target}:add,descend", "--",
                        "gdb", "-nx", "-batch", "-ex", "set breakpoint always-inserted on", "-ex",
                        "break *add", "-ex", "run", "-ex", "continue", "--args", target,
                        "add", 1, "descend", 1)
    assert "Breakpoint 1, " in trace.stdout and "exited with code 07" in trace.stdout
    assert trace.names() == ["descend_entry"] * 2 + ["descend_exit"] * 2
    assert "is not patched, since a debugger" in trace.stderr


def test_a_command_outlives_its_killed_recorder(weft, program):
    target = program("probed", link="none")
    recorder = weft.start(*BY_PATCH, "--block", "-e", f"uretprobe:{target}:*", "-e",
                          "uretprobe:libc:*", "--", target, "serve", 200000, "add", 3)
    assert recorder.process.stdout.readline() == "0\n"
    recorder.process.kill()
    assert recorder.process.communicate("\n\n")[0] == "0\n0\n6\n"


def test_no_other_process_is_patched(weft, program):
    target = program("probed", link="none")
    recorder = weft.start(*BY_PATCH, "-e", f"uprobe:{target}:add", "--", target, "serve", 2)
    assert recorder.process.stdout.readline() == "0\n"
    weft.execute(target, "add", 5, status=7)
    recorder.process.stdin.write("\n")
    trace = recorder.wait(7)
    assert trace.values("add", "a") == [0, 1] and patched_count(trace.stderr) == 1
