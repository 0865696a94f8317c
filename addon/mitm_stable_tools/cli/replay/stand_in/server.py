"""The stand-in's HTTP side."""

import socketserver
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any

from ....core.jsontext import Object, dumps
from ....core.limits import REQUEST_BYTES, Unsupported, over
from ....core.wires import wires_at
from ....proxy.compression import Inflater
from ...console import Refusal

HOST = "127.0.0.1"
_POLL_SECONDS = 0.02

# From a request's body and path to the events of a stream, or to one document.
type Answerer = Callable[[bytes, str], list[bytes]]


@contextmanager
def serving(
    port: int, answer: Answerer, refused: Callable[[str], None]
) -> Iterator[None]:
    """`answer` may raise Unsupported. `refused` is told of each request turned away."""
    try:
        server = _Server(port, answer, refused)
    except OSError as error:
        raise Refusal(
            f"the stand-in provider cannot listen on {HOST}:{port}: {error.strerror}. "
            "--provider-port is a free port, which the translator has as its upstream"
        ) from None
    with server:
        threading.Thread(target=server.serve_forever, args=[_POLL_SECONDS]).start()
        try:
            yield
        finally:
            server.shutdown()


class _Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = sys.platform != "win32"  # there it would share a busy port
    daemon_threads = True

    def __init__(
        self, port: int, answer: Answerer, refused: Callable[[str], None]
    ) -> None:
        super().__init__((HOST, port), _Handler)
        self.answer = answer
        self.refused = refused

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def do_GET(self) -> None:
        """Translators ask for the models, or whether their upstream is alive."""
        self._send(HTTPStatus.OK, [dumps({"object": "list", "data": []})])

    def do_POST(self) -> None:
        path = self.path.partition("?")[0]
        try:
            body = self._body()
            if path.endswith("/count_tokens"):
                self._send(HTTPStatus.OK, [dumps({"input_tokens": len(body) // 4})])
            elif wires_at(path):
                self._send(HTTPStatus.OK, self.server.answer(body, path))
            else:
                reason = f"{path} is not Chat Completions, Messages or Responses"
                self._refuse(HTTPStatus.NOT_FOUND, reason)
        except Unsupported as refusal:
            self._refuse(HTTPStatus.BAD_REQUEST, str(refusal))

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _body(self) -> bytes:
        body = bytearray()
        for size in self._sizes():
            if not 0 <= size <= REQUEST_BYTES - len(body):
                raise over("the request", REQUEST_BYTES)
            body += self.rfile.read(size)
        encoding = self.headers.get("content-encoding", "")
        return Inflater(encoding, REQUEST_BYTES).feed(bytes(body))

    def _sizes(self) -> Iterator[int]:
        """Of each piece of the body, as the one before it has been read."""
        try:
            if "chunked" not in self.headers.get("transfer-encoding", "").lower():
                yield int(self.headers.get("content-length", 0))
                return
            while size := int(self.rfile.readline().partition(b";")[0], 16):
                yield size
                self.rfile.readline()
            self.rfile.readline()
        except ValueError:
            raise Unsupported("the body's length is no number") from None

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self.server.refused(reason)
        error: Object = {"type": "invalid_request_error", "message": reason}
        self._send(status, [dumps({"type": "error", "error": error})])

    def _send(self, status: HTTPStatus, pieces: list[bytes]) -> None:
        kind = "text/event-stream" if len(pieces) > 1 else "application/json"
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(sum(map(len, pieces))))
        # Else a translator would keep a connection to a stand-in that has ended.
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.writelines(pieces)
