"""Explains each exchange, once it has ended, by the requests that came before it.

It compares twice: what we forwarded, and what the client sent. The second shows what
would have happened without us. Only one thread may call an observer.
"""

from functools import lru_cache
from pathlib import Path
from typing import Literal, NamedTuple
from zlib import crc32

from ..core.jsontext import digest, dumps, utf8
from ..core.plan.rewrite import Rewrite
from ..core.printable import printable
from ..core.reply.report import Usage
from ..core.session import Outcome
from . import lineage, pasted, reply_calls, saving
from .changes import Change, Renderer, changes
from .counters import CounterHabits, Counts
from .diagnosis import Before, Comparison, Diagnosis
from .fingerprint import Fingerprint, fingerprint_of
from .recent import KnownRequest, Recent
from .summary import Summary
from .verdict import Cause

_ID_LENGTH = 6
_ROUTES = 1024
_OTHER_CONVERSATIONS = 64  # whose prefix a request may share
# A server either minds these or does not, so one hit in spite of them settles it.
_SERVERS_HABITS = frozenset({Cause.SYSTEM_HOISTED, Cause.REPLY_ALTERED})

type Side = Literal["sent", "forwarded"]  # `KnownRequest` and `Rewrite` have both


class EndedExchange(NamedTuple):
    """All that an observer is told. Times are in seconds since the epoch."""

    rewrite: Rewrite
    outcome: Outcome
    started: float = 0
    answered: float = 0  # when the reply began
    ended: float = 0

    def was_overtaken_by(self, other: KnownRequest) -> bool:
        """Then what only that one had was not yet cached."""
        return self.started < other.answered <= self.ended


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
            earlier = [old for old in earlier if not exchange.was_overtaken_by(old)]
        renderer = Renderer.of(rewrite, rewrite.forwarded.head)
        previous = lineage.predecessor(request, earlier, renderer)
        source = None if previous else pasted.source_of(rewrite.sent, request, earlier)
        previous = previous or source
        request.conversation = _conversation(request, previous, rewrite)

        def compare(side: Side) -> Comparison:
            if source:
                return _compare_pasted(request, source, side)
            return _compare(exchange, request, previous, earlier, side)

        forwarded = compare("forwarded")
        sent = forwarded if request.sent is request.forwarded else compare("sent")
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
            is_whole = forwarded.repeated == forwarded.tokens_before
            only_appended = is_whole and not forwarded.breaks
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
    may_be_local = not rewrite.request.model.provider.hosts
    return KnownRequest(
        sent=sent,
        forwarded=forwarded,
        host=crc32(utf8(route.host)),
        account=route.account,
        session=crc32(utf8(route.session)),
        calls=lineage.last_call_ids(rewrite.sent),
        phrases=pasted.phrases_of(rewrite.sent),
        answered=exchange.answered,
        ended=exchange.ended,
        counts=counts,
        upstream=printable(outcome.upstream),
        reply_calls=reply_calls.as_written(rewrite, outcome) if may_be_local else None,
    )


def _conversation(
    request: KnownRequest, previous: KnownRequest | None, rewrite: Rewrite
) -> str:
    if previous:
        return previous.conversation
    start = [request.account, request.session, request.sent.system]
    return digest(dumps([rewrite.request.opening, *start]))[:_ID_LENGTH]


def _compare(
    exchange: EndedExchange,
    request: KnownRequest,
    previous: KnownRequest | None,
    earlier: list[KnownRequest],
    side: Side,
) -> Comparison:
    rewrite = exchange.rewrite
    head = getattr(rewrite, side).head
    new: Fingerprint = getattr(request, side)
    found: list[Change] = []
    repeated = tokens_before = 0
    if previous:
        old: Fingerprint = getattr(previous, side)
        length = lineage.repeated(old, new)
        if exchange.was_overtaken_by(previous):
            length = min(length, new.last_reply)
        found = changes(old, new, length, Renderer.of(rewrite, head))
        if previous.reply_calls and reply_calls.were_altered(
            previous.reply_calls, rewrite
        ):
            found.append(Change(Cause.REPLY_ALTERED, new.last_reply, certain=False))
        found = [
            each
            for each in found
            if each.certain or each.cause not in previous.harmless
        ]
        repeated = new.tokens_ahead_of(length)
        tokens_before = old.tokens
        if any(each.cause is Cause.REMINDER_MOVED for each in found):  # to the end
            repeated = max(repeated, min(old.tokens, new.tokens))

    sources = [previous] if previous else []
    if not previous or any(change.certain for change in found):
        sources += earlier[:_OTHER_CONVERSATIONS]
        sources += [old for old in earlier if old.conversation == request.conversation]
    cached = max((new.shared_tokens(getattr(old, side)) for old in sources), default=0)
    for change in found:
        if change.certain and change.cause is Cause.THINKING_CLEARED:
            cached = min(cached, new.tokens_ahead_of(change.at or 0))
    return Comparison(
        found, new.tokens, cached, repeated, tokens_before, head.length + 1
    )


def _compare_pasted(
    request: KnownRequest, source: KnownRequest, side: Side
) -> Comparison:
    new: Fingerprint = getattr(request, side)
    old: Fingerprint = getattr(source, side)
    return Comparison(
        changes=[Change(Cause.HISTORY_PASTED)],
        tokens=new.tokens,
        cached=new.shared_tokens(old),
        repeated=min(new.tokens, old.tokens),
        tokens_before=old.tokens,
        first_number=1,
    )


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
