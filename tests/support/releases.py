"""What a release leaves in tests/released, for test_compatibility.py to try on later versions.

Run as root, this makes the folder for the version that is built. It uses namespaces of its own, so
that the traces name nothing of the machine.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from harness import Weft

ROOT = Path(__file__).resolve().parents[2]
RELEASED = ROOT / "tests/released"
PROGRAM = "whole_api"
SCRATCH = Path("/run/release")

# Only what passes between the program's own threads, since others' names would be in the trace.
SCHEDULER = f"""
    -e kernel:sched_switch -f 'prev_comm == "{PROGRAM}" && next_comm == "{PROGRAM}"'
    -e kernel:sched_waking -f 'comm == "{PROGRAM}" && $ctx.procname == "{PROGRAM}"'
    -e kernel:sched_process_fork,sched_process_exit
"""
TRACES = {
    "application": f"-t procname,vuid,ip -e 'api:*' -e 'weft:*' -e api:warning --stack"
                   f" -- ./{PROGRAM}",
    "losses": f"--buffer-size 4k -- sh -c 'kill -STOP $PPID; ./{PROGRAM} flood; kill -CONT $PPID'",
    "kernel": f"-e 'api:*' -e syscall:openat,close,clock_nanosleep {SCHEDULER}"
              f" -e uretprobe:./{PROGRAM}:call_kernel --stack=both -- ./{PROGRAM} kernel",
    "snapshot": f"--snapshot --buffer-size 4k -- ./{PROGRAM} flood",
}
ROTATION = ["create rotated -o traces/rotated", "enable-event -u api:outer*,api:inner*",
            "add-context -u -t vpid -t vtid", "start"]
# Sizes are given, since the defaults depend on the machine. None of these is started here.
SESSIONS = {
    "user": [
        "create user -o /run/release/user",
        "enable-channel -u main --subbuf-size 64k --num-subbuf 4 --switch-timer 100ms",
        "enable-event -u -c main 'api:*' -x api:arrays,api:inner* --loglevel debug_line",
        "enable-event -u -c main weft:tracelog --loglevel-only notice",
        "enable-event -c main -e api:inner -f 'n == 2' --stack",
        "enable-event -u -c main weft:tracef",
        "disable-event -u -c main weft:tracef",
        "add-context -u -c main -t vpid -t procname",
        "enable-rotation --size 64M",
        "add-map-channel calls -t user",
        "add-trigger --name count -e api:bare"
        " --action incr-map-value -s user -c calls -t user --key '{event_name}'",
        "add-trigger --name warn -e api:warning --capture enabled"
        " --action notify --rate-policy every:2",
    ],
    "flight": [
        "create flight --snapshot -o /run/release/flight",
        "enable-channel -u ring --overwrite --subbuf-size 16k --num-subbuf 2",
        "enable-event -u -c ring api:numbers -f 'u8 == 255'",
    ],
    "kernel": [
        "create kernel -o /run/release/kernel",
        "track -k --pid 4194303",
        "enable-channel -k main --subbuf-size 64k --num-subbuf 4",
        "enable-event -k -c main sched_switch -f 'prev_state == 0'",
        "enable-event -k -c main --syscall openat,close",
        "add-context -k -c main -t tid -t prio",
    ],
}


def without(value, *keys):
    if isinstance(value, list):
        return [without(item, *keys) for item in value]
    if isinstance(value, dict):
        return {key: without(item, *keys) for key, item in value.items() if key not in keys}
    return value


def exported(weft, library):
    lines = weft.execute("nm", "-DP", "--defined-only", library).stdout.splitlines()
    # A version of a name may cease to be its default, and still serve the programs that have it.
    return sorted(line.split()[0].replace("@@", "@") for line in lines if "@" in line)


def soname(weft, library):
    return re.search(r"soname: \[(.*)\]", weft.execute("readelf", "-d", library).stdout)[1]


def options(weft):
    """Each command, alone and with each spelling of each option. `=` marks a value."""
    found = set()
    for command in weft.run("--list-commands").stdout.split():
        found.add(command)
        for letter, name, value in re.findall(r"(?m)^  (?:(-\w), |    )(--[\w-]+)(\[=| \S|)",
                                              weft.run(command, "--help").stdout):
            mark = {"": "", "[=": "[=]"}.get(value, "=")
            found |= {f"{command} {word}{mark}" for word in (letter, name) if word}
    return sorted(found)


def build(weft, release, headers, *libraries, compiler="gcc"):
    shutil.copy(release / f"{PROGRAM}.c", weft.folder)
    weft.execute(compiler, "-std=gnu11", "-O1", "-g", f"-I{headers}", f"{PROGRAM}.c", *libraries,
                 "-pthread", "-o", PROGRAM)


def emitted(weft, trace):
    """What is the same in every run."""
    return [{"name": event["name"], "fields": without(event["fields"], "span_id", "duration")}
            for event in weft.json("view", trace)]


def run_program(weft):
    return {"declared": without(weft.json("events", "api:*", f"./{PROGRAM}"), "object"),
            "emitted": emitted(weft, weft.record("--", f"./{PROGRAM}").path)}


def read_trace(weft, name):
    """A report's notes are sentences for people, and may be reworded."""
    return {"view": weft.json("view", f"traces/{name}"),
            "report": without(weft.json("report", f"traces/{name}"), "notes")}


