"""Carries one reply from the provider to the client.

Invariants: the stream callback never raises (mitmproxy would drop the chunk and go on) and never returns an empty
chunk (it would end an HTTP/1.1 body); after a failure the client gets an error and an unfinished body.
"""

import sys

from mitmproxy import http
from mitmproxy.proxy.layers.http._events import ResponseData

from ..core.jsontext import dumps
from ..core.limits import EVENT_BYTES, INFLATED_READ_BYTES, RECORDED_REPLY_BYTES, Unsupported, over
from ..core.plan import Parameters
from ..core.reply.either import Reply
from .compression import Inflater, inflated
from .log import describe_bug


class Relay:
    """Unwraps if given `parameters`. Otherwise passes the bytes on, and if `watch` is set reads the usage from them."""

    def __init__(
        self, flow: http.HTTPFlow, response: http.Response, parameters: Parameters | None, *, watch: bool, keep: bool
    ) -> None:
        self._flow, self._response, self._keep = flow, response, keep
        self._parameters = parameters if response.status_code == 200 else None
        self._problem, self._failed = "", False
        self._received, self._sent = bytearray(), bytearray()
        self.reply: Reply | None = None
        events = "event-stream" in response.headers.get("content-type", "").lower()
        encoding = response.headers.get("content-encoding", "")
        if watch:
            try:
                self._inflater = Inflater(encoding, INFLATED_READ_BYTES)
                self.reply = Reply(self._parameters)
            except Unsupported as refusal:
                self._problem, self._parameters = f"reply passed on untouched: {refusal}", None
        # JSON of a known length, or compressed, is left for mitmproxy to collect: unchanged, it keeps its very bytes.
        self._streaming = response.raw_content is None and bool(
            events or response.stream or not (encoding or "content-length" in response.headers)
        )
        length = response.headers.get("content-length", "")
        if not events and length.isdecimal() and int(length) > EVENT_BYTES and watch:
            self._problem = f"reply passed on untouched: {over('the reply', EVENT_BYTES)}"
            self._streaming, self.reply, self._parameters = response.raw_content is None, None, None
        if self._streaming and (watch or keep or not response.stream):
            response.stream = self._stream if watch or keep else True
            if self._parameters is not None:
                self._reframe()

    @property
    def problem(self) -> str:
        stepped_aside = self.reply and self.reply.problem
        return self._problem or (f"the rest of the reply passed on untouched: {stepped_aside}" if stepped_aside else "")

    def finish(self) -> bytes | None:
        """Called when the reply has ended, however it did. Returns the provider's form, if it differs."""
        response = self._response
        response.stream = False
        if self._streaming:
            if self._keep:
                response.raw_content = bytes(self._sent)
            return bytes(self._received) if self._parameters is not None and self._received != self._sent else None
        if self.reply is None or not response.raw_content:
            return None
        try:
            body = inflated(response, EVENT_BYTES)
        except Unsupported as refusal:
            self._problem = f"reply passed on untouched: {refusal}"
            return None
        try:
            out = self.reply.feed(body) + self.reply.end()
        except Exception as error:
            if failure := self._fail(error):
                self._flow.response = http.Response.make(502, failure, {"content-type": "application/json"})
            return body if failure else None
        if out == body:
            return None
        response.content = out
        return body

    def _reframe(self) -> None:
        headers = self._response.headers
        headers.pop("content-encoding", None)
        headers.pop("content-length", None)
        if self._flow.request.is_http11:
            headers["transfer-encoding"] = "chunked"

    def _stream(self, chunk: bytes) -> list[bytes]:
        # An empty HTTP/2 frame looks just like the end. Only the event that mitmproxy is handling tells them apart.
        if self._failed or (not chunk and isinstance(sys._getframe(1).f_locals.get("event"), ResponseData)):
            return []
        out = chunk
        if self.reply:
            try:
                data = self._inflater.feed(chunk)
                if self._keep and self._parameters is not None:
                    self._store(self._received, data)
                unwrapped = self.reply.feed(data) if chunk else self.reply.end()
                out = chunk if self._parameters is None else unwrapped
            except Exception as error:
                if failure := self._fail(error):
                    out = b"\n\ndata: %b\n\n" % failure
                    if self._flow.killable:
                        self._flow.kill()  # withholds the body's proper end
        if self._keep:
            self._store(self._sent, out)
        return [out] if out else []

    def _fail(self, error: Exception) -> bytes | None:
        """The error for the client, unless we were only watching."""
        cause = str(error) if isinstance(error, Unsupported) else describe_bug(error)
        self.reply, self._failed = None, self._parameters is not None
        self._problem = f"reply {'aborted' if self._failed else 'passed on untouched'}: {cause}"
        return (
            dumps({"error": {"message": f"stable-tools: {self._problem}", "type": "proxy_error"}})
            if self._failed
            else None
        )

    def _store(self, body: bytearray, data: bytes) -> None:
        if len(body) < RECORDED_REPLY_BYTES:
            body += data
        elif not self._problem:
            self._problem = f"recorded in part: {over('the reply', RECORDED_REPLY_BYTES)}"
