"""One `serve` for many: its monitoring, its password, and its stop."""

import base64
import http.client
import signal
import socket
import threading

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import wire
from tests.support.client import KEY, post, stream
from tests.support.processes import free_port, wait_for
from tests.support.provider import Answer
from tests.support.user import printed_block
from tests.support.wire import (
    FIRST,
    LOADED,
    LONG_FIRST,
    LONG_LOADED,
    WRAPPED_REPLY,
    parsed_calls,
)


def get(port, path):
    return httpx.get(f"http://127.0.0.1:{port}{path}", trust_env=False, verify=False)


def samples_at(port):
    families = text_string_to_metric_families(get(port, "/metrics").text)
    return {
        " ".join(
            [each.name.removeprefix("stable_tools_"), *each.labels.values()]
        ): each.value
        for family in families
        for each in family.samples
        if each.name.startswith("stable_tools_")
    }


@pytest.fixture
def release(provider):
    """Replies stop after their first event, until this is set."""
    release = threading.Event()

    def held():
        yield WRAPPED_REPLY[0]
        release.wait(60)
        yield from WRAPPED_REPLY[1:]

    provider.answer = lambda _: Answer(held())
    yield release
    release.set()


def test_metrics_count_what_happened_under_fixed_labels(user, provider):
    port = free_port()
    with user.serve(provider.url, "--metrics-port", port) as proxy:
        post(proxy, {**LONG_FIRST, "model": "other"})
        assert (get(port, "/health").status_code, get(port, "/").status_code) == (
            200,
            404,
        )
        series = samples_at(port).keys()
        post(proxy, LONG_FIRST)
        post(proxy, LONG_LOADED)
        provider.answer = lambda _: Answer(wire.reply(counters=wire.usage(1000, 0)))
        post(proxy, {**LONG_LOADED, "model": "glm-5.3"})
        provider.answer = lambda _: Answer([b"{}"], 500, "application/json")
        post(proxy, LONG_FIRST, key="another")
        wait_for(lambda: samples_at(port)["requests_total failed"])
        samples = samples_at(port)
        assert KEY[-8:] not in get(port, "/metrics").text
    assert samples.keys() == series
    assert {name: value for name, value in samples.items() if value} == {
        "requests_total answered": 3,
        "requests_total failed": 1,
        "requests_total other_model": 1,
        "prompt_tokens_total hit": 1800,
        "prompt_tokens_total miss": 1200,
        "misses_total model": 1,
        "prevented_misses_total": 1,
    }


def test_a_metrics_port_in_use_stops_the_start(user, provider):
    serve = user.serve(provider.url, "--metrics-port", provider.server_port)
    assert serve.process.wait(60) == 1
    assert "cannot serve metrics on port" in serve.log


def test_at_sigterm_open_replies_finish_and_new_requests_are_refused(
    user, provider, release
):
    port = free_port()
    with (
        user.serve(provider.url, "--metrics-port", port) as proxy,
        httpx.Client(base_url=proxy.url, trust_env=False, verify=False) as kept,
    ):
        assert kept.get("/").status_code == 404
        with stream(proxy, LOADED) as reply:
            proxy.process.send_signal(signal.SIGTERM)
            proxy.logged("open replies have 120 s")
            assert get(port, "/health").status_code == 503
            assert kept.post("/upload", content=b"x").status_code == 503
            with pytest.raises(ConnectionRefusedError):
                socket.create_connection(("127.0.0.1", proxy.port))
            release.set()
            assert parsed_calls(reply.read())[0][1] == "Cron"
        assert proxy.process.wait(30) == 0
    assert "1 calls unwrapped" in proxy.log


def test_at_sigterm_a_tunnel_that_still_carries_bytes_stays(user, provider, release):
    with user.serve() as proxy:
        tunnel = http.client.HTTPConnection("127.0.0.1", proxy.port)
        tunnel.set_tunnel(*provider.server_address)
        tunnel.request("POST", "/", b"{}")
        reply = tunnel.getresponse()
        proxy.process.send_signal(signal.SIGTERM)
        proxy.logged("stopping: ")
        release.set()
        assert reply.read() == b"".join(WRAPPED_REPLY)
        tunnel.close()
        assert proxy.process.wait(30) == 0


@pytest.mark.parametrize(("seconds", "signals"), [(1, 1), (600, 2)])
def test_the_wait_has_an_end(user, provider, release, seconds, signals):
    with user.serve(provider.url, "--drain", seconds) as proxy, stream(proxy, FIRST):
        for _ in range(signals):
            proxy.process.send_signal(signal.SIGTERM)
            proxy.logged("stopping: ")
        assert proxy.process.wait(30) == 0
    assert "the proxy stopped" in proxy.log


def test_the_printed_settings_name_our_address_and_the_passwords_header(user, provider):
    user.write(".mitmproxy/config.yaml", "proxyauth: team:sesame")
    serve = user.serve(provider.url, "--listen-host", "127.0.0.2")
    try:
        block = printed_block(serve)
        serve.logged("listening")
        serve.url = block["ANTHROPIC_BASE_URL"]
        assert serve.url == f"http://127.0.0.2:{serve.port}"
        credentials = base64.b64encode(b"team:sesame").decode()
        header = block["ANTHROPIC_CUSTOM_HEADERS"].replace("CREDENTIALS", credentials)
        assert post(serve, FIRST).status_code == 407
        assert post(serve, FIRST, headers=[header.split(": ")]).status_code == 200
    finally:
        serve.stop()
    assert ("sesame" in serve.log, credentials in serve.log) == (False, False)
