"""What `serve` and `run` share of starting mitmproxy."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

import click

from ..core import providers
from ..proxy import internals, patches
from ..proxy.recording.reading import for_flow_reader
from .bundled import SCRIPT
from .console import Refusal
from .flow_files import read_flows
from .urls import Host, named_host

DEFAULT_CONFDIR = "~/.mitmproxy"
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


def start_mitmproxy(
    program: Callable[[list[str]], object],
    options: Sequence[str],
    *,
    arguments: Sequence[str] = (),
    defaults: Mapping[str, object],
    first_addons: Sequence[object],
    config_prefix: str = "",
) -> None:
    """Runs mitmdump or mitmweb with the addon, in this process, until it stops.

    `options` outrank `config.yaml`, which outranks `defaults`. Of that file, only the
    names with `config_prefix` count. `first_addons` get each event before any script.
    """
    typed = set(map(_underscored, chosen(options)))

    def choose(config: dict[str, object]) -> dict[str, object]:
        # mitmproxy has its own addons by now, and has not yet loaded a script.
        internals.add_ahead_of_scripts(first_addons)
        values = dict(defaults) | {
            name: value
            for name, value in config.items()
            if _underscored(name).startswith(config_prefix) and value is not None
        }
        return {
            name: values[name] for name in values if _underscored(name) not in typed
        }

    patches.intercept_config(choose)
    patches.intercept_reading(for_flow_reader)  # `-S` is read before any script
    os.umask(0o077)  # A recording holds the user's code.
    program([f"--scripts={SCRIPT}", *map(_as_argument, options), *arguments])


def _underscored(name: str) -> str:
    return name.replace("-", "_")


def _as_argument(option: str) -> str:
    """A flag replaces what `--set` gave, so options that may meet one are flags too."""
    name, _, value = option.partition("=")
    if name in ("scripts", "allow_hosts") and value:
        return f"--{name.replace('_', '-')}={value}"
    return f"--set={option}"


def _check_appendable(path: Path) -> None:
    """Whatever follows a cut flow cannot be read."""
    if not path.is_file() or not path.stat().st_size:
        return
    problems: list[str] = []
    for _ in read_flows(path, problems):
        pass
    if not problems:
        with path.open("rb") as file:
            if file.read(1).isdigit():
                return
        problems.append(f"{path}: it is HAR or compressed, not a plain flow file")
    raise Refusal(f"cannot append to {problems[0]}. Record to another file")
