"""Runs mitmproxy with the addon in this process, for `serve` and for `run`'s proxy."""

import os
from collections.abc import Callable, Mapping, Sequence

from ..proxy import internals, patches
from ..proxy.recording.reading import for_flow_reader
from .bundled import SCRIPT
from .launching import chosen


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
