"""A bug in explaining changes no byte that the provider or the client gets."""

from pathlib import Path

import pytest

from tests.support import dialects
from tests.support.client import post
from tests.support.provider import Answer
from tests.support.wire import FIRST, LOADED, WRAPPER, wrap

FAILING = Path(__file__).with_name("failing_script.py")
PARTS = ["observer", "summary", "line", "history"]


@pytest.mark.parametrize("records", [False, True])
def test_a_bug_in_explaining_changes_no_byte(start, provider, tmp_path, records):
    proxy = start("-s", FAILING, *(["-w", tmp_path / "flows"] if records else []))
    bugs = 0

    def converse(dialect, part):
        nonlocal bugs
        traffic = []
        for body in (FIRST, LOADED):
            body = dialect.request(body, ["Cron"])
            got = post(proxy, body, dialect.path, key=part, headers={"x-fail-in": part})
            traffic += [provider.last_body, got.status_code, got.content]
            if part != "nothing":  # the next request mends the part
                assert proxy.logged("internal error (RuntimeError", bugs + 1) > bugs
                bugs = proxy.log.count("internal error (RuntimeError")
        return traffic

    for dialect in dialects.WRAPPING:
        events = dialect.reply(("c", WRAPPER, wrap("Cron", {"title": "tea"})))
        provider.answer = lambda _, events=events: Answer(events)
        healthy = converse(dialect, "nothing")
        assert WRAPPER.encode() in healthy[-3]
        assert WRAPPER.encode() not in healthy[-1]
        for part in PARTS + ["record"] * records:
            assert converse(dialect, part) == healthy, part
    proxy.stop()
    assert "private words" not in proxy.log
    assert "Traceback" not in proxy.log
