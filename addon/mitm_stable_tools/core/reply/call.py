"""One tool call of a streamed reply: what has arrived, and what the client may have.

Invariant: what is sent early of a wrapper call is a prefix of the final arguments, and
never a complete object. Only `finish`, with the whole text read, sends the last brace.

`_TRANSITIONS` is the whole life of a call. The methods only say which event has come.
"""

import re
from enum import Enum, auto

from ..jsontext import EXACT, parse_object, spell
from ..request.schema import UNKNOWN
from ..request.tools import WRAPPER
from .repair import (
    Reading,
    Schemas,
    is_plain,
    lacks_last_brace,
    may_start_envelope,
    same_json,
    unwrap,
)
from .report import CallReport

_STRING = r'"(?:[^"\\\x00-\x1f]|\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})*+"'
_OPENING = re.compile(
    rf"""~\{{~"name"~:~(?P<name>{_STRING})~,~"arguments"~:~
    (?P<arguments>\{{)~(?P<key>{_STRING})~:~(?P<value>{_STRING}|[^"\s])?""".replace(
        "~", r"[ \t\r\n]*+"
    ),
    re.VERBOSE,
)
_OPENING_LENGTH = 1024
_STRUCTURE = re.compile(r'["{}\[\]]')
_STRING_BODY = re.compile(r'(?:[^"\\]++|\\.)*+', re.DOTALL)


def arguments_text(arguments: object) -> str:
    """Some servers send an object where the wire asks for its text."""
    if isinstance(arguments, str):
        return arguments
    return "" if arguments is None else spell(arguments)


class State(Enum):
    HELD = auto()  # of a direct call too, though its text goes on as it comes
    STREAMING = auto()
    # A fragment may be missing, so the text can no longer be given a reading.
    HELD_WITH_GAP = auto()
    STREAMING_WITH_GAP = auto()
    UNWRAPPED = auto()
    BRACE_SUPPLIED = auto()  # unwrapped, and the provider's last brace may yet come
    VERBATIM = auto()
    SPOILED = auto()  # it gets nothing more, since that could complete it


class Event(Enum):
    PLAIN_OPENING = auto()  # no repair could apply to it
    GAP = auto()
    READS = auto()  # at the end, and as whatever was sent of it
    READS_WITH_A_BRACE = auto()
    NO_READING = auto()  # or it is no wrapper call
    PASSED = auto()  # the provider's own events went to the client
    LATE_TEXT = auto()


# An event that a state does not list leaves it as it is.
_TRANSITIONS = {
    State.HELD: {
        Event.PLAIN_OPENING: State.STREAMING,
        Event.GAP: State.HELD_WITH_GAP,
        Event.READS: State.UNWRAPPED,
        Event.READS_WITH_A_BRACE: State.BRACE_SUPPLIED,
        Event.NO_READING: State.VERBATIM,
        Event.PASSED: State.VERBATIM,
    },
    State.HELD_WITH_GAP: {
        Event.PLAIN_OPENING: State.STREAMING_WITH_GAP,
        Event.NO_READING: State.VERBATIM,
        Event.PASSED: State.VERBATIM,
    },
    State.STREAMING: {
        Event.GAP: State.STREAMING_WITH_GAP,
        Event.READS: State.UNWRAPPED,
        Event.READS_WITH_A_BRACE: State.BRACE_SUPPLIED,
        Event.NO_READING: State.SPOILED,
    },
    State.STREAMING_WITH_GAP: {Event.NO_READING: State.SPOILED},
    State.BRACE_SUPPLIED: {Event.LATE_TEXT: State.UNWRAPPED},
    State.UNWRAPPED: {},
    State.VERBATIM: {},
    State.SPOILED: {},
}
_STREAMING = (State.STREAMING, State.STREAMING_WITH_GAP)
_UNFINISHED = (State.HELD, State.HELD_WITH_GAP, *_STREAMING)
_READABLE = (State.HELD, State.STREAMING)
_UNWRAPPED = (State.UNWRAPPED, State.BRACE_SUPPLIED)


