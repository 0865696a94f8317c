"""The ledger's SQLite format.

Invariants: a text is stored under its digest and checked against it when read, so
damage cannot change a request; a text lives as long as an entry names it.
"""

import time
from sqlite3 import Connection
from typing import NamedTuple

from ..jsontext import digest, dumps, loads
from ..limits import LEDGER_BYTES, LEDGER_DAYS
from .database import Damaged, Format
from .plan import Plan
from .setbacks import Setbacks

_DAY = 86400
# However old they look, since the clock may be wrong.
_ENTRIES_ALWAYS_KEPT = 1000
_SCHEMA = """
CREATE TABLE IF NOT EXISTS texts (digest TEXT PRIMARY KEY, body BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY, prefix BLOB NOT NULL, key TEXT NOT NULL, time REAL NOT NULL,
    tools INTEGER NOT NULL, catalog TEXT NOT NULL, plan TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS by_prefix ON entries (prefix);
CREATE INDEX IF NOT EXISTS by_key ON entries (prefix, key);
CREATE INDEX IF NOT EXISTS by_time ON entries (time);
CREATE INDEX IF NOT EXISTS by_catalog ON entries (catalog);
CREATE INDEX IF NOT EXISTS by_plan ON entries (plan);
CREATE TRIGGER IF NOT EXISTS sweep AFTER DELETE ON entries BEGIN
    DELETE FROM texts WHERE digest = old.catalog
        AND NOT EXISTS (SELECT 1 FROM entries WHERE catalog = old.catalog);
    DELETE FROM texts WHERE digest = old.plan
        AND NOT EXISTS (SELECT 1 FROM entries WHERE plan = old.plan);
END;
CREATE TABLE IF NOT EXISTS setbacks (
    name TEXT PRIMARY KEY, time REAL NOT NULL, body TEXT NOT NULL
);
"""


class Place(NamedTuple):
    """Where a plan is filed."""

    prefix: bytes  # a hash of the history that it covers
    key: str  # tells apart the conversations that share that hash


class Found(NamedTuple):
    time: float
    place: Place
    plan: Plan


def tidy(db: Connection, limit: int = LEDGER_BYTES) -> None:
    db.execute(
        """DELETE FROM entries
        WHERE time < ? AND id <= (SELECT max(id) FROM entries) - ?""",
        (time.time() - LEDGER_DAYS * _DAY, _ENTRIES_ALWAYS_KEPT),
    )
    db.execute("DELETE FROM setbacks WHERE time < ?", (time.time() - _DAY,))
    while _size(db) > limit and _drop_oldest(db):
        pass


# Earlier formats hold words that we no longer send, and may hold a hosted tool's token.
FORMAT = Format(
    title="ledger",
    file_name="stable-tools-ledger.sqlite3",
    application_id=0x5354424C,
    migrations=(_SCHEMA,),
    tidy=tidy,
    consequence="going on from memory, so an open conversation may miss once",
    discards_up_to=3,
)


def known_among(db: Connection, prefixes: list[bytes]) -> list[bytes]:
    places = ",".join("?" * len(prefixes))
    query = f"SELECT DISTINCT prefix FROM entries WHERE prefix IN ({places})"
    return [prefix for (prefix,) in db.execute(query, prefixes)]


def find(db: Connection, place: Place, limit: int, most_tools: float) -> list[Found]:
    """The latest plans for this prefix whose key starts with that of `place`."""
    # One statement, since another process may sweep a text between two.
    rows = db.execute(
        """SELECT time, key, catalog, c.body, plan, p.body FROM (
            SELECT * FROM entries WHERE prefix = ? AND key BETWEEN ? AND ?
            AND tools <= ? ORDER BY id DESC LIMIT ?
        )
        LEFT JOIN texts c ON c.digest = catalog LEFT JOIN texts p ON p.digest = plan
        ORDER BY id DESC""",
        (place.prefix, place.key, place.key + "~", most_tools, limit),
    ).fetchall()
    found = []
    for saved, key, catalog_digest, catalog, plan_digest, stored in rows:
        plan = Plan.model_validate(loads(_checked(plan_digest, stored)))
        plan.catalog.text = _checked(catalog_digest, catalog)
        found.append(Found(saved, Place(place.prefix, key), plan))
    return found


def _checked(expected: str, body: object) -> bytes:
    if not isinstance(body, bytes) or digest(body) != expected:
        raise Damaged("a stored text does not match its digest")
    return body


def add(db: Connection, place: Place, plan: Plan) -> None:
    texts = [plan.catalog.text, dumps(plan.model_dump(exclude_defaults=True))]
    digests = list(map(digest, texts))
    db.executemany(
        "INSERT OR IGNORE INTO texts VALUES (?, ?)", zip(digests, texts, strict=True)
    )
    db.execute(
        "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?)",
        (*place, time.time(), len(plan.catalog.digests), *digests),
    )


def remove_latest(db: Connection, place: Place) -> None:
    db.execute(
        """DELETE FROM entries WHERE id =
        (SELECT max(id) FROM entries WHERE prefix = ? AND key = ?)""",
        place,
    )


def replace(db: Connection, place: Place, plan: Plan) -> None:
    remove_latest(db, place)
    add(db, place, plan)


def _drop_oldest(db: Connection) -> int:
    return db.execute(
        "DELETE FROM entries WHERE id IN (SELECT id FROM entries ORDER BY id LIMIT 4)"
    ).rowcount


def _size(db: Connection) -> int:
    pages = db.execute("PRAGMA page_count").fetchone()[0]
    free = db.execute("PRAGMA freelist_count").fetchone()[0]
    return int((pages - free) * db.execute("PRAGMA page_size").fetchone()[0])


def setbacks(db: Connection, names: list[str]) -> list[tuple[float, str, str]]:
    """The time, name and JSON of each that is less than a day old."""
    places = ",".join("?" * len(names))
    query = (
        f"SELECT time, name, body FROM setbacks WHERE name IN ({places}) AND time > ?"
    )
    return db.execute(query, (*names, time.time() - _DAY)).fetchall()


def save_setbacks(db: Connection, names: list[str], saved: Setbacks) -> None:
    rows = [(name, time.time(), saved.model_dump_json()) for name in names]
    db.executemany("INSERT OR REPLACE INTO setbacks VALUES (?, ?, ?)", rows)
