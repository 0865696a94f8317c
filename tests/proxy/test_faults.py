import gzip
import itertools
import json
import os
import shutil
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from mitmproxy.net import encoding

from tests.support.client import forwarded, post, stream
from tests.support.processes import SCRIPT, free_port, mitmdump, wait_for
from tests.support.provider import Answer
from tests.support.wire import (
    ARGUMENTS,
    FIRST,
    LOADED,
    WRAPPED_REPLY,
    WRAPPER,
    delta,
    event,
    names,
    parsed_calls,
    pieces,
    received_calls,
    reply,
    request,
    user,
    wrap,
)

BEGUN = delta('{"name":"Cron","arguments":{"a":1}', WRAPPER, "c")


@pytest.fixture(scope="module")
def buggy(listening_provider, tmp_path_factory):
    script = Path(__file__).with_name("buggy_script.py")
    with mitmdump(
        tmp_path_factory.mktemp("confdir"), listening_provider.url, script=script
    ) as proxy:
        yield proxy
    assert "private words" not in proxy.log
    assert "Traceback" not in proxy.log


def assert_nothing_left(buggy, provider):
    provider.answer = lambda body: Answer([body])
    wait_for(lambda: post(buggy, b"", path="/open").text == "0")


def read_until_cut(proxy):
    received = b""
    with pytest.raises(httpx.RemoteProtocolError), stream(proxy, LOADED) as response:
        for chunk in response.iter_raw():
            received += chunk
    return received


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"{not json", "not JSON"),
        (b"\xff\xfe", "not JSON"),
        (b"[]", "not an object"),
        (b"[" * 100_000, "nested deeper"),
        ({**FIRST, "messages": "hi"}, "at messages"),
        (
            {**FIRST, "messages": [{"role": "user", "content": 7}]},
            "at messages.0.content",
        ),
        (
            {**FIRST, "tools": [{"function": {"name": None}}]},
            "at tools.0.function.name",
        ),
        ({**FIRST, "tools": [{"type": "function"}]}, "has no `function`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_forwarded_untouched_with_one_line(proxy, provider, body, cause):
    body, before = (
        body if isinstance(body, bytes) else json.dumps(body).encode(),
        len(proxy.log),
    )
    assert post(proxy, body).content == b"".join(WRAPPED_REPLY)
    assert provider.last_body == body
    [line] = wait_for(
        lambda: [
            line for line in proxy.log[before:].splitlines() if "stable-tools" in line
        ]
    )
    assert "forwarded untouched" in line
    assert cause in line


@pytest.mark.parametrize("status", [400, 401, 429, 500, 503])
def test_provider_errors_arrive_unchanged(proxy, provider, status):
    body = b'{"error": {"message": "no"}}'
    provider.answer = lambda _: Answer(
        [body], status, "application/json", {"retry-after": "7"}, "length"
    )
    response = post(proxy, LOADED)
    assert (
        response.status_code,
        response.content,
        response.headers["retry-after"],
    ) == (status, body, "7")


def test_an_error_event_arrives_unchanged(proxy, provider):
    error = b'data: {"error": {"message": "overloaded"}}\n\n'
    provider.answer = lambda _: Answer([BEGUN, error])
    body = post(proxy, LOADED).content
    assert body.endswith(error)
    assert received_calls(body) == [("c", "Cron", '{"a":1')]


def test_an_unreachable_provider_gives_502(start):
    assert (
        post(start(upstream=f"http://127.0.0.1:{free_port()}"), FIRST).status_code
        == 502
    )


@pytest.mark.parametrize("framing", ["chunked", "length", "close"])
@pytest.mark.parametrize("coding", ["identity", "gzip", "deflate", "br", "zstd"])
def test_compressed_and_otherwise_framed_streams(proxy, provider, coding, framing):
    body = encoding.encode(b"".join(WRAPPED_REPLY), coding)
    provider.answer = lambda _: Answer(
        pieces(body, 7), headers={"content-encoding": coding}, framing=framing
    )
    assert parsed_calls(post(proxy, LOADED).content) == [("call_1", "Cron", ARGUMENTS)]


def test_a_stream_of_several_compressed_frames(proxy, provider):
    provider.answer = lambda _: Answer(
        map(gzip.compress, WRAPPED_REPLY), headers={"content-encoding": "gzip"}
    )
    assert parsed_calls(post(proxy, LOADED).content) == [("call_1", "Cron", ARGUMENTS)]


@pytest.mark.parametrize("content_type", ["text/plain", "application/json"])
def test_a_stream_under_another_content_type(proxy, provider, content_type):
    provider.answer = lambda _: Answer(WRAPPED_REPLY, content_type=content_type)
    assert parsed_calls(post(proxy, LOADED).content) == [("call_1", "Cron", ARGUMENTS)]


def test_a_compressed_request_is_rewritten(proxy, provider):
    body = zlib.compress(json.dumps(FIRST).encode())
    assert WRAPPER in names(
        forwarded(proxy, provider, body, headers={"content-encoding": "deflate"})
    )
    assert "content-encoding" not in provider.last_headers


def test_a_provider_that_dies_mid_call(buggy, provider):
    def dying():
        yield BEGUN
        raise ConnectionError

    provider.answer = lambda _: Answer(dying())
    assert received_calls(read_until_cut(buggy)) == [("c", "Cron", '{"a":1')]
    assert_nothing_left(buggy, provider)


def test_a_client_that_leaves(buggy, provider):
    ticks = (time.sleep(0.02) or event({"content": "x"}) for _ in range(2000))
    provider.answer = lambda _: Answer(itertools.chain([BEGUN], ticks))
    with stream(buggy, LOADED) as response:
        next(response.iter_raw())
    assert_nothing_left(buggy, provider)


def test_a_bug_in_the_stream_callback_is_an_error_not_a_success(buggy, provider):
    provider.answer = lambda _: Answer(
        [BEGUN, event({"content": "BUG"}), delta("}"), *WRAPPED_REPLY[-2:]]
    )
    received = read_until_cut(buggy)
    assert b"internal error (KeyError" in received
    assert b"[DONE]" not in received
    assert_nothing_left(buggy, provider)


def test_a_bug_on_a_whole_reply_gives_502(buggy, provider):
    provider.answer = lambda _: Answer(
        [b'{"BUG":1}'], content_type="application/json", framing="length"
    )
    assert post(buggy, LOADED).status_code == 502


def test_a_bug_on_a_request_forwards_it_untouched(buggy, provider):
    assert forwarded(buggy, provider, request([user("BUG")])) == request([user("BUG")])
    assert buggy.logged("request forwarded untouched: internal error") == 1


def test_fifty_conversations_at_once_get_their_own_bytes(proxy, provider):
    def answer(body):
        text = wrap("Cron", {"own": json.loads(body)["messages"][0]["content"] * 20})
        return Answer(time.sleep(0.005) or each for each in reply(("c", WRAPPER, text)))

    provider.answer, words = answer, [f"<{number}>" for number in range(50)]
    with ThreadPoolExecutor(50) as pool:
        calls = list(
            pool.map(
                lambda word: parsed_calls(post(proxy, request([user(word)])).content),
                words,
            )
        )
    assert calls == [[("c", "Cron", {"own": word * 20})] for word in words]


def test_a_reply_outlives_a_reload_of_the_script(start, provider, tmp_path):
    script = Path(shutil.copy(SCRIPT, tmp_path))
    proxy = start(script=script)
    before = forwarded(proxy, provider, FIRST)

    def interrupted():
        yield from WRAPPED_REPLY[:12]
        os.utime(script, (time.time() + 5,) * 2)
        wait_for(lambda: proxy.log.count("Loading script") == 2)
        yield from WRAPPED_REPLY[12:]

    provider.answer = lambda _: Answer(interrupted())
    assert parsed_calls(post(proxy, LOADED).content) == [("call_1", "Cron", ARGUMENTS)]
    provider.answer = lambda _: Answer(WRAPPED_REPLY)
    assert forwarded(proxy, provider, LOADED)["tools"] == before["tools"]
    proxy.stop()
    assert proxy.log.count("totals:") == proxy.log.count("totals: 3 requests") == 1
