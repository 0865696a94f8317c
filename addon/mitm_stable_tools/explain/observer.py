"""Explains each exchange, once it has ended, by the requests that came before it.

It compares twice: what we forwarded, and what the client sent. The second shows what
would have happened without us. Only one thread may call an observer.
"""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from ..core.jsontext import digest, dumps, utf8
from ..core.plan.rewrite import Rewrite
from ..core.printable import printable
from ..core.reply.report import Usage
from ..core.session import Outcome
from . import lineage, pasted, reply_calls, saving
from .changes import Renderer
from .comparison import Comparison, Side, compare, compare_pasted
from .counters import CounterHabits, Counts
from .diagnosis import Before, Diagnosis
from .fingerprint import fingerprint_of
from .recent import KnownRequest, Recent
from .summary import Summary
from .verdict import Cause

_ID_LENGTH = 6
_ROUTES = 1024
# A server either minds these or does not, so one hit in spite of them settles it.
_SERVERS_HABITS = frozenset({Cause.SYSTEM_HOISTED, Cause.REPLY_ALTERED})


class EndedExchange(NamedTuple):
    """All that an observer is told. Times are in seconds since the epoch."""

    rewrite: Rewrite
    outcome: Outcome
    started: float = 0
    answered: float = 0  # when the reply began
    ended: float = 0


class Observer:
    def __init__(self, fingerprints: Path | None = None) -> None:
        """With no file, it remembers requests only in memory."""
        self._recent = Recent(fingerprints)
        self._habits_of = lru_cache(_ROUTES)(_new_habits)

    def explain(self, exchange: EndedExchange) -> tuple[Summary, Diagnosis]:
        rewrite, outcome = exchange.rewrite, exchange.outcome
        request = _known_request(exchange)
        earlier = lineage.within_reach(request, self._recent.at_host(request.host))
        if not request.sent.replies:
            earlier = [old for old in earlier if not request.was_overtaken_by(old)]
        renderer = Renderer.of(rewrite, rewrite.forwarded.head)
        previous = lineage.predecessor(request, earlier, renderer)
        source = None if previous else pasted.source_of(rewrite.sent, request, earlier)
        previous = previous or source
        request.conversation = _conversation(request, previous, rewrite)

        def compared(side: Side) -> Comparison:
            if source:
                return compare_pasted(request, source, side)
            return compare(rewrite, request, previous, earlier, side)

        forwarded = compared("forwarded")
        sent = forwarded if request.sent is request.forwarded else compared("sent")
        habits = self._note_counters(rewrite, request, previous, forwarded)
        diagnosis = Diagnosis(
            rewrite=rewrite,
            counts=request.counts and habits.likeliest(request.counts),
            upstream=outcome.upstream,
            before=_before(previous, habits, exchange.started) if previous else None,
            forwarded=forwarded,
            sent=sent,
        )

        summary = Summary.of(rewrite, exchange.started)
        summary.add_outcome(outcome)
        summary.conversation = request.conversation
        summary.history = crc32(request.forwarded.marks)
        summary.previous_history = crc32(previous.forwarded.marks) if previous else 0
        if not outcome.failed:
            _add_findings(summary, diagnosis)
            _correct(summary, request.counts, habits)
            request.harmless = _harmless(diagnosis, previous)
            self._recent.add(request, earlier)
        return summary, diagnosis

    def close(self) -> None:
        self._recent.close()

    def _note_counters(
        self,
        rewrite: Rewrite,
        request: KnownRequest,
        previous: KnownRequest | None,
        forwarded: Comparison,
    ) -> CounterHabits:
        model = rewrite.request.model
        habits = self._habits_of(request.account, model.name, model.provider.hosts)
        earlier = None
        if previous and previous.forwarded.model == request.forwarded.model:
            earlier = previous.counts
        if earlier:  # after a restart, it is all the evidence that there is
            habits.note(earlier)
        if request.counts:
            only_appended = not (forwarded.left_out or forwarded.breaks)
            habits.note(request.counts, earlier if only_appended else None)
        return habits


def _new_habits(account: str, model: str, own_hosts: tuple[str, ...]) -> CounterHabits:
    return CounterHabits(is_providers_own=bool(own_hosts))


def _known_request(exchange: EndedExchange) -> KnownRequest:
    rewrite, outcome = exchange.rewrite, exchange.outcome
    sent = forwarded = fingerprint_of(rewrite.sent, rewrite)
    if rewrite.forwarded is not rewrite.sent:
        forwarded = fingerprint_of(rewrite.forwarded, rewrite)
    route = rewrite.request.route
    usage = outcome.usage
    counts = None
    if usage and usage.prompt:
        counts = Counts(usage.prompt, usage.cached, usage.written, usage.output)
    return KnownRequest(
        sent=sent,
        forwarded=forwarded,
        host=crc32(utf8(route.host)),
        account=route.account,
        session=crc32(utf8(route.session)),
        calls=lineage.last_call_ids(rewrite.sent),
        phrases=pasted.phrases_of(rewrite.sent),
        started=exchange.started,
        answered=exchange.answered,
        ended=exchange.ended,
        counts=counts,
        upstream=printable(outcome.upstream),
        reply_calls=reply_calls.as_written(rewrite, outcome),
    )


def _conversation(
    request: KnownRequest, previous: KnownRequest | None, rewrite: Rewrite
) -> str:
    if previous:
        return previous.conversation
    start = [request.account, request.session, request.sent.system]
    return digest(dumps([rewrite.request.opening, *start]))[:_ID_LENGTH]


def _before(previous: KnownRequest, habits: CounterHabits, now: float) -> Before:
    return Before(
        counts=previous.counts and habits.likeliest(previous.counts),
        upstream=previous.upstream,
        pause=max(0, now - previous.ended),
        had_reply=bool(previous.sent.replies),
    )


def _add_findings(summary: Summary, diagnosis: Diagnosis) -> None:
    summary.finding = diagnosis.verdict()
    summary.saved = saving.saved_tokens(diagnosis)
    summary.prevented = saving.prevented_a_miss(diagnosis)


def _correct(summary: Summary, counts: Counts | None, habits: CounterHabits) -> None:
    if counts and (read := habits.read(counts)) != counts:
        summary.usage = Usage(**read._asdict())
        summary.corrected = True


def _harmless(diagnosis: Diagnosis, previous: KnownRequest | None) -> frozenset[Cause]:
    known = previous.harmless if previous else frozenset()
    measured = diagnosis.measured(diagnosis.forwarded)
    if measured is None or measured.loss.is_miss(changed=True):
        return known
    present = {change.cause for change in diagnosis.forwarded.changes}
    return known | (_SERVERS_HABITS & present)
