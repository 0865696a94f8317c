"""Has the stand-in give each request its recorded answer, and judges both sides."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace

from ....core.jsontext import utf8
from ....core.plan.stabilisers import billing_line
from ....core.request.tools import WRAPPER
from ....core.wires.content import wrapped
from ...flows import Recorded
from ...rerun import Rerun
from ..check import Remark
from ..stand_in.prompt import Kind, Prompt
from ..stand_in.replies import readings, written
from ..stand_in.server import HOST, serving
from ..stand_in.turn import Call, Envelope, Turn
from ..tokens import PrefixCache, in_fours
from . import reply, request, tools
from .arguments import is_object
from .prefix import Prefixes

_INSTEAD_OF_NOTHING = "Done."


@dataclass
class _Arrival:
    prompt: Prompt
    tools: tools.Counterparts
    counters: Envelope


@dataclass
class _Attempt:
    """One request of ours, and all that the translator made of it."""

    sent: Prompt
    turn: Turn
    billing_line: bytes
    arrivals: list[_Arrival] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)


class Bench:
    """Requests go one at a time. The stand-in answers them from threads of its own."""

    def __init__(self, port: int) -> None:
        self.address = f"http://{HOST}:{port}"
        self.port = port
        self._lock = threading.Lock()
        self._cache = PrefixCache()
        self._prefixes = Prefixes()
        self._attempt: _Attempt | None = None
        self._was_ever_called = False

    def serving(self) -> AbstractContextManager[None]:
        return serving(self.port, self._answer, self._refused)

    def expect(self, body: bytes, path: str, recorded: Recorded) -> None:
        """Call it before `body` is sent."""
        sent = Prompt(body, path)
        # It is not meant for the model, so a translator may keep it or drop it.
        line = utf8(billing_line.split(sent.of(Kind.SYSTEM)[0].parts)[0].strip())
        if line:
            sent = Prompt(body.replace(line, b""), path)
        self._attempt = _Attempt(sent, _recorded_turn(recorded, sent), line)

    def _answer(self, body: bytes, path: str) -> list[bytes]:
        with self._lock:
            attempt = self._attempt
            if attempt is None:  # such as a health check
                prompt = Prompt(body, path)
                turn = Turn(_INSTEAD_OF_NOTHING)
                counters = self._counters(prompt, turn)
            else:
                prompt = Prompt(body.replace(attempt.billing_line, b""), path)
                found = tools.counterparts(attempt.sent, prompt)
                turn = _as_declared(attempt.turn, found)
                counters = self._counters(prompt, turn)
                attempt.arrivals.append(_Arrival(prompt, found, counters))
        return written(prompt.wire.name, turn, counters, prompt.streams)

    def _refused(self, reason: str) -> None:
        if self._attempt:
            self._attempt.refusals.append(reason)

    def was_bypassed(self, failed: bool) -> bool:
        """Once it is known to call us, a translator may refuse a request by itself."""
        attempt = self._attempt
        was_called = bool(attempt and (attempt.arrivals or attempt.refusals))
        self._was_ever_called |= was_called
        return not (was_called or (failed and self._was_ever_called))

    def remarks(self, rerun: Rerun) -> Iterator[Remark]:
        """On the request that was sent last."""
        attempt = self._attempt
        assert attempt
        if not attempt.arrivals:
            for reason in attempt.refusals[:1]:
                yield Remark("loss", f"the stand-in could not read it: {reason}")
            return
        if len(attempt.arrivals) > 1:
            yield Remark("note", "the provider was called more than once")
        # Beside the request itself, a translator may ask for a route or a title.
        arrival = max(attempt.arrivals, key=lambda each: len(each.prompt.body))
        sent, arrived = attempt.sent, arrival.prompt
        yield from tools.remarks(sent, arrived, arrival.tools)
        yield from request.remarks(sent, arrived, arrival.tools)
        yield from self._prefixes.remarks(sent, arrived)
        if not rerun.failure:
            got = rerun.recorded.provider_reply
            yield from reply.remarks(sent, attempt.turn, arrival.counters, got)

    def end_file(self) -> Iterator[Remark]:
        if not self._prefixes.compared:
            yield Remark("note", "no request only grew, so the cache was not tested")
        self._prefixes = Prefixes()

    def _counters(self, prompt: Prompt, turn: Turn) -> Envelope:
        text = "".join(f"\n{each.speaker}\n{each.text}" for each in prompt.passages)
        tokens = in_fours(utf8(text))
        said = [turn.text, turn.reasoning, *(call.arguments for call in turn.calls)]
        output = 1 + sum(map(len, said)) // 4
        return Envelope(prompt.model, len(tokens), self._cache.read("", tokens), output)


def _recorded_turn(recorded: Recorded, sent: Prompt) -> Turn:
    """What the model meant then, as it would have to say it to today's request.

    A model's own mistakes are left out, since a translator may rightly refuse them.
    """
    turns = readings(sent.wire.name, recorded.client_reply)
    turn = replace(turns[0], calls=[])
    declared = {tool.name: tool for tool in sent.tools}
    for number, call in enumerate(Rerun(recorded).calls_in(recorded.client_reply)):
        name, arguments = call.provider_name, call.provider_arguments or "{}"
        if call.cut_short or not is_object(arguments):
            continue
        if name not in declared:
            name, arguments = WRAPPER, wrapped(name, arguments)
        if name in declared:
            call_id = call.id
            if not call_id or any(call_id == each.id for each in turn.calls):
                call_id = f"call_{recorded.number}_{number}"
            turn.calls.append(Call(call_id, name, arguments, declared[name].namespace))
    if not (turn.calls or turn.text):
        turn.text = _INSTEAD_OF_NOTHING
    return turn


def _as_declared(turn: Turn, found: tools.Counterparts) -> Turn:
    """A model calls a tool by the name under which it arrived."""
    came = {(tool.namespace, tool.name): other for tool, other in found.items()}
    calls = []
    for call in turn.calls:
        if tool := came.get((call.namespace, call.name)):
            call = replace(call, name=tool.name, namespace=tool.namespace)
        calls.append(call)
    return replace(turn, calls=calls)
