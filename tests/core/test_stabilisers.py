"""Each cause of a miss that we prevent: on each wire, and turned off."""

import json

import pytest

from tests.support import dialects
from tests.support.rewriting import Rewriting, assert_extends, assert_nothing_hidden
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

PLAIN = [tool("A"), tool("B")]
CRON = [*BASE, tool("Cron")]
TURN = [said(), user("on")]
each_wire = pytest.mark.parametrize("dialect", dialects.ALL, ids=lambda each: each.name)


def billed(stamp):
    return system(f"x-anthropic-billing-header: cc_version=2; cch={stamp};\nBe brief.")


# For each option: two requests, of which the second would break the cache.
CASES = {
    "drop_billing_line": [
        request([billed(1), user()], PLAIN, "glm-5.3"),
        request([billed(2), user(), *TURN], PLAIN, "glm-5.3"),
    ],
    "split_system": [
        request([system("A."), user()], PLAIN),
        request([system("A.\n\nPlan mode."), user(), *TURN], PLAIN),
    ],
    "pin_system": [
        request([system("A.\nPush."), user()], PLAIN),
        request([system("A.\nPull."), user(), *TURN], PLAIN),
    ],
    "hold_tools": [
        request([system(), user()], PLAIN),
        request([system(), user(), *TURN], PLAIN[:0:-1]),
    ],
    "system_in_place": [
        request([system(), user()], PLAIN, "deepseek-v4-pro"),
        request([system(), user(), *TURN, system("Plan.")], PLAIN, "deepseek-v4-pro"),
    ],
}


@each_wire
@pytest.mark.parametrize("option", CASES)
def test_an_option_acts_says_so_and_can_be_turned_off(dialect, option):
    first, second = map(dialect.request, CASES[option])
    on = Rewriting(**{option: True})
    on.verdict(first)
    assert on.sentence(second) == "prefix intact"
    assert on.summary.acted == [option]
    off = Rewriting(**{option: False})
    assert (off(first), off(second)) == (first, second)


@each_wire
def test_a_stable_agent_keeps_every_byte(dialect):
    rewrite = Rewriting()
    history = [
        system(),
        system("A second one, ahead of the conversation."),
        user(),
        calling(("c", "Unknown", {})),
        result("c", "no"),
        *TURN,
    ]
    for length in (3, 5, 7):
        exchange = rewrite.begin(
            dialect.request(request(history[:length], PLAIN, "glm-5.3"))
        )
        exchange.answered(200)
        assert (exchange.body, exchange.reply.unwrapping) == (None, None)


@pytest.mark.parametrize("hosted", [[], [{"type": "web_search", "max_uses": 1}]])
def test_a_hosted_tool_that_is_removed_or_changed_is_not_held(hosted):
    rewrite = Rewriting()
    rewrite(request([user()], [*PLAIN, {"type": "web_search", "max_uses": 9}]))
    body = request([user(), *TURN], [*PLAIN, *hosted])
    assert rewrite(body) is body


@pytest.mark.parametrize(
    "own", [tool("tool_call"), tool("invoke", parameters=["tool_name", "args"])]
)
def test_an_agent_with_a_wrapper_of_its_own_is_left_alone(own):
    rewrite = Rewriting()
    tools = [tool("tool_search"), own]
    for body in (
        request([user()], tools),
        request([user(), *TURN], [*tools, tool("Late")]),
    ):
        assert rewrite(body) is body


def test_with_no_search_only_the_first_added_tool_costs_a_miss():
    rewrite = Rewriting()
    bodies = [
        request([user(), *TURN * n], list(map(tool, "ABC"[: n + 1]))) for n in range(3)
    ]
    first, second, third = map(rewrite, bodies)
    assert (names(first), names(second)) == (["A"], ["A", "B", WRAPPER])
    assert_extends(second, third)
    assert_nothing_hidden(bodies[2], third)


@pytest.mark.parametrize(
    ("model", "thinking", "expected"),
    [
        ("glm-5.2", None, {"type": "enabled", "clear_thinking": False}),
        (
            "glm-5.2",
            {"type": "disabled"},
            {"type": "disabled", "clear_thinking": False},
        ),
        ("glm-5.2", {"clear_thinking": True}, {"clear_thinking": True}),
        ("deepseek-flash", None, None),
    ],
)
def test_keep_thinking_speaks_only_where_the_client_is_silent(
    model, thinking, expected
):
    body = request([user()], PLAIN, model, thinking=thinking)
    assert Rewriting(keep_thinking=True)(body)["thinking"] == expected
    assert Rewriting()(body) is body


@each_wire
@pytest.mark.parametrize("reuses", [True, False])
def test_a_catalog_outlives_a_compaction(dialect, reuses):
    rewrite = Rewriting(reuse_catalog=reuses)
    listed, _ = dialect.prompt(rewrite(dialect.request(FIRST)))
    rewrite(dialect.request(LOADED, ["Cron"]))
    tools, told = dialect.prompt(
        rewrite(dialect.request(request([system(), user("Summary")], CRON)))
    )
    assert (tools == listed) is reuses
    assert ("Does Cron." in json.dumps(told)) is reuses
    assert "Does Cron." in json.dumps([tools, told])


