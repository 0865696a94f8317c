"""Real mitmweb, through the routes that its page uses."""

import io
import json

import httpx
import pytest
from mitmproxy.io import FlowReader

from tests.support import dialects
from tests.support.client import KEY, forwarded, post, stream
from tests.support.processes import BIN, free_port, mitmdump, wait_for
from tests.support.provider import Answer
from tests.support.wire import FIRST, LOADED, WRAPPER, reply, request, usage, user


@pytest.fixture(scope="module")
def web(listening_provider, tmp_path_factory):
    port = free_port()
    options = [
        "web_open_browser=false",
        f"web_port={port}",
        "web_password=test",
        "stable_tools_web_megabytes=1",
    ]
    arguments = [f"--set={option}" for option in options]
    confdir = tmp_path_factory.mktemp("confdir")
    with (
        mitmdump(
            confdir, listening_provider.url, *arguments, program=BIN / "mitmweb"
        ) as proxy,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"authorization": "Bearer test", "x-xsrftoken": "00ff"},
            cookies={"_mitmproxy_xsrf": "00ff"},
            trust_env=False,
        ) as client,
    ):
        proxy.logged("Web server listening")
        client.proxy = proxy
        yield client


def latest(web):
    return web.get("/flows").json()[-1]


def view(web, side):
    return web.get(f"/flows/{latest(web)['id']}/{side}/content/auto.json").json()[
        "text"
    ]


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_the_view_shows_what_was_done(web, provider, dialect):
    call = (
        "c",
        WRAPPER,
        json.dumps({"name": "Cron", "arguments": {"title": "x" * 300}}),
    )
    provider.answer = lambda _: Answer(dialect.reply(call))
    for body in (FIRST, LOADED):
        post(web.proxy, dialect.request(body, ["Cron"]), dialect.path)
    shown = view(web, "request")
    for expected in (
        "Announced  Cron",
        "900 of 1,000",
        "+ Tool loaded: Cron",
        f"from the provider  {WRAPPER}",
        "to the client      Cron",
    ):
        assert expected in shown
    assert max(map(len, shown.splitlines())) <= 72


ERROR = b'{"error": {"message": "Insufficient Balance"}}'


@pytest.mark.parametrize(
    "answer",
    [
        Answer([ERROR], 402, "application/json", framing="length"),
        Answer([b"data: %b\n\n" % ERROR]),
    ],
)
def test_a_providers_error_is_shown(web, provider, answer):
    provider.answer = lambda _: answer
    post(web.proxy, FIRST)
    assert "Insufficient Balance" in view(web, "response")
    assert latest(web)["marked"] == "⚠"


@pytest.mark.parametrize(
    ("events", "mark"),
    [
        (reply(counters=usage(9000, 9000)), "✅"),
        (reply(counters=usage(9000, 0)), "⚠"),
        (reply(("c", WRAPPER, "[]"), counters=usage(9000, 9000)), "⚠"),
    ],
)
def test_a_tick_only_where_all_went_well(web, provider, events, mark):
    for each in (reply(counters=usage(9000, 0)), events):
        provider.answer = lambda _, each=each: Answer(each)
        post(web.proxy, FIRST, key="marks")
    assert latest(web)["marked"] == mark


def test_a_pending_flow_has_no_tick(web, provider):
    seen = []

    def slow():
        yield reply()[0]
        wait_for(lambda: seen)

    provider.answer = lambda _: Answer(slow())
    with stream(web.proxy, FIRST):
        seen.append(latest(web)["marked"])
    assert seen == ["⌛"]


def test_no_copy_of_a_flow_is_saved_with_its_key(web, provider, tmp_path):
    web.post("/clear").raise_for_status()
    post(web.proxy, FIRST)
    web.post(f"/flows/{latest(web)['id']}/duplicate").raise_for_status()
    dump = web.get("/flows/dump").content
    assert len(list(FlowReader(io.BytesIO(dump)).stream())) == 2
    assert KEY.encode() not in dump
    for command in ("save.har", "save.file"):
        web.post(
            f"/commands/{command}",
            json={"arguments": ["@all", str(tmp_path / command)]},
        )
        assert b"[redacted]" in (tmp_path / command).read_bytes()
        assert KEY.encode() not in (tmp_path / command).read_bytes()


def test_replay_revert_replay_sends_the_real_key(web, provider):
    sent = forwarded(web.proxy, provider, LOADED)
    flow = latest(web)["id"]
    for count in (1, 2):
        web.post(f"/flows/{flow}/replay").raise_for_status()
        line = "unwrapped 1, cached 900 of 1000 tokens; replayed"
        wait_for(lambda count=count, line=line: web.proxy.log.count(line) == count)
        assert json.loads(provider.last_body) == sent
        assert provider.last_headers["authorization"] == f"Bearer {KEY}"
        web.post(f"/flows/{flow}/revert").raise_for_status()


def test_old_flows_are_forgotten(web, provider):
    for number in range(12):
        post(web.proxy, request([user(f"{number} " * 50_000)]))
    assert 1 <= len(web.get("/flows").json()) <= 4
