"""The two readers of a reply's body: one for a stream, and one for a JSON document.

Each hands the body to its wire's format, keeps it within the limits, and holds on to
the events that `Reply` will ask about at the end.
"""

import re
import time
from collections.abc import Callable

from ..jsontext import Object, dumps, parse_object
from ..limits import EVENT_BYTES, HELD_CHARACTERS, MIB, Unsupported, over
from .format import ReplyFormat, Unwrapping, restore_echo
from .report import CallReport
from .sse import Framer, data_of, events_in, parsed

# In a JSON string, its quotes are escaped. llama.cpp may count only in `timings`.
_USAGE = re.compile(rb'"(?:usage|timings)"\s*:\s*\{')
_ERROR = re.compile(rb'"error"(?!\s*:\s*null)')
_KEEP_ALIVE_SECONDS = 1
_RECENT_BYTES = MIB
_LAST_EVENTS = 16  # counters, costs and pings may follow the finish reason


class StreamedReply:
    def __init__(
        self,
        format: ReplyFormat,
        unwrapping: Unwrapping | None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.problem = ""
        self._format = format
        self._unwrapper = format.unwrapper(unwrapping) if unwrapping else None
        self._framer = Framer()
        self._clock = clock
        self._last_sent = clock()
        self._recent = RecentEvents()

    def feed(self, data: bytes) -> bytes:
        if self.problem:
            return data
        out = self._framer.feed(data)
        self._recent.add(out)
        unwrapper = self._unwrapper
        if unwrapper:
            out = unwrapper.block(out)
        if self._framer.pending > EVENT_BYTES:
            return out + self._step_aside(over("an event", EVENT_BYTES))
        if not unwrapper:
            return out
        if unwrapper.held > HELD_CHARACTERS:
            limit = over("the text of the reply's calls", HELD_CHARACTERS)
            return out + self._step_aside(limit)
        return self._kept_alive(out) if unwrapper.active else out

    def end(self) -> bytes:
        if self.problem:
            return b""
        rest = self._framer.rest()
        self._recent.add(rest)
        if not self._unwrapper:
            return rest
        data = data_of(rest)
        if data.strip() != "[DONE]" and parse_object(data) is None:
            return self._unwrapper.release() + rest  # cut off: ours must not run on
        out = self._unwrapper.block(rest)
        released = self._unwrapper.release()
        if released and self._unwrapper.active:
            out += b"\n\n"
        return out + released

    def calls(self) -> list[CallReport]:
        return self._unwrapper.calls() if self._unwrapper else []

    def received(self) -> bytes:
        return b"".join(self._recent.events())

    def counted(self) -> list[Object]:
        return list(map(parsed, _with_usage(self._recent.events())))

    def last_events(self) -> list[Object]:
        """Those that end the stream, and an error from anywhere in it."""
        return self._recent.last_parsed()

    def is_silent(self) -> bool:
        """Whether it has no text and no call."""
        for event in map(parsed, reversed(self._recent.events())):
            if self._format.text_in(event).strip() or self._format.has_call(event):
                return False
        return True

    def text_with_tags(self) -> str:
        """The text, if it may hold a tag. The others then need no parsing."""
        events = self._recent.events()
        body = b"".join(events)
        if b"<" not in body and b"\\u003" not in body:
            return ""
        return "".join(self._format.text_in(parsed(each)) for each in events)

    def _kept_alive(self, out: bytes) -> bytes:
        now = self._clock()
        if not out and now - self._last_sent >= _KEEP_ALIVE_SECONDS:
            out = self._format.keep_alive
        if out:
            self._last_sent = now
        return out

    def _step_aside(self, limit: Unsupported) -> bytes:
        """Lets the rest pass untouched, unless it would join calls that we altered."""
        out = b""
        if self._unwrapper:
            self._unwrapper.distrust()
            out = self._unwrapper.release()
            if self._unwrapper.has_altered():
                raise limit
        self.problem = str(limit)
        return out + self._framer.rest()


class WholeReply:
    def __init__(self, format: ReplyFormat, unwrapping: Unwrapping | None) -> None:
        self.problem = ""
        self._format = format
        self._unwrapping = unwrapping
        self._body = bytearray()
        self._received = b""
        self._document: Object | None = None
        self._calls: list[CallReport] = []

    def feed(self, data: bytes) -> bytes:
        if self.problem:
            return data
        self._body += data
        if len(self._body) <= EVENT_BYTES:
            return b""
        self.problem = str(over("the reply", EVENT_BYTES))
        return self._take()

    def end(self) -> bytes:
        body = self._received = self._take()
        text = body.decode("utf-8-sig", errors="surrogateescape")
        self._document = parse_object(text)
        if self._unwrapping is None or self._document is None:
            return body
        self._calls = self._format.unwrap_calls(
            self._document, self._unwrapping.schemas
        )
        restored = restore_echo(self._document, self._unwrapping.echo)
        if restored or any(call.unwrapped for call in self._calls):
            return dumps(self._document)
        return body

    def calls(self) -> list[CallReport]:
        return self._calls

    def received(self) -> bytes:
        return self._received

    def counted(self) -> list[Object]:
        return self.last_events()

    def last_events(self) -> list[Object]:
        return [] if self._document is None else [self._document]

    def is_silent(self) -> bool:
        has_call = self._format.has_call(self._document or {})
        return not has_call and not self.text_with_tags().strip()

    def text_with_tags(self) -> str:
        return self._format.text_in(self._document or {})

    def _take(self) -> bytes:
        body = bytes(self._body)
        self._body.clear()
        return body


class RecentEvents:
    """A stream's recent events, and those earlier ones that hold counters or an error.

    They are kept unread, since looking at each as it passes would cost far more.
    """

    def __init__(self) -> None:
        self._notable: list[bytes] = []
        self._older: list[bytes] = []
        self._newer = bytearray()
        self._all: list[bytes] | None = None
        self._last: list[Object] | None = None

    def add(self, block: bytes) -> None:
        if len(self._newer) > _RECENT_BYTES:
            dropped = self._notable + self._older
            self._notable = _with_usage(dropped) + _with_error(dropped)
            self._older = self._newer_events()
            self._newer.clear()
        self._newer += block
        self._all = self._last = None

    def events(self) -> list[bytes]:
        if self._all is None:
            self._all = self._notable + self._older + self._newer_events()
        return self._all

    def last_parsed(self) -> list[Object]:
        if self._last is None:
            last = [*_with_error(self.events()), *self.events()[-_LAST_EVENTS:]]
            self._last = list(filter(None, map(parsed, last)))
        return self._last

    def _newer_events(self) -> list[bytes]:
        return [each for each in events_in(bytes(self._newer)) if b"data:" in each]


def _with_usage(events: list[bytes]) -> list[bytes]:
    """The first and the last two, since some servers count in every event."""
    found = _matching(_USAGE, events)
    return found[:1] + found[1:][-2:]


def _with_error(events: list[bytes]) -> list[bytes]:
    return _matching(_ERROR, events)[-1:]


def _matching(pattern: re.Pattern[bytes], events: list[bytes]) -> list[bytes]:
    if not pattern.search(b"".join(events)):  # one search is faster than thousands
        return []
    return list(filter(pattern.search, events))
