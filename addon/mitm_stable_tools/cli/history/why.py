import json
from collections import defaultdict
from pathlib import Path

import click

from ...core.jsontext import Object
from ...core.printable import printable
from ...explain import words
from ...explain.history import Row
from ...explain.verdict import Verdict
from .. import times
from ..console import confdir_option, counted, json_option, limit_option
from ..prices import Prices, dollars, price_option
from .reading import HOW_TO_START, key_of, rows_in

_AROUND_SECONDS = 3600


@click.command()
@click.argument("when", nargs=-1, metavar="[TIME]")
@limit_option(default=20)
@json_option
@price_option
@confdir_option
def why(
    when: tuple[str, ...],
    limit: int,
    as_json: bool,
    prices: Prices,
    confdir: Path,
) -> None:
    """Explain the latest cache misses, or those within an hour of TIME.

    TIME is such as 2h, 23:10, yesterday 23:10 or 2026-05-03 23:10. For a day, such as
    yesterday, all of it counts.
    """
    try:
        moment = times.parse_moment(" ".join(when)) if when else None
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="TIME") from None
    everything = rows_in(confdir)
    rows = _nearest_first(everything, moment)
    missed = [(row, row.miss) for row in rows if row.miss]
    chosen = missed[:limit][::-1]
    if moment:
        chosen.sort(key=lambda each: each[0].time)
    misses = [_explained(*each, prices) for each in chosen]
    # The client may send the same request again, which is still one event.
    given_up = {row.conversation: row for row in rows if row.gave_way}
    held = _held(rows)[:limit][::-1]

    if as_json:
        document = {
            "requests": len(rows),
            "failed": sum(row.failed for row in rows),
            "misses": misses,
            "held": [
                {**_identity(each[0]), "changes": len(each), "lines": _lines_of(each)}
                for each in held
            ],
            "gave_way": [
                {**_identity(row), "failure": row.gave_way} for row in given_up.values()
            ],
        }
        click.echo(json.dumps(document, indent=2))
    if not everything:
        click.echo(HOW_TO_START, err=as_json)
    elif not as_json:
        for each in held:
            _print_held(each)
        for (row, verdict), miss in zip(chosen, misses, strict=True):
            _print_miss(row, verdict, miss)
        said = {row.conversation for row, _ in chosen if row.gave_way}
        _print_giving_way([row for id_, row in given_up.items() if id_ not in said])
        _print_footer(rows, len(missed), len(misses))


def _nearest_first(rows: list[Row], moment: times.Moment | None) -> list[Row]:
    if moment is None:
        return rows[::-1]
    margin = _AROUND_SECONDS if moment.start == moment.end else 0
    near = [
        row for row in rows if moment.start - margin <= row.time < moment.end + margin
    ]
    return sorted(near, key=lambda row: abs(row.time - moment.end))


def _identity(row: Row) -> Object:
    return {
        "time": times.local(row.time).isoformat(),
        "key": key_of(row) or None,
        "session": row.session or None,
        "conversation": row.conversation,
        "model": row.model,
    }


def _explained(row: Row, verdict: Verdict, prices: Prices) -> Object:
    return {
        **_identity(row),
        "cause": verdict.cause,
        "place": words.place(verdict),
        "explanation": words.what(verdict),
        "tokens": verdict.tokens,
        "corrected": bool(row.corrected),
        "cost_usd": prices.beyond_a_hit(row.model, row.time, verdict.tokens),
        "remedy": words.remedy(verdict),
    }


def _print_entry(row: Row, facts: dict[str, str]) -> None:
    """An empty fact gets no line."""
    names = f"conversation {row.conversation}"
    if row.session:
        names = f"session {row.session} ({names})"
    if row.key_end:
        names = f"key {key_of(row)}  {names}"
    click.echo(printable(f"{times.shown(row.time)}  {row.model}  {names}"))
    for label, fact in facts.items():
        if fact:
            click.echo(printable(f"  {label:<8}{fact}"))
    click.echo()


def _print_miss(row: Row, verdict: Verdict, miss: Object) -> None:
    cost = f"about {verdict.tokens:,} tokens read again"
    if miss["cost_usd"] is not None:
        cost += f", {dollars(miss['cost_usd'])}"
    if row.corrected:
        cost += " (by corrected counters)"
    facts = {"cause": miss["explanation"], "place": miss["place"], "cost": cost}
    _print_entry(row, {**facts, "remedy": miss["remedy"]})


def _held(rows: list[Row]) -> list[list[Row]]:
    """By conversation, since a clock changes the system prompt in every request."""
    found = defaultdict(list)
    for row in rows:
        if row.held_lines and not (row.failed or row.miss):
            found[row.conversation].append(row)
    return list(found.values())


def _lines_of(rows: list[Row]) -> list[int]:
    return sorted({line for row in rows for line in row.held_lines})


def _print_held(rows: list[Row]) -> None:
    changed = f"{words.lines(_lines_of(rows))} of the system prompt changed"
    facts = {
        "held": f"{changed} in {counted(len(rows), 'request')}, and cost no miss",
        "text": "not stored; `stable-tools serve --web` shows it",
    }
    _print_entry(rows[0], facts)


def _print_giving_way(rows: list[Row]) -> None:
    """Once for each model, however many of its conversations it happened in."""
    for model in dict.fromkeys(row.model for row in rows):
        first, *others = [row for row in rows if row.model == model]
        where = "this conversation"
        if others:
            where += f" and {counted(len(others), 'other')}"
        facts = {
            "event": f"the proxy gave way in {where}: the wrapper failed on {model}",
            "cause": first.gave_way,
            "cost": "loaded tools are declared natively there, "
            "so each load now costs a miss",
        }
        _print_entry(first, facts)


def _print_footer(rows: list[Row], missed: int, shown: int) -> None:
    more = f"; {shown} are shown (see --limit)" if shown < missed else ""
    misses = counted(missed, "miss", "misses")
    click.echo(f"{misses} in {counted(len(rows), 'request')}{more}.")
    if failed := sum(row.failed for row in rows):
        click.echo(f"{failed:,} of those requests failed, with an error or no answer.")
    new = [row for row in rows if row.is_new]
    if tokens := sum((row.prompt or 0) - (row.cached or 0) for row in new):
        click.echo(
            f"{counted(len(new), 'new conversation')}, subagents and compactions "
            f"included, read {tokens:,} tokens for the first time."
        )
