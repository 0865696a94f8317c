"""What the log says of each exchange, and the totals of one run of the proxy."""

import logging
import shlex

from pydantic import BaseModel

from ..core.settings import Settings
from ..explain.summary import Summary
from .log import logger

_MODELS_NAMED = 20


class Totals(BaseModel):
    requests: int = 0
    other_models: int = 0  # requests
    other_model_names: list[str] = []
    unread: int = 0  # forwarded untouched before their model was known
    answered: int = 0
    failed: int = 0
    rewritten: int = 0
    announced: int = 0
    unwrapped: int = 0
    prevented: int = 0
    breaks: int = 0
    provider_misses: int = 0
    misses: dict[str, int] = {}  # both kinds, by cause
    gave_way: int = 0
    prompt: int = 0
    cached: int = 0
    not_cached: int = 0
    unreported: int = 0  # prompt tokens of replies that gave no count of hits
    saved: int = 0
    last_failure: str = ""

    def line(self) -> str:
        return (
            f"totals: {self.rewritten} requests rewritten, {self.announced} tools "
            f"announced, {self.unwrapped} calls unwrapped, {self.breaks} cache breaks; "
            f"the provider counted {self.cached} of {self.prompt} prompt tokens "
            "as cached"
        )


class Reporter:
    def __init__(self) -> None:
        self.totals = Totals()

    def unselected(self, model: str, settings: Settings) -> None:
        self.totals.other_models += 1
        named = self.totals.other_model_names
        if model in named or len(named) >= _MODELS_NAMED:
            return
        named.append(model)
        option = shlex.quote(settings.option_selecting(model))
        logger.info(
            f"requests for {model} pass untouched, since that model is not selected. "
            f"To select it: --set {option}"
        )

    def unread(self, cause: str) -> None:
        self.totals.unread += 1
        logger.warning(f"request forwarded untouched: {cause}")

    def rewritten(self, host: str) -> None:
        if not self.totals.rewritten:
            logger.info(f"active: first request rewritten, for {host}")
        self.totals.rewritten += 1

    def log(self, summary: Summary) -> None:
        level = logging.INFO if summary.went_well else logging.WARNING
        logger.log(level, summary.line())

    def count(self, summary: Summary) -> None:
        totals = self.totals
        totals.requests += 1
        totals.announced += len(summary.announced)
        totals.unwrapped += sum(call.unwrapped for call in summary.calls)
        totals.prevented += summary.prevented
        totals.breaks += summary.broke
        totals.provider_misses += summary.provider_missed
        totals.saved += summary.saved
        totals.gave_way += bool(summary.gave_way)
        if summary.finding and summary.finding.is_miss:
            cause = summary.finding.cause
            totals.misses[cause] = totals.misses.get(cause, 0) + 1
        if usage := summary.usage:
            totals.prompt += usage.prompt
            if usage.cached is None:
                totals.unreported += usage.prompt
            else:
                totals.cached += usage.cached
                totals.not_cached += max(usage.prompt - usage.cached, 0)
        totals.answered += not summary.failed
        if summary.failed:
            totals.failed += 1
            totals.last_failure = summary.problem

    def stopped(self) -> None:
        logger.info(self.totals.line())
