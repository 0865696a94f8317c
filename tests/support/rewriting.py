"""The core without a proxy, and the first two promises as assertions."""

import json

from mitm_stable_tools.core import engine
from mitm_stable_tools.core.content import text_of
from mitm_stable_tools.core.ledger import Ledger
from mitm_stable_tools.core.reply.stream import StreamedReply
from mitm_stable_tools.core.settings import Settings

from .wire import WRAPPER, names


class Rewriting:
    def __init__(self, path=None, **settings):
        self.ledger, self.settings = Ledger(path), Settings(**settings)

    def outcome(self, body, scope="key"):
        wire = "lite" if "input" in body else "chat"
        return engine.process(json.dumps(body).encode(), wire, scope, self.settings, self.ledger)

    def __call__(self, body, scope="key"):
        outcome = self.outcome(body, scope)
        return json.loads(outcome.body) if outcome and outcome.body else body


def assert_extends(before, after):
    assert json.dumps(after["tools"]) == json.dumps(before["tools"])
    assert json.dumps(after["messages"][: len(before["messages"])]) == json.dumps(before["messages"])


def tools_in_effect(body):
    """What a model that reads the prompt from the top believes it can call."""
    known = {each["function"]["name"]: each["function"] for each in body["tools"]}
    for message in body["messages"]:
        lines = text_of(message.get("content")).split("\n")
        for line, following in zip(lines, [*lines[1:], ""], strict=True):
            if line.startswith("Tool loaded: ") and following.startswith("{"):
                known[line.removeprefix("Tool loaded: ")] = json.loads(following)
            elif line.startswith("Tool removed: "):
                for name in line.removeprefix("Tool removed: ").partition(". ")[0].split(", "):
                    del known[name]
    return known


def assert_nothing_hidden(sent, forwarded):
    known = tools_in_effect(forwarded)
    del known[WRAPPER]
    declared = [each["function"] for each in sent["tools"] if each["function"]["name"] != "DeferredToolPlaceholder"]
    assert known == {function["name"]: function for function in declared}
    texts = iter(text_of(message.get("content")) for message in forwarded["messages"])
    assert all(any(text_of(message.get("content")) in text for text in texts) for message in sent["messages"])
    assert {call["function"]["name"] for m in forwarded["messages"] for call in m.get("tool_calls", [])} <= set(
        names(forwarded)
    )


def unwrapped(chunks, parameters=None):
    reply = StreamedReply(parameters or {}, clock=lambda: 0)
    return b"".join(map(reply.feed, chunks)) + reply.end()
