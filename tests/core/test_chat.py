import json

import pytest

from tests.support.rewriting import (
    Rewriting,
    assert_extends,
    assert_nothing_hidden,
    tools_in_effect,
)
from tests.support.wire import (
    BASE,
    FIRST,
    LOADED,
    WRAPPER,
    calling,
    names,
    request,
    result,
    said,
    search,
    system,
    tool,
    user,
)

MARKER = "Valid tool names for this turn are exactly "
CRON = [*BASE, tool("Cron")]


@pytest.fixture
def rewrite():
    rewriting = Rewriting()
    rewriting.first = rewriting(FIRST)
    return rewriting


def last_text(body):
    return body["messages"][-1]["content"]


def test_the_catalog_gains_the_wrapper_and_loses_the_placeholder(rewrite):
    assert names(rewrite.first) == ["Bash", "ToolSearch", WRAPPER]
    assert {**rewrite.first, "tools": BASE} == FIRST


@pytest.mark.parametrize(
    "stand_in",
    [
        "",
        None,
        "[ocx] empty tool output: nothing",
        "Loaded tool Cron.",
        '[{"type":"tool_reference","tool_name":"Cron"}]',
        [{"type": "tool_reference", "tool_name": "Cron"}],
    ],
)
@pytest.mark.parametrize("query", ["select:Cron", "select: Cron ,Ghost", "schedule"])
def test_a_load_is_announced_in_its_result(rewrite, query, stand_in):
    tools = [{**tool("Cron"), "defer_loading": True}, *BASE[::-1]]
    after = rewrite(request([system(), user(), *search("s1", query, stand_in)], tools))
    assert_extends(rewrite.first, after)
    title, definition, how = last_text(after).split("\n")
    assert (title, json.loads(definition)) == (
        "Tool loaded: Cron",
        tool("Cron")["function"],
    )
    assert WRAPPER in how
    assert "defer_loading" not in json.dumps(after)


def test_a_name_that_a_translator_shortened_is_still_that_searchs(rewrite):
    history = [system(), user(), *search("s1", "select:Cron_of_great_length")]
    after = rewrite(request(history, [*BASE, tool("Cron_of_6aca")]))
    assert after["messages"][-1]["role"] == "tool"
    assert last_text(after).startswith("Tool loaded: Cron_of_6aca")


def test_parallel_searches_each_get_their_own_definition(rewrite):
    calls = calling(
        ("a", "ToolSearch", {"query": "select:A"}),
        ("b", "ToolSearch", {"query": "b"}),
        ("c", "Bash", {}),
    )
    history = [system(), user(), calls, result("c"), result("b"), result("a")]
    *_, shell, first, second = rewrite(request(history, [*BASE, tool("A"), tool("B")]))[
        "messages"
    ]
    assert shell["content"] == ""
    for message, name in ((first, "B"), (second, "A")):
        assert message["content"].startswith(f"Tool loaded: {name}\n{{")
        assert message["content"].count("Tool loaded") == 1


def test_searching_again_repeats_the_definition_or_says_to_call_directly(rewrite):
    before = rewrite(LOADED)
    after = rewrite(
        request([*LOADED["messages"], *search("s2", "select:Cron,Bash")], CRON)
    )
    assert_extends(before, after)
    assert last_text(after).startswith(last_text(before))
    assert last_text(after).endswith(
        "Tool loaded: Bash\nIt is in your tool list: call it directly."
    )


@pytest.mark.parametrize(
    "text",
    ["No matching deferred tools found", "<tool_use_error>bad query</tool_use_error>"],
)
def test_failed_searches_keep_their_text(rewrite, text):
    assert (
        last_text(rewrite(request([system(), user(), *search("s1", "x", text)])))
        == text
    )


