"""Programs that were built against Debian's LTTng-UST, on weft's stand-ins."""

import collections
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from conftest import ROOT
from harness import Trace
from peer import run_script

LINKED = ["-Wl,--no-as-needed", "-llttng-ust", "-llttng-ust-common"]
OWN = ["-e", "kinds:*"]


@pytest.fixture
def kinds(program):
    def build(*flags, name="kinds", **options):
        libraries = [] if "-DSITES" in flags else LINKED
        logs = [ROOT / "tests/programs/logs_of_kinds.c"] * (name == "kinds" and bool(libraries))
        return program(name, f"-I{ROOT}/tests/programs", "-Wno-shadow", *flags, *logs, *libraries,
                       link="none", **options)

    return build


@pytest.fixture
def provider(kinds):
    return kinds("-DPROVIDER", "-shared", "-fPIC")


def contents(trace):
    """With each event's level, and the labels of its enums."""
    def labels(name):
        return {(field, label): sorted((each.lower, each.upper) for each in mapping.ranges)
                for field, member in trace.classes[name].payload_field_class.items()
                if hasattr(member.field_class, "mappings_for_value")
                for label, mapping in member.field_class.items()}

    return ([(event.name, list(event.items())) for event in trace.all],
            {name: (trace.classes[name].log_level, labels(name)) for name in trace.classes})


@pytest.mark.slow
@pytest.mark.xdist_group("lttng")
@pytest.mark.parametrize("flags, compiler, arguments", [
    ([], "gcc", "all"), (["-D_LGPL_SOURCE", "-no-pie", "-fno-pie"], "gcc", "all"),
    (["-Wno-error", "-Wno-narrowing"], "g++", "all"), ([], "clang", "all"),
    (["-DPEER_LTTNG"], "gcc", "0 9"), (["-DPEER_LTTNG", "-Wno-error"], "clang++", "0 9"),
], ids=["old names", "inlined", "C++", "clang", "new names", "new names in C++"])
def test_both_tracers_give_the_same(weft, lttng, kinds, flags, compiler, arguments):
    path = kinds(*flags, compiler=compiler, name="kinds" if arguments == "all" else "twin")
    names = "kinds:*,twin:*,lttng_ust_trace*"
    *_, folder = run_script(lttng, path, f"""begin; t enable-event -u '{names}'
        t start; {path} {arguments}; t destroy""")
    theirs = contents(Trace(folder / "out"))
    assert contents(weft.record("-e", names + ":*", "--", path, *arguments.split())) == theirs
    assert len(theirs[0]) >= 27


@pytest.mark.parametrize("condition, name, wanted", [
    ("secret == 14", "numbers", [2]), ('size == "few" && sign == "below"', "numbers", [1, 2, 3]),
    ("f32 > 1.5 || i8 == -1", "numbers", [1, 5]), ("port == 0x250", "numbers", [2]),
    ('hidden == "tea" && n > 0', "runs", [2, 4]), ('counted == "tea"', "runs", [2, 4]),
    ('padded == "caf*" && unseen[1] == -2 && sequence[2] == 0x304', "runs", [3]),
])
def test_filters(weft, kinds, condition, name, wanted):
    trace = weft.record("-e", f"kinds:{name}", "-f", condition, "--", kinds(), "all")
    assert trace.values(f"kinds:{name}", "n") == wanted and "warning" not in trace.stderr


def test_levels_counts_captures_snapshots_and_stacks(weft, kinds):
    run = ["--", kinds(), "all", "tick"]
    assert set(weft.record("--loglevel", "warning", *run).names()) == {
        "kinds:numbers", "lttng_ust_tracelog:LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR"}
    rows = weft.rows("stat", "-e", "kinds:runs", "--by", "hidden", "--sum", "n", *run)
    assert {row["key"]["hidden"]: row["sum"] for row in rows} == {"tea": 6, "café au lait": 9}
    hits = weft.rows("watch", "-e", "kinds:numbers", "--capture", "secret", *run)
    assert [hit["captures"][0]["value"] for hit in hits] == list(range(0, 42, 7))
    assert len(weft.record("--snapshot", *OWN, *run).all) == 25
    [line] = weft.json("view", weft.record("-e", "kinds:tick", "--stack", *run).path)
    frames = [frame["function"] for frame in line["stack"]["user"] if not frame["inlined"]]
    assert frames[:2] == ["tick", "main"]


