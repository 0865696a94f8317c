"""Runs a day with and without us, and holds each request to our promises."""

import json
import re
from dataclasses import dataclass

from mitm_stable_tools.core.ledger.ledger import Ledger
from mitm_stable_tools.core.providers import Route
from mitm_stable_tools.core.session import Session
from mitm_stable_tools.core.settings import Settings
from tests.support.dialects import PLACEHOLDER
from tests.support.wire import WRAPPER

from . import promises
from .agent import Agent
from .conversation import RULE
from .server import CHARACTERS_A_TOKEN, Prompt, Server, shared_length

_TRIES = 3
_OUTDATED_TOKENS = 2000  # or a quarter of the client's prompt
_WRAPPER_TOKENS = 150
_TOKENS_A_MESSAGE = 60  # of our words around a definition, a notice or a call


class NoProxy:
    def exchange(self, route, body, ask):
        """`ask` takes the body to forward. Gives its answer, and the client's bytes."""
        answer = ask(body)
        return answer, b"".join(answer.chunks)

    def restart(self):
        pass


class Proxy:
    def __init__(self):
        self.ledger = Ledger()
        self.restart()

    def exchange(self, route, body, ask):
        exchange = self.session.begin(route, json.dumps(body).encode(), Settings())
        answer = ask(json.loads(exchange.body) if exchange.body else body)
        exchange.answered(answer.status)
        received = exchange.feed(b"".join(answer.chunks)) + exchange.flush()
        exchange.end()
        return answer, received

    def restart(self):
        self.session = Session(self.ledger)


@dataclass
class Accepted:
    sent: Prompt
    got: Prompt


