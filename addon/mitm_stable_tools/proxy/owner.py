"""The one thread that may touch the session and the history.

The event loop only hands it work, so a large request stalls no other stream. SQLite
refuses a connection's use from any other thread.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from ..core.ledger.ledger import Ledger
from ..core.providers import Route
from ..core.settings import Settings
from ..explain.history import History, row_of
from ..explain.observed import Exchange, Session
from ..explain.summary import Summary
from .log import describe_bug, logger


class Owner:
    def __init__(self) -> None:
        self._thread = ThreadPoolExecutor(1, "stable-tools")
        self._ledger = Ledger()
        self._session = Session(self._ledger, self._schedule)
        self._history: History | None = None

    def use_files(self, ledger: Path, history: Path | None) -> None:
        self._schedule(partial(self._use_files, ledger, history))

    async def begin(
        self, route: Route, body: bytes, settings: Settings
    ) -> Exchange | None:
        work = self._thread.submit(self._session.begin, route, body, settings)
        return await asyncio.wrap_future(work)

    def add_to_history(self, summary: Summary) -> None:
        self._schedule(partial(self._add_to_history, summary))

    def close(self) -> None:
        """Returns once all earlier work is done."""
        self._thread.submit(_logging_bugs, self._close).result()

    def _schedule(self, work: Callable[[], object]) -> None:
        self._thread.submit(_logging_bugs, work)

    # The rest runs on the thread.

    def _use_files(self, ledger: Path, history: Path | None) -> None:
        self._close()
        self._ledger.keep_in(ledger)
        self._history = History(history) if history else None

    def _add_to_history(self, summary: Summary) -> None:
        if self._history:
            self._history.add(row_of(summary))

    def _close(self) -> None:
        self._session.close()
        if self._history:
            self._history.close()


def _logging_bugs(work: Callable[[], object]) -> None:
    try:
        work()
    except Exception as error:
        logger.warning(f"a request was not remembered: {describe_bug(error)}")
