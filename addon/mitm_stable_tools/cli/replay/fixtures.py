"""Recordings as tests: checks one file, or accepts today's output into it."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from mitmproxy import http
from mitmproxy.flow import Flow

from ...core.jsontext import Object
from ...proxy.recording.record import RELEASE
from ..flow_files import is_har, read_all_flows, stamp_of, write_flows
from ..flows import LeftOut, exchanges_in
from ..rerun import Rerun, Rerunner
from ..scrub.flow import is_scrubbed
from .check import CheckedFile, CheckReport, Remark
from .comparison import differences

_UNSCRUBBED = "not scrubbed, so it may hold private text. Run stable-tools scrub"


class Fixtures:
    def __init__(self, overrides: Object, require_scrubbed: bool = False) -> None:
        self.report = CheckReport()
        self._overrides = overrides
        self._require_scrubbed = require_scrubbed

    def check(self, path: Path) -> None:
        file = CheckedFile(file=str(path))
        problems: list[str] = []
        for rerun in self._reruns(file, read_all_flows(path, problems), problems):
            _judge(file, rerun)
        self._conclude(file, problems)

    def update(self, path: Path) -> None:
        """A file that cannot be read whole stays as it is, since the rest would go."""
        file = CheckedFile(file=str(path))
        problems: list[str] = []
        stamp = stamp_of(path)
        flows = list(read_all_flows(path, problems))
        for rerun in self._reruns(file, flows, problems):
            _judge(file, rerun)
            rerun.write_to_flow()
        if file.differs and not problems and is_har(path):
            problems.append(
                f"{path}: HAR cannot hold a request both before and after the addon. "
                "Make a flow file of it with stable-tools scrub"
            )
        if file.differs and not problems:
            try:
                write_flows(path, flows, stamp)
                file.updated = True
            except OSError as error:
                problems.append(f"cannot write {path}: {error.strerror}")
        if file.differs and not file.updated:
            self.report.problems += [*problems, f"{path}: not updated"]
        else:
            self._conclude(file, problems)

    def _reruns(
        self, file: CheckedFile, flows: Iterable[Flow], problems: list[str]
    ) -> Iterator[Rerun]:
        left_out = LeftOut()
        of_http = http_flows(file, flows, self._require_scrubbed)
        exchanges = exchanges_in(of_http, left_out)
        yield from Rerunner(self._overrides).run(exchanges)
        problems += [f"{file.file}: {reason}" for reason in left_out.unreadable]

    def _conclude(self, file: CheckedFile, problems: list[str]) -> None:
        if not (file.requests or problems):
            problems.append(
                f"{file.file}: nothing to check: no request for a selected model. "
                "To select others: --set stable_tools_models=GLOB"
            )
        if file.findings or not problems:
            self.report.files.append(file)
        self.report.problems += problems


def http_flows(
    file: CheckedFile, flows: Iterable[Flow], require_scrubbed: bool
) -> Iterator[http.HTTPFlow]:
    for number, flow in enumerate(flows, 1):
        if require_scrubbed and not is_scrubbed(flow):
            file.add(Remark("unscrubbed", _UNSCRUBBED), number)
        if isinstance(flow, http.HTTPFlow):
            yield flow


def _judge(file: CheckedFile, rerun: Rerun) -> None:
    found = differences(rerun)
    file.judge(rerun, [Remark("difference", each.place, each.lines) for each in found])
    file.judge_counters(rerun)
    if found and rerun.recorded.release not in ("", RELEASE):
        file.other_release = rerun.recorded.release