@pytest.mark.parametrize("flags", [[], ["-D_LGPL_SOURCE", *LINKED]], ids=["plain", "inlined"])
def test_a_provider_comes_and_goes(weft, kinds, provider, flags):
    sites = kinds("-DSITES", *flags)
    trace = weft.record("--", sites, "tick", "load", provider, "tick", "unload", "tick",
                        "load", provider, "tick")
    assert trace.values("kinds:tick", "n") == [1, 3]
    assert str(provider) in [event.get("path") for event in trace.all]
    trace = weft.record(*OWN, "--", "env", f"LD_PRELOAD={provider}", sites, "tick")
    assert trace.values("kinds:tick", "n") == [0]
    trace = weft.record("-e", "kinds:tick,tock", "-f", "n > 0", "--", sites, "churn", provider)
    assert trace.values("kinds:tick", "n") == list(range(1, 40))


def test_libraries_that_come_later_are_told_of(weft, kinds, provider):
    trace = weft.record("--", kinds(), "load", provider, "tick")
    [load] = trace.events("lttng_ust_lib:load")
    assert (load["path"], trace.values("lttng_ust_lib:build_id", "baddr")) == (
        str(provider), [load["baddr"]])
    assert trace.values("kinds:tick", "n") == [0]


@pytest.mark.parametrize("helper", ["", "fork.so.1 liblttng-ust-fd.so.1 liblttng-ust-dl.so.1"])
def test_forks_and_closed_descriptors(weft, kinds, helper):
    trace = weft.record("--", "env", f"LD_PRELOAD={helper and 'liblttng-ust-' + helper}", kinds(),
                        "tick", "close", "tick", "fork", *["unshare"] * (not helper), "tick")
    first, second, child = trace.events("kinds:tick")
    assert first.pid == second.pid != child.pid and trace.stderr.count("\n") == 1
    assert {end.pid for end in trace.events("lttng_ust_statedump:end")} >= {first.pid, child.pid}


def lttng_symbols(path, *options):
    lines = subprocess.check_output(["nm", "-D", *options, path], text=True).splitlines()
    return {name for *_, kind, name in map(str.split, lines)
            if name.startswith("lttng_ust_") and kind != "w"}


def test_the_stand_ins_have_what_lttngs_libraries_export(prefix):
    """Its helpers can need no other symbols, apart from those that later versions add."""
    theirs, ours = {"lttng_ust_safe_close_range_fd"}, set()
    for path in (prefix / "lib/weft").glob("liblttng-ust*.so.1"):
        real = subprocess.check_output(["gcc", f"-print-file-name={path.name}"], text=True).strip()
        theirs |= lttng_symbols(real, "--defined-only")
        ours |= lttng_symbols(path, "--defined-only")
    # These are between liblttng-ust and liblttng-ust-tracepoint, which are replaced together.
    private = "lttng_ust_tp_(init|exit|probe_.*_(queue|release))"
    assert {name for name in theirs - ours if not re.fullmatch(private, name)} == set()


def threads(pid):
    return len(list(Path(f"/proc/{pid}/task").iterdir()))


def step(process):
    process.stdin.write("\n")
    process.stdin.flush()
    return process.stdout.readline().split()


@pytest.mark.parametrize("forks", [False, True])
def test_a_program_is_started_to_be_traced_later(weft, kinds, forks):
    process = weft.spawn(weft.path, "run", "--", kinds(), *["fork"] * forks, "await", "tick",
                         "await", "tick", "await")
    pid, is_on = process.stdout.readline().split()
    assert (threads(pid), is_on) == ((1, "1") if forks else (2, "0"))
    listed = {line["name"]: line for line in weft.json("events", "-p", pid)}
    assert listed["kinds:tock"]["level"] == 6
    assert listed["kinds:tick"]["fields"] == [{"name": "n", "type": "i64"}]
    recorder = weft.start("-p", pid)
    assert step(process) == [pid, "1"]
    trace = recorder.stop()
    assert trace.values("kinds:tick", "n") == [0] and trace.events("lttng_ust_statedump:bin_info")


