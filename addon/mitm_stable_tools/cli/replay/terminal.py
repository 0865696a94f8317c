"""The report as tables."""

from rich import box
from rich.console import Console
from rich.table import Table

from ...core.printable import printable
from .report import Estimate, Report, counters, dollars

_HEADINGS = (
    "flow",
    "estimated\nwithout:\ntokens",
    "cached",
    "cost",
    "estimated\nwith:\ntokens",
    "cached",
    "cost",
    "recorded:\ntokens",
    "cached",
)
_NARROWEST = 100  # below this, figures would be cut


def print_report(report: Report) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = max(console.width, _NARROWEST)
    for note in report.notes:
        console.print(note, end="\n\n", soft_wrap=True)
    for conversation in report.conversations:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        for heading in _HEADINGS:
            table.add_column(heading, justify="right")
        for request in conversation.requests:
            cells = [*_cells(request.without_addon), *_cells(request.with_addon), *counters(request.recorded_usage)]
            table.add_row(str(request.flow), *cells, style="yellow" if request.remarks else None)
        table.add_row("total", *_cells(conversation.without_addon), *_cells(conversation.with_addon), style="bold")
        console.print(printable(conversation.title), style="bold", soft_wrap=True)
        console.print(table)
        for request in conversation.requests:
            for remark in request.remarks:
                console.print(printable(f"flow {request.flow}: {remark}"), soft_wrap=True)
        before, after = conversation.without_addon, conversation.with_addon
        console.print(f"Uncached tokens, estimated: {before.uncached:,} without the addon, {after.uncached:,} with it.")
        console.print(conversation.method, style="dim", end="\n\n", soft_wrap=True)
    console.print(report.conclusion, soft_wrap=True)


def _cells(estimate: Estimate) -> tuple[str, str, str]:
    return f"{estimate.prompt:,}", f"{estimate.cached:,}", dollars(estimate)
