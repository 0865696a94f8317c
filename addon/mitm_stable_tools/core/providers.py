"""What is known of each provider, as one row each, and of the models that they serve.

The facts are from the providers' documentation, DeepSeek's renderer and GLM's published
chat templates. Of a host that has no row, we assume the worst.
"""

import fnmatch
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple

_GLM_VERSION = re.compile(r"glm-?(\d+(?:\.\d+)?)")
_DEEPSEEK_EFFORTS = {"minimal": "low", "low": "low", "max": "max", "ultra": "max"}
_WEEKDAYS = range(5)
# A size that is a word of its own, so neither `a3b` (the active part) nor `4bit`.
_SIZE_IN_NAME = re.compile(
    r"""(?<![a-z\d])
    (?:(?P<experts_before>\d+)x|e)?  # 8x7b, e4b
    (?P<size>\d+(?:\.\d+)?)(?P<unit>[bm])
    (?:-(?P<experts_after>\d+)e)?  # 17b-16e
    (?![a-z\d])""",
    re.VERBOSE,
)
_LONGEST_CONTEXT = 10e6  # so `1m` is a count of tokens, and `350m` one of parameters
_SMALL_MODEL_PARAMETERS = 20e9
# What follows a model's name and makes it no other model: the month and day of its
# release, a host's choice of route, and Claude Code's mark for a long context.
_AFTER_A_NAME = re.compile(
    r"(-[01]\d[0-3]\d)?(:(cloud|free|nitro|floor|exacto))?(\[1m\])?\Z"
)

type Globs = tuple[str, ...]


def matches(model: str, *globs: str) -> bool:
    return bool(globs and _pattern(globs).match(model.lower()))


@lru_cache(maxsize=256)
def _pattern(globs: Globs) -> re.Pattern[str]:
    return re.compile("|".join(fnmatch.translate(glob.lower()) for glob in globs))


class Route(NamedTuple):
    """Where a request goes, and what its headers say."""

    host: str
    path: str
    account: str  # a hash of the destination and the key
    session: str = ""  # the agent's own id of its session
    signed: bool = False  # a signature covers the body, so any change is refused
    key_end: str = ""  # the key's last four characters, if it is long enough to spare


class Price(NamedTuple):
    """USD per million tokens."""

    models: str  # a glob
    hit: float
    miss: float
    output: float | None = None


class Endpoint(NamedTuple):
    """What a host does to a prompt on one wire. Globs say for which models."""

    defers_tools: Globs = ()  # it keeps deferred tools out of the prefix itself
    keeps_system_in_place: Globs = ()  # later system messages
    hoists_system: Globs = ()  # it is known to move them to the top
    drops_billing_line: bool = False


@dataclass(frozen=True)
class Provider:
    name: str
    hosts: tuple[str, ...]
    example_url: str = ""  # the base URL that its guide gives to Claude Code
    other_names: tuple[str, ...] = ()
    own_models: str = ""  # a glob for its weights, wherever they are served
    selects_every_model: bool = False  # by default, at its hosts
    # A glob of names, and the model that then answers. `{}` is the name asked for.
    aliases: dict[str, str] = field(default_factory=dict)
    endpoints: dict[str, Endpoint] = field(default_factory=dict)  # by the wire's name
    # A part of the path, and whether earlier reasoning is cleared there.
    clears_thinking: dict[str, bool] = field(default_factory=dict)
    caches_by_user: bool = False  # each `user_id` has a cache of its own
    max_tools: int | None = None
    cache_seconds: int = 300  # a shorter pause does not explain a miss
    prices: tuple[Price, ...] = ()  # by `bare_name`; a name that is not here has none
    peak_hours: tuple[int, ...] = ()  # UTC, on weekdays
    off_peak_factor: float = 1


# Prices are those of October 2026. GLM's are second-hand, from LiteLLM's table.
PROVIDERS = [
    Provider(
        name="deepseek",
        hosts=("api.deepseek.com",),
        example_url="https://api.deepseek.com/anthropic",
        own_models="*deepseek*",
        selects_every_model=True,
        aliases={"claude-opus*": "deepseek-v4-pro", "claude*": "deepseek-flash"},
        endpoints={
            "chat": Endpoint(
                keeps_system_in_place=("*flash*",),
                hoists_system=("*v4-pro*",),
                drops_billing_line=True,
            ),
            "messages": Endpoint(
                defers_tools=("*flash*",),
                keeps_system_in_place=("*",),
                drops_billing_line=True,
            ),
            "responses": Endpoint(
                keeps_system_in_place=("*flash*",), hoists_system=("*v4-pro*",)
            ),
        },
        caches_by_user=True,
        max_tools=128,
        cache_seconds=2 * 3600,
        prices=(
            Price("deepseek-v4-pro", 0.044, 1.32, 3.96),
            Price("deepseek-flash", 0.006, 0.30, 1.20),
            Price("deepseek-v4.1-flash", 0.006, 0.30, 1.20),
            Price("deepseek-v4-flash", 0.006, 0.30, 1.20),
            Price("deepseek-v4-flash-vision-exp", 0.006, 0.30, 1.20),
        ),
        peak_hours=(1, 2, 3, 6, 7, 8, 9),
        off_peak_factor=0.5,
    ),
    Provider(
        name="glm",
        hosts=("api.z.ai", "open.bigmodel.cn"),
        example_url="https://api.z.ai/api/anthropic",
        other_names=("zai", "z.ai", "zhipu"),
        own_models="*glm*",
        selects_every_model=True,
        aliases={"claude*": "glm as {}"},  # it does not say which of its models
        endpoints={"chat": Endpoint(keeps_system_in_place=("*",))},
        clears_thinking={"/coding/paas/": False, "/paas/": True},
        max_tools=128,
        cache_seconds=900,
        prices=(
            Price("glm-5.3-flash", 0.03, 0.15, 0.50),
            Price("glm-5.[1234]", 0.26, 1.40, 4.40),
            Price("glm-5", 0.20, 1.00, 3.20),
            Price("glm-4.[57]-flash", 0, 0, 0),
            Price("glm-4.[67]", 0.11, 0.60, 2.20),
        ),
    ),
    Provider(
        name="openrouter",
        hosts=("openrouter.ai", "eu.openrouter.ai", "us.openrouter.ai"),
        example_url="https://openrouter.ai/api",
        cache_seconds=600,  # after which it may choose another upstream
    ),
]
# It is no row of the table, since we have nothing to fix there and never open its host.
ANTHROPIC = Provider(
    name="anthropic",
    hosts=("api.anthropic.com",),
    endpoints={
        "messages": Endpoint(
            defers_tools=("*",), keeps_system_in_place=("*",), drops_billing_line=True
        )
    },
)
UNKNOWN_PROVIDER = Provider(name="", hosts=())


