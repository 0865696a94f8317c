"""A provider with quirks and a prefix cache. It shares no code with the product."""

import bisect
import json
import random
from dataclasses import dataclass
from functools import cached_property

from tests.support.wire import WRAPPER, text_of

CHARACTERS_A_TOKEN = 4
HIT_PRICE = 1 / 30  # of a miss
LENIENT_MODEL = "glm-5.3-flash"  # it takes a name twice, whatever the quirks
_BILLING = "x-anthropic-billing-header:"


@dataclass
class Prompt:
    """A request as the model reads it."""

    tools: list  # the listed functions
    system: str
    history: list  # of (kind, text)
    tools_first: bool
    drops_reasoning: bool

    @cached_property
    def names(self):
        return [tool["name"] for tool in self.tools]

    @cached_property
    def shown(self):
        """The history, less any reasoning that the template drops."""
        users = [at for at, (kind, _) in enumerate(self.history) if kind == "user"]
        start = users[-1] if users and self.drops_reasoning else 0
        return [
            (kind, text)
            for at, (kind, text) in enumerate(self.history)
            if kind != "thinking" or at > start
        ]

    @cached_property
    def text(self):
        return self._rendered(self.shown)

    @cached_property
    def text_with_all_reasoning(self):
        return self._rendered(self.history) if self.drops_reasoning else self.text

    @property
    def tokens(self):
        return len(self.text) // CHARACTERS_A_TOKEN

    def texts(self, *kinds):
        return [text for kind, text in self.history if kind in kinds]

    def _rendered(self, history):
        top = [self.system, json.dumps(self.tools)]
        if self.tools_first:
            top.reverse()
        return "".join([*top, *(f"<{kind}>{text}" for kind, text in history)])


@dataclass
class Answer:
    status: int
    chunks: list
    prompt: Prompt
    cached: int | None = None  # tokens. None if the server did not read the prompt.


class Server:
    def __init__(self, day):
        self.quirks = set(day.quirks)
        self._dialect = day.dialect
        self._caches = {}  # for each key and model, its prompts in sorted order
        self._ids = random.Random(day.seed)
        self.cost = 0
        self.host = "gateway.invalid"
        self.model = "glm-5.3" if day.seed % 3 else "deepseek-flash"
        if "drops_reasoning" in self.quirks:
            self.model = "glm-5.2"
        elif "small_model" in self.quirks:
            self.model = "deepseek-r1-distill-qwen-7b"
        elif "known_host" in self.quirks and day.wire != "lite":
            self.host = "api.deepseek.com"
            self.model = (
                "deepseek-v4-pro" if day.wire == "messages" else "deepseek-flash"
            )
            self.quirks.discard("hoists")

    def read(self, body):
        tools, history = _READERS[self._dialect.name](body)
        start = next(at for at, (kind, _) in enumerate(history) if kind != "system")
        top, history = history[:start], history[start:]
        if "hoists" in self.quirks:
            top += [each for each in history if each[0] == "system"]
            history = [each for each in history if each[0] != "system"]
        system = "\n".join(text for _, text in top)
        drops_line = self.host == "api.deepseek.com" and "input" not in body
        if drops_line and system.startswith(_BILLING):
            system = system.partition("\n")[2]
        tools_first = "glm" in body["model"] or self._dialect.name == "lite"
        return Prompt(tools, system, history, tools_first, body["model"] == "glm-5.2")

    def refusal(self, body, prompt):
        if "refuses_wrapper" in self.quirks and WRAPPER in prompt.names:
            return "additionalProperties is not supported"
        if "refuses_reminder" in self.quirks and "<system-reminder>" in prompt.text:
            return "that tag is not allowed"
        is_strict = body["model"] != LENIENT_MODEL
        has_repeats = len(set(prompt.names)) < len(prompt.names)
        if "refuses_repeated_name" in self.quirks and is_strict and has_repeats:
            return "tool names must be unique"
        if "refuses_misplaced_result" in self.quirks and _parts_a_call(prompt):
            return "a call must be followed by its result"
        return ""

    def answer(self, body, key, meant, is_overloaded=False):
        """`meant` has the name and arguments of each call that the model means."""
        prompt = self.read(body)
        if is_overloaded:
            error = {"type": "overloaded_error", "message": "Overloaded"}
            return Answer(200, [_error_event(error)], prompt)
        if refusal := self.refusal(body, prompt):
            error = {"type": "invalid_request_error", "message": refusal}
            return Answer(400, [json.dumps({"error": error}).encode()], prompt)

        cached = self._look_up(prompt.text, (key, body["model"]))
        self.cost += prompt.tokens - cached + cached * HIT_PRICE
        made = len(prompt.texts("call"))
        calls = [
            (self._new_id(made + number), *call)
            for number, each in enumerate(meant)
            if (call := self._as_parsed(*each, prompt))
        ]
        chunks = self._dialect.reply(
            *calls, size=200, prompt=prompt.tokens, cached=cached
        )
        if meant and not calls:
            chunks = [chunk.replace(b"Done.", b"") for chunk in chunks]
        return Answer(200, chunks, prompt, cached)

    def _as_parsed(self, name, arguments, prompt):
        """The call that the model writes, as this server's parser leaves it."""
        declared = "".join(prompt.texts("declared"))
        if name not in prompt.names and f'"{name}"' not in declared:
            if "drops_calls" in self.quirks:
                return None
            if "empties_calls" in self.quirks:
                arguments = {}
            if "garbles_calls" not in self.quirks:
                arguments = {"name": name, "arguments": arguments}
            name = WRAPPER
        padding = "\n" if "pads_names" in self.quirks else ""
        return name + padding, json.dumps(arguments)

    def _new_id(self, number):
        if "counts_ids" in self.quirks:
            return f"call_{number:010}"
        return f"call_{self._ids.getrandbits(96):024x}"

    def _look_up(self, text, owner):
        cache = self._caches.setdefault(owner, [])
        at = bisect.bisect(cache, text)
        neighbours = cache[max(0, at - 1) : at + 1]
        cache.insert(at, text)
        shared = max((shared_length(text, old) for old in neighbours), default=0)
        return shared // CHARACTERS_A_TOKEN


