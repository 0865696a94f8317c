"""What the log says, through real mitmdump."""

import re
import time

import pytest

from tests.support.client import post, stream
from tests.support.processes import wait_for
from tests.support.provider import Answer
from tests.support.wire import (
    BASE,
    FIRST,
    LOADED,
    WRAPPED_REPLY,
    event,
    reply,
    request,
    said,
    system,
    user,
)

TURN = [said(), user("on")]


def line_of(proxy, body, key):
    before = len(proxy.log)
    post(proxy, body, key=key)
    return wait_for(
        lambda: re.search(r"\] (.* stable-tools: \[.*)\n", proxy.log[before:])
    )[1]


def test_a_line_has_the_date_and_the_conversations_id(proxy, provider):
    lines = [line_of(proxy, body, "dated") for body in (FIRST, LOADED)]
    [opening] = {line.partition("] ")[0] for line in lines}
    assert re.fullmatch(time.strftime(r"%Y-%m-%d stable-tools: \[[0-9a-f]{6}"), opening)


def test_a_removed_tool_is_not_called_announced(proxy, provider):
    line_of(proxy, FIRST, "removal")
    line = line_of(proxy, request([system(), user(), *TURN], BASE[1:]), "removal")
    assert "announced 0, removed 1 (Bash)" in line


@pytest.mark.parametrize(
    "refusal",
    [
        Answer([b"{}"], 429, "application/json"),
        Answer([b'data: {"error":{"code":429}}\n\n']),
    ],
)
def test_a_break_that_is_retried_after_a_refusal_is_still_a_break(
    proxy, provider, refusal
):
    key = f"retry-{refusal.status}"
    edited = request([system("Other."), user(), *TURN])
    line_of(proxy, FIRST, key)
    provider.answer = lambda _: refusal
    assert "break" not in line_of(proxy, edited, key)
    provider.answer = lambda _: Answer(reply())
    assert "cache break: the system prompt changed" in line_of(proxy, edited, key)


def test_a_cancelled_call_is_not_called_unreadable(proxy, provider):
    def endless():
        yield from WRAPPED_REPLY[:4]
        while True:
            time.sleep(0.02)
            yield event({"content": "."})

    provider.answer = lambda _: Answer(endless())
    with stream(proxy, {**LOADED, "model": "glm-cancelled"}) as response:
        wait_for(lambda chunks=response.iter_raw(): b'"."' in next(chunks))  # noqa: B008
    line = proxy.line_with("glm-cancelled")
    assert "1 cut short" in line
    assert "unreadable" not in line


def test_the_totals_are_numbers_after_one_request(start, provider):
    proxy = start()
    post(proxy, FIRST)
    proxy.stop()
    assert "1 calls unwrapped, 0 cache breaks" in proxy.log
