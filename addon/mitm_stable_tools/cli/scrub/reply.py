"""Scrubs a reply, keeping its events, and the fragments in which each call arrived."""

from collections import defaultdict
from itertools import accumulate, pairwise

from ...core.jsontext import Object, dumps, parse_object
from ...core.reply.assembler import Assembler
from ...core.reply.call import Call
from ...core.reply.either import is_document
from ...core.reply.sse import data_of, events_in
from ...core.reply.whole import calls_in
from .text import Scrubber


def scrub_reply(body: bytes, scrubber: Scrubber) -> bytes:
    if is_document(body):
        text = body.decode(errors="replace")
        document = parse_object(text)
        return scrubber.text(text).encode() if document is None else dumps(scrubber.value(document))
    events = [data_of(event) for event in events_in(body)]
    chunks = [parse_object(data) for data in events]
    scrubbed = [scrubber.value(chunk) for chunk in chunks]
    _recut_calls(chunks, scrubbed, scrubber)
    return b"".join(_event(data, chunk, scrubber) for data, chunk in zip(events, scrubbed, strict=True))


def _event(data: str, chunk: Object | None, scrubber: Scrubber) -> bytes:
    if chunk is not None:
        return b"data: %b\n\n" % dumps(chunk)
    if not data:
        return b": keep-alive\n\n"
    return f"data: {'[DONE]' if data.strip() == '[DONE]' else scrubber.word(data)}\n\n".encode()


def _recut_calls(chunks: list[Object | None], scrubbed: list[Object | None], scrubber: Scrubber) -> None:
    """A fragment means nothing alone, so each call is scrubbed whole and cut again at the same proportions."""
    assemblers: dict[str, Assembler] = defaultdict(lambda: Assembler({name: set() for name in scrubber.names}))
    targets: dict[Call, list[Object]] = defaultdict(list)
    for chunk, clean in zip(chunks, scrubbed, strict=True):
        for (choice, delta), (_, clean_delta) in zip(
            calls_in(chunk or {}, "delta"), calls_in(clean or {}, "delta"), strict=True
        ):
            call, function = assemblers[str(choice.get("index"))].add(delta), delta.get("function")
            if call and isinstance(function, dict):
                if isinstance(name := function.get("name"), str) and any(name in known for known in scrubber.names):
                    clean_delta["function"]["name"] = name
                if function.get("arguments") and isinstance(function["arguments"], str):
                    targets[call].append(clean_delta["function"])
    for call, functions in targets.items():
        if len(functions) != len(call.fragments):
            continue  # some came as objects
        cumulative = call.maybe_cumulative and parse_object("".join(call.fragments)) is None
        lengths = [len(fragment) for fragment in call.fragments]
        ends = lengths if cumulative else list(accumulate(lengths))
        text = scrubber.arguments(call.fragments[-1] if cumulative else "".join(call.fragments))
        cuts = [0, *(end * len(text) // ends[-1] for end in ends)]
        for function, (start, end) in zip(functions, pairwise(cuts), strict=True):
            function["arguments"] = text[0 if cumulative else start : end]
