"""Adds up the requests of an audit: by project, and by what we would have prevented."""

import heapq
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from ..prices import Prices
from ..spend import Spend, Tally
from .misses import LikelyCause, Miss, explained, read_counters
from .prevention import Evidence, Prospect
from .requests import LoggedRequest, Transcript


class PricedMiss(NamedTuple):
    miss: Miss
    project: str
    usd: float | None
    prospect: Prospect


@dataclass
class Findings:
    total: Spend = field(default_factory=Spend)
    projects: dict[str, Spend] = field(default_factory=lambda: defaultdict(Spend))
    written_tokens: int = 0
    costliest: list[PricedMiss] = field(default_factory=list)
    by_cause: dict[LikelyCause, Tally] = field(
        default_factory=lambda: defaultdict(Tally)
    )
    by_prospect: dict[Prospect, Tally] = field(
        default_factory=lambda: defaultdict(Tally)
    )
    always_missing: list[str] = field(default_factory=list)  # models
    corrected: int = 0  # requests whose cached tokens were counted twice
    uncounted: int = 0  # requests with no counters
    may_hide_misses: bool = False  # for want of those counters
    proxied: int = 0  # requests


def examine(requests: list[LoggedRequest], prices: Prices, limit: int) -> Findings:
    findings = Findings()
    names = _project_names({request.transcript for request in requests})
    losses, findings.corrected = read_counters(requests)
    _add_spend(findings, requests, names, prices)
    evidence = Evidence(requests, losses)
    findings.always_missing = evidence.always_missing()
    findings.may_hide_misses = evidence.may_hide_misses
    findings.uncounted = sum(1 for request in requests if not request.prompt)
    findings.proxied = sum(1 for request in requests if request.transcript.is_proxied)

    def tallied() -> Iterator[PricedMiss]:
        for request, loss in losses.items():
            miss = explained(request, loss)
            usd = prices.beyond_a_hit(request.model, request.time, loss.tokens)
            project = names[request.transcript.folder]
            prospect = evidence.prospect(miss)
            for tally in (
                findings.total.missed,
                findings.projects[project].missed,
                findings.by_cause[miss.causes[0]],
                findings.by_prospect[prospect],
            ):
                tally.add(request.model, loss.tokens, usd)
            yield PricedMiss(miss, project, usd, prospect)

    findings.costliest = heapq.nlargest(
        limit, tallied(), key=lambda each: (each.usd or 0, each.miss.loss.tokens)
    )
    return findings


def _project_names(transcripts: set[Transcript]) -> dict[str, str]:
    """A project is called by its top directory, since an agent may work below it."""
    directories = defaultdict(set)
    for transcript in transcripts:
        directories[transcript.folder].add(transcript.directory)
    return {
        folder: min(sorted(filter(None, found)), key=len, default=folder)
        for folder, found in directories.items()
    }


def _add_spend(
    findings: Findings,
    requests: list[LoggedRequest],
    names: dict[str, str],
    prices: Prices,
) -> None:
    # A price holds for a whole hour, so an hour's requests are priced together.
    hours = defaultdict(list)
    for request in requests:
        key = (request.transcript.folder, request.model, request.time // 3600)
        hours[key].append(request)
    for (folder, model, _), group in hours.items():
        prompt, cached, written, output = (
            sum(map(attrgetter(counter), group))
            for counter in ("prompt", "cached", "written", "output")
        )
        usd = prices.cost(model, group[0].time, prompt, cached, output)
        findings.written_tokens += written
        for spend in (findings.total, findings.projects[names[folder]]):
            spend.requests += len(group)
            spend.add(model, prompt, cached, output, usd)