class Judge:
    """Stands between the agent and the server for one run of a day."""

    def __init__(self, day, proxy):
        self.server = Server(day)
        self.allowance = 0  # tokens that this day may cost on top of the usual margin
        self.searched_for = set()
        self._day = day
        self._proxy = proxy
        self._is_ours = not isinstance(proxy, NoProxy)
        self._clock = 0
        self._spoils = any(quirk.endswith("_calls") for quirk in day.quirks)
        self._refuses_ours = {"refuses_wrapper", "refuses_reminder"} & set(day.quirks)
        self._always_misses = "reworded_prompt" in day.habits
        self._failures = {}  # of the wrapper, in each conversation
        self._unknown = set()  # conversations whose old lines a restart has lost

    # What the agent asks.

    def send(self, conversation, meant, forced=None, goes_around=False):
        """Tries until the server answers. Gives the calls that the client got."""
        self._clock += 1
        chat = conversation.request(self._day.habits, self._clock)
        body = self._day.dialect.request(chat, conversation.deferred)
        if forced:
            body = {**body, "tool_choice": {"type": "tool", "name": forced}}
        conversation.declared.update(conversation.names)
        proxy = NoProxy() if goes_around else self._proxy

        if "overloaded" in self.server.quirks and self._clock % 4 == 0:
            self._try(proxy, conversation, body, meant, is_overloaded=True)
        for tries in range(1, _TRIES + 1):
            answer, received = self._try(proxy, conversation, body, meant)
            if answer.status == 200:
                break
            assert self._refuses_ours, "the server refuses a request that we broke"
            assert tries < _TRIES, "a request is still refused at its third try"

        if self._is_ours and not goes_around:
            now = Accepted(self.server.read(body), answer.prompt)
            self._judge(conversation, now, gives_way=bool(forced) or tries > 1)
            # After a retry, the next request may go on from either try.
            before = conversation.previous
            is_retry = before and _replies(before.sent) == _replies(now.sent)
            conversation.may_miss = bool(forced or is_retry)
            conversation.previous = now
            is_unlisted = any(name not in now.got.names for name, _ in meant)
            if is_unlisted and WRAPPER in now.got.names and self._spoils:
                self._count_failure(conversation)
                if self._always_misses:  # so does the next try, and any call before it
                    requests = 1 + ("looks_around" in self._day.habits)
                    self.allowance += requests * now.got.tokens
        elif goes_around:
            # The provider has cached the client's own prompt, and not ours.
            self.allowance += answer.prompt.tokens
        return self._day.dialect.calls(received)

    def callable(self, conversation):
        """On Messages, a deferred tool is loaded only while the history says so."""
        selected = json.dumps([m.get("tool_calls") for m in conversation.history])
        return [
            name
            for name in conversation.names
            if name not in conversation.deferred or f"select:{name}" in selected
        ]

    def edited(self, conversation):
        conversation.may_miss = True
        if conversation.previous:
            self.allowance += _definitions_in_history(conversation.previous.got)
        if len(conversation.history) == 1 or "counts_ids" in self.server.quirks:
            self._failures.pop(conversation.number, None)  # it cannot be recognised

    def restart(self, conversations):
        self._proxy.restart()
        self._unknown.update(each.number for each in conversations)

    # The judging.

    def _try(self, proxy, conversation, body, meant, is_overloaded=False):
        session = f"s{conversation.number}" if "session" in self._day.habits else ""
        route = Route(
            self.server.host, self._day.dialect.path, conversation.key, session
        )

        def ask(forwarded):
            return self.server.answer(forwarded, conversation.key, meant, is_overloaded)

        return proxy.exchange(route, body, ask)

    def _judge(self, conversation, now, gives_way):
        sent, got = now.sent, now.got
        promises.assert_tools_are_known(sent, got, self.callable(conversation))
        promises.assert_nothing_is_lost(sent, got)
        promises.assert_instructions_hold(conversation, got)
        promises.assert_nothing_is_borrowed(conversation, got)
        own_words = _WRAPPER_TOKENS + _TOKENS_A_MESSAGE * len(sent.history)
        extra = got.tokens - sent.tokens - own_words
        assert extra <= _outdated_bound(sent), "our outdated text is past its bound"

        if self._always_misses:
            self.allowance += _definitions_in_history(got)
        before = conversation.previous
        if before is None:
            hidden = set(sent.names) - set(got.names) - {PLACEHOLDER}
            assert hidden <= self.searched_for, "a tool that no search loaded is hidden"
        elif WRAPPER in before.got.names and WRAPPER not in got.names:
            gives_way = gives_way or self._spoils or self._refuses_ours
        lost_old_lines = self._has_lost_old_lines(conversation, now)
        if gives_way or lost_old_lines:
            self.allowance += got.tokens
        elif before and not (conversation.may_miss or self._may_miss(before, now)):
            self._assert_only_grew(before.got, got)

    def _count_failure(self, conversation):
        failures = self._failures.get(conversation.number, 0) + 1
        self._failures[conversation.number] = failures
        assert failures < _TRIES, "the wrapper that failed is back"
        assert sum(self._failures.values()) < 12, "each conversation fails anew"

    def _has_lost_old_lines(self, conversation, now):
        """Lines that the client no longer sends are kept in memory only."""
        if conversation.number not in self._unknown:
            return False
        self._unknown.remove(conversation.number)
        before = conversation.previous
        return bool(before) and any(
            line not in now.sent.system for line in _clocks(before.got)
        )

    def _may_miss(self, before, now):
        """The misses that the manual lists, though the client's history only grew."""
        if now.got.text == now.sent.text and self._refuses_ours:
            return True  # we stay out
        if not _replies(now.sent):
            return True  # before any reply, each request is a new conversation's
        if self._always_misses:
            return True
        is_retry = _replies(now.sent) == _replies(before.sent)
        if is_retry and now.sent.tools != before.sent.tools:
            return True  # it may go on from the request before its first try
        if "CallLoadedTool" in now.sent.names + before.sent.names:
            tools_changed = now.sent.tools != before.sent.tools
            if tools_changed or WRAPPER in before.got.names:
                return True  # we leave such an agent's tools alone
        added = set(now.sent.names) - set(before.got.names) - {PLACEHOLDER}
        if added and WRAPPER not in before.got.names and self._day.wire != "lite":
            return True
        listed = [tool for tool in now.got.tools if tool not in before.got.tools]
        history = sum(len(text) for _, text in now.sent.history) // CHARACTERS_A_TOKEN
        if added and sum(map(_tokens, listed)) > history:
            return True  # a cached list is cheaper than the new tools' definitions
        if now.got.drops_reasoning and _instructions(before) != _instructions(now):
            return True
        if now.got.drops_reasoning and "<left>" in now.got.system:
            return True  # the first count is no status, so it stayed and was hoisted
        if self._is_unsure(before, now):
            return True
        changed = [tool for tool in before.sent.tools if tool not in now.sent.tools]
        if "shuffled_required" in self._day.habits:
            texts = [tool["description"] for tool in now.sent.tools]
            changed = [tool for tool in changed if tool["description"] not in texts]
        outdated = before.got.tokens - before.sent.tokens + sum(map(_tokens, changed))
        selects_again = len(now.sent.texts("call")) > len(before.sent.texts("call"))
        if selects_again and "select:" in now.sent.texts("call")[-1]:
            outdated += max(map(_tokens, now.sent.tools))
        return outdated + 2 * _TOKENS_A_MESSAGE > 0.8 * _outdated_bound(now.sent)

    def _is_unsure(self, before, now):
        """Nothing shows that a prompt with other digits is this conversation's."""
        has_ids = before.sent.texts("call") and "counts_ids" not in self.server.quirks
        if has_ids or "session" in self._day.habits:
            return False
        old, new = (each.sent.system.split("\n") for each in (before, now))
        gone = [line for line in old if line not in new and "billing" not in line]
        has_grown = len(new) > len(old)
        if has_grown and not _replies(before.sent):
            return bool(gone) or now.sent.tools != before.sent.tools
        return any(has_grown or not line.startswith("It is") for line in gone)

    def _assert_only_grew(self, before, got):
        old = before.text_with_all_reasoning
        lost = len(old) - shared_length(old, got.text_with_all_reasoning)
        passing = len("<user>Status at 09:00: all is well.")
        may_lose = passing if "passing_status" in self._day.habits else 0
        if _replies(got) == _replies(before):
            # In a retry, our words may go ahead of those that ended the last try.
            may_lose = len(old) - old.rfind("<thinking>")
        assert lost <= may_lose, "the client's history only grew, but ours did not"