def _error_event(error):
    data = json.dumps({"type": "error", "error": error})
    return f"event: error\ndata: {data}\n\n".encode()


def shared_length(one, other):
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def _parts_a_call(prompt):
    open_calls = 0
    for kind, _ in prompt.history:
        open_calls += (kind == "call") - (kind == "result")
        if open_calls and kind == "user":
            return True
    return False


def _function(tool):
    parameters = tool.get("parameters") or tool["input_schema"]
    return {
        "name": tool["name"],
        "description": tool["description"],
        "parameters": parameters,
    }


def _said(role, content):
    text = text_of(content)
    return [("system" if role == "developer" else role, text)] if text else []


def _read_chat(body):
    history = []
    for message in body["messages"]:
        if message["role"] == "tool":
            history.append(("result", text_of(message["content"])))
            continue
        history += _said("thinking", message.get("reasoning_content"))
        history += _said(message["role"], message["content"])
        for call in message.get("tool_calls", ()):
            function = call["function"]
            history.append(_call(function["name"], json.loads(function["arguments"])))
    return [_function(tool["function"]) for tool in body["tools"]], history


def _read_messages(body):
    history = _said("system", body.get("system"))
    for message in body["messages"]:
        content = message["content"]
        for block in [{"text": content}] if isinstance(content, str) else content:
            if "text" in block:
                history += _said(message["role"], block["text"])
            elif block["type"] == "thinking":
                history.append(("thinking", block["thinking"]))
            elif block["type"] == "tool_use":
                history.append(_call(block["name"], block["input"]))
            else:
                # GLM's template drops any text that shares a result with a reference.
                refers = "tool_reference" in str(block["content"])
                history.append(("result", "" if refers else text_of(block["content"])))
    return list(map(_function, body["tools"])), history


def _read_responses(body):
    history = _said("system", body.get("instructions"))
    for item in body["input"]:
        if item["type"] == "message":
            history += _said(item["role"], item["content"])
        elif item["type"] == "reasoning":
            history += _said("thinking", item["content"])
        elif item["type"] == "function_call":
            history.append(_call(item["name"], json.loads(item["arguments"])))
        elif item["type"] == "function_call_output":
            history.append(("result", text_of(item["output"])))
        else:
            tools = map(_function, item["tools"])
            history += [("declared", json.dumps(tool)) for tool in tools]
    return list(map(_function, body["tools"])), history


def _read_lite(body):
    leading, *rest = body["input"]
    return _read_responses({"tools": leading["tools"], "input": rest})


def _call(name, arguments):
    return "call", f"{name} {json.dumps(arguments)}"


_READERS = {
    "chat": _read_chat,
    "messages": _read_messages,
    "responses": _read_responses,
    "lite": _read_lite,
}
