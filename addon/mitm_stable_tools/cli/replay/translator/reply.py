"""Whether the client got what the provider said."""

from collections.abc import Iterator
from itertools import zip_longest

from ....core.reply.reply import Reply, is_document
from ....core.wires.responses.read import qualified
from ....explain.difference import changed_lines
from ..check import Remark
from ..stand_in.prompt import Prompt
from ..stand_in.replies import events_of, readings
from ..stand_in.turn import Call, Envelope, Turn
from .arguments import is_object, meaning
from .text import is_within

_CUT = ("length", "max_tokens", "max_output_tokens", "incomplete")
_WITHOUT_CALLS = ("stop", "end_turn")


def remarks(
    sent: Prompt, said: Turn, counters: Envelope, reply: bytes
) -> Iterator[Remark]:
    """`said` has the tools' names as they were sent."""
    if sent.streams == is_document(reply):
        asked = "a stream" if sent.streams else "one document"
        yield Remark("loss", f"the client asked for {asked}, and did not get that")

    turns = readings(sent.wire.name, reply)
    for turn in turns:
        if turn.calls or not any(each.calls for each in turns):
            yield from _about_calls(said.calls, turn.calls)
    if not any(is_within(said.text, [turn.text]) for turn in turns):
        what = "the reply's text did not reach the client whole"
        yield Remark("loss", what, changed_lines(said.text, turns[0].text))
    if not any(is_within(said.reasoning, [t.reasoning, t.text]) for t in turns):
        yield Remark("note", "the reply's reasoning did not reach the client")

    yield from _about_ending(sent, said, reply)
    yield from _about_counters(sent, counters, reply)


def _about_ending(sent: Prompt, said: Turn, reply: bytes) -> Iterator[Remark]:
    ending = sent.wire.replies.ending(events_of(reply))
    reason = ending.reason if ending else ""
    if reason in _CUT:
        yield Remark(
            "loss", f"the client was told that the reply was cut short: {reason}"
        )
    elif said.calls and reason in _WITHOUT_CALLS:
        what = "a reply with calls ended as if it had none, so some clients will stop"
        yield Remark("note", f"{what}: {reason}")


def _about_counters(sent: Prompt, made: Envelope, reply: bytes) -> Iterator[Remark]:
    reader = Reply(sent.wire.replies, None)
    reader.read(reply)
    got, _ = reader.counters()
    if made.cached and not (got and got.cached):
        yield Remark("note", "the cache counters did not reach the client")
    elif got and (got.prompt, got.cached or 0) != (made.prompt, made.cached):
        old = f"{made.cached:,} of {made.prompt:,} tokens cached"
        new = f"{got.cached or 0:,} of {got.prompt:,} tokens cached"
        yield Remark("note", "the counters were changed", changed_lines(old, new))


def _about_calls(made: list[Call], got: list[Call]) -> Iterator[Remark]:
    if list(map(_meant, made)) == list(map(_meant, got)):
        ids = {call.id for call in got if call.id}
        if len(ids) < len(got):
            lines = changed_lines(_ids(made), _ids(got))
            yield Remark("call", "the client got calls with no id of their own", lines)
        return
    what = "the client got other calls than the provider made"
    if not all(is_object(call.arguments) for call in got):
        what += ": their arguments are not a JSON object"
    elif [_meant(call)[0] for call in made] == [_meant(call)[0] for call in got]:
        what += ": their arguments differ"
    lines = []
    for old, new in zip_longest(made, got):
        if not (old and new and _meant(old) == _meant(new)):
            lines += changed_lines(_shown(old), _shown(new))
    yield Remark("call", what, lines)


def _meant(call: Call) -> tuple[str, str]:
    return qualified(call.namespace, call.name), meaning(call.arguments)


def _shown(call: Call | None) -> str:
    return f"{_meant(call)[0]} {call.arguments}" if call else ""


def _ids(calls: list[Call]) -> str:
    return ", ".join(call.id or "(none)" for call in calls)
