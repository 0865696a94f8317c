"""USD per million prompt tokens."""

import math
from fnmatch import fnmatchcase
from typing import NamedTuple

import click


class Price(NamedTuple):
    models: str
    hit: float
    miss: float


# October 2026. DeepSeek's are its peak prices; GLM's are second-hand.
# The first match applies.
DEFAULTS = [
    Price("*deepseek*pro*", 0.044, 1.32),
    Price("*deepseek*", 0.006, 0.30),
    Price("*glm*flash*", 0.03, 0.15),
    Price("*glm*", 0.26, 1.40),
]


def parse_price(text: str) -> Price:
    models, _, figures = text.rpartition("=")
    try:
        hit, miss = map(_dollars, figures.split("/"))
    except ValueError:
        message = f"{text!r} is not [MODELS=]HIT/MISS, such as '*glm*=0.26/1.40'"
        raise ValueError(message) from None
    return Price(models.strip() or "*", hit, miss)


def _dollars(figure: str) -> float:
    amount = float(figure.strip().removeprefix("$"))
    if not 0 <= amount < math.inf:
        raise ValueError
    return amount


price_option = click.option(
    "--price",
    "prices",
    multiple=True,
    type=parse_price,
    metavar="[MODELS=]HIT/MISS",
    help="USD per million prompt tokens, cached and not.",
)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "no price"
    sign = "-" if round(amount, 4) < 0 else ""
    return f"{sign}${abs(amount):,.4f}"


def cost(prices: list[Price], model: str, prompt: int, cached: int) -> float | None:
    for price in prices:
        if fnmatchcase(model.lower(), price.models.lower()):
            return (cached * price.hit + (prompt - cached) * price.miss) / 1e6
    return None
