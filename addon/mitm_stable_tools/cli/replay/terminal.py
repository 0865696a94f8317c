"""The report in a terminal."""

from collections.abc import Iterator

from rich import box
from rich.table import Table

from ...core.printable import printable
from ...explain.difference import as_lines
from ..console import console, counted
from ..prices import dollars
from .report import Estimate, Report, ReportedConversation, ReportedRequest, counters

_HEADINGS = (
    "flow",
    *("estimated\nwithout:\ntokens", "cached", "cost"),
    *("estimated\nwith:\ntokens", "cached", "cost"),
    *("recorded:\ntokens", "cached"),
)
_REQUESTS_SHOWN = 6
_ABOUT_DETAILS = (
    "Estimates use a simulated cache. For each request's figures, add --details."
)
_NARROWEST = 100  # below this, figures would be cut


def print_report(report: Report, details: bool = False) -> None:
    """The answer comes first. Only `details` adds each request's figures."""
    out = console()
    out.width = max(out.width, _NARROWEST)
    out.print(report.saving, style="bold", soft_wrap=True)
    lines = [report.tally, *([] if details else _highlights(report))]
    for line in [*lines, "", *report.circumstances(), *report.notes]:
        out.print(printable(line), soft_wrap=True)
    if not details:
        out.print(_ABOUT_DETAILS, soft_wrap=True)
        return
    for conversation in report.conversations:
        out.print()
        out.print(printable(conversation.title), style="bold", soft_wrap=True)
        out.print(_table(conversation))
        for request in conversation.requests:
            for line in _remarks(request, with_lines=True):
                out.print(printable(line), soft_wrap=True)
        out.print(
            f"Uncached tokens, estimated: {conversation.without_addon.uncached:,} "
            f"without the addon, {conversation.with_addon.uncached:,} with it."
        )
        out.print(printable(conversation.method), style="dim", soft_wrap=True)


def _highlights(report: Report) -> Iterator[str]:
    """What went wrong comes ahead of what we prevented."""
    remarkable = [
        (conversation.file, request)
        for conversation in report.conversations
        for request in conversation.requests
        if request.remarks
    ]
    remarkable.sort(key=lambda each: not each[1].has_trouble)
    has_several_files = len({each.file for each in report.conversations}) > 1
    for file, request in remarkable[:_REQUESTS_SHOWN]:
        place = f"{file}, " if has_several_files else ""
        for line in _remarks(request, bool(request.with_addon.breaks), place):
            yield f"  {line}"
    if rest := remarkable[_REQUESTS_SHOWN:]:
        yield f"  and {counted(len(rest), 'more request')}"


def _remarks(
    request: ReportedRequest, with_lines: bool, place: str = ""
) -> Iterator[str]:
    for remark in request.remarks:
        yield f"{place}flow {request.flow}: {remark}"
    if with_lines:
        yield from (f"    {line}" for line in as_lines(request.differences))


def _table(conversation: ReportedConversation) -> Table:
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1)
    )
    for heading in _HEADINGS:
        table.add_column(heading, justify="right")
    for request in conversation.requests:
        table.add_row(
            str(request.flow),
            *_cells(request.without_addon),
            *_cells(request.with_addon),
            *counters(request.recorded_usage),
            style="yellow" if request.remarks else None,
        )
    totals = [*_cells(conversation.without_addon), *_cells(conversation.with_addon)]
    table.add_row("total", *totals, style="bold")
    return table


def _cells(estimate: Estimate) -> tuple[str, str, str]:
    return f"{estimate.prompt:,}", f"{estimate.cached:,}", dollars(estimate.cost_usd)
