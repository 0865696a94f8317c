"""Traffic that is not for a model streams both ways, where mitmproxy would hold it."""

from mitmproxy import ctx, http, tcp

from ..core.limits import RECORDED_OTHER_BYTES
from ..core.wires import wires_at
from .recording.saving import flows_are_kept

_OPTIONS_THAT_NEED_BODIES = (
    "body_size_limit",
    "intercept",
    "map_local",
    "map_remote",
    "modify_body",
    "server_replay",
)


def is_for_a_model(request: http.Request) -> bool:
    return request.method == "POST" and bool(wires_at(request.path))


def bodies_are_needed() -> bool:
    """Another script, or one of these options, may act on a whole message."""
    options = ctx.options
    if len(options.scripts) > 1:
        return True
    return any(getattr(options, name, None) for name in _OPTIONS_THAT_NEED_BODIES)


class Passing:
    name = "stable_tools_passing"

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        if not flow.response and _may_stream(flow, flow.request):
            _stream(flow.request)

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        response = flow.response
        if response and response.status_code != 101 and _may_stream(flow, response):
            _stream(response)

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if flow.websocket and not (flows_are_kept() or bodies_are_needed()):
            del flow.websocket.messages[:-1]  # mitmproxy would keep them all.

    def tcp_message(self, flow: tcp.TCPFlow) -> None:
        if not (flows_are_kept() or bodies_are_needed()):
            del flow.messages[:-1]


def _may_stream(flow: http.HTTPFlow, message: http.Message) -> bool:
    is_arriving = flow.live and message.raw_content is None
    if not is_arriving or message.stream or is_for_a_model(flow.request):
        return False
    return not bodies_are_needed()


def _stream(message: http.Message) -> None:
    """A recording or mitmweb gets the body, unless it is large."""
    body = bytearray()

    def pass_on(chunk: bytes) -> list[bytes]:
        if len(body) <= RECORDED_OTHER_BYTES:
            body.extend(chunk)
            if not chunk:  # the end
                message.raw_content = bytes(body)
                message.stream = False  # mitmweb may send it again.
        return [chunk] if chunk else []

    message.stream = pass_on if flows_are_kept() else True
