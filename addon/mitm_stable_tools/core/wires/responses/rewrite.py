from ...jsontext import Object
from ...request.conversation import Conversation, Member
from ...request.tools import WRAPPER
from ..content import (
    as_reminder,
    joined,
    noted,
    references_spelled,
    with_texts,
    wrapped,
)
from ..wire import Edit, Edits

_TEXT = "input_text"


def edited(raw: Object, edit: Edit) -> Object:
    item = dict(raw)
    if edit.wrap:
        item["name"] = WRAPPER
        item["arguments"] = wrapped(raw.get("name", ""), raw.get("arguments"))
        item.pop("namespace", None)
    if edit.spell_reference:
        item["output"] = references_spelled(item["output"], edit, _TEXT)
    if edit.system is not None:
        item["content"] = with_texts(item.get("content"), edit.system, _TEXT)
    if edit.demote:
        item["role"] = "user"
        item["content"] = as_reminder(item.get("content"), _TEXT)
    for note in edit.notes:
        item["output"] = noted(item["output"], note, _TEXT)
    if edit.joined:
        item["output"], _ = joined(item["output"], edit, _TEXT)
    return item


def set_system_member(
    conversation: Conversation, texts: tuple[str, ...], edits: Edits
) -> None:
    edits.members["instructions"] = Member.of("".join(texts))


def set_user_id(conversation: Conversation, user_id: str, edits: Edits) -> None:
    edits.members["user"] = Member.of(user_id)


def text_entry(role: str, text: str) -> Object:
    content = [{"type": _TEXT, "text": text}]
    return {"type": "message", "role": role, "content": content}
