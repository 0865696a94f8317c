"""Each wire as a client writes and reads it, independently of the product.

Tests describe a request in Chat's form, and `request` gives it in the wire's own.
`prompt` reads one back as a provider would: its tools, and a list of (role, text).
Only `reply` has the product's help, from its stand-in provider.
"""

import json

from mitm_stable_tools.cli.replay.stand_in import messages as stand_in_messages
from mitm_stable_tools.cli.replay.stand_in import responses as stand_in_responses
from mitm_stable_tools.cli.replay.stand_in.turn import Call, Envelope, Turn

from .wire import chunks_in, received_calls, reply, text_of, usage

PLACEHOLDER = "DeferredToolPlaceholder"


def frame(event):
    data = json.dumps(event, ensure_ascii=False).encode(errors="backslashreplace")
    return b"event: %b\ndata: %b\n\n" % (event["type"].encode(), data)


def _turn(calls, size, prompt, cached):
    """Each call is (id, name, the arguments' text)."""
    turn = Turn("" if calls else "Done.", calls=[Call(*call) for call in calls])
    return turn, Envelope("m", prompt, cached, 9, fragment=size if calls else 99)


def _functions(chat):
    return [tool["function"] for tool in chat["tools"]]


def _calls(message):
    for call in message.get("tool_calls", []):
        yield call["id"], call["function"]["name"], call["function"]["arguments"]


def _call_text(name, arguments):
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    return "call", f"{name} {json.dumps(arguments)}"


def _split_system(chat):
    first, *rest = chat["messages"]
    if first["role"] == "system":
        return first["content"], rest
    return "", chat["messages"]


class Chat:
    name = "chat"
    path = "/v1/chat/completions"

    @staticmethod
    def request(chat, deferred=()):
        return chat

    @staticmethod
    def prompt(body):
        said = []
        for message in body["messages"]:
            said.append((message["role"], text_of(message.get("content"))))
            said += [_call_text(*call[1:]) for call in _calls(message)]
        return _functions(body), said

    @staticmethod
    def reply(*calls, size=5, prompt=1000, cached=900, cut=False):
        events = reply(*calls, counters=usage(prompt, cached), size=size)
        if cut:
            events[-2] = events[-2].replace(b'"tool_calls"', b'"length"')
        return events

    @staticmethod
    def document(call_id, name, text, cut=False):
        call = {"id": call_id, "function": {"name": name, "arguments": text}}
        reason = "length" if cut else "tool_calls"
        return {
            "choices": [{"message": {"tool_calls": [call]}, "finish_reason": reason}]
        }

    @staticmethod
    def call_in(document):
        function = document["choices"][0]["message"]["tool_calls"][0]["function"]
        return function["name"], function["arguments"]

    calls = staticmethod(received_calls)


class Messages:
    name = "messages"
    path = "/v1/messages?beta=true"

    @staticmethod
    def request(chat, deferred=()):
        """An empty result of a search refers to what it selected, as in Claude Code."""
        system, history = _split_system(chat)
        messages = []
        selected = {}
        for message in history:
            text = text_of(message.get("content"))
            blocks = [{"type": "text", "text": text}] if text else []
            role = message["role"]
            if thought := message.get("reasoning_content"):
                blocks.insert(
                    0, {"type": "thinking", "thinking": thought, "signature": "s"}
                )
            for call_id, name, arguments in _calls(message):
                given = json.loads(arguments)
                selected[call_id] = given.get("query", "").removeprefix("select:")
                blocks.append(
                    {"type": "tool_use", "id": call_id, "name": name, "input": given}
                )
            if role == "tool":
                role = "user"
                names = selected.get(message["tool_call_id"])
                content = text
                if names and not text:
                    content = [
                        {"type": "tool_reference", "tool_name": n}
                        for n in names.split(",")
                    ]
                blocks = [
                    {
                        "type": "tool_result",
                        "tool_use_id": message["tool_call_id"],
                        "content": content,
                    }
                ]
            if (
                role == "user"
                and messages
                and messages[-1]["role"] == "user"
                and not text_of(blocks)
            ):
                messages[-1]["content"] += blocks
            else:
                messages.append({"role": role, "content": blocks})
        tools = []
        for function in _functions(chat):
            tool = {**function, "input_schema": function["parameters"]}
            del tool["parameters"]
            if function["name"] in (*deferred, PLACEHOLDER):
                tool["defer_loading"] = True
            tools.append(tool)
        body = {**chat, "max_tokens": 100, "messages": messages, "tools": tools}
        return (
            {**body, "system": [{"type": "text", "text": system}]} if system else body
        )

    @staticmethod
    def prompt(body):
        said = [("system", text_of(body["system"]))] if "system" in body else []
        for message in body["messages"]:
            content = message["content"]
            if isinstance(content, str):
                content = [{"type": "text", "text": content}]
            if text := text_of(content):
                said.append((message["role"], text))
            for block in content:
                if block["type"] == "tool_use":
                    said.append(_call_text(block["name"], block["input"]))
                elif block["type"] == "tool_result":
                    said.append(("tool", text_of(block.get("content"))))
        tools = [dict(tool) for tool in body["tools"]]
        for tool in tools:
            tool.pop("defer_loading", None)
        return tools, said

    @staticmethod
    def reply(*calls, size=5, prompt=1000, cached=900, cut=False):
        turn, envelope = _turn(calls, size, prompt, cached)
        turn.reasoning = "?"
        events = list(stand_in_messages.events(turn, envelope))
        events[3]["delta"]["thinking"] = "Hm  é."  # one event, at any size
        if cut:
            events[-2]["delta"]["stop_reason"] = "max_tokens"
        return list(map(frame, events))

    @staticmethod
    def document(call_id, name, text, cut=False):
        block = {
            "type": "tool_use",
            "id": call_id,
            "name": name,
            "input": json.loads(text),
        }
        return {"content": [block], "stop_reason": "max_tokens" if cut else "tool_use"}

    @staticmethod
    def call_in(document):
        [block] = document["content"]
        return block["name"], json.dumps(block["input"])

    @staticmethod
    def calls(stream):
        calls = {}
        for event in chunks_in(stream):
            block = event.get("content_block", {})
            if block.get("type") == "tool_use":
                calls[event["index"]] = [block["id"], block["name"], ""]
            elif "partial_json" in event.get("delta", {}):
                calls[event["index"]][2] += event["delta"]["partial_json"]
        return list(map(tuple, calls.values()))


