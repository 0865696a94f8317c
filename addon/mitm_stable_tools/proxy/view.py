"""The content view: what we did to a flow, and what the provider's cache made of it."""

import textwrap
from collections.abc import Iterator
from difflib import SequenceMatcher

from mitmproxy import contentviews, http

from ..core.content import content_of, text_of
from ..core.jsontext import Object, loads
from ..core.printable import printable
from ..core.shapes import HISTORY
from .record import KEY, Record, Summary, record_of

_EXCERPT = 1200
_WIDTH = 100


class StableToolsView(contentviews.Contentview):
    @property
    def name(self) -> str:
        return "Stable Tools"

    def render_priority(self, data: bytes, metadata: contentviews.Metadata) -> float:
        return 2 if metadata.flow and KEY in metadata.flow.metadata else -1

    def prettify(self, data: bytes, metadata: contentviews.Metadata) -> str:
        flow = metadata.flow
        if not isinstance(flow, http.HTTPFlow) or not (record := record_of(flow)):
            return "stable-tools did not handle this flow."
        lines = [*_overview(record.summary), *_changes(record, flow.request.content or b"")]
        return "\n".join(textwrap.fill(printable(line), _WIDTH, subsequent_indent=" " * 6) for line in lines)


def _overview(summary: Summary) -> Iterator[str]:
    yield f"Model      {summary.model}"
    yield f"Cache      {summary.verdict or 'waiting for the reply'}"
    if usage := summary.usage:
        cached = "an unknown number" if usage.cached is None else f"{usage.cached:,}"
        yield f"Provider   counted {cached} of {usage.prompt:,} prompt tokens as cached"
    yield f"Announced  {', '.join(summary.announced) or 'nothing new'}"
    if summary.problem:
        yield f"Problem    {summary.problem}"
    for call in summary.calls:
        yield from ("", f"Call {call.id}{' (unreadable)' * call.unreadable}")
        yield f"  from the provider  {call.provider_name} {_cut(call.provider_arguments)}"
        yield f"  to the client      {call.name} {_cut(call.arguments)}"


def _changes(record: Record, forwarded_body: bytes) -> Iterator[str]:
    yield ""
    if record.client_request is None:
        yield "The request was forwarded as it came."
        return
    yield "The client's request (-) and the forwarded one (+)"
    key = HISTORY[record.summary.wire]
    sent, forwarded = loads(record.client_request), loads(forwarded_body)
    if key == "messages":
        before, after = _tool_names(sent), _tool_names(forwarded)
        yield "tools"
        yield f"  - {', '.join(name for name in before if name not in after) or '(none)'}"
        yield f"  + {', '.join(name for name in after if name not in before) or '(none)'}"
    old, new = ([_spelled(entry) for entry in request[key]] for request in (sent, forwarded))
    for change, start, end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
        if change == "equal":
            continue
        if end - start == new_end - new_start:
            pairs = list(zip(old[start:end], new[new_start:new_end], strict=True))
        else:
            pairs = [("\n".join(old[start:end]), "\n".join(new[new_start:new_end]))]
        for offset, (was, now) in enumerate(pairs):
            if was != now:
                yield f"{'message' if key == 'messages' else 'item'} {start + offset + 1}"
                yield from _difference(was, now)


def _tool_names(request: Object) -> list[str]:
    return [tool["function"]["name"] for tool in request["tools"] if "function" in tool]


def _spelled(entry: Object) -> str:
    calls = [
        f"{call['function']['name']} {call['function'].get('arguments')}" for call in entry.get("tool_calls") or ()
    ]
    tools = [str(tool.get("name")) for tool in entry["tools"]] if entry.get("type") == "additional_tools" else []
    text = text_of(content_of(entry))
    return "\n".join(filter(None, [f"[{entry.get('type') or entry.get('role')}]", text, *calls, ", ".join(tools)]))


def _difference(was: str, now: str) -> Iterator[str]:
    old, new = was.split("\n"), now.split("\n")
    in_old, in_new = set(old), set(new)
    yield f"    {old[0]}" if old[0] == new[0] else f"    {old[0]} becomes {new[0]}"
    yield from (f"  - {_cut(line)}" for line in old[1:] if line not in in_new)
    yield from (f"  + {_cut(line)}" for line in new[1:] if line not in in_old and line)


def _cut(text: str) -> str:
    return text if len(text) <= _EXCERPT else f"{text[:_EXCERPT]}... ({len(text):,} characters)"
