"""The one way into the core: an exchange's life, from a request's bytes to its outcome.

    exchange = session.begin(route, body, settings)   # None for other traffic
    send(exchange.body or body)
    exchange.answered(status)
    for chunk in reply:
        deliver(exchange.feed(chunk))
    deliver(exchange.flush())
    outcome = exchange.end()

Nothing here touches the network. The proxy, `replay`, `scrub` and `probe` all drive a
session in this way, so they cannot disagree about what happened.

A session has one owner: only one thread may call it. An exchange may be driven from
another thread, since whatever it has to tell its session goes through `schedule`.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial

from .follow_up import FollowUp
from .ledger.ledger import Ledger
from .limits import REQUEST_BYTES, Unsupported, over
from .plan.planner import Planner
from .plan.rewrite import ClientRequest, Rewrite
from .providers import Route, model_at
from .reply.format import Unwrapping
from .reply.reply import Reply
from .reply.report import CallReport, Usage
from .request.conversation import Conversation
from .request.reader import Reader
from .request.tools import WRAPPER
from .settings import Settings
from .wires import wires_at
from .wires.wire import Wire

_LEADING_MODEL = re.compile(rb'\s*\{\s*"model"\s*:\s*"([ !#-\[\]-~]{1,200})"')
# With these, a provider says that the request itself is at fault.
_REFUSALS = (400, 413, 422)

type Schedule = Callable[[Callable[[], object]], object]


class Unselected(Exception):
    """The request is for a model that the user has not selected."""

    def __init__(self, model: str) -> None:
        self.model = model


class Session:
    def __init__(
        self,
        ledger: Ledger | None = None,
        schedule: Schedule = lambda work: work(),
        clears_thinking: bool | None = None,
    ) -> None:
        """`schedule` has the session's owner do a piece of work, in the order given.

        `clears_thinking` is for a user who knows better than the table of providers.
        """
        self._clears_thinking = clears_thinking
        self._ledger = ledger or Ledger()
        self._schedule = schedule
        self._reader = Reader()
        self._planner = Planner(self._ledger)

    def begin(self, route: Route, body: bytes, settings: Settings) -> "Exchange | None":
        """Raises Unselected, or Unsupported for a body that cannot be read."""
        if not wires_at(route.path):
            return None
        request = _read(self._reader, route, body, settings)
        if self._clears_thinking is not None:
            request.model = replace(
                request.model, clears_thinking=self._clears_thinking
            )
        self._ledger.begin()
        planned = self._planner.plan(request)
        return Exchange(
            planned.rewrite, FollowUp(self._ledger, planned), self._schedule
        )

    def close(self) -> None:
        self._ledger.close()


class Stage(Enum):
    SENT = auto()
    ACCEPTED = auto()  # the provider has begun to answer, so it has read the prompt
    REJECTED = auto()  # it answered with an error status


@dataclass(frozen=True)
class Outcome:
    """How an exchange ended. With its `Rewrite`, it is all that an observer is told."""

    calls: list[CallReport]
    usage: Usage | None
    upstream: str  # who answered, where a router says so
    failed: bool  # no answer came, or an error did
    aborted: bool  # the connection broke
    problem: str
    received: bytes  # the provider's reply, or the end of a long one


class BareExchange:
    """Reads one reply, and remembers nothing of it."""

    def __init__(self, reply: Reply) -> None:
        self.reply = reply
        self._stage = Stage.SENT
        self._status = 0

    def answered(self, status: int) -> None:
        self._status = status
        self._stage = Stage.ACCEPTED if status < 300 else Stage.REJECTED

    def feed(self, chunk: bytes) -> bytes:
        """Gives what the client may have now. Raises Unsupported past a limit."""
        return self.reply.feed(chunk)

    def flush(self) -> bytes:
        """At the body's proper end. Gives what was still held back."""
        return self.reply.end()

    def end(self, aborted: str = "", problem: str = "") -> Outcome:
        """`aborted` says why the connection broke; `problem`, why we read no more."""
        failure = ""
        if self._stage is Stage.REJECTED:
            failure = f"HTTP {self._status}"
        elif self._stage is Stage.ACCEPTED and not (aborted or problem):
            failure = self.reply.failure()
        usage, upstream = self.reply.counters()
        return Outcome(
            calls=self.reply.calls(),
            usage=usage,
            upstream=upstream,
            failed=bool(failure) or self._stage is Stage.SENT,
            aborted=bool(aborted),
            problem=problem or (aborted and f"aborted: {aborted}") or failure,
            received=self.reply.received(),
        )


