"""One tool call of a streamed reply: what has arrived, and what of it the client may have.

Invariants: what is sent early is always a prefix of the final arguments, and never a complete object, for a wrapper
call; only `finish`, with the whole text parsed, sends the closing brace.
"""

import re
from typing import Literal

from ..jsontext import EXACT, Object, parse_object
from ..plan import WRAPPER, Parameters
from .repair import Reading, unwrap
from .scanner import Scanner

_OPENING = re.compile(
    r"""[ \t\r\n]*\{~"name"~:~("(?:[^"\\\x00-\x1f]|\\["\\/]|\\u[0-9a-fA-F]{4})+")~,~"arguments"~:~(?=\{~")""".replace(
        "~", r"[ \t\r\n]*"
    )
)
_OPENING_LENGTH = 1024


class Call:
    def __init__(self) -> None:
        self.ids: list[str] = []  # some providers make up a new one for each fragment
        self.name = ""
        self.extra: Object = {}  # fields that we don't know, not yet sent
        self.provider_index: int | None = None
        self.index: int | None = None  # the client's, once it has heard of the call
        self.fragments: list[str] = []
        self.sent_name = ""
        self.sent: list[str] = []
        # Text that comes late goes on: it completes a verbatim call, and rightly makes an unwrapped one invalid.
        # A spoiled call gets nothing more, since that could complete it.
        self.state: Literal["open", "verbatim", "unwrapped", "spoiled"] = "open"
        self.trusted = True
        self._taken = 0  # fragments dealt with
        self._head = ""
        self._whole = Scanner()
        self._inner: Scanner | None = None
        self._growing = True

    @property
    def closed(self) -> bool:
        return self._whole.closed

    @property
    def undecided(self) -> bool:
        """The name may yet turn out to be the wrapper's."""
        return WRAPPER.startswith(self.name) and self.name != WRAPPER and not (self.name and self.fragments)

    @property
    def maybe_cumulative(self) -> bool:
        return self._growing and len(self.fragments) > 1

    @property
    def unwrapping(self) -> bool:
        return self._inner is not None

    def add(self, fragment: str) -> None:
        if fragment:
            self._growing = self._growing and (not self.fragments or fragment.startswith(self.fragments[-1]))
            self.fragments.append(fragment)
            self._whole.feed(fragment)

    def passed(self) -> None:
        """The provider's own events went to the client."""
        self.state, self.sent_name = "verbatim", self.name
        self.sent.append(self._take())

    def advance(self) -> str:
        """The arguments' text that can go now. Sets `sent_name` when the call can be begun."""
        if self.state != "open":
            late = self._take()
            return late if self.state == "verbatim" or (self.state == "unwrapped" and late.strip()) else ""
        if not (self.ids and self.name and self.fragments) or self.maybe_cumulative:
            return ""
        if self.name != WRAPPER:
            self.sent_name = self.name
            return self._take()
        if self._inner is None and len(self._head) > _OPENING_LENGTH:
            return ""
        text = self._take()
        if self._inner is None:
            self._head += text
            opening = _OPENING.match(self._head, 0, _OPENING_LENGTH)
            if not opening or (name := EXACT.decode(opening[1])) == WRAPPER or not name.strip():
                return ""
            self.sent_name, self._inner, text = name, Scanner(), self._head[opening.end() :]
        return text[: self._inner.feed(text)]

    def finish(self, parameters: Parameters, complete: bool) -> str:
        """The rest of the arguments. `complete` says that the provider did not cut the reply short."""
        if self.state != "open":
            return self.advance()
        cumulative = complete and self.maybe_cumulative
        if self.unwrapping and not self.closed and not cumulative:
            return ""  # stays open: some providers send more after a finish reason
        text = "".join(self.fragments)
        if cumulative and parse_object(text) is None and parse_object(self.fragments[-1]) is not None:
            text = self.fragments[-1]
        reading = unwrap(text, parameters) if self.name == WRAPPER and self.trusted else None
        sent = "".join(self.sent)
        self._take()
        if self.unwrapping and not (reading and reading.name == self.sent_name and reading.arguments.startswith(sent)):
            self.state = "spoiled"
            return ""
        self.state = "unwrapped" if reading else "verbatim"
        self.sent_name, arguments = reading or Reading(self.name, text)
        return arguments[len(sent) :]

    def _take(self) -> str:
        text = "".join(self.fragments[self._taken :])
        self._taken = len(self.fragments)
        return text
