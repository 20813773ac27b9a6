"""Probes in programs: counts, arguments, results, and no harm done."""

import re
import shutil
import subprocess
from collections import Counter

import pytest

from conftest import by_either_method
from harness import ALICE, wait_until
from patching import only_x86_64

BUILDS = [("gcc", "-O0"), ("gcc", "-O2"), ("clang", "-O0"), ("clang", "-O2"),
          ("gcc", "-no-pie")]


def serve(weft, target):
    server = weft.spawn(target, "serve", 1)
    assert server.stdout.readline() == "0\n"
    return server


def is_trapped(server):
    print(file=server.stdin, flush=True)
    return server.stdout.readline() == "1\n"


@by_either_method
@pytest.mark.parametrize("compiler, flag", BUILDS)
def test_c_functions_have_exact_arguments_and_results(host, probed, compiler, flag):
    target = probed(host, flag, compiler=compiler)
    trace = host.record_unharmed(
        "-e", f"uretprobe:{target}:add,greet,descend,first_leg", "--",
        target, "types", 3, "descend", 100, "tail", 5, "add", 300)
    assert trace.values("add_entry", "a", "b") == [(1, 105)] + [(-i, 3 * i) for i in range(300)]
    assert trace.values("add_exit", "ret") == [106] + [2 * i for i in range(300)]
    assert trace.values("greet_entry", "name", "small", "flag", "colour", "minus", "big",
                        "seventh") == [
        (name, 200, 1, 5, -3, 2**64 - 1, 7 + i)
        for i, name in enumerate(["world", "(null)", "(unreadable)"])]
    # Deeper than the kernel's own return probes go.
    assert trace.values("descend_entry", "depth") == list(range(100, -1, -1))
    assert trace.values("descend_exit", "ret") == list(range(2, 204, 2))
    assert trace.values("first_leg_exit", "ret") == [106]


@by_either_method
def test_a_pair_is_shown_with_its_caller(anywhere, probed):
    target = probed(anywhere)
    trace = anywhere.record_unharmed("-e", f"uprobe:{target}:add%return", "-e",
                                     f"uretprobe:{target}:descend", "--",
                                     target, "add", 2, "descend", 1)
    entry, exit = trace.all[:2]
    assert (entry["ip"], entry["parent_ip"]) == (exit["ip"], exit["parent_ip"])
    assert exit["duration"] == exit.time - entry.time
    target.unlink()
    shown = anywhere.run("view", trace.path).stdout
    assert re.search(r"add_exit play_add\+0x\w+ <- add ret=2 ", shown)
    assert re.search(r"descend_entry descend\+0x\w+ -> descend depth=0", shown)


@by_either_method
def test_recursion_in_threads_pairs_up(host, probed):
    target = probed(host)
    trace = host.record_unharmed("-e", f"uretprobe:{target}:descend", "--", target, "threads", 9)
    stacks = {}
    for event in trace.all:
        if event.name == "descend_entry":
            stacks.setdefault(event.tid, []).append(event)
            continue
        entry = stacks[event.tid].pop()
        assert (event["ret"], event["duration"]) == (2 * entry["depth"] + 2,
                                                     event.time - entry.time)
    assert list(stacks.values()) == [[]] * 4 and len(trace.all) == 4 * 20 * 10 * 2


@by_either_method
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_exceptions_pass_through(host, probed, compiler):
    target = probed(host, name="throws", compiler=compiler)
    trace = host.record_unharmed("-e", f"uretprobe:{target}:shop::checkout,shop::Till::charge(int)",
                                 "--", target)
    assert trace.values("shop::checkout_entry", "amount") == list(range(8))
    assert trace.values("shop::checkout_exit", "ret") == [1, 2, 4, 8, 13, 19]
    assert trace.values("shop::Till::charge(int)_exit", "ret") == [0, 1, 3, 7, 12, 18]
    unfinished = [line["fields"]["amount"] for line in host.json("view", trace.path)
                  if line.get("returned") is False]
    assert unfinished == [3, 3, 7, 7]


@by_either_method
def test_an_exception_passes_a_tail_call_through_a_pointer(host, probed):
    target = probed(host, name="throws", compiler="g++")
    trace = host.record_unharmed("-e", f"uretprobe:{target}:dispatch", "--", target, "dispatch")
    assert trace.stdout.startswith("refused") and len(trace.events("dispatch_entry")) == 1


