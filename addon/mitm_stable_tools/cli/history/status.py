import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import click

from ...core.jsontext import Object
from ...core.printable import printable
from ...explain import words
from ...explain.history import Row
from ...explain.verdict import Cause
from .. import spend, times
from ..console import confdir_option, counted, json_option, print_table
from ..prices import Prices, dollars, price_option
from ..spend import Spend, Tally
from .reading import HOW_TO_START, key_of, rows_in

_HEADINGS = [*spend.HEADINGS, "misses\nprevented", "tokens\nsaved*", "money\nsaved*"]
_GROUPINGS: dict[str, Callable[[Row], str]] = {
    "key": key_of,
    "session": lambda row: row.session,
    "model": lambda row: row.model,
    "day": lambda row: str(times.local(row.time).date()),
}
_BY_DEFAULT = ("day", "model")
_UNKNOWN = "(unknown)"

type Groups = dict[tuple[str, ...], Sums]


@dataclass
class Sums:
    spend: Spend = field(default_factory=Spend)
    saved: Tally = field(default_factory=Tally)  # an estimate
    causes: Counter[Cause] = field(default_factory=Counter)
    failed: int = 0
    uncounted: int = 0  # answered requests that lack some of the provider's counters
    corrected: int = 0  # requests whose counters we corrected
    unwrapped: int = 0
    repaired: int = 0

    def add(self, row: Row, prices: Prices) -> None:
        self.spend.requests += 1
        self.corrected += row.corrected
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
            "corrected": self.corrected,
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
@click.option(
    "--by",
    type=click.Choice(list(_GROUPINGS), case_sensitive=False),
    multiple=True,
    help="What each row stands for. May be repeated.  [default: day and model]",
)
@times.since_option
@json_option
@price_option
@confdir_option
def status(
    by: tuple[str, ...],
    since: times.Moment | None,
    as_json: bool,
    prices: Prices,
    confdir: Path,
) -> None:
    """Show what was spent and saved through the proxy."""
    by = tuple(dict.fromkeys(by)) or _BY_DEFAULT
    everything = rows_in(confdir)
    rows = [row for row in everything if since is None or row.time >= since.start]
    total = _grouped(rows, (), prices).get((), Sums())
    groups = _grouped(rows, by, prices)

    if as_json:
        last = times.local(everything[-1].time).isoformat() if everything else None
        days = groups if by == _BY_DEFAULT else _grouped(rows, _BY_DEFAULT, prices)
        fields = {
            "saved_is_estimate": True,
            "last_request": last,
            "days": _listed(days, _BY_DEFAULT),
            "groups": _listed(groups, by),
        }
        click.echo(json.dumps(total.fields() | fields, indent=2))
    elif groups:
        _print_groups(groups, by, total)
        for line in _notes(groups, by, total):
            click.echo(printable(line))
    if not everything:
        click.echo(HOW_TO_START, err=as_json)
    elif not as_json:
        if not groups:
            click.echo("No request has come since then.")
        click.echo(f"The last request came at {times.shown(everything[-1].time)}.")


def _grouped(rows: list[Row], by: tuple[str, ...], prices: Prices) -> Groups:
    """Keys and sessions come with the most tokens missed first; the rest by name."""
    groups: Groups = defaultdict(Sums)
    for row in rows:
        groups[tuple([_GROUPINGS[each](row) for each in by])].add(row, prices)
    order = sorted(groups)
    if by[:1] in (("key",), ("session",)):
        order.sort(key=lambda names: -groups[names].spend.missed.tokens)
    return {names: groups[names] for names in order}


def _listed(groups: Groups, by: tuple[str, ...]) -> list[Object]:
    return [
        {each: name or None for each, name in zip(by, names, strict=True)}
        | sums.fields()
        for names, sums in groups.items()
    ]


def _shown(names: tuple[str, ...]) -> list[str]:
    return [name or _UNKNOWN for name in names]


def _print_groups(groups: Groups, by: tuple[str, ...], total: Sums) -> None:
    rows = [[*_shown(names), *sums.cells()] for names, sums in groups.items()]
    rows.append(["total", *[""] * (len(by) - 1), *total.cells()])
    print_table([*by, *_HEADINGS], rows, text=range(len(by)), has_total=True)


def _notes(groups: Groups, by: tuple[str, ...], total: Sums) -> Iterator[str]:
    yield "* An estimate. The hit rate and the spend are from the provider's counters."
    if total.corrected:
        yield (
            f"We corrected the counters of {counted(total.corrected, 'request')}: "
            "a gateway counted tokens twice, or left out a zero."
        )
    yield from spend.price_notes(total.spend)
    if total.uncounted:
        requests = counted(total.uncounted, "request")
        yield f"The spend is too low, since counters are missing for {requests}."
    if "key" in by and not all(names[by.index("key")] for names in groups):
        yield "A key is known by its last four characters, if it has at least 20."
    yield ""
    preposition = "on" if by[0] in ("day", "model") else "of"
    for names, sums in groups.items():
        found = sums.causes.most_common()
        if causes := [f"{words.title(cause)} ({n})" for cause, n in found]:
            group = ", ".join(_shown(names))
            yield f"Misses {preposition} {group}: {', '.join(causes)}"
    if total.causes:
        yield "For each miss and any remedy: stable-tools why"
    if total.unwrapped:
        calls = counted(total.unwrapped, "call")
        yield f"The proxy unwrapped {calls}, and repaired {total.repaired:,}."
    if total.failed:
        yield f"{counted(total.failed, 'request')} failed, with an error or no answer."
