"""Finds the failures that providers report with HTTP 200."""

import re
from typing import NamedTuple

from ..jsontext import Object, spell
from .format import ReplyFormat

# Providers make up their own finish reasons, so an unknown one is no failure.
_FAILING_REASON = re.compile(
    "error|fail|abort|cancel|timeout|overload|insufficient", re.IGNORECASE
)
_OUTAGE_STATUS = re.compile(r"5\d\d|408|429")
_REFUSAL_CODE = re.compile(r"400|413|422|invalid.*|bad_?request.*", re.IGNORECASE)
_OUTAGE_WORDS = re.compile(
    r"""overload | rate.?limit | too\ many\ requests | concurren | time.?out
    | timed\ out | unavailable | capacity | busy | internal | server.?error | api_error
    | network | (?:try|retry).{0,10}later""",
    re.IGNORECASE | re.VERBOSE,
)
# Too short and too plain to hold a key or a sentence of the conversation.
_SAFE_CODE = re.compile(r"[A-Za-z_]{1,40}|[0-9]{1,6}")


class ReplyFailure(NamedTuple):
    reason: str = ""  # our own words, which are safe to log
    provider_words: str = ""  # these may quote the conversation
    may_be_refusal: bool = False  # it is an error, and nothing shows an outage


def find_failure(format: ReplyFormat, events: list[Object], start: str) -> ReplyFailure:
    """Judges a reply by the events that end it, and by the `start` of its body."""
    for event in events:
        if error := _error_in(format, event):
            reason = _with_code("the provider sent an error", error)
            words = error.get("message") or error.get("msg") or error
            words = words if isinstance(words, str) else spell(words)
            return ReplyFailure(reason, words, not _is_outage(error, words))

    if ending := format.ending(events):
        if not _FAILING_REASON.search(ending.reason):
            return ReplyFailure()
        reason = _with_code("the provider gave up", {"code": ending.reason})
        return ReplyFailure(reason, ending.reason)

    if not start:
        return ReplyFailure("the reply is empty")
    if start.startswith("<"):
        return ReplyFailure("the reply is a web page", start)
    is_stream = start.startswith(("data:", "event:", "id:", "retry:", ":"))
    if is_stream or (start.startswith("{") and not events):
        return ReplyFailure("the reply is unfinished")
    return ReplyFailure("the reply holds no answer", start)


def _error_in(format: ReplyFormat, event: Object) -> Object:
    if event.get("success") is False:  # Z.ai's gateway, on any wire
        return event
    error = event.get("error") or format.error_within(event)
    if isinstance(error, dict):
        return error
    if error:
        return {"message": error}
    if event.get("type") == "error" or event.get("object") == "error":
        return event
    return {}


def _is_outage(error: Object, words: str) -> bool:
    """In doubt it is not. That costs a miss, where the other mistake stops the work."""
    codes = [str(error.get(key)) for key in ("code", "status", "type")]
    if any(map(_OUTAGE_STATUS.fullmatch, codes)):
        return True
    if any(map(_REFUSAL_CODE.fullmatch, codes)):
        return False
    return any(map(_OUTAGE_WORDS.search, [*codes, words]))


def _with_code(reason: str, error: Object) -> str:
    for key in ("code", "type"):
        code = error.get(key)
        if code and _SAFE_CODE.fullmatch(str(code)):
            return f"{reason} ({code})"
    return reason
