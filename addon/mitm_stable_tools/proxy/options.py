"""Our options, the mitmproxy options that we depend on, and start-up warnings."""

import io
import ipaddress
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from mitmproxy import ctx, exceptions
from mitmproxy.addonmanager import Loader
from pydantic import ValidationError

from ..core.ledger import FILE_NAME, Ledger
from ..core.settings import Settings, explain
from . import log

_NEEDED = {
    "connection_strategy": "lazy",  # else an unreachable provider gives an empty reply, not a 502
    "tcp_timeout": 3600,  # a provider may be silent for longer than the default 600 s
}


class Options:
    name = "stable_tools_options"

    def __init__(self) -> None:
        self.settings = Settings()
        self.ledger = Ledger()
        self._running = False

    def load(self, loader: Loader) -> None:
        loader.add_option("stable_tools", bool, True, "Keep the provider's prompt cache alive when tools change.")
        for name, field in Settings.model_fields.items():
            kind, default = (bool, field.default) if field.annotation is bool else (Sequence[str], list(field.default))
            loader.add_option(f"stable_tools_{name}", kind, default, field.description or "")
        loader.add_option("stable_tools_ledger", str, "", f"The ledger's path. By default, {FILE_NAME} in confdir.")
        loader.add_option("stable_tools_web_megabytes", int, 256, "mitmweb drops its oldest flows past this size.")
        ctx.options.update(**{name: value for name, value in _NEEDED.items() if not ctx.options.has_changed(name)})
        if isinstance(sys.stdout, io.TextIOWrapper):  # else a log that goes to a file lags by hours
            sys.stdout.reconfigure(line_buffering=True)
        # Left to mitmproxy, a bad value is a traceback, or worse: the script silently fails to load.
        try:
            ctx.options.process_deferred()
            if unknown := [name for name in ctx.options.deferred if name.startswith("stable_tools")]:
                raise exceptions.OptionsError(f"there is no option {unknown[0]}")
            self._apply({"confdir"})
        except (exceptions.OptionsError, TypeError) as error:
            ctx.options.deferred.clear()
            logging.error(f"stable-tools: {error}")  # at start-up, this makes mitmproxy exit

    def configure(self, updated: set[str]) -> None:
        if self._running:
            self._apply(updated)

    def running(self) -> None:
        self._running = True
        if exposed := _addresses_beyond_loopback():
            log.warn(
                f"listening on {', '.join(exposed)}, so other machines may use this proxy. Add --listen-host 127.0.0.1"
            )

    def done(self) -> None:
        self.ledger.close()

    def _apply(self, updated: set[str]) -> None:
        options = ctx.options
        try:
            self.settings = Settings(
                **{name: getattr(options, f"stable_tools_{name}") for name in Settings.model_fields}
            )
        except ValidationError as error:
            raise exceptions.OptionsError(explain(error)) from None
        if options.stable_tools_web_megabytes < 1:
            raise exceptions.OptionsError("stable_tools_web_megabytes: give 1 or more")
        if updated & {"confdir", "stable_tools_ledger"}:
            self.ledger.close()
            self.ledger = Ledger(Path(options.stable_tools_ledger or Path(options.confdir, FILE_NAME)).expanduser())
        if updated & {"confdir", "stream_large_bodies"} and options.stream_large_bodies:
            log.warn(
                f"stream_large_bodies lets requests over {options.stream_large_bodies} bypass the rewrite. Unset it"
            )


def _addresses_beyond_loopback() -> list[str]:
    server = ctx.master.addons.get("proxyserver")
    hosts = {address[0] for address in server.listen_addrs()} if server else set()
    return sorted(host for host in hosts if not ipaddress.ip_address(host).is_loopback)
