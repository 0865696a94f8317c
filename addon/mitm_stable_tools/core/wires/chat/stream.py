"""Unwraps a stream of chunks.

    PASSING <---- a name is not yet whole / it is not the wrapper's ----> UNDECIDED
       '--------------- a wrapper call shows ---> REWRITING <----------------'

Invariants: until REWRITING the output is the input, byte for byte; events without
calls are never re-encoded; whatever ends the reply is sent after the calls held.
"""

import re
from collections import defaultdict
from enum import Enum, auto

from ...jsontext import Object, object_at, objects_in, parse_object
from ...reply import sse
from ...reply.format import ReplyFormat, Unwrapping
from ...reply.report import CallReport
from ...request.tools import WRAPPER
from .choice import Choice

COMPLETE = ("tool_calls", "stop", "function_call")
# These cannot match inside a JSON string, where quotes are escaped.
_CALLS = re.compile(rb'"tool_calls"\s*:\s*(?!null|\[\]|\s)')
_ENDING = re.compile(rb'"finish_reason"\s*:\s*"[^"]|"error"|\[DONE\]')


class Mode(Enum):
    PASSING = auto()
    UNDECIDED = auto()
    REWRITING = auto()


class Chunk:
    """One event of the stream, parsed."""

    def __init__(self, raw: bytes) -> None:
        self.raw = raw
        self.text = sse.data_of(raw)
        parsed = parse_object(self.text)
        self.is_object = parsed is not None
        self.is_done = parsed is None and self.text.strip() == "[DONE]"
        self.data = parsed or {}
        self.choices = objects_in(self.data.get("choices"))
        self.has_deltas = False
        self.ends = self.is_done or bool(self.data.get("error"))
        for choice in self.choices:
            if choice.get("finish_reason"):
                self.ends = True


