"""The two threads that own our state: one the session, the other the observer.

The event loop only hands them work, so a large request stalls no other stream, and no
request waits for another to be explained. SQLite refuses a connection's use from any
thread but its own.
"""

import asyncio
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

from ..core.ledger.ledger import Ledger
from ..core.limits import MIB
from ..core.providers import Route
from ..core.session import Exchange, Session
from ..core.settings import Settings
from ..explain import recent
from ..explain.history import History, row_of
from ..explain.observer import EndedExchange, Observer
from ..explain.summary import Summary
from .log import describe_bug, logger

# Work that can wait does so this long, until a request or a reply's end has gone out.
LET_OUT_SECONDS = 0.003
# For a usual request the event loop stands still. If it went on, the session's thread
# would lose the interpreter to it at each call of SQLite, and fall behind a busy team.
_USUAL_BYTES = MIB
_USUAL_SECONDS = 0.02


class Owner:
    def __init__(self) -> None:
        self._planning = ThreadPoolExecutor(1, "stable-tools")
        self._ledger = Ledger()
        self._session = Session(self._ledger, self._remember_later)
        self._is_awaited = threading.Event()
        self._explaining = ThreadPoolExecutor(1, "stable-tools-explain")
        self._observer = Observer()
        self._history: History | None = None

    def use_files(self, ledger: Path, history: Path | None) -> None:
        self._plan(partial(self._ledger.keep_in, ledger))
        fingerprints = ledger.parent / recent.FORMAT.file_name
        self._observe(partial(self._observe_in, fingerprints, history))

    async def begin(
        self, route: Route, body: bytes, settings: Settings
    ) -> Exchange | None:
        self._is_awaited.set()
        work = self._planning.submit(self._begin, route, body, settings)
        if len(body) <= _USUAL_BYTES:
            with suppress(TimeoutError):
                return work.result(_USUAL_SECONDS)
        return await asyncio.wrap_future(work)

    def explain_now(self, exchange: EndedExchange) -> Summary:
        """For a flow that is about to be saved or listed with its verdict."""
        return self._explaining.submit(self._explain, exchange).result()

    def explain_later(
        self, exchange: EndedExchange, then: Callable[[Summary], None]
    ) -> None:
        self._observe(lambda: then(self._explain(exchange)))

    def add_to_history(self, summary: Summary) -> None:
        self._observe(partial(self._add_to_history, summary))

    async def caught_up(self) -> None:
        """Returns once every exchange that has ended is explained and counted."""
        await asyncio.sleep(2 * LET_OUT_SECONDS)  # for a hook's `call_later`
        await asyncio.wrap_future(self._observe(lambda: None))

    def close(self) -> None:
        """Returns once all earlier work is done."""
        self._is_awaited.set()
        self._plan(self._session.close).result()
        self._observe(lambda: None).result()  # what is waiting may add to the history
        self._observe(self._stop_observing).result()

    def _begin(self, route: Route, body: bytes, settings: Settings) -> Exchange | None:
        self._is_awaited.clear()
        return self._session.begin(route, body, settings)

    def _remember_later(self, work: Callable[[], object]) -> None:
        """But ahead of the next request, which never waits for the delay."""
        due = time.monotonic() + LET_OUT_SECONDS

        def when_due() -> None:
            self._is_awaited.wait(due - time.monotonic())
            work()

        self._plan(when_due)

    def _plan(self, work: Callable[[], object]) -> Future[None]:
        return self._planning.submit(_logging_bugs, work)

    def _observe(self, work: Callable[[], object]) -> Future[None]:
        return self._explaining.submit(_logging_bugs, work)

    # The rest runs on the observer's thread.

    def _explain(self, exchange: EndedExchange) -> Summary:
        """After a bug, the exchange is still counted, with no verdict."""
        try:
            return self._observer.explain(exchange)[0]
        except Exception as error:
            logger.warning(f"a request was not explained: {describe_bug(error)}")
        summary = Summary.of(exchange.rewrite, exchange.started)
        summary.add_outcome(exchange.outcome)
        return summary

    def _observe_in(self, fingerprints: Path, history: Path | None) -> None:
        self._stop_observing()
        self._observer = Observer(fingerprints)
        self._history = History(history) if history else None

    def _add_to_history(self, summary: Summary) -> None:
        if self._history:
            self._history.add(row_of(summary))

    def _stop_observing(self) -> None:
        self._observer.close()
        if self._history:
            self._history.close()


def _logging_bugs(work: Callable[[], object]) -> None:
    try:
        work()
    except Exception as error:
        logger.warning(f"a request was not remembered: {describe_bug(error)}")
