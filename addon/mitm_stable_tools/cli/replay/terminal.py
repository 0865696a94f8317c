"""The report as tables."""

from collections.abc import Iterator

from rich import box
from rich.table import Table

from ...core.printable import printable
from ...explain.difference import as_lines
from ..console import console
from ..prices import dollars
from .report import Estimate, Report, ReportedConversation, ReportedRequest, counters

_HEADINGS = (
    "flow",
    *("estimated\nwithout:\ntokens", "cached", "cost"),
    *("estimated\nwith:\ntokens", "cached", "cost"),
    *("recorded:\ntokens", "cached"),
)
_NARROWEST = 100  # below this, figures would be cut


def print_report(report: Report) -> None:
    out = console()
    out.width = max(out.width, _NARROWEST)
    for note in report.notes:
        out.print(note, end="\n\n", soft_wrap=True)
    for conversation in report.conversations:
        out.print(printable(conversation.title), style="bold", soft_wrap=True)
        out.print(_table(conversation))
        for request in conversation.requests:
            for line in _remarks(request):
                out.print(printable(line), soft_wrap=True)
        out.print(
            f"Uncached tokens, estimated: {conversation.without_addon.uncached:,} "
            f"without the addon, {conversation.with_addon.uncached:,} with it."
        )
        out.print(
            printable(conversation.method), style="dim", end="\n\n", soft_wrap=True
        )
    out.print(report.saving, report.conclusion, sep="\n", soft_wrap=True)


def _remarks(request: ReportedRequest) -> Iterator[str]:
    for remark in request.remarks:
        yield f"flow {request.flow}: {remark}"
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
