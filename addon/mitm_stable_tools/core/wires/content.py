"""Content, which is a string in one request and a list of parts in the next."""

from itertools import zip_longest

from ..jsontext import EXACT, Object, loads, objects_in, spell, without
from ..request.entry import REMINDER_TAGS, Content, references_in
from .wire import Edit, Note

MARK = "cache_control"


def texts_of(content: Content) -> tuple[str, ...]:
    if isinstance(content, list):
        return tuple(part["text"] for part in content if "text" in part)
    return (content,) if content else ()


def text_of(content: Content) -> str:
    if isinstance(content, list):
        return "".join(texts_of(content))
    return content or ""


def attachments_of(content: Content) -> str:
    if not isinstance(content, list):
        return ""
    return "".join(spell(without(part, MARK)) for part in content if "text" not in part)


def with_texts(content: Content, texts: tuple[str, ...], part_type: str) -> Content:
    """Its text parts get these texts in turn. One that is left empty goes."""
    if not isinstance(content, list):
        return "".join(texts)
    parts: list[Object] = []
    text_parts = [part for part in content if "text" in part]
    for part, text in zip_longest(text_parts, texts):
        if text:
            parts.append({**(part or {"type": part_type}), "text": text})
        elif part and MARK in part and parts:
            parts[-1] = {**parts[-1], MARK: part[MARK]}
    return parts + [part for part in content if "text" not in part]


def surround(content: Content, before: str, after: str, part_type: str) -> Content:
    """Adds to the outer text parts, not beside them, so both forms render alike."""
    if not isinstance(content, list) or not content:
        return before + text_of(content) + after
    parts = list(content)
    if before:
        if "text" not in parts[0]:
            parts.insert(0, {"type": part_type, "text": ""})
        parts[0] = {**parts[0], "text": before + parts[0]["text"]}
    if "text" not in parts[-1]:
        parts.append({"type": part_type, "text": ""})
    parts[-1] = {**parts[-1], "text": parts[-1]["text"] + after}
    return parts


def as_reminder(content: Content, part_type: str) -> Content:
    return surround(content, *REMINDER_TAGS, part_type)


def noted(content: Content, note: Note, part_type: str) -> Content:
    if note.replaces:
        content = note.rest
    separator = "\n\n" if text_of(content) else ""
    return surround(content, "", separator + note.text, part_type)


def joined(content: Content, edit: Edit, part_type: str) -> tuple[Content, object]:
    """With the edit's system entries as reminders, and the cache mark that they had."""
    mark = None
    for raw in edit.joined:
        said = loads(raw).get("content")
        for part in objects_in(said):
            mark = part.get(MARK, mark)
        content = noted(content, Note(0, text_of(said).join(REMINDER_TAGS)), part_type)
    return content, mark


def with_mark(content: Content, mark: object, part_type: str) -> Content:
    if mark is None:
        return content
    if not isinstance(content, list):
        content = [{"type": part_type, "text": content}]
    return [*content[:-1], {**content[-1], MARK: mark}]


def references_spelled(content: Content, edit: Edit, part_type: str) -> Content:
    """Providers refuse a reference to a tool that is not deferred."""
    if not isinstance(content, list) or edit.spell_reference is None:
        return content
    parts = []
    for at, part in enumerate(content):
        for name in references_in([part]):
            # Some providers run parts together, so it gets a line of its own.
            before = "\n" if at else ""
            after = "\n" if at + 1 < len(content) else ""
            text = before + edit.spell_reference(name) + after
            kept = {MARK: part[MARK]} if MARK in part else {}
            part = {"type": part_type, "text": text, **kept}
        parts.append(part)
    return parts


def wrapped(name: str, arguments: str | Object | None) -> str:
    text = spell(arguments) if isinstance(arguments, dict) else arguments or ""
    try:
        EXACT.decode(text)
    except (ValueError, RecursionError):
        text = spell(text) if text.strip() else "{}"
    return f'{{"name":{spell(name)},"arguments":{text}}}'
