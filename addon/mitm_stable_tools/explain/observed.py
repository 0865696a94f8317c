"""A session and its observer on one thread, for `replay`, `scrub` and the tests."""

import time
from pathlib import Path

from ..core import session
from ..core.ledger.ledger import Ledger
from ..core.providers import Route
from ..core.settings import Settings
from .diagnosis import Diagnosis
from .observer import EndedExchange, Observer
from .summary import Summary


class Session:
    def __init__(
        self,
        ledger: Ledger | None = None,
        clears_thinking: bool | None = None,
        fingerprints: Path | None = None,
    ) -> None:
        self._session = session.Session(ledger, clears_thinking=clears_thinking)
        self._observer = Observer(fingerprints)

    def begin(
        self, route: Route, body: bytes, settings: Settings, now: float | None = None
    ) -> "Exchange | None":
        exchange = self._session.begin(route, body, settings)
        return Exchange(exchange, self._observer, _time(now)) if exchange else None

    def close(self) -> None:
        self._session.close()
        self._observer.close()


class Exchange:
    """Driven as the core's exchange is. `end` completes its summary."""

    diagnosis: Diagnosis  # once it has ended

    def __init__(
        self, exchange: session.Exchange, observer: Observer, started: float
    ) -> None:
        self.rewrite = exchange.rewrite
        self.body = exchange.body
        self.reply = exchange.reply
        self.feed = exchange.feed
        self.flush = exchange.flush
        self.summary = Summary.of(exchange.rewrite, started)
        self._exchange = exchange
        self._observer = observer
        self._started = self._answered = started

    def answered(self, status: int, now: float | None = None) -> None:
        self._exchange.answered(status)
        self._answered = now or self._started

    def end(
        self, aborted: str = "", problem: str = "", now: float | None = None
    ) -> Summary:
        outcome = self._exchange.end(aborted, problem)
        times = (self._started, self._answered, _time(now))
        ended = EndedExchange(self.rewrite, outcome, *times)
        self.summary, self.diagnosis = self._observer.explain(ended)
        return self.summary


def _time(now: float | None) -> float:
    return time.time() if now is None else now
