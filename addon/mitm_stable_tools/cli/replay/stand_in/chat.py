"""Replies on Chat Completions, with reasoning and counters as DeepSeek gives them."""

import time
from collections.abc import Iterator

from ....core.jsontext import Object, object_at, objects_in
from .turn import Call, Envelope, Turn, string


def document(turn: Turn, envelope: Envelope) -> Object:
    message: Object = {"role": "assistant", "content": turn.text or None}
    if turn.reasoning:
        message["reasoning_content"] = turn.reasoning
    if turn.calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in turn.calls]
    choice = {"message": message, "finish_reason": _finish_reason(turn)}
    return _reply("chat.completion", choice, envelope) | {"usage": _usage(envelope)}


def events(turn: Turn, envelope: Envelope) -> Iterator[Object]:
    def chunk(delta: Object, finish_reason: str | None = None) -> Object:
        choice = {"delta": delta, "finish_reason": finish_reason}
        return _reply("chat.completion.chunk", choice, envelope)

    yield chunk({"role": "assistant", "content": ""})
    for fragment in envelope.fragments(turn.reasoning):
        yield chunk({"reasoning_content": fragment})
    for fragment in envelope.fragments(turn.text):
        yield chunk({"content": fragment})
    for index, call in enumerate(turn.calls):
        yield chunk({"tool_calls": [{"index": index, **_call(call, "")}]})
        for fragment in envelope.fragments(call.arguments):
            piece = {"index": index, "function": {"arguments": fragment}}
            yield chunk({"tool_calls": [piece]})
    yield chunk({}, _finish_reason(turn)) | {"usage": _usage(envelope)}


def readings(events: list[Object]) -> list[Turn]:
    """As OpenAI's SDK does: the pieces of a call are those that share its index."""
    turn = Turn()
    calls: dict[str, Call] = {}
    for event in events:
        for choice in objects_in(event.get("choices"))[:1]:
            said = object_at(choice, "delta") or object_at(choice, "message")
            content = said.get("content")
            turn.text += string(content)
            turn.text += "".join(
                string(each.get("text")) for each in objects_in(content)
            )
            turn.reasoning += string(
                said.get("reasoning_content") or said.get("reasoning")
            )
            for position, piece in enumerate(objects_in(said.get("tool_calls"))):
                index = piece.get("index") if "delta" in choice else position
                call = calls.setdefault(str(index), Call("", "", ""))
                function = object_at(piece, "function")
                # Most clients let a piece repeat the id and the name.
                call.id = string(piece.get("id")) or call.id
                if (name := string(function.get("name"))) != call.name:
                    call.name += name
                call.arguments += str(function.get("arguments") or "")
    turn.calls = list(calls.values())
    return [turn]


def _reply(kind: str, choice: Object, envelope: Envelope) -> Object:
    return {
        "id": f"chatcmpl-{envelope.id}",
        "object": kind,
        "created": int(time.time()),
        "model": envelope.model,
        "choices": [{"index": 0, **choice}],
    }


def _call(call: Call, arguments: str) -> Object:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _finish_reason(turn: Turn) -> str:
    return "tool_calls" if turn.calls else "stop"


def _usage(envelope: Envelope) -> Object:
    return {
        "prompt_tokens": envelope.prompt,
        "completion_tokens": envelope.output,
        "total_tokens": envelope.prompt + envelope.output,
        "prompt_tokens_details": {"cached_tokens": envelope.cached},
        "prompt_cache_hit_tokens": envelope.cached,
        "prompt_cache_miss_tokens": envelope.prompt - envelope.cached,
    }