class ChatUnwrapper:
    def __init__(self, format: ReplyFormat, unwrapping: Unwrapping) -> None:
        self._format = format
        self._schemas = unwrapping.schemas
        self._restated: list[CallReport] = []  # of a whole message inside a chunk
        self.active = False
        self.held = 0
        self._mode = Mode.PASSING
        self._choices: dict[int, Choice] = defaultdict(
            lambda: Choice(unwrapping.schemas)
        )
        self._waiting: list[Chunk] = []
        self._last_chunk: Object = {}  # with a call in it; ours take its id and model

    def block(self, block: bytes) -> bytes:
        if self._mode is Mode.PASSING and not _CALLS.search(block):
            return block
        return b"".join(map(self._event, sse.events_in(block)))

    def release(self) -> bytes:
        if self._mode is not Mode.REWRITING:
            return self._pass_waiting()
        return self._release(complete=False)

    def distrust(self) -> None:
        for choice in self._choices.values():
            choice.distrust()

    def has_altered(self) -> bool:
        calls = [call for choice in self._choices.values() for call in choice.calls]
        return self.active and any(
            call.index != call.provider_index or call.half_sent for call in calls
        )

    def calls(self) -> list[CallReport]:
        streamed = [
            call.report(choice.complete)
            for choice in self._choices.values()
            for call in choice.calls
        ]
        return streamed or self._restated

    def _event(self, raw: bytes) -> bytes:
        mentions_calls = bool(_CALLS.search(raw))
        if not mentions_calls and not self._needs(raw):
            return raw
        chunk = self._read(raw, mentions_calls)
        if self._mode is Mode.REWRITING:
            return self._rewritten(chunk)

        self._waiting.append(chunk)
        touched = [call for each in self._choices.values() for call in each.touched]
        if any(call.name == WRAPPER for call in touched):
            self._mode = Mode.REWRITING
            self.active = True
            return b"".join(map(self._rewritten, self._take_waiting()))
        if any(call.undecided for call in touched) and not chunk.ends:
            self._mode = Mode.UNDECIDED
            self.held += 0 if mentions_calls else len(raw)
            return b""
        return self._pass_waiting()

    def _needs(self, raw: bytes) -> bool:
        """Of an event with no call in it."""
        if self._mode is Mode.REWRITING:
            return bool(_ENDING.search(raw))
        return self._mode is Mode.UNDECIDED

    def _read(self, raw: bytes, mentions_calls: bool) -> Chunk:
        chunk = Chunk(raw)
        if mentions_calls and chunk.text and not chunk.is_object:
            self.distrust()
        if b'"message"' in raw:
            self._unwrap_message(chunk)
        for choice in chunk.choices:
            for delta in objects_in(object_at(choice, "delta").get("tool_calls")):
                self.held += self._choices[_index(choice)].add(delta)
                self._last_chunk = chunk.data
                chunk.has_deltas = True
        return chunk

    def _unwrap_message(self, chunk: Chunk) -> None:
        """Some servers repeat the whole message in a chunk, or send only that."""
        if calls := self._format.unwrap_calls(chunk.data, self._schemas):
            self._restated = calls
        if any(call.unwrapped for call in calls):
            chunk.raw = sse.encode(chunk.data)

    def _rewritten(self, chunk: Chunk) -> bytes:
        calls = b""
        for choice in chunk.choices:
            index = _index(choice)
            state = self._choices[index]
            if reason := choice.get("finish_reason"):
                state.complete = reason in COMPLETE
                deltas = state.release(state.complete)
            else:
                deltas = state.advance()
            calls += self._encoded(index, deltas)
        if chunk.data.get("error"):
            calls += self._release(complete=False)
        if chunk.is_done:
            calls += self._release_at_done()
        if not chunk.has_deltas:
            return calls + chunk.raw
        return self._text_beside(chunk) + calls + _ending_beside(chunk)

    def _text_beside(self, chunk: Chunk) -> bytes:
        """What else a chunk with calls says goes ahead of them."""
        said = []
        for choice in chunk.choices:
            delta = object_at(choice, "delta").copy()
            delta.pop("tool_calls", None)
            if any(delta.values()):
                said.append({**choice, "delta": delta, "finish_reason": None})
        return self._chunk(said) if said else b""

    def _release_at_done(self) -> bytes:
        """With no finish reason, a text may be cumulative; a lost brace is a cut."""
        for choice in self._choices.values():
            for call in choice.calls:
                if call.awaits_stop_reason:
                    call.note_gap()
        return self._release(complete=True)

    def _release(self, complete: bool) -> bytes:
        return b"".join(
            self._encoded(index, choice.release(complete))
            for index, choice in self._choices.items()
        )

    def _pass_waiting(self) -> bytes:
        self._mode = Mode.PASSING
        for choice in self._choices.values():
            choice.passed()
        return b"".join(chunk.raw for chunk in self._take_waiting())

    def _take_waiting(self) -> list[Chunk]:
        waiting = self._waiting
        self._waiting = []
        return waiting

    def _encoded(self, index: int, deltas: list[Object]) -> bytes:
        out = b""
        for delta in deltas:
            choice = {
                "index": index,
                "delta": {"tool_calls": [delta]},
                "finish_reason": None,
            }
            out += self._chunk([choice])
        return out

    def _chunk(self, choices: list[Object]) -> bytes:
        chunk = {**self._last_chunk, "choices": choices}
        chunk.pop("usage", None)
        chunk.pop("error", None)
        return sse.encode(chunk)


def _ending_beside(chunk: Chunk) -> bytes:
    """The finish reason and usage of a chunk with calls go after them."""
    if not chunk.ends and not chunk.data.get("usage"):
        return b""
    choices = [{**choice, "delta": {}} for choice in chunk.choices]
    return sse.encode({**chunk.data, "choices": choices})


def _index(choice: Object) -> int:
    index = choice.get("index")
    return index if isinstance(index, int) else 0