class Responses:
    name = "responses"
    path = "/v1/responses"

    @staticmethod
    def request(chat, deferred=()):
        system, history = _split_system(chat)
        items = []
        for message in history:
            text = text_of(message.get("content"))
            if thought := message.get("reasoning_content"):
                items.append(
                    {
                        "type": "reasoning",
                        "summary": [],
                        "content": [{"type": "reasoning_text", "text": thought}],
                    }
                )
            if message["role"] == "tool":
                items.append(
                    {
                        "type": "function_call_output",
                        "call_id": message["tool_call_id"],
                        "output": text,
                    }
                )
            elif text:
                kind = "output_text" if message["role"] == "assistant" else "input_text"
                items.append(
                    {
                        "type": "message",
                        "role": message["role"],
                        "content": [{"type": kind, "text": text}],
                    }
                )
            for call_id, name, arguments in _calls(message):
                items.append(
                    {
                        "type": "function_call",
                        "call_id": call_id,
                        "name": name,
                        "arguments": arguments,
                    }
                )
        tools = [{"type": "function", **function} for function in _functions(chat)]
        body = {**chat, "instructions": system, "input": items, "tools": tools}
        del body["messages"]
        return body

    @staticmethod
    def prompt(body):
        said = [("system", body["instructions"])] if body.get("instructions") else []
        for item in body["input"]:
            if item["type"] == "function_call":
                said.append(_call_text(item["name"], item["arguments"]))
            elif item["type"] == "function_call_output":
                said.append(("tool", text_of(item["output"])))
            elif item["type"] == "additional_tools":
                said += [
                    ("declared", f"Tool loaded: {t['name']}\n{json.dumps(t)}")
                    for t in item["tools"]
                ]
            elif item["type"] == "message":
                said.append((item["role"], text_of(item["content"])))
        return body["tools"], said

    @staticmethod
    def reply(*calls, size=5, prompt=1000, cached=900, cut=False, echo=None):
        turn, envelope = _turn(calls, size, prompt, cached)
        envelope.id = "r"
        first, *middle, last = stand_in_responses.events(turn, envelope)
        for event in (first, last):
            del event["response"]["tools"], event["response"]["incomplete_details"]
            event["response"] |= {"created_at": 1, **(echo or {})}
        if cut:
            last["type"] = "response.incomplete"
            last["response"]["status"] = "incomplete"
        return list(map(frame, [first, *middle, last]))

    @staticmethod
    def document(call_id, name, text, cut=False):
        item = {
            "type": "function_call",
            "call_id": call_id,
            "name": name,
            "arguments": text,
        }
        return {"status": "incomplete" if cut else "completed", "output": [item]}

    @staticmethod
    def call_in(document):
        [item] = document["output"]
        return item["name"], item["arguments"]

    @staticmethod
    def calls(stream):
        """Also asserts that each place which holds a call says the same."""
        calls = {}
        events = list(chunks_in(stream))
        assert [event["sequence_number"] for event in events] == list(
            range(len(events))
        )
        for event in events:
            kind = event["type"].removeprefix("response.")
            item = event.get("item", {})
            if kind == "output_item.added" and item["type"] == "function_call":
                calls[item["id"]] = [item["call_id"], item["name"], item["arguments"]]
            elif kind == "function_call_arguments.delta":
                calls[event["item_id"]][2] += event["delta"]
            elif kind == "function_call_arguments.done":
                name, text = calls[event["item_id"]][1:]
                assert (event.get("name", name), event["arguments"]) == (name, text)
            for done in (
                [item]
                if kind == "output_item.done"
                else event.get("response", {}).get("output", [])
            ):
                if done["type"] == "function_call":
                    assert [done["call_id"], done["name"], done["arguments"]] == calls[
                        done["id"]
                    ]
        return list(map(tuple, calls.values()))


class Lite(Responses):
    name = "lite"

    @staticmethod
    def request(chat, deferred=()):
        body = Responses.request(chat)
        leading = [
            {
                "type": "additional_tools",
                "role": "developer",
                "tools": body.pop("tools"),
            }
        ]
        if system := body.pop("instructions"):
            content = [{"type": "input_text", "text": system}]
            leading.append({"type": "message", "role": "developer", "content": content})
        return {**body, "input": leading + body["input"]}

    @staticmethod
    def prompt(body):
        leading, *rest = body["input"]
        return Responses.prompt({"tools": leading["tools"], "input": rest})


WRAPPING = [Chat, Messages, Responses]
ALL = [*WRAPPING, Lite]


def dialect_of(path):
    return next(each for each in WRAPPING if each.path[3:].partition("?")[0] in path)
