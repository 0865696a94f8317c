"""What `status` and `why` read: counters, causes, ids and names, and no other text.

Rows are kept in the order that they came, and dropped only by their number. The clock
decides nothing here, since it may be wrong.
"""

import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from ..core.jsontext import dumps, loads
from ..core.ledger.database import Database, Format, version_of
from ..core.limits import HISTORY_REQUESTS
from ..core.printable import printable
from .summary import Summary
from .verdict import Cause, Verdict

_VERSION_1 = """
CREATE TABLE IF NOT EXISTS requests (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, conversation TEXT NOT NULL,
    model TEXT NOT NULL, prompt INTEGER, cached INTEGER, saved INTEGER NOT NULL,
    prevented INTEGER NOT NULL, unwrapped INTEGER NOT NULL, repaired INTEGER NOT NULL,
    cause TEXT NOT NULL, miss BLOB
);
CREATE INDEX IF NOT EXISTS by_time ON requests (time);
"""
_VERSION_2 = """
ALTER TABLE requests ADD COLUMN session TEXT NOT NULL DEFAULT '';
ALTER TABLE requests ADD COLUMN output INTEGER;
ALTER TABLE requests ADD COLUMN gave_way TEXT NOT NULL DEFAULT '';
DROP INDEX IF EXISTS by_time;
"""
_VERSION_3 = """
ALTER TABLE requests ADD COLUMN key_end TEXT NOT NULL DEFAULT '';
ALTER TABLE requests ADD COLUMN corrected INTEGER NOT NULL DEFAULT 0;
ALTER TABLE requests ADD COLUMN held_lines TEXT NOT NULL DEFAULT '';
"""
_LONGEST_NAME = 100
_MOST_LINES = 50
_UNWRITTEN_ROWS = 1000


def _drop_oldest(db: sqlite3.Connection) -> None:
    db.execute(
        "DELETE FROM requests WHERE id <= (SELECT max(id) FROM requests) - ?",
        (HISTORY_REQUESTS,),
    )


FORMAT = Format(
    title="history",
    file_name="stable-tools-history.sqlite3",
    application_id=0x53544248,
    migrations=(_VERSION_1, _VERSION_2, _VERSION_3),
    tidy=_drop_oldest,
    consequence="`status` and `why` may lack these requests",
)
FILE_NAME = FORMAT.file_name


class Row(NamedTuple):
    time: float
    conversation: str
    model: str
    prompt: int | None  # the provider's own counters
    cached: int | None
    saved: int  # tokens, estimated
    prevented: int  # misses
    unwrapped: int  # calls
    repaired: int
    cause: str  # empty if the request failed
    miss: Verdict | None
    session: str = ""  # the agent's own id
    output: int | None = None  # tokens
    gave_way: str = ""  # what failed, if the wrapper was given up at this request
    key_end: str = ""  # see `Route`
    corrected: bool = False  # the counters are not as the reply had them
    held_lines: tuple[int, ...] = ()  # of the system prompt. Their text is not kept.

    @property
    def failed(self) -> bool:
        return not self.cause

    @property
    def is_new(self) -> bool:
        return self.cause == Cause.NEW


_COLUMNS = ", ".join(Row._fields)


def row_of(summary: Summary) -> Row:
    row = Row(
        time=summary.time,
        conversation=summary.conversation,
        model=summary.answered_by,
        prompt=None,
        cached=None,
        saved=0,
        prevented=0,
        unwrapped=sum(call.unwrapped for call in summary.calls),
        repaired=sum(call.repaired for call in summary.calls),
        cause="",
        miss=None,
        session=summary.session,
        gave_way=summary.gave_way,
        key_end=summary.key_end,
        corrected=summary.corrected,
        held_lines=tuple(summary.held_lines[:_MOST_LINES]),
    )
    if summary.failed:
        return row
    if usage := summary.usage:
        row = row._replace(
            prompt=usage.prompt, cached=usage.cached, output=usage.output
        )
    # A request that we could not diagnose was answered all the same.
    finding = summary.finding or Verdict(cause=Cause.NEW)
    return row._replace(
        saved=summary.saved,
        prevented=int(summary.prevented),
        cause=finding.cause,
        miss=finding if finding.is_miss else None,
    )


class History:
    def __init__(self, path: Path) -> None:
        self._database = Database(path, FORMAT)
        self._unwritten: deque[Row] = deque(maxlen=_UNWRITTEN_ROWS)

    def add(self, row: Row) -> None:
        """A row that cannot be written now is tried again with the next."""
        self._unwritten.append(row)
        self._flush()

    def close(self) -> None:
        if self._unwritten:
            self._flush()
        self._database.close()

    def _flush(self) -> None:
        self._database.begin()
        if self._database.write(self._insert):
            self._unwritten.clear()

    def _insert(self, db: sqlite3.Connection) -> None:
        places = ", ".join(f":{name}" for name in Row._fields)
        db.executemany(
            f"INSERT INTO requests ({_COLUMNS}) VALUES ({places})",
            map(_stored, self._unwritten),
        )
        _drop_oldest(db)


def read(path: Path) -> list[Row]:
    """Oldest first. Raises sqlite3.Error, ValueError or Unsupported for a bad file."""
    stored = _query(path, f"SELECT {_COLUMNS} FROM requests ORDER BY id")
    return list(map(_restored, stored))


def sessions(path: Path) -> set[str]:
    """The agents' own ids of those that came through the proxy. Raises as `read`."""
    query = "SELECT DISTINCT session FROM requests WHERE session != ''"
    return {session for (session,) in _query(path, query)}


def _query(path: Path, query: str) -> Iterator[tuple[Any, ...]]:
    if not path.exists():
        return
    uri = f"{path.absolute().as_uri()}?mode=ro"
    with (
        closing(sqlite3.connect(uri, uri=True)) as file,
        closing(sqlite3.connect(":memory:")) as copy,
    ):
        # An older format is converted in a copy, so that reading changes nothing.
        file.execute("BEGIN")
        version = version_of(file, FORMAT)
        file.backup(copy)
        copy.executescript("".join(FORMAT.migrations[version:]))
        yield from copy.execute(query)


def _stored(row: Row) -> dict[str, object]:
    fields = row._asdict()
    for name in ("model", "session", "key_end"):
        fields[name] = printable(fields[name][:_LONGEST_NAME])
    fields["held_lines"] = " ".join(map(str, row.held_lines))
    if row.miss:
        names = [name[:_LONGEST_NAME] for name in row.miss.names]
        fields["miss"] = dumps({**row.miss.model_dump(), "names": names})
    return fields


def _restored(stored: tuple[Any, ...]) -> Row:
    fields = dict(zip(Row._fields, stored, strict=True))
    fields["held_lines"] = tuple(map(int, fields["held_lines"].split()))
    if fields["miss"]:
        fields["miss"] = Verdict.model_validate(loads(fields["miss"]))
    return Row(**fields)
