"""Replies on Anthropic Messages."""

from collections.abc import Iterator

from ....core.jsontext import Object, object_at, objects_in, parse_object, spell
from .turn import Call, Envelope, Turn, string

_SIGNATURE = "c2ln"


def document(turn: Turn, envelope: Envelope) -> Object:
    blocks: list[Object] = []
    if turn.reasoning:
        thinking = {"thinking": turn.reasoning, "signature": _SIGNATURE}
        blocks.append({"type": "thinking", **thinking})
    if turn.text:
        blocks.append({"type": "text", "text": turn.text})
    blocks += [_use(call, parse_object(call.arguments)) for call in turn.calls]
    return _message(envelope) | {"content": blocks, "stop_reason": _stop_reason(turn)}


def events(turn: Turn, envelope: Envelope) -> Iterator[Object]:
    yield {"type": "message_start", "message": _message(envelope)}
    yield {"type": "ping"}
    for index, (block, deltas) in enumerate(_blocks(turn, envelope)):
        yield {"type": "content_block_start", "index": index, "content_block": block}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    yield {
        "type": "message_delta",
        "delta": {"stop_reason": _stop_reason(turn), "stop_sequence": None},
        "usage": {"output_tokens": envelope.output},
    }
    yield {"type": "message_stop"}


def readings(events: list[Object]) -> list[Turn]:
    """As Anthropic's SDK does: a delta belongs to the block that has its index."""
    turn = Turn()
    inputs: list[object] = []
    calls: dict[str, Call] = {}
    for event in events:
        index = str(event.get("index"))
        delta = object_at(event, "delta")
        blocks = [*objects_in(event.get("content")), object_at(event, "content_block")]
        for block in (*blocks, delta):
            turn.text += string(block.get("text"))
            turn.reasoning += string(block.get("thinking"))
            if block.get("type") == "tool_use":
                call = Call(string(block.get("id")), string(block.get("name")), "")
                calls[index] = call
                turn.calls.append(call)
                inputs.append(block.get("input", {}))
        if index in calls:
            calls[index].arguments += string(delta.get("partial_json"))
    for call, given in zip(turn.calls, inputs, strict=True):
        call.arguments = call.arguments or spell(given)
    return [turn]


def _blocks(turn: Turn, envelope: Envelope) -> Iterator[tuple[Object, list[Object]]]:
    """Each as it starts, and its deltas."""

    def deltas(kind: str, key: str, text: str) -> list[Object]:
        return [{"type": kind, key: each} for each in envelope.fragments(text)]

    if turn.reasoning:
        thoughts = deltas("thinking_delta", "thinking", turn.reasoning)
        thoughts.append({"type": "signature_delta", "signature": _SIGNATURE})
        yield {"type": "thinking", "thinking": "", "signature": ""}, thoughts
    if turn.text:
        yield {"type": "text", "text": ""}, deltas("text_delta", "text", turn.text)
    for call in turn.calls:
        yield _use(call, {}), deltas("input_json_delta", "partial_json", call.arguments)


def _message(envelope: Envelope) -> Object:
    return {
        "id": f"msg_{envelope.id}",
        "type": "message",
        "role": "assistant",
        "model": envelope.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": {
            "input_tokens": envelope.prompt - envelope.cached,
            "cache_creation_input_tokens": 0,
            "cache_read_input_tokens": envelope.cached,
            "output_tokens": envelope.output,
        },
    }


def _use(call: Call, given: Object | None) -> Object:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": given}


def _stop_reason(turn: Turn) -> str:
    return "tool_use" if turn.calls else "end_turn"
