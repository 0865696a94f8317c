"""A short Chat session, and a translator to which a test can give any habit."""

import http.client
import json
from contextlib import closing

from tests.support import dialects
from tests.support.commands import flow_of, save
from tests.support.provider import Answer
from tests.support.wire import (
    BASE,
    DONE,
    calling,
    chunks_in,
    event,
    reply,
    request,
    result,
    said,
    system,
    tool,
    user,
)

LONG_NAME = "mcp__shed__" + "lend_" * 14
CODE = 'def rake():\n    return "caf\u00e9 <\U0001f30d>"\n\nrake()\nrake()'
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0KGgo"}}
READ = tool("Read", "Reads a file.\nIt gives every line.")
READ["function"]["parameters"] = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "path": {"type": "string", "description": "Where it is.", "minLength": 1},
        "mode": {"$ref": "#/$defs/mode"},
    },
    "required": ["path"],
    "additionalProperties": False,
    "$defs": {"mode": {"enum": ["text", "bytes"]}},
}


def _requests_and_replies():
    tools = [*BASE, READ, tool(LONG_NAME, "Lends a thing.")]
    question = [{"type": "text", "text": "Look."}, {"type": "text", "text": "Tidy"}]
    history = [system("You are an agent.\n" + "Be brief. " * 99), user(question)]
    steps = [
        [
            ("a", "Read", {"path": "a.py", "mode": "text"}, CODE),
            ("b", "Read", {"path": "b.py"}, "ok"),
        ],
        [("c", LONG_NAME, {"title": "rake", "days": 2.0}, "Lent until Monday.")],
        [("d", "ToolSearch", {"query": "select:Cron"}, "")],
        [("e", "Cron", {"title": "daily"}, "ok")],
    ]
    for step in steps:
        thought = event({"role": "assistant", "reasoning_content": "First this."})
        calls = [(id_, name, json.dumps(given)) for id_, name, given, _ in step]
        yield request(list(history), list(tools)), [thought, *reply(*calls)]
        history.append(calling(*calls) | {"reasoning_content": "First this."})
        history += [result(id_, text) for id_, _, _, text in step]
        tools += [tool("Cron")] * (step[0][1] == "ToolSearch")
        history += [system("Plan mode is on.")] * (step[0][0] == "a")
    yield request(list(history), tools), reply()
    history += [said(), user([{"type": "text", "text": "Tidy"}, IMAGE])]
    yield request(history, tools), reply()


def session_in(folder, dialect=dialects.Chat):
    flows = []
    for body, events in _requests_and_replies():
        if dialect is not dialects.Chat:
            events = dialect.reply(*dialects.Chat.calls(b"".join(events)))
        url = f"https://gateway.invalid{dialect.path}"
        flows.append(flow_of(dialect.request(body, ["Cron"]), events, url))
    return save(folder / f"{dialect.name}.mitm", *flows)


def ask(port, path, body, headers=None):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as upstream:
        upstream.request("POST", path, body, headers or {})
        response = upstream.getresponse()
        return response.status, response.read()


def relay(port, on_request=None, on_reply=None, path=dialects.Chat.path):
    """Gives a provider's `answer`. The habits change a request, or a reply's events."""

    def answer(raw):
        body = json.loads(raw)
        if on_request:
            on_request(body)
        status, stream = ask(port, path, json.dumps(body))
        if on_reply is None:
            return Answer([stream], status)
        events = list(chunks_in(stream))
        on_reply(events)
        if "choices" not in events[0]:
            return Answer(map(dialects.frame, events))
        lines = [b"data: %b\n\n" % json.dumps(each).encode() for each in events]
        return Answer([*lines, DONE])

    return answer


def from_chat_to(dialect, port):
    """It knows of neither images nor reasoning in a reply."""

    def answer(raw):
        body = dialect.request(json.loads(raw))
        _, stream = ask(port, dialect.path, json.dumps(body))
        return Answer(reply(*dialect.calls(stream)))

    return answer
