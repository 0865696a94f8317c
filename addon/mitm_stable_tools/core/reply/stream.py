"""Unwraps a streamed reply.

Invariants: until a wrapper call shows, the output is the input, byte for byte (events wait only while a call's name
is undecided); events without calls are never re-encoded; whatever ends the reply is sent after the calls held.
"""

import re
import time
from collections import defaultdict
from collections.abc import Callable

from ..jsontext import Object, dumps, parse_object
from ..limits import EVENT_BYTES, HELD_CHARACTERS, Unsupported, over
from ..plan import WRAPPER, Parameters
from ..usage import Usage, usage_in
from .choice import Choice
from .report import CallReport
from .sse import Framer, data_of, events_in
from .whole import calls_in, objects_in

# These cannot match inside a JSON string, where quotes are escaped.
_USAGE = re.compile(rb'"usage"\s*:\s*\{')
_CALLS = re.compile(rb'"tool_calls"\s*:\s*(?!null|\[\]|\s)')
_ENDING = re.compile(rb'"finish_reason"\s*:\s*"[^"]|"error"|\[DONE\]')
_COMPLETE = ("tool_calls", "stop", "function_call")
_KEEP_ALIVE_SECONDS = 1


class StreamedReply:
    def __init__(self, parameters: Parameters | None, clock: Callable[[], float] = time.monotonic) -> None:
        self._parameters, self.problem = parameters, ""
        self._clock, self._last_sent = clock, clock()
        self._framer = Framer()
        self._choices: dict[int, Choice] = defaultdict(lambda: Choice(parameters or {}))
        self._waiting: list[tuple[bytes, Object | None]] = []
        self._rewriting = False
        self._envelope: Object = {}
        self._held = 0
        self._usage_block = b""

    def feed(self, data: bytes) -> bytes:
        if self.problem:
            return data
        out = self._block(self._framer.feed(data))
        if self._framer.pending > EVENT_BYTES:
            out += self._step_aside(over("an event", EVENT_BYTES))
        elif self._held > HELD_CHARACTERS:
            out += self._step_aside(over("the text of the reply's calls", HELD_CHARACTERS))
        if self._rewriting:
            if not out and self._clock() - self._last_sent >= _KEEP_ALIVE_SECONDS:
                out = b": keep-alive\n\n"
            if out:
                self._last_sent = self._clock()
        return out

    def end(self) -> bytes:
        if self.problem:
            return b""
        rest = self._framer.rest()
        data = data_of(rest)
        if data.strip() != "[DONE]" and parse_object(data) is None:  # cut off: ours must not run on from it
            return self._release(complete=False) + rest
        out = self._block(rest)
        released = self._release(complete=False)
        return out + (b"\n\n" if released and self._rewriting else b"") + released

    def usage(self) -> Usage | None:
        counted = (usage_in(data_of(event)) for event in reversed(events_in(self._usage_block)) if _USAGE.search(event))
        return next(filter(None, counted), None)

    def calls(self) -> list[CallReport]:
        return [
            CallReport(
                id="".join(call.ids[:1]),
                provider_name=call.name,
                provider_arguments="".join(call.fragments),
                name=call.sent_name,
                arguments="".join(call.sent),
                unwrapped=call.state == "unwrapped",
            )
            for choice in self._choices.values()
            for call in choice.calls
        ]

    def _block(self, block: bytes) -> bytes:
        if _USAGE.search(block):
            self._usage_block = block
        if self._parameters is None or not (self._rewriting or self._waiting or _CALLS.search(block)):
            return block
        return b"".join(map(self._event, events_in(block)))

    def _event(self, raw: bytes) -> bytes:
        has_calls = _CALLS.search(raw)
        if not has_calls and not self._waiting and not (self._rewriting and _ENDING.search(raw)):
            return raw
        data = data_of(raw)
        chunk = parse_object(data)
        if chunk is None and has_calls and data:
            for choice in self._choices.values():
                choice.distrust()
        for choice_of_delta, delta in calls_in(chunk or {}, "delta"):
            self._held += self._choices[_index(choice_of_delta)].add(delta)
            self._envelope = {
                key: value for key, value in (chunk or {}).items() if key not in ("choices", "usage", "error")
            }
        if not self._rewriting:
            touched = [call for choice in self._choices.values() for call in choice.touched]
            self._rewriting = any(call.name == WRAPPER for call in touched)
            if not self._rewriting:
                self._waiting.append((raw, chunk))
                self._held += 0 if has_calls else len(raw)
                undecided = any(call.undecided for call in touched)
                return b"" if undecided and not _ends(data, chunk) else self._pass_waiting()
        waiting, self._waiting = self._waiting, []
        return b"".join(self._rewritten(*event) for event in [*waiting, (raw, chunk)])

    def _rewritten(self, raw: bytes, chunk: Object | None) -> bytes:
        if chunk is None:
            return (self._release(complete=True) if data_of(raw).strip() == "[DONE]" else b"") + raw
        choices, calls = objects_in(chunk.get("choices")), b""
        for choice in choices:
            state, reason = self._choices[_index(choice)], choice.get("finish_reason")
            calls += self._encoded(_index(choice), state.release(reason in _COMPLETE) if reason else state.advance())
        if chunk.get("error"):
            calls += self._release(complete=False)
        if not any(calls_in(chunk, "delta")):
            return calls + raw
        # What else the event holds goes around the calls: text before them, the finish reason and usage after.
        for choice in choices:
            delta = choice.get("delta")
            choice["delta"] = {k: v for k, v in delta.items() if k != "tool_calls"} if isinstance(delta, dict) else {}
        said = [{**choice, "finish_reason": None} for choice in choices if any(choice["delta"].values())]
        before = _event_of({**self._envelope, "choices": said}) if said else b""
        ending = [{**choice, "delta": {}} for choice in choices]
        after = _event_of({**chunk, "choices": ending}) if _ends("", chunk) or chunk.get("usage") else b""
        return before + calls + after

    def _release(self, complete: bool) -> bytes:
        if not self._rewriting:
            return self._pass_waiting()
        return b"".join(self._encoded(index, choice.release(complete)) for index, choice in self._choices.items())

    def _pass_waiting(self) -> bytes:
        for choice in self._choices.values():
            choice.passed()
        waiting, self._waiting = self._waiting, []
        return b"".join(raw for raw, _ in waiting)

    def _step_aside(self, limit: Unsupported) -> bytes:
        """Lets the rest pass untouched, unless the client would join it to calls that we have altered."""
        for choice in self._choices.values():
            choice.distrust()
        out = self._release(complete=False)
        calls = [call for choice in self._choices.values() for call in choice.calls] if self._rewriting else []
        if any(call.index != call.provider_index or (call.unwrapping and call.state != "unwrapped") for call in calls):
            raise limit
        self.problem = str(limit)
        return out + self._framer.rest()

    def _encoded(self, index: int, deltas: list[Object]) -> bytes:
        choices = ({"index": index, "delta": {"tool_calls": [delta]}, "finish_reason": None} for delta in deltas)
        return b"".join(_event_of({**self._envelope, "choices": [choice]}) for choice in choices)


def _event_of(chunk: Object) -> bytes:
    return b"data: %b\n\n" % dumps(chunk)


def _index(choice: Object) -> int:
    return index if isinstance(index := choice.get("index"), int) else 0


def _ends(data: str, chunk: Object | None) -> bool:
    if chunk is None:
        return data.strip() == "[DONE]"
    return bool(chunk.get("error")) or any(choice.get("finish_reason") for choice in objects_in(chunk.get("choices")))
