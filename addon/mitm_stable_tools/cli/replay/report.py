"""What `replay` finds. `--json` prints these models."""

from collections.abc import Sequence

from pydantic import BaseModel, computed_field

from ...core.usage import Usage
from .prices import Price


class Estimate(BaseModel):
    prompt: int
    cached: int
    cost_usd: float | None  # of the prompt; None without a price
    breaks: list[str]

    @property
    def uncached(self) -> int:
        return self.prompt - self.cached


class Request(BaseModel):
    flow: int  # its position among the file's HTTP flows, from 1
    model: str
    without_addon: Estimate
    with_addon: Estimate
    recorded_usage: Usage | None  # the provider's own counters
    recorded_with_addon: bool
    provider_missed: bool
    announced: list[str]
    wrong_calls: list[str]
    refusal: str

    @property
    def remarks(self) -> list[str]:
        without = [cause for cause in self.without_addon.breaks if cause not in self.with_addon.breaks]
        return [
            *(f"break without the addon: {cause}" for cause in without),
            *(f"BREAK REMAINS: {cause}" for cause in self.with_addon.breaks),
            *(f"WRONG CALL: {call}" for call in self.wrong_calls),
            *([f"not rewritten: {self.refusal}"] if self.refusal else []),
            *(["as recorded, the prefix was intact but the provider missed"] if self.provider_missed else []),
        ]


def _total(estimates: Sequence[Estimate]) -> Estimate:
    costs = [estimate.cost_usd for estimate in estimates if estimate.cost_usd is not None]
    return Estimate(
        prompt=sum(estimate.prompt for estimate in estimates),
        cached=sum(estimate.cached for estimate in estimates),
        cost_usd=sum(costs) if len(costs) == len(estimates) else None,
        breaks=[cause for estimate in estimates for cause in estimate.breaks],
    )


class Conversation(BaseModel):
    file: str
    number: int
    counted_with: list[str] = []
    requests: list[Request] = []

    @computed_field  # type: ignore[prop-decorator]
    @property
    def without_addon(self) -> Estimate:
        return _total([request.without_addon for request in self.requests])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def with_addon(self) -> Estimate:
        return _total([request.with_addon for request in self.requests])

    @property
    def title(self) -> str:
        models = dict.fromkeys(request.model for request in self.requests)
        return f"{self.file}, conversation {self.number}: {', '.join(models)}"

    @property
    def method(self) -> str:
        how = "with" if any(request.recorded_with_addon for request in self.requests) else "without"
        return (
            f"Estimated: {' and '.join(self.counted_with)}, and a simulated cache; costs cover prompts only. "
            f"Recorded: the provider's own counters in the file, {how} the addon."
        )


class Report(BaseModel):
    prices: list[Price]
    conversations: list[Conversation] = []
    skipped_flows: int = 0  # other endpoints, other models, and requests with no tools
    notes: list[str] = []
    problems: list[str] = []  # what could not be read

    @computed_field  # type: ignore[prop-decorator]
    @property
    def breaks(self) -> int:
        return sum(len(conversation.with_addon.breaks) for conversation in self.conversations)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def wrong_calls(self) -> int:
        return sum(len(request.wrong_calls) for each in self.conversations for request in each.requests)

    @property
    def conclusion(self) -> str:
        before = sum(len(conversation.without_addon.breaks) for conversation in self.conversations)
        return (
            f"Cache breaks: {before} without the addon, {self.breaks} with it. Wrong calls: {self.wrong_calls}. "
            f"Flows skipped (no tools, other models or endpoints): {self.skipped_flows}."
        )


def dollars(estimate: Estimate) -> str:
    return "no price" if estimate.cost_usd is None else f"${estimate.cost_usd:.4f}"


def counters(usage: Usage | None) -> tuple[str, str]:
    return (f"{usage.prompt:,}", "-" if usage.cached is None else f"{usage.cached:,}") if usage else ("-", "-")
