"""What `run` says at the end."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ...core.settings import Settings
from ...proxy.loopback import is_loopback
from ...proxy.reporter import Totals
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
    totals = report.totals
    if report.restarts:
        yield (
            f"the proxy died and was restarted {counted(report.restarts, 'time')}. "
            "These counts are since then, and `stable-tools status` has them all"
        )
    if totals.requests:
        yield from _of_traffic(totals)
    elif totals.other_model_names:
        option = shlex.quote(Settings().option_selecting(totals.other_model_names[0]))
        yield (
            f"{counted(totals.other_models, 'request')} came, but none for a selected "
            f"model. To select yours: --set {option}"
        )
    elif totals.unread:
        requests = counted(totals.unread, "request")
        yield f"{requests} came, but none could be read; --log FILE says why"
    elif not report.restarts and not ending.obstacles:
        if cause := _why_nothing_came(report, ending, routing):
            yield f"no request for a model came. {cause}"
        elif not (ending.stays_for or routing.claude.starts_in_background):
            yield "no request for a model came"
    yield from ending.obstacles
    if ending.stays_for:
        names = ", ".join(ending.stays_for)
        yield f"the proxy stays up for what the command left running ({names})"


def _of_traffic(totals: Totals) -> Iterator[str]:
    facts = [counted(totals.requests, "request")]
    if totals.prompt:
        facts.append(f"{totals.cached / totals.prompt:.0%} of prompt tokens cached")
    facts.append(f"{counted(totals.prevented, 'miss', 'misses')} prevented")
    if totals.saved > 0:
        facts.append(f"about {totals.saved:,} tokens saved (an estimate)")
    yield ", ".join(facts)
    if misses := totals.breaks + totals.provider_misses:
        yield f"{counted(misses, 'miss', 'misses')} remained; see `stable-tools why`"
    if totals.failed:
        requests = counted(totals.failed, "request")
        yield f"{requests} failed; the last: {totals.last_failure}"
    if totals.unread:
        yield f"{counted(totals.unread, 'request')} could not be read; see --log FILE"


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
