"""The same scripts through lttng and through weft, on twin programs."""

import re

import pytest

from peer import USER, run_script

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("lttng")]

SCRIPTS = {
    "one event": "begin; t enable-event -u twin:item; run; t destroy",
    "long options": """t create s --output="$PWD/out"; t enable-event --userspace --session=s \\
        --tracepoint twin:item,twin:note; t start s; twin 0 5; t destroy s""",
    "all but some": "begin; t enable-event -u -a -x twin:note,lttng*; run; t destroy",
    "patterns": "begin; t enable-event -u 'tw*:*a*m,*:no*,nothing,twin:'; run; t destroy",
    "overlapping rules": """begin; t enable-event -u 'twin:*' -f 'n < 3'
        t enable-event -u twin:item; t enable-event -u twin:item -f 'n > 1'; run; t destroy""",
    "levels": """begin; t enable-event -u 'twin:*' --loglevel TRACE_WARNING; run
        t enable-event -u 'twin:*' --loglevel-only debug_line; run 8 12
        t enable-event -u -a --loglevel loud; t destroy""",
    "filters": """begin; t enable-event -u twin:item -f 'word == "co*" && half > 1.5 || n & 7 == 4'
        t enable-event -u twin:alarm -f '$ctx.procname == "twin" && !(n >= 2)'
        t enable-event -u twin:note -f 'm >'; run 0 16; t destroy""",
    "a filter is false as a whole": """begin; t enable-event -u 'twin:*' -f 'n == 1 || m == 2'
        t enable-event -u twin:alarm -f '!nothing'
        t enable-event -u twin:item -f '!(near[0] == 3) || n == 0'; run; t destroy""",
    "disabling": """begin; t enable-event -u twin:item,twin:note; t start; twin 0 2
        t disable-event -u twin:item; twin 2 4; t enable-event -u twin:item; twin 4 6
        t disable-event -u -a; twin 6 8; t disable-event -u twin:alarm; t destroy""",
    "a rule that never bound": """begin; t enable-event -u no:such,twin:note
        t disable-event -u no:such; t disable-event -u 'twin:*'; run; t destroy""",
    "the same rule twice": """begin; t enable-event -u twin:item; t enable-event -u twin:item
        t enable-event -u twin:item -x twin:note; run; t destroy""",
    "letters with an equals sign": """t create s -o="$PWD/out"; t enable-channel -u c -s=s \\
        --subbuf-size=0x10000
        t enable-event -us=s -c=c 'twin:*' -x=twin:note -f='n == 2'; t enable-event -u=1 a
        t add-context -u -t=procname; run; t destroy""",
    "exclusions that cover their rule": """begin; t enable-event -u 'b:*' -x 'b:*'
        t enable-event -u -a -x 'a,*'; t enable-event -u 'k:*,d:x*' -x 'd:*'
        t enable-event -u 'f:*x' -x 'f:*x'; t enable-event -u 'twin:i*' -x 'twin:ix*'
        t add-trigger --condition event-rule-matches -t user -n 'a*' -x '*' --action notify
        run; t destroy""",
    "starting and stopping": """begin; t start; t stop; t enable-event -u twin:alarm; twin 0 2
        t start; t start; twin 2 4; t stop; t stop; twin 4 6; run 6 8; t destroy; t destroy s""",
    "channels": """begin; t enable-channel -u a --subbuf-size 60k --num-subbuf 3 --discard
        t enable-channel -u b --switch-timer 100000 --read-timer 1000 --output mmap
        t enable-event -u twin:item; t enable-event -u -c a twin:item,twin:note
        t enable-event -u -c b twin:note; t start; twin 0 3; t disable-channel -u a; twin 3 5
        t enable-channel -u a; twin 5 7; t disable-channel -u c; t destroy""",
    "contexts": """begin; t enable-event -u -c a twin:item; t enable-event -u -c b twin:note
        t add-context -u -c a -t procname -t vuid; t add-context -u -t vgid
        t add-context -u -t nothing; t add-context -u -t prio; run; t destroy""",
    "tracking processes": """begin; t enable-event -u twin:alarm; t start; twin 0 2
        (t track -u --vpid $BASHPID; exec twin 2 4); twin 4 6; t untrack -u --vpid --all; twin 6 8
        t track -u --vpid --all; twin 8 10; t untrack -u --vpid 1; t destroy""",
    "tracking users": """begin; t enable-event -u twin:alarm; t track -u --vuid 12345; run 0 2
        t track -u --vuid=$UID; run 2 4; t track -u --vgid 12345; run 4 6; t track -u --uid 1
        t destroy""",
    "snapshots": """t create s --snapshot -o "$PWD/out"; t enable-event -u twin:item
        t snapshot record; t start; twin 0 3; t snapshot record; twin 3 5; t stop
        t snapshot record --name last; t rotate; t destroy""",
    "snapshot outputs": """t create s --snapshot --no-output; t enable-event -u twin:note; run
        t snapshot record; t snapshot add-output -n a "$PWD/out/a"; t snapshot list-output
        t snapshot add-output "$PWD/out/b"; t snapshot record; t snapshot del-output a
        t snapshot record "file://$PWD/out/c"; t snapshot del-output 7; t destroy""",
    "rotation": """begin; t enable-event -u twin:alarm; t rotate; t start; twin 0 2; t rotate
        twin 2 4; t stop; t rotate; t rotate; t start; twin 4 6; t snapshot record; t destroy""",
    "schedules": """begin; t enable-event -u twin:alarm; t disable-rotation --timer
        t enable-rotation --timer 1h --size 1G; t enable-rotation --timer 2h; t enable-rotation
        t disable-rotation --size; run; t destroy""",
    "clearing": """begin; t enable-event -u twin:alarm; t start; twin 0 2; t clear; twin 2 4
        t regenerate metadata; t regenerate statedump; t stop; t regenerate statedump; t destroy""",
    "two sessions": """t create a -o "$PWD/out/a"; t create b -o "$PWD/out/b"; t create a
        t enable-event -u twin:item; t set-session a; t enable-event -u twin:note; t set-session c
        t start a; twin 0 2; t start b; twin 2 4; t status; t list b; t list c; t destroy -a""",
    "mistakes": """t start; t status; t create a/b; begin; t enable-event twin:item
        t enable-event -u; t enable-event -u -k a; t enable-channel -u; t nothing; t start --what
        t enable-channel -u c --blocking-timeout inf --overwrite; t enable-event -u twin:item
        t version; t list; run; t destroy""",
    "saving and loading": """begin; t enable-event -u 'twin:*' -x twin:note -f 'n > 4'
        t add-context -u -t procname; d=$PWD/saved; t save -o $d s; t save -o $d s
        t save -f -o $d s; f=$d/s.lttng; t load -i $f s; t destroy; t load -i $f x; t load -i $f s
        t start s; twin 0 8; t destroy s""",
    "loading nothing": """mkdir none; t load; t load -a; t load -i "$PWD/none"
        t load -i "$PWD/none" s; t load -i "$PWD/absent"; begin; t enable-event -u twin:item
        run; t destroy""",
    "triggers": """begin; t enable-event -u twin:note
        t add-trigger --name go --condition event-rule-matches --type user --name twin:alarm \\
            --filter 'n == 1' --action start-session s
        t add-trigger --name halt --condition event-rule-matches --type user --name 'twin:i*' \\
            --log-level INFO.. --capture n --action stop-session s --rate-policy once-after:7
        t add-trigger --name go --condition session-rotation-starts --session s --action notify
        t add-trigger --condition event-rule-matches --type user --action snapshot-session
        t list-triggers; t disable-event -u twin:note; twin 0 2; await is s active
        t enable-event -u twin:note; twin 2 6; t disable-event -u twin:note; twin 6 7
        await is s inactive; t enable-event -u twin:note; twin 7 9
        t remove-trigger go; t remove-trigger halt; t remove-trigger go; t destroy""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_does_the_same(sessions, lttng, program, name):
    try:
        wanted_statuses, wanted_events, _ = run_script(lttng, lttng.twin, SCRIPTS[name])
    finally:
        lttng.spawn(lttng.path, "-n", "destroy", "-a", user=USER).wait()
    statuses, events, folder = run_script(sessions, program("twin"), SCRIPTS[name])
    assert statuses == wanted_statuses, (folder / "log").read_text()
    assert events == wanted_events and events


def test_the_lines_that_scripts_read_are_lttngs(sessions, lttng, program):
    def lines(tool, twin):
        statuses, _, folder = run_script(tool, twin, """t list; begin; t enable-channel -u c
            t enable-event -u -c c a:b,a:c; t enable-event -u -c c 'b:*' -x b:a,b:b
            t enable-event -u -c c d -f 'n > 1'; t disable-event -u -c c a:b
            t add-context -u -t vpid; t add-context -u -c c -t ip; t start; t list; t rotate
            t enable-rotation --timer 1h --size 1G; t disable-rotation --timer; t clear
            t regenerate metadata; t regenerate statedump; t set-session s; t stop
            t disable-channel -u c; t save -o "$PWD" s; t destroy; t load -i "$PWD/s.lttng" s
            t destroy s; t create p --snapshot -o "$PWD/snapshots"; t enable-event -u -a; t start
            t list; t snapshot record; t snapshot list-output; t snapshot del-output 1
            t snapshot list-output; t snapshot add-output -m 10M "$PWD/more"; t destroy
            t create q -o "$PWD/q"; t enable-channel -u c --subbuf-size 64k --num-subbuf 4
            t track -u --vpid 1 --vuid 0; t status; t list q -d; t destroy""")
        assert all(status.startswith("ok") for status in statuses), (folder / "log").read_text()
        text = (folder / "log").read_text().replace(str(folder), "DIR")
        # LTTng has the dots of its progress before the line about the last chunk.
        text = re.sub(r"Destroying session \w+\.*", "", text)
        return re.sub(r"archives/\S+", "archives/CHUNK", text).splitlines()

    try:
        theirs = lines(lttng, lttng.twin)
    finally:
        lttng.spawn(lttng.path, "-n", "destroy", "-a", user=USER).wait()
    ours = lines(sessions, program("twin"))
    not_in_weft = ("Waiting for|Use lttng list|Every channel|Buffering scheme|Output mode|Added "
                   "|Trace file count")
    assert [line for line in theirs
            if line.strip() and line not in ours and not re.search(not_in_weft, line)] == []


SETUP = """begin; t enable-channel -u a --subbuf-size 64k -C 1M -W 3; t enable-channel -u b
    t enable-event -u -c a 'twin:*' -x twin:note -f 'n > 4 && n < 7' --loglevel info
    t enable-event -u -c a twin:alarm; t disable-event -u -c a twin:alarm
    t enable-event -u -c b twin:note; t disable-channel -u b; t add-context -u -t procname
    t track -u --vuid $UID; t enable-rotation --timer 1h; t start; t save -o "$PWD"; t destroy
    rm -rf out"""


@pytest.mark.parametrize("edit", [
    lambda text: text.encode(),
    lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").replace("\t", "  ").encode(),
    lambda text: text.replace("<name>", "<!-- x --><name>\n ").encode("utf-16"),
], ids=["as it is", "windows", "utf-16"])
def test_a_file_of_lttngs_loads(sessions, lttng, program, edit):
    *_, folder = run_script(lttng, lttng.twin, SETUP)
    (sessions.folder / "s.lttng").write_bytes(edit((folder / "s.lttng").read_text()))
    statuses, [events], _ = run_script(sessions, program("twin"), f"""
        t load -i {sessions.folder} --override-url out; twin 0 9; t destroy s""")
    assert [(name, fields["n"], context) for name, fields, context in events] == [
        (name, n, {"procname": "twin"}) for n in (5, 6) for name in ("twin:item", "twin:alarm")]


def test_lttng_loads_a_file_of_ours(sessions, lttng, program):
    def loaded(tool, twin):
        *_, folder = run_script(tool, twin, SETUP)
        statuses, [events], _ = run_script(lttng, lttng.twin, f"""
            t load -i {folder}/s.lttng s --override-url "file://$PWD/out"; twin 0 9; t destroy s""")
        return statuses, events

    statuses, events = loaded(sessions, program("twin"))
    assert (statuses, events) == loaded(lttng, lttng.twin)
    assert [fields["n"] for _, fields, _ in events if "n" in fields] == [5, 5, 6, 6]