@pytest.mark.parametrize("lags", [False, True])
def test_a_session_that_has_started_misses_nothing(sessions, kinds, program, lags):
    """If it lags, the stand-ins' thread is seldom asleep on the board when the rules change."""
    slowed = {"LD_PRELOAD": program("laggard", "-shared", "-fPIC", link="none")} if lags else {}
    process = sessions.spawn(sessions.path, "run", "--", kinds(), *["await", "tick"] * 20, "await",
                             env={**slowed, "ASAN_OPTIONS": "verify_asan_link_order=0"})
    process.stdout.readline()
    sessions.do("create s -o out", "enable-event -u kinds:tick")
    for _ in range(10):
        sessions.do("start")
        step(process)
        sessions.do("stop")
        step(process)
    assert Trace(sessions.folder / "out").values("kinds:tick", "n") == list(range(0, 20, 2))


def test_tracepoints_without_a_provider_get_no_thread(weft, kinds):
    process = weft.spawn(weft.path, "run", "--", kinds("-DSITES"), "await")
    assert threads(process.stdout.readline().split()[0]) == 1


def test_a_process_on_the_real_library_is_pointed_out(weft, kinds):
    alone = {"LTTNG_UST_REGISTER_TIMEOUT": "0"}
    trace = weft.record("--no-lttng-compat", "--", kinds(), "tick", env=alone)
    assert not trace.all and "left it on the real library" in trace.stderr
    pid = weft.spawn(kinds(), "await", env=alone).stdout.readline().split()[0]
    for words in ["record", "-o", "empty", "-d", "0.01", "-p", pid], ["events", "-p", pid]:
        assert f"process {pid} is on the real LTTng-UST" in weft.run(*words).stderr
    [check] = [line for line in weft.json("doctor") if line["check"] == "LTTng programs"]
    assert check["status"] == "limited" and "weft run" in check["detail"]


def test_what_cannot_be_stored_is_skipped_and_named(weft, kinds):
    trace = weft.record("-e", "odd:*,lttng_ust_tracef:*", "--strict", "--",
                        kinds(name="odd_providers"), status=125)
    assert trace.values("lttng_ust_tracef:event", "msg") == ["still here"]
    assert "'odd:shapeless' is skipped, since it has a kind of field" in trace.stderr
    assert "'future:*' is skipped, since it was built for a version" in trace.stderr


def test_fields_whose_memory_does_not_last(weft, kinds):
    path = kinds("-Wno-error", name="passing", compiler="g++")
    trace = weft.record("-e", "passing:*", "--", path)
    [small, large] = trace.events("passing:values")
    assert dict(small) == dict(_text_length=30, text="y" * 30, copy="z" * 40, bytes=[1, 2, 3, 4],
                               source="1.1.1.1", target="2.2.2.2")
    assert set(large["copy"]) == {"z"} and large["target"] == "2.2.2.2" and "cut" in trace.stderr


def test_babeltrace_finds_source_lines(weft, kinds):
    trace = weft.record("-t", "ip", "--", kinds("-O0", "-gdwarf-4"), "tick")
    lines = (ROOT / "tests/programs/kinds.c").read_text().splitlines()
    number = next(n for n, line in enumerate(lines, 1) if "the tick's line" in line)
    text = weft.execute("babeltrace2", "--debug-info", trace.path).stdout
    assert re.search(rf'kinds:tick: .*func = "tick\+0x\w+", src = "kinds.c:{number}"', text)
    assert ".debug" in "".join(trace.values("lttng_ust_statedump:debug_link", "filename"))


def test_debians_mir(weft):
    if not shutil.which("miral-shell"):
        pytest.skip("needs mir-demos and mir-test-tools")
    # It looks for its platforms in an empty folder, and gives up before it touches any device.
    trace = weft.record("-e", "mir*:*", "--", "miral-shell", "--console-provider", "none",
                        "--platform-path", weft.folder, "--shared-library-prober-report", "lttng",
                        env={"XDG_RUNTIME_DIR": weft.folder}, status=1)
    assert trace.values("mir_server_shared_library_prober:probing_path", "path") == [
        str(weft.folder)]
    assert next(trace.path.rglob("metadata")).read_text().count('name = "mir_server_') > 20


@pytest.fixture
def plain(program):
    return program("plain", "-finstrument-functions", "-fno-builtin", link="none")


@pytest.mark.slow
@pytest.mark.xdist_group("lttng")
@pytest.mark.parametrize("preload, helper", [
    ("malloc", "libc-wrapper"), ("pthread", "pthread-wrapper"), ("functions", "cyg-profile")])