def provider_at(host: str) -> Provider:
    host = host.lower().removesuffix(".")
    found = (each for each in [*PROVIDERS, ANTHROPIC] if host in each.hosts)
    return next(found, UNKNOWN_PROVIDER)


def maker_of(model: str) -> Provider:
    found = (each for each in PROVIDERS if matches(model, each.own_models))
    return next(found, UNKNOWN_PROVIDER)


def answering_model(asked_for: str, host: str) -> str:
    for glob, answering in provider_at(host).aliases.items():
        if matches(asked_for, glob):
            return answering.format(asked_for)
    return asked_for


def bare_name(model: str) -> str:
    """`glm-5.2`, of `z-ai/GLM-5.2`, `zai,glm-5.2[1m]` or `glm-5.2:cloud`."""
    return _AFTER_A_NAME.sub("", re.split("[/,]", model.lower())[-1])


def is_small(model: str) -> bool:
    """Its name says that it is distilled, or has under 20B parameters in all."""
    if "distill" in model.lower():
        return True
    parameters = _parameters_in(model)
    return parameters is not None and parameters < _SMALL_MODEL_PARAMETERS


def _parameters_in(name: str) -> float | None:
    """How many a model has in all, if its name says so."""
    counts = []
    for found in _SIZE_IN_NAME.finditer(name.lower()):
        experts = float(found["experts_before"] or found["experts_after"] or 1)
        unit = 1e9 if found["unit"] == "b" else 1e6
        counts.append(experts * float(found["size"]) * unit)
    return max((count for count in counts if count > _LONGEST_CONTEXT), default=None)


def price_of(model: str, when: float) -> Price | None:
    """At its maker's own API, at this time since the epoch."""
    name = bare_name(model)
    for provider in PROVIDERS:
        for price in provider.prices:
            if matches(name, price.models):
                return _at_time(price, provider, datetime.fromtimestamp(when, UTC))
    return None


def _at_time(price: Price, provider: Provider, when: datetime) -> Price:
    if when.weekday() in _WEEKDAYS and when.hour in provider.peak_hours:
        return price
    factor = provider.off_peak_factor
    output = price.output and price.output * factor
    return Price(price.models, price.hit * factor, price.miss * factor, output)


@dataclass(frozen=True)
class Model:
    """A model, as one host serves it on one wire."""

    name: str  # of the model that answers, which an alias may hide
    provider: Provider  # of the host
    defers_tools: bool
    hoists_system: bool | None  # None if unknown
    drops_billing_line: bool
    clears_thinking: bool | None  # unless the request says; None if unknown

    @property
    def is_deepseek(self) -> bool:
        return "deepseek" in self.name.lower()

    @property
    def is_pro(self) -> bool:
        return "v4-pro" in self.name.lower()

    @property
    def is_glm(self) -> bool:
        return "glm" in self.name.lower()

    @property
    def is_small(self) -> bool:
        return is_small(self.name)

    @property
    def template_clears_thinking(self) -> bool:
        """By default, it drops the reasoning ahead of the last user message."""
        version = _GLM_VERSION.search(self.name.lower())
        return version is not None and float(version[1]) < 5.3

    @property
    def max_tools(self) -> int | None:
        """A gateway may pass the request on to the model's maker."""
        return self.provider.max_tools or maker_of(self.name).max_tools

    def reasoning_level(self, thinks: bool, effort: str) -> str:
        """What the top of the prompt says about reasoning. Many efforts read alike."""
        if self.is_deepseek:
            if not thinks or effort == "none":
                return "off"
            return _DEEPSEEK_EFFORTS.get(effort, "high")
        version = _GLM_VERSION.search(self.name.lower())
        if not version or float(version[1]) < 5.2:
            return ""
        if float(version[1]) > 5.2:
            return effort if effort in ("low", "high") else "max"
        if not thinks:
            return "off"
        return "high" if effort == "high" else "max"


def model_at(asked_for: str, route: Route, wire: str) -> Model:
    provider = provider_at(route.host)
    endpoint = provider.endpoints.get(wire, Endpoint())
    name = answering_model(asked_for, route.host)
    hoists_system = None
    if matches(name, *endpoint.keeps_system_in_place):
        hoists_system = False
    elif matches(name, *endpoint.hoists_system):
        hoists_system = True
    by_path = provider.clears_thinking
    clears = (by_path[part] for part in by_path if part in route.path)
    return Model(
        name=name,
        provider=provider,
        defers_tools=matches(name, *endpoint.defers_tools),
        hoists_system=hoists_system,
        drops_billing_line=endpoint.drops_billing_line,
        clears_thinking=next(clears, None),
    )
