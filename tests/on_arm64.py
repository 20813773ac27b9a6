"""The tests that `./dev test --arm64` runs, in a guest. By its name, no other run collects it.

Most are other files' tests, which here get the fixtures below.
"""

import shutil
from collections import Counter
from pathlib import Path

import pytest

from analysis import test_profiles
from compat import test_lttng_programs
from conftest import ROOT
from count import test_stat
from faults import test_interruptions
from guests import ARM64, Guest, GuestWeft
from harness import open_folder
from kernel import test_syscalls, test_tracepoints
from probe import test_confinement, test_kprobes, test_uprobes
from record import test_loss
from rule import test_filters
from runtime import test_api, test_binding, test_harmless, test_restarts
from symbolize import test_stacks

HERE = ROOT / "build/arm64"
SYSROOT = HERE / "sysroot"
TRIPLET = "aarch64-linux-gnu"

BORROWED = {
    test_api: """every_field_type_reads_back templates_lambdas_and_exceptions
        arguments_are_evaluated_once_and_only_when_selected spans printf_forms
        fields_of_any_length_and_the_cut_at_64_kib
        one_run_of_any_length_is_read_to_its_ends_and_no_further
        prepare_takes_the_page_faults_ahead libraries_export_the_public_names_alone
        events_that_are_defined_at_run_time""",
    test_binding: """running_program_is_traced_from_the_start_to_the_stop
        program_that_starts_later_is_traced constructors_and_destructors fully_static_program
        plugin_loaded_unloaded_and_loaded_again span_outlives_its_plugin
        several_recorders_trace_one_process recorder_inside_a_recorder
        each_recorder_gets_exact_durations""",
    test_harmless: """process_is_left_as_it_was no_system_call_without_a_session
        system_calls_are_documented_and_one_for_each_packet
        daemon_that_forks_twice_and_closes_everything child_of_a_raw_clone_has_its_own_ids
        buffer_never_takes_a_standard_descriptor""",
    test_loss: """events_survive_their_process writers_killed_at_random_while_another_goes_on
        stopped_recorder block_gives_up_at_its_timeout
        event_too_large_for_the_buffer""",
    test_restarts: """a_fault_in_the_middle_of_a_copy a_timer_in_the_middle_of_an_event
        a_fault_in_the_middle_of_a_count""",
    test_interruptions: "a_writer_at_each_instruction",
    test_filters: "exit_follows_its_entry",
    test_stat: """keys_are_strings_enums_floats_and_contexts""",
    test_syscalls: """counts_agree_with_strace strings_are_whole_or_marked exec_has_its_arguments
        sockets_have_their_addresses call_is_known_by_both_its_names""",
    test_tracepoints: "process_events doctor_finds_all_in_order",
    test_kprobes: "a_filter_at_the_exit",
    test_uprobes: """c_functions_have_exact_arguments_and_results a_pair_is_shown_with_its_caller
        recursion_in_threads_pairs_up exceptions_pass_through
        an_exception_passes_a_tail_call_through_a_pointer what_optimisers_do_to_functions
        longjmp_spoils_no_later_duration fibres_may_switch_inside
        malloc_is_filtered_by_its_argument a_resolver_leads_to_the_function_that_is_called""",
    test_confinement: """a_commands_children_are_probed_at_once_and_bystanders_never
        with_p_children_are_probed_at_once_even_without_a_main_thread""",
    test_stacks: """a_deep_stack_carries_the_mark a_coroutine_beside_a_stack_with_no_guard
        probes_show_their_caller_and_no_trampoline""",
    test_profiles: "a_timer_profiles_the_cpu",
    test_lttng_programs: """levels_counts_captures_snapshots_and_stacks
        forks_and_closed_descriptors fields_whose_memory_does_not_last mutexes
        memory_that_was_never_freed functions_are_pairs_by_name""",
}
for module, names in BORROWED.items():
    globals().update({f"test_{name}": getattr(module, f"test_{name}") for name in names.split()})
kinds, provider, plain = (test_lttng_programs.kinds, test_lttng_programs.provider,
                          test_lttng_programs.plain)
play = test_confinement.play


@pytest.fixture
def either_method():
    """Only the kernel can place probes on arm64, and that is the default there."""


@pytest.fixture(scope="session")
def toolchain():
    # The cross compilers bring a C library. The sysroot adds LTTng-UST and <sys/sdt.h>.
    libraries = SYSROOT / "usr/lib" / TRIPLET
    more = ["-idirafter", SYSROOT / "usr/include", "-idirafter", SYSROOT / "usr/include" / TRIPLET]
    gcc = [*more, f"--sysroot={SYSROOT}", f"-Wl,-rpath-link,{libraries}"]
    return {
        "gcc": [f"{TRIPLET}-gcc", *gcc], "g++": [f"{TRIPLET}-g++", *gcc],
        **{name: [name, f"--target={TRIPLET}", *more] for name in ("clang", "clang++")},
        "go": ["GOARCH=arm64", "go"], "objdump": [f"{TRIPLET}-objdump"],
    }


@pytest.fixture(scope="session")
def arm64():
    guest = Guest(HERE / "guest", open_folder(), ARM64, SYSROOT / "usr")
    yield guest
    guest.close()
    shutil.rmtree(guest.folder)


class Arm64Weft(GuestWeft):
    def copy_library(self, name):
        shutil.copy(SYSROOT / "usr/lib" / TRIPLET / name, self.folder)
        return {"LD_LIBRARY_PATH": str(self.folder)}


