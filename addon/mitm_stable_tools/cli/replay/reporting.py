"""Makes the report on a list of files, from recorded replies or from live ones."""

from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from rich.progress import Progress, TaskID

from ..console import console
from ..flow_files import read_flows
from ..flows import LeftOut, exchanges_in
from ..prices import Prices
from ..rerun import Rerun, Rerunner
from . import live_checks
from .analysis import Analysis, Assumptions
from .check import CheckedFile, CheckReport, Remark
from .live import Sender
from .report import Report


def analyse(
    files: Sequence[Path],
    prices: Prices | None = None,
    assumed: Assumptions | None = None,
) -> Report:
    prices = prices or Prices()
    assumed = assumed or Assumptions()
    report = Report(prices=prices.listed())
    with _progress_bar() as bar:
        for path, name in _names(files).items():
            before = (len(report.conversations), len(report.problems))
            size = path.stat().st_size if path.is_file() else None
            advance = partial(_advance, bar, bar.add_task("Replaying", total=size))
            analysis = Analysis(name, report, assumed.template, prices)
            rerunner = Rerunner(assumed.settings, assumed.clears_thinking)
            left_out = LeftOut()
            of_the_file: list[str] = []
            flows = read_flows(path, of_the_file, advance)
            for rerun in rerunner.run(exchanges_in(flows, left_out)):
                analysis.add(rerun)
                if rerun.refusal:
                    number = rerun.recorded.number
                    left_out.unreadable.append(f"flow {number}: {rerun.refusal}")
            report.skipped_flows += left_out.other_traffic
            report.never_sent += left_out.never_sent
            report.problems += [f"{path}: {each}" for each in left_out.unreadable]
            report.problems += of_the_file
            if before == (len(report.conversations), len(report.problems)):
                report.problems.append(
                    f"{path}: no request with tools for a selected model. "
                    "To select others: --set stable_tools_models=GLOB"
                )
    return report


def analyse_live(
    files: Sequence[Path],
    prices: Prices,
    assumed: Assumptions,
    sender: Sender,
    with_costs: bool,
) -> tuple[Report, CheckReport]:
    report = Report(prices=prices.listed(), server=sender.provider.url.netloc)
    checks = CheckReport()
    names = _names(files)
    scripts = [sender.script_of(path) for path in names]
    sender.announce(scripts)
    with _progress_bar() as bar:
        task = bar.add_task("Sending", total=sum(len(s.requests) for s in scripts))
        for script in scripts:
            analysis = Analysis(names[script.path], report, assumed.template, prices)
            checked = script.checked
            for rerun in sender.send(script):
                if with_costs:
                    analysis.add(rerun)
                _judge(checked, rerun, sender)
                bar.advance(task)
            for remark in sender.bench.end_file() if sender.bench else ():
                if checked.passed:
                    checked.add(remark)
            report.skipped_flows += script.skipped
            if checked.requests:
                checks.files.append(checked)
    report.problems += sender.problems
    return report, checks


def _judge(checked: CheckedFile, rerun: Rerun, sender: Sender) -> None:
    if sender.bench is None:
        checked.judge(rerun, live_checks.remarks(rerun))
        checked.judge_counters(rerun)
    elif sender.bypassed:
        checked.judge(rerun, [Remark("failure", "it did not reach the stand-in")])
    else:
        checked.judge(rerun, sender.bench.remarks(rerun))


def _names(files: Sequence[Path]) -> dict[Path, str]:
    """A file goes by its own name, unless another has that name too."""
    uses = Counter(path.name for path in files)
    return {path: path.name if uses[path.name] == 1 else str(path) for path in files}


def _progress_bar() -> Progress:
    terminal = console(stderr=True)
    return Progress(console=terminal, transient=True, disable=not terminal.is_terminal)


def _advance(bar: Progress, task: TaskID, position: int) -> None:
    bar.update(task, completed=position)
