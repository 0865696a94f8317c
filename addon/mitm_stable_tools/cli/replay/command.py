import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from pathlib import Path

import click
from click.core import ParameterSource
from pydantic import BaseModel, ValidationError

from ...core.jsontext import Object
from ...core.printable import printable
from ...core.settings import Settings, explain
from ...proxy.recording.private_files import open_private
from ..bundled import DEMO
from ..console import Refusal
from ..flow_files import holds_data, recordings_in
from ..prices import Prices, price_option
from ..provider import LiveServer, key_in, key_option, pause_option
from ..urls import base_url
from .analysis import Assumptions
from .check import CheckReport
from .check_output import print_checks
from .fixtures import Fixtures
from .live import Sender
from .page import render_page
from .reply_cap import DEFAULT_CAP
from .report import Report
from .reporting import analyse, analyse_live
from .template import Template
from .terminal import print_report
from .translator.bench import Bench

_ABOUT_THE_DEMO = (
    "A bundled recording: real Claude Code and opencodex, scrubbed. "
    "The provider was scripted."
)
_ABOUT_THE_STAND_IN = (
    "The counters are those of the stand-in provider's simulated cache. "
    "To judge the translator, add --check."
)
_NO_KEY = "sk-stand-in"
_OUR_PAGE = re.compile(rb"(?is)<!doctype html>.*<title>[^<]*stable-tools replay")
_PAGE_HEAD_BYTES = 4096
_SWITCH = "stable_tools"
_CLEARS = {"clear": True, "keep": False}
_NEED_A_SERVER = ("provider_port", "model", "max_tokens", "key_env", "pause")
_NEED_A_REPORT = ("details", "html", "prices", "template", "thinking")


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False))
@click.option(
    "--check",
    is_flag=True,
    help="Fail if today's output differs from the recorded one, if a request failed, "
    "or if the counters show a miss that nothing explains. With --provider-port, fail "
    "if the translator loses something, changes a call or breaks the cache.",
)
@click.option("--update", is_flag=True, help="Write today's output into the files.")
@click.option(
    "--require-scrubbed",
    is_flag=True,
    help="With --check or --update, fail on a file that scrub did not write.",
)
@click.option(
    "--to",
    metavar="URL",
    help="Send the requests to this live translator or provider. This spends tokens, "
    "unless you give --provider-port.",
)
@click.option(
    "--provider-port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="With --to, serve a stand-in provider on this loopback port, as the "
    "translator's upstream. It needs no key, and by default no pause and no cap.",
)
@click.option("--model", help="With --to, ask for this model instead.")
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    default=DEFAULT_CAP,
    show_default=True,
    help="With --to, cap each reply at this many tokens.",
)
@key_option
@pause_option
@click.option(
    "--details",
    is_flag=True,
    help="Also print each request's figures, and the lines that changed at each break.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Also write a page with charts.",
)
@price_option
@click.option(
    "--set",
    "options",
    multiple=True,
    metavar="OPTION=VALUE",
    help="Override a recorded stable_tools_* option. With --to, stable_tools=false "
    "sends the client's own requests.",
)
@click.option(
    "--template",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Lay out prompts with this Jinja chat template, not as DeepSeek does.",
)
@click.option(
    "--thinking",
    type=click.Choice(list(_CLEARS)),
    help="What GLM's endpoint does with earlier reasoning, where a request does not "
    "say. By default, judged by the recorded URL.",
)
def replay(
    paths: tuple[Path, ...],
    check: bool,
    update: bool,
    require_scrubbed: bool,
    to: str | None,
    provider_port: int | None,
    model: str | None,
    max_tokens: int,
    key_env: str,
    pause: float,
    details: bool,
    as_json: bool,
    html: Path | None,
    prices: Prices,
    options: tuple[str, ...],
    template: Path | None,
    thinking: str | None,
) -> None:
    """Run recordings through today's code, offline unless you give --to.

    A path is a flow file, HAR or a folder of them, and may be compressed. With none,
    run a bundled recording. Exits with 1 if a cache break or a wrong call remains, or
    if --check fails; else with 2 if something could not be read or sent.
    """
    given = _flags_given(click.get_current_context())
    _refuse_what_would_be_ignored(given)
    if html and holds_data(html) and not _is_our_page(html):
        raise Refusal(
            f"{html} exists and is not a page that replay wrote, so it stays as it is. "
            "Give --html the page's own name, such as report.html"
        )
    if (check or update) and not paths:
        raise Refusal("nothing to check: name a recording, or a folder of them")
    settings = _overrides(options)
    rewrites = settings.pop(_SWITCH, True)
    if not rewrites and to is None:
        raise click.UsageError(f"--set {_SWITCH}=false needs --to")
    problems: list[str] = []
    files = recordings_in(paths or [DEMO], problems)

    if (check or update) and to is None:
        fixtures = Fixtures(settings, require_scrubbed)
        fixtures.report.problems += problems
        for path in files:
            if update:
                fixtures.update(path)
            else:
                fixtures.check(path)
        arguments = [*map(str, paths), *(f"--set={each}" for each in options)]
        sys.exit(_show_checks(fixtures.report, as_json, arguments))

    checks = CheckReport()
    with Template(template) if template else nullcontext() as layout:
        assumed = Assumptions(settings, layout, _CLEARS.get(thinking or ""))
        if to is None:
            report = analyse(files, prices, assumed)
        else:
            # The defaults guard against a bill, and the stand-in sends none.
            bench = Bench(provider_port) if provider_port else None
            has_key = not bench or "key_env" in given or os.environ.get(key_env)
            sender = Sender(
                LiveServer(
                    base_url(to, "--to"), key_in(key_env) if has_key else _NO_KEY
                ),
                model,
                max_tokens if not bench or "max_tokens" in given else None,
                pause if not bench or "pause" in given else 0,
                settings,
                rewrites,
                bench,
                require_scrubbed,
            )
            with_costs = not (bench and check)
            with bench.serving() if bench else nullcontext():
                report, checks = analyse_live(
                    files, prices, assumed, sender, with_costs
                )
    if provider_port:
        report.notes.append(_ABOUT_THE_STAND_IN)
    report.problems += problems
    if not paths and to is None:
        report.notes.append(_ABOUT_THE_DEMO)
    if html and report.conversations:
        _write_page(report, html)
    if not check:
        sys.exit(_show_report(report, as_json, details))
    if report.conversations and not as_json:
        print_report(report, details)
        click.echo()
    checks.problems = report.problems
    sys.exit(_show_checks(checks, as_json))


