import sqlite3
from pathlib import Path

import click

from ...core.limits import Unsupported
from ...explain import history
from ..console import Refusal
from ..launching import DEFAULT_CONFDIR

HOW_TO_START = (
    "No request is in the history yet. To start: stable-tools run -- claude\n"
    "`serve` and `mitmdump -s` count too, unless stable_tools_history is false."
)

confdir_option = click.option(
    "--confdir",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_CONFDIR,
    show_default=True,
    help="The proxy's confdir, where the history is.",
)


def rows_in(confdir: Path) -> list[history.Row]:
    path = confdir.expanduser() / history.FILE_NAME
    try:
        return history.read(path)
    except (sqlite3.Error, OSError, ValueError, Unsupported) as error:
        raise Refusal(f"cannot read the history {path}: {error}") from None