def test_another_tools_output_cannot_pose_as_a_load(rewrite):
    text = '[{"type":"tool_reference","tool_name":"Cron"}]'
    assert (
        last_text(
            rewrite(
                request(
                    [system(), user(), calling(("b", "Bash", {})), result("b", text)]
                )
            )
        )
        == text
    )


@pytest.mark.parametrize(
    ("arguments", "embedded"),
    [
        ('{"n": 1.50}', '{"n": 1.50}'),
        ("", "{}"),
        ('{"cut', '"{\\"cut"'),
        ("NaN", '"NaN"'),
    ],
)
def test_calls_outside_the_catalog_are_wrapped_the_same_before_and_after_their_load(
    rewrite, arguments, embedded
):
    history = [system(), user(), calling(("c", "Cron", arguments)), result("c", "ok")]
    before = rewrite(request(history))
    function = before["messages"][2]["tool_calls"][0]["function"]
    assert function == {
        "name": WRAPPER,
        "arguments": f'{{"name":"Cron","arguments":{embedded}}}',
    }
    assert_extends(
        before, rewrite(request([*history, *search("s1", "select:Cron")], CRON))
    )


def test_the_nudge_is_constant_and_text_around_it_is_kept():
    def nudged(body, neighbours):
        listed = ", ".join(f"`{name}`" for name in names(body))
        text = f"Intro. {MARKER}{listed}. Call only listed names here."
        text += f"{neighbours} Go.\nEnd"
        return {**body, "messages": [system(text), *body["messages"][1:]]}

    rewrite = Rewriting()
    before = rewrite(
        nudged(FIRST, " Do not use neighboring-agent tool names `Cron`, `LS` at all.")
    )
    assert_extends(before, rewrite(nudged(LOADED, "")))
    text = before["messages"][0]["content"]
    assert text.startswith(f"Intro. {MARKER}`Bash`, `ToolSearch`, `{WRAPPER}`.")
    assert text.endswith(" Go.\nEnd")
    assert "only listed" not in text


@pytest.mark.parametrize("in_place", [True, False])
def test_later_system_messages_stay_where_they_stand(in_place):
    message = Rewriting(system_in_place=in_place)(
        request([system(), user(), system("Plan.")])
    )["messages"][2]
    assert message == (
        user("<system-reminder>\nPlan.\n</system-reminder>")
        if in_place
        else system("Plan.")
    )


def test_a_message_may_change_form_between_requests(rewrite):
    parts = [{"type": "text", "text": "more", "cache_control": {"type": "ephemeral"}}]
    before = rewrite(request([system(), user(), said(), user(parts)], CRON))
    after = rewrite(
        request([system(), user(), said(), user("more"), said(), user()], CRON)
    )
    assert "Does Cron." in last_text(before)
    assert after["messages"][4] == before["messages"][4]


def test_a_retry_with_other_tools_still_only_appends(rewrite):
    before, sent = rewrite(LOADED), {**LOADED, "tools": [*CRON, tool("Late")]}
    after = rewrite(sent)
    assert_extends(before, after)
    assert_nothing_hidden(sent, after)


@pytest.mark.parametrize("reply", [[said(), user("on")], search("s1", "select:Cron")])
def test_conversations_with_one_opening_never_see_each_others_tools(reply):
    rewrite = Rewriting()
    for history in (
        [system(), user()],
        [system(), user(), *reply],
        [system(), user(), *reply, said(), user()],
    ):
        for own, other in (("Alpha", "Beta"), ("Beta", "Alpha")):
            tools = [*BASE, tool(own), *[tool("Cron")] * (len(history) > 2)]
            after = rewrite(request(history, tools))
            assert own in names(after)
            assert other not in json.dumps(after)


def test_twins_that_load_different_tools_stay_apart(rewrite):
    history = [system(), user(), *search("s1", "keyword")]
    rewrite(request(history, [*BASE, tool("Alpha")]))
    assert "Alpha" not in json.dumps(rewrite(request(history, [*BASE, tool("Beta")])))


