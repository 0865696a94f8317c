"""The hooks that rewrite requests and relay their replies."""

from dataclasses import dataclass

from mitmproxy import ctx, http

from ..core import chat, engine
from ..core.jsontext import loads
from ..core.limits import MIB, REQUEST_BYTES, Unsupported
from ..core.plan import Parameters
from ..core.shapes import Wire
from . import log
from .compression import inflated
from .credentials import scope_of
from .options import Options
from .record import Record, Summary, record_of
from .relay import Relay
from .reporter import Case, Reporter, flows_are_kept

_REQUEST_FIELDS = ("wire", "model", "account", "settings", "rewritten", "announced")


@dataclass
class _Exchange:
    flow: http.HTTPFlow
    case: Case | None = None  # None for other traffic
    parameters: Parameters | None = None
    relay: Relay | None = None


class Rewriter:
    name = "stable_tools_rewriter"

    def __init__(self, options: Options) -> None:
        self._options = options
        self._reporter = Reporter()
        self._open: dict[str, _Exchange] = {}

    def running(self) -> None:
        # Freeing one large block makes glibc keep blocks up to that size, not fault them in anew for each request.
        bytes(20 * MIB)

    def request(self, flow: http.HTTPFlow) -> None:
        wire = engine.wire_of(flow.request.method, flow.request.path)
        if not (wire and flow.live and ctx.options.stable_tools):  # flows read with -r are not live
            return
        try:
            if flow.request.stream:
                raise Unsupported("mitmproxy streamed it (stream_large_bodies)")
            record = record_of(flow)
            exchange = self._resend(flow, record) if record and record.summary.rewritten else self._rewrite(flow, wire)
        except Unsupported as refusal:
            log.warn(f"request forwarded untouched: {refusal}")
        except Exception as error:
            log.warn(f"request forwarded untouched: {log.describe_bug(error)}")
        else:
            if exchange:
                self._open[flow.id] = exchange

    def handles(self, flow: http.HTTPFlow) -> bool:
        return flow.id in self._open and self._open[flow.id].case is not None

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow.live and flow.response and flow.response.status_code != 101:
            exchange = self._open.setdefault(flow.id, _Exchange(flow))
            exchange.relay = Relay(
                flow, flow.response, exchange.parameters, watch=bool(exchange.case), keep=flows_are_kept()
            )

    def response(self, flow: http.HTTPFlow) -> None:
        self._close(flow, flow.error.msg if flow.error else "")

    error = response

    def done(self) -> None:
        self._reporter.diagnose()  # so that the reports below do not wait
        for exchange in list(self._open.values()):
            self._close(exchange.flow, "the proxy stopped")
        if ctx.options.stable_tools and ctx.options.server:
            self._reporter.log_totals()

    def _rewrite(self, flow: http.HTTPFlow, wire: Wire) -> _Exchange | None:
        body, scope, settings = inflated(flow.request, REQUEST_BYTES), scope_of(flow.request), self._options.settings
        outcome = engine.process(body, wire, scope, settings, self._options.ledger)
        if outcome is None:
            return None
        summary = Summary(
            wire=wire,
            model=outcome.request["model"],
            account=scope[:8],
            settings=settings,
            rewritten=outcome.body is not None,
            announced=outcome.announced,
            problem=outcome.refusal and f"request forwarded untouched: {outcome.refusal}",
        )
        case = Case(flow, Record(summary, body if summary.rewritten and flows_are_kept() else None))
        self._reporter.begin(case, scope, outcome)
        if outcome.body is not None:
            flow.request.headers.pop("content-encoding", None)
            flow.request.content = outcome.body
        return _Exchange(flow, case, outcome.parameters if outcome.wrapped else None)

    def _resend(self, flow: http.HTTPFlow, record: Record) -> _Exchange:
        """A replayed flow is already rewritten. It goes as it is, and its new reply is unwrapped."""
        summary = Summary(**{name: getattr(record.summary, name) for name in _REQUEST_FIELDS}, verdict="replayed")
        parameters = None
        if summary.wire == "chat":
            parameters = chat.parameters_of(chat.definitions(loads(record.client_request or b"")))
        return _Exchange(flow, Case(flow, Record(summary, record.client_request)), parameters)

    def _close(self, flow: http.HTTPFlow, failure: str) -> None:
        exchange = self._open.pop(flow.id, None)
        if exchange is None:
            return
        relay, case = exchange.relay, exchange.case
        provider_reply = relay.finish() if relay else None
        if case is None:
            return
        summary, case.record.provider_reply = case.record.summary, provider_reply
        if relay and relay.reply:
            summary.calls, summary.usage = relay.reply.calls(), relay.reply.usage()
        status = flow.response.status_code if flow.response else 200
        trouble = (
            (relay and relay.problem) or (failure and f"aborted: {failure}") or (status >= 400 and f"HTTP {status}")
        )
        summary.aborted, summary.problem = bool(failure), "; ".join(filter(None, [summary.problem, trouble or ""]))
        self._reporter.end(case)
