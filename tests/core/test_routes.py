"""What we change depends on the host and the wire, not on the model's name."""

import json

import pytest

from mitm_stable_tools.core import providers
from mitm_stable_tools.core.limits import Unsupported
from tests.support import dialects
from tests.support.dialects import Chat, Lite, Messages, Responses
from tests.support.rewriting import Rewriting
from tests.support.wire import (
    BASE,
    FIRST,
    LOADED,
    WRAPPER,
    calling,
    request,
    result,
    said,
    search,
    system,
    tool,
    user,
)

DEEPSEEK = "api.deepseek.com"
PRO = "deepseek-v4-pro"
PLAIN = [tool("A")]
LINE = "x-anthropic-billing-header: cc_version=2;"
STEP = [calling(("c", "A", {})), result("c", "ran")]
MARK = {"cache_control": {"type": "ephemeral"}}


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def text_part(text, **more):
    return {"type": "text", "text": text, **more}


@pytest.mark.parametrize(
    ("host", "dialect", "model", "is_changed"),
    [
        (DEEPSEEK, Messages, PRO, False),
        (DEEPSEEK, Chat, "deepseek-flash", False),
        (DEEPSEEK, Chat, PRO, True),
        (DEEPSEEK, Responses, PRO, True),
        ("api.z.ai", Chat, "glm-5.3", False),
        ("api.z.ai", Messages, "glm-5.3", True),
        ("openrouter.ai", Chat, "z-ai/glm-5.3", True),
    ],
)
def test_a_host_that_keeps_them_in_place_gets_them_as_they_are(
    host, dialect, model, is_changed
):
    body = dialect.request(request([system(), user(), system("Plan.")], PLAIN, model))
    assert (Rewriting(host=host)(body) is not body) is is_changed


@pytest.mark.parametrize(
    ("host", "dialect", "is_changed"),
    [
        ("gateway", Responses, True),
        (DEEPSEEK, Responses, False),
        ("gateway", Lite, False),
    ],
)
def test_a_developer_message_is_at_risk_only_at_a_translator(host, dialect, is_changed):
    body = dialect.request(request([system(), user()], PLAIN, PRO))
    body["input"].append({"role": "developer", "content": "Plan."})
    assert (Rewriting(host=host)(body) is not body) is is_changed


def test_a_system_message_with_an_image_loses_nothing():
    image = {"type": "image_url", "image_url": {"url": "data:,"}}
    body = request([user(), *STEP, system([text_part("See."), image])], PLAIN)
    assert image in Rewriting()(body)["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("host", "dialect", "as_string", "is_dropped"),
    [
        (DEEPSEEK, Chat, False, False),
        (DEEPSEEK, Messages, False, False),
        (DEEPSEEK, Messages, True, True),
        (DEEPSEEK, Responses, False, True),
        ("ollama.invalid", Chat, False, True),
        ("ollama.invalid", Messages, False, True),
        ("api.anthropic.com", Messages, True, False),
    ],
)
@pytest.mark.parametrize("tools", [PLAIN, BASE])
def test_the_billing_line_goes_wherever_it_would_reach_the_prompt(
    host, dialect, as_string, is_dropped, tools
):
    body = dialect.request(request([system(f"{LINE}\nBe brief."), user()], tools))
    if as_string:
        body["system"] = f"{LINE}\nBe brief."
    prompt = dialect.prompt(Rewriting(host=host)(body))[1][0][1]
    assert prompt == ("Be brief." if is_dropped else f"{LINE}\nBe brief.")


@pytest.mark.parametrize(
    ("host", "model", "settings", "is_selected"),
    [
        ("api.z.ai", "claude-opus-5-6", {}, True),
        ("open.bigmodel.cn", "anything", {}, True),
        (DEEPSEEK, "anything", {}, True),
        ("api.z.ai", "claude-opus-5-6", {"models": ["*kimi*"]}, False),
        ("openrouter.ai", "deepseek/deepseek-flash", {}, True),
        ("openrouter.ai", "anthropic/claude-opus-5-6", {}, False),
        ("api.moonshot.ai", "kimi-k3", {}, False),
        ("api.moonshot.ai", "kimi-k3", {"models": ["*kimi*"]}, True),
    ],
)
@pytest.mark.parametrize("model_comes_first", [True, False])
def test_which_models_are_selected(
    host, model, settings, is_selected, model_comes_first
):
    body = Messages.request({**FIRST, "model": model})
    if not model_comes_first:
        body = dict(reversed(body.items()))
    forwarded = Rewriting(host=host, **settings)(body)
    assert (WRAPPER in json.dumps(forwarded)) is is_selected


