"""Drives a session with recorded exchanges, as the proxy drove one with live ones.

A file lists exchanges as they ended, but subagents and side requests overlap. So each
step of each exchange is taken in the order of its recorded time.
"""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from http import HTTPStatus

from ..core.jsontext import Object
from ..core.limits import Unsupported
from ..core.reply.format import Unwrapping
from ..core.reply.reply import Reply
from ..core.reply.report import CallReport
from ..core.session import Unselected
from ..core.settings import Settings
from ..core.wires import wires_at
from ..explain.observed import Exchange, Session
from ..explain.verdict import Verdict
from ..proxy.recording.record import KEY, Record
from .flows import Recorded

_MOST_OVERLAPPING = 32  # we read only this far ahead, to keep memory level
_QUOTED_CHARACTERS = 300
_BEGIN, _ANSWER, _END = range(3)


@dataclass
class Rerun:
    """What today's code makes of a recorded exchange."""

    recorded: Recorded
    exchange: Exchange | None = None  # None if it passes unread
    refusal: str = ""  # why it could not be read
    client_reply: bytes = b""
    is_done: bool = False

    @property
    def forwarded(self) -> bytes:
        if self.exchange and self.exchange.body:
            return self.exchange.body
        return self.recorded.client_request

    @property
    def failure(self) -> str:
        """Why the client got no whole answer. Empty if it did, or cancelled."""
        if self.exchange is None or self.recorded.cancelled:
            return ""
        summary = self.exchange.summary
        if summary.failed or summary.aborted:
            return summary.problem or "no reply came"
        return ""

    @property
    def recorded_verdict(self) -> Verdict | None:
        """Of the request that the provider really got. None if it did not answer."""
        today = self.exchange
        then = self.recorded.summary
        if today is None or today.summary.failed:
            return None
        if then is None:
            return today.diagnosis.verdict_as_sent()
        if then.broke:  # as after a lost ledger, which today's run cannot see
            return then.finding
        return today.summary.finding

    @property
    def provider_words(self) -> str:
        """What the provider said of its failure, if anything."""
        if self.exchange is None or not self.failure:
            return ""
        return self.exchange.reply.provider_words()[:_QUOTED_CHARACTERS]

    def end(self) -> None:
        """Gives the exchange the provider's recorded reply."""
        recorded = self.recorded
        response = recorded.flow.response
        self.client_reply = recorded.provider_reply
        self.is_done = True
        if self.exchange is None:
            return
        problem = ""
        if response:
            try:
                delivered = self.exchange.feed(recorded.provider_reply)
                if not recorded.aborted:
                    delivered += self.exchange.flush()
                if response.status_code == HTTPStatus.OK:
                    self.client_reply = delivered
            except Unsupported as refusal:
                problem = f"reply aborted: {refusal}"
        self.exchange.end(recorded.aborted, problem, now=recorded.ended)

    def calls_in(self, reply: bytes) -> list[CallReport]:
        """Of a reply to this request. Their `provider_` fields are as it has them."""
        reader = Reply(
            wires_at(self.recorded.route.path)[0].replies, Unwrapping({}, {})
        )
        try:
            reader.read(reply)
        except Unsupported:
            return []
        return reader.calls()

    def write_to_flow(self) -> None:
        """Makes the flow what the proxy would record today."""
        recorded = self.recorded
        flow = recorded.flow
        if self.forwarded != recorded.forwarded:
            flow.request.headers.pop("content-encoding", None)
            flow.request.content = self.forwarded
        if flow.response and self.client_reply != recorded.client_reply:
            flow.response.content = self.client_reply
        if self.exchange is None:
            flow.metadata.pop(KEY, None)
            return
        record = Record(self.exchange.summary.model_copy())
        # The counters stay those of the recorded request, so its break must stay known.
        verdict = self.recorded_verdict
        if verdict and verdict.is_break and not record.summary.broke:
            record.summary.finding = verdict
        if self.exchange.body:
            record.client_request = recorded.client_request
        if self.client_reply != recorded.provider_reply:
            record.provider_reply = recorded.provider_reply
        record.attach(flow)


class Rerunner:
    """For the exchanges of one file. It starts with an empty ledger."""

    def __init__(
        self,
        overrides: Object | None = None,
        clears_thinking: bool | None = None,
        only_handled: bool = False,
    ) -> None:
        """With `only_handled`, a flow that the addon did not handle passes unread."""
        self._overrides = overrides or {}
        self._only_handled = only_handled
        self._session = Session(clears_thinking=clears_thinking)
        self._settings = Settings()
        self._open: deque[Rerun] = deque()
        self._steps: list[tuple[float, int, int, Rerun]] = []

    def run(self, exchanges: Iterable[Recorded]) -> Iterator[Rerun]:
        """Gives each when it has ended, in the file's order."""
        for recorded in exchanges:
            if self._open and not _may_overlap(self._open[-1].recorded, recorded):
                yield from self._finish(keep=0)
            rerun = Rerun(recorded)
            self._open.append(rerun)
            times = (recorded.started, recorded.answered, recorded.ended)
            for step, time in enumerate(times):
                heapq.heappush(self._steps, (time, recorded.number, step, rerun))
            yield from self._finish(keep=_MOST_OVERLAPPING)
        yield from self._finish(keep=0)

    def begin(self, rerun: Rerun) -> None:
        recorded = rerun.recorded
        summary = recorded.summary
        if summary:  # a flow that we did not handle has the options of those before it
            self._settings = summary.settings
        elif self._only_handled:
            return
        settings = self._settings.model_copy(update=self._overrides)
        try:
            rerun.exchange = self._session.begin(
                recorded.route,
                recorded.client_request,
                settings,
                recorded.started,
            )
        except Unselected:
            pass
        except Unsupported as refusal:
            rerun.refusal = str(refusal)

    def _finish(self, keep: int) -> Iterator[Rerun]:
        while len(self._open) > keep:
            while not self._open[0].is_done:
                _, _, step, rerun = heapq.heappop(self._steps)
                self._take(step, rerun)
            yield self._open.popleft()

    def _take(self, step: int, rerun: Rerun) -> None:
        response = rerun.recorded.flow.response
        if step == _BEGIN:
            self.begin(rerun)
        elif step == _END:
            rerun.end()
        elif rerun.exchange and response:
            rerun.exchange.answered(response.status_code, rerun.recorded.answered)


def _may_overlap(earlier: Recorded, later: Recorded) -> bool:
    """Other tools round their times or make them up, and files may be joined."""
    if not (earlier.summary or later.summary):
        return False
    return later.started != earlier.started and later.ended >= earlier.started
