"""Providers on loopback. `answer` makes an Answer from the request's body."""

import contextlib
import http.server
import socket
import ssl
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events
from cryptography import x509
from mitmproxy import certs


@dataclass
class Answer:
    pieces: Iterable[bytes]  # a generator may raise ConnectionError, to die mid-reply
    status: int = 200
    content_type: str = "text/event-stream"
    headers: dict = field(default_factory=dict)
    framing: str = "chunked"  # or "length", or "close"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.last_body, self.server.last_headers, self.server.last_path = (
            body,
            self.headers,
            self.path,
        )
        answer = (
            self.server.answer(body)
            if self.command == "POST"
            else Answer([b"{}"], 404, "application/json")
        )
        pieces, headers = (
            answer.pieces,
            {"content-type": answer.content_type, **answer.headers},
        )
        if answer.framing == "length":
            pieces = list(pieces)
            headers["content-length"] = str(sum(map(len, pieces)))
        else:
            headers |= (
                {"transfer-encoding": "chunked"}
                if answer.framing == "chunked"
                else {"connection": "close"}
            )
        self.send_response(answer.status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        try:
            for piece in filter(None, pieces):
                self.wfile.write(
                    b"%x\r\n%b\r\n" % (len(piece), piece)
                    if answer.framing == "chunked"
                    else piece
                )
            self.wfile.write(b"0\r\n\r\n" if answer.framing == "chunked" else b"")
        except OSError:
            self.close_connection = True

    do_GET = do_POST

    def log_message(self, *args):
        pass


class Provider(http.server.ThreadingHTTPServer):
    request_queue_size, block_on_close = 128, False

    def __init__(self, answer=None, tls=None, port=0, handler=_Handler):
        super().__init__(("127.0.0.1", port), handler)
        self.answer, self.last_body = answer, None
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = (
            f"https://localhost:{self.server_port}"
            if tls
            else f"http://127.0.0.1:{self.server_port}"
        )
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *args):
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            raise


def http2_handler(connection: socket.socket, address, server):
    """A frame for each piece, even an empty one. A reply must fit the window."""
    peer, bodies = (
        h2.connection.H2Connection(h2.config.H2Configuration(client_side=False)),
        {},
    )
    peer.initiate_connection()
    while data := connection.recv(65536):
        for event in peer.receive_data(data):
            if isinstance(event, h2.events.DataReceived):
                bodies[event.stream_id] = bodies.get(event.stream_id, b"") + event.data
                peer.acknowledge_received_data(
                    event.flow_controlled_length, event.stream_id
                )
            elif isinstance(event, h2.events.StreamEnded):
                server.last_body = bodies.pop(event.stream_id)
                answer = server.answer(server.last_body)
                peer.send_headers(
                    event.stream_id,
                    [(":status", "200"), ("content-type", answer.content_type)],
                )
                for piece in answer.pieces:
                    peer.send_data(event.stream_id, piece)
                    connection.sendall(peer.data_to_send())
                peer.end_stream(event.stream_id)
        connection.sendall(peer.data_to_send())


def certificate(folder, hosts=("localhost",), protocol="http/1.1"):
    """A server's TLS context, and the path of the CA that signed it."""
    store = certs.CertStore.from_store(folder, "provider", 2048)
    leaf = store.get_cert(hosts[0], [x509.DNSName(host) for host in hosts])
    (folder / "leaf.pem").write_bytes(leaf.cert.to_pem())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "leaf.pem", folder / "provider-ca.pem")
    context.set_alpn_protocols([protocol])
    return context, folder / "provider-ca-cert.pem"
