import sqlite3
from pathlib import Path

from ...core.limits import Unsupported
from ...explain import history
from ..console import Refusal

HOW_TO_START = (
    "No request is in the history yet. To start: stable-tools run -- claude\n"
    "`serve` and `mitmdump -s` count too, unless stable_tools_history is false."
)


def rows_in(confdir: Path) -> list[history.Row]:
    path = confdir.expanduser() / history.FILE_NAME
    try:
        return history.read(path)
    except (sqlite3.Error, OSError, ValueError, Unsupported) as error:
        raise Refusal(f"cannot read the history {path}: {error}") from None


def key_of(row: history.Row) -> str:
    """As providers' own consoles show a key. Empty for a short one, or none."""
    return row.key_end and f"...{row.key_end}"
