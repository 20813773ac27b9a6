"""No trust across users."""

import mmap
import os
import random
import shutil
import stat

import pytest

from harness import ALICE, BOB, Trace, wait_until

pytestmark = pytest.mark.root


def test_root_traces_every_user_in_separate_buffers(weft, program):
    early = weft.puppet(program("puppet"), user=ALICE)
    early("tick 1")
    recorder = weft.start("-a")
    late, own = weft.puppet(program("puppet"), user=BOB), weft.puppet(program("puppet"))
    for puppet in early, late, own:
        puppet("tick 2")
    files = [path.stat() for path in weft.buffers()]
    assert [(file.st_uid, stat.S_IMODE(file.st_mode)) for file in files] == [
        (0, 0o600), (ALICE, 0o600), (BOB, 0o600)
    ]
    trace = recorder.stop()
    for uid, puppet, ticks in (ALICE, early, [1, 2]), (BOB, late, [0, 1]), (0, own, [0, 1]):
        part = Trace(trace.path / f"ust/uid/{uid}")
        assert part.ticks() == part.ticks(puppet.pid) == ticks
    assert weft.buffers() == []


def test_user_traces_only_their_own(weft, program):
    puppets = [weft.puppet(program("puppet"), user=user) for user in (ALICE, BOB, 0)]
    recorder = weft.start("-a", user=ALICE)
    for puppet in puppets:
        puppet("tick 2")
    for path in weft.buffers()[0], weft.rundir / f"weft-{ALICE}/board":
        weft.execute("cat", path, user=BOB, status=1)
    trace = recorder.stop()
    assert {event.pid for event in trace.all} == {puppets[0].pid}
    assert "Permission denied" in weft.run("view", trace.path, user=BOB, status=1).stderr
    error = weft.run("record", "-p", puppets[1].pid, user=ALICE, status=1).stderr
    assert f"belongs to user {BOB}" in error


def test_user_option(weft, program):
    trace = weft.record("--user", "nobody", "--", "sh", "-c", f"id -Gn; {program('lifecycle')}")
    assert trace.stdout == "nogroup\n" and len(Trace(trace.path / "ust/uid/65534").all) == 103
    assert "only root" in weft.run("record", "--user", "root", "--", "true", user=ALICE,
                                   status=125).stderr


@pytest.mark.parametrize("binds_first", [True, False])
def test_process_that_drops_privileges(weft, program, binds_first):
    script = f"{'tick 1' if binds_first else 'pid'}\nbecome {ALICE}\ntick 2\ntock 1\n"
    trace = weft.record("--", program("puppet"), input=script)
    assert len(trace.all) == 3 + binds_first and trace.lost == 0


def test_trace_is_handed_to_the_user_who_called_sudo(weft, program):
    trace = weft.record("--", program("lifecycle"),
                        env={"SUDO_UID": str(ALICE), "SUDO_GID": str(BOB)})
    files = [path.stat() for path in (trace.path, *trace.path.rglob("*"))]
    assert {(file.st_uid, file.st_gid, file.st_mode & 0o077) for file in files} == {(ALICE, BOB, 0)}
    assert len(weft.json("view", trace.path, user=ALICE)) == 103


def test_so_are_new_results_but_no_file_that_was_there(weft, program):
    trace = weft.record("--", program("lifecycle")).path
    (weft.folder / "old").touch()
    (weft.folder / "link").symlink_to("target")
    weft.do(f"stat -o new-counts -- {program('lifecycle')}", f"report --html new-page {trace}",
            f"export --to csv -o new-tables {trace}", f"view -o old {trace}",
            f"view -o link {trace}", env={"SUDO_UID": str(ALICE), "SUDO_GID": str(BOB)})
    files = [path.stat() for path in (*weft.folder.glob("new-*"), *weft.folder.glob("new-*/*"))]
    assert len(files) > 4
    assert {(file.st_uid, file.st_gid, file.st_mode & 0o077) for file in files} == {(ALICE, BOB, 0)}
    for name in "old", "target":
        assert (weft.folder / name).stat().st_uid == 0 and (weft.folder / name).read_text()


@pytest.mark.parametrize("mode, owner", [(0o4755, BOB), (0o2755, 0)], ids=["set-uid", "set-gid"])
def test_privileged_program_is_not_its_callers_to_trace(weft, program, mode, owner):
    path = weft.folder / "privileged"
    shutil.copy(program("lifecycle", link="static"), path)
    os.chown(path, owner, BOB)
    path.chmod(mode)
    # It ignores WEFT_RUNDIR, so it is given a /dev/shm of its own, which the recorder uses too.
    script = f"mount -t tmpfs tmpfs /dev/shm && exec setpriv --reuid={ALICE} --regid={ALICE} " \
             f"--clear-groups {weft.path} record -o trace -- {path}"
    weft.execute("unshare", "--mount", "sh", "-c", script, env={"WEFT_RUNDIR": "/dev/shm"})
    assert Trace(weft.folder / "trace").all == []


