"""What tokens cost: by the user's `--price`, or else by the providers' own prices."""

import math
from collections.abc import Iterable

import click

from ..core import providers
from ..core.printable import printable
from ..core.providers import Price

_FORM = "[MODELS=]HIT/MISS[/OUTPUT]"


class Prices:
    """Amounts are in USD, and None for a model that has no price."""

    def __init__(self, own: Iterable[Price] = ()) -> None:
        self._own = list(own)
        self._by_hour: dict[tuple[str, float], Price | None] = {}

    def cost(
        self, model: str, when: float, prompt: int, cached: int, output: int = 0
    ) -> float | None:
        price = self._price(model, when)
        if price is None:
            return None
        reading = cached * price.hit + (prompt - cached) * price.miss
        return (reading + output * (price.output or 0)) / 1e6

    def beyond_a_hit(self, model: str, when: float, tokens: int) -> float | None:
        """What these tokens cost more when they miss the cache."""
        price = self._price(model, when)
        if price is None:
            return None
        return tokens * (price.miss - price.hit) / 1e6

    def listed(self) -> list[Price]:
        """The user's own, and then the providers' at their peak."""
        usual = [price for each in providers.PROVIDERS for price in each.prices]
        return [*self._own, *usual]

    def warn_of_unused(self) -> None:
        models = sorted({model for model, _ in self._by_hour})
        used = {self._own_price(model) for model in models}
        for price in self._own:
            if models and price not in used:
                message = f"--price for {price.models} applied to none of these models"
                click.echo(printable(f"{message}: {', '.join(models)}"), err=True)

    def _price(self, model: str, when: float) -> Price | None:
        key = (model, when // 3600)
        if key not in self._by_hour:
            self._by_hour[key] = self._look_up(model, when)
        return self._by_hour[key]

    def _look_up(self, model: str, when: float) -> Price | None:
        usual = providers.price_of(model, when)
        own = self._own_price(model)
        if own and usual and own.output is None:
            return own._replace(output=usual.output)
        return own or usual

    def _own_price(self, model: str) -> Price | None:
        for price in self._own:
            # A gateway puts its own name for the provider ahead of the model's.
            globs = (price.models, f"*/{price.models}")
            for name in (model, providers.bare_name(model)):
                if providers.matches(name, *globs):
                    return price
        return None


def parse_prices(text: str) -> list[Price]:
    """One price for each of the models that it names."""
    models, _, figures = text.rpartition("=")
    if "=" in models:
        raise click.BadParameter(f"{text!r} has two prices; repeat --price for each")
    try:
        hit, miss, *output = map(_amount, figures.split("/", 2))
    except ValueError:
        message = f"{text!r} is not {_FORM}, such as glm=0.26/1.40/4.40"
        raise click.BadParameter(message) from None
    if hit > miss:
        message = f"in {text!r} a hit costs more than a miss; the form is {_FORM}"
        raise click.BadParameter(message)
    names = [name.strip(" '\"") for name in models.split(",")]
    globs = [_glob(name) for name in names if name] or ["*"]
    return [Price(glob, hit, miss, *output) for glob in globs]


def _amount(figure: str) -> float:
    amount = float(figure.strip(" '\"").removeprefix("$"))
    if not 0 <= amount < math.inf:
        raise ValueError
    return amount


def _glob(name: str) -> str:
    """One word, such as `glm`, means a family. `glm-5` must not price `glm-5.3`."""
    return f"*{name}*" if name.isalpha() else name


def _given(context: click.Context, _: object, texts: tuple[str, ...]) -> Prices:
    prices = Prices(price for text in texts for price in parse_prices(text))
    context.call_on_close(prices.warn_of_unused)
    return prices


price_option = click.option(
    "--price",
    "prices",
    multiple=True,
    callback=_given,
    metavar=_FORM,
    help="USD per million tokens: cached, not cached, and output.",
)


def dollars(amount: float | None) -> str:
    if amount is None:
        return "no price"
    sign = "-" if round(amount, 4) < 0 else ""
    decimals = 4 if abs(amount) < 1 else 2
    return f"{sign}${abs(amount):,.{decimals}f}"
