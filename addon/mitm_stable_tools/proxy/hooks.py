"""mitmproxy's hooks, in the order of a request's life: rewrite, relay, report."""

from dataclasses import dataclass

from mitmproxy import ctx, http

from ..core.limits import REQUEST_BYTES, Unsupported
from ..core.session import Unselected, check_selected
from ..core.wires import wires_at
from ..explain.observed import BareExchange, Exchange, resend
from . import internals
from .compression import inflated
from .credentials import route_of
from .log import describe_bug
from .options import Options
from .owner import Owner
from .recording.record import Record, record_of
from .recording.saving import flows_are_kept
from .relay import Relay
from .reporter import Reporter


@dataclass
class _Handled:
    """A flow of ours, from its request's arrival to its reply's end."""

    flow: http.HTTPFlow
    exchange: BareExchange
    record: Record


class Hooks:
    name = "stable_tools_hooks"

    def __init__(self, options: Options, owner: Owner, reporter: Reporter) -> None:
        self._options = options
        self._owner = owner
        self._reporter = reporter
        self._handled: dict[str, _Handled] = {}
        self._relays: dict[str, Relay] = {}  # of other traffic too

    async def request(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if not (flow.live and ctx.options.stable_tools):  # what -r reads is not live
            return
        if flow.response:  # it is already answered, so no provider will see it
            return
        if request.method != "POST" or not wires_at(request.path):
            return
        try:
            await self._begin(flow)
        except Unselected as unselected:
            self._reporter.unselected(unselected.model, self._options.settings)
        except Unsupported as refusal:
            self._reporter.unread(str(refusal))
        except Exception as error:
            self._reporter.unread(describe_bug(error))

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        response = flow.response
        if not flow.live or response is None or response.status_code == 101:
            return
        exchange = None
        if handled := self._handled.get(flow.id):
            exchange = handled.exchange
            exchange.answered(response.status_code)
        self._relays[flow.id] = Relay(flow, response, exchange, flows_are_kept())

    def response(self, flow: http.HTTPFlow) -> None:
        self._end(flow.id, flow.error.msg if flow.error else "")

    error = response

    def done(self) -> None:
        if not internals.is_stopping():
            return
        for flow_id in [*self._handled, *self._relays]:
            self._end(flow_id, "the proxy stopped")
        self._owner.close()
        if ctx.options.stable_tools and ctx.options.server:
            self._reporter.stopped()

    async def _begin(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if request.stream:
            raise Unsupported("mitmproxy streamed it (stream_large_bodies)")
        record = record_of(flow)
        if record and record.client_request:  # mitmproxy replays what we rewrote
            again = resend(request.path, record.client_request, record.summary)
            self._handle(flow, again, record.client_request)
            return

        body = inflated(request, REQUEST_BYTES)
        route = route_of(request)
        settings = self._options.settings
        check_selected(route, body, settings)  # so that it need not wait its turn
        exchange = await self._owner.begin(route, body, settings)
        if exchange is None:
            return
        if exchange.body is None:
            self._handle(flow, exchange, None)
            return
        self._handle(flow, exchange, body)
        self._reporter.rewritten(route.host)
        request.headers.pop("content-encoding", None)
        request.content = exchange.body
        if exchange.reply.unwrapping:
            request.anticomp()

    def _handle(
        self, flow: http.HTTPFlow, exchange: BareExchange, client_request: bytes | None
    ) -> None:
        record = Record(exchange.summary, client_request)
        self._handled[flow.id] = _Handled(flow, exchange, record)
        if flows_are_kept():
            record.attach(flow, pending=True)

    def _end(self, flow_id: str, aborted: str) -> None:
        relay = self._relays.pop(flow_id, None)
        provider_reply = relay.finish() if relay else None
        handled = self._handled.pop(flow_id, None)
        if handled is None:
            return
        summary = handled.exchange.end(aborted, relay.problem if relay else "")
        if flows_are_kept():
            handled.record.provider_reply = provider_reply
            handled.record.attach(handled.flow)
        is_played_back = handled.flow.is_replay == "response"
        if isinstance(handled.exchange, Exchange) and not is_played_back:
            self._owner.add_to_history(summary)
            self._reporter.count(summary)
        self._reporter.log(summary)
