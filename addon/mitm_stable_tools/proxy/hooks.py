"""mitmproxy's hooks, in the order of a request's life: rewrite, relay, report."""

import asyncio
import gc
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from mitmproxy import ctx, http

from ..core.limits import MIB, REQUEST_BYTES, Unsupported
from ..core.session import (
    BareExchange,
    Exchange,
    Outcome,
    Unselected,
    check_selected,
    resend,
)
from ..core.wires import wires_at
from ..explain.observer import EndedExchange
from ..explain.summary import Summary
from . import internals
from .compression import inflated
from .credentials import route_of
from .log import describe_bug, logger
from .options import Options
from .owner import LET_OUT_SECONDS, Owner
from .passing import bodies_are_needed
from .recording.record import Record, record_of
from .recording.saving import flows_are_kept
from .relay import Relay
from .reporter import Reporter

_LARGEST_REUSED_BYTES = 16 * MIB
_MOST_ADVICE = 20  # each names a model, and a client can make up any number


@dataclass
class _Handled:
    """A flow of ours, from its request's arrival to its reply's end."""

    flow: http.HTTPFlow
    exchange: BareExchange
    client_request: bytes | None  # None if it went on as it came
    started: float
    answered: float = 0


class Hooks:
    name = "stable_tools_hooks"

    def __init__(self, options: Options, owner: Owner, reporter: Reporter) -> None:
        self._options = options
        self._owner = owner
        self._reporter = reporter
        self._handled: dict[str, _Handled] = {}
        self._relays: dict[str, Relay] = {}  # of other traffic too
        self._ended: deque[tuple[http.HTTPFlow, Callable[[], None]]] = deque()
        self._advised: set[str] = set()

    def running(self) -> None:
        # A finished flow is freed only by a full collection, which comes the more
        # seldom the more objects there are. Those of the start never go.
        gc.freeze()
        # glibc maps new pages for each block that is larger than any freed before, as a
        # growing conversation's always is. After this one, it uses freed memory again.
        bytes(_LARGEST_REUSED_BYTES)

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
            handled.answered = time.time()
        self._relays[flow.id] = Relay(flow, response, exchange, flows_are_kept())

    def response(self, flow: http.HTTPFlow) -> None:
        self._end(flow.id, flow.error.msg if flow.error else "")

    error = response

    def done(self) -> None:
        if not internals.is_stopping():
            return
        for flow_id in [*self._handled, *self._relays]:
            self._end(flow_id, "the proxy stopped")
        self._conclude_ended()
        self._owner.close()
        if ctx.options.stable_tools and ctx.options.server:
            self._reporter.stopped()

    async def _begin(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if request.stream:
            raise Unsupported("mitmproxy streamed it (stream_large_bodies)")
        self._conclude_ended()  # this request may follow one of those
        started = time.time()
        record = record_of(flow)
        if record and record.client_request:  # mitmproxy replays what we rewrote
            again = resend(request.path, record.client_request)
            self._handle(_Handled(flow, again, record.client_request, started))
            return

        body = inflated(request, REQUEST_BYTES)
        route = route_of(request)
        settings = self._options.settings
        check_selected(route, body, settings)  # so that it need not wait its turn
        exchange = await self._owner.begin(route, body, settings)
        if exchange is None:
            return
        self._advise(exchange.rewrite.advice)
        if exchange.body is None:
            self._handle(_Handled(flow, exchange, None, started))
            return
        self._handle(_Handled(flow, exchange, body, started))
        self._reporter.rewritten(route.host)
        request.headers.pop("content-encoding", None)
        request.content = exchange.body
        for name, value in exchange.rewrite.changed_headers(request.headers).items():
            request.headers.set_all(name, [value] if value else [])
        if exchange.reply.unwrapping:
            request.anticomp()

    def _advise(self, advice: str) -> None:
        if advice and advice not in self._advised and len(self._advised) < _MOST_ADVICE:
            self._advised.add(advice)
            logger.warning(advice, extra={"for_the_user": True})

    def _handle(self, handled: _Handled) -> None:
        self._handled[handled.flow.id] = handled
        if flows_are_kept():
            with _only_reporting():
                record = Record(_unanswered(handled), handled.client_request)
                record.attach(handled.flow, pending=True)

    def _end(self, flow_id: str, aborted: str) -> None:
        relay = self._relays.pop(flow_id, None)
        provider_reply = relay.finish() if relay else None
        handled = self._handled.pop(flow_id, None)
        if handled is None:
            return
        problem = relay.problem if relay else ""

        def conclude() -> None:
            outcome = handled.exchange.end(aborted, problem)
            with _only_reporting():
                self._explain(handled, outcome, provider_reply)

        if flows_are_kept():
            conclude()
            return
        # mitmproxy sends the reply's end only when this hook has returned.
        self._ended.append((handled.flow, conclude))
        asyncio.get_running_loop().call_later(LET_OUT_SECONDS, self._conclude_ended)

    def _conclude_ended(self) -> None:
        while self._ended:
            flow, conclude = self._ended.popleft()
            conclude()
            if not bodies_are_needed():  # else the body waits for a full collection
                flow.request.raw_content = None

    def _explain(
        self, handled: _Handled, outcome: Outcome, provider_reply: bytes | None
    ) -> None:
        flow, exchange = handled.flow, handled.exchange
        is_live = isinstance(exchange, Exchange) and flow.is_replay != "response"
        report = partial(self._report, is_live=is_live)
        if isinstance(exchange, Exchange):
            times = (handled.started, handled.answered, time.time())
            ended = EndedExchange(exchange.rewrite, outcome, *times)
            if not flows_are_kept():
                self._owner.explain_later(ended, report)
                return
            summary = self._owner.explain_now(ended)
        else:
            summary = _unanswered(handled)
            summary.add_outcome(outcome)
        if flows_are_kept():
            Record(summary, handled.client_request, provider_reply).attach(flow)
        report(summary)

    def _report(self, summary: Summary, is_live: bool) -> None:
        """A request that is sent again, or answered from a file, is only logged."""
        if is_live:
            self._owner.add_to_history(summary)
            self._reporter.count(summary)
        self._reporter.log(summary)


def _unanswered(handled: _Handled) -> Summary:
    if isinstance(handled.exchange, Exchange):
        return Summary.of(handled.exchange.rewrite, handled.started)
    record = record_of(handled.flow)
    assert record is not None
    return record.summary.resent()


@contextmanager
def _only_reporting() -> Iterator[None]:
    """A bug in what we say of an exchange must not touch the exchange."""
    try:
        yield
    except Exception as error:
        logger.warning(f"a request was not explained: {describe_bug(error)}")
