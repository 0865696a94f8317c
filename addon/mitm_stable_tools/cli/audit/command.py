import json
import sqlite3
import sys
from pathlib import Path

import click

from ...core.jsontext import Object
from ...core.limits import Unsupported
from ...core.printable import printable
from .. import times
from ..console import confdir_option, counted, json_option, limit_option
from ..prices import Prices, price_option
from ..spend import Tally
from . import screen
from .findings import Findings, PricedMiss, examine
from .misses import LikelyCause
from .prevention import Prospect
from .transcripts import TranscriptReader, folders


@click.command()
@times.since_option
@limit_option(default=5)
@json_option
@price_option
@confdir_option
def audit(
    since: times.Moment | None, limit: int, as_json: bool, prices: Prices, confdir: Path
) -> None:
    """Tell from Claude Code's transcripts whether stable-tools would help.

    It needs no proxy, key or network, changes nothing, and prints no conversation
    text. It looks in CLAUDE_CONFIG_DIR, or else in ~/.claude and ~/.config/claude.
    """
    reader = TranscriptReader(folders())
    with click.progressbar(
        length=reader.total_bytes,
        label="Reading transcripts",
        file=sys.stderr,
        hidden=not (reader.files and sys.stderr.isatty()),
    ) as bar:
        requests = reader.read(bar.update)
    if since:
        requests = [request for request in requests if request.time >= since.start]
    proxied = _sessions_in_the_history(confdir.expanduser())
    for transcript in reader.files.values():
        transcript.is_proxied = transcript.session in proxied
    findings = examine(requests, prices, limit)

    if reader.damaged_lines:
        click.echo(
            f"Skipped {counted(reader.damaged_lines, 'damaged line')}.", err=True
        )
    for problem in reader.unreadable:
        click.echo(printable(f"Could not read {problem}."), err=True)
    if as_json:
        click.echo(json.dumps(_document(findings, reader), indent=2))
    if not requests:
        click.echo(printable(_why_nothing(reader, since)), err=as_json)
    elif not as_json:
        screen.show(findings)


def _sessions_in_the_history(confdir: Path) -> set[str]:
    if not confdir.exists():
        return set()
    from ...explain import history  # only now, since it is slow to load

    path = confdir / history.FILE_NAME
    try:
        return history.sessions(path)
    except (sqlite3.Error, OSError, ValueError, Unsupported) as error:
        click.echo(printable(f"Could not read {path} ({error})."), err=True)
        return set()


def _why_nothing(reader: TranscriptReader, since: times.Moment | None) -> str:
    places = " or ".join(map(str, folders()))
    if not reader.files:
        return (
            f"No transcript of Claude Code is in {places}. If yours are elsewhere, "
            "set CLAUDE_CONFIG_DIR to the folder that holds `projects`."
        )
    period = f" since {times.shown(since.start)}" if since else ""
    transcripts = counted(len(reader.files), "transcript")
    return f"No request{period} is in the {transcripts} in {places}."


def _document(findings: Findings, reader: TranscriptReader) -> Object:
    total = findings.total
    loads = findings.by_cause.get(LikelyCause.LOAD, Tally())
    prevented = findings.by_prospect.get(Prospect.YES, Tally())
    return {
        **total.fields(),
        "input_tokens": total.prompt - total.cached - findings.written_tokens,
        "cache_read_tokens": total.cached,
        "cache_write_tokens": findings.written_tokens,
        "load_misses": loads.count,
        "load_miss_tokens": loads.tokens,
        "preventable_misses": prevented.count,
        "preventable_tokens": prevented.tokens,
        "preventable_usd": prevented.usd,
        "proxied_requests": findings.proxied,
        "corrected_requests": findings.corrected,
        "uncounted_requests": findings.uncounted,
        "misses": {cause: each.count for cause, each in findings.by_cause.items()},
        "projects": [
            {"project": name, **spend.fields()}
            for name, spend in screen.ranked_projects(findings)
        ],
        "costliest_misses": list(map(_miss_fields, findings.costliest)),
        "conclusion": screen.conclusion(findings)[-1] if total.requests else None,
        "transcripts": len(reader.files),
        "damaged_lines": reader.damaged_lines,
        "unreadable": reader.unreadable,
    }


def _miss_fields(priced: PricedMiss) -> Object:
    request = priced.miss.request
    return {
        "project": priced.project,
        "session": request.transcript.session,
        "time": times.local(request.time).isoformat(),
        "model": request.model,
        "tokens": priced.miss.loss.tokens,
        "cost_usd": priced.usd,
        "cause": priced.miss.causes[0],
        "other_causes": priced.miss.causes[1:],
        "preventable": priced.prospect,
    }
