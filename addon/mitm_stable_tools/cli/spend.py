"""The sums that `audit` and `status` both show: what was spent, and lost to misses."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..core.jsontext import Object
from ..core.providers import matches
from .prices import dollars

HEADINGS = [
    "requests",
    "hit\nrate",
    "prompt\ntokens",
    "output\ntokens",
    "spent",
    "misses",
    "misses\ncost",
]


def _plus(amount: float | None, more: float | None) -> float | None:
    """A sum of money is None until some part of it has a price."""
    if more is None:
        return amount
    return (amount or 0) + more


@dataclass
class Tally:
    """Misses that happened, or that were prevented."""

    count: int = 0
    tokens: int = 0
    usd: float | None = None
    models: set[str] = field(default_factory=set)

    def add(self, model: str, tokens: int, usd: float | None, count: int = 1) -> None:
        self.count += count
        self.tokens += tokens
        self.usd = _plus(self.usd, usd)
        self.models.add(model)


@dataclass
class Spend:
    requests: int = 0
    prompt: int = 0  # tokens, by the provider's own counters
    cached: int = 0
    output: int = 0
    usd: float | None = None
    missed: Tally = field(default_factory=Tally)
    priced: set[str] = field(default_factory=set)  # models
    unpriced: set[str] = field(default_factory=set)

    def add(
        self, model: str, prompt: int, cached: int, output: int, usd: float | None
    ) -> None:
        self.prompt += prompt
        self.cached += cached
        self.output += output
        self.usd = _plus(self.usd, usd)
        (self.unpriced if usd is None else self.priced).add(model)

    @classmethod
    def total(cls, parts: Iterable["Spend"]) -> "Spend":
        whole = cls()
        for part in parts:
            whole.requests += part.requests
            whole.prompt += part.prompt
            whole.cached += part.cached
            whole.output += part.output
            whole.usd = _plus(whole.usd, part.usd)
            whole.missed.count += part.missed.count
            whole.missed.tokens += part.missed.tokens
            whole.missed.usd = _plus(whole.missed.usd, part.missed.usd)
            whole.priced |= part.priced
            whole.unpriced |= part.unpriced
        return whole

    @property
    def hit_rate(self) -> float | None:
        return self.cached / self.prompt if self.prompt else None

    @property
    def missed_usd(self) -> float | None:
        if self.priced and not self.missed.count:
            return 0
        return self.missed.usd

    def fields(self) -> Object:
        return {
            "requests": self.requests,
            "prompt_tokens": self.prompt,
            "cached_tokens": self.cached,
            "output_tokens": self.output,
            "hit_rate": self.hit_rate,
            "spent_usd": self.usd,
            "missed_tokens": self.missed.tokens,
            "missed_usd": self.missed_usd,
            "unpriced_models": sorted(self.unpriced),
        }

    def cells(self) -> list[str]:
        """One for each of `HEADINGS`."""
        return [
            f"{self.requests:,}",
            "-" if self.hit_rate is None else f"{self.hit_rate:.1%}",
            tokens_in_short(self.prompt),
            tokens_in_short(self.output),
            dollars(self.usd),
            f"{self.missed.count:,}",
            dollars(self.missed_usd),
        ]


def tokens_in_short(tokens: int) -> str:
    for size, letter in ((10**9, "B"), (10**6, "M"), (10**3, "k")):
        if abs(tokens) >= size:
            return f"{tokens / size:.1f}{letter}"
    return str(tokens)


def price_notes(spend: Spend) -> Iterator[str]:
    if spend.unpriced:
        models = ", ".join(sorted(spend.unpriced))
        yield f"The money leaves out models with no known price (see --price): {models}"
    if any(matches(model, "*glm*") for model in spend.priced):
        yield "GLM's money is at API prices. A Coding Plan counts credits instead."
    if any(matches(model, "*deepseek*") for model in spend.priced):
        yield "DeepSeek's money does not count Chinese holidays as off-peak."
