"""The benchmark's traffic. A request is a path, a body and a key."""

import itertools
import json
import time
import uuid

from tests.support import dialects
from tests.support.provider import Answer, Provider
from tests.support.wire import (
    BASE,
    WRAPPER,
    calling,
    event,
    request,
    result,
    search,
    system,
    tool,
    user,
    wrap,
)

CODE = (
    'def total(rows):\n    """合计价格。"""\n'
    '    return sum(row["price"] for row in rows)\n\n'
)
TOOLS = [*BASE, *(tool(f"Tool{number}", CODE * 25) for number in range(12))]
TICKING = ("/ticks", b"", "none")
_STEP_BYTES = 4200


def _step(number):
    """A call, and a file's worth of code. One call in ten is of the loaded tool."""
    name = "Cron" if number % 10 == 0 else "Bash"
    call = calling((f"call_{number}", name, {"title": f"file{number}.py"}))
    return [call, result(f"call_{number}", f"# {number}\n{CODE * 41}")]


def _body(dialect, steps, opening="hello"):
    messages = [system(CODE * 50), user(opening)]
    tools = TOOLS
    if steps:
        messages += search("s", "select:Cron")
        messages += [message for number in range(steps) for message in _step(number)]
        tools = [*TOOLS, tool("Cron")]
    body = dialect.request(request(messages, tools), ["Cron"])
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def _steps_in(size):
    return (size - 35_000) // _STEP_BYTES


def growing(dialect, size):
    """One conversation, a step longer with each request, as in a real session."""
    key = uuid.uuid4().hex
    yield dialect.path, _body(dialect, 0), key
    for steps in itertools.count(_steps_in(size)):
        yield dialect.path, _body(dialect, steps), key


def cold(dialect, size):
    """With a new key each time, nothing is known of it."""
    body = _body(dialect, _steps_in(size))
    while True:
        yield dialect.path, body, uuid.uuid4().hex


def many_conversations():
    for number in itertools.count():
        for steps in (0, 5):
            body = _body(dialects.Chat, steps, f"conversation {number}")
            yield dialects.Chat.path, body, "many"


def asking_for(dialect, kind):
    return itertools.repeat((f"/{kind}{dialect.path}", _body(dialect, 0), kind))


def _replies(dialect):
    short = dialect.reply()
    at = next(at for at, each in enumerate(short) if b"Done." in each)
    text = (CODE * 2000)[:100_000]
    call = ("c", WRAPPER, wrap("Cron", {"title": text}))
    return {
        "v1": short,
        "text": [*short[:at], *[short[at]] * 2000, *short[at + 1 :]],
        "call": dialect.reply(call, size=50),
    }


def _ticks():
    while True:
        time.sleep(0.001)
        yield event({"content": "."})


def provide(pipe):
    replies = {dialect: _replies(dialect) for dialect in dialects.WRAPPING}

    def answer(body):
        if not body:
            return Answer(_ticks())
        path = provider.last_path
        return Answer(replies[dialects.dialect_of(path)][path.split("/")[1]])

    with Provider(answer) as provider:
        pipe.send(provider.url)
        pipe.recv()
