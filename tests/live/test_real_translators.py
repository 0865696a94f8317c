"""A recording of Claude Code through real translators, with the stand-in behind them.

docs/testing-a-proxy.md has these outcomes as a table.
"""

import pytest

from tests.live.stack import run_isolated

pytestmark = pytest.mark.live
NOT_PASSED_BACK = "earlier reasoning was not passed back to the provider"
NOT_PASSED_ON = "the reply's reasoning did not reach the client"
RENAMED = "a tool was renamed for the provider"
UNCOUNTED = "the cache counters did not reach the client"
ENDED = (
    "a reply with calls ended as if it had none, so some clients will stop: end_turn"
)
LOST = "the content of message 2 (system) did not arrive whole"


def remarks(report):
    [file] = report["files"]
    assert (file["requests"], report["problems"]) == (9, [])
    return {each["what"] for each in file["findings"] + file["notes"]}


@pytest.mark.parametrize(
    ("name", "with_us", "only_alone"),
    [
        ("litellm", set(), {RENAMED}),
        ("opencodex", {NOT_PASSED_BACK}, set()),
        ("opencodex-responses", set(), set()),
        ("ccr", {NOT_PASSED_BACK, NOT_PASSED_ON}, {LOST}),
        ("ccr-reasoning", {NOT_PASSED_BACK, UNCOUNTED, ENDED}, {LOST}),
    ],
)
def test_what_each_does(name, with_us, only_alone):
    outcome = run_isolated("translators", name=name)
    assert remarks(outcome["with"]) == with_us
    assert remarks(outcome["alone"]) == with_us | only_alone
