"""Saved sessions that cannot be loaded, and those in the forms of newer versions of LTTng."""

import os

import pytest

from session_steps import BEGIN, add_channels

SAVED = """<sessions><session><name>s</name><domains><domain><type>UST</type><channels><channel>
<name>c</name><events><event><name>a:*</name></event></events></channel></channels></domain>
</domains><started>true</started></session></sessions>"""


@pytest.mark.parametrize("old, new, complaint", [
    ("</sessions>", "", "line 3"), (SAVED, "\0\1", "line 1"), (SAVED, "<a/>", "<sessions>"),
    ("<name>s", "<name>../s", "'/'"), ("<name>s</name>", "", "no <name>"),
    ("<sessions>", '<!DOCTYPE a [<!ENTITY x SYSTEM "fifo">]><sessions>&x;', "document type"),
    ("UST", "JUL", "Java"), ("<events>", "<colour>red</colour><events>", "<colour>"),
    ("<events>", "<subbuffer_size>big</subbuffer_size><events>", "'big'"),
    ("*</name>", "*</name><filter>x ==</filter>", "column"), (SAVED, "<a>" * 99, "deeply"),
    ("</session>", "<output><consumer_output><destination><path>/proc/no</path></destination>"
     "</consumer_output></output></session>", "/proc/no"),
], ids=range(12))
def test_a_malformed_file_loads_nothing(sessions, old, new, complaint):
    os.mkfifo(sessions.folder / "fifo")
    (sessions.folder / "s.lttng").write_text(SAVED.replace(old, new))
    assert complaint in sessions.do("load -i s.lttng", status=1).stderr
    assert sessions.json("list") == []


@pytest.mark.parametrize("old, new", [
    ("*</name>", "*</name><filter>x ==</filter>"), ("/out<", "/taken<"), ("<path>", "<path>/proc"),
], ids=["filter", "taken", "path"])
def test_a_forced_load_that_fails_destroys_nothing(sessions, old, new):
    sessions.do("create t -o taken", "enable-event -u -a", "start", *BEGIN, "start", "save s -o .")
    before = sessions.json("list")
    saved = (sessions.folder / "s.lttng").read_text()
    (sessions.folder / "bad").write_text(saved.replace(old, new))
    assert "cannot load" in sessions.do("load -f -i bad", status=1).stderr
    assert sessions.json("list") == before
    sessions.do("load -f -i s.lttng")
    assert sessions.json("status")[0]["pid"] != before[0]["pid"]


def test_a_forced_load_that_fails_late_brings_the_session_back(sessions):
    sessions.do("create s -o out")
    add_channels(sessions, 16)
    sessions.do("start", "save", "destroy", "create t", "enable-event -u -a", "start", *BEGIN)
    before = sessions.json("status")[0]["channels"]
    assert "created again" in sessions.do("load -f s", status=1).stderr
    assert sessions.json("status")[0]["channels"] == before


def test_a_session_of_lttng_2_16_loads(sessions):
    saved = SAVED
    for place, addition in {
        "<domains>": "<trace_format>CTF_2</trace_format>",
        "<events>": """<contexts><context><type>CPU_ID</type></context></contexts><reclaim_policy>
            <periodic><age_threshold>5</age_threshold></periodic></reclaim_policy>""",
        "</domain>": """<map_channels><map_channel><name>m</name><key_type>STRING</key_type>
            <value_type>SIGNED_INT_32</value_type><update_policy>PER_RULE_MATCH</update_policy>
            <max_entry_count>77</max_entry_count><buffer_ownership>PER_PID</buffer_ownership>
            <dead_group_policy>DROP</dead_group_policy></map_channel></map_channels>""",
        "</session>": """<output><consumer_output><enabled>true</enabled><destination>
            <path></path></destination></consumer_output></output>""",
    }.items():
        saved = saved.replace(place, addition + place)
    (sessions.folder / "s.lttng").write_text(saved)
    sessions.do("load -i s.lttng")
    [session] = sessions.json("list", "s")
    assert session["path"] is None and session["channels"][0]["contexts"] == ["cpu_id"]
    assert session["map_channels"] == [{
        "name": "m", "domain": "user", "value_type": "signed-int-32", "max_key_count": 77,
        "update_policy": "per-rule-match", "ownership": "process"}]


