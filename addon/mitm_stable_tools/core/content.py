"""A message's content, which translators send as a string in one request and as parts in the next."""

from .jsontext import Object

type Content = str | list[Object] | None


def text_of(content: Content) -> str:
    if isinstance(content, list):
        return "".join([part.get("text", "") for part in content])
    return content or ""


def content_of(entry: Object) -> Content:
    """Of a message, or of a Responses output item."""
    content: Content = entry.get("content" if "role" in entry else "output")
    return content


def surround(content: Content, before: str, after: str, part_type: str = "text") -> str | list[Object]:
    """Adds to the outer text parts, not beside them, so that both forms of a message render alike."""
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


def append(content: Content, note: str, part_type: str = "text") -> str | list[Object]:
    return surround(content, "", f"\n\n{note}" if text_of(content) else note, part_type)
