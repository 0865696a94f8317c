"""What a request changed, and how much of it the provider had already read."""

from typing import Literal, NamedTuple

from ..core.plan.rewrite import Rewrite
from . import lineage, reply_calls
from .changes import Change, Renderer, changes
from .fingerprint import Fingerprint
from .recent import KnownRequest
from .verdict import Cause

_OTHER_CONVERSATIONS = 64  # whose prefix a request may share
# What these take from the history often comes back at its end.
_MAY_MOVE_TEXT = (Cause.REMINDER_MOVED, Cause.MESSAGE_CHANGED)

type Side = Literal["sent", "forwarded"]  # `KnownRequest` and `Rewrite` have both


class Comparison(NamedTuple):
    """A request, as sent or as forwarded, beside earlier ones. Tokens are rough."""

    changes: list[Change]  # since the request before
    tokens: int
    cached: int  # what an ideal prefix cache would hold of them
    repeated: int  # what the request before had too, edited or not
    tokens_before: int  # of that request
    first_number: int  # of the history's first entry, as a verdict counts them

    @property
    def breaks(self) -> bool:
        return any(change.certain for change in self.changes)

    @property
    def uncached(self) -> int:
        return self.tokens - self.cached

    @property
    def left_out(self) -> int:
        return self.tokens_before - self.repeated

    @property
    def read_again(self) -> int:
        return max(0, self.repeated - self.cached)


def compare(
    rewrite: Rewrite,
    request: KnownRequest,
    previous: KnownRequest | None,
    earlier: list[KnownRequest],
    side: Side,
) -> Comparison:
    head = getattr(rewrite, side).head
    new: Fingerprint = getattr(request, side)
    found: list[Change] = []
    repeated = tokens_before = 0
    if previous:
        old: Fingerprint = getattr(previous, side)
        length = lineage.repeated(old, new)
        if request.was_overtaken_by(previous):
            length = min(length, new.last_reply)
        found = changes(old, new, length, Renderer.of(rewrite, head))
        if reply_calls.were_altered(previous.reply_calls, rewrite):
            found.append(Change(Cause.REPLY_ALTERED, new.last_reply, certain=False))
        found = [
            each
            for each in found
            if each.certain or each.cause not in previous.harmless
        ]
        repeated = _repeated_tokens(old, new, length, found)
        tokens_before = old.tokens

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


def _repeated_tokens(
    old: Fingerprint, new: Fingerprint, length: int, found: list[Change]
) -> int:
    """In the first `length` entries of `new`, less what they have gained."""
    is_aligned = old.thread.startswith(new.thread_ahead_of(length))
    before = old.tokens_ahead_of(length) if is_aligned else old.tokens
    if any(change.certain and change.cause in _MAY_MOVE_TEXT for change in found):
        return min(before, new.tokens)
    return min(before, new.tokens_ahead_of(length))


def compare_pasted(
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