@pytest.fixture
def weft(prefix, arm64):
    tool = Arm64Weft(prefix / "bin/weft", open_folder(arm64.folder), arm64)
    yield tool
    tool.close()


@pytest.fixture
def anywhere(weft):
    return weft


host = guest = anywhere


def test_the_guest_is_an_arm64(weft):
    assert weft.execute("uname", "-m").stdout == "aarch64\n"


@pytest.mark.parametrize("name", sorted(path.stem for path in (ROOT / "tests/unit").glob("*.c")))
def test_unit(weft, request, name):
    weft.execute(shutil.copy(Path(request.config.getoption("--build")) / "tests" / name,
                             weft.folder), env={"TMPDIR": "/dev/shm"})


def test_system_calls_have_arm64s_numbers(weft, program):
    trace = weft.record("-e", "test:*,syscall:lseek", "--", program("calls"), "bracket", 500)
    assert trace.names() == ["test:tick", "syscall_entry_lseek", "syscall_exit_lseek"] * 500
    # The result takes the register of the first argument.
    assert trace.values("syscall_entry_lseek", "fd", "offset") == [(-1, n) for n in range(500)]
    trace = weft.record("-e", "syscall:unknown,rt_sigreturn", "--", program("calls"), "odd")
    assert trace.values("syscall_entry_unknown", "id", "args")[0] == (999, [1, 2, 3, 4, 5, 6])
    assert trace.values("syscall_exit_unknown", "id", "ret") == [(999, -38), (100000, -38)]
    assert trace.names()[-2:] == ["syscall_entry_rt_sigreturn", "syscall_exit_rt_sigreturn"]
    assert "open" in weft.run("record", "-e", "syscall:open", "--", "true", status=125).stderr


def test_a_loop_back_to_the_entry_is_no_call(weft, probed):
    target = probed(weft, name="arm64")
    trace = weft.record_unharmed("-e", f"uretprobe:{target}:loop_*,signs", "--", target)
    functions = ["loop_ne", "loop_gt", "loop_hi", "loop_cbnz", "loop_tbz", "signs"]
    for name, results in zip(functions, zip(*map(str.split, trace.stdout.splitlines()[:2]))):
        assert [n % 2**32 for n in trace.values(f"{name}_entry", "arg1")] == [4, 5]
        assert [n % 2**64 for n in trace.values(f"{name}_exit", "ret")] == [
            int(result) % 2**64 for result in results]
    assert len(trace.all) == 4 * len(functions)


@pytest.mark.parametrize("selector", ["uretprobe:./arm64:returns_signed",
                                      "uprobe:./arm64:begins_exclusively"])
def test_what_the_kernel_cannot_step_over_is_refused(weft, probed, selector):
    result = weft.run("record", "-e", selector, "--", probed(weft, name="arm64"), status=125)
    assert "the kernel cannot step over" in result.stderr


def test_parameters_after_a_struct_are_right_or_left_out(weft, probed):
    target = probed(weft, "-O0", name="arm64")
    spills, skips = weft.record_unharmed("-e", f"uprobe:{target}:spills,skips", "--", target).all
    assert (spills["g"], spills["last"]) == (7, 10)
    assert skips["a"] == 1 and "last" not in skips


def test_a_markers_operands_are_right_or_marked(weft, probed):
    target = probed(weft, name="arm64")
    trace = weft.record_unharmed("-e", f"usdt:{target}:arm64:operands", "--", target)
    [line] = weft.json("view", trace.path)
    assert [line["fields"][f"arg{n}"] for n in range(1, 6)] == [10, 12, 11, 12, None]
    # gcc finds the variable by a label, which is in no symbol table.
    trace = weft.record_unharmed("-e", "usdt:./probed:probed:step", "--fetch",
                                 "text=+0($arg4):string", "--", probed(weft), "marker", 2)
    assert trace.values("probed:step", "arg1", "arg2", "arg3", "text") == [
        (n, "(unreadable)", 42, "text") for n in (0, -1)]


def test_go_has_entries_and_its_returns_are_refused(weft, probed):
    target = probed(weft, name="grows", compiler="go")
    place = f'{target}:"main.(*Well).Dig"'
    trace = weft.record_unharmed("-e", f"uprobe:{place}", "--", target)
    assert Counter(trace.values("main.(*Well).Dig", "depth")) == dict.fromkeys(range(301), 3)
    result = weft.run("record", "-e", f"uretprobe:{place}", "--", target, status=125)
    assert "only on x86-64" in result.stderr


@test_stacks.either_source
def test_stacks_are_whole_or_end_marked_at_a_signal(weft, program, selector):
    trace = weft.record("-e", selector, "--stack=user", "--",
                        program("stacks", "-mbranch-protection=standard"), "sort", "signal",
                        "thread")
    found = [test_stacks.functions(line["stack"]) for line in weft.json("view", trace.path)
             if "exit" not in line["name"]]
    assert found == [test_stacks.SORT + test_stacks.START, ["mark", "handle", "..."],
                     test_stacks.SORT + ["start", "start_thread", "thread_start"]]


@test_stacks.either_source
def test_frame_pointers_and_a_coroutine(weft, program, selector):
    command = ["--", program("stacks")]
    assert test_stacks.first_stack(weft, selector, "--unwind", "fp", *command, "wide") == [
        "mark", "wide", *test_stacks.START]
    found = test_stacks.first_stack(weft, selector, *command, "coroutine")
    assert found == test_stacks.SORT + ["..."]
