import os
import sys
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import SplitResult

import click

from ...core.printable import printable
from .. import launching
from ..console import Refusal
from . import foreground, routing, trust
from .claude_settings import ClaudeSettings, with_variables
from .proxy import Orders, Proxy
from .summary import summary

_TRUSTED = "ssl_verify_upstream_trusted_ca"
_ABOUT_OCX = (
    "`ocx claude` uses a detached opencodex, which keeps the environment that it first "
    "started with. Run `ocx stop` and `ocx start`, and then "
    "`stable-tools run --upstream http://127.0.0.1:10100 -- claude`"
)


@click.command(context_settings={"allow_interspersed_args": False})
@click.option(
    "--upstream",
    metavar="URL",
    help="The provider's or translator's base URL. By default, ANTHROPIC_BASE_URL "
    "and OPENAI_BASE_URL; with neither, the command gets HTTPS_PROXY.",
)
@launching.record_option
@click.option(
    "--log",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Append the proxy's log to this file.",
)
@launching.set_option
@click.argument("command", nargs=-1, metavar="-- COMMAND...")
def run(
    upstream: str | None,
    record: str | None,
    log: Path | None,
    options: tuple[str, ...],
    command: tuple[str, ...],
) -> None:
    """Run COMMAND with its traffic going through the proxy.

    Exits with the command's own status.
    """
    if not command:
        raise Refusal("name the command to run, as in: stable-tools run -- claude")
    program = foreground.located(command[0])
    claude = ClaudeSettings(command)
    environment = dict(os.environ)
    if claude.can_override:
        environment |= claude.of_user
    urls = routing.upstreams(upstream, environment)
    _check_reachable(set(urls.values()), environment)
    arguments = [
        *launching.common_arguments(options, record),
        *launching.quiet(options),
    ]

    with tempfile.TemporaryDirectory(prefix="stable-tools-") as name:
        folder = Path(name)
        if _TRUSTED not in launching.chosen(options):
            arguments.append(
                f"--set={_TRUSTED}={trust.trusted_by_user(environment, folder)}"
            )
        with ExitStack() as running:

            def start(mode: list[str], orders: Orders) -> Proxy:
                try:
                    proxy = Proxy([*arguments, *mode], orders, folder, log)
                except OSError as error:
                    raise Refusal(f"the proxy did not start: {error}") from None
                running.callback(proxy.stop)
                return proxy

            confdir = launching.confdir_of(options)
            router = routing.Router(environment, folder, confdir, start)
            variables = router.variables(urls)
            overrides, suspicions = _against_settings(claude, variables, bool(upstream))
            if _is_ocx_claude(command):
                suspicions.insert(0, _ABOUT_OCX)
            if claude.is_mentioned:
                _say(suspicions)
            words = [program, *command[1:]]
            if overrides:
                words = with_variables(words, overrides, folder)
            status = foreground.run_to_end(words, os.environ | variables)
        _say(list(summary([proxy.report() for proxy in router.proxies], suspicions)))
    sys.exit(status)


def _say(lines: list[str]) -> None:
    for line in lines:
        click.echo(printable(f"stable-tools: {line}"), err=True)


def _check_reachable(urls: set[SplitResult], environment: dict[str, str]) -> None:
    """Of two variables, the command may need only one."""
    failures = list(
        filter(None, (routing.unreachable(url, environment) for url in urls))
    )
    if failures and len(failures) == len(urls):
        raise Refusal("; ".join(failures))
    _say(failures)


def _against_settings(
    claude: ClaudeSettings, variables: dict[str, str], has_upstream: bool
) -> tuple[dict[str, str], list[str]]:
    """The variables to give Claude Code by its flag, and what to say of the others."""
    overrides = {}
    warnings = []
    for name, path in claude.setting({routing.ANTHROPIC, *variables}).items():
        is_known = has_upstream or claude.is_users(path)
        if claude.can_override and is_known and name in variables:
            overrides[name] = variables[name]
            continue
        advice = "Remove it there, and set it in your shell"
        if claude.can_override and name == routing.ANTHROPIC:
            advice = "Give that URL as --upstream"
        warnings.append(
            f"{path} sets {name} under `env`, which takes Claude Code around us. "
            + advice
        )
    return overrides, warnings


def _is_ocx_claude(command: Sequence[str]) -> bool:
    is_ocx = Path(command[0]).stem.lower() in ("ocx", "opencodex")
    return is_ocx and "claude" in command[1:2]
