"""mitmweb: shows our column and content view, and keeps its flow list within a size."""

from collections import deque

from mitmproxy import contentviews, ctx, http

from ..core.limits import MIB
from . import internals
from .record import KEY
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

    def response(self, flow: http.HTTPFlow) -> None:
        if internals.flow_list() is None or ctx.master.commands.call(
            "readfile.reading"
        ):
            return
        self._kept.append((flow.id, _size(flow)))
        self._bytes += _size(flow)
        limit = ctx.options.stable_tools_web_megabytes * MIB
        while self._bytes > limit and len(self._kept) > 1:
            oldest, size = self._kept.popleft()
            self._bytes -= size
            internals.drop_from_flow_list(oldest)

    error = response


def _size(flow: http.HTTPFlow) -> int:
    bodies = [flow.request.raw_content, *flow.metadata.get(KEY, {}).values()]
    if flow.response:
        bodies.append(flow.response.raw_content)
    return _FLOW_OVERHEAD + sum(len(body) for body in bodies if isinstance(body, bytes))
