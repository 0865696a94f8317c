"""Each stated limit, at its real size, in a mitmdump with capped memory and time."""

import gzip
import json
import resource

import httpx
import pytest
from mitmproxy.net import encoding

from mitm_stable_tools.core.limits import (
    EVENT_BYTES,
    HELD_CHARACTERS,
    INFLATED_READ_BYTES,
    MIB,
    REQUEST_BYTES,
)
from tests.support.client import forwarded, post
from tests.support.processes import mitmdump
from tests.support.provider import Answer
from tests.support.rewriting import assert_extends
from tests.support.wire import (
    BASE,
    DONE,
    FIRST,
    WRAPPER,
    event,
    received_calls,
    reply,
    request,
    said,
    search,
    tool,
    user,
)


@pytest.fixture(scope="module")
def proxy(listening_provider, tmp_path_factory):
    def caps():
        resource.setrlimit(resource.RLIMIT_DATA, (1024 * MIB, 1024 * MIB))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    with mitmdump(
        tmp_path_factory.mktemp("confdir"), listening_provider.url, preexec_fn=caps
    ) as proxy:
        yield proxy
    assert "internal error" not in proxy.log


def test_a_million_tokens_with_images_are_rewritten(proxy, provider):
    image = {
        "type": "image_url",
        "image_url": {"url": "data:image/png;base64," + "A" * MIB},
    }
    history = [
        message for _ in range(1000) for message in (user("word " * 1000), said())
    ] + [user([image] * 30)]
    before = forwarded(proxy, provider, request(history))
    assert_extends(
        before,
        forwarded(
            proxy,
            provider,
            request([*history, *search("s", "x")], [*BASE, tool("Cron")]),
        ),
    )


@pytest.mark.parametrize(
    ("coding", "cause"),
    [
        ("identity", "the request is over"),
        ("gzip", "decompressed body is over the limit of 64"),
    ],
)
def test_request_size(proxy, provider, coding, cause):
    body = encoding.encode(
        json.dumps(request([user("x" * REQUEST_BYTES)])).encode(), coding
    )
    post(proxy, body, headers={"content-encoding": coding})
    assert provider.last_body == body
    assert proxy.logged(cause) == 1


def test_event_size(proxy, provider):
    events = [event({"content": "x" * (EVENT_BYTES + MIB)}), DONE]
    provider.answer = lambda _: Answer(events)
    assert post(proxy, FIRST).content == b"".join(events)
    assert proxy.logged("passed on untouched: an event is over") == 1


@pytest.mark.parametrize("framing", ["length", "chunked"])
def test_whole_reply_size(proxy, provider, framing):
    body = b'{"a":"%b"}' % (b"x" * (EVENT_BYTES + MIB))
    provider.answer = lambda _: Answer(
        [body], content_type="application/json", framing=framing
    )
    assert post(proxy, {**FIRST, "model": f"glm-{framing}"}).content == body
    assert "the reply is over" in proxy.line_with(f"glm-{framing}")


def test_held_call_size(proxy, provider):
    text = json.dumps(
        {"arguments": {"a": "x" * (HELD_CHARACTERS + 2 * MIB)}, "name": "Cron"}
    )
    provider.answer = lambda _: Answer(reply(("c", WRAPPER, text), size=MIB))
    assert received_calls(post(proxy, FIRST).content) == [("c", WRAPPER, text)]
    assert proxy.logged("calls is over the limit") == 1


@pytest.mark.parametrize("coding", ["br", "zstd"])
def test_a_compression_bomb_fails_the_reply(proxy, provider, coding):
    bomb = encoding.encode(b"\n" * (4 * INFLATED_READ_BYTES), coding)
    provider.answer = lambda _: Answer([bomb], headers={"content-encoding": coding})
    with pytest.raises(httpx.RemoteProtocolError):
        post(proxy, {**FIRST, "model": f"glm-{coding}"})
    line = proxy.line_with(f"glm-{coding}")
    assert "decompressed body is over the limit of 32" in line


def test_an_unknown_encoding_passes_untouched(proxy, provider):
    provider.answer = lambda _: Answer(
        [gzip.compress(DONE, mtime=0)], headers={"content-encoding": "odd"}
    )
    assert post(proxy, FIRST).content == gzip.compress(DONE, mtime=0)
    assert proxy.logged("encoding odd is unknown") == 1
