"""USD per million prompt tokens."""

import math
from fnmatch import fnmatchcase
from typing import NamedTuple


class Price(NamedTuple):
    models: str
    hit: float
    miss: float


# October 2026. DeepSeek's are its peak prices; GLM's are second-hand. The first match applies.
DEFAULTS = [
    Price("*deepseek*pro*", 0.044, 1.32),
    Price("*deepseek*", 0.006, 0.30),
    Price("*glm*flash*", 0.03, 0.15),
    Price("*glm*", 0.26, 1.40),
]


def parse_price(text: str) -> Price:
    models, _, figures = text.rpartition("=")
    try:
        hit, miss = (float(figure.strip().removeprefix("$")) for figure in figures.split("/"))
        if not (0 <= hit < math.inf and 0 <= miss < math.inf):
            raise ValueError
    except ValueError:
        raise ValueError(f"{text!r} is not [MODELS=]HIT/MISS, such as '*glm*=0.26/1.40'") from None
    return Price(models.strip() or "*", hit, miss)


def cost(prices: list[Price], model: str, prompt: int, cached: int) -> float | None:
    for price in prices:
        if fnmatchcase(model.lower(), price.models.lower()):
            return (cached * price.hit + (prompt - cached) * price.miss) / 1e6
    return None