@by_either_method
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_what_optimisers_do_to_functions(host, probed, compiler):
    target = probed(host, compiler=compiler)
    trace = host.record_unharmed("-e", f"uretprobe:{target}:last_of", "-e",
                                 f"uprobe:{target}:narrowed*", "--", target, "loop", 4)
    assert [name for name in trace.names() if "last_of" in name] == [
        "last_of_entry", "last_of_exit"] * 4
    assert [event["last"] for event in trace.all if "narrowed" in event.name] == [40, 41, 42, 43]


def test_go_stacks_may_grow(anywhere, probed):
    target = probed(anywhere, name="grows", compiler="go")
    trace = anywhere.record_unharmed("-e", f'uretprobe:{target}:"main.(*Well).Dig"', "--", target)
    assert Counter(trace.values("main.(*Well).Dig_entry", "depth")) == dict.fromkeys(range(301), 3)
    assert Counter(trace.values("main.(*Well).Dig_exit", "ret")) == dict.fromkeys(
        range(0, 602, 2), 3)


@by_either_method
def test_a_return_is_seen_while_its_stack_page_is_away(host, program):
    target = shutil.copy(program("absent_stack", link="none"), host.folder)
    trace = host.record("-e", f"uretprobe:{target}:drop_stack", "--", target)
    assert trace.names() == ["drop_stack_entry", "drop_stack_exit"] * 3


@by_either_method
def test_longjmp_spoils_no_later_duration(anywhere, probed):
    target = probed(anywhere)
    trace = anywhere.record_unharmed("-e", f"uretprobe:{target}:leap", "--", target, "leap", 5)
    assert trace.values("leap_exit", "ret") == [1, 2, 4]
    for before, event in zip(trace.all, trace.all[1:]):
        assert event.name == "leap_entry" or event["duration"] == event.time - before.time
    assert anywhere.run("view", trace.path).stdout.count("(never returned)") == 2


@by_either_method
def test_fibres_may_switch_inside(host, probed):
    target = probed(host)
    trace = host.record_unharmed("-e", f"uretprobe:{target}:yield_in", "--", target, "fibres", 4)
    assert trace.values("yield_in_exit", "ret") == [10, 20]
    assert trace.all[2]["duration"] == trace.all[2].time - trace.all[0].time


@by_either_method
def test_a_fibre_may_return_on_another_thread(host, probed):
    target = probed(host, name="migrates")
    trace = host.record_unharmed("-e", f"uretprobe:{target}:task", "--", target, status=0)
    entry, exit = trace.all
    assert entry.tid != exit.tid
    assert (exit["ret"], exit["duration"]) == (42, exit.time - entry.time)


@by_either_method
def test_a_process_under_seccomp_survives_a_return_probe(anywhere, probed):
    target = probed(anywhere)
    trace = anywhere.record_unharmed("-e", f"uretprobe:{target}:add", "--",
                                     probed(anywhere, name="confined"), target, "add", 3)
    assert trace.values("add_exit", "ret") == [0, 2, 4]


def test_return_instructions_are_probed_where_seccomp_sees_the_uretprobe_call(anywhere, probed):
    target, confined = probed(anywhere), probed(anywhere, name="confined")
    is_filtered = anywhere.execute(confined).stdout == "filtered\n"
    lines = anywhere.execute(confined, anywhere.path, "events", "--definitions",
                             f"uretprobe:{target}:add").stdout
    assert ("probes its return instructions" in lines) == is_filtered


@by_either_method
def test_a_result_of_unknown_type_is_not_shown_as_a_decimal(host, probed):
    target = probed(host, "-g0")
    trace = host.record_unharmed("-e", f"uretprobe:{target}:weigh", "-f", "ret != 5", "--",
                                 target, "parcels", 3)
    assert "the type of 'ret' is not known" in trace.stderr
    assert re.search(r"ret=0xf{8,16} ", host.run("view", trace.path).stdout)


