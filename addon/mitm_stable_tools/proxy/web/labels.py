"""A flow's marker and comment, which are what mitmweb's list shows of it."""

import re
from collections.abc import Iterator
from enum import StrEnum

from mitmproxy.flow import Flow

from ...core.printable import printable
from ...explain import words
from ...explain.summary import REPLAYED, Summary
from ...explain.verdict import Cause

_NAMES_SHOWN = 3
_EARLIER_TROUBLE = (":warning:", ":pushpin::warning:")
_LOG_LINE_END = re.compile(r"(cached \S+ of \d+ tokens|no token counts)$")


class Marker(StrEnum):
    PENDING = ":hourglass:"
    TROUBLE = ":red_circle:"
    LOAD = ":pushpin:"
    LOAD_AND_TROUBLE = ":pushpin::red_circle:"
    REPLAYED = ":repeat:"
    COPY = ":clipboard:"
    FINE = ":white_check_mark:"


def label(flow: Flow, summary: Summary, pending: bool = False) -> None:
    replayed = flow.is_replay is not None
    notes = [*_trouble(summary), *_news(summary, replayed), *_routine(summary, pending)]
    flow.comment = printable("; ".join(notes))
    flow.marked = _marker(summary, pending, replayed).value


def label_as_copy(flow: Flow) -> None:
    flow.comment = "a copy, never sent"
    flow.marked = Marker.COPY.value


def has_outdated_label(flow: Flow) -> bool:
    """Recordings 1 and 2 hold the log's line as a comment. A user's own labels stay."""
    is_ours = flow.marked in Marker or flow.marked in _EARLIER_TROUBLE
    return is_ours and bool(_LOG_LINE_END.search(flow.comment))


def renew_marker(flow: Flow, summary: Summary) -> None:
    """Earlier releases marked trouble with a sign that browsers draw faintly."""
    if flow.marked in _EARLIER_TROUBLE and not summary.went_well:
        flow.marked = _marker(summary, False, flow.is_replay is not None).value


def _marker(summary: Summary, pending: bool, replayed: bool) -> Marker:
    is_load = bool(summary.follows_load or summary.announced) and not summary.failed
    if pending:
        return Marker.PENDING
    if not summary.went_well:
        return Marker.LOAD_AND_TROUBLE if is_load and not replayed else Marker.TROUBLE
    if replayed:
        return Marker.REPLAYED
    if is_load:
        return Marker.LOAD
    return Marker.FINE


# The column shows about twenty characters, so the most unusual words come first.


def _trouble(summary: Summary) -> Iterator[str]:
    if summary.failed:
        yield f"failed: {summary.problem or 'no reply came'}"
    elif summary.problem:
        yield summary.problem
    if any(call.unreadable for call in summary.calls):
        yield "unreadable call"
    if any(call.cut_short for call in summary.calls):
        yield "call cut short"
    if summary.gave_way and summary.broke:
        yield summary.verdict.removeprefix(f"{words.BREAK}: ")
    elif summary.gave_way:
        yield f"gave way: {summary.gave_way}"
    elif summary.broke:
        yield summary.verdict
    elif summary.provider_missed:
        yield summary.verdict.replace(words.PROVIDER_MISS, "provider missed")


def _news(summary: Summary, replayed: bool) -> Iterator[str]:
    if replayed:
        yield REPLAYED
    elif summary.announced:
        yield f"loaded {_listed(summary.announced)}"
    elif summary.follows_load:
        yield "loaded tools, with nothing new to announce"
    if summary.removed:
        yield f"removed {_listed(summary.removed)}"
    if summary.held_lines and not replayed:
        yield f"held {words.lines(summary.held_lines)} of the system prompt"
    if repaired := [call.name for call in summary.calls if call.repaired]:
        yield f"repaired a call of {_listed(repaired)}"
    elif unwrapped := [call.name for call in summary.calls if call.unwrapped]:
        yield f"called {_listed(unwrapped)}"


def _routine(summary: Summary, pending: bool) -> Iterator[str]:
    if pending:
        yield "waiting for the reply"
    is_new = summary.finding is not None and summary.finding.cause is Cause.NEW
    if is_new:
        yield summary.verdict
    if (usage := summary.usage) and usage.cached is not None and usage.prompt:
        share = f"{100 * usage.cached // usage.prompt}% cached"
        corrected = " (corrected)" if summary.corrected else ""
        yield f"{share} of {usage.prompt:,} tokens{corrected}"
    is_said = is_new or summary.broke or summary.provider_missed
    if summary.finding and not is_said:
        yield summary.verdict


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    shown = ", ".join(names[:_NAMES_SHOWN])
    if len(names) > _NAMES_SHOWN:
        return f"{shown} and {len(names) - _NAMES_SHOWN} more"
    return shown
