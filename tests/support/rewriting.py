"""The core without a proxy, and the first two promises as assertions on Chat."""

import json

from mitm_stable_tools.core.ledger.ledger import Ledger
from mitm_stable_tools.core.providers import Route
from mitm_stable_tools.core.reply.format import Unwrapping
from mitm_stable_tools.core.reply.readers import StreamedReply
from mitm_stable_tools.core.request.schema import Schema
from mitm_stable_tools.core.session import Unselected
from mitm_stable_tools.core.settings import Settings
from mitm_stable_tools.core.wires import WIRES
from mitm_stable_tools.explain import words
from mitm_stable_tools.explain.observed import Session

from .wire import WRAPPER, names, text_of


def path_of(body):
    if "input" in body:
        return "/responses"
    return "/v1/messages" if "max_tokens" in body else "/chat/completions"


class Rewriting:
    """A session, whose provider accepts every request unless a test says otherwise."""

    def __init__(self, path=None, host="gateway.invalid", prefix="", **settings):
        self.ledger = Ledger(path)
        self.settings = Settings(**settings)
        fingerprints = path and path.with_name(f"{path.name}-fingerprints")
        self.session = Session(self.ledger, fingerprints=fingerprints)
        self._host = host
        self._prefix = prefix

    def begin(self, body, account="key", path=None, now=0, **headers):
        path = self._prefix + (path or path_of(body))
        route = Route(self._host, path, account, **headers)
        sent = body if isinstance(body, bytes) else json.dumps(body).encode()
        try:
            return self.session.begin(route, sent, self.settings, now)
        except Unselected:
            return None

    def outcome(self, body, account="key", path=None, **headers):
        exchange = self.begin(body, account, path, **headers)
        if exchange:
            exchange.answered(200)
        return exchange and exchange.rewrite

    def __call__(self, body, account="key", path=None, **headers):
        outcome = self.outcome(body, account, path, **headers)
        return json.loads(outcome.body) if outcome and outcome.body else body

    def exchange(self, body, reply, status=200):
        """The whole life of one request. `reply` is a list of the provider's chunks."""
        exchange = self.begin(body)
        exchange.answered(status)
        exchange.received = b"".join(map(exchange.feed, reply)) + exchange.flush()
        exchange.end()
        exchange.forwarded = json.loads(exchange.body) if exchange.body else body
        return exchange

    def verdict(self, body, usage=None, upstream="", now=0):
        exchange = self.begin(body, now=now)
        exchange.answered(200)
        exchange.reply.failure = lambda: ""
        exchange.reply.counters = lambda: (usage, upstream)
        self.summary = exchange.end(now=now)
        return self.summary.finding

    def sentence(self, *arguments, **options):
        return words.sentence(self.verdict(*arguments, **options))


def assert_extends(before, after):
    assert json.dumps(after["tools"]) == json.dumps(before["tools"])
    kept = after["messages"][: len(before["messages"])]
    assert json.dumps(kept) == json.dumps(before["messages"])


def believed_tools(listed, texts):
    """What a model that reads the prompt from the top believes it can call."""
    known = dict(listed)
    last_defined = {}
    for text in texts:
        lines = text.split("\n")
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            kind, _, rest = line.partition(": ")
            if kind == "Tool loaded" and following.startswith("{"):
                known[rest] = last_defined[rest] = json.loads(following)
            elif kind == "Tool restored":
                name = rest.partition(". ")[0]
                known[name] = (listed if "first defined" in rest else last_defined)[
                    name
                ]
            elif kind == "Tool removed":
                for name in rest.partition(". ")[0].split(", "):
                    del known[name]
    return known


def tools_in_effect(body):
    listed = {each["function"]["name"]: each["function"] for each in body["tools"]}
    return believed_tools(listed, [text_of(m.get("content")) for m in body["messages"]])


def assert_nothing_hidden(sent, forwarded):
    known = tools_in_effect(forwarded)
    del known[WRAPPER]
    declared = {each["function"]["name"]: each["function"] for each in sent["tools"]}
    declared.pop("DeferredToolPlaceholder", None)
    assert known == declared
    texts = iter(text_of(message.get("content")) for message in forwarded["messages"])
    for message in sent["messages"]:
        assert any(text_of(message.get("content")) in text for text in texts)
    for message in forwarded["messages"]:
        for call in message.get("tool_calls", []):
            assert call["function"]["name"] in names(forwarded)


def unwrapping(parameters=None, echo=None):
    """`parameters` gives each tool's schema, or just its parameters' names."""
    schemas = {}
    for name, given in (parameters or {}).items():
        is_schema = isinstance(given, dict)
        schemas[name] = Schema(
            given if is_schema else {"properties": {k: {} for k in given}}
        )
    return Unwrapping(schemas, echo or {})


def streamed_reply(parameters=None, wire="chat", clock=lambda: 0, echo=None):
    return StreamedReply(WIRES[wire].replies, unwrapping(parameters, echo), clock)


def unwrapped(chunks, parameters=None, wire="chat", echo=None):
    reply = streamed_reply(parameters, wire, echo=echo)
    return b"".join(map(reply.feed, chunks)) + reply.end()