SHARED = {"device_id": "d", "account_uuid": "a"}
CLAUDE_CODES = json.dumps({**SHARED, "session_id": "s"})


@pytest.mark.parametrize("model", ["deepseek-flash", PRO])
@pytest.mark.parametrize(
    ("host", "user_id", "settings", "expected"),
    [
        (DEEPSEEK, CLAUDE_CODES, {}, '{"device_id":"d","account_uuid":"a"}'),
        (DEEPSEEK, CLAUDE_CODES, {"drop_session_id": False}, None),
        (DEEPSEEK, '{"session_id": "s", "tenant": "t"}', {}, None),
        (DEEPSEEK, "someone", {}, None),
        ("api.z.ai", CLAUDE_CODES, {}, None),
        ("gateway", CLAUDE_CODES, {}, None),
    ],
)
def test_sessions_share_a_cache_only_at_deepseek(
    model, host, user_id, settings, expected
):
    metadata = {"user_id": user_id, "other": 1}
    body = Messages.request({**FIRST, "model": model, "metadata": metadata})
    forwarded = Rewriting(host=host, **settings)(body)["metadata"]
    assert forwarded == {"user_id": expected or user_id, "other": 1}


def test_flash_at_deepseek_has_its_tools_held_only_where_it_defers_none():
    rewrite = Rewriting(host=DEEPSEEK)
    for body in (FIRST, LOADED):
        body = Messages.request(body, ["Cron"])
        assert rewrite(body) is body
    first = rewrite(Messages.request(request([user("x")], [*PLAIN, tool("B")])))
    second = rewrite(Messages.request(request([user("x"), *STEP], PLAIN)))
    assert second["tools"] == first["tools"]


def test_a_new_row_is_all_that_a_provider_needs(monkeypatch):
    endpoint = providers.Endpoint(keeps_system_in_place=("*",), drops_billing_line=True)
    row = providers.Provider(
        name="made-up",
        hosts=("made-up.invalid",),
        selects_every_model=True,
        aliases={"claude*": "made-up-1"},
        endpoints={"chat": endpoint},
    )
    monkeypatch.setattr(providers, "PROVIDERS", [*providers.PROVIDERS, row])
    history = [system(f"{LINE}\nBe brief."), user(), system("Plan.")]
    exchange = Rewriting(host="made-up.invalid").begin(
        request(history, BASE, "claude-x")
    )
    assert (exchange.summary.answered_by, exchange.summary.acted) == (
        "made-up-1",
        ["tools"],
    )
    assert json.loads(exchange.body)["messages"] == history


# Shapes that a provider or the model could not use once we had changed them.


def with_late_tool(history, block):
    body = Messages.request(request(history, [*BASE, tool("Late")]), ["Late"])
    body["messages"].append(system([text_part("More tools."), block]))
    return body


@pytest.mark.parametrize("history", [[user(), said(), user("on")], [user(), *STEP]])
def test_a_tool_addition_is_a_load(history):
    rewrite = Rewriting()
    before = rewrite(Messages.request(request([user()])))
    block = {
        "type": "tool_addition",
        "tool": {"type": "tool_reference", "name": "Late"},
    }
    after = rewrite(with_late_tool(history, block))
    assert after["tools"] == before["tools"]
    assert "tool_addition" not in json.dumps(after)
    prompt = "\n".join(text for _, text in Messages.prompt(after)[1])
    assert "Does Late." in prompt
    assert "More tools.\nTool loaded: Late" in prompt


@pytest.mark.parametrize(
    "block",
    [
        {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "Late"}},
        {"type": "tool_addition", "tool": {"type": "tool_definition", "name": "Late"}},
    ],
)
def test_a_removal_or_an_inline_definition_leaves_the_request_whole(block):
    outcome = Rewriting().outcome(with_late_tool([user()], block))
    assert (outcome.body, "removes a tool" in outcome.refusal) == (None, True)


