"""What `replay` finds. `--json` prints these models."""

from collections.abc import Iterator, Sequence

from pydantic import BaseModel, Field, computed_field

from ...core.providers import Price
from ...core.reply.report import Usage
from ...explain.difference import Difference
from ..console import counted
from ..prices import dollars


class Estimate(BaseModel):
    prompt: int
    cached: int
    cost_usd: float | None  # of the prompt; None without a price
    breaks: list[str]

    @property
    def uncached(self) -> int:
        return self.prompt - self.cached


class ReportedRequest(BaseModel):
    flow: int  # its position among the file's HTTP flows, from 1
    model: str
    without_addon: Estimate
    with_addon: Estimate
    corrected: bool = False  # the counters contradicted the estimates, and won
    remedy: str  # for a break that remains
    differences: list[Difference] = []  # at a break, against the previous request
    recorded_usage: Usage | None  # the provider's own counters
    recorded_with_addon: bool
    provider_missed: bool
    provider_refused: bool  # with an error status
    failure: str = ""  # why the client got no whole answer, of whatever kind
    provider_words: str = ""  # what it said of that
    announced: list[str]
    wrong_calls: list[str]
    refusal: str  # ours, to rewrite it
    renderer_refusal: str

    @property
    def remarks(self) -> list[str]:
        return list(self._remarks())

    @property
    def has_trouble(self) -> bool:
        remains = self.with_addon.breaks or self.provider_missed
        return bool(remains or self.wrong_calls or self.refusal or self.failure)

    @property
    def quoted_failure(self) -> str:
        if self.provider_words in self.failure:
            return self.failure
        return f"{self.failure}; it said: {self.provider_words}"

    def _remarks(self) -> Iterator[str]:
        for cause in self.without_addon.breaks:
            if cause not in self.with_addon.breaks:
                yield f"break without the addon: {cause}"
        for cause in self.with_addon.breaks:
            advice = self.remedy and f"; remedy: {self.remedy}"
            yield f"BREAK REMAINS: {cause}{advice}"
        for call in self.wrong_calls:
            yield f"WRONG CALL: {call}"
        if self.refusal:
            yield f"not rewritten: {self.refusal}"
        if self.failure:
            yield f"FAILED: {self.quoted_failure}"
        elif self.renderer_refusal:
            reason = self.renderer_refusal
            yield f"counted roughly, as DeepSeek's renderer refuses it: {reason}"
        if self.provider_missed:
            yield "as recorded, the prefix was intact but the provider missed"
        if self.corrected:
            yield "the estimate is corrected by the recorded counters"


def _total(estimates: Sequence[Estimate]) -> Estimate:
    costs = [each.cost_usd for each in estimates if each.cost_usd is not None]
    return Estimate(
        prompt=sum(each.prompt for each in estimates),
        cached=sum(each.cached for each in estimates),
        cost_usd=sum(costs) if len(costs) == len(estimates) else None,
        breaks=[cause for each in estimates for cause in each.breaks],
    )


class ReportedConversation(BaseModel):
    file: str
    number: int
    server: str = Field(default="", exclude=True)  # the live one that answered
    counted_with: list[str] = []
    requests: list[ReportedRequest] = []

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
        was_on = any(request.recorded_with_addon for request in self.requests)
        source = "the provider's own counters in the file"
        if self.server:
            source = f"the counters that {self.server} has just sent"
        return (
            f"Estimated: {' and '.join(self.counted_with)}, and a simulated cache; "
            f"costs cover prompts only. Recorded: {source}, "
            f"{'with' if was_on else 'without'} the addon."
        )


