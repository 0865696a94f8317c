"""The `run` command: it checks, starts the proxy and the command, and sums up."""

import json
import os
import secrets
import socket
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import SplitResult

import click

from ...core.printable import printable
from .. import launching
from ..console import Refusal
from ..lasting import lasting_file
from ..network import trust
from ..network.user_proxy import UserNetwork
from ..urls import Host, base_url, host_of, origin
from . import foreground
from .bypass import ConnectionWatch, obstacles
from .claude_code import ClaudeCode
from .orders import KeptProxy, Orders
from .routing import Routing
from .summary import Ending, summary

_OURS_TO_SET = ("mode", "listen_host", "listen_port", "proxyauth")
_CALLS_NO_MODEL = {"--version", "-V", "--help", "-h"}
_CONNECT_SECONDS = 10


@click.command(context_settings={"allow_interspersed_args": False})
@launching.host_option
@click.option(
    "--upstream",
    metavar="URL",
    help="Send the command to this base URL. By default it goes where it would anyway.",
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
    hosts: list[Host],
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
    for name in launching.chosen(options).keys() & _OURS_TO_SET:
        raise Refusal(f"`run` sets {name} itself. To choose it, use `serve`")
    if log and record and log.resolve() == Path(record).resolve():
        raise Refusal("--log would damage the recording. Name another file")
    words = [foreground.located(command[0]), *command[1:]]
    confdir = launching.confdir_of(options)
    url = None if upstream is None else base_url(upstream, "--upstream")
    routing = Routing(ClaudeCode(command), url, hosts)
    if url:
        _check_reachable(url, routing.network)
    if outranking := routing.outranking_variables():
        # The resume line repeats this path, so the file holds no port of ours. As text
        # on the command line, a .cmd launcher would mangle it.
        settings = json.dumps({"env": outranking}).encode()
        words[1:1] = ["--settings", str(lasting_file(confdir, ".json", settings))]

    trusting = trust.client_variables(routing.environment, confdir)
    orders = Orders(
        secret=f"st{secrets.token_hex(16)}",
        options=launching.with_common_options(options, record)
        + launching.only_hosts(routing.hosts),
        defaults=trust.upstream_options(routing.environment, confdir),
        network=routing.network,
        identity=trust.identity_of(routing.environment),
        settings=routing.claude.all_sources,
    )
    proxy = KeptProxy(orders, log)
    is_quiet = bool(_CALLS_NO_MODEL & set(command)) or command[1:] == ("-v",)
    known = list(obstacles(routing))
    if not is_quiet:
        _say(known)
    variables = routing.variables(proxy.port, orders.secret) | trusting
    process = foreground.start(words, os.environ | variables)
    watch = ConnectionWatch(process.pid, proxy.port)
    if not routing.claude.is_the_command:  # whose settings tell us where it goes
        watch.start()
    status = foreground.exit_status(process)

    report = proxy.report()
    was_used = bool(report and report.requests)
    # One that was named at the start is repeated only if it may have been the cause.
    found = [each for each in obstacles(routing) if not (was_used and each in known)]
    ending = Ending(report, proxy.release(), watch.seen, found)
    if was_used or not is_quiet:
        _say(summary(ending, routing))
    sys.exit(status)


def _say(lines: Iterable[str]) -> None:
    for line in lines:
        with suppress(OSError):  # A full disk must not cost the command's status.
            click.echo(printable(f"stable-tools: {line}"), err=True)


def _check_reachable(url: SplitResult, network: UserNetwork) -> None:
    """It opens one connection, and sends no byte."""
    host, name = host_of(url), origin(url)
    if proxy := network.proxy_for(url.scheme, host):
        host, name = proxy.host, f"your proxy {proxy.host}"
    try:
        socket.create_connection((host.name, host.port), _CONNECT_SECONDS).close()
    except OSError as error:
        raise Refusal(f"cannot reach {name} ({error.strerror or error})") from None
