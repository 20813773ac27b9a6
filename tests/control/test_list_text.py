"""The layout of what `weft list` prints for people."""


def test_each_rule_has_one_line(sessions):
    sessions.do("create s", "enable-event -u 'a:*' -x a:b,a:c -f n --loglevel INFO",
                "enable-event -u b:c", "disable-event -u b:c")
    assert sessions.do("status").stdout.splitlines()[-2:] == [
        "      a:* (tracepoint, filter: n, exclusions: a:b a:c, loglevel: info) [enabled]",
        "      b:c (tracepoint) [disabled]"]