class Report(BaseModel):
    prices: list[Price]
    conversations: list[ReportedConversation] = []
    skipped_flows: int = 0  # other endpoints, other models, and requests with no tools
    never_sent: int = 0  # copies of flows
    failed_requests: int = 0
    changed_requests: int = 0  # today's code treats them otherwise than was recorded
    server: str = ""  # with --to
    notes: list[str] = []
    problems: list[str] = []  # what could not be read

    @property
    def requests(self) -> list[ReportedRequest]:
        return [request for each in self.conversations for request in each.requests]

    @property
    def without_addon(self) -> Estimate:
        return _total([each.without_addon for each in self.conversations])

    @property
    def with_addon(self) -> Estimate:
        return _total([each.with_addon for each in self.conversations])

    @computed_field  # type: ignore[prop-decorator]
    @property
    def breaks(self) -> int:
        return len(self.with_addon.breaks)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def wrong_calls(self) -> int:
        return sum(len(request.wrong_calls) for request in self.requests)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def saved_tokens(self) -> int:
        return self.without_addon.uncached - self.with_addon.uncached

    @computed_field  # type: ignore[prop-decorator]
    @property
    def saved_usd(self) -> float | None:
        before = self.without_addon.cost_usd
        after = self.with_addon.cost_usd
        return None if before is None or after is None else before - after

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recorded_usage(self) -> Usage | None:
        """The sum of those replies that have a cache counter."""
        usages = [each.recorded_usage for each in self.requests if each.recorded_usage]
        usages = [usage for usage in usages if usage.cached is not None]
        if not usages:
            return None
        return Usage(
            prompt=sum(usage.prompt for usage in usages),
            cached=sum(usage.cached or 0 for usage in usages),
            output=sum(usage.output or 0 for usage in usages),
        )

    @property
    def saving(self) -> str:
        if not self.with_addon.prompt:
            return "Nothing was saved, since no request was answered."
        if self.saved_tokens > 0:
            return self._gain()
        reason = "There was no miss to prevent."
        if any(request.corrected for request in self.requests):
            reason = "Nothing was saved: the recorded counters rule it out."
        elif self.without_addon.breaks:
            reason = "Nothing was saved."
        if self.saved_tokens == 0:
            return reason
        cost = counted(-self.saved_tokens, "uncached token")
        return f"{reason} The addon's own text cost {cost}, by estimate."

    def _gain(self) -> str:
        before = self.without_addon.uncached
        percent = round(100 * self.saved_tokens / before)
        share = f"{min(percent, 99)}%" if percent else "under 1%"
        gain = (
            f"Saved {share} of the uncached tokens, by estimate: "
            f"{self.saved_tokens:,} of {before:,}"
        )
        if self.saved_usd is None:
            return f"{gain}."
        if self.saved_usd < 0:
            cost = dollars(-self.saved_usd)
            return f"{gain}. But the addon's own text cost {cost} more than that."
        return f"{gain}, or {dollars(self.saved_usd)}."

    @property
    def tally(self) -> str:
        return (
            f"Cache breaks: {len(self.without_addon.breaks)} without the addon, "
            f"{self.breaks} with it. Wrong calls: {self.wrong_calls}. "
            f"Failed requests: {self.failed_requests}."
        )

    @property
    def conclusion(self) -> str:
        return " ".join([self.tally, *self.circumstances()])

    def circumstances(self) -> Iterator[str]:
        counter = self.server or "As recorded, the provider"
        if usage := self.recorded_usage:
            share = (usage.cached or 0) / usage.prompt
            yield (
                f"{counter} counted {usage.cached:,} of {usage.prompt:,} "
                f"prompt tokens as cached ({share:.0%})."
            )
        else:
            yield f"{counter} sent no cache counter."
        if skipped := self.skipped_flows:
            yield f"Flows skipped (no tools, other models or endpoints): {skipped}."
        if self.never_sent:
            yield f"Flows left out as copies that were never sent: {self.never_sent}."
        if self.changed_requests:
            changed = counted(self.changed_requests, "exchange")
            yield f"Today's code changes {changed} from the recording; see --check."


def counters(usage: Usage | None) -> tuple[str, str]:
    if usage is None:
        return "-", "-"
    return f"{usage.prompt:,}", "-" if usage.cached is None else f"{usage.cached:,}"
