"""`replay --check`: judges each exchange of a recording, as a test does."""

from collections.abc import Iterator
from typing import Literal

import click
from pydantic import BaseModel

from ...core.printable import printable
from ...explain.difference import Difference
from ..console import counted
from ..rerun import Rerun
from .comparison import differences
from .counters import has_unexplained_miss

_FINDINGS_SHOWN = 20  # of one file
_FLOWS_NAMED = 8


class Finding(BaseModel):
    kind: Literal["difference", "failure", "miss", "unscrubbed"]
    flows: list[int]  # later requests repeat their history, and with it a difference
    what: str  # of a difference, the field
    lines: list[str] = []


class CheckedFile(BaseModel):
    file: str
    requests: int = 0
    without_counters: int = 0  # replies that cannot show a miss
    findings: list[Finding] = []
    updated: bool = False

    def judge(self, rerun: Rerun, compare: bool = True) -> None:
        """Without `compare`, only failures and misses count."""
        number = rerun.recorded.number
        was_withdrawn = rerun.recorded.cancelled and not rerun.recorded.flow.response
        if (rerun.exchange or rerun.recorded.summary) and not was_withdrawn:
            self.requests += 1
        if compare:
            for difference in differences(rerun):
                self.add(_of_difference(number, difference))
        if rerun.exchange is None or rerun.recorded.cancelled:
            return
        usage = rerun.exchange.summary.usage
        if failure := rerun.failure:
            said = rerun.provider_words
            lines = [printable(f"it said: {said}")] if said else []
            what = printable(f"the request failed: {failure}")
            self.add(Finding(kind="failure", flows=[number], what=what, lines=lines))
        elif usage is None or usage.cached is None:
            self.without_counters += 1
        elif has_unexplained_miss(rerun, rerun.exchange):
            what = (
                "a miss that nothing explains: the prefix was intact, but "
                f"only {usage.cached:,} of {usage.prompt:,} tokens were cached"
            )
            self.add(Finding(kind="miss", flows=[number], what=what))

    def add(self, finding: Finding) -> None:
        for earlier in self.findings:
            if (earlier.what, earlier.lines) == (finding.what, finding.lines):
                earlier.flows += finding.flows
                return
        self.findings.append(finding)

    @property
    def differs(self) -> bool:
        return any(finding.kind == "difference" for finding in self.findings)

    @property
    def passed(self) -> bool:
        if self.updated:
            return all(finding.kind == "difference" for finding in self.findings)
        return not self.findings


class CheckReport(BaseModel):
    """`--json` prints it."""

    files: list[CheckedFile] = []
    problems: list[str] = []  # what could not be read or written

    @property
    def exit_status(self) -> int:
        if not all(file.passed for file in self.files):
            return 1
        return 2 if self.problems or not self.files else 0


def print_checks(report: CheckReport) -> None:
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
    if any(file.differs and not file.updated for file in failed):
        click.echo("Lines with - are recorded, and those with + are today's.")
        click.echo(
            "If today's are right, accept them with: stable-tools replay --update"
        )


def _of_difference(number: int, difference: Difference) -> Finding:
    return Finding(
        kind="difference", flows=[number], what=difference.place, lines=difference.lines
    )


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
    for finding in findings[:_FINDINGS_SHOWN]:
        what = finding.what
        if finding.kind == "difference":
            what += " changed" if file.updated else " differs"
        yield f"  {_flows(finding.flows)}: {what}"
        yield from (f"    {line}" for line in finding.lines)
    if rest := findings[_FINDINGS_SHOWN:]:
        yield f"  and {len(rest):,} more, which --json lists"


def _flows(numbers: list[int]) -> str:
    if len(numbers) == 1:
        return f"flow {numbers[0]}"
    named = "flows " + ", ".join(map(str, numbers[:_FLOWS_NAMED]))
    if rest := numbers[_FLOWS_NAMED:]:
        named += f" and {len(rest):,} more"
    return named
