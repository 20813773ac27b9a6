"""Saved sessions that cannot be loaded."""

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
