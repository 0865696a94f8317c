"""Replies on Responses, ordinary or Lite."""

import time
from collections.abc import Iterable, Iterator

from ....core.jsontext import Object, object_at, objects_in
from .turn import Call, Envelope, Turn, string


def document(turn: Turn, envelope: Envelope) -> Object:
    return {
        "id": f"resp_{envelope.id}",
        "object": "response",
        "created_at": int(time.time()),
        "model": envelope.model,
        "status": "completed",
        "error": None,
        "incomplete_details": None,
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "output": list(_items(turn, envelope.id)),
        "usage": {
            "input_tokens": envelope.prompt,
            "input_tokens_details": {"cached_tokens": envelope.cached},
            "output_tokens": envelope.output,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": envelope.prompt + envelope.output,
        },
    }


def events(turn: Turn, envelope: Envelope) -> Iterator[Object]:
    response = document(turn, envelope)
    begun: Object = response | {"status": "in_progress", "output": [], "usage": None}
    steps: list[tuple[str, Object]] = [("created", {"response": begun})]
    for index, item in enumerate(response["output"]):
        for kind, fields in _steps_of(item, envelope):
            steps.append((kind, {"output_index": index, **fields}))
    steps.append(("completed", {"response": response}))
    for number, (kind, fields) in enumerate(steps):
        yield {"type": f"response.{kind}", **fields, "sequence_number": number}


def readings(events: list[Object]) -> list[Turn]:
    """A stream says it all in deltas, in finished items, and in the final response.

    Servers leave out any of these, and clients differ in which they believe.
    """
    finished = [
        object_at(event, "item")
        for event in events
        if event.get("type") == "response.output_item.done"
    ]
    last = (object_at(event, "response") or event for event in reversed(events))
    output = next((each["output"] for each in last if each.get("output")), None)
    turns = [_turn_of(finished), _turn_of(objects_in(output)), _turn_in_deltas(events)]
    return [turn for turn in turns if turn != Turn()] or [Turn()]


def _items(turn: Turn, reply_id: str) -> Iterator[Object]:
    if turn.reasoning:
        yield {
            "type": "reasoning",
            "id": f"rs_{reply_id}",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": turn.reasoning}],
            "status": "completed",
        }
    if turn.text:
        yield {
            "type": "message",
            "id": f"msg_{reply_id}",
            "role": "assistant",
            "content": [{"type": "output_text", "text": turn.text, "annotations": []}],
            "status": "completed",
        }
    for number, call in enumerate(turn.calls):
        yield {
            "type": "function_call",
            "id": f"fc_{reply_id}_{number}",
            "call_id": call.id,
            **({"namespace": call.namespace} if call.namespace else {}),
            "name": call.name,
            "arguments": call.arguments,
            "status": "completed",
        }


def _steps_of(item: Object, envelope: Envelope) -> Iterator[tuple[str, Object]]:
    place: Object = {"item_id": item["id"]}
    begun = item | {"status": "in_progress"}
    if item["type"] == "function_call":
        yield "output_item.added", {"item": begun | {"arguments": ""}}
        for fragment in envelope.fragments(item["arguments"]):
            yield "function_call_arguments.delta", place | {"delta": fragment}
        whole = {"name": item["name"], "arguments": item["arguments"]}
        yield "function_call_arguments.done", place | whole
    else:
        [part] = item["content"]
        place["content_index"] = 0
        yield "output_item.added", {"item": begun | {"content": []}}
        yield "content_part.added", place | {"part": part | {"text": ""}}
        for fragment in envelope.fragments(part["text"]):
            yield f"{part['type']}.delta", place | {"delta": fragment}
        yield f"{part['type']}.done", place | {"text": part["text"]}
        yield "content_part.done", place | {"part": part}
    yield "output_item.done", {"item": item}


def _turn_of(items: Iterable[Object]) -> Turn:
    turn = Turn()
    for item in items:
        parts = objects_in(item.get("content")) or objects_in(item.get("summary"))
        text = "".join(string(part.get("text")) for part in parts)
        if item.get("type") == "function_call":
            turn.calls.append(_call_in(item))
        elif item.get("type") == "reasoning":
            turn.reasoning += text
        else:
            turn.text += text
    return turn


def _turn_in_deltas(events: list[Object]) -> Turn:
    turn = Turn()
    calls: dict[str, Call] = {}
    for event in events:
        kind = string(event.get("type")).removeprefix("response.")
        index = str(event.get("output_index"))
        item = object_at(event, "item")
        delta = string(event.get("delta"))
        if kind == "output_text.delta":
            turn.text += delta
        elif kind in ("reasoning_text.delta", "reasoning_summary_text.delta"):
            turn.reasoning += delta
        elif item.get("type") == "function_call" and index not in calls:
            calls[index] = _call_in(item)
        elif kind == "function_call_arguments.delta":
            calls.setdefault(index, Call("", "", "")).arguments += delta
        elif index in calls and not calls[index].arguments:  # it had no delta
            calls[index].arguments = string((item or event).get("arguments"))
    turn.calls = list(calls.values())
    return turn


def _call_in(item: Object) -> Call:
    arguments = str(item.get("arguments") or "")
    call_id, name = string(item.get("call_id")), string(item.get("name"))
    return Call(call_id, name, arguments, string(item.get("namespace")))
