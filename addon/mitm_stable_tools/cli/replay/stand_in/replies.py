"""A turn as the bytes of a reply on any wire, and back."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Protocol

from ....core.jsontext import Object, dumps, parse_object
from ....core.reply import sse
from ....core.reply.reply import is_document
from . import chat, messages, responses
from .turn import Envelope, Turn


class _Format(Protocol):
    def document(self, turn: Turn, envelope: Envelope) -> Object: ...
    def events(self, turn: Turn, envelope: Envelope) -> Iterator[Object]: ...
    def readings(self, events: list[Object]) -> list[Turn]: ...


_FORMATS: dict[str, _Format] = {
    "chat": chat,
    "messages": messages,
    "responses": responses,
    "lite": responses,
}


def written(wire: str, turn: Turn, envelope: Envelope, streams: bool) -> list[bytes]:
    """The events of a stream, or else one document."""
    if not streams:
        return [dumps(_FORMATS[wire].document(turn, envelope))]
    events = _FORMATS[wire].events(turn, envelope)
    if wire == "chat":
        return [*map(sse.encode, events), b"data: [DONE]\n\n"]
    return [sse.encode(event, event["type"]) for event in events]


def readings(wire: str, reply: bytes) -> list[Turn]:
    """Each turn that a client could take from it. There is at least one.

    The proxy's reader forgives a provider's quirks, so it would hide a translator's.
    """
    return _FORMATS[wire].readings(events_of(reply))


def events_of(reply: bytes) -> list[Object]:
    """A document is one event. Clients read nothing after Chat's last."""
    if is_document(reply):
        return [parse_object(reply.decode("utf-8-sig", "replace")) or {}]
    events = map(sse.parsed, sse.events_in(reply))
    return list(takewhile(lambda event: event != sse.DONE, events))