class ArrivingCall:
    def __init__(self, schemas: Schemas) -> None:
        self.id = ""
        self.name = ""
        self.fragments: list[str] = []
        self.sent_name = ""  # set once the client can be told of the call
        self._state = State.HELD
        self._schemas = schemas
        self._sent: list[str] = []
        self._taken = 0  # fragments dealt with
        self._opening = ""
        self._whole = Scanner()
        self._arguments = Scanner()
        self._each_extends_last = True
        self._found_unfinished = (-1, False)  # spares reading the same text again

    @property
    def text(self) -> str:
        return "".join(self.fragments)

    @property
    def sent(self) -> str:
        return "".join(self._sent)

    @property
    def closed(self) -> bool:
        return self._whole.closed

    @property
    def is_placeholder(self) -> bool:
        """Some servers send an empty object, and then the real text."""
        if not self.closed or len(self.fragments) > 2:
            return False
        return self.name == WRAPPER and self.text == "{}"

    @property
    def is_whole(self) -> bool:
        """Its text is a closed object, and there is no sign that more will come."""
        return self.closed and not self.is_placeholder and not self.maybe_cumulative

    @property
    def finished(self) -> bool:
        return self._state not in _UNFINISHED

    @property
    def half_sent(self) -> bool:
        return self._state in _STREAMING or self._state is State.SPOILED

    @property
    def maybe_cumulative(self) -> bool:
        return self._each_extends_last and len(self.fragments) > 1

    @property
    def awaits_stop_reason(self) -> bool:
        """It has a reading only if the reply was not cut short."""
        return self.name == WRAPPER and lacks_last_brace(self.text)

    def add(self, fragment: str) -> None:
        if not fragment:
            return
        if self.fragments and not fragment.startswith(self.fragments[-1]):
            self._each_extends_last = False
        if self._whole.closed and self.is_placeholder:
            self._whole = Scanner()
        self.fragments.append(fragment)
        self._whole.feed(fragment)

    def restate(self, whole: str) -> None:
        """Takes the provider's word for the call's whole text, after the fragments."""
        text = self.text
        if whole.startswith(text):
            self.add(whole[len(text) :])
        elif self.agrees_with(whole):
            return
        elif self.finished or unwrap(text, self._schemas):
            self.note_gap()  # the provider contradicts itself
        else:
            self._start_over(whole)

    def note_gap(self) -> None:
        """A fragment may be missing."""
        self._on(Event.GAP)

    def agrees_with(self, whole: str) -> bool:
        """Whether `whole` says nothing that the fragments did not."""
        text = self.text
        if text.startswith(whole) or whole == "{}":
            return True
        return same_json(whole, text)

    def in_place_of(self, whole: str, complete: bool) -> Reading:
        """What the client gets where the provider repeats a wrapper call whole.

        A client may believe this alone, so it is read by itself if the fragments
        failed or differ. But it never gives one tool's arguments to another.
        """
        is_unwrapped = self._state in _UNWRAPPED
        if is_unwrapped and self.agrees_with(whole):
            return Reading(self.sent_name, self.sent)
        reading = unwrap(whole, self._schemas, complete)
        if reading and self.sent_name in (reading.name, WRAPPER):
            return reading
        if is_unwrapped:  # without its last brace, no client can run it
            return Reading(self.sent_name, self.sent[:-1])
        return Reading(self.sent_name, self.sent)

    def passed(self) -> None:
        """The provider's own events went to the client."""
        self._on(Event.PASSED)
        self.sent_name = self.name
        self._send(self._take())

    def advance(self) -> str:
        """The text of the arguments that can go now."""
        if self.finished:
            return self._send(self._late())
        if not (self.name and self.fragments) or self.maybe_cumulative:
            return ""
        if self.name != WRAPPER:
            self.sent_name = self.name
            return self._send(self._take())
        text = self._take() if self._state in _STREAMING else self._open()
        return self._send(text[: self._arguments.feed(text)])

    def finish(self, complete: bool) -> str:
        """The rest. `complete` says that the provider did not cut the reply short."""
        if self.finished:
            return self.advance()
        attempt = (len(self.fragments), complete)
        if attempt == self._found_unfinished:
            return ""
        text = self._final_text(complete)
        reading = None
        if self.name == WRAPPER and self._state in _READABLE:
            reading = unwrap(text, self._schemas, complete)
        if self._state in _STREAMING and not self._continues(reading):
            if self.closed:
                self._on(Event.NO_READING)
            else:  # it stays open, since some send more after a finish reason
                self._found_unfinished = attempt
            return ""
        if reading is None:
            self._on(Event.NO_READING)
        elif lacks_last_brace(text):
            self._on(Event.READS_WITH_A_BRACE)
        else:
            self._on(Event.READS)
        self._take()
        self.sent_name, arguments = reading or Reading(self.name, text)
        return self._send(arguments[len(self.sent) :])

    def report(self, complete: bool) -> CallReport:
        unwrapped = self._state in _UNWRAPPED
        delivered = Reading(self.sent_name, self.sent)
        return CallReport(
            id=self.id,
            provider_name=self.name,
            provider_arguments=self.text,
            name=delivered.name,
            arguments=delivered.arguments,
            unwrapped=unwrapped,
            repaired=unwrapped and not is_plain(self.text, delivered),
            cut_short=not (unwrapped or complete or self.closed),
        )

    def _on(self, event: Event) -> None:
        self._state = _TRANSITIONS[self._state].get(event, self._state)

    def _start_over(self, whole: str) -> None:
        """Replaces fragments that make no sense. What was sent of them still binds."""
        self.fragments = []
        self._opening = ""
        self._whole = Scanner()
        self._taken = int(self._state in _STREAMING)
        self.add(whole)

    def _open(self) -> str:
        """Starts streaming if no repair could apply to what has come so far."""
        if len(self._opening) > _OPENING_LENGTH:
            return ""
        self._opening += self._take()
        found = _OPENING.match(self._opening, 0, _OPENING_LENGTH)
        if not found:
            return ""
        name = EXACT.decode(found["name"]).strip()
        if name in (WRAPPER, ""):
            return ""
        # A value that has yet to come may turn out to be the tool's name.
        value = found["value"] or found["name"]
        holds_name = value.startswith('"') and EXACT.decode(value) == name
        schema = self._schemas.get(name, UNKNOWN)
        if may_start_envelope(EXACT.decode(found["key"]), holds_name, schema):
            return ""
        self._on(Event.PLAIN_OPENING)
        self.sent_name = name
        return self._opening[found.start("arguments") :]

    def _final_text(self, complete: bool) -> str:
        text = self.text
        if complete and self.maybe_cumulative and parse_object(text) is None:
            last = self.fragments[-1]
            if parse_object(last) is not None:
                return last
        return text

    def _continues(self, reading: Reading | None) -> bool:
        if reading is None or reading.name != self.sent_name:
            return False
        return reading.arguments.startswith(self.sent)

    def _late(self) -> str:
        """It completes a verbatim call, and rightly makes an unwrapped one invalid."""
        text = self._take()
        if self._state is State.VERBATIM:
            return text
        if self._state is State.SPOILED or not text.strip():
            return ""
        is_supplied = self._state is State.BRACE_SUPPLIED and text.strip() == "}"
        self._on(Event.LATE_TEXT)
        return "" if is_supplied else text

    def _take(self) -> str:
        text = "".join(self.fragments[self._taken :])
        self._taken = len(self.fragments)
        return text

    def _send(self, text: str) -> str:
        self._sent.append(text)
        return text


class Scanner:
    """Follows the nesting of JSON text that arrives in pieces. It does not validate."""

    def __init__(self) -> None:
        self.closed = False
        self._depth = 0
        self._in_string = False
        self._escaped = False  # the last piece ended in a backslash

    def feed(self, text: str) -> int:
        """How many characters come before the outermost closing bracket."""
        if self.closed or not text:
            return 0
        at = int(self._escaped)
        self._escaped = False
        while True:
            if self._in_string:
                at = self._skip_string(text, at)
                if at == len(text):
                    return at
            found = _STRUCTURE.search(text, at)
            if not found:
                return len(text)
            at = found.end()
            if found[0] == '"':
                self._in_string = True
            elif found[0] in "{[":
                self._depth += 1
            else:
                self._depth -= 1
                if self._depth <= 0:
                    self.closed = True
                    return found.start()

    def _skip_string(self, text: str, at: int) -> int:
        if body := _STRING_BODY.match(text, at):
            at = body.end()
        if text.startswith('"', at):
            self._in_string = False
            return at + 1
        self._escaped = at < len(text)
        return len(text)
