"""Finds out why a command's requests go around the proxy. It reports only evidence."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import suppress

import psutil

from ..network import trust, user_proxy
from ..urls import Host, host_of
from .claude_code import BASE_URL
from .routing import PROXY_URL_START, Routing, worth_opening

_WHOSE_CLAUDE = ("HOME", "USERPROFILE", "CLAUDE_CONFIG_DIR")
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 5


def obstacles(routing: Routing) -> Iterator[str]:
    """What stands in Claude Code's way through us, as things are now."""
    claude = routing.claude
    if claude.starts_in_background and _has_supervisor_outside_run():
        yield (
            "Claude Code's background supervisor was started without `run`, so its "
            "sessions go around us. `claude daemon stop --any` ends it and them"
        )
    for each in claude.sources:
        if problem := each.problem():
            yield f"{problem}. A base URL in it is not known to us"
    # The lower case wins unless it is empty, so our HTTPS_PROXY may still count.
    source = claude.source_of("https_proxy")
    if source and (claude.value_of("https_proxy") or claude.source_of("HTTPS_PROXY")):
        yield (
            f"{source.label} sets https_proxy, which takes Claude Code around us. "
            "Remove it there. If it is your network's proxy, export it in your shell"
        )
    for name in ("HTTPS_PROXY", "HTTP_PROXY", *trust.VARIABLES, *trust.IDENTITY):
        source = claude.source_of(name)
        value = claude.value_of(name)
        if (
            source
            and not source.is_users_own
            and value != routing.environment.get(name)
        ):
            yield (
                f"{source.label} sets {name}, which we do not take from a project. "
                "If your provider needs it, export it in your shell"
            )
    url = worth_opening(
        claude.value_of(BASE_URL) or routing.environment.get(BASE_URL, "")
    )
    if url and claude.is_mentioned:
        yield from _exemptions(routing, host_of(url))


def _has_supervisor_outside_run() -> bool:
    """It keeps the environment that it first had, which may be an earlier run's."""
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.cmdline()[1:3] != ["daemon", "run"]:
                continue
            its = process.environ()
            if all(its.get(name) == os.environ.get(name) for name in _WHOSE_CLAUDE):
                return not its.get("HTTPS_PROXY", "").startswith(PROXY_URL_START)
    return False


def _exemptions(routing: Routing, host: Host) -> Iterator[str]:
    def covers(no_proxy: str) -> bool:
        entries = user_proxy.no_proxy_of({"no_proxy": no_proxy})
        return any(user_proxy.exempts(entry, host) for entry in entries)

    for name in ("no_proxy", "NO_PROXY"):
        source = routing.claude.source_of(name)
        value = routing.no_proxy_in_settings.get(name, routing.claude.value_of(name))
        if source and covers(value):
            yield (
                f"{name} in {source.label} takes {host} around us. Remove it there, "
                "or start again as `run -- claude`, with no --settings of your own"
            )
            return
    if covers(routing.no_proxy):
        yield f"NO_PROXY took {host} around us. Start again, with --host {host}"


class ConnectionWatch:
    """Samples where a command, and what it starts, connect without the proxy."""

    def __init__(self, pid: int, proxy_port: int) -> None:
        self.seen: list[Host] = []
        self._pid = pid
        self._own_ports = {proxy_port}

    def start(self) -> None:
        """It goes on until `run` ends."""
        threading.Thread(target=self._watch, daemon=True).start()

    def _watch(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            time.sleep(pause)
            pause = min(pause * 1.1, _LONGEST_PAUSE_SECONDS)
            with suppress(psutil.Error, OSError):
                self._sample()

    def _sample(self) -> None:
        command = psutil.Process(self._pid)
        sockets = [
            each
            for process in [command, *command.children(recursive=True)]
            for each in process.net_connections("tcp")
        ]
        self._own_ports |= {each.laddr.port for each in sockets if not each.raddr}
        for each in sockets:
            if not each.raddr or {each.laddr.port, each.raddr.port} & self._own_ports:
                continue
            if (host := Host(*each.raddr)) not in self.seen:
                self.seen.append(host)
