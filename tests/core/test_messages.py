"""What is particular to Anthropic Messages and ordinary Responses requests."""

import copy
import json

import pytest

from mitm_stable_tools.core.limits import Unsupported
from tests.support.dialects import Messages, Responses
from tests.support.rewriting import Rewriting
from tests.support.wire import (
    BASE,
    FIRST,
    LOADED,
    WRAPPER,
    request,
    search,
    system,
    tool,
    user,
)

MARK = {"cache_control": {"type": "ephemeral"}}


def loaded(**changes):
    return {**copy.deepcopy(Messages.request(LOADED, ["Cron"])), **changes}


@pytest.mark.parametrize(
    ("host", "model", "acts"),
    [
        ("api.deepseek.com", "deepseek-flash", False),
        ("api.deepseek.com", "claude-sonnet-5", False),
        ("api.deepseek.com", "deepseek-v4-pro", True),
        ("api.deepseek.com", "claude-opus-5", True),
        ("api.z.ai", "glm-5.3", True),
        ("localhost", "deepseek-flash", True),
        ("localhost", "claude-opus-5", False),
    ],
)
def test_when_to_act(host, model, acts):
    assert (WRAPPER in json.dumps(Rewriting(host=host)(loaded(model=model)))) is acts


@pytest.mark.parametrize(
    ("host", "acts"), [("api.anthropic.com", False), ("localhost", True)]
)
def test_a_claude_model_that_the_user_selects(host, acts):
    body = loaded(model="claude-opus-5")
    assert (Rewriting(host=host, models=["claude*"])(body) is not body) is acts


def test_with_no_memory_a_load_still_keeps_the_tools():
    after = Rewriting()(loaded())
    assert after["tools"] == Rewriting()(Messages.request(FIRST))["tools"]
    assert "defer_loading" not in json.dumps(after)
    assert "tool_reference" not in json.dumps(after)


def test_a_deferred_tool_with_no_reference_waits_for_its_load():
    tools = [*BASE, tool("Cron")]
    rewrite = Rewriting()
    summary = [system(), user("Summary")]
    assert "Does Cron" not in json.dumps(
        rewrite(Messages.request(request(summary, tools), ["Cron"]))
    )
    again = request([*summary, *search("s", "select:Cron")], tools)
    assert "Does Cron" in json.dumps(
        rewrite(Messages.request(again, ["Cron"]))["messages"]
    )


def test_marks_hosted_tools_and_unknown_blocks_stay():
    body = loaded()
    hosted = {"type": "web_search_20250305", "name": "web_search"}
    unknown = {"type": "server_tool_use", "id": "w", "name": "web_search", "input": {}}
    body["tools"][0] |= MARK
    body["tools"].append(hosted)
    body["system"][0] |= MARK
    body["messages"][1]["content"].insert(0, unknown)
    body["messages"][2]["content"][0] |= MARK
    after = Rewriting()(body)
    assert (after["tools"][0], after["tools"][-1]) == (body["tools"][0], hosted)
    assert (after["system"], after["messages"][1]) == (
        body["system"],
        body["messages"][1],
    )
    assert after["messages"][2]["content"][0]["cache_control"] == MARK["cache_control"]
    assert json.dumps(after).count("cache_control") == 3


@pytest.mark.parametrize("dialect", [Messages, Responses])
def test_a_second_addon_passes_the_request_on(dialect):
    once = Rewriting()(dialect.request(LOADED, ["Cron"]))
    assert WRAPPER in json.dumps(once)
    assert Rewriting()(once) is once


def test_counting_tokens_is_other_traffic():
    assert (
        Rewriting().outcome(loaded(), path="/v1/messages/count_tokens?beta=true")
        is None
    )


def test_a_history_that_the_provider_holds_is_refused():
    with pytest.raises(Unsupported, match="previous_response_id"):
        Rewriting()({**Responses.request(LOADED), "previous_response_id": "r"})


def test_on_responses_the_wrapper_says_that_it_is_not_strict():
    wrapper = Rewriting()(Responses.request(FIRST))["tools"][-1]
    assert (wrapper["name"], wrapper["strict"]) == (WRAPPER, False)
