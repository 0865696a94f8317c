"""Where today's code forwards or delivers something other than a recording holds."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

from ...core.jsontext import dumps, loads, parse_object
from ...core.limits import Unsupported
from ...core.reply import sse
from ...core.reply.reply import is_document
from ...core.wires import wires_at
from ...explain.difference import Difference
from ..rerun import Rerun
from .fields import differing_fields

_FIELDS_SHOWN = 3  # of a request, and as many of its reply


def differences(rerun: Rerun) -> list[Difference]:
    """Lines with "-" are the recording's, and those with "+" are today's."""
    in_request = islice(_in_request(rerun), _FIELDS_SHOWN)
    return [*in_request, *islice(_in_reply(rerun), _FIELDS_SHOWN)]


def _in_request(rerun: Rerun) -> Iterator[Difference]:
    old, new = rerun.recorded.forwarded, rerun.forwarded
    if old != new:
        yield from differing_fields("request", _document(old), _document(new))


def _in_reply(rerun: Rerun) -> Iterator[Difference]:
    old, new = rerun.recorded.client_reply, rerun.client_reply
    if old == new:
        return
    # A changed call changes many events, and is easier to read whole.
    calls = [_calls(rerun, old), _calls(rerun, new)]
    if dumps(calls[0]) != dumps(calls[1]):
        yield from differing_fields("reply.calls", *calls)
    elif is_document(old) and is_document(new):
        yield from differing_fields("reply", _document(old), _document(new))
    else:
        events = [_events(rerun, old), _events(rerun, new)]
        yield from differing_fields("reply.events", *events)


def _calls(rerun: Rerun, reply: bytes) -> list[dict[str, str]]:
    return [
        {
            "id": call.id,
            "name": call.provider_name,
            "arguments": call.provider_arguments,
        }
        for call in rerun.calls_in(reply)
    ]


def _events(rerun: Rerun, stream: bytes) -> list[Any]:
    """Without keep-alives, since the clock decides when those are sent."""
    keep_alive = wires_at(rerun.recorded.route.path)[0].replies.keep_alive
    silent = ("", sse.data_of(keep_alive))
    events = []
    for event in sse.events_in(stream):
        data = sse.data_of(event)
        if data not in silent:
            events.append(
                {"event": sse.name_of(event), "data": parse_object(data) or data}
            )
    return events


def _document(body: bytes) -> Any:
    try:
        return loads(body)
    except Unsupported:
        return body.decode(errors="replace")
