"""The ledger's SQLite format.

Invariants: a text is stored under its digest and checked against it when read, so damage cannot change a request;
a text lives as long as an entry names it; no statement scans the tables.
"""

import sqlite3
import time

from .jsontext import digest, dumps, loads
from .limits import LEDGER_DAYS
from .plan import Plan, Told

VERSION = 1
APPLICATION_ID = 0x5354424C
_LOCK_WAIT_SECONDS = 0.04
_TOOL_SETS_COMPARED = 128
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS texts (digest TEXT PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS entries (
    prefix BLOB, tool_set TEXT, catalog TEXT NOT NULL, told TEXT NOT NULL, used REAL NOT NULL,
    PRIMARY KEY (prefix, tool_set)
) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_use ON entries (used);
CREATE INDEX IF NOT EXISTS by_prefix_and_use ON entries (prefix, used);
CREATE INDEX IF NOT EXISTS by_catalog ON entries (catalog);
CREATE INDEX IF NOT EXISTS by_told ON entries (told);
{
    "".join(
        f'''CREATE TRIGGER IF NOT EXISTS sweep_on_{event} AFTER {event} ON entries BEGIN
        DELETE FROM texts WHERE digest = old.catalog AND NOT EXISTS (SELECT 1 FROM entries WHERE catalog = old.catalog);
        DELETE FROM texts WHERE digest = old.told AND NOT EXISTS (SELECT 1 FROM entries WHERE told = old.told);
    END;'''
        for event in ("delete", "update")
    )
}
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""


class Damaged(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def tool_set_of(declared: dict[str, str]) -> str:
    return digest(dumps(declared, sort_keys=True))


class Store:
    def __init__(self, location: str, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._db = sqlite3.connect(location, timeout=_LOCK_WAIT_SECONDS)
        try:
            self._prepare()
        except sqlite3.Error:
            self.close()
            raise

    def _prepare(self) -> None:
        owner, version, tables = self._db.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if version > VERSION:
            raise sqlite3.DatabaseError(f"format {version} is from a newer version of stable-tools")
        if tables and owner != APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another program's database")
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        if not tables:
            self._db.executescript(_SCHEMA)
        with self._db:
            self._db.execute("DELETE FROM entries WHERE used < ?", (_expiry(),))

    def close(self) -> None:
        self._db.close()

    def exact(self, prefix: bytes, tool_set: str) -> list[Plan]:
        return self._plans("AND tool_set = ?", prefix, tool_set)

    def latest(self, prefix: bytes) -> list[Plan]:
        return self._plans("ORDER BY used DESC LIMIT ?", prefix, _TOOL_SETS_COMPARED)

    def _plans(self, clause: str, *values: object) -> list[Plan]:
        rows = self._db.execute(
            f"""SELECT catalog, c.body, told, t.body FROM entries
            LEFT JOIN texts c ON c.digest = catalog LEFT JOIN texts t ON t.digest = told WHERE prefix = ? {clause}""",
            values,
        ).fetchall()
        return [Plan(_checked(*row[:2]), Told.model_validate(loads(_checked(*row[2:])))) for row in rows]

    def save(self, prefix: bytes, plan: Plan) -> None:
        told = dumps(plan.told.model_dump(mode="json"))
        texts = [(digest(text), text) for text in (plan.catalog, told)]
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO texts VALUES (?, ?)", texts)
            self._db.execute(
                """INSERT INTO entries VALUES (?, ?, ?, ?, ?)
                ON CONFLICT DO UPDATE SET catalog = excluded.catalog, told = excluded.told, used = excluded.used""",
                (prefix, tool_set_of(plan.told.declared), texts[0][0], texts[1][0], time.time()),
            )
            self._drop_oldest(4, before=_expiry())
            while self._size() > self._max_bytes and self._drop_oldest(4, before=float("inf")):
                pass

    def _drop_oldest(self, count: int, before: float) -> int:
        return self._db.execute(
            """DELETE FROM entries WHERE (prefix, tool_set) IN
            (SELECT prefix, tool_set FROM entries WHERE used < ? ORDER BY used LIMIT ?)""",
            (before, count),
        ).rowcount

    def _size(self) -> int:
        pages, free, size = (
            int(self._db.execute(f"PRAGMA {name}").fetchone()[0])
            for name in ("page_count", "freelist_count", "page_size")
        )
        return (pages - free) * size


def _expiry() -> float:
    return time.time() - LEDGER_DAYS * 86400


def _checked(expected: str, body: object) -> bytes:
    if not isinstance(body, bytes) or digest(body) != expected:
        raise Damaged("a stored text does not match its digest")
    return body
