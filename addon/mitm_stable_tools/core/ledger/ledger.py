"""Saves plans and finds them again: on disk, or in memory while the disk fails."""

import math
from collections.abc import Callable
from pathlib import Path
from sqlite3 import Connection

from ..limits import LEDGER_BYTES, LEDGER_MEMORY_BYTES
from . import store
from .database import Database, connect
from .plan import Plan
from .setbacks import Setbacks
from .store import Found, Place

FILE_NAME = store.FORMAT.file_name
_WRITES_BETWEEN_TIDYING = 16


class Ledger:
    def __init__(self, path: Path | None = None) -> None:
        self._disk: Database | None = None
        self._memory: Connection | None = None  # made at the first write that needs it
        self._writes = 0
        if path:
            self.keep_in(path)

    def keep_in(self, path: Path) -> None:
        self.close()
        self._disk = Database(path, store.FORMAT)

    def begin(self) -> None:
        """Starts a request's work."""
        if self._disk:
            self._disk.begin()

    def close(self) -> None:
        if self._disk:
            self._disk.close()

    def known_among(self, prefixes: list[bytes]) -> set[bytes]:
        return set(self._read(lambda db: store.known_among(db, prefixes)))

    def find(
        self, place: Place, limit: int, most_tools: float = math.inf
    ) -> list[Found]:
        """The latest first. The key of `place` may be only the start of theirs."""
        found = self._read(lambda db: store.find(db, place, limit, most_tools))
        if self._memory:
            found.sort(key=lambda each: -each.time)
        return found[:limit]

    def add(self, place: Place, plan: Plan) -> None:
        """It hides any earlier plan in that place, until it is removed."""
        self._write(lambda db: store.add(db, place, plan))

    def remove_latest(self, place: Place) -> None:
        self._write(lambda db: store.remove_latest(db, place))

    def replace(self, place: Place, plan: Plan) -> None:
        self._write(lambda db: store.replace(db, place, plan))

    def setbacks(self, names: list[str]) -> dict[str, Setbacks]:
        rows = sorted(self._read(lambda db: store.setbacks(db, names)))
        return {name: Setbacks.model_validate_json(body) for _, name, body in rows}

    def save_setbacks(self, names: list[str], setbacks: Setbacks) -> None:
        self._write(lambda db: store.save_setbacks(db, names, setbacks))

    def _read[T](self, query: Callable[[Connection], list[T]]) -> list[T]:
        found = query(self._memory) if self._memory else []
        if self._disk:
            found += self._disk.read(query, [])
        return found

    def _write(self, change: Callable[[Connection], None]) -> None:
        self._writes += 1
        tidies = self._writes % _WRITES_BETWEEN_TIDYING == 0
        if self._disk and self._disk.write(change):
            if tidies:
                self._disk.write(lambda db: store.tidy(db, LEDGER_BYTES))
            return
        self._memory = self._memory or connect(":memory:", store.FORMAT)
        with self._memory:
            change(self._memory)
            store.tidy(self._memory, LEDGER_MEMORY_BYTES)
