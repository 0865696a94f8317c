"""The report as one page that loads nothing and runs no script."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from ...core.printable import printable
from ...explain.difference import Difference
from ..console import counted
from ..prices import dollars
from . import chart
from .report import Estimate, Report, ReportedConversation, ReportedRequest, counters


class _Break(NamedTuple):
    flow: int
    cause: str
    lost: int  # tokens that had been cached, and were read again
    differences: list[Difference]


@dataclass
class _Side:
    """One conversation, with or without the addon."""

    label: str
    total: Estimate
    chart: chart.Chart
    breaks: list[_Break]  # the costliest first
    lost: int  # at those, and where the provider missed


@dataclass
class _Section:
    """A conversation, or a recording with its conversations as `parts`."""

    anchor: str
    name: str
    requests: list[ReportedRequest]
    lost_without: int
    lost_with: int
    parts: Sequence["_Section"] = ()
    conversation: ReportedConversation | None = None
    sides: Sequence[_Side] = ()

    @property
    def troubles(self) -> str:
        requests = self.requests
        failed = sum(bool(each.failure) for each in requests)
        wrong = sum(len(each.wrong_calls) for each in requests)
        breaks = sum(len(each.with_addon.breaks) for each in requests)
        missed = sum(each.provider_missed for each in requests)
        parts = [
            wrong and counted(wrong, "wrong call"),
            failed and counted(failed, "failed request"),
            breaks and counted(breaks, "remaining break"),
            missed and counted(missed, "provider miss", "provider misses"),
        ]
        return ", ".join(part for part in parts if part)

    @property
    def remarks(self) -> list[str]:
        """What went wrong, other than breaks. The gravest kind comes first."""
        wrong, failed, missed = [], [], []
        for request in self.requests:
            flow = f"at flow {request.flow}"
            wrong += [f"Wrong call {flow}: {call}" for call in request.wrong_calls]
            if request.failure:
                failed.append(f"Failed {flow}: {request.quoted_failure}")
            if request.provider_missed:
                missed.append(f"The provider missed {flow}, though nothing had changed")
        return wrong + failed + missed

    @property
    def remedies(self) -> list[str]:
        return list(dict.fromkeys(each.remedy for each in self.requests if each.remedy))


def render_page(report: Report) -> str:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "dollars": dollars,
        "counters": counters,
        "counted": counted,
        "n": "{:,}".format,
    }
    return environment.get_template("page.html").render(
        report=report,
        recordings=_ranked(list(_recordings(report))),
        view_box=f"0 0 {chart.WIDTH} {chart.HEIGHT}",
    )


def _shown(value: object) -> object:
    """Every value in the page passes through here, and is then escaped."""
    if isinstance(value, float):
        return round(value, 1)
    if type(value) is str:  # what a macro gives is a subclass, and is markup already
        return printable(value)
    return value


def _recordings(report: Report) -> Iterator[_Section]:
    by_file: dict[str, list[_Section]] = {}
    for number, conversation in enumerate(report.conversations, 1):
        section = _conversation(f"conversation-{number}", conversation)
        by_file.setdefault(conversation.file, []).append(section)
    for number, (file, parts) in enumerate(by_file.items(), 1):
        yield _Section(
            anchor=f"recording-{number}",
            name=file,
            requests=[request for part in parts for request in part.requests],
            lost_without=sum(part.lost_without for part in parts),
            lost_with=sum(part.lost_with for part in parts),
            parts=_ranked(parts),
        )


def _ranked(sections: list[_Section]) -> list[_Section]:
    return sorted(sections, key=lambda each: (-each.lost_without, -each.lost_with))


def _conversation(anchor: str, conversation: ReportedConversation) -> _Section:
    requests = conversation.requests
    without = _side("Without the addon", conversation, "without_addon")
    with_addon = _side("With the addon", conversation, "with_addon")
    models = ", ".join(dict.fromkeys(request.model for request in requests))
    return _Section(
        anchor=anchor,
        name=f"Conversation {conversation.number}: {models}",
        requests=requests,
        lost_without=without.lost,
        lost_with=with_addon.lost,
        conversation=conversation,
        sides=[without, with_addon],
    )


def _side(label: str, conversation: ReportedConversation, field: str) -> _Side:
    points = []
    breaks = []
    total_lost = previous_prompt = 0
    for request in conversation.requests:
        estimate: Estimate = getattr(request, field)
        prompt, cached = estimate.prompt, estimate.cached
        failed = bool(request.failure)
        points.append(
            chart.Point(request.flow, prompt, cached, bool(estimate.breaks), failed)
        )
        lost = max(0, min(previous_prompt, prompt) - cached)
        if estimate.breaks or request.provider_missed:
            total_lost += lost
        if estimate.breaks:
            cause = "; ".join(estimate.breaks)
            # Where both sides broke, the lines are those of the forwarded requests.
            has_lines = estimate is request.with_addon or not request.with_addon.breaks
            lines = request.differences if has_lines else []
            breaks.append(_Break(request.flow, cause, lost, lines))
        previous_prompt = prompt or previous_prompt
    breaks.sort(key=lambda each: -each.lost)
    # Both sides share one scale, so that their bars can be compared.
    longest = max(
        max(request.without_addon.prompt, request.with_addon.prompt)
        for request in conversation.requests
    )
    total = getattr(conversation, field)
    return _Side(label, total, chart.Chart(points, longest), breaks, total_lost)
