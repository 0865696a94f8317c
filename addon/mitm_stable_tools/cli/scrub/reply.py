"""Scrubs a reply, keeping its events, and the fragments in which each call arrived."""

from itertools import accumulate, pairwise

from ...core.jsontext import Object, dumps, parse_object
from ...core.reply import sse
from ...core.reply.reply import is_document
from .text import Clean, Scrubber
from .wires.shape import Piece, StreamedCall


def scrub_reply(body: bytes, scrubber: Scrubber) -> bytes:
    if is_document(body):
        text = body.decode(errors="replace")
        document = parse_object(text)
        if document is None:
            return scrubber.text(text).encode()
        return dumps(scrubber.value(document))
    events = sse.events_in(body)
    parsed = [parse_object(sse.data_of(event)) for event in events]
    readable = list(filter(None, parsed))
    for call in list(scrubber.shape.calls(readable, set(scrubber.names))):
        _recut_declared_name(call, scrubber)
        _recut_arguments(call, scrubber)
    pairs = zip(events, parsed, strict=True)
    return b"".join(_event(raw, event, scrubber) for raw, event in pairs)


def _event(raw: bytes, event: Object | None, scrubber: Scrubber) -> bytes:
    if event is not None:
        return sse.encode(
            scrubber.value(event), scrubber.word(sse.name_of(raw)).strip()
        )
    data = sse.data_of(raw).strip()
    if not data:
        return sse.KEEP_ALIVE
    if data != "[DONE]":
        data = scrubber.word(data)
    return f"data: {data}\n\n".encode()


def _texts(pieces: list[Piece]) -> list[Piece]:
    return [
        (holder, key)
        for holder, key in pieces
        if holder.get(key) and isinstance(holder[key], str)
    ]


def _recut_declared_name(call: StreamedCall, scrubber: Scrubber) -> None:
    """A provider may send a name in pieces, or repeat it in each event."""
    if call.name not in scrubber.names:
        return
    shown = scrubber.word(call.name)
    start = 0
    for holder, key in _texts(call.name_pieces):
        piece = holder[key]
        if not call.name.startswith(piece, start):
            start = 0
        if call.name.startswith(piece, start):
            end = start + len(piece)
            first, last = (at * len(shown) // len(call.name) for at in (start, end))
            holder[key] = Clean(shown[first:last])
            start = end


def _recut_arguments(call: StreamedCall, scrubber: Scrubber) -> None:
    """A fragment means nothing alone, so the whole is scrubbed, then cut alike."""
    pieces = _texts(call.argument_pieces)
    fragments = [holder[key] for holder, key in pieces]
    if not fragments:
        return
    if call.cumulative:
        ends = list(map(len, fragments))
        text = scrubber.arguments(fragments[-1])
    else:
        ends = list(accumulate(map(len, fragments)))
        text = scrubber.arguments("".join(fragments))
    cuts = [0, *(end * len(text) // ends[-1] for end in ends)]
    for (holder, key), (start, end) in zip(pieces, pairwise(cuts), strict=True):
        holder[key] = Clean(text[:end] if call.cumulative else text[start:end])
