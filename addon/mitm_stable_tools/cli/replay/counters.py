"""What a server's own counters say of a request, against what we would expect."""

from ...explain.observed import Exchange
from ...explain.verdict import Cause, Remedy
from ..rerun import Rerun
from .report import Estimate

_BLOCK_TOKENS = 256  # providers cache whole blocks
_TOLERANCE = 0.1  # tokenizers differ


def has_unexplained_miss(rerun: Rerun, today: Exchange) -> bool:
    """Requests with no tools, such as for a title, are no conversation to keep."""
    verdict = rerun.recorded_verdict
    if verdict is None or not today.rewrite.has_tools:
        return False
    has_reason = verdict.pause is not None or verdict.remedy is Remedy.PIN_UPSTREAM
    return verdict.cause is Cause.PROVIDER and not has_reason


class Reconciler:
    """Corrects one conversation's estimates where its counters contradict them."""

    def __init__(self) -> None:
        self._share_when_missing: float | None = None

    def correct(
        self, rerun: Rerun, today: Exchange, without: Estimate, with_: Estimate
    ) -> bool:
        """Changes how much each has cached, and says whether it did."""
        recorded = rerun.recorded
        usage = today.summary.usage
        verdict = rerun.recorded_verdict
        if verdict is None or usage is None or usage.cached is None:
            return False
        share = usage.cached / usage.prompt
        before = (without.cached, with_.cached)
        observed = with_ if recorded.summary else without
        expected = round(share * observed.prompt)
        margin = _BLOCK_TOKENS + _TOLERANCE * observed.prompt
        # Some translators make their counters up.
        is_believable = observed.prompt / 2 <= usage.prompt <= observed.prompt * 2
        disagree = is_believable and abs(observed.cached - expected) > margin

        if disagree and recorded.summary is None and expected > without.cached:
            without.cached = expected  # the next hop kept its cache without us
        elif not verdict.is_break:
            missed = verdict.cause is Cause.PROVIDER
            self._share_when_missing = share if missed else None
            if missed or disagree:
                _limit(share, without, with_)
        elif recorded.summary and today.summary.broke and not with_.breaks:
            _limit(share, without, with_)  # only the counters show this break
        elif self._share_when_missing is not None and not with_.breaks:
            # A break hides whether the cache works, so we go by the request before.
            _limit(self._share_when_missing, without, with_)
        return (without.cached, with_.cached) != before


def _limit(share: float, *estimates: Estimate) -> None:
    for estimate in estimates:
        estimate.cached = min(estimate.cached, round(share * estimate.prompt))
