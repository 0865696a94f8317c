"""mitmweb: shows our comment column and content view, and keeps its flow list within a size."""

from collections import deque

from mitmproxy import contentviews, ctx, http

from .record import KEY
from .view import StableToolsView

_FLOW_OVERHEAD = 32 * 1024  # connections, certificates and headers


class Web:
    name = "stable_tools_web"

    def __init__(self) -> None:
        self._kept: deque[tuple[str, int]] = deque()
        self._bytes = 0

    def running(self) -> None:
        contentviews.add(StableToolsView())
        if "web_columns" in ctx.options and not ctx.options.has_changed("web_columns"):
            ctx.options.update(web_columns=["icon", "path", "status", "time", "comment"])

    def response(self, flow: http.HTTPFlow) -> None:
        view = ctx.master.addons.get("view")
        if view is None or ctx.master.commands.call("readfile.reading"):
            return
        bodies = [
            flow.request.raw_content,
            flow.response and flow.response.raw_content,
            *flow.metadata.get(KEY, {}).values(),
        ]
        size = _FLOW_OVERHEAD + sum(len(body) for body in bodies if isinstance(body, bytes))
        self._kept.append((flow.id, size))
        self._bytes += size
        while self._bytes > ctx.options.stable_tools_web_megabytes * 2**20 and len(self._kept) > 1:
            oldest, size = self._kept.popleft()
            self._bytes -= size
            if old := view.get_by_id(oldest):
                old.live = False  # else removing it would kill it, and it may still be on its way out
                view.remove([old])

    error = response
