"""What `run` says at the end."""

from collections.abc import Iterator

from ..console import counted
from .proxy import Report
from .routing import PROVIDER_HOSTS

_HOSTS_SHOWN = 3


def summary(reports: list[Report | None], suspicions: list[str]) -> Iterator[str]:
    """`suspicions` are known reasons why the command may have gone around us."""
    if None in reports:
        yield "the proxy died. To see why, run again with --log FILE"
        return
    found = list(filter(None, reports))
    used = [report for report in found if report.totals.requests]
    for report in used:
        yield from _of_traffic(report)
    if not used:
        report = max(found, key=lambda each: each.http_requests)
        yield _why_nothing(report, suspicions)


def _of_traffic(report: Report) -> Iterator[str]:
    totals = report.totals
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


def _why_nothing(report: Report, suspicions: list[str]) -> str:
    totals = report.totals
    if totals.other_models:
        return (
            f"{counted(totals.other_models, 'request')} came, but none for a selected "
            "model. To select yours: --set stable_tools_models=GLOB"
        )
    if totals.unread:
        requests = counted(totals.unread, "request")
        return f"{requests} came, but none could be read; --log FILE says why"
    return f"no request for a model came. {_likely_cause(report, suspicions)}"


def _likely_cause(report: Report, suspicions: list[str]) -> str:
    if report.distrusted:
        return "The command does not trust our CA. With --upstream URL it needs none"
    if suspicions:
        return f"Likely cause: {suspicions[0]}"
    if others := [host for host in report.hosts if host not in PROVIDER_HOSTS]:
        return (
            f"The command connected to {', '.join(others[:_HOSTS_SHOWN])}, which we do "
            "not open. Give the provider's or translator's URL as --upstream"
        )
    return (
        "If the command did call one, a base URL in its own settings (such as an `env` "
        "block in Claude Code's settings.json), or a translator that was already "
        "running, probably took it around us. Give that URL as --upstream"
    )
