import gzip
import itertools
import json
import resource
import subprocess
import threading

import httpx
import pytest
from mitmproxy import io

from mitm_stable_tools.cli.replay.reporting import analyse
from mitm_stable_tools.proxy.recording.masking import masked
from mitm_stable_tools.proxy.recording.record import record_of
from tests.support import dialects
from tests.support.client import KEY, forwarded, post, stream
from tests.support.processes import BIN, SCRIPT, wait_for
from tests.support.provider import Answer
from tests.support.wire import (
    ARGUMENTS,
    FIRST,
    LOADED,
    WRAPPED_REPLY,
    WRAPPER,
    call_events,
    chunks_in,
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


@pytest.fixture
def recording(start, provider, tmp_path):
    proxy = start("-w", tmp_path / "session.mitm")
    for body in (FIRST, LOADED):
        post(proxy, body)
    proxy.stop()
    return tmp_path / "session.mitm"


def run_mitmdump(tmp_path, *arguments):
    command = [
        BIN / "mitmdump",
        "-n",
        "-s",
        SCRIPT,
        "--set",
        f"confdir={tmp_path}/other",
        *arguments,
    ]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=30, check=True
    ).stdout


def test_a_recording_holds_both_forms_and_replays_cleanly(recording, provider):
    flow = io.read_flows_from_paths([recording])[1]
    record = record_of(flow)
    assert (json.loads(record.client_request), flow.request.content) == (
        LOADED,
        provider.last_body,
    )
    assert record.provider_reply == b"".join(WRAPPED_REPLY)
    assert parsed_calls(flow.response.content) == [("call_1", "Cron", ARGUMENTS)]
    assert flow.marked
    assert flow.comment.startswith("loaded Cron")
    assert (
        subprocess.run(
            [BIN / "stable-tools", "replay", recording], capture_output=True
        ).returncode
        == 0
    )


@pytest.mark.parametrize("saving", ["save_stream_file", "hardump"])
def test_no_key_or_cookie_is_saved_however_a_flow_ends(
    start, provider, tmp_path, saving
):
    proxy, stop = start("--set", f"{saving}={tmp_path}/saved"), threading.Event()
    secrets = {
        "headers": {"cookie": "a=SECRET-1-cookie", "x-api-key": "SECRET-2-header"},
        "path": "/chat/completions?key=SECRET-3-query",
    }
    echo = {"set-cookie": "b=SECRET-4-set; Path=/", "content-encoding": "gzip"}
    provider.answer = lambda _: Answer(
        [gzip.compress(f"bad key {KEY}".encode())], 401, "text/plain", echo, "length"
    )
    response = post(proxy, request([user(f"env prints {KEY}")]), **secrets)
    assert (response.text, response.headers["set-cookie"]) == (
        f"bad key {KEY}",
        echo["set-cookie"],
    )
    assert provider.last_headers["authorization"] == f"Bearer {KEY}"
    post(proxy, b"other", **secrets | {"path": "/other"})

    def cut_short(wait):
        yield from WRAPPED_REPLY[:12]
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
    saved, flows = (
        (tmp_path / "saved").read_bytes(),
        io.read_flows_from_paths([tmp_path / "saved"]),
    )
    saved += b"".join(flow.response.content for flow in flows)
    assert b"SECRET" not in saved
    assert KEY.encode() not in saved
    if saving == "save_stream_file":
        assert [record_of(flow).summary.aborted for flow in flows[2:]] == [True, True]
        assert all(
            WRAPPER.encode() in record_of(f).provider_reply
            and b"Cron" in f.response.content
            for f in flows[2:]
        )


def test_lone_surrogates_do_not_lose_the_flow(start, provider, tmp_path):
    provider.answer = lambda _: Answer(
        reply(("c\ud83d", WRAPPER, wrap("T\ud83d", {"a": "\ud83d"})))
    )
    proxy = start("-w", tmp_path / "saved")
    assert parsed_calls(
        post(proxy, request([user("\ud83d")], model="glm\ud83d")).content
    )[0][2] == {"a": "\ud83d"}
    proxy.stop()
    [flow] = io.read_flows_from_paths([tmp_path / "saved"])
    assert [call.name for call in record_of(flow).summary.calls] == ["T\ud83d"]


def test_reading_rewrites_nothing(recording, tmp_path):
    run_mitmdump(tmp_path, "-r", recording, "-w", tmp_path / "copy")
    old, new = (
        [
            (f.request.content, f.response.content, f.metadata)
            for f in io.read_flows_from_paths([path])
        ]
        for path in (recording, tmp_path / "copy")
    )
    assert old == new