def _replies(prompt):
    return len(prompt.texts("thinking"))


def _clocks(prompt):
    return re.findall(r"Today is [^.]*\.|It is \d\d:\d\d", prompt.text)


def _instructions(accepted):
    sent = accepted.sent
    lines = [*sent.system.split("\n"), *sent.texts("system")]
    return [line for line in lines if RULE in line or line.startswith(("Today", "It"))]


def _tokens(tool):
    return len(json.dumps(tool)) // CHARACTERS_A_TOKEN


def _definitions_in_history(prompt):
    """Their tokens. Only those in force count."""
    in_effect = promises.tools_in_effect(prompt).values()
    told = [tool for tool in in_effect if tool not in prompt.tools]
    return sum(_tokens(each) + _TOKENS_A_MESSAGE for each in told)


def _outdated_bound(sent):
    return max(_OUTDATED_TOKENS, sent.tokens // 4)


def run(day, proxy):
    judge = Judge(day, proxy)
    Agent(day, judge.server.model, judge).work()
    return judge


def costs(day):
    """Without us and with us, in uncached tokens. It asserts every promise."""
    without = run(day, NoProxy()).server.cost
    judge = run(day, Proxy())
    most = 1.1 * without + 300 + judge.allowance
    assert judge.server.cost <= most, "the day costs more through us"
    return without, judge.server.cost


def fault_of(day):
    try:
        costs(day)
    except AssertionError as error:
        return str(error).partition("\n")[0]
    return ""
