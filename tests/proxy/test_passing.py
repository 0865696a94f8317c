"""What is not ours streams both ways, in level memory."""

import http.client
import http.server
import json
import threading
from contextlib import closing

import pytest
from mitmproxy import io

from tests.support.client import post, stream
from tests.support.provider import Answer, Provider
from tests.support.wire import FIRST

MIB = 1 << 20


class Counting(http.server.BaseHTTPRequestHandler):
    """Says when an upload has begun, and answers with as many bytes."""

    protocol_version = "HTTP/1.1"

    def do_PUT(self):
        size = int(self.headers["content-length"])
        self.rfile.read(1)
        self.server.has_begun.set()
        self.rfile.read(size - 1)
        self.send_response(200)
        self.send_header("content-length", size)
        self.end_headers()
        self.wfile.write(b"o" * size)

    def log_message(self, *args):
        pass


@pytest.mark.parametrize(
    ("path", "body"),
    [("/api/pull", b"{}"), ("/v1/chat/completions", {**FIRST, "model": "other"})],
)
def test_a_reply_that_is_no_event_stream_is_not_held(proxy, provider, path, body):
    has_first_line = threading.Event()

    def lines():
        yield b"first\n"
        yield b"second\n" if has_first_line.wait(10) else b"held back\n"

    provider.answer = lambda _: Answer(lines(), content_type="application/x-ndjson")
    with stream(proxy, body, path) as reply:
        got = [(line, has_first_line.set())[0] for line in reply.iter_lines()]
    assert got == ["first", "second"]


def test_large_bodies_pass_in_level_memory_and_small_ones_are_recorded(start, tmp_path):
    with Provider(handler=Counting) as server:
        proxy = start("-w", tmp_path / "a.mitm", upstream=server.url)
        before = proxy.megabytes("VmHWM")
        for size in (5, 64 * MIB):
            server.has_begun = threading.Event()
            with closing(http.client.HTTPConnection("127.0.0.1", proxy.port)) as client:
                client.request("PUT", "/blob", b"i", {"content-length": size})
                assert server.has_begun.wait(10)
                client.send(b"i" * (size - 1))
                assert client.getresponse().read() == b"o" * size
        assert proxy.megabytes("VmHWM") - before < 40
    proxy.stop()
    flows = io.read_flows_from_paths([tmp_path / "a.mitm"])
    bodies = [(each.request.raw_content, each.response.raw_content) for each in flows]
    assert bodies == [(b"iiiii", b"ooooo"), (None, None)]


def test_another_script_still_gets_whole_bodies(start, provider, tmp_path):
    script = tmp_path / "shout.py"
    script.write_text(
        "def request(flow): flow.request.text = flow.request.text.upper()"
    )
    post(start("-s", script), {"a": "b"}, "/other")
    assert json.loads(provider.last_body) == {"A": "B"}