def test_preloads_have_the_events_of_lttngs_helpers(weft, lttng, plain, preload, helper):
    def shapes(trace):
        return {event.name: (list(event), trace.classes[event.name].log_level)
                for event in trace.all if not re.search("statedump|ust_lib:", event.name)}

    *_, folder = run_script(lttng, plain, f"""begin; t enable-event -u 'lttng_ust_*'; t start
        LD_PRELOAD=liblttng-ust-{helper}.so.1 {plain}; t destroy""")
    theirs = shapes(Trace(folder / "out"))
    assert shapes(weft.record("--preload", preload, "--", plain)) == theirs and len(theirs) > 1
    # And LTTng's own helper works on the stand-ins.
    trace = weft.record("--", "env", f"LD_PRELOAD=liblttng-ust-{helper}.so.1", plain)
    assert shapes(trace) == theirs


def test_mutexes(weft, plain):
    trace = weft.record("--preload", "pthread", "-e", "lttng_ust_pthread:*", "--", plain)
    assert [(event.name.split("mutex_")[1], event.get("status")) for event in trace.all] == [
        ("lock_req", None), ("lock_acq", 0), ("trylock", 16), ("unlock", 0)]


def test_memory_that_was_never_freed(weft, plain):
    trace = weft.record("--preload", "malloc", "--stack", "--", plain)
    assert trace.values("lttng_ust_libc:calloc", "nmemb", "size") == [(7, 11)]
    outstanding = weft.json("report", "--outstanding", trace.path)[0]["outstanding"]
    assert [(stack["bytes"], stack["blocks"], stack["frames"][:2])
            for stack in outstanding["stacks"]] == [(5003, 1, ["grow", "main"]),
                                                    (3003, 3, ["leak", "main"])]
    assert re.search(r"8,006 +4  in all", weft.run("report", "--outstanding", trace.path).stdout)
    trace = weft.record("--preload", "malloc", "-e", "*libc:*", "-f", "size > 0", "--", plain)
    assert {7001, 7002} <= set(trace.values("lttng_ust_libc:memalign", "size"))
    assert "no frees" in weft.run("report", "--outstanding", trace.path).stdout
    trace = weft.record("--preload", "pthread", "--", plain)
    assert "--preload malloc" in weft.run("report", "--outstanding", trace.path, status=1).stderr


@pytest.mark.parametrize("clock", ["monotonic", "fast"])
def test_functions_are_pairs_by_name(weft, plain, clock):
    trace = weft.record("--preload", "functions", "--clock", clock, "--", plain)
    pairs = weft.json("report", trace.path)[0]["pairs"]
    assert {name: pair["count"] for name, pair in pairs.items()} == collections.Counter(
        main=1, leak=3, grow=1, tidy=1, fibonacci=177)
    assert sum(pair["self_ns"] for pair in pairs.values()) == pairs["main"]["total_ns"]


@pytest.mark.parametrize("preload", ["malloc", "pthread"])
@pytest.mark.parametrize("flags", [[], ["-fsanitize=address"]], ids=["plain", "sanitized"])
def test_preloading_leaves_the_dynamic_linker_alone(weft, program, preload, flags):
    trace = weft.record("--preload", preload, "--", program("loader", *flags, link="none"))
    assert any(preload.replace("malloc", "libc") in event.name for event in trace.all)


def test_a_library_in_the_place_of_another(weft, program):
    plugins = [program("loader", "-shared", "-fPIC", "-finstrument-functions", f"-DPLUGIN={name}",
                       link="none") for name in ("first", "other")]
    trace = weft.record("--preload", "functions", "--", program("loader", link="none"), *plugins)
    pairs = weft.json("report", trace.path)[0]["pairs"]
    assert {name: pair["count"] for name, pair in pairs.items()} == dict(enter=2, first=1, other=1)
    assert len(trace.events("lttng_ust_lib:unload")) == 2


def test_mistakes_are_named(weft):
    result = weft.run("record", "--preload", "maloc", "--", "true", status=125)
    assert "did you mean 'malloc'" in result.stderr
    assert "weft run" in weft.run("record", "--preload", "malloc", "-p", 1, status=2).stderr
    assert "cannot run" in weft.run("run", "--", "./missing", status=127).stderr
    weft.run("run", "--", "sh", "-c", "exit 7", status=7)
