"""Which misses stable-tools would have prevented with its default options.

A transcript names the model and not the host, so the rest of the counters have to show
how the route behaves. Where they do not, we claim less.
"""

from collections import Counter
from enum import StrEnum, auto
from functools import cache

from ...core.plan.prompt_changes import is_held
from ...core.providers import Route, is_small, maker_of, matches, model_at
from ...explain.counters import Loss
from .misses import LikelyCause, Miss, changes, explained
from .requests import LoggedRequest, Transcript

_OF_TOOLS = {LikelyCause.LOAD, LikelyCause.TOOLS}
_OURS_TO_PREVENT = {*_OF_TOOLS, LikelyCause.SYSTEM_PROMPT}
_FEWEST_FOR_A_PATTERN = 2
_MOST_UNCOUNTED = 0.1  # a share; a cancelled request has no counters either


class Prospect(StrEnum):
    YES = auto()
    NO = auto()
    IF_TRANSLATED = auto()  # the maker's own API defers tools, and we leave it alone
    IF_ALIASED = auto()  # a Claude name, under which Z.ai or DeepSeek may have answered
    IF_SELECTED = auto()  # a model that we leave alone unless the user selects it
    IF_WRAPPED = auto()  # a small model, which gets the wrapper only on request


class Evidence:
    """How the requests fared that we might have helped, but did not see."""

    def __init__(
        self, requests: list[LoggedRequest], losses: dict[LoggedRequest, Loss]
    ) -> None:
        self.may_hide_misses = False  # for want of counters
        self._compared: Counter[str] = Counter()  # by model
        self._unexplained: Counter[str] = Counter()
        # Loads that missed, less loads that hit.
        self._by_model: Counter[str] = Counter()
        self._by_session: Counter[tuple[Transcript, str]] = Counter()

        candidates = list(filter(_might_be_helped, requests))
        for request in candidates:
            if type(request.previous) is LoggedRequest:
                self._add(request, request.previous, losses.get(request))
        uncounted = sum(1 for request in candidates if not request.prompt)
        self.may_hide_misses |= uncounted > len(candidates) * _MOST_UNCOUNTED

    def always_missing(self) -> list[str]:
        return sorted(filter(self._misses_anyway, self._unexplained))

    def prospect(self, miss: Miss) -> Prospect:
        model = miss.request.model
        causes = set(miss.causes)
        if not (causes <= _OURS_TO_PREVENT and _might_be_helped(miss.request)):
            return Prospect.NO
        if self._misses_anyway(model):
            return Prospect.NO
        if LikelyCause.SYSTEM_PROMPT in causes and not _would_hold_the_prompt(miss):
            return Prospect.NO
        if causes & _OF_TOOLS:
            return self._prospect_of_tools(miss)
        return _by_name(model)

    def _prospect_of_tools(self, miss: Miss) -> Prospect:
        request = miss.request
        model = request.model
        # With no search tool there is no wrapper yet, so a new tool still costs a miss.
        if LikelyCause.TOOLS in miss.causes and not (
            request.shape and request.shape.has_search
        ):
            return Prospect.NO
        # Where most loads hit, we or the provider already keep them out of the prefix.
        if self._by_session[request.transcript, model] < 0:
            return Prospect.NO
        if _by_name(model) is not Prospect.YES:
            return _by_name(model)
        if is_small(model):
            return Prospect.IF_WRAPPED
        endpoint = maker_of(model).endpoints.get("messages")
        if endpoint and matches(model, *endpoint.defers_tools):
            if self._by_model[model] < 0:
                return Prospect.NO
            if self._by_model[model] < _FEWEST_FOR_A_PATTERN:
                return Prospect.IF_TRANSLATED
        return Prospect.YES

    def _add(
        self, request: LoggedRequest, previous: LoggedRequest, loss: Loss | None
    ) -> None:
        model = request.model
        if not (request.prompt and previous.prompt):
            if not _OURS_TO_PREVENT.isdisjoint(changes(request, previous)):
                self.may_hide_misses = True
            return
        self._compared[model] += 1
        missed = loss is not None and loss.is_large
        if previous.loaded_tool and model == previous.model:
            step = 1 if missed else -1
            self._by_model[model] += step
            self._by_session[request.transcript, model] += step
        if loss and missed and explained(request, loss).causes == [LikelyCause.UNKNOWN]:
            self._unexplained[model] += 1

    def _misses_anyway(self, model: str) -> bool:
        unexplained = self._unexplained[model]
        is_most = unexplained * 2 > self._compared[model]
        return is_most and unexplained >= _FEWEST_FOR_A_PATTERN


def _might_be_helped(request: LoggedRequest) -> bool:
    return not (request.is_anthropics or request.transcript.is_proxied)


def _would_hold_the_prompt(miss: Miss) -> bool:
    old, new = miss.previous.shape, miss.request.shape
    model = model_at(miss.request.model, Route("", "", ""), "messages")
    if miss.previous.made_call and model.template_clears_thinking:
        return False  # our note would drop the turn's reasoning
    return bool(old and new and is_held("\n".join(old.system), "\n".join(new.system)))


@cache
def _by_name(model: str) -> Prospect:
    if maker_of(model).name:
        return Prospect.YES
    if matches(model, "claude*"):
        return Prospect.IF_ALIASED
    return Prospect.IF_SELECTED
