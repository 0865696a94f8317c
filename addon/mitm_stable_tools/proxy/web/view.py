"""The content view: what we did to a flow, and what the provider's cache made of it.

All text comes from the flows in mitmweb's list, at the moment when it is asked for.
"""

import textwrap
from collections.abc import Iterator
from contextlib import suppress
from itertools import takewhile

from mitmproxy import contentviews, http

from ...core.jsontext import dumps, parse_object
from ...core.limits import RECORDED_REPLY_BYTES, REQUEST_BYTES, Unsupported
from ...core.printable import printable
from ...core.reply.format import Unwrapping
from ...core.reply.reply import Reply
from ...core.reply.report import CallReport
from ...core.request.conversation import Conversation
from ...core.request.tools import WRAPPER
from ...core.session import read_alone, resend
from ...core.wires import WIRES
from ...explain import difference, words
from ...explain.summary import Summary
from ...explain.verdict import Cause
from .. import internals
from ..compression import inflated
from ..recording.record import KEY, Record, record_of
from .labels import Marker

_EXCERPT = 1200
# Characters in half of a window of 1280 pixels. mitmweb does not wrap by itself.
_WIDTH = 72
_WIDTH_IN_CHINESE = 44
_LABEL_WIDTH = 14


class StableToolsView(contentviews.Contentview):
    @property
    def name(self) -> str:
        return "Stable Tools"

    def render_priority(self, data: bytes, metadata: contentviews.Metadata) -> float:
        return 2 if metadata.flow and KEY in metadata.flow.metadata else -1

    def prettify(self, data: bytes, metadata: contentviews.Metadata) -> str:
        flow = metadata.flow
        if not isinstance(flow, http.HTTPFlow) or KEY not in flow.metadata:
            return "stable-tools did not handle this flow."
        of_request = not isinstance(metadata.http_message, http.Response)
        sections = []
        try:
            for section in _sections(flow, of_request):
                sections.append("\n".join(map(_wrapped, section)))
        except Unsupported as refusal:
            sections.append(_wrapped(f"The rest cannot be shown: {refusal}."))
        return "\n\n".join(filter(None, sections))


def _sections(flow: http.HTTPFlow, of_request: bool) -> Iterator[Iterator[str]]:
    record = record_of(flow)
    assert record is not None
    yield _overview(flow, record.summary)
    yield _failure(flow, record)
    if of_request:
        yield _break(flow, record.summary)
    yield from map(_call, record.summary.calls)
    yield _wrong_calls(flow, record)
    if of_request:
        yield _our_changes(flow, record)
        yield _users_edit(flow)


def _overview(flow: http.HTTPFlow, summary: Summary) -> Iterator[str]:
    if flow.marked == Marker.COPY:
        yield "This copy was never sent. What follows is of its original."
    verdict = summary.verdict
    if flow.marked == Marker.PENDING:
        # The page asks for a view again only when the body that it shows has changed.
        verdict = "waiting for the reply. To refresh, switch to another tab and back."
    gave_way = ""
    if summary.gave_way and not summary.broke:  # else the verdict says it
        gave_way = _giving_way(summary.gave_way)
    held = summary.held_lines
    rows = {
        "Failed" if summary.failed else "Problem": summary.problem,
        "Gave way": gave_way,
        "Cache": verdict,
        "Provider": _counted(summary),
        "Loaded": ", ".join(summary.announced),
        "Removed": ", ".join(summary.removed),
        "Held": f"{words.lines(held)} of the system prompt" if held else "",
        "Applied": ", ".join(map(_feature, summary.acted)),
        "Model": summary.model,
        "Conversation": summary.conversation,
    }
    for name, text in rows.items():
        for line in textwrap.wrap(printable(text), _width(text) - _LABEL_WIDTH):
            yield name.ljust(_LABEL_WIDTH) + line
            name = ""


def _feature(name: str) -> str:
    return "a fixed list of tools" if name == "tools" else f"stable_tools_{name}"


def _giving_way(failure: str) -> str:
    return (
        f"{failure}. This conversation now declares its tools natively, not behind "
        f"{WRAPPER}, and each load costs a miss."
    )


def _counted(summary: Summary) -> str:
    usage = summary.usage
    if usage is None:
        return ""
    if usage.cached is None:
        return f"counted {usage.prompt:,} prompt tokens, but not how many were cached"
    counted = f"counted {usage.cached:,} of {usage.prompt:,} prompt tokens as cached"
    return f"{counted} (as corrected by us)" if summary.corrected else counted


def _failure(flow: http.HTTPFlow, record: Record) -> Iterator[str]:
    if not flow.response or not record.summary.problem:
        return
    body = record.provider_reply or inflated(flow.response, RECORDED_REPLY_BYTES)
    reply = Reply(WIRES[record.summary.wire].replies, None)
    reply.read(body)
    said = reply.provider_words()
    if not said and flow.response.status_code >= 300:
        said = body.decode(errors="replace")
    if said:
        yield "The provider said"
        yield from (f"  {line}" for line in _cut(said).splitlines())


