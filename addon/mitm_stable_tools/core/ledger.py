"""Remembers each conversation's plan, and finds it again by the history's prefix.

Invariants: every plan is saved in memory, and on disk when the disk allows; no fault of the disk reaches the caller;
a request waits for a lock once at most; no file is ever deleted or overwritten.
"""

import logging
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from .history import Turn, last_replies, shortest_predecessor
from .limits import LEDGER_BYTES, LEDGER_MEMORY_BYTES
from .plan import Plan
from .store import Store, tool_set_of

FILE_NAME = "stable-tools-ledger.sqlite3"
logger = logging.getLogger(__name__)


class Ledger:
    def __init__(self, path: Path | None = None) -> None:
        self._path = path
        self._memory = Store(":memory:", LEDGER_MEMORY_BYTES)
        self._disk: Store | None = None
        self._disk_failed = False  # during the current request
        self._warned = False

    def close(self) -> None:
        if self._disk:
            self._disk.close()
            self._disk = None

    def recall(
        self, prefixes: Iterable[tuple[int, bytes]], turns: list[Turn], declared: dict[str, str], last_load: int
    ) -> tuple[Plan | None, int]:
        """The plan that this request continues, and how many turns that plan has seen."""
        self._disk_failed = False
        with self._guarded():
            self._open()
        starts = last_replies(turns)
        recent, tool_set = shortest_predecessor(starts), tool_set_of(declared)
        candidates: list[tuple[Plan, int]] = []
        for length, prefix in prefixes:
            if candidates and length < recent:
                break
            no_new_load = last_load < length
            plans = self._plans(prefix, tool_set, others=bool(starts), settle=no_new_load)
            candidates += [(plan, length) for plan in plans]
            if plans and plans[0].told.declared == declared and no_new_load:
                break  # nothing shorter can be closer

        def distance(candidate: tuple[Plan, int]) -> tuple[int, bool, int]:
            """A plan with tools that this request lacks may be another conversation's. A load should add tools."""
            known = candidate[0].told.declared.items()
            added = len(declared.items() - known)
            return len(known - declared.items()), last_load >= candidate[1] and not added, added

        return min(candidates, key=distance, default=(None, 0))

    def remember(self, prefix: bytes, plan: Plan) -> None:
        self._memory.save(prefix, plan)
        if self._disk and not self._disk_failed:
            with self._guarded():
                self._disk.save(prefix, plan)

    def _plans(self, prefix: bytes, tool_set: str, *, others: bool, settle: bool) -> list[Plan]:
        """The plan for this tool set; with `others`, those for other sets too, unless we `settle` for that one."""
        exact = self._memory.exact(prefix, tool_set) or self._from_disk(lambda disk: disk.exact(prefix, tool_set))
        if not others or (exact and settle):
            return exact
        return exact + self._memory.latest(prefix) + self._from_disk(lambda disk: disk.latest(prefix))

    def _from_disk(self, query: Callable[[Store], list[Plan]]) -> list[Plan]:
        if self._disk and not self._disk_failed:
            with self._guarded():
                return query(self._disk)
        return []

    def _open(self) -> None:
        if self._path is None or (self._disk and self._path.exists()):
            return
        self.close()
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            self._path.touch(mode=0o600, exist_ok=False)
        self._disk = Store(str(self._path), LEDGER_BYTES)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            self._disk_failed = True
            outcome = "going on from memory, so a restart may cost a cache miss"
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code != sqlite3.SQLITE_BUSY:
                self.close()
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                with suppress(OSError):
                    outcome = self._set_aside() or outcome
            if not self._warned:
                self._warned = True
                logger.warning(f"stable-tools: cannot use the ledger {self._path} ({error}); {outcome}")

    def _set_aside(self) -> str | None:
        # Under another name, it may be no ledger at all but a file that the user named by mistake.
        if self._path is None or self._path.name != FILE_NAME:
            return None
        kept = f"{self._path}.damaged-{time.time_ns()}"
        for suffix in ("-wal", "-shm", ""):
            with suppress(FileNotFoundError):
                Path(f"{self._path}{suffix}").rename(kept + suffix)
        self._open()
        self._disk_failed = False
        return f"it is kept as {kept}, and a new one has begun"