def test_folder_of_the_wrong_owner_is_refused_and_root_moves_it_aside(weft, program):
    weft.execute("mkdir", "-m", "777", weft.rundir / f"weft-{ALICE}", weft.rundir / "weft-0",
                 user=BOB)
    weft.execute(program("harmless"), 10, user=ALICE)
    weft.execute(program("harmless"), 10)
    assert list(weft.rundir.glob("*/*")) == []
    assert "belongs to another user" in weft.run("record", "-a", user=ALICE, status=1).stderr
    assert len(weft.record("--", program("lifecycle")).all) == 103


def test_root_follows_no_link_and_waits_on_no_pipe(weft, program):
    victim = weft.folder / "victim"
    victim.mkdir()
    contents = bytes(40 << 20)
    (victim / "board").write_bytes(contents)
    recorder = weft.start("-a")
    buffer = weft.buffers()[0].name
    weft.execute("ln", "-s", victim, weft.rundir / f"weft-{BOB}", user=BOB)
    weft.execute("sh", "-c", f'''mkdir -m 700 {weft.rundir}/weft-{ALICE}
                                 cd {weft.rundir}/weft-{ALICE}
                                 ln -s {victim}/board board; ln -s {victim}/board {buffer}
                                 mkfifo {buffer}-locked''', user=ALICE)
    weft.execute(program("lifecycle"))
    assert len(recorder.stop().all) == 103
    assert os.listdir(victim) == ["board"] and (victim / "board").read_bytes() == contents


@pytest.mark.parametrize("seed", range(6))
def test_user_who_ruins_their_buffers_harms_nobody_else(weft, program, seed, either_ring):
    recorder = weft.start("-a", "--buffer-size", "64k", "--clock", ["monotonic", "fast"][seed % 2])
    honest = weft.puppet(program("puppet"), user=BOB)
    honest("tick 100")
    recorder.pause()
    for command in ["fields"], ["api", "spans"], ["stress", "threads", 2, 300]:
        weft.execute(program(command[0]), *command[1:], user=ALICE)

    chance = random.Random(seed)
    folder = weft.rundir / f"weft-{ALICE}"
    for path in folder.iterdir():
        with open(path, "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            used = [offset for offset in range(0, len(memory), 64)
                    if any(memory[offset:offset + 64])]
            for offset in chance.choices(used, k=len(used) // (1 + seed * 4)) if used else []:
                memory[offset + chance.randrange(64)] = chance.randrange(256)
    recorder.resume()
    if seed >= 4:
        wait_until(lambda: (recorder.path / f"ust/uid/{ALICE}").exists())
        for path in folder.iterdir():
            os.truncate(path, 0)
    honest("tick 100")
    trace = recorder.stop()
    assert Trace(trace.path / f"ust/uid/{BOB}").ticks() == list(range(200))
    assert len(weft.json("view", trace.path)) >= len(trace.all)
    assert ("were truncated" in trace.stderr) == (seed >= 4)


def test_process_that_drops_privileges_cannot_write_to_roots_board(weft, program):
    puppet = weft.puppet(program("puppet"))
    mappings = open(f"/proc/{puppet.pid}/smaps").read()
    flags = mappings.split("weft-0/board")[1].split("VmFlags:")[1].splitlines()[0].split()
    assert "rd" in flags and "mw" not in flags


def test_token_does_not_open_a_pid_scope(weft, program):
    target = weft.puppet(program("puppet"))
    recorder = weft.start("-p", target.pid)
    session = weft.buffers()[0].name.split("-")[1]
    weft.execute(program("lifecycle"), user=ALICE, env={"WEFT_SESSION": f"{session}u{ALICE}"})
    assert recorder.stop().all == []


def test_root_leaves_alone_a_run_folder_that_a_user_controls(weft, program):
    own = weft.rundir / "own"
    (own / "weft-0").mkdir(0o700, parents=True)
    os.chown(own, ALICE, ALICE)
    target = weft.puppet(program("puppet"), user=ALICE, env={"WEFT_RUNDIR": str(own)})
    assert "cannot reach the run directory" in weft.record("-p", target.pid, "-d", "50ms").stderr
    assert stat.S_IMODE((own / "weft-0").stat().st_mode) == 0o700
    assert os.listdir(own / "weft-0") == []


def test_late_user_is_found_in_a_crowded_run_folder(weft, program):
    recorder = weft.start("-a")
    for n in range(3000):
        (weft.rundir / f"weft-{70000 + n}").touch()
    weft.execute(program("lifecycle"), user=ALICE)
    assert len(recorder.stop().all) == 103


def test_command_that_enters_a_user_namespace(weft, program):
    trace = weft.record("--", "unshare", "--map-root-user", program("lifecycle"), user=ALICE)
    assert len(trace.all) == 103 and os.listdir(weft.rundir) == [f"weft-{ALICE}"]
