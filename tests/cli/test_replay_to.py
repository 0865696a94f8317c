"""`replay --to`, against a scripted provider with a simulated cache."""

import json
import re
import shutil
import uuid

import pytest

from mitm_stable_tools.cli.replay.reply_cap import capped
from tests.support import dialects
from tests.support.client import KEY
from tests.support.commands import flow_of, run, save
from tests.support.model import Model
from tests.support.processes import ROOT, free_port
from tests.support.provider import Answer
from tests.support.recording import FIRST, LOADED
from tests.support.wire import DONE, WRAPPER, event, reply, usage, wrap


def replay_to(url, *arguments, key=KEY):
    variables = {"STABLE_TOOLS_API_KEY": key}
    return run("replay", "--to", url, "--pause", 0, *arguments, env=variables)


@pytest.fixture
def session(tmp_path):
    headers = {"authorization": "Bearer old-key", "x-team": "private"}
    flows = [flow_of(body, headers=headers) for body in (FIRST, LOADED)]
    return save(tmp_path / "a.mitm", *flows)


@pytest.mark.parametrize(
    ("name", "base", "path"),
    [
        ("ccr-keyword-search.mitm.xz", "/v1", "/v1/chat/completions"),
        ("messages-parallel-loads.mitm", "/anthropic/", "/anthropic/v1/messages"),
        ("responses-parallel-loads.mitm.xz", "/api/responses", "/api/responses"),
    ],
)
def test_a_scrubbed_file_is_measured_by_the_servers_counters(
    provider, name, base, path
):
    provider.answer = model = Model(lambda _: [])
    done = replay_to(provider.url + base, ROOT / "recordings" / name, "--check")
    assert (done.exit_code, model.refused, provider.last_path) == (0, [], path)
    assert not any(each.broke for each in model.served)
    prompt = sum(each.prompt for each in model.served)
    cached = sum(each.cached for each in model.served)
    assert f"counted {cached:,} of {prompt:,} prompt tokens as cached" in done.stdout
    promised = int(re.search(r"roughly ([\d,]+)", done.stderr)[1].replace(",", ""))
    assert promised == pytest.approx(prompt, rel=0.1)


def test_it_sends_todays_request_with_the_key_and_no_recorded_header(provider, session):
    done = replay_to(provider.url, session, "--model", "kimi-k3", "--json")
    sent = json.loads(provider.last_body)
    assert (done.exit_code, sent["model"]) == (0, "kimi-k3")
    assert WRAPPER in json.dumps(sent["tools"])
    assert provider.last_headers["authorization"] == f"Bearer {KEY}"
    assert "x-team" not in provider.last_headers
    assert json.loads(done.stdout)["recorded_usage"]["cached"] == 1800


def test_a_server_that_stamps_each_prompt_fails_the_check(provider, session):
    model = Model(lambda _: [])
    provider.answer = lambda body: model(
        body.replace(b"You are", f"{uuid.uuid4()} You are".encode())
    )
    done = replay_to(provider.url, session, "--check")
    assert done.exit_code == 1
    assert "flow 2: a miss that nothing explains" in done.stdout
    assert "Nothing was saved" in done.stdout


@pytest.mark.parametrize(
    "answer",
    [
        Answer([f"bad {KEY}".encode()], 401),
        Answer([b"moved"], 307, headers={"location": "/elsewhere"}),
        Answer([b'{"error":{"message":"bad %b"}}' % KEY.encode()]),
        Answer(reply()[:1]),
    ],
    ids=["401", "307", "error in a 200", "unfinished"],
)
def test_failures_are_reported_without_the_key_and_stop_it(provider, session, answer):
    asked = []
    provider.answer = lambda body: asked.append(body) or answer
    shutil.copy(session, session.with_name("b.mitm"))
    checked = replay_to(provider.url, session.parent, "--check")
    assert (checked.exit_code, len(asked)) == (1, 3)
    assert "the request failed" in checked.stdout
    assert "3 requests in a row had failed" in checked.stderr
    assert KEY not in checked.output


def test_no_key_no_server_and_nothing_to_send(provider, session, tmp_path):
    provider.last_body = None
    assert "STABLE_TOOLS_API_KEY" in replay_to(provider.url, session, key="").stderr
    assert replay_to(provider.url, "--check").exit_code == 2
    assert replay_to(provider.url, "--check", tmp_path / "missing").exit_code == 2
    assert provider.last_body is None
    nowhere = f"http://127.0.0.1:{free_port()}"
    done = replay_to(nowhere, session)
    assert (done.exit_code, "no complete reply" in done.stderr) == (2, True)
    assert replay_to(nowhere, session, "--check").exit_code == 1


