"""mitmweb: adds our view, and keeps its flow list truly labelled and within a size."""

from collections import deque
from collections.abc import Sequence
from contextlib import suppress

from mitmproxy import contentviews, ctx, http
from mitmproxy.flow import Flow
from mitmproxy.utils.emoji import emoji

from ...core.limits import MIB, Unsupported
from .. import internals
from ..recording.record import KEY, Record, record_of
from .labels import Marker, has_outdated_label, label, label_as_copy, renew_marker
from .view import StableToolsView

_FLOW_OVERHEAD = 32 * 1024  # connections, certificates and headers
_COLUMNS = ["icon", "path", "status", "time", "comment"]


class Web:
    name = "stable_tools_web"

    def __init__(self) -> None:
        self._kept: deque[tuple[str, int]] = deque()
        self._bytes = 0

    def running(self) -> None:
        contentviews.add(StableToolsView())
        if "web_columns" in ctx.options and not internals.was_set("web_columns"):
            ctx.options.update(web_columns=_COLUMNS)
        # A flow has only one marker, so this pair needs a name of its own.
        emoji[Marker.LOAD_AND_TROUBLE] = emoji[Marker.LOAD] + emoji[Marker.TROUBLE]
        internals.when_listed(self._listed)

    def update(self, flows: Sequence[Flow]) -> None:
        """A flow that waits to be replayed loses what belonged to its old reply."""
        for flow in flows:
            if _awaits_replay(flow) and (record := _readable_record(flow)):
                again = Record(record.summary.resent(), record.client_request)
                again.attach(flow, pending=True)

    def response(self, flow: http.HTTPFlow) -> None:
        if internals.flow_list() is None:
            return
        if flow.live and flow.is_replay and flow.marked == Marker.PENDING:
            flow.marked = ""  # our hooks passed it by, so none will label it
            flow.comment = "replayed untouched"
        if not ctx.master.commands.call("readfile.reading"):
            self._keep(flow)

    error = response

    def _listed(self, flow: Flow) -> None:
        if flow.live or not isinstance(flow, http.HTTPFlow):
            return
        record = _readable_record(flow)
        if record is None:
            return
        if any(_is_copy(flow, other) for other in internals.listed_flows()):
            label_as_copy(flow)
        elif has_outdated_label(flow):
            label(flow, record.summary, pending=flow.marked == Marker.PENDING)
        renew_marker(flow, record.summary)
        internals.flow_list().update([flow])

    def _keep(self, flow: http.HTTPFlow) -> None:
        self._kept.append((flow.id, _size(flow)))
        self._bytes += _size(flow)
        limit = ctx.options.stable_tools_web_megabytes * MIB
        while self._bytes > limit and len(self._kept) > 1:
            oldest, size = self._kept.popleft()
            self._bytes -= size
            internals.drop_from_flow_list(oldest)


def _readable_record(flow: Flow) -> Record | None:
    with suppress(Unsupported):  # the view says why
        return record_of(flow)
    return None


def _awaits_replay(flow: Flow) -> bool:
    if not isinstance(flow, http.HTTPFlow) or flow.is_replay != "request":
        return False
    return flow.response is None and flow.error is None


def _is_copy(flow: http.HTTPFlow, other: http.HTTPFlow) -> bool:
    """Sending a copy would have given it a time of its own."""
    return (
        other.request.timestamp_start == flow.request.timestamp_start
        and other is not flow
        and other.request.raw_content == flow.request.raw_content
    )


def _size(flow: http.HTTPFlow) -> int:
    bodies = [flow.request.raw_content, *flow.metadata.get(KEY, {}).values()]
    if flow.response:
        bodies.append(flow.response.raw_content)
    return _FLOW_OVERHEAD + sum(len(body) for body in bodies if isinstance(body, bytes))