def _flags_given(context: click.Context) -> dict[str, str]:
    return {
        str(option.name): option.opts[0]
        for option in context.command.params
        if context.get_parameter_source(str(option.name)) is not ParameterSource.DEFAULT
    }


def _refuse_what_would_be_ignored(given: dict[str, str]) -> None:
    is_test = given.keys() & {"check", "update"}
    makes_no_report = is_test and ("to" not in given or "provider_port" in given)
    for name, flag in given.items():
        if name in _NEED_A_SERVER and "to" not in given:
            raise click.UsageError(f"{flag} needs --to")
        if name in _NEED_A_REPORT and makes_no_report:
            raise click.UsageError(f"--check and --update make no report for {flag}")
        if name == "require_scrubbed" and not is_test:
            raise click.UsageError(f"{flag} needs --check or --update")
        if name in ("check", "to") and "update" in given:
            raise click.UsageError(f"give either --update or {flag}")


def _show_report(report: Report, as_json: bool, details: bool) -> int:
    """Gives the exit status."""
    if as_json:
        _print_json(report)
    elif report.conversations:
        print_report(report, details)
    _print_problems(report.problems)
    if report.breaks or report.wrong_calls:
        return 1
    return 2 if report.problems else 0


def _show_checks(
    checks: CheckReport, as_json: bool, arguments: Sequence[str] = ()
) -> int:
    """Gives the exit status."""
    if as_json:
        _print_json(checks)
    else:
        print_checks(checks, arguments)
    _print_problems(checks.problems)
    return checks.exit_status


def _print_json(report: BaseModel) -> None:
    click.echo(json.dumps(report.model_dump(), indent=2))


def _print_problems(problems: list[str]) -> None:
    for problem in problems:
        click.echo(printable(problem), err=True)


def _write_page(report: Report, path: Path) -> None:
    """It is private, since it quotes the lines that changed."""
    try:
        with open_private(path, "w", encoding="utf-8") as file:
            file.write(render_page(report))
    except OSError as error:
        report.problems.append(f"cannot write {path}: {error.strerror}")


def _is_our_page(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        return bool(_OUR_PAGE.match(file.read(_PAGE_HEAD_BYTES)))
    return False


class _Options(Settings):
    stable_tools: bool = True


def _overrides(options: Sequence[str]) -> Object:
    values: Object = {}
    for option in options:
        name, _, value = option.partition("=")
        name = name.strip().replace("-", "_").removeprefix("stable_tools_")
        if name not in _Options.model_fields:
            known = ", ".join(f"stable_tools_{name}" for name in Settings.model_fields)
            raise click.UsageError(f"--set takes {_SWITCH}, {known}")
        if _Options.model_fields[name].annotation is bool:
            values[name] = value or True
        else:
            values.setdefault(name, []).append(value)
    try:
        return _Options(**values).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise click.UsageError(
            explain(error).replace(f"{_SWITCH}_{_SWITCH}", _SWITCH)
        ) from None
