"""Sends a script to a real model, and judges its calls.

Only the model's own faults count against it. A provider's failure is tried again, and a
reply that was cut short is not judged.
"""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from http import HTTPStatus

from pydantic import BaseModel

from ...core.jsontext import parse_object
from ...core.printable import printable
from ...core.providers import Route
from ...core.reply.format import Unwrapping
from ...core.reply.reply import Reply
from ...core.reply.report import CallReport, Usage
from ...core.session import Session
from ...core.settings import Settings
from ...core.wires import WIRES
from ..console import Refusal, console
from ..provider import Answer
from .endpoint import Endpoint
from .script import Step
from .tasks import Task

WAITS_BEFORE_RETRIES = (1, 5, 20)  # seconds
_LONGEST_WAIT = 120
_PASSING_STATUSES = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
_QUOTED_CHARACTERS = 200
_UNREAD_REPLY_TOKENS = 1
# The wrapper is tried even on a model or a host that would not get it by default.
_WRAPPING = Settings(models=("*",), always=True)
_ANY_HOST = "provider.invalid"


class Attempt(BaseModel):
    tool: str
    fault: str  # empty if the call was right
    usage: Usage | None  # of the request that asked for the call
    repaired: bool = False
    judged: bool = True  # if not, the fault is not known to be the model's


@dataclass
class Asker:
    endpoint: Endpoint
    pause: float
    max_tokens: int
    _has_connected: bool = False

    def attempts(self, steps: list[Step], rewrite: bool) -> Iterator[Attempt]:
        """Raises Refusal if the provider cannot be used."""
        session = Session() if rewrite else None
        for step in steps:
            if step.task:
                time.sleep(self.pause)  # a provider takes a moment to store a prefix
            reply = self._ask(self.request(step), session)
            if step.task:
                yield self._judge(step.task, reply)

    def request(self, step: Step) -> bytes:
        return self.endpoint.request(step, self.reply_tokens(step))

    def reply_tokens(self, step: Step) -> int:
        return self.max_tokens if step.task else _UNREAD_REPLY_TOKENS

    def _ask(self, request: bytes, session: Session | None) -> Reply:
        server = self.endpoint.server
        waits = iter(WAITS_BEFORE_RETRIES)
        while True:
            answer, reply = self._send(request, session)
            complaint = server.complaint(answer) or self._failure_within(reply)
            if not complaint:
                return reply
            wait = next(waits, None)
            if wait is None or not self._may_pass(answer):
                raise Refusal(complaint)
            wait = max(wait, answer.retry_after)
            notice = printable(f"Trying again in {wait} s: {complaint}")
            console(stderr=True).print(notice, soft_wrap=True)
            time.sleep(wait)

    def _send(self, request: bytes, session: Session | None) -> tuple[Answer, Reply]:
        endpoint = self.endpoint
        route = Route(_ANY_HOST, endpoint.path, "probe")
        exchange = session.begin(route, request, _WRAPPING) if session else None
        if exchange and not exchange.rewrite.wrapped:
            raise Refusal(f"stable-tools gives {endpoint.model} no wrapper to try")
        body = exchange.body if exchange and exchange.body else request
        answer = endpoint.server.send(endpoint.path, body, endpoint.headers)
        self._has_connected |= bool(answer.status)

        reply = Reply(WIRES[endpoint.wire].replies, Unwrapping({}, {}))
        if not endpoint.server.complaint(answer):
            if exchange:
                # It is never ended, so the session hears of no fault to give way for.
                exchange.answered(answer.status)
                reply = exchange.reply
            reply.read(answer.body)
        return answer, reply

    def _failure_within(self, reply: Reply) -> str:
        """Some providers fail under HTTP 200."""
        failure = reply.failure()
        if words := self._quoted(reply.provider_words()):
            return f"{failure}. It said: {words}"
        return failure

    def _may_pass(self, answer: Answer) -> bool:
        if answer.retry_after > _LONGEST_WAIT:
            return False
        if not answer.status:
            return self._has_connected  # else the URL is the likelier cause
        return (
            answer.status == HTTPStatus.OK
            or answer.status in _PASSING_STATUSES
            or answer.status >= HTTPStatus.INTERNAL_SERVER_ERROR
        )

    def _judge(self, task: Task, reply: Reply) -> Attempt:
        calls = reply.calls()
        attempt = Attempt(
            tool=task.name,
            fault=self._fault(task, calls),
            usage=reply.counters()[0],
            repaired=any(call.repaired for call in calls),
        )
        ending = reply.ending()
        if attempt.fault and ending and not ending.complete:
            attempt.fault = f"was cut short ({self._quoted(ending.reason)})"
            attempt.judged = False
        return attempt

    def _fault(self, task: Task, calls: list[CallReport]) -> str:
        if not calls:
            return "made no call"
        if len(calls) > 1:
            return f"made {len(calls)} calls"
        [call] = calls
        arguments = call.arguments or "{}"
        is_object = parse_object(arguments) is not None
        expected = (task.name, task.expected)
        if is_object and (call.name, json.loads(arguments)) == expected:
            return ""
        name = self._quoted(call.provider_name)
        return f"called {name} with {self._quoted(call.provider_arguments)}"

    def _quoted(self, text: str) -> str:
        """With its end, where a long call's brackets go wrong."""
        text = self.endpoint.server.without_key(text)
        if len(text) <= _QUOTED_CHARACTERS:
            return text
        half = _QUOTED_CHARACTERS // 2
        return f"{text[:half]} ... {text[-half:]}"
