"""The hooks that rewrite requests, relay replies and report on each exchange."""

from collections import Counter
from dataclasses import dataclass

from mitmproxy import ctx, http

from ..core import chat, engine
from ..core.diagnosis import Diagnosis, Diagnostician
from ..core.jsontext import loads
from ..core.limits import REQUEST_BYTES, Unsupported
from ..core.plan import Parameters
from ..core.shapes import Wire
from . import log
from .compression import inflated
from .credentials import scope_of
from .options import Options
from .record import Record, Summary, record_of
from .relay import Relay


@dataclass
class _Exchange:
    flow: http.HTTPFlow
    record: Record | None = None
    diagnosis: Diagnosis | None = None
    parameters: Parameters | None = None
    relay: Relay | None = None


class Rewriter:
    name = "stable_tools_rewriter"

    def __init__(self, options: Options) -> None:
        self._options = options
        self._diagnostician = Diagnostician()
        self._open: dict[str, _Exchange] = {}
        self._totals: Counter[str] = Counter()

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

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if flow.live and flow.response and flow.response.status_code != 101:
            exchange = self._open.setdefault(flow.id, _Exchange(flow))
            exchange.relay = Relay(
                flow, flow.response, exchange.parameters, watch=bool(exchange.record), keep=_flows_are_kept()
            )

    def response(self, flow: http.HTTPFlow) -> None:
        self._close(flow, flow.error.msg if flow.error else "")

    error = response

    def done(self) -> None:
        for exchange in list(self._open.values()):
            self._close(exchange.flow, "the proxy stopped")
        total = self._totals
        if ctx.options.stable_tools and ctx.options.server:
            log.info(
                f"totals: {total['rewritten']} requests rewritten, {total['announced']} tools announced, "
                f"{total['unwrapped']} calls unwrapped, {total['breaks']} cache breaks; "
                f"the provider counted {total['cached']} of {total['prompt']} prompt tokens as cached"
            )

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
        record = Record(summary, body if summary.rewritten and _flows_are_kept() else None)
        diagnosis = self._diagnostician.examine(scope, outcome)
        if _flows_are_kept():
            record.attach(flow)
        if outcome.body is not None:
            if not self._totals["rewritten"]:
                log.info(f"active: first request rewritten, for {flow.request.pretty_host}")
            self._totals["rewritten"] += 1
            flow.request.headers.pop("content-encoding", None)
            flow.request.content = outcome.body
        return _Exchange(flow, record, diagnosis, outcome.parameters if outcome.wrapped else None)

    def _resend(self, flow: http.HTTPFlow, record: Record) -> _Exchange:
        """A replayed flow is already rewritten. It goes as it is, and its new reply is unwrapped."""
        summary = Summary(**{name: getattr(record.summary, name) for name in _REQUEST_FIELDS}, verdict="replayed")
        parameters = None
        if summary.wire == "chat":
            parameters = engine.parameters_of(chat.definitions(loads(record.client_request or b"")))
        return _Exchange(flow, Record(summary, record.client_request), None, parameters)

    def _close(self, flow: http.HTTPFlow, failure: str) -> None:
        exchange = self._open.pop(flow.id, None)
        if exchange is None:
            return
        relay, record = exchange.relay, exchange.record
        provider_reply = relay.finish() if relay else None
        if record is None:
            return
        summary, record.provider_reply = record.summary, provider_reply
        if relay and relay.reply:
            summary.calls, summary.usage = relay.reply.calls(), relay.reply.usage()
        if exchange.diagnosis:
            summary.verdict = exchange.diagnosis.verdict(summary.usage)
        status = flow.response.status_code if flow.response else 200
        trouble = (
            (relay and relay.problem) or (failure and f"aborted: {failure}") or (status >= 400 and f"HTTP {status}")
        )
        summary.aborted, summary.problem = bool(failure), "; ".join(filter(None, [summary.problem, trouble or ""]))
        if _flows_are_kept():
            record.attach(flow)
        self._report(summary, broke=bool(exchange.diagnosis and exchange.diagnosis.cause))

    def _report(self, summary: Summary, broke: bool) -> None:
        self._totals.update(
            announced=len(summary.announced), unwrapped=sum(c.unwrapped for c in summary.calls), breaks=broke
        )
        if summary.usage:
            self._totals.update(prompt=summary.usage.prompt, cached=summary.usage.cached or 0)
        if broke or summary.problem:
            log.warn(summary.line())
        elif summary.rewritten or "missed" in summary.verdict:
            log.info(summary.line())


_REQUEST_FIELDS = ("wire", "model", "account", "settings", "rewritten", "announced")


def _flows_are_kept() -> bool:
    return bool(ctx.options.save_stream_file or ctx.options.hardump or ctx.master.addons.get("view") is not None)
