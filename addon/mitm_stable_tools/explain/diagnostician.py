"""Compares each request with the one before it that the provider accepted.

    examine -> the provider answers -> accept -> conclude, or else retract

It compares twice: what we forwarded, and what the client sent. The second shows what
would have happened without us. Only the session's thread may call it.
"""

from typing import Literal
from zlib import crc32

from ..core.jsontext import digest, dumps, utf8
from ..core.ledger.ledger import Ledger
from ..core.plan.rewrite import Rewrite
from ..core.reply.report import Usage
from . import lineage
from .changes import Renderer, changes
from .diagnosis import Before, Comparison, Diagnosis
from .fingerprint import Fingerprint, fingerprint_of
from .recent import Counters, Recent, Seen
from .verdict import Cause

_ID_LENGTH = 6

type Side = Literal["sent", "forwarded"]  # `Seen` and `Rewrite` have one of each


class Diagnostician:
    def __init__(self, ledger: Ledger) -> None:
        self._recent = Recent(ledger)

    def examine(self, rewrite: Rewrite, now: float) -> Diagnosis:
        request = _seen(rewrite, now)
        earlier = lineage.within_reach(request, self._recent.at_host(request.host))
        previous = _previous(request, earlier, rewrite)
        before = None
        if previous:
            request.conversation = previous.conversation
            counters = previous.counters or Counters()
            pause = max(0, now - previous.time)
            had_reply = bool(previous.sent.replies)
            before = Before(counters, pause, had_reply, crc32(previous.forwarded.marks))
        else:
            start = [request.account, request.session, request.sent.system]
            request.conversation = digest(dumps([rewrite.request.opening, *start]))[
                :_ID_LENGTH
            ]

        # The others add nothing, since one of these starts with each of them.
        ends = [old for old in earlier if old.branch or old.counters is None]
        return Diagnosis(
            rewrite=rewrite,
            request=request,
            conversation=request.conversation,
            started=now,
            history=crc32(request.forwarded.marks),
            before=before,
            forwarded=_compare(request, previous, ends, rewrite, "forwarded"),
            sent=_compare(request, previous, ends, rewrite, "sent"),
        )

    def accept(self, diagnosis: Diagnosis) -> None:
        """The provider has begun to answer, so it has read the prompt."""
        self._recent.add(diagnosis.request)

    def retract(self, diagnosis: Diagnosis) -> None:
        """Its answer turned out to be an error, as gateways send under status 200."""
        self._recent.remove(diagnosis.request)

    def conclude(
        self, diagnosis: Diagnosis, usage: Usage | None, upstream: str, now: float
    ) -> None:
        """Notes an accepted request's counters, to judge the next one by."""
        request = diagnosis.request
        request.time = now
        request.counters = Counters(upstream=upstream)
        if usage := diagnosis.settled(usage):
            inclusive = usage.prompt_if_inclusive
            request.counters = Counters(usage.prompt, usage.cached, inclusive, upstream)
        self._recent.save(request)


def _seen(rewrite: Rewrite, now: float) -> Seen:
    sent = forwarded = fingerprint_of(rewrite.sent, rewrite)
    if rewrite.forwarded is not rewrite.sent:
        forwarded = fingerprint_of(rewrite.forwarded, rewrite)
    route = rewrite.request.route
    return Seen(
        sent=sent,
        forwarded=forwarded,
        host=crc32(utf8(route.host)),
        account=route.account,
        session=crc32(utf8(route.session)),
        calls=lineage.last_call_ids(rewrite.sent),
        time=now,
    )


def _previous(request: Seen, earlier: list[Seen], rewrite: Rewrite) -> Seen | None:
    """The likeliest request that it leaves whole. Else the likeliest of all."""
    renderer = Renderer.of(rewrite, rewrite.forwarded.head)
    candidates = lineage.predecessors(request, earlier)
    whole = []
    for old in candidates:
        found = changes(old.forwarded, request.forwarded, renderer)
        if not found:
            return old
        if not any(change.certain for change in found):
            whole.append(old)
    # Before any reply, a difference means another conversation that opens alike.
    if not candidates or not request.sent.replies:
        return None
    likeliest = (whole or candidates)[0]
    if likeliest.sent.model == request.sent.model:
        return likeliest
    # After a switch back, the model may still hold most of the conversation.
    for old in lineage.last_with_same_model(request, earlier):
        if 2 * old.sent.tokens >= likeliest.sent.tokens:
            return old
    return likeliest


def _compare(
    request: Seen, previous: Seen | None, ends: list[Seen], rewrite: Rewrite, side: Side
) -> Comparison:
    new: Fingerprint = getattr(request, side)
    head = getattr(rewrite, side).head
    found = []
    sources = ends
    if previous:
        found = changes(getattr(previous, side), new, Renderer.of(rewrite, head))
        sources = [previous]
        if any(change.certain for change in found):
            sources += ends
    cached = max((new.shared_tokens(getattr(old, side)) for old in sources), default=0)
    for change in found:
        if change.certain and change.cause is Cause.THINKING_CLEARED:
            cached = min(cached, new.tokens - new.tokens_from(change.at or 0))
    added = new.tokens_from(new.last_reply)
    return Comparison(found, new.tokens, cached, added, head.length + 1)
