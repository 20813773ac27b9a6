"""The triggers that outlive sessions, and the maps that they count in."""

import json
import os
import signal
from pathlib import Path

import pytest

from harness import Trace, wait_until

EVENT = "--condition event-rule-matches --type user"


def listen(weft, *names):
    listener = weft.spawn(weft.path, "listen", "--json", *names)
    assert "listening" in listener.stderr.readline()
    return lambda: json.loads(listener.stdout.readline())


def values(weft, *options):
    return {row["key"]: row["value"] for row in weft.json("show-maps", *options)}


def count(rule, key, channel="m"):
    return f"add-trigger {rule} --action incr-map-value -s s -c {channel} -t user --key '{key}'"


def test_a_listener_gets_its_triggers_captures(sessions, sources):
    sessions.do(f"add-trigger --name a {EVENT} --name test:item -f 'n % 2' --capture word "
                "--capture 'near[0]' --capture none --action notify --rate-policy every:2",
                "add-trigger --name b -e test:job -f 'duration > 10ms' --capture n --action notify")
    hear_all, hear_b = listen(sessions), listen(sessions, "b")
    sessions.execute(sources, "item", 1, 1, 8, 20000)
    heard = [hear_all() for _ in range(3)]
    assert [(hit["trigger"], [capture["value"] for capture in hit["captures"]])
            for hit in heard] == [("a", ["coffee", 100002, None]),
                                  ("a", ['\x1b[2J"cocoa"\n', 100006, None]), ("b", [0])]
    assert hear_b() == heard[2]
    assert [trigger["hits"] for trigger in sessions.json("list-triggers")] == [4, 1]


def test_triggers_outlive_sessions_and_act_in_order(sessions, sources):
    sessions.do("add-trigger -e test:item -f 'n == 100002' --action stop-session s "
                "--action snapshot-session s --name shot --path shots --action rotate-session s "
                "--action start-session absent --action notify")
    hear = listen(sessions)
    for turn in 1, 2:
        sessions.do("create s --snapshot", "enable-event -u -a", "start")
        sessions.execute(sources, "item", 1, 1, 3)
        hear()
        assert sessions.json("status")[0]["state"] == "inactive"
        assert [len(Trace(shot).all) for shot in sessions.folder.glob("shots/shot-*")] == [3] * turn
        sessions.do("destroy")
    actions = sessions.json("list-triggers")[0]["actions"]
    assert [action["errors"] for action in actions] == [0, 0, 2, 0, 0]
    assert "nothing to rotate" in actions[2]["last_error"]


def test_the_hub_comes_and_goes(sessions, sources):
    sessions.do("add-trigger --name t -e test:item --action notify", "create s", "save", "destroy")
    sessions.kill("hub")
    assert "t, hits: 0" in sessions.do("list-triggers").stdout
    sessions.do("remove-trigger t")
    wait_until(lambda: not sessions.background() and not sessions.buffers())
    sessions.do("load s", "destroy s", "load s")
    assert [trigger["name"] for trigger in sessions.json("list-triggers")] == ["t"]
    sessions.do("destroy s", "remove-trigger t", "add-trigger --name t -e a:b --action notify")
    assert "trigger 't' already" in sessions.do("load s", status=1).stderr
    assert sessions.json("list") == []


def test_a_made_up_name_gives_way_on_loading(sessions):
    sessions.do("create s", "add-trigger -e a:b --action notify", "save", "destroy",
                "remove-trigger trigger0", "add-trigger -e c:d --action notify",
                "load s", "load -f s")
    assert [(trigger["name"], trigger["condition"]["rule"]["name"])
            for trigger in sessions.json("list-triggers")] == [
        ("trigger0", "c:d"), ("trigger1", "a:b")]


def test_a_start_brings_a_killed_hub_back(sessions, sources):
    sessions.do("create s -o out", "enable-event -u -a",
                "add-trigger -e test:item --action rotate-session s")
    sessions.kill("hub")
    sessions.do("start")
    sessions.execute(sources, "item", 1, 1, 1)
    wait_until((sessions.folder / "out/archives").exists)


