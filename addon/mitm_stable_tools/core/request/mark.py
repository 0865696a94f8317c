"""An entry in a few numbers, by which two requests can be compared without any text."""

import re
import struct
from typing import NamedTuple
from zlib import crc32

import orjson

from ..jsontext import dumps, utf8
from .entry import Call, Entry

_REMINDER = re.compile(r"<system-reminder>.*?(?:</system-reminder>|\Z)", re.DOTALL)
_ATTACHMENT_TOKENS = 1000  # an image costs by its pixels, not by its bytes


class Mark(NamedTuple):
    """What `explain` keeps of an entry. The hashes are the same in every process."""

    thread: int  # of its identity, with its call ids
    content: int  # of what the model sees, without reasoning and call ids
    trimmed: int  # the same, without white space at either end
    gist: int  # and without reminders or the order of keys; 0 if that leaves nothing
    reasoning: int  # 0 for none
    tokens: int  # a rough count
    role: int


MARK = struct.Struct("<7I")


def column(marks: bytes, field: str) -> memoryview:
    """That field of each mark."""
    return memoryview(marks).cast("I")[Mark._fields.index(field) :: len(Mark._fields)]


def mark_of(entry: Entry, turn: bytes) -> bytes:
    text = "".join([*entry.texts, *[result.text for result in entry.results]])
    said = utf8(text)
    attachments = utf8(entry.attachments)
    reasoning = utf8(entry.reasoning)
    calls, sorted_calls = spell_calls(entry.calls)

    start = crc32(attachments, entry.role)
    text_hash = crc32(said, start)
    content = crc32(calls, text_hash)
    if text[:1].isspace() or text[-1:].isspace():
        text_hash = crc32(utf8(text.strip()), start)
    trimmed = crc32(calls, text_hash)
    if "<system-reminder>" in text:
        rest = utf8(_REMINDER.sub("", text).strip())
        text_hash = crc32(rest, start) if rest else 0
    gist = crc32(sorted_calls, text_hash)

    tokens = rough_tokens(said) + (len(calls) + len(reasoning)) // 4 + 4
    tokens += min(len(attachments) // 4, _ATTACHMENT_TOKENS)
    thread = crc32(utf8(entry.identity[1]), crc32(turn))
    hashes = (thread, content, trimmed, gist, crc32(reasoning))
    return MARK.pack(*hashes, tokens, entry.role)


def rough_tokens(text: bytes) -> int:
    """Four bytes a token, and more for numerals."""
    digits = len(text) - len(text.translate(None, b"0123456789"))
    return int(0.25 * len(text) + 0.44 * digits)


def spell_calls(calls: tuple[Call, ...]) -> tuple[bytes, bytes]:
    """Providers parse arguments, so they see the keys' order but not the spacing."""
    if not calls:
        return b"", b""
    parsed = []
    for _, name, arguments in calls:
        try:
            value = orjson.loads(arguments) if isinstance(arguments, str) else arguments
        except orjson.JSONDecodeError:
            value = arguments
        parsed.append((name, value))
    return dumps(parsed), dumps(parsed, sort_keys=True)
