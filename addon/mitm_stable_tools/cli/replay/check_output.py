"""The outcome of `--check` or `--update`, in a terminal."""

import shlex
from collections.abc import Iterator, Sequence

import click

from ...core.printable import printable
from ...proxy.recording.record import RELEASE
from ..console import counted
from .check import CheckedFile, CheckReport

_FINDINGS_SHOWN = 20  # of one file
_SHOWN_AFTER_AN_UPGRADE = 2  # differences, of one file. `--update` shows more
_FLOWS_NAMED = 8
_OF_A_TRANSLATOR = ("loss", "break", "call")


def print_checks(report: CheckReport, arguments: Sequence[str] = ()) -> None:
    """`arguments` are the paths and options that `--update` would have to be given."""
    differing = [file for file in report.files if file.differs and not file.updated]
    accept = shlex.join(["stable-tools", "replay", "--update", *arguments])
    if older := [file for file in differing if file.other_release]:
        click.echo(printable(f"{_made_by(older)} To accept today's output: {accept}"))
    for file in report.files:
        click.echo(printable(_heading(file)))
        for line in _findings(file):
            click.echo(printable(line))
    if not report.files:
        return
    failed = [file for file in report.files if not file.passed]
    updated = [file for file in report.files if file.updated and file.passed]
    tally = {
        "failed": len(failed),
        "updated": len(updated),
        "passed": len(report.files) - len(failed) - len(updated),
    }
    click.echo(", ".join(f"{count} {word}" for word, count in tally.items() if count))
    if differing:
        click.echo("Lines with - are recorded, and those with + are today's.")
    if differing and not older:
        click.echo(printable(f"If today's are right, accept them with: {accept}"))
    if any(each.kind in _OF_A_TRANSLATOR for file in failed for each in file.findings):
        click.echo(
            "Lines with - went into the translator, and those with + came out. "
            "At a break, - is the earlier request."
        )


def _made_by(files: list[CheckedFile]) -> str:
    releases = " or ".join(sorted({file.other_release for file in files}))
    subject = f"{len(files):,} files that differ were"
    if len(files) == 1:
        subject = f"{files[0].file} differs, and was"
    return f"{subject} made by stable-tools {releases}; this is {RELEASE}."


def _heading(file: CheckedFile) -> str:
    outcome = "ok" if file.passed else "FAILED"
    if file.updated:
        outcome = "updated" if file.passed else "updated, but FAILED"
    heading = f"{file.file}: {outcome}, {counted(file.requests, 'request')}"
    if file.without_counters:
        heading += f" ({file.without_counters} with no cache counter)"
    return heading


def _findings(file: CheckedFile) -> Iterator[str]:
    # Failures and misses come first, so that many differences cannot hide them.
    findings = sorted(file.findings, key=lambda each: each.kind == "difference")
    shown = _FINDINGS_SHOWN
    if file.other_release and not file.updated:
        faults = sum(each.kind != "difference" for each in findings)
        shown = min(shown, faults + _SHOWN_AFTER_AN_UPGRADE)
    for finding in findings[:shown]:
        what = finding.what
        if finding.kind == "difference":
            what += " changed" if file.updated else " differs"
        yield f"  {_flows(finding.flows)}: {what}"
        yield from (f"    {line}" for line in finding.lines)
    if rest := findings[shown:]:
        yield f"  and {len(rest):,} more, which --json lists"
    for note in file.notes:
        where = f", {_flows(note.flows)}" if note.flows else ""
        yield f"  note{where}: {note.what}"
        yield from (f"    {line}" for line in note.lines)


def _flows(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"flow {numbers[0]}"
    named = "flows " + ", ".join(map(str, numbers[:_FLOWS_NAMED]))
    if rest := numbers[_FLOWS_NAMED:]:
        named += f" and {len(rest):,} more"
    return named