def test_messages_get_the_headers_that_the_wire_requires(provider, tmp_path):
    body = dialects.Messages.request(FIRST)
    url = "https://gateway.invalid/v1/messages?beta=true&key=old"
    provider.answer = lambda _: Answer(dialects.Messages.reply())
    path = save(tmp_path / "a.mitm", flow_of(body, dialects.Messages.reply(), url))
    assert replay_to(provider.url + "/v1", path).exit_code == 0
    assert provider.last_path == "/v1/messages"
    assert provider.last_headers["x-api-key"] == KEY
    assert provider.last_headers["anthropic-version"] == "2023-06-01"


def test_each_reply_is_capped(provider, session):
    for flags, cap in [((), 256), (("--max-tokens", 1), 1)]:
        assert f"at {cap}." in replay_to(provider.url, session, *flags).stderr
        assert json.loads(provider.last_body)["max_tokens"] == cap


THINKING = {"thinking": {"type": "enabled", "budget_tokens": 9000}}


@pytest.mark.parametrize(
    ("wire", "asked", "most", "sent"),
    [
        ("chat", {"max_tokens": 7}, 50, {"max_tokens": 7}),
        ("chat", {"max_tokens": None}, 50, {"max_tokens": 50}),
        ("chat", {"max_completion_tokens": 99}, 50, {"max_completion_tokens": 50}),
        ("responses", {}, 50, {"max_output_tokens": 50}),
        ("messages", THINKING, 9001, THINKING | {"max_tokens": 9001}),
        (
            "messages",
            THINKING,
            1025,
            {
                "thinking": {"type": "enabled", "budget_tokens": 1024},
                "max_tokens": 1025,
            },
        ),
        (
            "messages",
            THINKING,
            1024,
            {"thinking": {"type": "disabled"}, "max_tokens": 1024},
        ),
    ],
)
def test_the_cap_is_valid_on_each_wire(wire, asked, most, sent):
    assert capped(asked, wire, most) == sent


def test_switched_off_it_sends_the_clients_own_requests(provider, session):
    provider.answer = model = Model(lambda _: [])
    done = replay_to(provider.url, session, "--set", "stable_tools=false", "--json")
    assert json.loads(provider.last_body) == LOADED | {"max_tokens": 256}
    last = json.loads(done.stdout)["conversations"][0]["requests"][1]
    assert (model.served[1].broke, last["recorded_with_addon"]) == (True, False)
    assert last["recorded_usage"]["cached"] == model.served[1].cached
    refused = run("replay", session, "--set", "stable_tools=false")
    assert (refused.exit_code, "needs --to" in refused.stderr) == (2, True)


@pytest.mark.parametrize(
    ("call", "cut", "complaint"),
    [
        (("Bash", '}{"title": "ls"}'), False, "arguments are not a JSON object"),
        (("Bash", '["ls"]'), False, "arguments are not a JSON object"),
        (("Bash_0", "{}"), False, "did not declare"),
        ((WRAPPER, wrap("Unheard", {})), False, "did not declare"),
        ((WRAPPER, '{"arguments": {}}'), False, "no single reading"),
        ((WRAPPER, wrap("Bash", {"title": "ls"})), False, None),
        (("Bash", ""), False, None),
        (("Bash", '{"title": "l'), True, None),
    ],
)
def test_an_invalid_call_fails_unless_the_cap_cut_it(
    provider, session, call, cut, complaint
):
    answer = dialects.Chat.reply(("c", *call), prompt=2200, cached=2176, cut=cut)
    provider.answer = lambda _: Answer(answer)
    done = replay_to(provider.url, session, "--check")
    assert done.exit_code == bool(complaint), done.output
    assert (complaint or "1 passed") in done.stdout


@pytest.mark.parametrize(
    ("counters", "status"),
    [
        ({}, 1),
        ({"usage": {"prompt_tokens": 2200}}, 1),
        ({"usage": {"prompt_tokens": 2200, "prompt_tokens_details": None}}, 1),
        ({"timings": {"prompt_n": 2200, "cache_n": 0}}, 1),
        ({"timings": {"prompt_n": 24, "cache_n": 2176}}, 0),
        ({"usage": usage(2200, 2176)}, 0),
    ],
)
def test_a_total_miss_fails_however_it_is_counted(provider, session, counters, status):
    events = [*reply()[:1], event(finish="stop", **counters), DONE]
    provider.answer = lambda _: Answer(events)
    done = replay_to(provider.url, session, "--check")
    assert done.exit_code == status, done.output
    assert bool(re.search("flow 2: .*the prefix was intact", done.stdout)) == status