def test_client_replay_sends_what_was_sent_with_the_key_supplied(
    recording, provider, tmp_path
):
    sent = provider.last_body
    assert "recordings hold no key" in run_mitmdump(tmp_path, "-C", recording)
    (tmp_path / "key").write_text("Bearer sk-supplied-1234")
    header = f"|~q ~d ^127.0.0.1$|Authorization|@{tmp_path}/key"
    assert "hold no key" not in run_mitmdump(
        tmp_path, "-C", recording, "-H", header, "-w", tmp_path / "again"
    )
    assert (provider.last_body, provider.last_headers["authorization"]) == (
        sent,
        "Bearer sk-supplied-1234",
    )
    assert b"sk-supplied" not in (tmp_path / "again").read_bytes()
    report = analyse([tmp_path / "again"])
    assert (
        report.breaks,
        report.wrong_calls,
        len(report.conversations[0].requests),
    ) == (0, 0, 2)


def test_server_replay_answers_from_the_recording(recording, start, provider):
    provider.last_body, proxy = (
        None,
        start("-S", recording, "--set", "server_replay_extra=kill"),
    )
    for body in (FIRST, LOADED):
        assert parsed_calls(post(proxy, body).content) == [
            ("call_1", "Cron", ARGUMENTS)
        ]
    assert provider.last_body is None


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_a_key_that_a_stream_spells_out_is_masked_in_the_file_only(
    start, provider, tmp_path, dialect
):
    proxy = start("-w", tmp_path / "saved")
    calls = [
        ("a", WRAPPER, wrap("Cron", {"title": KEY})),
        ("b", "Bash", json.dumps({"title": KEY})),
    ]
    provider.answer = lambda _: Answer(dialect.reply(*calls, size=4))
    headers = {"x-api-key": KEY}
    response = post(
        proxy, dialect.request(LOADED), dialect.path, key="none", headers=headers
    )
    proxy.stop()
    assert [json.loads(text) for *_, text in dialect.calls(response.content)] == [
        {"title": KEY}
    ] * 2
    [flow] = io.read_flows_from_paths([tmp_path / "saved"])
    assert KEY.encode() not in (tmp_path / "saved").read_bytes()
    for stream_ in (flow.response.content, record_of(flow).provider_reply):
        assert ["*" * len(KEY) in text for *_, text in dialect.calls(stream_)] == [
            True
        ] * 2


def test_a_key_is_masked_in_text_in_calls_that_take_turns_and_where_it_is_cut():
    text = [event({"content": piece}) for piece in pieces(f"It is {KEY}.", 4)]
    turns = zip(
        call_events("A", KEY, "a", 0, 4),
        call_events("B", KEY[:-2], "b", 1, 4),
        strict=True,
    )
    clean = masked(b"".join([*text, *itertools.chain(*turns)]), [KEY.encode()])
    said = "".join(
        c["choices"][0]["delta"].get("content", "") for c in chunks_in(clean)
    )
    stars = "*" * len(KEY)
    assert said == f"It is {stars}."
    assert received_calls(clean) == [("a", "A", stars), ("b", "B", stars[:-2])]


def test_a_full_disk_stops_only_the_recording(start, provider, tmp_path):
    def little_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000, 2_000_000))

    proxy = start("-w", tmp_path / "saved", preexec_fn=little_room)
    for number in range(5):
        assert WRAPPER in names(
            forwarded(proxy, provider, request([user(f"{number} " * 200_000)]))
        )
    assert proxy.logged("recording stopped") == 1
    proxy.stop()
    assert "Traceback" not in proxy.log
    assert len(io.read_flows_from_paths([tmp_path / "saved"])) == 2


def test_a_large_recording_is_warned_of_once(start, provider, tmp_path):
    with (tmp_path / "saved").open("wb") as file:
        file.truncate(101_000_000)
    proxy = start("-w", f"+{tmp_path}/saved")
    for body in (FIRST, LOADED):
        post(proxy, body)
    proxy.stop()
    assert proxy.log.count("is over 101 MB") == 1


def test_a_setting_from_a_later_release_is_no_damage(recording):
    flow = io.read_flows_from_paths([recording])[1]
    stored = flow.metadata["stable_tools"]
    stored["summary"] = stored["summary"].replace(
        b'"settings":{', b'"settings":{"new":1,'
    )
    assert record_of(flow).summary.acted == ["tools"]
