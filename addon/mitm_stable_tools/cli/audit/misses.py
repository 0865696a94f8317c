"""Whether a request missed the cache, by the provider's counters, and likely why."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from enum import StrEnum, auto
from functools import cache
from operator import attrgetter
from typing import NamedTuple

from ...core.providers import maker_of
from ...explain.counters import BLOCK_TOKENS, CounterHabits, Counts, Loss
from .requests import LoggedRequest

_SHORTENED_SHARE = 0.9


class LikelyCause(StrEnum):
    LOAD = auto()  # the request before loaded a deferred tool
    MODEL = auto()
    SYSTEM_PROMPT = auto()
    TOOLS = auto()
    EFFORT = auto()
    PAUSE = auto()
    SHORTENED = auto()  # old results were cleared, or messages dropped
    UNKNOWN = auto()


class Miss(NamedTuple):
    request: LoggedRequest
    previous: LoggedRequest
    loss: Loss
    causes: list[LikelyCause]  # the likeliest first

    @property
    def pause(self) -> float:
        return self.request.time - self.previous.time


class Readings(NamedTuple):
    losses: dict[LoggedRequest, Loss]  # of the requests that missed
    corrected: int  # requests whose gateway counted cached tokens twice


def read_counters(requests: list[LoggedRequest]) -> Readings:
    """Also corrects the requests' prompts."""
    losses = {}
    corrections = {}
    for route in _routes(requests):
        habits = _habits_of(route) if _may_count_twice(route) else None
        for request in route:
            if habits and (counts := _counts(request)) != habits.read(counts):
                corrections[request] = habits.read(counts).prompt
            previous = comparable(request)
            if not previous or request.cached + BLOCK_TOKENS >= previous.prompt:
                continue  # as nearly all do, so they are spared the rest
            loss: Loss | None
            if habits:
                loss = habits.loss(_counts(previous), _counts(request))
            else:
                loss = Loss.between(previous.prompt, request.prompt, request.cached)
            if loss and loss.is_miss():
                losses[request] = loss
    for request, prompt in corrections.items():
        request.prompt = prompt
    return Readings(losses, len(corrections))


def _routes(requests: list[LoggedRequest]) -> Iterable[list[LoggedRequest]]:
    """Those with counters. One session is taken to reach a model in one way."""
    routes = defaultdict(list)
    for request in requests:
        if request.prompt:
            routes[request.transcript.session, request.model].append(request)
    return routes.values()


def _may_count_twice(route: list[LoggedRequest]) -> bool:
    """A quick test that most routes fail: the uncached tokens have room for a copy."""

    def always_fits(counter: Callable[[LoggedRequest], int]) -> bool:
        return any(map(counter, route)) and all(
            counter(each) <= each.prompt - each.cached - each.written for each in route
        )

    return always_fits(attrgetter("cached")) or always_fits(attrgetter("written"))


def _habits_of(route: list[LoggedRequest]) -> CounterHabits:
    habits = CounterHabits(is_providers_own=route[0].is_anthropics)
    for request in route:
        previous = comparable(request)
        if previous and not changes(request, previous):
            habits.note(_counts(request), _counts(previous))
        else:
            habits.note(_counts(request))
    return habits


def _counts(request: LoggedRequest) -> Counts:
    return Counts(request.prompt, request.cached, request.written, request.output)


def comparable(request: LoggedRequest) -> LoggedRequest | None:
    """The request before this one, if both have counters."""
    previous = request.previous
    if type(previous) is LoggedRequest and request.prompt and previous.prompt:
        return previous
    return None


def changes(request: LoggedRequest, previous: LoggedRequest) -> list[LikelyCause]:
    """What the transcript shows to differ ahead of the messages."""
    if request.model != previous.model:
        return [LikelyCause.MODEL]
    found = []
    if previous.loaded_tool:
        found.append(LikelyCause.LOAD)
    if request.shape is not previous.shape and request.shape and previous.shape:
        if request.shape.system != previous.shape.system:
            found.append(LikelyCause.SYSTEM_PROMPT)
        if request.shape.tools != previous.shape.tools and not previous.loaded_tool:
            found.append(LikelyCause.TOOLS)
        if request.shape.effort != previous.shape.effort:
            found.append(LikelyCause.EFFORT)
    return found


def explained(request: LoggedRequest, loss: Loss) -> Miss:
    previous = comparable(request)
    assert previous
    if request.model != previous.model:
        return Miss(request, previous, loss, [LikelyCause.MODEL])
    causes = []
    if loss.is_large:
        causes = changes(request, previous)
        if request.time - previous.time > _cache_seconds(request.model):
            causes.append(LikelyCause.PAUSE)
    if request.prompt < previous.prompt * _SHORTENED_SHARE:
        causes.append(LikelyCause.SHORTENED)
    return Miss(request, previous, loss, causes or [LikelyCause.UNKNOWN])


@cache
def _cache_seconds(model: str) -> int:
    return maker_of(model).cache_seconds
