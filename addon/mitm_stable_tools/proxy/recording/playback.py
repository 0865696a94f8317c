"""`-S FILE`: answers a client from a recording, and never reaches a provider.

mitmproxy's own playback wants the very same request, which an agent never sends twice:
ids, dates and paths change. And it forwards every request that it cannot match.
"""

from contextlib import suppress
from dataclasses import dataclass
from operator import eq

from mitmproxy import ctx, http
from mitmproxy.addonmanager import Loader

from ...core.jsontext import dumps
from ...core.limits import REQUEST_BYTES, Unsupported
from ...core.request.entry import Role
from ...core.session import read_alone
from ...core.wires import wires_at
from .. import internals
from ..compression import inflated
from ..log import logger
from .record import record_of

_NO_ANSWER = "the recording has no answer to this request, and no provider was asked"


@dataclass
class _Asked:
    """What playback compares of a request."""

    kind: tuple[object, ...]  # an answer fits only a request of the same kind
    body: bytes = b""
    tools: tuple[str, ...] = ()
    entries: tuple[object, ...] = ()

    def likeness(self, other: "_Asked") -> tuple[bool, int, bool]:
        same_entries = sum(map(eq, self.entries, other.entries))
        return self.body == other.body, same_entries, self.tools == other.tools


class Playback:
    name = "stable_tools_playback"

    def __init__(self) -> None:
        self._unused: list[tuple[_Asked, http.HTTPFlow]] = []

    def load(self, loader: Loader) -> None:
        """Else mitmdump would stop between two turns, with no flow of its own left."""
        if ctx.options.server_replay and "keepserving" in ctx.options:
            ctx.options.update(keepserving=True)

    def request(self, flow: http.HTTPFlow) -> None:
        if not (ctx.options.server_replay and flow.live) or flow.response:
            return
        for each in internals.take_playback_flows():
            self._unused.append((_asked_in(each), each))
        flow.response = self._answer(_asked_in(flow))
        if flow.response is None:
            path = flow.request.path.partition("?")[0]
            logger.warning(f"{flow.request.method} {path}: {_NO_ANSWER}")
            flow.response = _refusal(path)
        flow.is_replay = "response"

    def server_connect(self, data: internals.ServerConnectionHookData) -> None:
        """Tunnels and streamed requests do not pass through `request`."""
        if ctx.options.server_replay:
            data.server.error = "stable-tools makes no connection during playback"

    def _answer(self, asked: _Asked) -> http.Response | None:
        """The likeliest of its kind. Among equals, the first that was recorded."""
        fitting = [each for each in self._unused if each[0].kind == asked.kind]
        if not fitting:
            return None
        best = max(fitting, key=lambda each: asked.likeness(each[0]))
        if not ctx.options.server_replay_reuse:
            self._unused = [each for each in self._unused if each is not best]
        response = best[1].response
        return response and _whole(response)


def _asked_in(flow: http.HTTPFlow) -> _Asked:
    request = flow.request
    with suppress(Unsupported):
        record = record_of(flow)
        body = (record and record.client_request) or inflated(request, REQUEST_BYTES)
        wire, conversation = read_alone(body, request.path)
        tools = tuple(tool.name for tool in conversation.head.tools.in_order)
        items = conversation.items
        replies = sum(item.role is Role.ASSISTANT for item in items)
        streams = conversation.body.get("stream") is True
        kind = (wire.name, streams, bool(tools), replies)
        return _Asked(kind, body, tools, tuple(item.turn for item in items))
    path = request.path.partition("?")[0]
    return _Asked((request.method, path), request.raw_content or b"")


def _whole(recorded: http.Response) -> http.Response:
    """A recorded stream may have been cut short, so its length is stated anew."""
    response = recorded.copy()
    response.raw_content = response.raw_content or b""
    response.headers.pop("transfer-encoding", None)
    response.headers["content-length"] = str(len(response.raw_content))
    return response


def _refusal(path: str) -> http.Response:
    """Clients do not retry a 400, and show the message that it carries."""
    message = f"stable-tools: {_NO_ANSWER}"
    if wires := wires_at(path):
        error = dumps(wires[0].replies.error(message))
        return http.Response.make(400, error, {"content-type": "application/json"})
    return http.Response.make(404, message, {"content-type": "text/plain"})
