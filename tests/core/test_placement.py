"""Where text goes that we move or write: each row of the table, on each wire."""

import pytest

from tests.support import dialects
from tests.support.dialects import Chat, Messages, Responses
from tests.support.rewriting import Rewriting
from tests.support.wire import (
    BASE,
    calling,
    request,
    result,
    said,
    search,
    system,
    tool,
    user,
)

each_wire = pytest.mark.parametrize("dialect", dialects.ALL, ids=lambda each: each.name)
PLAIN = [tool("A")]
STEP = [calling(("c", "A", {})), result("c", "ran")]
MARK = {"cache_control": {"type": "ephemeral"}}


def reminder(text):
    return f"<system-reminder>\n{text}\n</system-reminder>"


def read(dialect, history, model="glm-5.3", tools=PLAIN, rewrite=None, **fields):
    """What the model reads after the opening, but for its calls."""
    body = dialect.request(
        request([system(), user(), *history], tools, model, **fields)
    )
    prompt = dialect.prompt((rewrite or Rewriting())(body))[1][2:]
    return [(role, text) for role, text in prompt if role != "call" and text]


@each_wire
@pytest.mark.parametrize("tools", [PLAIN, BASE, [*PLAIN, tool("tool_call")]])
def test_a_status_joins_a_result_and_an_instruction_never_does(dialect, tools):
    history = [system("Hello.\n9 left"), *STEP, system("8 left"), system("Plan.")]
    assert read(dialect, [*history, system("7 left")], tools=tools) == [
        ("user", reminder("Hello.\n9 left")),
        ("tool", f"ran\n\n{reminder('8 left')}"),
        ("user", reminder("Plan.")),
        ("user", reminder("7 left")),
    ]


@each_wire
@pytest.mark.parametrize(
    ("earlier", "notice", "is_status"),
    [
        (["Budget:\n1,000 left"], "Budget:\n999 left", True),
        (["9 left", "Plan."], "8 left", True),
        (["9 left"], "8 left\nPlan.", False),
        (["Plan.", "Do not plan."], "Plan.", False),
        ([], "8 left", False),
    ],
)
def test_what_counts_as_a_status(dialect, earlier, notice, is_status):
    history = [*map(system, earlier), *STEP, system(notice)]
    assert read(dialect, history)[-1][0] == ("tool" if is_status else "user")


@each_wire
def test_a_notice_waits_for_the_results_of_all_open_calls(dialect):
    calls = calling(("a", "A", {}), ("b", "A", {}))
    history = [
        calls,
        system("One."),
        result("a", "x"),
        system("Two."),
        result("b", "y"),
    ]
    assert read(dialect, [*history, system("Three."), said()]) == [
        ("tool", "x"),
        ("tool", "y"),
        *[("user", reminder(text)) for text in ("One.", "Two.", "Three.")],
        ("assistant", "Done."),
    ]


def test_on_responses_a_notice_may_stand_between_two_calls():
    first, second = calling(("a", "A", {})), calling(("b", "A", {}))
    history = [first, system("One."), second, result("a", "x"), result("b", "y")]
    assert [role for role, _ in read(Responses, history)] == ["tool", "tool", "user"]


@each_wire
def test_where_a_user_message_drops_reasoning_a_notice_stays_as_it_was_sent(dialect):
    history = [system("9 left"), *STEP, system("Plan."), system("8 left")]
    assert read(dialect, history, "glm-5.2") == [
        ("user", reminder("9 left")),
        ("tool", f"ran\n\n{reminder('8 left')}"),
        ("system", "Plan."),
    ]


@pytest.mark.parametrize(
    ("model", "clears", "settings", "role"),
    [
        ("glm-5.3", True, {}, "system"),
        ("glm-5.2", False, {}, "user"),
        ("glm-5.2", None, {"keep_thinking": True}, "user"),
    ],
)
def test_the_request_may_say_whether_reasoning_is_dropped(
    model, clears, settings, role
):
    history = [*STEP, system("Plan.")]
    thinking = {"clear_thinking": clears}
    found = read(Chat, history, model, rewrite=Rewriting(**settings), thinking=thinking)
    assert found[-1][0] == role


@pytest.mark.parametrize(
    ("host", "dialect", "model", "role"),
    [
        ("api.deepseek.com", Chat, "deepseek-flash", "system"),
        ("api.deepseek.com", Messages, "deepseek-v4-pro", "system"),
        ("api.deepseek.com", Responses, "deepseek-flash", "system"),
        ("api.deepseek.com", Chat, "deepseek-v4-pro", "user"),
        ("gateway", Messages, "glm-5.3", "user"),
        ("gateway", Chat, "glm-5.2", "tool"),
    ],
)
def test_a_new_definition_goes_where_the_route_allows(host, dialect, model, role):
    rewrite = Rewriting(host=host)
    read(dialect, [], model, rewrite=rewrite)
    found = read(dialect, STEP, model, [tool("A", "Anew.")], rewrite)
    assert (found[-1][0], "Anew." in found[-1][1]) == (role, True)


def test_a_definition_that_differs_only_in_digits_is_no_status():
    rewrite = Rewriting()
    for steps in range(3):
        found = read(
            Chat, STEP * steps, tools=[tool("A", f"v{steps}")], rewrite=rewrite
        )
    assert [role for role, _ in found] == ["tool", "user"] * 2


@each_wire
def test_a_searchs_result_holds_only_what_it_loaded(dialect):
    rewrite = Rewriting()
    read(dialect, [], tools=[*BASE, tool("Old")], rewrite=rewrite)
    tools = [tool("Bash", "Anew."), *BASE[1:], tool("Cron")]
    found = read(dialect, search("s", "select:Cron"), tools=tools, rewrite=rewrite)
    [answer] = [text for role, text in found if role == "tool"]
    notices = "".join(text for role, text in found if role == "user")
    assert "Tool loaded: Cron" in answer
    for news in ("Anew.", "Tool removed: Old"):
        assert (news in answer, news in notices) == (False, True)


def test_nothing_joins_a_reference_that_we_leave_to_the_provider():
    history = [system("9 left"), *search("s", "select:A"), system("8 left")]
    found = read(Messages, history, tools=[*BASE, *PLAIN, tool("CallLoadedTool")])
    assert found[-1] == ("user", reminder("8 left"))


@pytest.mark.parametrize("dialect", [Chat, Messages], ids=lambda each: each.name)
@pytest.mark.parametrize("text", ["8 left", "Plan."])
def test_a_moved_message_keeps_its_cache_mark(dialect, text):
    body = dialect.request(request([system(), user(), system("9 left"), *STEP], PLAIN))
    body["messages"].append(system([{"type": "text", "text": text, **MARK}]))
    last = Rewriting()(body)["messages"][-1]["content"][-1]
    assert last["cache_control"] == MARK["cache_control"]
    assert text in str(last)
