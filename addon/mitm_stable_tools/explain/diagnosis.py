"""Weighs what a request changed against what the provider then counted.

Our own reasoning stands only where the counters do not contradict it. A `Diagnosis`
holds plain copies of all that it needs, so any thread may ask it.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..core.plan.rewrite import Rewrite
from ..core.providers import maker_of
from ..core.reply.report import Usage
from .changes import Change
from .recent import Counters, Seen
from .remedies import remedy_for
from .verdict import Cause, Remedy, Verdict

_BLOCK_TOKENS = 256  # providers cache whole blocks, and not the reply's opening
# A provider that sees a change of these starts from nothing.
_WHOLE_CACHE = (Cause.USER_ID, Cause.CACHE_KEY, Cause.API_KEY, Cause.REASONING_SETTING)


class Comparison(NamedTuple):
    """A request, as sent or as forwarded, beside earlier ones. Tokens are rough."""

    changes: list[Change]  # since the request before
    tokens: int
    cached: int  # what an ideal prefix cache would hold of them
    added: int  # the last reply and what follows, which are new in any case
    first_number: int  # of the history's first entry, as a verdict counts them

    @property
    def breaks(self) -> bool:
        return any(change.certain for change in self.changes)

    @property
    def uncached(self) -> int:
        return self.tokens - self.cached

    @property
    def read_again(self) -> int:
        return max(0, self.uncached - self.added)


class Before(NamedTuple):
    """What is known of the request before."""

    counters: Counters
    pause: float  # in seconds
    had_reply: bool
    history: int  # a checksum of its entries, as forwarded


class Loss(NamedTuple):
    """What the provider read again, of a prompt that it had read before."""

    tokens: int
    expected: int  # the hit, had nothing been lost
    is_counted: bool  # else `expected` rests on our rough count

    @property
    def is_large(self) -> bool:
        """Too large for a cache that merely lags, or for an error in our count."""
        share = 0.1 if self.is_counted else 0.5
        return self.tokens > self.expected * share + _BLOCK_TOKENS

    def confirms(self, change: Change) -> bool:
        """For a change that some providers do not see."""
        if self.is_large:
            return True
        is_clear = self.is_counted and self.tokens > _BLOCK_TOKENS
        return is_clear and change.cause not in _WHOLE_CACHE


@dataclass(frozen=True)
class Diagnosis:
    rewrite: Rewrite
    request: Seen  # only the diagnostician may touch it
    conversation: str
    started: float
    history: int  # a checksum of its entries, as forwarded
    before: Before | None
    forwarded: Comparison
    sent: Comparison  # as it would have gone without us

    def settled(self, usage: Usage | None) -> Usage | None:
        """Where the counters have two readings, takes the one that fits the request."""
        if not usage or not self._counts_cached_twice(usage):
            return usage
        return usage.model_copy(update={"prompt": usage.prompt_if_inclusive})

    def verdict(self, usage: Usage | None = None, upstream: str = "") -> Verdict:
        found = self._verdict(self.forwarded, self.settled(usage), upstream)
        if not self.rewrite.gave_way:
            return found
        return Verdict(
            cause=Cause.GAVE_WAY,
            names=[self.rewrite.request.model.name],
            failure=self.rewrite.gave_way,
            tokens=found.tokens,
        )

    def verdict_as_sent(self, usage: Usage | None = None) -> Verdict:
        """The verdict if the request had been forwarded unchanged."""
        return self._verdict(self.sent, self.settled(usage), "")

    def saved_tokens(self, usage: Usage | None) -> int:
        """An estimate. It is below 0 where our additions cost more than they saved."""
        usage = self.settled(usage)
        scale = self._scale(usage)
        saved = (self.sent.uncached - self.forwarded.uncached) * scale
        shortfall = self._shortfall(usage)
        if not shortfall or shortfall < saved / 2:
            return round(saved - shortfall)
        # Whatever is left may be only an error in our count, so none is claimed.
        # Our own additions missed along with the rest.
        ours = max(0, self.forwarded.tokens - self.sent.tokens)
        return round(min(saved, 0) - ours * shortfall / self.forwarded.cached)

    def prevented(self, usage: Usage | None) -> bool:
        """Whether it would have missed without us, and did not."""
        usage = self.settled(usage)
        if not self.sent.breaks or self.forwarded.breaks or self._shortfall(usage):
            return False
        avoided = self.sent.read_again - self.forwarded.read_again
        return not _is_slight(avoided, self.sent.tokens)

    def _counts_cached_twice(self, usage: Usage) -> bool:
        inclusive = usage.prompt_if_inclusive
        if inclusive is None:
            return False
        earlier = self.before.counters if self.before else Counters()
        if earlier.cached and earlier.prompt_if_inclusive is None:
            return False  # this route has shown that it counts them once
        if inclusive > 2 * self.forwarded.tokens:
            return False  # our rough count is too far off to decide
        # As a ratio, the rough count is nearer to the smaller reading.
        return self.forwarded.tokens**2 < inclusive * usage.prompt

    def _scale(self, usage: Usage | None) -> float:
        """From rough tokens to the provider's, where its count is believable."""
        scale = usage.prompt / (self.forwarded.tokens or 1) if usage else 1
        return scale if 0.5 <= scale <= 2 else 1

    @property
    def _may_have_expired(self) -> bool:
        model = self.rewrite.request.model
        # A gateway that we do not know may pass the request on to the model's maker.
        provider = model.provider if model.provider.hosts else maker_of(model.name)
        return self.before is not None and self.before.pause > provider.cache_seconds

    def _loss(self, side: Comparison, usage: Usage | None) -> Loss | None:
        """None if the provider does not count its hits, or gives only zeros."""
        if usage is None or usage.cached is None or not usage.prompt:
            return None
        earlier = self.before.counters if self.before else Counters()
        expected = earlier.prompt
        if usage.prompt == usage.prompt_if_inclusive:  # so read both in that way
            expected = earlier.prompt_if_inclusive or expected
        # A prompt that shrank cannot hit all of the one before.
        if expected and expected <= usage.prompt:
            return Loss(max(0, expected - usage.cached), expected, is_counted=True)
        expected = max(0, usage.prompt - round(side.added * self._scale(usage)))
        return Loss(max(0, expected - usage.cached), expected, is_counted=False)

    def _shortfall(self, usage: Usage | None) -> float:
        """How far the hit fell short of the one that we reckon with."""
        hoped_for = self.forwarded.cached * self._scale(usage)
        loss = self._loss(self.forwarded, usage)
        if loss is None:
            return hoped_for if self._may_have_expired else 0
        if self.forwarded.breaks or not loss.is_counted:
            return max(0, hoped_for - (loss.expected - loss.tokens))
        if _is_slight(loss.tokens, loss.expected):
            return 0
        return hoped_for * loss.tokens / loss.expected

    def _verdict(self, side: Comparison, usage: Usage | None, upstream: str) -> Verdict:
        if self.before is None:
            return Verdict(cause=Cause.NEW)
        found = [change for change in side.changes if change.certain]
        reckoned = round(side.read_again * self._scale(usage))
        loss = self._loss(side, usage)
        if loss is None:
            return self._of_changes(side, found, reckoned)

        is_hit = _is_slight(loss.tokens, loss.expected)
        if is_hit or (not loss.is_counted and loss.tokens < reckoned / 2):
            return Verdict(cause=Cause.INTACT)
        found += [
            each for each in side.changes if not each.certain and loss.confirms(each)
        ]
        if loss.is_large and not found:
            return self._of_provider(self.before, loss, upstream)
        return self._of_changes(side, found, loss.tokens)

    def _of_changes(
        self, side: Comparison, found: list[Change], tokens: int
    ) -> Verdict:
        if not found:
            return Verdict(cause=Cause.INTACT)
        first = found[0]
        place = ""
        if first.at is not None:
            place = f"{self.rewrite.request.wire.noun} {side.first_number + first.at}"
        to_remove = [change.cause for change in found if change.certain]
        return Verdict(
            cause=first.cause,
            remedy=remedy_for(to_remove or [first.cause], self.rewrite),
            place=place,
            names=list(first.names),
            count=first.number,
            tokens=tokens,
            also=[change.cause for change in found[1:]],
        )

    def _of_provider(self, before: Before, loss: Loss, upstream: str) -> Verdict:
        earlier = before.counters
        verdict = Verdict(
            cause=Cause.PROVIDER,
            tokens=loss.tokens,
            upstream=upstream,
            upstream_before=earlier.upstream,
        )
        if self._may_have_expired:
            verdict.pause = before.pause
        elif upstream and earlier.upstream not in ("", upstream):
            verdict.remedy = Remedy.PIN_UPSTREAM
        elif before.had_reply and earlier.cached == 0 and loss.tokens == loss.expected:
            verdict.remedy = Remedy.CHECK_COUNTERS
        return verdict


def _is_slight(lost: float, prompt: float) -> bool:
    """Whether it is no more than a full hit leaves over."""
    return lost <= min(_BLOCK_TOKENS, prompt / 10)
