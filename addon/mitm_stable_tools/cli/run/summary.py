"""What `run` says at the end."""

from collections.abc import Iterator
from typing import NamedTuple

from ...proxy.loopback import is_loopback
from ..console import counted
from ..urls import Host
from .orders import RunReport
from .routing import Routing

_HOSTS_SHOWN = 3


class Ending(NamedTuple):
    report: RunReport | None  # None if the proxy was down
    stays_for: list[str]  # the programs that still use the proxy
    direct: list[Host]  # where the command connected without it
    obstacles: list[str]  # what took Claude Code around the proxy


def summary(ending: Ending, routing: Routing) -> Iterator[str]:
    report = ending.report
    if not report:
        yield "the proxy died. To see why, run again with --log FILE"
        return
    if report.restarts:
        yield (
            f"the proxy died and was restarted {counted(report.restarts, 'time')}. "
            "These counts are since then, and `stable-tools status` has them all"
        )
    yield from report.traffic
    yield from report.troubles
    if not (report.traffic or report.restarts or ending.obstacles):
        if cause := _why_nothing_came(report, ending, routing):
            yield f"no request for a model came. {cause}"
        elif not (ending.stays_for or routing.claude.starts_in_background):
            yield "no request for a model came"
    yield from ending.obstacles
    if ending.stays_for:
        names = ", ".join(ending.stays_for)
        yield f"the proxy stays up for what the command left running ({names})"


def _why_nothing_came(report: RunReport, ending: Ending, routing: Routing) -> str:
    """Empty if there is no sign that the command called a model at all."""
    if routing.claude.is_the_command:  # It obeys our variables, and we know its hosts.
        return ""
    if report.distrusted:
        advice = _without_the_proxy_variables(routing)
        return f"The command does not trust our CA. {advice}"
    # A local server is exempt from the proxy until it is named.
    opened = {host.port for host in routing.hosts if is_loopback(host.name)}
    local = [
        host
        for host in ending.direct
        if is_loopback(host.name) and not {host.port, None} & opened
    ]
    if unopened := [*local, *report.unopened]:
        return (
            f"The command connected to {_listed(unopened)}, which we did not read. "
            f"If its model is there, add --host {unopened[0]}"
        )
    if ending.direct:
        advice = _without_the_proxy_variables(routing)
        return f"The command connected to {_listed(ending.direct)} directly. {advice}"
    return ""


def _without_the_proxy_variables(routing: Routing) -> str:
    by_hand = "start `stable-tools serve URL`, and put the address that it prints into "
    by_hand += "the command's own settings"
    if routing.upstream:
        return f"Since it does not read the base URL that we export, {by_hand}"
    return (
        "If it reads OPENAI_BASE_URL or ANTHROPIC_BASE_URL, give --upstream URL. "
        f"Otherwise {by_hand}"
    )


def _listed(hosts: list[Host]) -> str:
    return ", ".join(map(str, list(dict.fromkeys(hosts))[:_HOSTS_SHOWN]))
