"""The way in to this package: one reply, from its first byte to what it told us."""

from collections.abc import Collection

from .failure import ReplyFailure, find_failure
from .format import ReplyEnding, ReplyFormat, Unwrapping
from .readers import StreamedReply, WholeReply
from .report import CallReport, Usage
from .wrapper_check import WrapperCheck, holds_markup, judge_calls

_PADDING = b" \t\r\n\xef\xbb\xbf"  # DeepSeek sends blank lines while it works
_LONGEST_NAME = 64
_START_BYTES = 2000


def is_document(body: bytes) -> bool:
    """Gateways mislabel streams and whole replies, so the first character decides."""
    return body.lstrip(_PADDING).startswith(b"{")


class Reply:
    """Takes the provider's bytes, and gives the client's.

    Call `feed` with each chunk and then `end`; the other methods report on what has
    been read. With no `unwrapping`, the client gets the provider's very bytes.
    """

    def __init__(self, format: ReplyFormat, unwrapping: Unwrapping | None) -> None:
        self.format = format
        self.unwrapping = unwrapping
        self._reader: StreamedReply | WholeReply = WholeReply(format, unwrapping)
        self._start = b""

    def feed(self, data: bytes) -> bytes:
        """Raises Unsupported past a limit, if the client has half an altered call."""
        if not self._start:
            self._start = data.lstrip(_PADDING)[:_START_BYTES]
            if not self._start:
                return data
            if not is_document(data):
                self._reader = StreamedReply(self.format, self.unwrapping)
        elif len(self._start) < _START_BYTES:
            self._start += data[:_START_BYTES]
        return self._reader.feed(data)

    def end(self) -> bytes:
        return self._reader.end()

    def read(self, body: bytes) -> bytes:
        return self.feed(body) + self.end()

    @property
    def problem(self) -> str:
        """Why the rest of the reply went on untouched."""
        return self._reader.problem

    def calls(self) -> list[CallReport]:
        return self._reader.calls()

    def received(self) -> bytes:
        """The provider's own bytes. Of a long stream, only the last MiB or two."""
        return self._reader.received()

    def counters(self) -> tuple[Usage | None, str]:
        """The usage, and the upstream that the reply names."""
        counted = self._reader.counted()
        usage = self.format.usage(counted)
        if usage and not usage.prompt:  # a translator that has no counters sends zeros
            usage = None
        return usage, self.format.upstream(counted)[:_LONGEST_NAME]

    def ending(self) -> ReplyEnding | None:
        """None if the reply does not say that it has ended."""
        return self.format.ending(self._reader.last_events())

    def failure(self) -> str:
        """Why the reply is no answer, in words that are safe to log. Else empty."""
        return self._failure().reason

    def provider_words(self) -> str:
        """What the provider said of a failure. It may quote the conversation."""
        return self._failure().provider_words[:_START_BYTES]

    def is_refusal(self) -> bool:
        """Whether it is an error that the request itself may have caused."""
        failure = self._failure()
        return failure.may_be_refusal and not self.counters()[0]

    def check_wrapper(self, loaded: Collection[str]) -> WrapperCheck:
        """How the wrapper fared. `loaded` names the tools that are behind it."""
        if self.unwrapping is None or self.problem or self.failure():
            return WrapperCheck()
        ending = self.ending()
        if not (ending and ending.complete):
            return WrapperCheck()
        calls = self.calls()
        check = judge_calls(calls, loaded, self.unwrapping.schemas)
        if check.succeeded or check.failure or not loaded:
            return check
        if not calls and self._reader.is_silent():
            return WrapperCheck(failure="a reply had no text and no call")
        if holds_markup(self._reader.text_with_tags(), loaded):
            return WrapperCheck(failure="a call was left in the reply's text")
        return WrapperCheck()

    def _failure(self) -> ReplyFailure:
        if self.problem:  # we stopped reading, so we cannot tell how it ended
            return ReplyFailure()
        start = self._start.decode(errors="replace")
        return find_failure(self.format, self._reader.last_events(), start)