class Exchange(BareExchange):
    """One request of a session. Only a success is remembered as accepted."""

    def __init__(
        self, rewritten: Rewrite, follow_up: FollowUp, schedule: Schedule
    ) -> None:
        self.rewrite = rewritten
        self.body = rewritten.body  # to forward. None: the client's own bytes.
        self._follow_up = follow_up
        self._schedule = schedule
        super().__init__(_reply_to(rewritten))
        schedule(follow_up.sent)

    def answered(self, status: int) -> None:
        super().answered(status)
        if self._stage is Stage.ACCEPTED:
            self._schedule(self._follow_up.answer_began)

    def end(self, aborted: str = "", problem: str = "") -> Outcome:
        outcome = super().end(aborted, problem)
        follow_up = self._follow_up
        if self._stage is not Stage.ACCEPTED:
            self._schedule(partial(follow_up.not_accepted, self._status in _REFUSALS))
        elif not outcome.failed:
            check = follow_up.check_wrapper(self.reply, outcome.calls)
            self._schedule(partial(follow_up.answered, check, bool(outcome.calls)))
        elif self.reply.is_refusal():
            # A gateway that has already answered 200 can only put it in the body.
            self._schedule(partial(follow_up.not_accepted, was_refused=True))
        return outcome


def resend(path: str, client_request: bytes) -> BareExchange:
    """For a request that goes out again just as we once rewrote it."""
    wire, sent = read_alone(client_request, path)
    unwrapping = _unwrapping(wire, sent, wrapped=not wire.declares_in_history)
    return BareExchange(Reply(wire.replies, unwrapping))


def read_alone(body: bytes, path: str) -> tuple[Wire, Conversation]:
    """Any model's request, with nothing remembered. Raises Unsupported."""
    if not wires_at(path):
        raise Unsupported("the path is none of our wires'")
    request = _read(Reader(), Route("", path, ""), body, Settings(models=("*",)))
    return request.wire, request.conversation


def check_selected(route: Route, body: bytes, settings: Settings) -> None:
    """Raises Unselected if the body's first bytes show that. Any thread may ask."""
    if leading := _LEADING_MODEL.match(body):
        model = leading[1].decode()
        if not settings.selects(model, route.host):
            raise Unselected(model)


def _read(
    reader: Reader, route: Route, body: bytes, settings: Settings
) -> ClientRequest:
    if len(body) > REQUEST_BYTES:
        raise over("the request", REQUEST_BYTES)
    wires = wires_at(route.path)
    endpoint = f"{wires[0].path} {route.account}"
    pieces = reader.cut(body, wires[0].history, endpoint)
    model = pieces.members.get("model")
    if model is None or not isinstance(model.value, str):
        raise Unsupported("the body is not an object with a model")
    if not settings.selects(model.value, route.host):
        # It is kept all the same, so that the next request need not be parsed whole.
        with suppress(Unsupported):
            reader.keep(pieces, wires[0].entry)
        raise Unselected(model.value)

    request = reader.keep(pieces, wires[0].entry)
    wire = next(wire for wire in wires if wire.claims(request.body))
    conversation = Conversation(request.body, wire.head(request.body))
    destination = f"{wire.name} {route.host}{route.path.partition('?')[0]}"
    prefixes = request.hashed(destination, conversation.head.length)
    served = model_at(model.value, route, wire.name)
    return ClientRequest(wire, conversation, prefixes, route, served, settings)


def _reply_to(rewritten: Rewrite) -> Reply:
    unwrapping = None
    if rewritten.body is not None:
        unwrapping = _unwrapping(
            rewritten.request.wire, rewritten.sent, rewritten.wrapped
        )
    return Reply(rewritten.request.wire.replies, unwrapping)


def _unwrapping(wire: Wire, sent: Conversation, wrapped: bool) -> Unwrapping | None:
    """What to undo in the reply to a request that we rewrote."""
    if WRAPPER in sent.head.tools.functions:  # the calls of that name are not ours
        return None
    echo = {key: sent.body.get(key) for key in wire.replies.echoed}
    if not wrapped and not echo:
        return None
    return Unwrapping(sent.head.tools.schemas, echo)
