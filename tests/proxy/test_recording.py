import gzip
import json
import subprocess
import threading

import httpx
import pytest
from mitmproxy import io

from mitm_stable_tools.cli.replay.command import analyse
from mitm_stable_tools.proxy.record import record_of
from tests.support.client import KEY, forwarded, post, stream
from tests.support.processes import BIN, SCRIPT, free_port, wait_for
from tests.support.provider import Answer
from tests.support.wire import (
    ARGUMENTS,
    BASE,
    FIRST,
    LOADED,
    WRAPPED_REPLY,
    WRAPPER,
    parsed_calls,
    reply,
    request,
    user,
    wrap,
)


@pytest.fixture
def recording(start, provider, tmp_path):
    proxy = start("-w", tmp_path / "session.mitm")
    for body in (FIRST, LOADED):
        post(proxy, body)
    proxy.stop()
    return tmp_path / "session.mitm"


def run_mitmdump(tmp_path, *arguments):
    command = [BIN / "mitmdump", "-n", "-s", SCRIPT, "--set", f"confdir={tmp_path}/other", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=30, check=True).stdout


def test_a_recording_holds_both_forms_and_replays_cleanly(recording, provider):
    flow = io.read_flows_from_paths([recording])[1]
    record = record_of(flow)
    assert (json.loads(record.client_request), flow.request.content) == (LOADED, provider.last_body)
    assert record.provider_reply == b"".join(WRAPPED_REPLY)
    assert parsed_calls(flow.response.content) == [("call_1", "Cron", ARGUMENTS)]
    assert flow.marked
    assert "announced 1 (Cron)" in flow.comment
    assert subprocess.run([BIN / "stable-tools", "replay", recording], capture_output=True).returncode == 0


@pytest.mark.parametrize("saving", ["save_stream_file", "hardump"])
def test_no_key_or_cookie_is_saved_however_a_flow_ends(start, provider, tmp_path, saving):
    proxy, stop = start("--set", f"{saving}={tmp_path}/saved"), threading.Event()
    secrets = {
        "headers": {"cookie": "a=SECRET-1-cookie", "x-api-key": "SECRET-2-header"},
        "path": "/chat/completions?key=SECRET-3-query",
    }
    echo = {"set-cookie": "b=SECRET-4-set; Path=/", "content-encoding": "gzip"}
    provider.answer = lambda _: Answer([gzip.compress(f"bad key {KEY}".encode())], 401, "text/plain", echo, "length")
    response = post(proxy, request([user(f"env prints {KEY}")]), **secrets)
    assert (response.text, response.headers["set-cookie"]) == (f"bad key {KEY}", echo["set-cookie"])
    assert provider.last_headers["authorization"] == f"Bearer {KEY}"
    post(proxy, b"other", **secrets | {"path": "/other"})

    def cut_short(wait):
        yield from WRAPPED_REPLY[:9]
        stop.wait(wait)
        raise ConnectionError

    provider.answer = lambda _: Answer(cut_short(0))
    with pytest.raises(httpx.RemoteProtocolError):
        post(proxy, LOADED, **secrets)
    provider.answer = lambda _: Answer(cut_short(20))
    with stream(proxy, LOADED, **secrets) as response:
        chunks = response.iter_raw()
        wait_for(lambda: b"Cron" in next(chunks))
        proxy.stop()
    stop.set()
    saved, flows = (tmp_path / "saved").read_bytes(), io.read_flows_from_paths([tmp_path / "saved"])
    saved += b"".join(flow.response.content for flow in flows)
    assert b"SECRET" not in saved
    assert KEY.encode() not in saved
    if saving == "save_stream_file":
        assert [record_of(flow).summary.aborted for flow in flows[2:]] == [True, True]
        assert all(WRAPPER.encode() in record_of(f).provider_reply and b"Cron" in f.response.content for f in flows[2:])


def test_lone_surrogates_do_not_lose_the_flow(start, provider, tmp_path):
    provider.answer = lambda _: Answer(reply(("c\ud83d", WRAPPER, wrap("T\ud83d", {"a": "\ud83d"}))))
    proxy = start("-w", tmp_path / "saved")
    assert parsed_calls(post(proxy, request([user("\ud83d")], model="glm\ud83d")).content)[0][2] == {"a": "\ud83d"}
    proxy.stop()
    [flow] = io.read_flows_from_paths([tmp_path / "saved"])
    assert [call.name for call in record_of(flow).summary.calls] == ["T\ud83d"]


def test_reading_rewrites_nothing(recording, tmp_path):
    run_mitmdump(tmp_path, "-r", recording, "-w", tmp_path / "copy")
    old, new = (
        [(f.request.content, f.response.content, f.metadata) for f in io.read_flows_from_paths([path])]
        for path in (recording, tmp_path / "copy")
    )
    assert old == new


def test_client_replay_sends_what_was_sent_with_the_key_supplied(recording, provider, tmp_path):
    sent = provider.last_body
    assert "recordings hold no key" in run_mitmdump(tmp_path, "-C", recording)
    (tmp_path / "key").write_text("Bearer sk-supplied-1234")
    header = f"|~q ~d ^127.0.0.1$|Authorization|@{tmp_path}/key"
    assert "hold no key" not in run_mitmdump(tmp_path, "-C", recording, "-H", header, "-w", tmp_path / "again")
    assert (provider.last_body, provider.last_headers["authorization"]) == (sent, "Bearer sk-supplied-1234")
    assert b"sk-supplied" not in (tmp_path / "again").read_bytes()
    report = analyse([tmp_path / "again"])
    assert (report.breaks, report.wrong_calls, len(report.conversations[0].requests)) == (0, 0, 2)


def test_server_replay_answers_from_the_recording(recording, start, provider):
    provider.last_body, proxy = None, start("-S", recording, "--set", "server_replay_extra=kill")
    for body in (FIRST, LOADED):
        assert parsed_calls(post(proxy, body).content) == [("call_1", "Cron", ARGUMENTS)]
    assert provider.last_body is None


def test_mitmweb_shows_replays_and_forgets(start, provider):
    port = free_port()
    options = ["web_open_browser=false", f"web_port={port}", "web_password=test", "stable_tools_web_megabytes=1"]
    proxy = start(*(f"--set={option}" for option in options), program=BIN / "mitmweb")
    proxy.logged("Web server listening")
    with httpx.Client(
        base_url=f"http://127.0.0.1:{port}", headers={"authorization": "Bearer test"}, trust_env=False
    ) as web:
        sent = [forwarded(proxy, provider, body) for body in (FIRST, LOADED)][-1]
        flow = web.get("/flows").json()[-1]
        view = web.get(f"/flows/{flow['id']}/request/content/auto.json").json()["text"]
        for expected in (
            "Announced  Cron",
            "900 of 1,000",
            "+ Tool loaded: Cron",
            f"from the provider  {WRAPPER}",
            "to the client      Cron",
        ):
            assert expected in view
        assert KEY.encode() not in web.get("/flows/dump").content

        web.cookies.set("_mitmproxy_xsrf", "00ff")
        web.post(f"/flows/{flow['id']}/replay", headers={"x-xsrftoken": "00ff"}).raise_for_status()
        assert proxy.logged("unwrapped 1, cached 900 of 1000 tokens; replayed") == 1
        assert (json.loads(provider.last_body), provider.last_headers["authorization"]) == (sent, f"Bearer {KEY}")

        for number in range(12):
            post(proxy, request([user(f"{number} " * 50_000)], BASE))
        assert 1 <= len(web.get("/flows").json()) <= 4
