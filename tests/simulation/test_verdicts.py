"""Each verdict of a made-up day, beside what its server really read again."""

import json
from collections import Counter

import pytest

from mitm_stable_tools.core.settings import Settings
from mitm_stable_tools.explain.observer import EndedExchange, Observer
from mitm_stable_tools.explain.verdict import Cause

from .agent import Agent
from .days import draw, shrunk
from .judge import Judge, Proxy
from .server import CHARACTERS_A_TOKEN

_DAYS_A_TEST = 50
_MUST_BE_NAMED = 1000  # tokens


class ObservedProxy(Proxy):
    """Its observer outlasts a restart, as the file of fingerprints makes it do."""

    def __init__(self):
        super().__init__()
        self._observer = Observer()

    def exchange(self, route, body, ask):
        exchange = self.session.begin(route, json.dumps(body).encode(), Settings())
        answer = ask(json.loads(exchange.body) if exchange.body else body)
        exchange.answered(answer.status)
        received = exchange.feed(b"".join(answer.chunks)) + exchange.flush()
        ended = EndedExchange(exchange.rewrite, exchange.end())
        self.verdict = self._observer.explain(ended)[0].finding
        self.answer = answer
        return answer, received


class VerdictJudge(Judge):
    def __init__(self, day):
        super().__init__(day, ObservedProxy())
        self.judged = Counter()

    def _judge(self, conversation, now, gives_way):
        verdict, cached = self._proxy.verdict, self._proxy.answer.cached
        before = conversation.previous
        if before is None or not now.sent.texts("thinking"):
            return  # a new conversation's first request is no miss
        is_unrecognisable = not before.sent.texts("thinking")
        if (
            verdict.cause is Cause.NEW
            and is_unrecognisable
            and _opening(before) != _opening(now)
        ):
            return  # its only message was edited, and no id shows whose it is
        least, most = _read_again(before.got, now.got, cached)
        if least > _MUST_BE_NAMED:
            self.judged["miss"] += 1
            assert verdict.is_miss, "a miss is not named"
            assert least / 2 < verdict.tokens < 2 * most, "a miss is of another size"
        elif most == 0:
            self.judged["hit"] += 1
            # Giving way is said whatever it costs.
            assert not verdict.is_miss or verdict.failure, "a hit is called a miss"


def _opening(accepted):
    return accepted.sent.texts("user")[0]


def _read_again(before, now, cached):
    """The least and the most that one can mean by it, in tokens.

    The least is what lies past the hit in parts that the prompt before had too. The
    most is all of that prompt, as far as this one reaches.
    """
    known = Counter(_parts(before))
    hit = cached * CHARACTERS_A_TOKEN
    at = again = 0
    for part in _parts(now):
        if known[part]:
            known[part] -= 1
            again += max(0, at + len(part) - max(at, hit))
        at += len(part)
    most = max(0, min(before.tokens, now.tokens) - cached)
    return min(again // CHARACTERS_A_TOKEN, most), most


def _parts(prompt):
    top = [prompt.system.splitlines(keepends=True), list(map(json.dumps, prompt.tools))]
    first, second = reversed(top) if prompt.tools_first else top
    return [*first, *second, *(f"<{kind}>{text}" for kind, text in prompt.shown)]


def judged(day):
    judge = VerdictJudge(day)
    Agent(day, judge.server.model, judge).work()
    return judge.judged


def fault_of(day):
    try:
        judged(day)
    except AssertionError as error:
        return str(error).partition("\n")[0]
    return ""


@pytest.mark.parametrize("first", range(0, 200, _DAYS_A_TEST))
def test_each_verdict_of_a_made_up_day_is_true(first):
    total = Counter()
    for seed in range(first, first + _DAYS_A_TEST):
        try:
            total += judged(draw(seed))
        except AssertionError:
            fault = fault_of(draw(seed))
            short = shrunk(draw(seed), lambda day, f=fault: fault_of(day) == f)
            pytest.fail(f"seed {seed}: {fault}\n{short}")
    assert min(total["miss"], total["hit"]) > 10
