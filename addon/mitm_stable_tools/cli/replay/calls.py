"""Checks that today's code gives the client the calls that it got in a recording."""

from collections.abc import Iterator

from ...core.jsontext import dumps, parse_object
from ...core.plan.rewrite import Rewrite
from ...core.reply.repair import unwrap
from ...core.reply.report import CallReport
from ...core.request.tools import WRAPPER
from ...core.wires.content import wrapped
from ...explain.difference import changed_parts
from ...explain.observed import Exchange
from ..rerun import Rerun


def wrong_calls(rerun: Rerun, today: Exchange) -> Iterator[str]:
    if not today.rewrite.wrapped or rerun.recorded.aborted:
        return
    then = {call.id: call for call in rerun.calls_in(rerun.recorded.client_reply)}
    for call in today.summary.calls:
        got = then.get(call.id)
        if call.unreadable:
            written, _ = changed_parts(call.provider_arguments, "")
            yield f"{call.id}: the wrapper call has no single reading: {written}"
        elif call.unwrapped and got and _differs(call, got):
            now, before = _both(call, f"{got.name} {got.arguments}")
            yield (
                f"{call.id}: {call.name} is unwrapped to something other than "
                f"what the client got. Today: {now}; recorded: {before}"
            )
        elif not call.unwrapped and (
            after := _changed_by_wrapping(call, today.rewrite)
        ):
            meant, after = _both(call, after)
            yield (
                f"{call.id}: {call.name} does not survive wrapping. "
                f"Meant: {meant}; the client would get: {after}"
            )


def _both(call: CallReport, other: str) -> tuple[str, str]:
    return changed_parts(f"{call.name} {call.arguments}", other)


def _differs(call: CallReport, got: CallReport) -> bool:
    if got.provider_name == WRAPPER:
        return False
    then = _meaning(got.name, got.arguments)
    return then is not None and then != _meaning(call.name, call.arguments)


def _changed_by_wrapping(call: CallReport, rewrite: Rewrite) -> str:
    """What a direct call would become if the model had to wrap it. Empty if itself."""
    meant = _meaning(call.name, call.arguments)
    if meant is None or call.name in rewrite.forwarded.head.tools.functions:
        return ""
    written = wrapped(call.name, call.arguments)
    reading = unwrap(written, rewrite.sent.head.tools.schemas)
    if reading is None:
        return f"{WRAPPER} {written}"
    if _meaning(reading.name, reading.arguments) == meant:
        return ""
    return f"{reading.name} {reading.arguments}"


def _meaning(name: str, arguments: str) -> tuple[str, bytes] | None:
    parsed = parse_object(arguments)
    return None if parsed is None else (name, dumps(parsed, sort_keys=True))