@pytest.mark.parametrize(
    "tools", [BASE[1:], [tool("Bash", "Other."), *BASE[1:]], [*BASE, tool("New")]]
)
def test_no_tool_reaches_a_conversation_that_never_declared_it(tools):
    rewrite = Rewriting()
    rewrite(FIRST)
    rewrite(LOADED)
    sent = request([system(), user("Other")], tools)
    forwarded = rewrite(sent)
    assert set(names(forwarded)) - {WRAPPER} == set(names(sent)) - {
        dialects.PLACEHOLDER
    }
    assert_nothing_hidden(sent, forwarded)


def test_a_reused_catalog_never_shows_another_conversations_definition():
    rewrite = Rewriting()
    rewrite(FIRST)
    own = tool("Bash", "Other.")
    forwarded = rewrite(request([system(), user("Other")], [own, *BASE[1:]]))
    assert own in forwarded["tools"]
    assert "Does Bash." not in json.dumps(forwarded)


def test_twins_whose_calls_are_numbered_alike_load_in_opposite_orders():
    rewrite = Rewriting()
    latest = dict.fromkeys(["XY", "YX"], rewrite(FIRST))
    for loads in (1, 2, 3):
        for order, before in latest.items():
            history = [system(), user()]
            for number, name in enumerate(order[:loads]):
                history += search(f"call_{number}", f"select:{name}")
            sent = request(
                history + TURN * (loads == 3), [*BASE, *map(tool, order[:loads])]
            )
            latest[order] = rewrite(sent)
            assert_extends(before, latest[order])
            assert_nothing_hidden(sent, latest[order])


def test_fields_that_we_do_not_know_stay_on_a_system_message():
    declaring = {"role": "system", "tools": [tool("Late")]}
    later = {**system("Plan."), "name": "planner"}
    history = [user(), declaring, calling(("c", "Late", {})), result("c"), *TURN, later]
    after = Rewriting()(request(history))["messages"]
    assert after[:-1] == history[:-1]
    assert (after[-1]["role"], after[-1]["name"]) == ("user", "planner")


@pytest.mark.parametrize(
    ("model", "refused"), [("deepseek-flash", True), ("other", False)]
)
def test_the_wrapper_is_never_a_129th_tool(model, refused):
    tools = [*BASE[:2], *(tool(f"t{n}") for n in range(126))]
    outcome = Rewriting(models=["*"]).outcome(request([user()], tools, model))
    assert (outcome.body is None) is refused


def test_strict_tools_are_not_mixed_with_the_wrapper():
    body = request([user()], [tool("ToolSearch", strict=True)])
    assert "every tool is strict" in Rewriting().outcome(body).refusal


@each_wire
@pytest.mark.parametrize("tools", [BASE, PLAIN])
@pytest.mark.parametrize(
    ("change", "is_reordered"),
    [({}, True), ({"account": "other"}, False), ({"model": "glm-5.3"}, False)],
)
def test_a_new_conversation_gets_its_tools_in_the_cached_order(
    dialect, tools, change, is_reordered
):
    rewrite = Rewriting()
    first, _ = dialect.prompt(rewrite(dialect.request(request([user()], tools))))
    model = change.get("model", "deepseek-flash")
    second = dialect.request(request([user("Other.")], tools[::-1], model))
    listed, _ = dialect.prompt(rewrite(second, change.get("account", "key")))
    assert (listed == first) is is_reordered


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ({"required": ["a", "b"]}, {"required": ["b", "a"]}, True),
        ({"enum": [1, "]", None]}, {"enum": [None, 1, "]"]}, True),
        ({"type": ["string", "null"]}, {"type": ["null", "string"]}, True),
        ({"enum": ["a,b", "c,d"]}, {"enum": ["a,d", "c,b"]}, False),
        ({"enum": [[1, 2]]}, {"enum": [[2, 1]]}, False),
        ({"default": ["a", "b"]}, {"default": ["b", "a"]}, False),
        ({"title": '"enum":[1,2]'}, {"title": '"enum":[2,1]'}, False),
    ],
)
def test_order_that_means_nothing_is_no_change(one, other, is_same):
    def having(schema):
        function = {"name": "A", "parameters": {"properties": {"x": schema}}}
        return [{"type": "function", "function": function}]

    rewrite = Rewriting()
    rewrite(request([user()], having(one)))
    outcome = rewrite.outcome(request([user(), *TURN], having(other)))
    assert outcome.announced == ([] if is_same else ["A"])


@each_wire
@pytest.mark.parametrize(("prompt_tokens", "restarts_at"), [(0, 3), (20_000, 7)])
def test_outdated_text_is_bounded_by_the_prompts_size(
    dialect, prompt_tokens, restarts_at
):
    rewrite = Rewriting()
    restarts = []
    for turns in range(restarts_at + 2):
        tools = [tool("A", f"{'word' * 750} {turns}")]
        history = [system("word" * prompt_tokens), user(), *TURN * turns]
        outcome = rewrite.outcome(dialect.request(request(history, tools)))
        if outcome.started_again:
            restarts.append(turns)
            assert outcome.body is None
    assert restarts == [restarts_at]
