"""Diagnoses each handled exchange, and reports it: a log line, the flow's record, and totals."""

import asyncio
from collections import Counter, deque
from dataclasses import dataclass

from mitmproxy import ctx, http

from ..core.diagnosis import PROVIDER_MISS, Diagnosis, Diagnostician
from ..core.engine import Outcome
from . import log
from .record import Record

_DIAGNOSED_AT_ONCE_BYTES = 200_000
_DIAGNOSIS_DELAY_SECONDS = 0.25
_REPORT_DELAY_SECONDS = 0.002


def flows_are_kept() -> bool:
    return bool(ctx.options.save_stream_file or ctx.options.hardump or ctx.master.addons.get("view") is not None)


@dataclass
class Case:
    flow: http.HTTPFlow
    record: Record
    diagnosis: Diagnosis | None = None


class Reporter:
    def __init__(self) -> None:
        self._diagnostician = Diagnostician()
        self._undiagnosed: deque[tuple[Case, str, Outcome]] = deque()
        self._timer: asyncio.TimerHandle | None = None
        self._totals: Counter[str] = Counter()

    def begin(self, case: Case, scope: str, outcome: Outcome) -> None:
        self._undiagnosed.append((case, scope, outcome))
        if len(case.flow.request.raw_content or b"") < _DIAGNOSED_AT_ONCE_BYTES:
            self.diagnose()
        elif self._timer is None:  # the provider can be working meanwhile
            self._timer = asyncio.get_running_loop().call_later(_DIAGNOSIS_DELAY_SECONDS, self.diagnose)
        if flows_are_kept():
            case.record.attach(case.flow)
        if outcome.body is not None:
            if not self._totals["rewritten"]:
                log.info(f"active: first request rewritten, for {case.flow.request.pretty_host}")
            self._totals["rewritten"] += 1

    def diagnose(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
        while self._undiagnosed:
            case, scope, outcome = self._undiagnosed.popleft()
            try:
                case.diagnosis = self._diagnostician.examine(scope, outcome)
            except Exception as error:
                log.warn(f"no diagnosis: {log.describe_bug(error)}")

    def end(self, case: Case) -> None:
        if self._undiagnosed and not flows_are_kept():  # first let the client have the end of the body
            asyncio.get_running_loop().call_later(_REPORT_DELAY_SECONDS, self._report, case)
        else:
            self._report(case)

    def log_totals(self) -> None:
        total = self._totals
        log.info(
            f"totals: {total['rewritten']} requests rewritten, {total['announced']} tools announced, "
            f"{total['unwrapped']} calls unwrapped, {total['breaks']} cache breaks; "
            f"the provider counted {total['cached']} of {total['prompt']} prompt tokens as cached"
        )

    def _report(self, case: Case) -> None:
        self.diagnose()
        summary = case.record.summary
        if case.diagnosis:
            summary.verdict = case.diagnosis.verdict(summary.usage)
        if flows_are_kept():
            case.record.attach(case.flow)
        unwrapped = sum(call.unwrapped for call in summary.calls)
        self._totals.update(announced=len(summary.announced), unwrapped=unwrapped, breaks=summary.broke)
        if summary.usage:
            self._totals.update(prompt=summary.usage.prompt, cached=summary.usage.cached or 0)
        if summary.broke or summary.problem:
            log.warn(summary.line())
        elif summary.rewritten or summary.verdict == PROVIDER_MISS:
            log.info(summary.line())
