"""The `serve` command: it reads its arguments, and starts mitmproxy."""

import os
import sys
from contextlib import redirect_stdout
from functools import partial

import click
from mitmproxy.tools.main import mitmdump, mitmweb

from ...core import providers
from .. import launching
from ..bundled import DEMO
from ..console import Refusal
from ..hosting import start_mitmproxy
from ..log_output import LogOutput
from ..network import trust, user_proxy
from ..network.chaining import Chaining
from ..network.identity import Identity
from ..urls import Host, base_url, origin
from . import printed
from .draining import Draining

_DEFAULT_PORT = 8080
_PORTS = click.IntRange(1, 65535)


@click.command(context_settings={"ignore_unknown_options": True})
@launching.host_option
@click.option("--web", is_flag=True, help="Run mitmweb, to see flows in a browser.")
@click.option("--demo", is_flag=True, help="With --web, open a bundled recording.")
@launching.record_option
@click.option(
    "-p", "--listen-port", type=_PORTS, help=f"The port. [default: {_DEFAULT_PORT}]"
)
@click.option(
    "--metrics-port",
    type=_PORTS,
    metavar="PORT",
    help="Serve /health and Prometheus's /metrics on this port.",
)
@click.option(
    "--drain",
    type=click.IntRange(0),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="At SIGTERM, how long open replies may take to finish.",
)
@launching.set_option
@click.argument(
    "arguments",
    nargs=-1,
    type=click.UNPROCESSED,
    metavar="[PROVIDER|URL] [MITMPROXY ARGUMENTS]...",
)
def serve(
    hosts: list[Host],
    web: bool,
    demo: bool,
    record: str | None,
    listen_port: int | None,
    metrics_port: int | None,
    drain: int,
    options: tuple[str, ...],
    arguments: tuple[str, ...],
) -> None:
    """Run the proxy until it is stopped.

    For PROVIDER (by default, each that we know), a forward proxy that reads only the
    traffic to its hosts. For a URL, a reverse proxy in front of it.
    """
    rest = list(arguments)
    target = rest.pop(0) if rest and not rest[0].startswith("-") else ""
    if demo:
        if not web:
            raise click.UsageError("--demo needs --web")
        rest += ["-r", str(DEMO)]
    chosen_port = launching.chosen(options).get("listen_port", _DEFAULT_PORT)
    port = listen_port or _PORTS(chosen_port)
    if metrics_port == port:
        raise Refusal("--metrics-port needs a port of its own")
    confdir = launching.confdir_of(options)
    network = user_proxy.network_of(os.environ, own_port=port)
    all_options = launching.with_common_options(options, record)
    if network.https and "connection_strategy" not in launching.chosen(options):
        # Else config.yaml may have mitmproxy connect before we have chosen the way.
        all_options.append("connection_strategy=lazy")
    if "://" in target:
        if hosts:
            raise Refusal("--host is for a forward proxy. Leave it or the URL out")
        url = base_url(target)
        rest[:0] = ["--mode", f"reverse:{origin(url)}"]
        settings = partial(printed.for_reverse, url)
    else:
        rows = _providers_named(target.lower())
        hosts = [*launching.hosts_of(rows), *hosts]
        all_options += launching.only_hosts(hosts)
        ca = trust.node_bundle(os.environ, confdir)
        settings = partial(printed.for_forward, rows[0], hosts, ca)

    draining = Draining(drain)
    addons = [
        printed.Printing(settings),
        draining,
        Chaining(network),
        Identity(*trust.identity_of(os.environ)),
    ]
    if metrics_port:
        from .metrics import Metrics  # Its library is slow to load.

        addons.append(Metrics(metrics_port, draining))
    log = LogOutput(
        sys.stdout, lambda text: click.echo(f"stable-tools: {text}", err=True)
    )
    try:
        with redirect_stdout(log):
            start_mitmproxy(
                mitmweb if web else mitmdump,
                all_options,
                arguments=["-p", str(port), *rest],
                defaults=trust.upstream_options(os.environ, confdir),
                first_addons=addons,
            )
    finally:
        log.finish()


def _providers_named(name: str) -> list[providers.Provider]:
    rows = providers.PROVIDERS
    if not name:
        return rows
    if found := [row for row in rows if name in (row.name, *row.other_names)]:
        return found
    known = ", ".join(row.name for row in rows)
    raise click.UsageError(f"{name!r} is neither a provider ({known}) nor a URL")