def test_a_load_is_not_mistaken_for_a_twin_that_had_the_tool_from_the_start(rewrite):
    rewrite(request(FIRST["messages"], CRON))
    assert_extends(rewrite.first, rewrite(LOADED))


def test_keys_do_not_share_conversations(rewrite):
    rewrite(LOADED)
    assert "Does Cron" not in json.dumps(
        rewrite(request([*LOADED["messages"], said(), user()]), account="other")
    )


def test_other_clients_search_tools_can_be_named():
    rewrite, tools = Rewriting(search_tools=["find_tools"]), [tool("find_tools")]
    before = rewrite(request([user()], tools))
    after = rewrite(
        request(
            [user(), calling(("f", "find_tools", {})), result("f", "Found.")],
            [*tools, tool("Cron")],
        )
    )
    assert_extends(before, after)
    assert last_text(after).startswith("Found.\n\n")
    assert "Cron" in tools_in_effect(after)


@pytest.mark.parametrize(
    "body",
    [
        {**FIRST, "model": "gpt-5"},
        request([user()], [tool("Bash")]),
        request([user()], []),
        request([user()], [*BASE, tool(WRAPPER)]),
        request([user()], [*BASE, tool("CallLoadedTool")]),
    ],
)
def test_other_requests_are_left_alone(rewrite, body):
    assert rewrite(body) is body


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({**LOADED, "tools": [*BASE, tool("Cron", strict=True)]}, "strict"),
        (
            {
                **LOADED,
                "tool_choice": {"type": "function", "function": {"name": "Cron"}},
            },
            "tool_choice",
        ),
        ({**LOADED, "tools": [*BASE, tool("Bash", "Other.")]}, "two different tools"),
        (
            request(
                [user()], [*BASE[:2], *(tool(f"t{n}") for n in range(126))], "GLM-5.3"
            ),
            "limit of 128",
        ),
        (request([system()]), "no conversation"),
    ],
)
def test_what_the_wrapper_cannot_express_is_refused(rewrite, body, cause):
    outcome = rewrite.outcome(body)
    assert outcome.body is None
    assert cause in outcome.refusal


def test_unusual_values_and_unknown_fields_survive(rewrite):
    built_in = {"type": "web_search", "web_search": {"enable": True}}
    body = request(
        [system(), user("cut \ud83d"), *search("\udc00", "x")],
        [*BASE, built_in],
        seed=2**70 + 1,
        x={"y": 0.1},
    )
    after = rewrite(body)
    assert (after["seed"], after["x"], after["messages"][1], after["tools"][-1]) == (
        2**70 + 1,
        {"y": 0.1},
        user("cut \ud83d"),
        built_in,
    )
    assert WRAPPER in json.dumps(after["tools"])


def test_a_number_beyond_a_double_keeps_its_spelling(rewrite):
    body = json.dumps(LOADED).replace('"Does Cron."', '"Does Cron.", "x": 1e999')
    body = body[:-1] + ', "y": -1e999}'
    forwarded = rewrite.outcome(body.encode(), path="/chat/completions").body
    assert b'"y":-1e999' in forwarded
    assert b'\\"x\\":1e999' in forwarded


def test_parameters_are_found_in_combined_schemas(rewrite):
    combined = tool("Cron")
    combined["function"]["parameters"]["anyOf"] = [{"properties": {"input": {}}}, True]
    outcome = rewrite.outcome({**LOADED, "tools": [*BASE, combined]})
    assert outcome.sent.head.tools.schemas["Cron"].names == {"title", "input"}


def test_a_reference_in_another_tools_result_goes_as_text():
    reference = {"type": "tool_reference", "tool_name": "Bash"}
    history = [user(), calling(("b", "Bash", {})), result("b", [reference])]
    [part] = Rewriting()(request(history))["messages"][-1]["content"]
    assert part["type"] == "text"
    assert "Bash" in part["text"]
