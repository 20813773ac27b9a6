"""A process in another PID namespace is found without a walk of /proc."""

import pytest

from conftest import on_one_guest

# LeakSanitizer does not work under strace.
WITHOUT_LEAK_CHECK = {"ASAN_OPTIONS": "exitcode=99:detect_leaks=0"}
# The last process runs a file that only it can see, and lives until its event has been read.
LATE_PROCESS = """
    "$1" fork $2
    mkdir private; mount -t tmpfs none private; cp "$1" private/late
    for _ in $(seq 600); do
        "$3" view trace 2>/dev/null | grep -q n=77777 && break; sleep 0.05
    done | private/late tick 77777 await 0
"""


def check_forks_in_a_namespace(weft, program, count):
    weft.execute("strace", "-o", "calls", "-y", "-e", "trace=getdents64", weft.path, "record",
                 "-o", "trace", "--stack", "--strict", "--", "unshare", "--pid", "--fork",
                 "--mount", "sh", "-ec", LATE_PROCESS, "sh", program("crowd", "-pthread"), count,
                 weft.path, env=WITHOUT_LEAK_CHECK)
    lines = weft.json("view", "trace")
    assert [line["thread"] for line in lines] == ["crowd"] * count + ["late"]
    assert {line["stack"]["user"][0]["function"] for line in lines} == {"tick"}
    calls = (weft.folder / "calls").read_text().splitlines()
    assert 1 <= sum("</proc>" in call and call.endswith("= 0") for call in calls) <= count // 4


@pytest.mark.root
def test_new_processes_are_named_without_a_walk_of_proc(weft, program):
    check_forks_in_a_namespace(weft, program, 200)


@on_one_guest
def test_so_they_are_on_the_oldest_kernel(guest, program):
    check_forks_in_a_namespace(guest, program, 20)
