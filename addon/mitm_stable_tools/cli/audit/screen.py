"""An audit in words, on one screen."""

from collections.abc import Iterator
from pathlib import Path

import click

from ...core.printable import printable
from ..console import counted, print_table
from ..prices import dollars
from ..spend import HEADINGS, Spend, Tally, price_notes
from ..times import local
from .findings import Findings, PricedMiss
from .misses import LikelyCause
from .prevention import Prospect

_PROJECTS_SHOWN = 6
_NAME_WIDTH = 20
_SMALL_SHARE = 0.01
_BEGIN = "stable-tools run -- claude"
_CAUSES = {
    LikelyCause.LOAD: "tool loaded",
    LikelyCause.MODEL: "model switched",
    LikelyCause.SYSTEM_PROMPT: "system prompt changed",
    LikelyCause.TOOLS: "tools changed",
    LikelyCause.EFFORT: "effort changed",
    LikelyCause.PAUSE: "pause of {minutes:,.0f} min",
    LikelyCause.SHORTENED: "history shortened",
    LikelyCause.UNKNOWN: "unknown",
}
_CONDITIONS = {
    Prospect.IF_TRANSLATED: "you reach {models} through a translator or a gateway "
    "(its maker's own API needs no help with tools)",
    Prospect.IF_ALIASED: "GLM or V4 Pro answered as {models} at Z.ai's or DeepSeek's "
    "own API (Claude's own models need no help)",
    Prospect.IF_SELECTED: "you select {models} with --set stable_tools_models=GLOB",
    Prospect.IF_WRAPPED: "you turn the wrapper on for {models} with --set "
    "stable_tools_always=true (a small model may do badly with it: see `probe`)",
}


def show(findings: Findings) -> None:
    print_table(["project", *HEADINGS], list(_project_rows(findings)), has_total=True)
    if findings.costliest:
        total = findings.total.missed.count
        click.echo(f"\nThe costliest {len(findings.costliest)} of {total:,}:")
        headings = ["project", "time", "tokens", "cost", "likely cause"]
        print_table(headings, list(map(_miss_row, findings.costliest)), text=(0, 1, 4))
    click.echo()
    for line in (*price_notes(findings.total), *conclusion(findings)):
        click.echo(printable(line))


def conclusion(findings: Findings) -> list[str]:
    """Its last line is the answer. Any before it say what the files leave open."""
    prospects = findings.by_prospect
    doubts = [each for each in _CONDITIONS if each in prospects]
    doubts.sort(key=lambda each: prospects[each].tokens)
    if Prospect.YES in prospects:
        answer = _gain(findings)
    elif doubts:
        answer = "stable-tools would have prevented "
        answer += f"{_conditional(findings, doubts.pop())}. If so, begin: {_BEGIN}"
    elif findings.proxied:
        answer = f"{_share(findings.proxied, findings)} already went through "
        answer += "stable-tools. For what it prevented and saved: stable-tools status"
    elif findings.may_hide_misses:
        answer = "These files cannot tell whether stable-tools would have helped, for "
        answer += f"want of counters. To find out: {_BEGIN}, and then "
        answer += "stable-tools status"
    elif findings.always_missing:
        answer = "These files cannot tell whether stable-tools would have helped. "
        answer += f"To find the cause: {_BEGIN}, and then stable-tools why"
    elif findings.total.missed.count:
        answer = "stable-tools would not have helped: no miss here is known to be of "
        answer += "a kind that it prevents."
    else:
        answer = "stable-tools would not have helped: no miss was found."

    lines = [f"Not counted below: {_conditional(findings, each)}." for each in doubts]
    if findings.always_missing:
        lines.append(
            f"Most requests to {', '.join(findings.always_missing)} missed, for no "
            "cause that a transcript shows. A gateway may move system messages, which "
            "stable-tools prevents, or it may report no cache hits."
        )
    if findings.corrected:
        lines.append(
            f"The figures are corrected: in {_share(findings.corrected, findings)}, a "
            "gateway counted the cache's tokens twice."
        )
    if findings.uncounted:
        lines.append(
            f"{_share(findings.uncounted, findings)} had no token counters, so their "
            "cost and their misses are unknown."
        )
    if findings.proxied and prospects.keys() - {Prospect.NO}:
        lines.append(
            f"Not counted below: {_share(findings.proxied, findings)}, which already "
            "went through stable-tools. For what it saved there: stable-tools status"
        )
    return [*lines, answer]


def _share(requests: int, findings: Findings) -> str:
    return f"{requests:,} of {counted(findings.total.requests, 'request')}"


def _gain(findings: Findings) -> str:
    gain = findings.by_prospect[Prospect.YES]
    text = f"stable-tools would have prevented {_amount(gain, findings)}"
    if gain.usd and findings.total.usd:
        share = gain.usd / findings.total.usd
        if share < _SMALL_SHARE:
            return f"{text}, under 1% of the spend. To try it all the same: {_BEGIN}"
        text += f", or {share:.0%} of the spend"
    return f"{text}. To begin: {_BEGIN}"


def _conditional(findings: Findings, prospect: Prospect) -> str:
    tally = findings.by_prospect[prospect]
    condition = _CONDITIONS[prospect].format(models=", ".join(sorted(tally.models)))
    return f"{_amount(tally, findings)}, but only if {condition}"


def _amount(tally: Tally, findings: Findings) -> str:
    misses = counted(findings.total.missed.count, "miss", "misses")
    text = f"{tally.count:,} of {misses}: about {tally.tokens:,} tokens"
    if tally.usd is not None:
        text += f" and {dollars(tally.usd)}"
    return text


def ranked_projects(findings: Findings) -> list[tuple[str, Spend]]:
    return sorted(
        findings.projects.items(),
        key=lambda each: (-(each[1].usd or 0), -each[1].prompt, each[0]),
    )


def _project_rows(findings: Findings) -> Iterator[list[str]]:
    ranked = ranked_projects(findings)
    if len(ranked) > _PROJECTS_SHOWN:
        rest = [spend for _, spend in ranked[_PROJECTS_SHOWN - 1 :]]
        ranked[_PROJECTS_SHOWN - 1 :] = [(f"{len(rest)} others", Spend.total(rest))]
    for name, spend in ranked:
        yield [_short(name), *spend.cells()]
    yield ["total", *findings.total.cells()]


def _miss_row(priced: PricedMiss) -> list[str]:
    miss = priced.miss
    causes = ", ".join(_CAUSES[cause] for cause in miss.causes)
    return [
        _short(priced.project),
        f"{local(miss.request.time):%Y-%m-%d %H:%M}",
        f"{miss.loss.tokens:,}",
        dollars(priced.usd),
        causes.format(minutes=miss.pause / 60),
    ]


def _short(project: str) -> str:
    path = Path(project)
    if path.is_relative_to(Path.home()):
        project = str("~" / path.relative_to(Path.home()))
    if len(project) > _NAME_WIDTH:
        return "..." + project[3 - _NAME_WIDTH :]
    return project
