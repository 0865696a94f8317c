"""The hooks that rewrite requests, relay replies and report on each exchange."""

import asyncio
from collections import Counter, deque
from dataclasses import dataclass

from mitmproxy import ctx, http

from ..core import chat, engine
from ..core.diagnosis import PROVIDER_MISS, Diagnosis, Diagnostician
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

_DIAGNOSED_AT_ONCE_BYTES = 200_000
_DIAGNOSIS_DELAY_SECONDS = 0.25
_REPORT_DELAY_SECONDS = 0.002
_REQUEST_FIELDS = ("wire", "model", "account", "settings", "rewritten", "announced")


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
        self._undiagnosed: deque[tuple[_Exchange, str, engine.Outcome]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._totals: Counter[str] = Counter()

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
        self._diagnose()  # so that the reports below do not wait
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
        exchange = _Exchange(flow, record, parameters=outcome.parameters if outcome.wrapped else None)
        self._undiagnosed.append((exchange, scope, outcome))
        if len(body) < _DIAGNOSED_AT_ONCE_BYTES:
            self._diagnose()
        elif self._timer is None:  # the provider can be working meanwhile
            self._timer = asyncio.get_running_loop().call_later(_DIAGNOSIS_DELAY_SECONDS, self._diagnose)
        if _flows_are_kept():
            record.attach(flow)
        if outcome.body is not None:
            if not self._totals["rewritten"]:
                log.info(f"active: first request rewritten, for {flow.request.pretty_host}")
            self._totals["rewritten"] += 1
            flow.request.headers.pop("content-encoding", None)
            flow.request.content = outcome.body
        return exchange

    def _diagnose(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._undiagnosed:
            exchange, scope, outcome = self._undiagnosed.popleft()
            try:
                exchange.diagnosis = self._diagnostician.examine(scope, outcome)
            except Exception as error:
                log.warn(f"no diagnosis: {log.describe_bug(error)}")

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
        status = flow.response.status_code if flow.response else 200
        trouble = (
            (relay and relay.problem) or (failure and f"aborted: {failure}") or (status >= 400 and f"HTTP {status}")
        )
        summary.aborted, summary.problem = bool(failure), "; ".join(filter(None, [summary.problem, trouble or ""]))
        if self._undiagnosed and not _flows_are_kept():  # first let the client have the end of the body
            asyncio.get_running_loop().call_later(_REPORT_DELAY_SECONDS, self._report, exchange, record)
        else:
            self._report(exchange, record)

    def _report(self, exchange: _Exchange, record: Record) -> None:
        self._diagnose()
        summary = record.summary
        if exchange.diagnosis:
            summary.verdict = exchange.diagnosis.verdict(summary.usage)
        if _flows_are_kept():
            record.attach(exchange.flow)
        self._totals.update(
            announced=len(summary.announced), unwrapped=sum(c.unwrapped for c in summary.calls), breaks=summary.broke
        )
        if summary.usage:
            self._totals.update(prompt=summary.usage.prompt, cached=summary.usage.cached or 0)
        if summary.broke or summary.problem:
            log.warn(summary.line())
        elif summary.rewritten or summary.verdict == PROVIDER_MISS:
            log.info(summary.line())


def _flows_are_kept() -> bool:
    return bool(ctx.options.save_stream_file or ctx.options.hardump or ctx.master.addons.get("view") is not None)
