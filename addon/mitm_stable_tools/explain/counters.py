"""What a provider's counters say: how to read them, and the one rule for a miss.

The proxy, `audit` and `replay` all decide by this module.
"""

from collections import Counter
from enum import Flag, auto
from typing import NamedTuple

BLOCK_TOKENS = 256  # providers cache whole blocks, and not the reply's opening
_ALWAYS_A_MISS = 1000  # tokens
_PAIRS_TO_CORRECT = 2


class Counts(NamedTuple):
    """One reply's counters, read as its wire defines them."""

    prompt: int  # with the tokens that were read from the cache, or written to it
    cached: int | None = None
    written: int = 0
    output: int | None = None


class Loss(NamedTuple):
    """How far a request's hit fell short of what the provider had read before."""

    expected: int  # the hit, had nothing been lost
    cached: int

    @classmethod
    def between(cls, previous_prompt: int, prompt: int, cached: int) -> "Loss":
        """What a shorter prompt leaves out is not read again."""
        return cls(min(previous_prompt, prompt), cached)

    @property
    def tokens(self) -> int:
        return max(0, self.expected - self.cached)

    @property
    def is_large(self) -> bool:
        """Only then can the cause lie at the top of the prompt, as a load does."""
        return self.tokens > self.expected / 10 + BLOCK_TOKENS

    def is_miss(self, changed: bool = False) -> bool:
        """`changed`: the request is known to differ from what the provider cached.

        Otherwise a small loss is put down to a cache that lags a little.
        """
        if changed:
            return self.tokens > min(BLOCK_TOKENS, self.expected / 10)
        return self.is_large or self.tokens > _ALWAYS_A_MISS


class Twice(Flag):
    """What a gateway counts among the uncached tokens, and again as the cache's."""

    NOTHING = 0
    READS = auto()
    WRITES = auto()

    def excess(self, counts: Counts) -> int:
        reads = (counts.cached or 0) if Twice.READS in self else 0
        return reads + (counts.written if Twice.WRITES in self else 0)


class CounterHabits:
    """How one route departs from its wire in counting, as its replies have shown.

    No single reply shows that tokens are counted twice. Two in a row do, when the later
    one hits just what the earlier one's prompt would be without them. Keep one of these
    for each route and model, `note` every reply, and then `read` any of them.
    """

    def __init__(self, is_providers_own: bool = False) -> None:
        self._is_providers_own = is_providers_own  # then nothing is corrected
        self._possible = [Twice.READS, Twice.WRITES, Twice.READS | Twice.WRITES]
        self._pairs: Counter[Twice] = Counter()
        self._has_counted_hits = False
        self._has_counted_zero = False

    def note(self, counts: Counts, previous: Counts | None = None) -> None:
        """`previous` is of the request that this one only appended to, if any."""
        if self._is_providers_own:
            return
        for each in filter(None, (previous, counts)):
            self._has_counted_hits |= bool(each.cached)
            self._has_counted_zero |= each.cached == 0
            uncached = each.prompt - (each.cached or 0) - each.written
            self._possible = [
                twice for twice in self._possible if twice.excess(each) <= uncached
            ]
        if not (previous and counts.cached and self._possible):
            return
        fitting = [
            twice
            for twice in (Twice.NOTHING, *self._possible)
            if _is_full_hit(counts.cached, previous, twice)
        ]
        if fitting and Twice.NOTHING not in fitting:
            self._pairs.update(fitting)
        elif fitting:
            self._possible = [twice for twice in self._possible if twice in fitting]

    def read(self, counts: Counts) -> Counts:
        """Corrected, if it differs from `counts`. Say so wherever it is shown."""
        return self._read(counts, _PAIRS_TO_CORRECT)

    def likeliest(self, counts: Counts) -> Counts:
        """One pair is too little to alter a figure by, but enough to blame no one."""
        return self._read(counts, pairs=1)

    def loss(self, previous: Counts, counts: Counts) -> Loss | None:
        """None if the hit is not counted."""
        before, after = self.likeliest(previous), self.likeliest(counts)
        if after.cached is None:
            return None
        return Loss.between(before.prompt, after.prompt, after.cached)

    def _read(self, counts: Counts, pairs: int) -> Counts:
        leaves_out_zero = self._has_counted_hits and not self._has_counted_zero
        if counts.cached is None and leaves_out_zero:  # as vLLM and SGLang do
            counts = counts._replace(cached=0)
        shown = [twice for twice in self._possible if self._pairs[twice] >= pairs]
        if not shown:
            return counts
        twice = max(shown, key=self._pairs.__getitem__)
        return counts._replace(prompt=counts.prompt - twice.excess(counts))


def _is_full_hit(cached: int, previous: Counts, twice: Twice) -> bool:
    """A provider may also have cached its own reply."""
    beyond = cached - (previous.prompt - twice.excess(previous))
    return -BLOCK_TOKENS <= beyond <= (previous.output or 0)
