import json
import re

import pytest

from mitm_stable_tools.cli.probe.tasks import HELD_OUT, TUNING
from mitm_stable_tools.cli.probe.tasks import QUICK as TASKS
from tests.support.client import KEY
from tests.support.commands import run
from tests.support.model import Model, replies_since
from tests.support.processes import free_port
from tests.support.provider import Answer
from tests.support.wire import WRAPPER, reply


def probe(url, *arguments, key=KEY):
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
        env={"STABLE_TOOLS_API_KEY": key},
    )


def obedient(request):
    name, replies = replies_since(request, re.compile(r"^Use (\w+)"))
    if not replies:
        return [("ToolSearch", {"query": f"select:{name}"})]
    return [(task.name, task.expected) for task in TASKS if task.name == name]


def test_a_provider_that_behaves(provider):
    provider.answer = model = Model(
        obedient, {task.name: task.tool["function"]["description"] for task in TASKS}
    )
    done = probe(provider.url + "/v1/", "--json")
    without, with_ = (
        [each["usage"]["cached"] / each["usage"]["prompt"] for each in side]
        for side in json.loads(done.stdout).values()
    )
    assert (
        done.exit_code,
        model.refused,
        sum(each.wrapped for each in model.served),
    ) == (0, [], 3)
    assert max(without) < 0.3 < 0.8 < min(with_)
    assert (provider.last_path, provider.last_headers["authorization"]) == (
        "/v1/chat/completions",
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
    assert f"With the rewrite: {right} of 3 calls right" in done.stdout
    assert fault in done.stdout


@pytest.mark.parametrize(
    ("status", "advice"),
    [(401, "did not accept the key"), (429, "limiting the rate"), (307, "refused")],
)
def test_refusals_are_explained_without_the_key(provider, status, advice):
    provider.answer = lambda _: Answer(
        [f"bad {KEY}".encode()], status, "text/plain", {"location": "/elsewhere"}
    )
    done = probe(provider.url)
    assert done.exit_code == 2
    assert advice in done.stderr
    assert KEY not in done.output


def test_no_key_and_no_provider():
    assert "STABLE_TOOLS_API_KEY" in probe("http://127.0.0.1:1", key="").stderr
    assert "no complete reply" in probe(f"http://127.0.0.1:{free_port()}").stderr


def test_the_two_halves_share_no_task_and_each_has_a_conversation(provider):
    assert not {task.name for task in TUNING} & {task.name for task in HELD_OUT}
    seen = []
    provider.answer = lambda body: seen.append(json.loads(body)) or Answer(reply())
    attempts = json.loads(probe(provider.url, "--tasks", "all", "--json").stdout)
    assert [len(side) for side in attempts.values()] == [32, 32]
    assert max(len(request["tools"]) for request in seen) == 3