def nest(path, *contents):
    """Puts XML inside the elements of a path such as "a/b"."""
    names = path.split("/")
    return "".join([*(f"<{name}>" for name in names), *map(str, contents),
                    *(f"</{name}>" for name in reversed(names))])


def with_trigger(condition, *actions):
    return SAVED.replace("</sessions>", nest(
        "triggers/trigger", nest("name", "t"), nest("condition", condition),
        nest("action/action_list", *(nest("action", action) for action in actions))
    ) + "</sessions>")


@pytest.mark.parametrize("saved, command", [
    (with_trigger(
        nest("condition_event_rule_matches",
             nest("event_rule/event_rule_user_tracepoint", nest("name_pattern", "a:*"),
                  nest("filter_expression", "n &gt; 1"),
                  nest("log_level_rule/log_level_rule_at_least_as_severe_as/level", 6),
                  nest("name_pattern_exclusions/name_pattern_exclusion", "a:b")),
             nest("capture_descriptors",
                  nest("event_expr/event_expr_channel_context_field/name", "vpid"),
                  nest("event_expr/event_expr_array_field_element", nest("index", 2),
                       nest("event_expr/event_expr_payload_field/name", "v")))),
        nest("action_notify/rate_policy/rate_policy_every_n/interval", 3),
        nest("action_snapshot_session", nest("session_name", "p"),
             nest("output", nest("name", "n"), nest("ctrl_url", "/x"), nest("max_size", 1 << 20))),
        nest("action_stop_session", nest("session_name", "s"),
             nest("rate_policy/rate_policy_once_after_n/threshold", 2))),
     "event-rule-matches -t user -n a:* -f 'n > 1' -l INFO.. -x a:b --capture $ctx.vpid "
     "--capture v[2] --action notify --rate-policy every:3 --action snapshot-session p --name n "
     "--path /x --max-size 1M --action stop-session s --rate-policy once-after:2"),
    (with_trigger(
        nest("condition_buffer_usage_high", nest("session_name", "s"), nest("channel_name", "c"),
             nest("domain", "UST"), nest("threshold_ratio", "0.500000")),
        nest("action_increment_map_value", nest("session_name", "p"), nest("channel_type", "user"),
             nest("channel_name", "m"), nest("key_template", "k"))),
     "channel-buffer-usage-ge -s s -c c -d user -r 0.5 --action incr-map-value -s p -c m -t user "
     "-k k"),
], ids=["event", "usage"])
def test_a_trigger_that_lttng_saved_loads(sessions, saved, command):
    (sessions.folder / "s.lttng").write_text(saved)
    sessions.do("load -i s.lttng")
    loaded = sessions.json("list-triggers")
    sessions.do("remove-trigger t", f"add-trigger --name t --condition {command}")
    assert loaded == sessions.json("list-triggers")


def test_a_trigger_of_an_agent_can_be_left_out(sessions):
    (sessions.folder / "s.lttng").write_text(with_trigger(
        nest("condition_event_rule_matches/event_rule/event_rule_jul_logging/name_pattern", "*"),
        nest("action_notify")))
    assert "event_rule_jul_logging" in sessions.do("load -i s.lttng", status=1).stderr
    sessions.do("load -i s.lttng --no-triggers")


def test_a_saved_exclusion_may_cover_its_rule(sessions):
    (sessions.folder / "s.lttng").write_text(
        SAVED.replace("</event>", nest("exclusions/exclusion", "a:*") + "</event>"))
    sessions.do("load -i s.lttng")
