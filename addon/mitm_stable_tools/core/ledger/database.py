"""An SQLite file that is private, shared by processes, and allowed to fail.

Invariants: no fault of the disk reaches the caller; each outage is logged once; a
request waits for a lock once at most; only a format that says so is ever emptied.
"""

import logging
import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_LOCK_WAIT_SECONDS = 0.04
_SIDE_FILES = ("-wal", "-shm")
logger = logging.getLogger("stable_tools")


class Format(NamedTuple):
    title: str
    file_name: str
    application_id: int
    migrations: tuple[str, ...]  # the nth makes version n out of the one before
    tidy: Callable[[sqlite3.Connection], None]  # drops what is too old or too much
    consequence: str  # of an outage
    discards_up_to: int = 0  # a file of these versions is emptied; the rest count on

    @property
    def version(self) -> int:
        return self.discards_up_to + len(self.migrations)


class Damaged(sqlite3.DatabaseError):
    sqlite_errorcode = sqlite3.SQLITE_CORRUPT


def version_of(db: sqlite3.Connection, format: Format) -> int:
    owner, version, tables = db.execute(
        """SELECT *, (SELECT count(*) FROM sqlite_master)
        FROM pragma_application_id, pragma_user_version"""
    ).fetchone()
    if version > format.version:
        message = f"format {version} is from a newer version of stable-tools"
        raise sqlite3.DatabaseError(message)
    if tables and owner != format.application_id:
        raise sqlite3.DatabaseError("it is another program's database")
    return int(version)


def connect(location: str, format: Format) -> sqlite3.Connection:
    db = sqlite3.connect(location, timeout=_LOCK_WAIT_SECONDS)
    try:
        version = version_of(db, format)
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;")
        if version < format.version:
            _migrate(db, format, version)
        with db:
            format.tidy(db)
    except sqlite3.Error:
        db.close()
        raise
    return db


def _migrate(db: sqlite3.Connection, format: Format, version: int) -> None:
    if 0 < version <= format.discards_up_to:
        _empty(db)
    pending = format.migrations[max(0, version - format.discards_up_to) :]
    try:
        db.executescript(
            f"""BEGIN IMMEDIATE; {"".join(pending)}
            PRAGMA application_id = {format.application_id};
            PRAGMA user_version = {format.version};
            COMMIT;"""
        )
    except sqlite3.OperationalError:
        db.rollback()
        if version_of(db, format) != format.version:  # else another process was first
            raise


def _empty(db: sqlite3.Connection) -> None:
    """Leaves nothing of the old rows in the file's free pages, nor in its log."""
    tables = db.execute(
        "SELECT name FROM sqlite_master WHERE type = 'table'"
    ).fetchall()
    for (table,) in tables:
        db.execute(f'DROP TABLE IF EXISTS "{table}"')
    db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE);")


class Database:
    def __init__(self, path: Path, format: Format) -> None:
        self.path = path
        self._format = format
        self._db: sqlite3.Connection | None = None
        self._opened: os.stat_result | None = None
        self._usable = False  # for the rest of this request
        self._has_written = False  # in this request
        self._in_outage = False

    def begin(self) -> None:
        """Starts a request's work. A deleted or replaced file is opened anew."""
        if self._usable and self._has_written:  # a full disk lets some writes through
            self._in_outage = False
        self._usable = True
        self._has_written = False
        try:
            if not self._is_current():
                self._open()
        except (sqlite3.Error, OSError) as error:
            self._fail(error)

    def read[T](self, query: Callable[[sqlite3.Connection], T], default: T) -> T:
        if self._db and self._usable:
            try:
                return query(self._db)
            except sqlite3.Error as error:
                self._fail(error)
        return default

    def write(self, change: Callable[[sqlite3.Connection], object]) -> bool:
        def commit(db: sqlite3.Connection) -> bool:
            with db:
                change(db)
            self._has_written = True
            return True

        return self.read(commit, False)

    def close(self) -> None:
        if self._db:
            self._db.close()
            self._db = None

    def _is_current(self) -> bool:
        if self._db is None or self._opened is None:
            return False
        try:
            return os.path.samestat(self._opened, self.path.stat())
        except FileNotFoundError:
            return False

    def _open(self) -> None:
        self.close()
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self.path.exists():
            # Another process may still hold those of the deleted file open.
            for suffix in _SIDE_FILES:
                Path(f"{self.path}{suffix}").unlink(missing_ok=True)
            self.path.touch(mode=0o600)
        self._opened = self.path.stat()
        self._db = connect(str(self.path), self._format)

    def _fail(self, error: Exception) -> None:
        self._usable = False
        outcome = self._format.consequence
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code != sqlite3.SQLITE_BUSY:
            self.close()
        # Under another name, it may be a file of the user's that was named by mistake.
        is_ours = self.path.name == self._format.file_name
        if is_ours and code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            with suppress(sqlite3.Error, OSError):
                outcome = f"it is kept as {self._set_aside()}, and a new one has begun"
        if not self._in_outage:
            self._in_outage = True
            title = self._format.title
            logger.warning(
                f"cannot use the {title} {self.path} ({error}); {outcome}",
                extra={"for_the_user": True},
            )

    def _set_aside(self) -> str:
        kept = f"{self.path}.damaged-{time.time_ns()}"
        for suffix in (*_SIDE_FILES, ""):
            with suppress(FileNotFoundError):
                Path(f"{self.path}{suffix}").rename(kept + suffix)
        self._open()
        self._usable = True
        return kept
