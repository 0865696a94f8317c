"""Our options, the mitmproxy options that we depend on, and start-up warnings."""

import difflib
import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path

from mitmproxy import ctx, exceptions
from mitmproxy.addonmanager import Loader
from pydantic import ValidationError

from ..core.ledger import ledger
from ..core.settings import Settings, explain
from ..explain import history
from . import internals
from .log import logger
from .owner import Owner

_MEANT_FOR_US = re.compile(r"\W*stable[\W_]*tool", re.IGNORECASE)
_NEEDED = {
    # Else an unreachable provider gives an empty reply, not a 502.
    "connection_strategy": "lazy",
    # A provider may be silent for longer than the default 600 s.
    "tcp_timeout": 3600,
}
_PROXY_OPTIONS = [
    ("stable_tools", True, "Keep the provider's prompt cache alive."),
    ("stable_tools_ledger", "", "The ledger's path. By default, in confdir."),
    (
        "stable_tools_history",
        True,
        "Keep counters for `stable-tools status` and `why`.",
    ),
    ("stable_tools_web_megabytes", 256, "mitmweb drops its oldest flows past this."),
]


class Options:
    name = "stable_tools_options"

    def __init__(self, owner: Owner) -> None:
        self.settings = Settings()
        self._owner = owner
        self._running = False

    def load(self, loader: Loader) -> None:
        if self._running:  # the script was reloaded
            return
        for name, default, description in _PROXY_OPTIONS:
            loader.add_option(name, type(default), default, description)
        for name, field in Settings.model_fields.items():
            kind = bool if field.annotation is bool else Sequence[str]
            default = field.default if kind is bool else list(field.default)
            loader.add_option(
                f"stable_tools_{name}", kind, default, field.description or ""
            )
        for name, value in _NEEDED.items():
            if not internals.was_set(name):
                ctx.options.update(**{name: value})
        if isinstance(sys.stdout, io.TextIOWrapper):
            # Else a log that goes to a file lags by hours, or fails on a tool's name.
            sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
        self._check_at_start()

    def configure(self, updated: set[str]) -> None:
        if self._running:
            self._apply(updated)

    def running(self) -> None:
        self._running = True

    def _check_at_start(self) -> None:
        """Left to mitmproxy, a bad value is a traceback, or silently stops us."""
        try:
            for name in internals.apply_early_options():
                if _MEANT_FOR_US.match(name):
                    raise exceptions.OptionsError(_no_such_option(name))
            self._apply({"confdir", "stream_large_bodies"})
        except (exceptions.OptionsError, TypeError) as error:
            internals.forget_early_options()
            logger.error(error)  # at start-up, this makes mitmproxy exit

    def _apply(self, updated: set[str]) -> None:
        options = ctx.options
        names = Settings.model_fields
        values = {name: getattr(options, f"stable_tools_{name}") for name in names}
        try:
            self.settings = Settings(**values)
        except ValidationError as error:
            raise exceptions.OptionsError(explain(error)) from None
        if options.stable_tools_web_megabytes < 1:
            raise exceptions.OptionsError("stable_tools_web_megabytes: give 1 or more")
        if updated & {"confdir", "stable_tools_ledger", "stable_tools_history"}:
            self._choose_files()
        if "stream_large_bodies" in updated and options.stream_large_bodies:
            logger.warning(
                f"stream_large_bodies lets requests over {options.stream_large_bodies} "
                "bypass the rewrite. Unset it"
            )

    def _choose_files(self) -> None:
        confdir = Path(ctx.options.confdir).expanduser()
        path = Path(ctx.options.stable_tools_ledger or confdir / ledger.FILE_NAME)
        history_path = None
        if ctx.options.stable_tools_history:
            history_path = confdir / history.FILE_NAME
        self._owner.use_files(path.expanduser(), history_path)


def _no_such_option(name: str) -> str:
    ours = [each for each in ctx.options.keys() if _MEANT_FOR_US.match(each)]  # noqa: SIM118
    typed = name.strip().lower().replace("-", "_")
    if close := difflib.get_close_matches(typed, ours, 1):
        return f"there is no option {name}. Did you mean {close[0]}?"
    return f"there is no option {name}"
