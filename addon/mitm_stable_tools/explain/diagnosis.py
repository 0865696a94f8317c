"""How much of a request was read again, and why.

The provider's counters say how much. Only then do we look among the request's changes
for the cause. Where there are no counters, an ideal prefix cache stands in for them.
"""

from dataclasses import dataclass
from typing import NamedTuple

from ..core.plan.rewrite import Rewrite
from ..core.providers import maker_of
from .changes import Change
from .comparison import Comparison
from .counters import BLOCK_TOKENS, Counts, Loss
from .remedies import remedy_for
from .verdict import Cause, Remedy, Verdict

# Where these matter at all, the provider starts from nothing.
_WHOLE_CACHE = (
    Cause.USER_ID,
    Cause.CACHE_KEY,
    Cause.API_KEY,
    Cause.REASONING_SETTING,
    Cause.REPLY_ALTERED,
)
_ROUGH_ERROR = 0.5  # of a rough count, once it is scaled to the provider's


class Before(NamedTuple):
    """What is known of the request before."""

    counts: Counts | None
    upstream: str
    pause: float  # in seconds
    had_reply: bool


class Measured(NamedTuple):
    loss: Loss
    certain: Loss  # less what may be an error in our rough count


@dataclass(frozen=True)
class Diagnosis:
    rewrite: Rewrite
    counts: Counts | None
    upstream: str
    before: Before | None
    forwarded: Comparison
    sent: Comparison  # as it would have gone without us

    def verdict(self, by_counters: bool = True) -> Verdict:
        found = self._verdict(self.forwarded, by_counters)
        rewrite = self.rewrite
        if rewrite.gave_way:
            return Verdict(
                cause=Cause.GAVE_WAY,
                names=[rewrite.request.model.name],
                failure=rewrite.gave_way,
                tokens=found.tokens,
            )
        if rewrite.started_again and found.is_break:
            return Verdict(cause=Cause.STARTED_AGAIN, tokens=found.tokens)
        if found.cause is Cause.SYSTEM_PROMPT:
            found.not_held = rewrite.prompt_not_held
        return found

    def verdict_as_sent(self, by_counters: bool = True) -> Verdict:
        """The verdict if the request had been forwarded unchanged."""
        return self._verdict(self.sent, by_counters)

    @property
    def scale(self) -> float:
        """From rough tokens to the provider's, where its count is believable."""
        scale = self.counts.prompt / (self.forwarded.tokens or 1) if self.counts else 1
        return scale if 0.5 <= scale <= 2 else 1

    @property
    def may_have_expired(self) -> bool:
        model = self.rewrite.request.model
        # A gateway that we do not know may pass the request on to the model's maker.
        provider = model.provider if model.provider.hosts else maker_of(model.name)
        return self.before is not None and self.before.pause > provider.cache_seconds

    def measured(self, side: Comparison) -> Measured | None:
        """None if the provider does not count its hits.

        What the request repeats is the prompt before, less what it leaves out of that.
        It is also this prompt, less what is new. We subtract whichever part is smaller,
        since only the prompts were counted. Usually nothing is left out.
        """
        counts = self.counts
        if counts is None or counts.cached is None:
            return None
        added = side.tokens - side.repeated
        prompt, share = counts.prompt, added / (side.tokens or 1)
        earlier = self.before and self.before.counts
        if earlier and side.left_out <= added:
            prompt, share = earlier.prompt, side.left_out / (side.tokens_before or 1)
        guessed = prompt * share
        expected = prompt - guessed
        at_least = max(expected - guessed * _ROUGH_ERROR, expected * (1 - _ROUGH_ERROR))
        return Measured(
            Loss.between(round(expected), counts.prompt, counts.cached),
            Loss.between(round(at_least), counts.prompt, counts.cached),
        )

    def _verdict(self, side: Comparison, by_counters: bool) -> Verdict:
        if self.before is None:
            return Verdict(cause=Cause.NEW)
        found = [change for change in side.changes if change.certain]
        measured = self.measured(side) if by_counters else None
        if measured is None:
            scale = self.scale if by_counters else 1
            loss = Loss(round(side.repeated * scale), round(side.cached * scale))
            if found and loss.is_miss(changed=True):
                return self._of_changes(side, found, loss.tokens)
            return Verdict(cause=Cause.INTACT)

        loss, certain = measured
        unexplained = certain
        if found:
            share = (1 - _ROUGH_ERROR) * side.cached / (side.repeated or 1)
            unexplained = Loss(round(certain.expected * min(1, share)), loss.cached)
        found += [
            change
            for change in side.changes
            if not change.certain and _confirms(unexplained, change)
        ]
        if found and loss.is_miss(changed=True):
            return self._of_changes(side, found, loss.tokens)
        if certain.is_miss():
            return self._of_provider(self.before, loss)
        return Verdict(cause=Cause.INTACT)

    def _of_changes(
        self, side: Comparison, found: list[Change], tokens: int
    ) -> Verdict:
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

    def _of_provider(self, before: Before, loss: Loss) -> Verdict:
        verdict = Verdict(
            cause=Cause.PROVIDER,
            tokens=loss.tokens,
            upstream=self.upstream,
            upstream_before=before.upstream,
        )
        hit_nothing_before = before.counts is not None and before.counts.cached == 0
        if self.may_have_expired:
            verdict.pause = before.pause
        elif self.upstream and before.upstream not in ("", self.upstream):
            verdict.remedy = Remedy.PIN_UPSTREAM
        elif not self.rewrite.request.model.provider.hosts:
            verdict.remedy = Remedy.STAND_BEHIND
        elif before.had_reply and hit_nothing_before and loss.cached == 0:
            verdict.remedy = Remedy.CHECK_COUNTERS
        return verdict


def _confirms(loss: Loss, change: Change) -> bool:
    """For a change that some providers do not see."""
    if change.cause in _WHOLE_CACHE:
        return loss.is_large
    return loss.tokens > BLOCK_TOKENS
