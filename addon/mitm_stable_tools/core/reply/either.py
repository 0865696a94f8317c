"""Tells a stream from a whole reply by its first character, since gateways mislabel the content type."""

from ..plan import Parameters
from ..usage import Usage
from .report import CallReport
from .stream import StreamedReply
from .whole import WholeReply

_PADDING = b" \t\r\n\xef\xbb\xbf"  # DeepSeek sends blank lines while it works


def is_document(body: bytes) -> bool:
    return body.lstrip(_PADDING).startswith(b"{")


class Reply:
    """With `parameters`, unwraps the wrapper's calls. With None, only reads the usage."""

    def __init__(self, parameters: Parameters | None) -> None:
        self._parameters = parameters
        self._reader: StreamedReply | WholeReply | None = None

    @classmethod
    def read(cls, body: bytes, parameters: Parameters) -> "Reply":
        reply = cls(parameters)
        reply.feed(body)
        reply.end()
        return reply

    def feed(self, data: bytes) -> bytes:
        """Raises Unsupported past a limit, if the client already has part of an unwrapped call."""
        if self._reader is None:
            if not data.lstrip(_PADDING):
                return data
            self._reader = (WholeReply if is_document(data) else StreamedReply)(self._parameters)
        return self._reader.feed(data)

    def end(self) -> bytes:
        return self._reader.end() if self._reader else b""

    def calls(self) -> list[CallReport]:
        return self._reader.calls() if self._reader else []

    def usage(self) -> Usage | None:
        return self._reader.usage() if self._reader else None

    @property
    def problem(self) -> str:
        """Why the rest of the reply went on untouched."""
        return self._reader.problem if self._reader else ""
