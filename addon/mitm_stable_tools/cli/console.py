"""What the commands share of writing to a terminal."""

from collections.abc import Container, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..core.printable import printable

# rich is loaded only when it is used, since `run` has to start fast.
if TYPE_CHECKING:
    from rich.console import Console

_WIDEST_TABLE = 1000
DEFAULT_CONFDIR = "~/.mitmproxy"

confdir_option = click.option(
    "--confdir",
    type=click.Path(file_okay=False, path_type=Path),
    default=DEFAULT_CONFDIR,
    show_default=True,
    help="The proxy's confdir, where the history is.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
limit_option = partial(
    click.option,
    "-n",
    "--limit",
    type=click.IntRange(1),
    show_default=True,
    help="How many misses to show.",
)


def console(stderr: bool = False) -> "Console":
    """It takes nothing in a text for markup, since traffic may have written it."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_table(
    headings: Sequence[str],
    rows: Sequence[Sequence[str]],
    text: Container[int] = (0,),
    has_total: bool = False,
) -> None:
    """The columns in `text` hold words, and the others figures. No cell is cut."""
    from rich import box
    from rich.table import Table

    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for number, heading in enumerate(headings):
        table.add_column(heading, justify="left" if number in text else "right")
    for row in rows:
        table.add_row(*map(printable, row))
    if has_total:
        table.rows[-1].style = "bold"
    out = console()
    out.width = _WIDEST_TABLE
    with out.capture() as drawn:
        out.print(table)
    for line in drawn.get().splitlines():
        click.echo(line.rstrip())


def counted(number: int, noun: str, plural: str = "") -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


class Refusal(click.ClickException):
    """One line, without the usage text."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
