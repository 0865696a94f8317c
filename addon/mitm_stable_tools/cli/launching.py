"""The options that `serve` and `run` share. `run` starts sooner without mitmproxy."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from ..core import providers
from .console import DEFAULT_CONFDIR, Refusal
from .urls import Host, named_host

LOOPBACK = "127.0.0.1"

set_option = click.option(
    "--set",
    "options",
    multiple=True,
    metavar="OPTION=VALUE",
    help="Set an option of ours or mitmproxy's.",
)
record_option = click.option(
    "--record", metavar="FILE", help="Append flows to FILE, without keys or cookies."
)
host_option = click.option(
    "--host",
    "hosts",
    multiple=True,
    metavar="NAME[:PORT]",
    callback=lambda _context, _option, names: list(map(named_host, names)),
    help="Also read the traffic to this gateway or local server. May be repeated.",
)


def chosen(options: Sequence[str]) -> dict[str, str]:
    return dict(option.partition("=")[::2] for option in options)


def confdir_of(options: Sequence[str]) -> Path:
    return Path(chosen(options).get("confdir", DEFAULT_CONFDIR)).expanduser().absolute()


def hosts_of(rows: Iterable[providers.Provider]) -> list[Host]:
    return [Host(name) for provider in rows for name in provider.hosts]


def only_hosts(hosts: Iterable[Host]) -> list[str]:
    """The options by which mitmproxy tunnels every other host unread."""
    return [f"allow_hosts={host.pattern}" for host in hosts]


def with_common_options(options: Sequence[str], record: str | None) -> list[str]:
    """The user's `--set` options, with ours for those that they left out."""
    # mitmdump would print each URL, and with it any key in its query.
    ours = {"listen_host": LOOPBACK, "flow_detail": "0"}
    if record:
        record = record.removeprefix("+")
        _check_appendable(Path(record).expanduser())
        # mitmproxy reads the name as a pattern for the date.
        options = [*options, f"save_stream_file=+{record.replace('%', '%%')}"]
    left_out = ours.keys() - chosen(options).keys()
    return [*options, *(f"{name}={ours[name]}" for name in left_out)]


def _check_appendable(path: Path) -> None:
    """Whatever follows a cut flow cannot be read."""
    if not path.is_file() or not path.stat().st_size:
        return
    from .flow_files import read_flows  # which loads mitmproxy

    problems: list[str] = []
    for _ in read_flows(path, problems):
        pass
    if not problems:
        with path.open("rb") as file:
            if file.read(1).isdigit():
                return
        problems.append(f"{path}: it is HAR or compressed, not a plain flow file")
    raise Refusal(f"cannot append to {problems[0]}. Record to another file")