@pytest.mark.parametrize(
    "content",
    [
        [
            text_part("Quota left: 10"),
            {"type": "tool_reference", "tool_name": "Cron"},
            text_part("5 more"),
        ],
        "Quota left: 10[unsupported content block omitted: tool_reference]5 more",
    ],
)
@pytest.mark.parametrize("dialect", [Chat, Messages], ids=lambda each: each.name)
def test_text_on_both_sides_of_a_reference_stays_apart(dialect, content):
    body = dialect.request(request([user(), *search("s", "x", "x")], LOADED["tools"]))
    last = body["messages"][-1]
    (last["content"][0] if dialect is Messages else last)["content"] = content
    assert dialect.prompt(Rewriting()(body))[1][-1][1].startswith(
        "Quota left: 10\n5 more"
    )


@pytest.mark.parametrize("dialect", [Responses, Lite], ids=lambda each: each.name)
def test_nothing_of_ours_parts_reasoning_from_its_message(dialect):
    rewrite = Rewriting()
    history = [user(), {**said("Well,"), "reasoning_content": "Hm."}]
    sent = dialect.request(request(history))
    rewrite(sent)
    after = rewrite(dialect.request(request(history, LOADED["tools"])))["input"]
    assert [item["type"] for item in after[-2:]] == ["reasoning", "message"]
    assert "Does Cron." in json.dumps(after[-3])


@pytest.mark.parametrize("dialect", [Responses, Lite], ids=lambda each: each.name)
@pytest.mark.parametrize("key", ["conversation", "previous_response_id"])
def test_a_history_that_the_server_holds_is_left_alone(dialect, key):
    with pytest.raises(Unsupported, match=key):
        Rewriting().outcome({**dialect.request(FIRST), key: "abc"})


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_calls_of_a_wrapper_that_is_not_ours_pass_whatever_else_we_change(dialect):
    history = [system(f"{LINE}\nBe brief."), user()]
    body = dialect.request(request(history, [*BASE, tool(WRAPPER)]))
    reply = dialect.reply(("c", WRAPPER, '{"name":"Cron","arguments":{"title":"x"}}'))
    exchange = Rewriting().exchange(body, reply)
    assert exchange.summary.acted == ["drop_billing_line"]
    assert exchange.received == b"".join(reply)


def test_a_removal_that_the_provider_handles_does_not_bring_the_session_id_back():
    block = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "Late"}}
    body = {**with_late_tool([user()], block), "metadata": {"user_id": CLAUDE_CODES}}
    assert "session_id" not in Rewriting(host=DEEPSEEK)(body)["metadata"]["user_id"]


def test_a_tool_addition_that_we_leave_to_the_provider_stays_a_system_message():
    block = {
        "type": "tool_addition",
        "tool": {"type": "tool_reference", "name": "Late"},
    }
    body = with_late_tool([user()], block)
    body["tools"].append({"type": "tool_search_tool_regex", "name": "search"})
    assert Rewriting()(body) is body


def test_a_system_message_stays_behind_the_users_words_beside_a_result():
    body = Messages.request(request([user(), *STEP, system("Plan.")], PLAIN))
    body["messages"][-2]["content"].append(text_part("Stop."))
    assert Messages.prompt(Rewriting()(body))[1][-1] == ("user", reminder("Plan."))


@pytest.mark.parametrize(
    ("host", "sent", "changed"),
    [
        (
            "gateway",
            "a-1, advanced-tool-use-2025-11-20,b-2",
            {"anthropic-beta": "a-1,b-2"},
        ),
        ("gateway", "advanced-tool-use-2026-01-01", {"anthropic-beta": ""}),
        ("gateway", "a-1, b-2", {}),
        (DEEPSEEK, "advanced-tool-use-2025-11-20", {}),
    ],
)
def test_the_deferral_beta_goes_only_where_no_tool_is_deferred(host, sent, changed):
    outcome = Rewriting(host=host).outcome(Messages.request(LOADED, ["Cron"]))
    assert outcome.changed_headers({"anthropic-beta": sent}) == changed
