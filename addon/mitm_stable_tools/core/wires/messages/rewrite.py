from ...jsontext import Object, objects_in, without
from ...request.conversation import Conversation, Member
from ...request.entry import Content
from ...request.tools import WRAPPER
from ..content import (
    MARK,
    as_reminder,
    joined,
    noted,
    references_spelled,
    text_of,
    with_texts,
)
from ..wire import Edit, Edits, Note

_TEXT = "text"


def edited(raw: Object, edit: Edit) -> Object:
    content = references_spelled(raw["content"], edit, _TEXT)
    if edit.demote:
        return {**raw, "role": "user", "content": as_reminder(content, _TEXT)}
    if edit.system is not None:
        return {**raw, "content": with_texts(content, edit.system, _TEXT)}

    blocks = [dict(block) for block in objects_in(content)]
    for call in _of_type(blocks, "tool_use"):
        if call["name"] in edit.wrap:
            call["input"] = {"name": call["name"], "arguments": call.get("input", {})}
            call["name"] = WRAPPER
    results = _of_type(blocks, "tool_result")
    for note in edit.notes:
        _note(results[note.slot], note)
    for result in results:
        if "content" in result:
            result["content"] = references_spelled(result["content"], edit, _TEXT)
    if edit.joined:
        last = results[-1]
        last["content"], mark = joined(last.get("content"), edit, _TEXT)
        if mark:
            last[MARK] = mark
    return {**raw, "content": blocks}


def _of_type(content: Content, kind: str) -> list[Object]:
    return [block for block in objects_in(content) if block["type"] == kind]


def _note(result: Object, note: Note) -> None:
    before = result.get("content")
    after = noted(before, note, _TEXT)
    if note.replaces and isinstance(before, list):
        # A mark on a part that goes moves out to the result.
        for part in before:
            if MARK in part:
                result[MARK] = part[MARK]
        if isinstance(after, list):
            after = [without(part, MARK) for part in after]
            # claude-code-router would pass a list on as JSON text.
            if all("text" in part for part in after):
                after = text_of(after)
    result["content"] = after


def set_system_member(
    conversation: Conversation, texts: tuple[str, ...], edits: Edits
) -> None:
    system = with_texts(conversation.body.get("system"), texts, _TEXT)
    edits.members["system"] = Member.of(system)


def set_user_id(conversation: Conversation, user_id: str, edits: Edits) -> None:
    metadata = {**conversation.body.get("metadata"), "user_id": user_id}
    edits.members["metadata"] = Member.of(metadata)


def with_marks_of(sent: list[Object], catalog: list[Object]) -> list[Object] | None:
    """The catalog with as many marks as the client's tools. None if it has them."""
    marks = {tool.get("name"): tool[MARK] for tool in sent if MARK in tool}
    if list(marks.values()) == [tool[MARK] for tool in catalog if MARK in tool]:
        return None
    tools = [without(tool, MARK) for tool in catalog]
    by_name = {tool.get("name"): tool for tool in tools}
    for name, mark in marks.items():
        by_name.get(name, tools[-1])[MARK] = mark
    return tools
