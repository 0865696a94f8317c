"""A session whose exchanges are explained."""

import time
from functools import partial

from ..core import session
from ..core.ledger.ledger import Ledger
from ..core.providers import Route
from ..core.session import Schedule
from ..core.settings import Settings
from . import words
from .diagnosis import Diagnosis
from .diagnostician import Diagnostician
from .summary import Summary

_ACCOUNT_LENGTH = 8


class Session:
    def __init__(
        self,
        ledger: Ledger | None = None,
        schedule: Schedule = lambda work: work(),
        clears_thinking: bool | None = None,
    ) -> None:
        ledger = ledger or Ledger()
        self._session = session.Session(ledger, schedule, clears_thinking)
        self._schedule = schedule
        self._diagnostician = Diagnostician(ledger)

    def begin(
        self, route: Route, body: bytes, settings: Settings, now: float | None = None
    ) -> "Exchange | None":
        exchange = self._session.begin(route, body, settings)
        if exchange is None:
            return None
        started = time.time() if now is None else now
        diagnosis = self._diagnostician.examine(exchange.rewrite, started)
        return Exchange(exchange, diagnosis, self._diagnostician, self._schedule)

    def close(self) -> None:
        self._session.close()


class BareExchange:
    def __init__(self, exchange: session.BareExchange, summary: Summary) -> None:
        self._exchange = exchange
        self.summary = summary
        self.reply = exchange.reply
        self.feed = exchange.feed
        self.flush = exchange.flush

    def answered(self, status: int) -> None:
        self._exchange.answered(status)

    def end(
        self, aborted: str = "", problem: str = "", now: float | None = None
    ) -> Summary:
        outcome = self._exchange.end(aborted, problem)
        summary = self.summary
        summary.calls = outcome.calls
        summary.usage = outcome.usage
        summary.aborted = outcome.aborted
        summary.failed = outcome.failed
        summary.problem = "; ".join(filter(None, [summary.problem, outcome.problem]))
        return summary


class Exchange(BareExchange):
    def __init__(
        self,
        exchange: session.Exchange,
        diagnosis: Diagnosis,
        diagnostician: Diagnostician,
        schedule: Schedule,
    ) -> None:
        self.diagnosis = diagnosis
        self.rewrite = exchange.rewrite
        self.body = exchange.body
        self._diagnostician = diagnostician
        self._schedule = schedule
        super().__init__(exchange, _summary_of(diagnosis))

    def answered(self, status: int) -> None:
        super().answered(status)
        if status < 300:
            self._schedule(partial(self._diagnostician.accept, self.diagnosis))

    def end(
        self, aborted: str = "", problem: str = "", now: float | None = None
    ) -> Summary:
        summary = super().end(aborted, problem)
        diagnosis = self.diagnosis
        usage, upstream = self.reply.counters()
        if summary.failed:
            self._schedule(partial(self._diagnostician.retract, diagnosis))
            return summary
        summary.usage = diagnosis.settled(usage)
        summary.finding = diagnosis.verdict(usage, upstream)
        summary.verdict = words.sentence(summary.finding)
        summary.saved = diagnosis.saved_tokens(usage)
        summary.prevented = diagnosis.prevented(usage)
        ended = time.time() if now is None else now
        conclude = self._diagnostician.conclude
        self._schedule(partial(conclude, diagnosis, usage, upstream, ended))
        return summary


def resend(path: str, client_request: bytes, earlier: Summary) -> BareExchange:
    return BareExchange(session.resend(path, client_request), earlier.resent())


def _summary_of(diagnosis: Diagnosis) -> Summary:
    rewritten = diagnosis.rewrite
    refusal = rewritten.refusal
    return Summary(
        wire=rewritten.request.wire.name,
        model=rewritten.sent.head.model,
        answered_by=rewritten.request.model.name,
        account=rewritten.request.route.account[:_ACCOUNT_LENGTH],
        session=rewritten.request.route.session,
        conversation=diagnosis.conversation,
        time=diagnosis.started,
        history=diagnosis.history,
        previous_history=diagnosis.before.history if diagnosis.before else 0,
        settings=rewritten.request.settings,
        rewritten=rewritten.body is not None,
        acted=rewritten.options_used,
        announced=rewritten.announced,
        removed=rewritten.removed,
        follows_load=bool(rewritten.request.new_loads),
        gave_way=rewritten.gave_way,
        problem=refusal and f"request forwarded untouched: {refusal}",
    )
