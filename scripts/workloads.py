"""The benchmark's traffic.

A request is a path, a body and a key. A workload gives rounds without end: lists of
requests, of which only the last is timed.
"""

import base64
import collections
import hashlib
import itertools
import json
import os
import random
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
WAS_TOP_KEPT = ("/top", b"top?", "none")  # in the provider's last two requests
MODEL = "deepseek-flash"
_HELD_SIZES = (10_000, 100_000)
_STEP_BYTES = 4200
_IMAGE_BYTES = 1_100_000


def _step(number, opening):
    """A call, and a file's worth of code. One call in ten is of the loaded tool."""
    name = "Cron" if number % 10 == 0 else "Bash"
    # A provider's ids are random, and the addon relies on that to know a conversation.
    call_id = "call_" + hashlib.md5(f"{opening} {number}".encode()).hexdigest()[:24]
    call = calling((call_id, name, {"title": f"file{number}.py"}))
    return [call, result(call_id, f"# {number}\n{CODE * 41}")]


def _encoded(body):
    return json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode()


def conversation(dialect, steps, opening="hello", model=MODEL):
    messages = [system(CODE * 50), user(opening)]
    tools = TOOLS
    if steps:
        messages += search("s", "select:Cron")
        for number in range(steps):
            messages += _step(number, opening)
        tools = [*TOOLS, tool("Cron")]
    return _encoded(dialect.request(request(messages, tools, model), ["Cron"]))


def steps_in(size):
    return (size - 35_000) // _STEP_BYTES


def _with_new_keys(path, *bodies):
    """With a new key in each round, nothing is known of the rounds before."""
    while True:
        key = uuid.uuid4().hex
        yield [(path, body, key) for body in bodies]


def growing(dialect, size, model=MODEL):
    """One conversation, a step longer with each request, as in a real session."""
    key = uuid.uuid4().hex
    yield [(dialect.path, conversation(dialect, 0, key, model), key)]
    for steps in itertools.count(steps_in(size)):
        yield [(dialect.path, conversation(dialect, steps, key, model), key)]


def cold(dialect, size):
    while True:
        key = uuid.uuid4().hex
        yield [(dialect.path, conversation(dialect, steps_in(size), key), key)]


def loading(dialect, count):
    """One `select:` loads that many tools."""
    names = [f"Loaded{number}" for number in range(count)]
    opening = [system(), user()]
    history = [*opening, *search("s", "select:" + ",".join(names))]
    first = dialect.request(request(opening))
    loaded = dialect.request(request(history, [*BASE, *map(tool, names)]), names)
    yield from _with_new_keys(dialect.path, _encoded(first), _encoded(loaded))


def after_catalogs(dialect, count):
    """Sixteen conversations, each with that many tools of its own, and a tiny one."""
    bodies = []
    for number in range(16):
        tools = [*BASE, *(tool(f"Tool{number}_{each}") for each in range(count))]
        bodies.append(request([system(), user(f"Task {number}")], tools))
    bodies.append(request([system(), user()]))
    encoded = [_encoded(dialect.request(body)) for body in bodies]
    yield from _with_new_keys(dialect.path, *encoded)


def _with_prompts(dialect, prompts):
    """A conversation for each round, a step longer with each of its system prompts."""
    while True:
        key = uuid.uuid4().hex
        history = [user(key)]
        requests = []
        for number, lines in enumerate(prompts, 1):
            body = request([system("\n".join(lines)), *history], TOOLS)
            requests.append((dialect.path, _encoded(dialect.request(body)), key))
            history += _step(number, key)
        yield requests


def _rules(count):
    """Lines that differ only in digits, which makes them the hardest to match up."""
    return [f"- Rule {number}: keep module {number} tidy." for number in range(count)]


def with_clock(dialect, lines):
    clocks = [f"The time is 09:{minute}." for minute in range(10, 14)]
    yield from _with_prompts(dialect, [[clock, *_rules(lines)] for clock in clocks])