def test_a_stalled_session_holds_up_only_its_own_actions(sessions, sources):
    for name in "stalled", "s":
        sessions.do(f"create {name} --snapshot", "enable-event -u -a", "start")
    os.kill(sessions.background()["stalled"], signal.SIGSTOP)
    for n, name in enumerate(["stalled", "s"]):
        assert not sessions.do(f"add-trigger --name {name} -e test:item -f 'n == {100000 + n}' "
                               f"--action stop-session {name} --action notify").stderr
    hear = listen(sessions)
    sessions.execute(sources, "item", 1, 1, 2)
    assert hear()["trigger"] == "s"
    os.kill(sessions.background()["stalled"], signal.SIGCONT)
    assert hear()["trigger"] == "stalled"
    assert [session["state"] for session in sessions.json("list")] == ["inactive"] * 2
    assert "stalled" in Path(sessions.do("save s").stdout.split()[-1]).read_text()


@pytest.mark.slow
def test_a_stalled_session_takes_up_a_trigger_later(sessions, sources):
    sessions.do("create s --no-output", "add-map-channel m -t user", "start")
    os.kill(sessions.background()["s"], signal.SIGSTOP)
    assert "does not answer" in sessions.do(count("-e test:item", "k")).stderr
    os.kill(sessions.background()["s"], signal.SIGCONT)
    sessions.do("status")
    sessions.execute(sources, "item", 1, 1, 2)
    assert values(sessions) == {"k": 2}


def test_conditions_on_a_session(sessions, sources):
    usage = "-s s -c c -d user"
    for name, condition in {"high": f"channel-buffer-usage-ge {usage} -r 0.9",
                            "low": f"channel-buffer-usage-le {usage} -t 1k",
                            "much": "session-consumed-size-ge -s s -t 64k",
                            "begun": "session-rotation-starts -s s",
                            "done": "session-rotation-finishes -s s"}.items():
        sessions.do(f"add-trigger --name {name} --condition {condition} --action notify "
                    "--action incr-map-value -s s -c m -t user -k '{{any}}'")
    hear = listen(sessions)
    sessions.do("create s -o out", "enable-channel -u c --subbuf-size 16k --monitor-timer 10ms",
                "enable-event -u -c c -a", "add-map-channel m -t user", "start")
    assert hear()["trigger"] == "low"
    os.kill(sessions.background()["s"], signal.SIGSTOP)
    sessions.execute(sources, "item", 1, 1, 200000)
    os.kill(sessions.background()["s"], signal.SIGCONT)
    assert [hear()["trigger"] for _ in range(3)] in (["high", "low", "much"],
                                                     ["high", "much", "low"])
    path = sessions.do("rotate").stdout.split()[-1]
    assert hear()["name"] == "session-rotation-starts" and hear()["trace"] == path
    wait_until(lambda: values(sessions, "--shared") == {"{any}": 6})


def test_an_overflow_between_samples_counts_as_full(sessions, sources):
    def overflow():
        os.kill(sessions.background()["s"], signal.SIGSTOP)
        sessions.execute(sources, "item", 1, 1, 5000)
        os.kill(sessions.background()["s"], signal.SIGCONT)
        sessions.do("rotate")

    sessions.do("create s -o out", "enable-channel -u c --subbuf-size 4k --monitor-timer 1h",
                "enable-event -u -c c -a", "start")
    overflow()
    sessions.do("add-trigger --condition channel-buffer-usage-ge -s s -c c -d user -r 0.9 "
                "--action notify", "status")
    assert sessions.json("list-triggers")[0]["hits"] == 0
    overflow()
    # A change has the session take a sample, and the rotation has emptied its buffers.
    sessions.do("enable-event -u -c c a:b")
    wait_until(lambda: sessions.json("list-triggers")[0]["hits"] == 1)


