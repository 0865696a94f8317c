"""Stars out keys in a body, also where a stream spreads one over many events."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.jsontext import Object, parse_object
from ...core.reply import sse

_EVENTS = re.compile(rb"\A(?:\xef\xbb\xbf)?\s*(?:data|event|id|retry)?:")
_TELLING_START = 12  # characters; a reply may end before the key does


class _Piece(NamedTuple):
    event: int
    holder: Object
    key: str


def masked(body: bytes, secrets: list[bytes]) -> bytes:
    for secret in secrets:
        body = body.replace(secret, b"*" * len(secret))
    if secrets and _EVENTS.match(body):
        return _masked_stream(body, [secret.decode("latin-1") for secret in secrets])
    return body


def _masked_stream(body: bytes, secrets: list[str]) -> bytes:
    """Joins the strings that stand in one place in each event, as a client does."""
    events = sse.events_in(body)
    parsed = [parse_object(sse.data_of(event)) or {} for event in events]
    texts: dict[tuple[object, ...], list[_Piece]] = defaultdict(list)
    for number, event in enumerate(parsed):
        for place, holder, key in _strings(event, ()):
            texts[place].append(_Piece(number, holder, key))

    changed = set()
    for pieces in texts.values():
        text = "".join(piece.holder[piece.key] for piece in pieces)
        clean = _starred(text, secrets)
        if clean == text:
            continue
        start = 0
        for number, holder, key in pieces:
            end = start + len(holder[key])
            if holder[key] != clean[start:end]:
                holder[key] = clean[start:end]
                changed.add(number)
            start = end
    for number in changed:
        events[number] = sse.encode(parsed[number], sse.name_of(events[number]))
    return b"".join(events)


def _strings(
    value: Any, place: tuple[object, ...]
) -> Iterator[tuple[tuple[object, ...], Object, str]]:
    if isinstance(value, list):
        for item in value:
            yield from _strings(item, place)
    elif isinstance(value, dict):
        # Parallel calls take turns, and only an index keeps their texts apart.
        place += tuple(str(value[key]) for key in value if key.endswith("index"))
        for key, item in value.items():
            if isinstance(item, str):
                yield (*place, key), value, key
            else:
                yield from _strings(item, (*place, key))


def _starred(text: str, secrets: list[str]) -> str:
    for secret in secrets:
        opening = secret[:_TELLING_START]
        at = text.find(opening)
        while at >= 0:
            length = len(secret)
            while not text.startswith(secret[:length], at):
                length -= 1
            text = text[:at] + "*" * length + text[at + length :]
            at = text.find(opening, at + length)
    return text
