import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click

from ...core.jsontext import Object
from ...core.printable import printable
from ...explain import words
from ...explain.history import Row
from ...explain.verdict import Cause
from .. import spend, times
from ..console import counted, json_option, print_table
from ..prices import Prices, dollars, price_option
from ..spend import Spend, Tally
from .reading import HOW_TO_START, confdir_option, rows_in

_HEADINGS = [
    "day",
    "model",
    *spend.HEADINGS,
    "misses\nprevented",
    "tokens\nsaved*",
    "money\nsaved*",
]

type Days = dict[tuple[str, str], Sums]  # by day and model


@dataclass
class Sums:
    spend: Spend = field(default_factory=Spend)
    saved: Tally = field(default_factory=Tally)  # an estimate
    causes: Counter[Cause] = field(default_factory=Counter)
    failed: int = 0
    uncounted: int = 0  # answered requests that lack some of the provider's counters
    unwrapped: int = 0
    repaired: int = 0

    def add(self, row: Row, prices: Prices) -> None:
        self.spend.requests += 1
        self.unwrapped += row.unwrapped
        self.repaired += row.repaired
        if row.failed:
            self.failed += 1
        elif row.cached is None or row.output is None:
            self.uncounted += 1
        # Without its hits, a prompt's price could be wrong fifty times over.
        prompt = cached = 0
        if row.prompt and row.cached is not None and not row.failed:
            prompt, cached = row.prompt, row.cached
        output = row.output or 0
        usd = prices.cost(row.model, row.time, prompt, cached, output)
        self.spend.add(row.model, prompt, cached, output, usd)
        usd = prices.beyond_a_hit(row.model, row.time, row.saved)
        self.saved.add(row.model, row.saved, usd, row.prevented)
        if row.miss:
            self.causes[row.miss.cause] += 1
            usd = prices.beyond_a_hit(row.model, row.time, row.miss.tokens)
            self.spend.missed.add(row.model, row.miss.tokens, usd)

    def fields(self) -> Object:
        return {
            **self.spend.fields(),
            "failed": self.failed,
            "misses_prevented": self.saved.count,
            "misses": dict(self.causes.most_common()),
            "calls_unwrapped": self.unwrapped,
            "calls_repaired": self.repaired,
            "saved_tokens": self.saved.tokens,
            "saved_usd": self.saved.usd,
        }

    def cells(self) -> list[str]:
        saved = self.saved
        tokens = spend.tokens_in_short(saved.tokens)
        return [*self.spend.cells(), f"{saved.count:,}", tokens, dollars(saved.usd)]


@click.command()
@times.since_option
@json_option
@price_option
@confdir_option
def status(
    since: times.Moment | None, as_json: bool, prices: Prices, confdir: Path
) -> None:
    """Show what was spent and saved through the proxy, by day and model."""
    everything = rows_in(confdir)
    total = Sums()
    days: Days = defaultdict(Sums)
    for row in everything:
        if since is None or row.time >= since.start:
            total.add(row, prices)
            days[str(times.local(row.time).date()), row.model].add(row, prices)
    days = dict(sorted(days.items()))

    if as_json:
        last = times.local(everything[-1].time).isoformat() if everything else None
        by_day = [
            {"day": day, "model": model, **sums.fields()}
            for (day, model), sums in days.items()
        ]
        fields = {"saved_is_estimate": True, "last_request": last, "days": by_day}
        click.echo(json.dumps(total.fields() | fields, indent=2))
    elif days:
        rows = [[*key, *sums.cells()] for key, sums in days.items()]
        rows.append(["total", "", *total.cells()])
        print_table(_HEADINGS, rows, text=(0, 1), has_total=True)
        for line in _notes(days, total):
            click.echo(printable(line))
    if not everything:
        click.echo(HOW_TO_START, err=as_json)
    elif not as_json:
        if not days:
            click.echo("No request has come since then.")
        click.echo(f"The last request came at {times.shown(everything[-1].time)}.")


def _notes(days: Days, total: Sums) -> Iterator[str]:
    yield "* An estimate. The hit rate and the spend are from the provider's counters."
    yield from spend.price_notes(total.spend)
    if total.uncounted:
        requests = counted(total.uncounted, "request")
        yield f"The spend is too low, since counters are missing for {requests}."
    yield ""
    for (day, model), sums in days.items():
        found = sums.causes.most_common()
        if causes := [f"{words.title(cause)} ({n})" for cause, n in found]:
            yield f"Misses on {day}, {model}: {', '.join(causes)}"
    if total.causes:
        yield "For each miss and any remedy: stable-tools why"
    if total.unwrapped:
        calls = counted(total.unwrapped, "call")
        yield f"The proxy unwrapped {calls}, and repaired {total.repaired:,}."
    if total.failed:
        yield f"{counted(total.failed, 'request')} failed, with an error or no answer."