@by_either_method
def test_malloc_is_filtered_by_its_argument(host, probed):
    env = host.copy_library("libc.so.6")
    trace = host.record_unharmed("-e", "uretprobe:libc:malloc", "-f", "arg1 > 1M", "--",
                                 probed(host), "malloc", 10, env=env)
    assert trace.values("malloc_entry", "bytes") == [(2 << 20) + i for i in range(1, 10, 2)]
    assert trace.values("malloc_exit", "ret") == [
        int(address, 16) for address in re.findall(r"block (\w+)", trace.stderr)]


@by_either_method
def test_a_resolver_leads_to_the_function_that_is_called(host, probed):
    env = host.copy_library("libc.so.6")
    trace = host.record_unharmed("-e", "uretprobe:libc:strlen", "-f", "ret == 12", "--",
                                 probed(host), "strlen", 500, env=env)
    assert 500 <= len(trace.events("strlen_exit")) < 510


@by_either_method
def test_a_filter_at_the_exit_keeps_the_entrys_fields(anywhere, probed):
    target = probed(anywhere)
    trace = anywhere.record_unharmed(
        "-e", f"uretprobe:{target}:nap", "-f", "duration > 400ms",
        "-e", f"uretprobe:{target}:greet", "-f", 'ret > 0 && name == "wor*"', "--",
        target, "nap", 500, "types", 2)
    assert trace.names() == ["nap_exit", "greet_exit"]
    assert trace.values("nap_exit", "ms", "ret") == [(500, 500)]
    assert trace.values("greet_exit", "name", "seventh") == [("world", 7)]


@by_either_method
def test_a_filter_at_the_exit_judges_whole_strings(host, probed):
    names = ["x" * 300 + end for end in "12"]
    host.execute("gcc", "-g", "-xc", "-", "-o", "long", input="""
        int wipe(char *text) { text[300] = 0; return 1; }
        int main(int count, char **words) { return wipe(words[1]) - wipe(words[2]); }""")
    trace = host.record("-e", "uretprobe:./long:wipe", "-f", 'ret > 0 && text == "*2"', "--",
                        "./long", *names)
    assert trace.names() == ["wipe_exit"]


@by_either_method
def test_without_debug_information_the_arguments_are_numbered(host, probed):
    target = probed(host)
    subprocess.run(["objcopy", "--only-keep-debug", target, f"{target}.dbg"], check=True)
    subprocess.run(["objcopy", "--strip-debug", target], check=True)
    arguments = ["-e", f"uprobe:{target}:add", "-f", "arg2 == 6", "--", target, "add", 4]
    [event] = host.record_unharmed(*arguments).all
    assert list(event) == ["ip"] + [f"arg{n}" for n in range(1, 7)]
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={target}.dbg", target],
                   check=True)
    assert host.record_unharmed(*arguments).values("add", "a", "b") == [(-2, 6)]


@by_either_method
def test_fetches(anywhere, probed):
    target = probed(anywhere)
    fetches = ["parcel->label", "parcel->zone", "w=parcel->next->weight", "first=+0($arg1):u32",
               "sides=parcel->sides", "all=@shipped:s64", "r=%di", "who=$comm", "top=$stack0",
               "bit=+4($arg1):b1@0/32", "half=$retval:s16", "text=+0(+8($arg1)):string"]
    trace = anywhere.record_unharmed(
        "-e", f"uretprobe:{target}:weigh", *(f"--fetch={fetch}" for fetch in fetches), "--",
        target, "parcels", 3)
    bad = "(unreadable)"
    assert trace.values("weigh_entry", "label", "text", "zone", "w", "first", "sides", "bit") == [
        ("first", "first", 21, 9, 5, [10, -20, 30], 1), ("last", "last", 3, bad, 9, [0] * 3, 0),
        (bad,) * 7]
    for event in trace.events("weigh_entry"):
        assert (event["all"], event["who"]) == (77, "probed")
        assert (event["r"], event["top"]) == (event["parcel"], event["parent_ip"])
    assert trace.values("weigh_exit", "half") == [5, 9, -1]
    assert anywhere.json("view", trace.path)[4]["fields"]["label"] is None


@by_either_method
def test_a_library_that_is_loaded_later(host, program):
    library = shutil.copy(program("plugin", "-shared", "-fPIC"), host.folder / "libplug.so")
    trace = host.record("-e", f"uprobe:{library}:plugin_*", "-e", "plugin:tick", "--",
                        program("loads_plugin"), library, 3)
    assert [(event.name, event["n"]) for event in trace.all] == [
        (name, n) for n in range(3) for name in ("plugin_tick", "plugin:tick")]


