"""Prices one file's requests as today's code forwards them, and as they were sent."""

from collections import defaultdict
from dataclasses import dataclass, field

from ...core.jsontext import Object
from ...core.plan.rewrite import Rewrite
from ...core.request.conversation import Conversation
from ...explain import words
from ...explain.observed import Exchange
from ...explain.verdict import Cause, Verdict
from ..prices import Prices
from ..rerun import Rerun
from .breaks import EarlierRequests
from .calls import wrong_calls
from .comparison import differences
from .counters import Reconciler
from .report import Estimate, Report, ReportedConversation, ReportedRequest
from .template import Template
from .tokens import Counted, PrefixCache, count


@dataclass
class Assumptions:
    """What the user says, in place of what the file does."""

    settings: Object = field(default_factory=dict)
    template: Template | None = None
    clears_thinking: bool | None = None


class Analysis:
    def __init__(
        self, name: str, report: Report, template: Template | None, prices: Prices
    ) -> None:
        self._name = name
        self._report = report
        self._template = template
        self._prices = prices
        self._cache_without = PrefixCache()
        self._cache_with = PrefixCache()
        self._earlier = EarlierRequests()
        self._reconcilers: dict[str, Reconciler] = defaultdict(Reconciler)
        self._conversations: dict[str, ReportedConversation] = {}

    def add(self, rerun: Rerun) -> None:
        today = rerun.exchange
        self._report.failed_requests += bool(rerun.failure)
        if rerun.recorded.summary and differences(rerun):
            self._report.changed_requests += 1
        if today and today.rewrite.has_tools:
            self._add(rerun, today)
        elif not rerun.refusal:
            self._report.skipped_flows += 1

    def _add(self, rerun: Rerun, today: Exchange) -> None:
        recorded = rerun.recorded
        rewrite = today.rewrite
        summary = today.summary
        as_sent = count(rewrite.sent, rewrite, self._template)
        forwarded = as_sent
        if rewrite.body:
            forwarded = count(rewrite.forwarded, rewrite, self._template)

        without = Estimate(prompt=0, cached=0, cost_usd=0, breaks=[])
        with_addon = without
        verdict = today.diagnosis.verdict(by_counters=False)
        corrected = False
        if not summary.failed:  # else the provider neither charged nor cached
            before = today.diagnosis.verdict_as_sent(by_counters=False)
            owner = _cache_owner(rewrite.sent, rewrite)
            without = _estimate(self._cache_without, owner, as_sent, before)
            owner = _cache_owner(rewrite.forwarded, rewrite)
            with_addon = _estimate(self._cache_with, owner, forwarded, verdict)
            reconciler = self._reconcilers[summary.conversation]
            corrected = reconciler.correct(rerun, today, without, with_addon)
            for each in (without, with_addon):
                each.cost_usd = self._prices.cost(
                    rewrite.request.model.name, summary.time, each.prompt, each.cached
                )

        changes = []
        if with_addon.breaks or without.breaks:
            remains = bool(with_addon.breaks)
            changes = self._earlier.changes(rerun, summary, as_forwarded=remains)
        self._earlier.add(rerun, summary)

        conversation = self._conversation(summary.conversation)
        methods = [*conversation.counted_with, as_sent.method, forwarded.method]
        conversation.counted_with = list(dict.fromkeys(methods))
        then = rerun.recorded_verdict
        response = recorded.flow.response
        request = ReportedRequest(
            flow=recorded.number,
            model=rewrite.sent.head.model,
            without_addon=without,
            with_addon=with_addon,
            corrected=corrected,
            remedy=words.remedy(verdict) if with_addon.breaks else "",
            differences=changes,
            recorded_usage=summary.usage,
            recorded_with_addon=bool(recorded.summary and recorded.summary.rewritten),
            provider_missed=bool(then and then.cause is Cause.PROVIDER),
            provider_refused=bool(response and response.status_code >= 300),
            failure=rerun.failure,
            provider_words=rerun.provider_words,
            announced=rewrite.announced,
            wrong_calls=list(wrong_calls(rerun, today)),
            refusal=rewrite.refusal,
            renderer_refusal=forwarded.refusal or as_sent.refusal,
        )
        conversation.requests.append(request)

    def _conversation(self, name: str) -> ReportedConversation:
        if name not in self._conversations:
            number = len(self._conversations) + 1
            self._conversations[name] = ReportedConversation(
                file=self._name, number=number, server=self._report.server
            )
            self._report.conversations.append(self._conversations[name])
        return self._conversations[name]


def _cache_owner(request: Conversation, rewrite: Rewrite) -> tuple[str, ...]:
    model = rewrite.request.model
    user = request.head.user_id if model.is_deepseek else None
    return rewrite.request.route.account, model.name, str(user)


def _estimate(
    cache: PrefixCache, owner: tuple[str, ...], counted: Counted, verdict: Verdict
) -> Estimate:
    first_cause = words.what(verdict.model_copy(update={"also": [], "not_held": ""}))
    return Estimate(
        prompt=len(counted.tokens),
        cached=cache.read(owner, counted.tokens),
        cost_usd=None,
        breaks=[first_cause] if verdict.is_break else [],
    )
