"""The requests that providers answered, in this run of the proxy and in earlier ones.

Only the last request of each branch of a conversation is kept, since it starts with all
the earlier ones. Memory and the file hold the same, so a restart changes no verdict.
"""

import os
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import Connection

from pydantic import ConfigDict, TypeAdapter, with_config

from ..core.ledger.database import Database, Format
from ..core.limits import MIB
from .counters import Counts
from .fingerprint import Fingerprint
from .reply_calls import CallHashes
from .verdict import Cause

_MOST_BRANCHES = 1024
_MOST_BYTES = 48 * MIB
_BRANCHES_A_CONVERSATION = 16
# Each start reads them all, so only this many outlive the hours that a cache lasts.
_BRANCHES_OF_ANY_AGE = 128
_ACTIVE_SECONDS = 2 * 3600
_ADDED_BETWEEN_TRIMS = 16

# When a stored field changes, raise `discards_up_to`.
FORMAT = Format(
    title="fingerprints",
    file_name="stable-tools-fingerprints.sqlite3",
    application_id=0x53544246,
    migrations=(
        """CREATE TABLE IF NOT EXISTS branches (
            id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, request BLOB
        );""",
    ),
    tidy=lambda db: None,  # `Recent` does, since it knows which are active
    consequence="after a restart, an open conversation may be called new",
)


@with_config(ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))
@dataclass(eq=False)
class KnownRequest:
    """One request, as the client sent it and as we forwarded it, in numbers."""

    sent: Fingerprint
    forwarded: Fingerprint
    host: int  # a hash, as are the session, the calls and the phrases
    account: str
    session: int  # 0 if the agent gives no id
    calls: list[int]  # the last few ids that a provider made up, the latest first
    phrases: list[int]  # by which its history is known when it is pasted as text
    started: float
    answered: float
    ended: float
    counts: Counts | None  # uncorrected
    upstream: str
    reply_calls: CallHashes | None = None
    harmless: frozenset[Cause] = frozenset()  # changes that it hit in spite of
    conversation: str = ""
    branch: str = field(default_factory=lambda: os.urandom(8).hex())

    def was_overtaken_by(self, other: "KnownRequest") -> bool:
        """Then what only that one had was not yet cached."""
        return self.started < other.answered <= self.ended


_STORED = TypeAdapter(KnownRequest)


class Recent:
    def __init__(self, path: Path | None) -> None:
        self._file = Database(path, FORMAT) if path else None
        self._branches: dict[str, KnownRequest] = {}  # the latest last
        self._rows_read = 0  # the id of the last
        self._added = 0

    def at_host(self, host: int) -> list[KnownRequest]:
        """The latest first, with those of other proxies that share the file."""
        if self._file:
            self._file.begin()
            self._file.read(self._catch_up, None)
        return [old for old in reversed(self._branches.values()) if old.host == host]

    def add(self, request: KnownRequest, earlier: list[KnownRequest]) -> None:
        """It takes the place of those that it extends."""
        dropped = [old.branch for old in earlier if _extends(request, old)]
        if dropped:
            request.branch = dropped.pop()
        self._keep(request)
        if self._added % _ADDED_BETWEEN_TRIMS == 0:
            dropped += self._surplus()
        self._added += 1
        for branch in dropped:
            self._branches.pop(branch, None)
        if self._file:
            self._file.write(lambda db: self._save(db, request, dropped))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _keep(self, request: KnownRequest) -> None:
        self._branches.pop(request.branch, None)
        self._branches[request.branch] = request

    def _catch_up(self, db: Connection) -> None:
        query = "SELECT id, request FROM branches WHERE id > ? ORDER BY id"
        for row, stored in db.execute(query, (self._rows_read,)):
            self._rows_read = row
            with suppress(ValueError):  # a damaged row
                self._keep(_STORED.validate_json(stored))

    def _save(self, db: Connection, request: KnownRequest, dropped: list[str]) -> None:
        db.executemany("DELETE FROM branches WHERE name = ?", zip(dropped))
        row = db.execute(
            "INSERT OR REPLACE INTO branches VALUES (NULL, ?, ?)",
            (request.branch, _STORED.dump_json(request)),
        ).lastrowid
        if row == self._rows_read + 1:  # else another proxy wrote in between
            self._rows_read += 1

    def _surplus(self) -> list[str]:
        """Forks go before any conversation's latest request does."""
        latest_first = list(reversed(self._branches.values()))
        active_since = latest_first[0].ended - _ACTIVE_SECONDS
        branches: Counter[str] = Counter()
        tips: list[KnownRequest] = []
        forks: list[KnownRequest] = []
        for old in latest_first:
            branches[old.conversation] += 1
            nth = branches[old.conversation]
            has_room = len(tips) + len(forks) < _BRANCHES_OF_ANY_AGE
            if nth <= _BRANCHES_A_CONVERSATION and (
                has_room or old.ended > active_since
            ):
                (tips if nth == 1 else forks).append(old)
        kept = set()
        size = 0
        for old in (tips + forks)[:_MOST_BRANCHES]:
            size += old.sent.size + old.forwarded.size
            if size <= _MOST_BYTES:
                kept.add(old.branch)
        return [branch for branch in self._branches if branch not in kept]


def _extends(new: KnownRequest, old: KnownRequest) -> bool:
    if new.conversation != old.conversation:
        return False
    return new.sent.extends(old.sent) and new.forwarded.extends(old.forwarded)
