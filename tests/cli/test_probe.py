import itertools
import json
import re
from types import SimpleNamespace

import pytest

from mitm_stable_tools.cli.probe import asking
from mitm_stable_tools.cli.probe.endpoint import endpoint_at
from mitm_stable_tools.cli.probe.tasks import HELD_OUT, LONG, TUNING
from mitm_stable_tools.cli.probe.tasks import QUICK as TASKS
from tests.support.client import KEY
from tests.support.commands import run
from tests.support.dialects import Chat, Messages
from tests.support.model import Model, replies_since, tool_names
from tests.support.processes import free_port
from tests.support.provider import Answer, Provider
from tests.support.wire import WRAPPER, reply


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The seconds that `probe` would have slept."""
    slept = []
    clock = SimpleNamespace(sleep=lambda seconds: seconds and slept.append(seconds))
    monkeypatch.setattr(asking, "time", clock)
    return slept


def probe(url, *arguments, key=KEY, **variables):
    return run(
        "probe",
        url,
        "--model",
        "any",
        "--pause",
        0,
        "--rounds",
        1,
        *arguments,
        env={"STABLE_TOOLS_API_KEY": key, **variables},
    )


def obedient(request):
    name, replies = replies_since(request, re.compile(r"^Use (\w+)"))
    if not replies:
        return [("ToolSearch", {"query": f"select:{name}"})]
    return [(task.name, task.expected) for task in TASKS if task.name == name]


def obedient_model():
    evidence = {task.name: task.tool["function"]["description"] for task in TASKS}
    return Model(obedient, evidence)


@pytest.mark.parametrize(
    ("typed", "path", "name"),
    [
        ("/v1/", "/v1/chat/completions", "deepseek-r1:8b"),
        ("/anthropic", "/anthropic/v1/messages", "deepseek-v4-pro"),
    ],
)
def test_a_provider_that_behaves(provider, typed, path, name):
    provider.answer = model = obedient_model()
    done = probe(provider.url + typed, "--json", "--model", name)
    without, with_ = (
        [each["usage"]["cached"] / each["usage"]["prompt"] for each in side]
        for side in json.loads(done.stdout).values()
    )
    assert (
        done.exit_code,
        model.refused,
        sum(each.wrapped for each in model.served),
    ) == (0, [], len(TASKS))
    assert max(without) < 0.3 < 0.7 < min(with_)
    assert (provider.last_path, provider.last_headers["authorization"]) == (
        path,
        f"Bearer {KEY}",
    )
    promised = int(re.search(r"roughly ([\d,]+)", done.stderr)[1].replace(",", ""))
    assert sum(each.prompt for each in model.served) == pytest.approx(promised, rel=0.3)


@pytest.mark.parametrize(
    ("calls", "right", "fault"),
    [
        ([], 0, "made no call"),
        ([("c", WRAPPER, '{"name":"ring_bell"}')], 1, "called use_loaded_tool"),
        ([("c", WRAPPER, "\x1b")], 0, "\\x1b"),
    ],
)
def test_a_model_that_misbehaves(provider, calls, right, fault):
    provider.answer = lambda _: Answer(reply(*calls))
    done = probe(provider.url)
    assert done.exit_code == 1
    assert f"With the rewrite: {right} of 4 calls right" in done.stdout
    assert fault in done.stdout


@pytest.mark.parametrize(
    ("status", "advice", "slept"),
    [
        (401, "did not accept the key", []),
        (429, "limiting the rate", [1, 5, 20]),
        (307, "refused", []),
        (200, "holds no answer", [1, 5, 20]),
    ],
)
def test_refusals_are_explained_without_the_key(provider, waits, status, advice, slept):
    provider.answer = lambda _: Answer(
        [f"bad {KEY}".encode()], status, "text/plain", {"location": "/elsewhere"}
    )
    done = probe(provider.url)
    assert (done.exit_code, waits) == (2, slept)
    assert advice in done.stderr
    assert KEY not in done.output


def test_no_key_and_no_provider(waits):
    assert "STABLE_TOOLS_API_KEY" in probe("http://127.0.0.1:1", key="").stderr
    assert "no complete reply" in probe(f"http://127.0.0.1:{free_port()}").stderr
    assert not waits


def broken_off():
    yield reply()[0]
    raise ConnectionError


FAILURES = {
    "rate": lambda: Answer([b"{}"], 429, headers={"retry-after": "1"}),
    "gateway": lambda: Answer([b"<html>"], 502),
    "in the body": lambda: Answer([b'{"code":500,"msg":"busy","success":false}']),
    "as a finish reason": lambda: Answer(
        each.replace(b'"stop"', b'"insufficient_system_resource"') for each in reply()
    ),
    "unfinished": lambda: Answer(reply()[:1]),
    "broken off": lambda: Answer(broken_off()),
}


def failing_at(numbers, failure):
    model, count = obedient_model(), itertools.count(1)
    return lambda body: failure() if next(count) in numbers else model(body)


@pytest.mark.parametrize("failure", FAILURES)
def test_a_failure_of_the_provider_is_tried_again(provider, waits, failure):
    provider.answer = failing_at({2, 8}, FAILURES[failure])
    done = probe(provider.url)
    assert (done.exit_code, waits) == (0, [1, 1])
    assert done.stdout.count("4 of 4 calls right") == 2


@pytest.mark.parametrize(("asked", "slept"), [(30, [30, 30, 30]), (3600, [])])
def test_results_outlast_a_provider_that_stays_down(provider, waits, asked, slept):
    refusal = Answer([b"{}"], 429, headers={"retry-after": str(asked)})
    provider.answer = failing_at(range(8, 99), lambda: refusal)
    done = probe(provider.url)
    assert (done.exit_code, waits) == (2, slept)
    assert "Without the rewrite: 4 of 4" in done.stdout
    assert "With the rewrite: 1 of 1" in done.stdout


@pytest.mark.parametrize(
    ("dialect", "path"), [(Chat, ""), (Messages, "/v1/messages")], ids=["chat", "ms"]
)
def test_a_reply_that_is_cut_short_is_not_the_models_fault(provider, dialect, path):
    events = dialect.reply(("c", WRAPPER, '{"name":"ship_p'), cut=True)
    provider.answer = lambda _: Answer(events)
    done = probe(provider.url + path)
    assert done.exit_code == 2 and "--max-tokens" in done.stderr
    assert "With the rewrite: 0 of 0 calls right, and 4 cut short" in done.stdout


def test_the_wrapper_is_tried_to_the_end_however_often_it_fails(provider):
    provider.answer = lambda _: Answer(reply(("c", WRAPPER, "{")))
    probe(provider.url)
    assert tool_names(json.loads(provider.last_body)) == ["ToolSearch", WRAPPER]


@pytest.mark.parametrize(
    ("url", "path"),
    [
        ("https://api.deepseek.com", "/chat/completions"),
        ("https://api.deepseek.com/anthropic/", "/anthropic/v1/messages"),
        ("https://api.z.ai/api/anthropic/v1", "/api/anthropic/v1/messages"),
        ("https://openrouter.ai/api", "/api/v1/messages"),
        ("https://openrouter.ai/api/v1", "/api/v1/chat/completions"),
        ("http://localhost:4000/v1/messages", "/v1/messages"),
        ("http://localhost/anthropic/chat/completions", "/anthropic/chat/completions"),
    ],
)
def test_the_url_says_which_wire(url, path):
    assert endpoint_at(url, KEY, "any").path == path


def test_it_goes_through_the_users_proxy(provider):
    provider.answer = obedient_model()
    proxy = provider.url.replace("//", "//me:pw@")
    variables = {"http_proxy": proxy, "no_proxy": "other.invalid"}
    done = probe("http://gateway.invalid/v1", **variables)
    assert done.exit_code == 0 and "through the proxy 127.0.0.1" in done.stderr
    assert provider.last_path == "http://gateway.invalid/v1/chat/completions"
    assert provider.last_headers["proxy-authorization"] == "Basic bWU6cHc="


def test_the_users_proxy_is_asked_for_a_tunnel_and_gets_no_key():
    heard = []

    def refuse(connection, *_):
        heard.append(connection.recv(65536).decode())
        connection.sendall(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")

    with Provider(handler=refuse) as proxy:
        done = probe("https://gateway.invalid", https_proxy=proxy.url, no_proxy="x")
    [asked] = heard
    assert asked.startswith("CONNECT gateway.invalid:443 ") and KEY not in asked
    assert done.exit_code == 2 and "through the proxy" in done.stderr


@pytest.mark.parametrize("task", LONG, ids=lambda task: task.name)
def test_a_long_task_has_2000_characters_of_arguments(task):
    assert 2000 <= len(json.dumps(task.expected)) < 2300


def test_the_two_halves_share_no_task_and_each_has_a_conversation(provider):
    assert not {task.name for task in TUNING} & {task.name for task in HELD_OUT}
    seen = []
    provider.answer = lambda body: seen.append(json.loads(body)) or Answer(reply())
    attempts = json.loads(probe(provider.url, "--tasks", "all", "--json").stdout)
    assert [len(side) for side in attempts.values()] == [35, 35]
    assert max(len(request["tools"]) for request in seen) == 3
