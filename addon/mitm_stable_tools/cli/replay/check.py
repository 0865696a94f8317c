"""`replay --check`: judges each exchange of a recording, as a test does."""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from pydantic import BaseModel

from ...core.printable import printable
from ..rerun import Rerun
from .counters import has_unexplained_miss

# How many lines findings must share to be shown as one, where it is not all of them.
# A stamp differs each time, and one example of a note is enough.
_LINES_ALIKE = {"loss": 1, "break": 0, "note": 0}


type Kind = Literal[
    "difference",
    "failure",
    "miss",
    "unscrubbed",
    "invalid_call",  # from a live server
    # The stand-in provider shows these.
    "loss",
    "break",
    "call",
    "note",
]


class Remark(NamedTuple):
    """A finding in one exchange, whose number is not known yet."""

    kind: Kind
    what: str
    lines: Sequence[str] = ()


class Finding(BaseModel):
    kind: Kind
    flows: list[int]  # later requests repeat their history, and with it a difference
    what: str  # of a difference, the field
    lines: list[str] = []


class CheckedFile(BaseModel):
    file: str
    requests: int = 0
    without_counters: int = 0  # replies that cannot show a miss
    findings: list[Finding] = []
    notes: list[Finding] = []  # what a translator may do by design
    other_release: str = ""  # that made it, if it differs from today's output
    updated: bool = False

    def judge(self, rerun: Rerun, remarks: Iterable[Remark]) -> None:
        """Each kind of check brings its own `remarks`. A failure counts in all."""
        number = rerun.recorded.number
        was_withdrawn = rerun.recorded.cancelled and not rerun.recorded.flow.response
        if (rerun.exchange or rerun.recorded.summary) and not was_withdrawn:
            self.requests += 1
        if failure := rerun.failure:
            said = rerun.provider_words
            lines = [printable(f"it said: {said}")] if said else []
            self.add(Remark("failure", f"the request failed: {failure}", lines), number)
        for remark in remarks:
            self.add(remark, number)

    def judge_counters(self, rerun: Rerun) -> None:
        if rerun.exchange is None or rerun.recorded.cancelled or rerun.failure:
            return
        usage = rerun.exchange.summary.usage
        if usage is None or usage.cached is None:
            self.without_counters += 1
        elif has_unexplained_miss(rerun, rerun.exchange):
            what = (
                "a miss that nothing explains: the prefix was intact, but "
                f"only {usage.cached:,} of {usage.prompt:,} tokens were cached"
            )
            self.add(Remark("miss", what), rerun.recorded.number)

    def add(self, remark: Remark, *flows: int) -> None:
        kind, what, lines = remark.kind, printable(remark.what), list(remark.lines)
        known = self.notes if kind == "note" else self.findings
        alike = _LINES_ALIKE.get(kind)
        for earlier in known:
            if earlier.what == what and earlier.lines[:alike] == lines[:alike]:
                earlier.flows += [each for each in flows if each not in earlier.flows]
                return
        known.append(Finding(kind=kind, flows=list(flows), what=what, lines=lines))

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
