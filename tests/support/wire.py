"""Builds requests and replies, and reads replies as a client would."""

import json
import re

WRAPPER = "use_loaded_tool"
DONE = b"data: [DONE]\n\n"


def text_of(content):
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content)
    return content or ""


def tool(name, description=None, parameters=("title",), **extra):
    schema = {
        "type": "object",
        "properties": {key: {"type": "string"} for key in parameters},
    }
    return {
        "type": "function",
        "function": {
            "name": name,
            "description": description or f"Does {name}.",
            "parameters": schema,
            **extra,
        },
    }


BASE = [
    tool("Bash"),
    tool("ToolSearch", parameters=["query"]),
    tool("DeferredToolPlaceholder"),
]


def system(text="You are an agent."):
    return {"role": "system", "content": text}


def user(text="hello"):
    return {"role": "user", "content": text}


def said(text="Done."):
    return {"role": "assistant", "content": text}


def calling(*calls):
    """Each call is (id, name, arguments)."""
    functions = [
        (id_, {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)})
        for id_, name, a in calls
    ]
    return {
        **said(""),
        "tool_calls": [
            {"id": id_, "type": "function", "function": f} for id_, f in functions
        ],
    }


def result(call_id, content=""):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def search(call_id, query, content=""):
    return [
        calling((call_id, "ToolSearch", {"query": query})),
        result(call_id, content),
    ]


def request(messages, tools=BASE, model="deepseek-flash", **extra):
    return {
        "model": model,
        "messages": messages,
        "tools": tools,
        "stream": True,
        **extra,
    }


FIRST = request([system(), user()])
LOADED = request(
    [system(), user(), *search("s1", "select:Cron")], [*BASE, tool("Cron")]
)
# The same, but with enough history for its loss to count as a miss.
TASK = user("Set up a daily job. " * 20)
LONG_FIRST = request([system(), TASK])
LONG_LOADED = {**LOADED, "messages": [system(), TASK, *LOADED["messages"][2:]]}


def names(body):
    return [each["function"]["name"] for each in body["tools"]]


def event(delta=None, finish=None, **extra):
    choices = [{"index": 0, "delta": delta or {}, "finish_reason": finish}]
    chunk = {
        "id": "c",
        "object": "chat.completion.chunk",
        "created": 1,
        "model": "m",
        "choices": choices,
        **extra,
    }
    return b"data: %b\n\n" % json.dumps(chunk, ensure_ascii=False).encode(
        errors="backslashreplace"
    )


def delta(arguments=None, name=None, id=None, index=0, finish=None):
    function = {
        key: value
        for key, value in {"name": name, "arguments": arguments}.items()
        if value is not None
    }
    call = {"index": index, "id": id, "type": name and "function", "function": function}
    return event(
        {
            "tool_calls": [
                {key: value for key, value in call.items() if value is not None}
            ]
        },
        finish,
    )


def pieces(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


def call_events(name, text, id="call_1", index=0, size=5):
    return [
        delta("", name, id, index),
        *(delta(piece, index=index) for piece in pieces(text, size)),
    ]


def wrap(name, arguments):
    return json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)


def usage(prompt, cached):
    return {
        "prompt_tokens": prompt,
        "completion_tokens": 1,
        "total_tokens": prompt + 1,
        "prompt_cache_hit_tokens": cached,
        "prompt_tokens_details": {"cached_tokens": cached},
    }


def reply(*calls, counters=None, size=5):
    """The events of a whole reply. Each call is (id, name, the arguments' text)."""
    events = [event({"role": "assistant", "content": "" if calls else "Done."})]
    for index, (id_, name, text) in enumerate(calls):
        events += call_events(name, text, id_, index, size)
    return [
        *events,
        event(finish="tool_calls" if calls else "stop", usage=counters),
        DONE,
    ]


ARGUMENTS = {
    "title": 'caf\u00e9 \U0001f30d "q" {x}',
    "nested": {"list": [1, {"a": None}]},
}
WRAPPED_REPLY = reply(
    ("call_1", WRAPPER, wrap("Cron", ARGUMENTS)), counters=usage(1000, 900)
)


def chunks_in(stream):
    for block in re.sub(rb"\r\n?", b"\n", stream).split(b"\n\n"):
        data = b"\n".join(
            line[5:] for line in block.split(b"\n") if line.startswith(b"data:")
        ).strip()
        if data == b"[DONE]":
            return
        if data:
            yield json.loads(data)


def received_calls(stream):
    """As the OpenAI SDK assembles them: by index, concatenating every string."""
    calls = {}
    for chunk in chunks_in(stream):
        for choice in chunk.get("choices", []):
            for piece in choice["delta"].get("tool_calls") or []:
                function = piece.get("function", {})
                new = (piece.get("id"), function.get("name"), function.get("arguments"))
                key = choice["index"], piece["index"]
                calls[key] = tuple(
                    old + (more or "")
                    for old, more in zip(calls.get(key, [""] * 3), new, strict=True)
                )
    return list(calls.values())


def parsed_calls(stream):
    return [(id_, name, json.loads(text)) for id_, name, text in received_calls(stream)]