def _break(flow: http.HTTPFlow, summary: Summary) -> Iterator[str]:
    if not summary.broke or flow.marked == Marker.COPY:
        return
    previous = _previous(flow, summary)
    if previous is None:
        yield "The request before this one is not in the list to compare with."
        return
    noun = WIRES[summary.wire].noun
    found = difference.since_previous(_forwarded(previous), _forwarded(flow), noun)
    if not found:
        yield "This request only appended to the one before it, so no line differs."
        return
    yield "What broke the cache: the request before (-) and this one (+)"
    yield from difference.as_lines(found)


def _previous(flow: http.HTTPFlow, summary: Summary) -> http.HTTPFlow | None:
    """The flow that the verdict was reached against: after a rewind, an old one."""
    earlier = list(takewhile(lambda each: each is not flow, internals.listed_flows()))
    wanted = (summary.conversation, summary.previous_history)
    finding = summary.finding
    has_new_key = finding and Cause.API_KEY in (finding.cause, *finding.also)
    for other in reversed(earlier):
        with suppress(Unsupported):
            record = record_of(other)
            if record is None or record.summary.failed or other.marked == Marker.COPY:
                continue
            then = record.summary
            is_same_user = has_new_key or then.account == summary.account
            if is_same_user and (then.conversation, then.history) == wanted:
                return other
    return None


def _forwarded(flow: http.HTTPFlow) -> Conversation:
    return _read(_before_edits(flow))


def _read(request: http.Request) -> Conversation:
    return read_alone(inflated(request, REQUEST_BYTES), request.path)[1]


def _before_edits(flow: http.HTTPFlow) -> http.Request:
    """mitmweb backs a flow up before the user's first edit."""
    backup = flow.get_state()["backup"]
    if not backup:
        return flow.request
    then = backup["metadata"].get(KEY, {}).get("client_request")
    if then != flow.metadata[KEY]["client_request"]:  # we have rewritten it since
        return flow.request
    request: http.Request = http.Request.from_state(backup["request"])
    return request


def _users_edit(flow: http.HTTPFlow) -> Iterator[str]:
    before = _before_edits(flow)
    if before.raw_content == flow.request.raw_content:
        return
    wire, forwarded = read_alone(inflated(before, REQUEST_BYTES), before.path)
    yield "Your edit: the request as we forwarded it (-) and as it is now (+)"
    found = difference.every_change(forwarded, _read(flow.request), wire.noun)
    yield from difference.as_lines(found)


def _call(call: CallReport) -> Iterator[str]:
    notes = {
        " (unreadable, so it went on unchanged)": call.unreadable,
        " (repaired)": call.repaired,
        " (cut short)": call.cut_short,
    }
    yield f"Call {call.id}" + "".join(note for note in notes if notes[note])
    yield f"  from the provider  {call.provider_name} {_cut(call.provider_arguments)}"
    yield f"  to the client      {call.name} {_cut(call.arguments)}"


def _wrong_calls(flow: http.HTTPFlow, record: Record) -> Iterator[str]:
    """Those that the client got otherwise than today's code unwraps them."""
    if not (flow.response and record.client_request and record.provider_reply):
        return
    if record.summary.problem:
        return
    today = resend(flow.request.path, record.client_request).reply
    today.read(record.provider_reply)
    received = Reply(today.format, Unwrapping({}, {}))
    received.read(inflated(flow.response, RECORDED_REPLY_BYTES))
    got = {call.id: _meaning(call) for call in received.calls()}
    for call in today.calls():
        meant = _meaning(call)
        if call.unwrapped and got.get(call.id, meant) != meant:
            old, new = difference.changed_parts(got[call.id], meant, _EXCERPT)
            yield f"Wrong call {call.id}"
            yield f"  the client got     {old}"
            yield f"  today's code gives {new}"


def _meaning(call: CallReport) -> str:
    arguments = parse_object(call.arguments)
    if arguments is None:
        return f"{call.name} {call.arguments}"
    return f"{call.name} {dumps(arguments, sort_keys=True).decode()}"


def _our_changes(flow: http.HTTPFlow, record: Record) -> Iterator[str]:
    if record.client_request is None:
        yield "The request was forwarded as it came."
        return
    wire, sent = read_alone(record.client_request, flow.request.path)
    yield "What we changed: the client's request (-) and the forwarded one (+)"
    found = difference.every_change(sent, _forwarded(flow), wire.noun)
    yield from difference.as_lines(found)


def _cut(text: str) -> str:
    """It keeps the end too, since that is where a broken call shows."""
    if len(text) <= _EXCERPT:
        return text
    half = _EXCERPT // 2
    return f"{text[:half]} ... ({len(text):,} characters in all) ... {text[-half:]}"


def _wrapped(line: str) -> str:
    return textwrap.fill(printable(line), _width(line), subsequent_indent=" " * 4)


def _width(text: str) -> int:
    return _WIDTH if text.isascii() else _WIDTH_IN_CHINESE
