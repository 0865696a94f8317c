import click
from rich.console import Console

from ..core.printable import printable


def console(stderr: bool = False) -> Console:
    """It takes nothing in a text for markup, since traffic may have written it."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def counted(number: int, noun: str, plural: str = "") -> str:
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {plural or noun + 's'}"


class Refusal(click.ClickException):
    """One line, without the usage text."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
