import json
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import click
from pydantic import ValidationError

from ...core.jsontext import Object
from ...core.printable import printable
from ...core.settings import Settings, explain
from ..bundled import DEMO
from ..flows import read_flows
from .analysis import Analysis
from .page import render_page
from .prices import DEFAULTS, Price, parse_price
from .report import Report
from .terminal import print_report

_PROGRESS_SECONDS = 2


@click.command()
@click.argument("files", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Also write a page with charts.")
@click.option(
    "--price",
    "prices",
    multiple=True,
    type=parse_price,
    metavar="[MODELS=]HIT/MISS",
    help="USD per million prompt tokens, cached and not.",
)
@click.option(
    "--set", "options", multiple=True, metavar="OPTION=VALUE", help="Override a recorded stable_tools_* option."
)
def replay(
    files: tuple[Path, ...], as_json: bool, html: Path | None, prices: tuple[Price, ...], options: tuple[str, ...]
) -> None:
    """Run flow files or HAR through today's code, offline. With no file, run a bundled recording.

    Exits with 1 if a cache break or a wrong call remains, else with 2 if something could not be read.
    """
    if html and any(html.resolve() == file.resolve() for file in files):
        raise click.UsageError("--html would overwrite the recording")
    report = analyse(files or [DEMO], prices, _overrides(options))
    if not files:
        report.notes.append("A bundled recording: real Claude Code and opencodex, scrubbed. The provider was scripted.")
    if html and report.conversations:
        try:
            html.write_text(render_page(report), encoding="utf-8")
        except OSError as error:
            report.problems.append(f"cannot write {html}: {error.strerror}")
    if as_json:
        click.echo(json.dumps(report.model_dump(), indent=2))
    elif report.conversations:
        print_report(report)
    for problem in report.problems:
        click.echo(printable(problem), err=True)
    sys.exit(1 if report.breaks or report.wrong_calls else 2 if report.problems else 0)


def analyse(files: Sequence[Path], prices: Sequence[Price] = (), overrides: Object | None = None) -> Report:
    report = Report(prices=[*prices, *DEFAULTS])
    for path in files:
        before = len(report.conversations), len(report.problems)
        Analysis(path, report, overrides or {}).run(read_flows(path, report.problems, _progress(path)))
        if before == (len(report.conversations), len(report.problems)):
            report.problems.append(
                f"{path}: no Chat or Responses Lite request with tools for a selected model. "
                "To select others: --set stable_tools_models=GLOB"
            )
    return report


def _overrides(options: Sequence[str]) -> Object:
    values: Object = {}
    for option in options:
        name, _, value = option.partition("=")
        name = name.removeprefix("stable_tools_")
        if name not in Settings.model_fields:
            raise click.UsageError(f"--set takes {', '.join(f'stable_tools_{name}' for name in Settings.model_fields)}")
        is_flag = Settings.model_fields[name].annotation is bool
        values[name] = (value or True) if is_flag else [*values.get(name, []), value]
    try:
        return Settings(**values).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise click.UsageError(explain(error)) from None


def _progress(path: Path) -> Callable[[int], None]:
    last, flows = time.monotonic(), 0

    def show(position: int) -> None:
        nonlocal last, flows
        flows += 1
        if time.monotonic() - last > _PROGRESS_SECONDS:
            last = time.monotonic()
            click.echo(
                printable(f"{path}: flow {flows}, {position / max(position, path.stat().st_size):.0%} read"), err=True
            )

    return show