def test_maps_count_while_the_session_is_started(sessions, sources, either_ring):
    sessions.do(count(f"{EVENT} --name 'test:*'", "{event_name}"), "create s --no-output",
                "add-map-channel m -t user", count("-e test:item -f 'n % 3 == 0'", "third"),
                count("-e test:job -f 'duration > 10ms'", "slow {provider_name}"))
    sessions.execute(sources, "item", 1, 1, 5)
    sessions.do("start")
    sessions.execute(sources, "item", 3, 4, 30000)
    sessions.do(count(f"{EVENT} --name test:item -f 'word == \"tea\"'", "tea"))
    sessions.execute(sources, "job", 1, 1, 2, 20000)
    sessions.do("stop")
    sessions.execute(sources, "item", 1, 1, 5)
    wanted = {"test:item": 360001, "third": 120001, "tea": 1, "test:job_entry": 3,
              "test:job_exit": 3, "slow test": 1}
    assert values(sessions) == wanted
    assert [*values(sessions, "--key-glob", "t*", "--sort-by", "value", "--sort-order", "desc",
                    "--limit", 2)] == ["test:item", "third"]
    rows = sessions.execute("sqlite3", input=sessions.do("export-maps").stdout + """
        select key, sum(value) from vmap where group_type = 'user-per-user' group by key;""").stdout
    assert dict(line.split("|") for line in rows.splitlines()) == {
        key: str(value) for key, value in wanted.items()}
    sessions.do("clear")
    assert values(sessions) == dict.fromkeys(wanted, 0)
    assert values(sessions, "--non-init-values") == {}


def test_the_policies_of_maps(sessions, program):
    sessions.do("create s --no-output", "add-map-channel once -t user",
                "add-map-channel each -t user --update-policy per-rule-match",
                "add-map-channel few -t user --max-key-count 1",
                "add-map-channel own -t user --buffer-ownership process")
    for channel in "once", "each", "own":
        sessions.do(count("-e test:tick", "k", channel), count("-e 'test:*' -f n", "k", channel))
    sessions.do(count("-e 'test:*'", "{event_name}", "few"), "start")
    puppet = sessions.puppet(program("puppet"))
    puppet("tick 5")
    assert [values(sessions, "-c", name) for name in ("once", "each", "few")] == [
        {"k": 5}, {"k": 9}, {"test:tick": 5}]
    assert values(sessions, "--pid", puppet.pid) == {"k": 5}
    puppet("tock 1")
    puppet.end()
    assert values(sessions, "-c", "few") == {"test:tick": 5, "(other)": 1}
    assert values(sessions, "--all-pids") == {} and values(sessions, "--shared") == {"k": 6}


@pytest.mark.parametrize("owner, limit", [("user", 8), ("process", 7)])
def test_the_limit_of_a_maps_filters_is_told(sessions, owner, limit):
    sessions.do("create s --no-output", f"add-map-channel m -t user --buffer-ownership {owner}",
                *(count(f"-e a:b -f 'n == {n}'", "k") for n in range(limit)))
    assert f"up to {limit} fit" in sessions.do(count("-e a:b -f n", "k"), status=1).stderr
    assert len(sessions.json("list-triggers")) == limit


@pytest.mark.parametrize("arguments, complaint", [
    ("--action notify", "--condition"), (EVENT, "--action"), (f"{EVENT} --action notfy", "notify"),
    (f"{EVENT} --action stop-session", "session's name"), ("--condition soon", "'soon'"),
    ("--condition event-rule-matches --type jul --action notify", "'jul' is not supported"),
    (f"{EVENT} --action notify --rate-policy every:0", "every:0"),
    (f"{EVENT} --capture 'n +' --action notify", "column"),
    (f"{EVENT} --action snapshot-session s --url net://there", "relay"),
    (f"{EVENT} --action incr-map-value -s s -c m -t user -k '{{name}}'", "{event_name}"),
    (f"{EVENT} --action incr-map-value -s s -c m -t kernel -k a", "--type user"),
    ("--condition channel-buffer-usage-ge -s s --action notify", "--channel"),
    (f"--owner-uid 12345 {EVENT} --action notify", "--owner-uid"),
])
def test_mistakes_are_named(sessions, arguments, complaint):
    assert complaint in sessions.do(f"add-trigger {arguments}", status=1).stderr
    assert not sessions.background()
