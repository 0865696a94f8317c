"""What our changes to a request saved: an estimate, held down by the counters."""

from .counters import Loss
from .diagnosis import Diagnosis


def saved_tokens(diagnosis: Diagnosis) -> int:
    """It is below 0 where our additions cost more than they saved."""
    sent, forwarded = diagnosis.sent, diagnosis.forwarded
    saved = (sent.uncached - forwarded.uncached) * diagnosis.scale
    shortfall = _shortfall(diagnosis)
    if not shortfall or shortfall < saved / 2:
        return round(saved - shortfall)
    # Whatever is left may be only an error in our count, so none is claimed.
    # Our own additions missed along with the rest.
    ours = max(0, forwarded.tokens - sent.tokens)
    return round(min(saved, 0) - ours * shortfall / forwarded.cached)


def prevented_a_miss(diagnosis: Diagnosis) -> bool:
    sent, forwarded = diagnosis.sent, diagnosis.forwarded
    rewrite = diagnosis.rewrite
    if diagnosis.before is None:
        # A new conversation counts only if we put its tools in the cached order.
        is_reordered = "reuse_catalog" in rewrite.options_used and not rewrite.announced
        avoided = saved_tokens(diagnosis) if is_reordered else 0
        return Loss(sent.tokens, sent.tokens - avoided).is_miss(changed=True)
    if not sent.breaks or forwarded.breaks or _shortfall(diagnosis):
        return False
    avoided = sent.read_again - forwarded.read_again
    return Loss(sent.tokens, sent.tokens - avoided).is_miss(changed=True)


def _shortfall(diagnosis: Diagnosis) -> float:
    """How far the hit fell short of the one that we reckon with."""
    forwarded = diagnosis.forwarded
    hoped_for = forwarded.cached * diagnosis.scale
    measured = diagnosis.measured(forwarded)
    if measured is None:
        return hoped_for if diagnosis.may_have_expired else 0
    loss, certain = measured
    if forwarded.breaks or diagnosis.before is None:
        return max(0, hoped_for - loss.cached)
    if not certain.is_miss(changed=True):
        return 0
    return hoped_for * loss.tokens / loss.expected