def with_growing_list(dialect, lines):
    """It stands in the middle of the prompt, and gains a line with each request."""
    rules = _rules(lines)
    above, below = rules[: lines // 2], rules[lines // 2 :]
    memories = ["# Memory", "- Uses tabs.", "- Likes short names.", "- Works late."]
    prompts = [[*above, *memories[:length], *below] for length in range(1, 5)]
    yield from _with_prompts(dialect, prompts)


def reordered(dialect, count):
    """Two sessions' first requests, with the same tools in another order."""
    tools = [tool(f"Tool{number}") for number in range(count)]
    shuffled = random.Random(0).sample(tools, count)
    bodies = [
        request([system(), user("Tidy the shed.")], [*BASE, *tools]),
        request([system(), user("Mend the gate.")], [*BASE, *shuffled]),
    ]
    encoded = [_encoded(dialect.request(body)) for body in bodies]
    yield from _with_new_keys(dialect.path, *encoded)


def images(dialect, size):
    """A first request, whose messages each hold an image of 1.1 MB."""
    body = dialect.request(request([system(), user()], TOOLS))
    history = body.get("messages") or body["input"]
    for _ in range(round(size / _IMAGE_BYTES)):
        data = base64.b64encode(os.urandom(_IMAGE_BYTES * 3 // 4)).decode()
        history.append({"role": "user", "content": [_image(dialect, data)]})
    yield from _with_new_keys(dialect.path, _encoded(body))


def _image(dialect, data):
    url = f"data:image/png;base64,{data}"
    if dialect is dialects.Chat:
        return {"type": "image_url", "image_url": {"url": url}}
    if dialect is dialects.Responses:
        return {"type": "input_image", "image_url": url}
    source = {"type": "base64", "media_type": "image/png", "data": data}
    return {"type": "image", "source": source}


def many_conversations():
    for number in itertools.count():
        for steps in (0, 5):
            body = conversation(dialects.Chat, steps, f"conversation {number}")
            yield dialects.Chat.path, body, "many"


def asking_for(dialect, kind):
    """After a load, the provider sends the reply of that kind in `_replies`."""
    path = f"/{kind}{dialect.path}"
    yield [
        (path, conversation(dialect, 0), kind),
        (path, conversation(dialect, 1), kind),
    ]
    yield from itertools.repeat([(path, conversation(dialect, 1), kind)])


def held(dialect, size):
    return asking_for(dialect, f"held{size}")


def _replies(dialect):
    short = dialect.reply()
    at = next(at for at, each in enumerate(short) if b"Done." in each)
    text = (CODE * 2000)[:100_000]
    call = ("c", WRAPPER, wrap("Cron", {"title": text}))
    replies = {
        "v1": short,
        "text": [*short[:at], *[short[at]] * 2000, *short[at + 1 :]],
        "call": dialect.reply(call, size=50),
    }
    for size in _HELD_SIZES:
        # Arguments in a string need a repair, so the call is held until its end.
        text = wrap("Cron", json.dumps({"title": "word " * (size // 5)}))
        replies[f"held{size}"] = dialect.reply(("c", WRAPPER, text), size=4)
    return replies


def _ticks():
    while True:
        time.sleep(0.001)
        yield event({"content": "."})


def _top(dialect, body):
    tools, (system_prompt, *_) = dialect.prompt(json.loads(body))
    return tools, system_prompt


def provide(pipe):
    replies = {dialect: _replies(dialect) for dialect in dialects.WRAPPING}

    latest = collections.deque(maxlen=2)

    def answer(body):
        path = provider.last_path
        if not body:
            return Answer(_ticks())
        if path == WAS_TOP_KEPT[0]:
            before, after = (_top(*each) for each in latest)
            return Answer([str(before == after).encode()])
        dialect = dialects.dialect_of(path)
        latest.append((dialect, body))
        return Answer(replies[dialect][path.split("/")[1]])

    with Provider(answer) as provider:
        pipe.send(provider.url)
        pipe.recv()
