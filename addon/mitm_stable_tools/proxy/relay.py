"""Carries one reply from the provider to the client.

Invariants: the stream callback never raises, since mitmproxy would drop the chunk and
go on; it never returns an empty chunk, which would end an HTTP/1.1 body; after a
failure the client gets an error and an unfinished body.

    UNWRAPPING -- a limit, a bug --> FAILED
    WATCHING ---- a limit, a bug --> PASSING
"""

from enum import Enum, auto

from mitmproxy import http

from ..core.jsontext import dumps
from ..core.limits import (
    EVENT_BYTES,
    INFLATED_READ_BYTES,
    RECORDED_REPLY_BYTES,
    Unsupported,
    over,
)
from ..core.session import BareExchange
from .compression import Inflater, inflated
from .log import describe_bug
from .passing import bodies_are_needed, is_for_a_model


class State(Enum):
    UNWRAPPING = auto()
    WATCHING = auto()  # the bytes pass, and their counters are read
    PASSING = auto()
    FAILED = auto()


class Relay:
    def __init__(
        self,
        flow: http.HTTPFlow,
        response: http.Response,
        exchange: BareExchange | None,  # None for traffic that is not ours
        keep: bool,  # the bodies, for a recording or mitmweb
    ) -> None:
        self._flow = flow
        self._response = response
        self._exchange = exchange
        self._keep = keep
        self._problem = ""
        self._received = bytearray()
        self._sent = bytearray()
        self._state = self._first_state()
        self._streaming = self._should_stream()
        if not self._streaming:
            return
        if self._state is State.PASSING and not keep:
            response.stream = True
            return
        response.stream = self._stream
        if self._state is State.UNWRAPPING:
            self._reframe()

    @property
    def problem(self) -> str:
        rest_unread = self._exchange and self._exchange.reply.problem
        if rest_unread and not self._problem:
            return f"the rest of the reply passed on untouched: {rest_unread}"
        return self._problem

    def finish(self) -> bytes | None:
        """At the reply's end, however it came. Gives the provider's form, if other."""
        if not self._streaming:
            return self._read_collected()
        self._response.stream = False
        if self._keep:
            self._response.raw_content = bytes(self._sent)
        if self._received and self._received != self._sent:
            return bytes(self._received)
        return None

    def _first_state(self) -> State:
        if self._exchange is None:
            return State.PASSING
        headers = self._response.headers
        try:
            encoding = headers.get("content-encoding", "")
            self._inflater = Inflater(encoding, INFLATED_READ_BYTES)
            length = headers.get("content-length", "")
            if length.isdecimal() and int(length) > EVENT_BYTES and not self._is_events:
                raise over("the reply", EVENT_BYTES)
        except Unsupported as refusal:
            self._problem = f"reply passed on untouched: {refusal}"
            return State.PASSING
        if self._exchange.reply.unwrapping and self._response.status_code == 200:
            return State.UNWRAPPING
        return State.WATCHING

    @property
    def _is_events(self) -> bool:
        return "event-stream" in self._response.headers.get("content-type", "").lower()

    def _should_stream(self) -> bool:
        response = self._response
        if response.raw_content is not None:  # an addon answered, as -S does
            return False
        if self._exchange is None:
            if callable(response.stream):  # another addon streams it
                return False
            if self._is_events:
                return True
            return is_for_a_model(self._flow.request) and not bodies_are_needed()
        if self._is_events or response.stream or self._state is State.PASSING:
            return True
        # A document of a known length, or compressed, is left for mitmproxy to collect.
        # Unchanged, it then keeps its very bytes.
        return not {"content-length", "content-encoding"} & set(
            map(str.lower, response.headers)
        )

    def _reframe(self) -> None:
        headers = self._response.headers
        headers.pop("content-encoding", None)
        headers.pop("content-length", None)
        if self._flow.request.is_http11:
            headers["transfer-encoding"] = "chunked"

    def _stream(self, chunk: bytes) -> list[bytes]:
        """An empty chunk is the end."""
        state = self._state
        if state is State.FAILED:
            return []
        out = chunk
        if self._exchange and state is not State.PASSING:
            try:
                data = self._inflater.feed(chunk) if self._inflater.active else chunk
                read = self._exchange.feed(data) if chunk else self._exchange.flush()
                if state is State.UNWRAPPING:
                    out = read
                    if self._keep:
                        self._store(self._received, data)
            except Exception as error:
                out = self._failure_event(self._exchange, error) or chunk
        if self._keep:
            self._store(self._sent, out)
        return [out] if out else []

    def _failure_event(self, exchange: BareExchange, error: Exception) -> bytes:
        message = self._fail(error)
        if not message:
            return b""
        if self._flow.killable:
            self._flow.kill()  # withholds the body's proper end
        return b"\n\n" + exchange.reply.format.error_event(message)

    def _read_collected(self) -> bytes | None:
        response = self._response
        if (
            not self._exchange
            or self._state is State.PASSING
            or not response.raw_content
        ):
            return None
        try:
            body = inflated(response, EVENT_BYTES)
        except Unsupported as refusal:
            self._problem = f"reply passed on untouched: {refusal}"
            return None
        try:
            out = self._exchange.feed(body) + self._exchange.flush()
        except Exception as error:
            if message := self._fail(error):
                failure = dumps(self._exchange.reply.format.error(message))
                headers = {"content-type": "application/json"}
                self._flow.response = http.Response.make(502, failure, headers)
                return body
            return None
        if self._state is State.WATCHING or out == body:
            return None
        response.content = out
        return body

    def _fail(self, error: Exception) -> str:
        """The message for the client. None is needed if we were only watching."""
        cause = error if isinstance(error, Unsupported) else describe_bug(error)
        if self._state is State.WATCHING:
            self._state = State.PASSING
            self._problem = f"reply passed on untouched: {cause}"
            return ""
        self._state = State.FAILED
        self._problem = f"reply aborted: {cause}"
        return f"stable-tools: {self._problem}"

    def _store(self, body: bytearray, data: bytes) -> None:
        if len(body) < RECORDED_REPLY_BYTES:
            body += data
        elif not self._problem:
            self._problem = (
                f"recorded in part: {over('the reply', RECORDED_REPLY_BYTES)}"
            )
