"""A mitmproxy addon that, at SIGTERM, takes no new request and lets open ones end."""

import asyncio
import signal
import time
from contextlib import suppress
from weakref import WeakSet

from mitmproxy import connection, ctx, http

from ...proxy import internals
from ...proxy.log import logger

_POLL_SECONDS = 0.05
_QUIET_TUNNEL_SECONDS = 5


class Draining:
    name = "stable_tools_draining"

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._flows: WeakSet[http.HTTPFlow] = WeakSet()
        self._unread_tunnels: WeakSet[connection.Client] = WeakSet()
        self._task: asyncio.Task[None] | None = None

    @property
    def has_begun(self) -> bool:
        return self._task is not None

    def running(self) -> None:
        with suppress(NotImplementedError):  # Windows, where nothing sends SIGTERM
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._stop)

    def http_connect(self, flow: http.HTTPFlow) -> None:
        self._unread_tunnels.add(flow.client_conn)
        self._refuse_if_stopping(flow)

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        self._unread_tunnels.discard(flow.client_conn)
        self._flows.add(flow)
        self._refuse_if_stopping(flow)

    def _refuse_if_stopping(self, flow: http.HTTPFlow) -> None:
        """A client may have kept its connection. Agents retry a 503."""
        if self.has_begun:
            headers = {"retry-after": "1"}
            if not flow.request.is_http2:
                headers["connection"] = "close"
            flow.request.stream = False
            flow.response = http.Response.make(503, "The proxy is stopping.\n", headers)

    def _stop(self) -> None:
        if self.has_begun:
            ctx.master.shutdown()
        else:
            self._task = asyncio.create_task(self._drain())

    async def _drain(self) -> None:
        deadline = time.monotonic() + self._seconds
        await internals.stop_listening()
        if self._is_busy():
            logger.info(
                f"stopping: open replies have {self._seconds} s to finish. "
                "Another SIGTERM stops at once"
            )
        while self._is_busy() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
        ctx.master.shutdown()

    def _is_busy(self) -> bool:
        if any(map(_is_open, self._flows)) or internals.has_unsent_bytes():
            return True
        # Of a tunnel that we do not read, we know only whether bytes still move.
        quiet = map(internals.quiet_seconds, self._unread_tunnels)
        return any(seconds < _QUIET_TUNNEL_SECONDS for seconds in quiet)


def _is_open(flow: http.HTTPFlow) -> bool:
    return flow.live and flow.client_conn.connected and not flow.websocket