def load_session(weft, file):
    """Also runs the program in it, unless it is the kernel's."""
    name, trace = file.stem, weft.new_trace()
    weft.run("load", "-i", file, "--override-url", trace)
    answers = {"list": without(weft.json("list", name), "pid", "path"),
               "list-triggers": weft.json("list-triggers")}
    if name != "kernel":
        weft.run("start", name)
        weft.execute(f"./{PROGRAM}")
        if answers["list"][0]["mode"] == "snapshot":
            weft.run("snapshot", "record", "-s", name)
        weft.run("stop", name)
        answers["emitted"] = emitted(weft, trace)
    return answers


def clear(weft):
    for trigger in weft.json("list-triggers"):
        weft.run("remove-trigger", trigger["name"])
    weft.run("destroy", "--all")


def write_lines(path, lines):
    path.write_text("".join(f"{line}\n" for line in lines))


def keep(folder, answers):
    folder.mkdir(parents=True)
    for question, rows in answers.items():
        write_lines(folder / f"{question}.jsonl", map(json.dumps, rows))


def kept(folder):
    return {path.stem: [*map(json.loads, path.read_text().splitlines())]
            for path in folder.glob("*.jsonl")}


def record_traces(weft):
    (weft.folder / "traces").mkdir()
    for name, arguments in TRACES.items():
        weft.do(f"record --no-lttng-compat -o traces/{name} {arguments}")
    if not weft.json("view", "-e", "kernel:sched_switch", "traces/kernel"):
        sys.exit("other processes always came between the program's threads; try again")
    weft.do(*ROTATION)
    for command in "rotate", "rotate", "destroy":
        weft.execute(f"./{PROGRAM}")
        weft.run(command)
    for metadata in weft.folder.glob("traces/**/metadata"):
        metadata.write_text(re.sub(r'(kernel_(?:release|version) = )".*"', r'\1"withheld"',
                                   metadata.read_text()))


def fill(weft, prefix, release):
    shutil.copy(prefix / "include/weft.h", release)
    shutil.copy(ROOT / f"tests/programs/{PROGRAM}.c", release)
    library = prefix / "lib/libweft.so"
    write_lines(release / "symbols.txt", [soname(weft, library), *exported(weft, library)])
    write_lines(release / "options.txt", options(weft))
    build(weft, release, prefix / "include", prefix / "lib/libweft.a")
    keep(release / "expected/program", run_program(weft))
    record_traces(weft)
    for trace in shutil.copytree(weft.folder / "traces", release / "traces").iterdir():
        keep(release / "expected/traces" / trace.name, read_trace(weft, trace.name))
    for name, commands in SESSIONS.items():
        weft.do(*commands)
        weft.run("save", name, "-o", release / "sessions")
        clear(weft)
        keep(release / "expected/sessions" / name,
             load_session(weft, release / f"sessions/{name}.lttng"))
        clear(weft)


def main():
    if os.getpid() != 1:
        # On one CPU, so that a trace has one stream and the program's threads take turns.
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        os.execvp("unshare", ["unshare", "--mount", "--uts", "--pid", "--kill-child",
                              "--mount-proc", sys.executable, "-B", __file__])
    subprocess.run(["hostname", "release"], check=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", SCRATCH.parent], check=True)
    subprocess.run(["meson", "install", "--quiet", "--no-rebuild", "-C", ROOT / "build",
                    "--destdir", SCRATCH], check=True)
    prefix = SCRATCH / "usr/local"
    weft = Weft(prefix / "bin/weft", SCRATCH, SCRATCH.parent)
    release = RELEASED / re.search(r"\d+\.\d+", weft.run("--version").stdout)[0]
    if release.exists():
        sys.exit(f"{release} exists, and what has been released does not change")
    (SCRATCH / "kept").mkdir()
    fill(weft, prefix, SCRATCH / "kept")
    shutil.copytree(SCRATCH / "kept", release)
    subprocess.run(["chmod", "-R", "a+rX", release], check=True)
    subprocess.run(["chown", "-R", f"--reference={ROOT}", release], check=True)


if __name__ == "__main__":
    main()