@by_either_method
def test_only_the_scope_is_recorded(host, probed):
    target = probed(host)
    bystander = serve(host, target)
    recorder = host.start("-e", f"uprobe:{target}:add", "--", "sh", "-c",
                          f"echo; read _; {target} fork 5")
    recorder.process.stdout.readline()
    is_trapped(bystander)
    recorder.process.stdin.write("\n")
    assert len(recorder.wait(7).all) == 5


def test_with_p_other_processes_take_no_traps(anywhere, probed):
    trace = anywhere.script("""
        exec 3> >(exec $1 serve 10 >out1); traced=$!
        exec 4> >(exec $1 serve 10 >out2 3>&-); other=$!
        await test -s out1
        begin -p $traced -e uretprobe:probed:add 3>&- 4>&-
        echo >&3; echo >&4
        exec 4>&-
        wait $other || true
        exec 3>&-
        finish
        cat out1 out2
    """, probed(anywhere))
    assert trace.stdout.split() == ["0", "1", "0", "0"]
    assert trace.values("add_exit", "ret") == list(range(1, 11))


@by_either_method
def test_a_process_in_another_mount_namespace(host, probed):
    (host.folder / "inside").mkdir()
    script = 'mount -t tmpfs tmpfs inside && cp "$0" inside/hidden && exec inside/hidden serve 3'
    process = host.spawn("unshare", "--mount", "sh", "-c", script, probed(host))
    assert process.stdout.readline() == "0\n"
    recorder = host.start("-p", process.pid, "-e", f"uretprobe:{host.folder}/inside/hidden:add")
    process.communicate("\n")
    trace = recorder.wait()
    assert trace.values("add_exit", "ret") == [1, 2, 3]
    assert "play_serve" in host.run("view", trace.path).stdout


UPGRADES = {
    "replaced": ("./server", "./server", "cp $new next; mv next server"),
    "deleted": ("./server", "./sub/../server", "rm server"),
    "renamed": ("./server", "$PWD/server", "mv server server.old; cp $new server"),
    "behind a link": ("./server", "./link", "ln -s server link; cp $new next; mv next server"),
    "on PATH": ("./server", "alias", "ln -s ../server sub/alias; cp $new next; mv next server"),
    "link moved": ("./link", "./link", "cp $new next; ln -sf next link", "ln -s server link"),
    "directory moved": ("sub/server", "sub/server", "mv sub old; mkdir sub; cp $new sub/server",
                        "mv server sub"),
    "directory deleted": ("sub/server", "sub/server", "rm -r sub", "mv server sub"),
    "through /proc": ("./server", "/proc/$pid/exe", "rm server"),
    "in a namespace": ("""unshare -m sh -c 'mount -t tmpfs none sub; cp server sub/real; cd sub
                          ln -s $PWD/real link; exec 5<real; rm real; exec /proc/self/fd/5 "$@"' -
                       """.strip(), "./link", ":"),
}


@by_either_method
@pytest.mark.parametrize("upgrade", UPGRADES)
def test_with_p_a_name_means_the_file_that_the_process_runs(host, probed, program, upgrade):
    command, name, change, *before = UPGRADES[upgrade]
    trace = host.script(f"""
        new=$2; mv $1 server; mkdir sub; PATH=$PATH:$PWD/sub; {"".join(before)}
        exec 3> >(exec {command} serve 3 >out); pid=$!
        await test -s out
        {change}
        begin -p $pid -e uretprobe:{name}:add 3>&-
        echo >&3; exec 3>&-
        finish
    """, probed(host), program("probed", "-O0", link="none"))
    assert trace.values("add_exit", "ret") == [1, 2, 3]


