"""Runs one file's flows through today's code, and through none."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from mitmproxy import http

from ...core import engine
from ...core.chat import wrapped
from ...core.diagnosis import PROVIDER_MISS, Diagnostician
from ...core.engine import Outcome
from ...core.jsontext import Object, dumps, loads, parse_object
from ...core.ledger import Ledger
from ...core.limits import Unsupported
from ...core.plan import WRAPPER
from ...core.reply.either import Reply
from ...core.reply.repair import unwrap
from ...core.reply.report import CallReport
from ...core.settings import Settings
from ..flows import Recorded, recorded
from .prices import cost
from .report import Conversation, Estimate, Report, Request
from .tokens import PrefixCache, tokenize


class Analysis:
    def __init__(self, path: Path, report: Report, overrides: Object) -> None:
        self._path, self._report, self._overrides = path, report, overrides
        self._ledger = Ledger()
        self._sides = [(Diagnostician(), PrefixCache()) for _ in ("without", "with")]
        self._conversations: dict[int, Conversation] = {}

    def run(self, flows: Iterable[http.HTTPFlow]) -> None:
        for number, flow in enumerate(flows, 1):
            try:
                if not ((exchange := recorded(flow)) and self._add(number, exchange)):
                    self._report.skipped_flows += 1
            except Unsupported as refusal:
                self._report.problems.append(f"{self._path}: flow {number}: {refusal}")

    def _add(self, number: int, exchange: Recorded) -> bool:
        summary, wire = exchange.summary, exchange.wire
        settings = (summary.settings if summary else Settings()).model_copy(update=self._overrides)
        outcome = engine.process(exchange.client_request, wire, exchange.scope, settings, self._ledger)
        if outcome is None:
            return False
        outcomes = [Outcome(wire, loads(exchange.client_request), always_would_help=outcome.always_would_help), outcome]
        method, prompts = tokenize([each.request for each in outcomes], wire)
        model, estimates, diagnoses = outcome.request["model"], [], []
        for (diagnostician, cache), each, tokens in zip(self._sides, outcomes, prompts, strict=True):
            diagnoses.append(diagnosis := diagnostician.examine(exchange.scope, each))
            cached = cache.read((exchange.scope, model), tokens)
            price = cost(self._report.prices, model, len(tokens), cached)
            estimates.append(
                Estimate(
                    prompt=len(tokens), cached=cached, cost_usd=price, breaks=[diagnosis.cause] * bool(diagnosis.cause)
                )
            )
        reply = Reply.read(exchange.provider_reply, outcome.parameters)
        usage, rewritten = reply.usage(), bool(summary and summary.rewritten)
        # A break in the live run, such as after a lost ledger, is no fault of the provider's.
        verdict = summary.verdict if summary else diagnoses[0].verdict(usage)
        conversation = self._conversation(diagnoses[1].current.conversation)
        conversation.counted_with = list(dict.fromkeys([*conversation.counted_with, method]))
        conversation.requests.append(
            Request(
                flow=number,
                model=model,
                without_addon=estimates[0],
                with_addon=estimates[1],
                recorded_usage=usage,
                recorded_with_addon=rewritten,
                provider_missed=verdict == PROVIDER_MISS,
                announced=outcome.announced,
                wrong_calls=list(_wrong_calls(exchange, outcome, reply.calls())),
                refusal=outcome.refusal,
            )
        )
        return True

    def _conversation(self, number: int) -> Conversation:
        if number not in self._conversations:
            self._conversations[number] = Conversation(file=self._path.name, number=number)
            self._report.conversations.append(self._conversations[number])
        return self._conversations[number]


def _wrong_calls(exchange: Recorded, outcome: Outcome, today: list[CallReport]) -> Iterator[str]:
    if not outcome.wrapped or exchange.flow.error:
        return
    then = {call.id: call for call in Reply.read(exchange.client_reply, {}).calls()}
    listed = {tool["function"]["name"] for tool in outcome.request["tools"] if "function" in tool}
    for call in today:
        got = then.get(call.id)
        if call.unreadable:
            yield f"{call.id}: the wrapper call has no single reading"
        elif call.unwrapped:
            if (
                got
                and got.provider_name != WRAPPER
                and _meaning(got.name, got.arguments) not in (None, _meaning(call.name, call.arguments))
            ):
                yield f"{call.id}: {call.name} is unwrapped to something other than what the client got"
        elif call.name not in listed and (meant := _meaning(call.name, call.arguments)):
            # Recorded as a direct call: with the addon, the model would have wrapped it.
            reading = unwrap(wrapped(call.name, call.arguments), outcome.parameters)
            if not reading or _meaning(*reading) != meant:
                yield f"{call.id}: {call.name} does not survive wrapping"


def _meaning(name: str, arguments: str) -> tuple[str, bytes] | None:
    parsed = parse_object(arguments)
    return None if parsed is None else (name, dumps(parsed, sort_keys=True))