@by_either_method
def test_with_p_a_library_is_found_after_its_link_has_moved_to_a_new_version(host, probed):
    for version in 1, 2:
        host.execute("gcc", "-g", "-shared", "-fPIC", "-Wl,-soname,libv.so.1", "-xc", "-", "-o",
                     f"libv.so.1.{version}", input=f"int get(void) {{ return {version}; }}")
    host.execute("gcc", "-xc", "-", "-xnone", "libv.so.1.1", "-Wl,-rpath,$ORIGIN", "-o", "server",
                 input="int get(), puts(), fflush(), getchar();"
                       "int main() { puts(\"\"); fflush(0); getchar(); return !get(); }")
    trace = host.script("""
        ln -s libv.so.1.1 libv.so.1
        exec 3> >(exec ./server >out); pid=$!
        await test -s out
        ln -sf libv.so.1.2 libv.so.1; rm libv.so.1.1
        begin -p $pid -e uretprobe:./libv.so.1:get 3>&-
        await grep -q "recording to" $trace.log
        exec 3>&-
        finish
    """)
    assert trace.values("get_exit", "ret") == [1]
    assert "libv.so.1.1" in trace.stderr


def test_killing_the_recorder_removes_its_traps(host, probed):
    target = probed(host)
    server = serve(host, target)
    recorder = host.start("-p", server.pid, "-e", f"uretprobe:{target}:add")
    assert is_trapped(server)
    recorder.process.kill()
    wait_until(lambda: not is_trapped(server))


@by_either_method
def test_markers_have_their_arguments(anywhere, probed):
    target = probed(anywhere)
    trace = anywhere.record_unharmed("-e", f"usdt:{target}:probed:step", "--fetch",
                                     "text=+0($arg4):string", "-f", "arg1 < 0", "--",
                                     target, "marker", 3)
    assert trace.values("probed:step", "arg1", "arg2", "arg3", "text") == [
        (-1, 77, 42, "text"), (-2, 77, 42, "text")]


@by_either_method
def test_pythons_markers_which_have_semaphores(host):
    python = shutil.copy("/usr/bin/python3", host.folder)
    trace = host.record_unharmed(
        "-e", f"usdt:{python}:python:audit", "--fetch", "name=+0($arg1):string",
        "-f", 'name == "brew*"', "--", python, "-c",
        "import sys\nfor n in range(25): print(sys.audit(f'brew{n}'))\nexit(7)")
    assert trace.values("python:audit", "name") == [f"brew{n}" for n in range(25)]


@by_either_method
def test_the_markers_of_libstdcxx(host, probed):
    trace = host.record_unharmed("-e", "usdt:libstdc++:libstdcxx:*", "--",
                                 probed(host, name="throws", compiler="g++"),
                                 env=host.copy_library("libstdc++.so.6"))
    assert trace.names() == ["libstdcxx:throw", "libstdcxx:catch"] * 2
    assert trace.all[0]["arg1"] == trace.all[1]["arg1"] != 0


def test_a_resolver_cannot_lead_into_an_instruction(host, probed):
    result = host.run("record", "-e", f"uprobe:{probed(host, name='astray')}:chosen", "--", "true",
                      status=125)
    assert "is not known to be a function" in result.stderr


def test_root_takes_no_symbols_from_a_strangers_debug_file(host, probed):
    target = probed(host)
    subprocess.run(["objcopy", "--only-keep-debug", target, f"{target}.dbg"], check=True)
    subprocess.run(["objcopy", "--strip-all", f"--add-gnu-debuglink={target}.dbg", target],
                   check=True)
    arguments = ["-e", f"uprobe:{target}:add", "--", target, "add", 1]
    assert len(host.record_unharmed(*arguments).all) == 1
    shutil.chown(f"{target}.dbg", ALICE)
    assert "add" in host.run("record", *arguments, status=125).stderr


def test_the_kernel_refuses_to_add_up_floats(host, probed):
    target = probed(host, name="astray")
    result = host.run("stat", "--probe-by", "kernel", "-e", f"usdt:{target}:test:real",
                      "--sum", "arg1", "--", target, status=125)
    assert "it has no floats" in result.stderr


@only_x86_64
@pytest.mark.parametrize("calls", [1000, 400_000])
def test_the_summary_points_to_patching_after_many_traps(host, probed, calls):
    target = probed(host)
    server = host.spawn(target, "serve", calls)
    assert server.stdout.readline() == "0\n"
    recorder = host.start("-p", server.pid, "-e", f"uprobe:{target}:add", "-f", "a < 0")
    server.communicate("\n")
    said = recorder.wait().stderr
    assert "1 probe placed by the kernel" in said
    assert ("400,000 traps" in said and "--probe-by patch" in said) == (calls == 400_000)
