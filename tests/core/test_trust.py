"""What we stored stands in for the client's request only where that is safe."""

import json
import uuid

import pytest

from mitm_stable_tools.core.request.entry import is_random_id
from tests.support import dialects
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

each_wire = pytest.mark.parametrize("dialect", dialects.ALL, ids=lambda each: each.name)
TURN = [said(), user("on")]
PLAIN = [tool("A"), tool("B")]
PRIVATE = tool("Payroll", "Private words.")
ERROR = [b'{"error": {"message": "bad schema"}}']


def random_id():
    return f"call_0{uuid.uuid4().hex}"


def step(name="A", output="ran"):
    call_id = random_id()
    return [calling((call_id, name, {})), result(call_id, output)]


def listed(dialect, body):
    return [each["name"] for each in dialect.prompt(body)[0]]


def assert_grew(dialect, before, after):
    old_tools, old = dialect.prompt(before)
    new_tools, new = dialect.prompt(after)
    assert (new_tools, new[: len(old)]) == (old_tools, old)


@each_wire
@pytest.mark.parametrize("tools", [BASE, PLAIN])
@pytest.mark.parametrize(
    ("prompt", "turns", "session"),
    [
        ("Project two.", 1, ""),
        ("Project two.", 20, ""),
        ("Private one.", 2, ""),
        ("Private one.", 1, "another session"),
    ],
)
def test_two_projects_that_open_alike_share_nothing(
    dialect, tools, prompt, turns, session
):
    rewrite = Rewriting(pin_system=True)
    first = request([system("Private one."), user("hi")], [*tools, PRIVATE])
    rewrite(dialect.request(first), session="a session")
    second = request([system(prompt), user("hi"), *TURN * turns], tools)
    forwarded = rewrite(dialect.request(second), session=session)
    assert "Payroll" not in json.dumps(forwarded)
    assert dialect.prompt(forwarded)[1][0][1] == prompt


@each_wire
@pytest.mark.parametrize("turns", [1, 20])
def test_a_pinned_prompt_never_reaches_a_project_with_the_same_tools(dialect, turns):
    rewrite = Rewriting(pin_system=True)
    rewrite(dialect.request(request([system("Private one."), user("hi")])))
    second = request([system("Project two."), user("hi"), *TURN * turns])
    assert "Private" not in json.dumps(rewrite(dialect.request(second)))


@each_wire
def test_the_providers_call_ids_show_whose_plan_it_is(dialect):
    """Even after an edit of the system prompt, and requests that went around us."""
    rewrite = Rewriting()
    history = [user(), *step()]
    rewrite(dialect.request(request([system("Monday."), *history], PLAIN)))
    later = request([system("Tuesday."), *history, *TURN * 3], PLAIN[:1])
    assert listed(dialect, rewrite(dialect.request(later))) == ["A", "B"]


@pytest.mark.parametrize(
    "history", [[user("Other.")], [user(), *search("s1", "x", "No.")]]
)
def test_on_messages_only_its_own_references_load_a_tool(history):
    rewrite = Rewriting()
    rewrite(dialects.Messages.request({**FIRST, "tools": LOADED["tools"]}, ["Cron"]))
    rewrite(dialects.Messages.request(LOADED, ["Cron"]))
    other = request([system(), *history], LOADED["tools"])
    assert "Cron" not in json.dumps(rewrite(dialects.Messages.request(other, ["Cron"])))


@each_wire
@pytest.mark.parametrize("status", [400, 422, 200, 502])
@pytest.mark.parametrize("tools", [BASE, PLAIN])
def test_tools_that_the_provider_never_accepted_are_not_held(dialect, tools, status):
    rewrite = Rewriting()
    history = [system(), user(), *step()]
    bad = dialect.request(request(history, [*tools, tool("Bad")]))
    assert rewrite.exchange(bad, ERROR, status).summary.failed
    after = rewrite(dialect.request(request([*history, user("Again.")], tools)))
    assert "Bad" not in json.dumps(after)


@each_wire
@pytest.mark.parametrize(
    ("status", "lets_go"), [(400, True), (200, True), (429, False), (503, False)]
)
def test_held_tools_go_after_a_refusal_but_not_after_an_outage(
    dialect, status, lets_go
):
    rewrite = Rewriting()
    history = [system(), user(), *step()]
    rewrite(dialect.request(request(history, PLAIN, "glm-5.3")))
    history += TURN
    rewrite.exchange(dialect.request(request(history, PLAIN)), ERROR, status)
    after = rewrite(dialect.request(request([*history, user("Again.")], PLAIN[:1])))
    assert listed(dialect, after) == ["A", "B"][: 1 if lets_go else 2]


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_a_name_given_twice_goes_after_a_refusal(dialect):
    rewrite = Rewriting()
    history = [system(), user(), *step()]
    twice = [*PLAIN, PLAIN[1]]
    rewrite(dialect.request(request(history, twice, "glm-5.3")))
    rewrite.exchange(dialect.request(request(history + TURN, twice)), ERROR, 400)
    mended = dialect.request(request(history + TURN, PLAIN))
    assert rewrite(mended) is mended


@each_wire
def test_a_refusal_for_another_reason_costs_no_miss(dialect):
    rewrite = Rewriting()
    rewrite(dialect.request(FIRST))
    before = rewrite(dialect.request(LOADED, ["Cron"]))
    body = dialect.request({**LOADED, "messages": LOADED["messages"] + TURN}, ["Cron"])
    rewrite.exchange(body, ERROR, 400)
    assert_grew(dialect, before, rewrite(body))


@each_wire
@pytest.mark.parametrize("is_accepted", [True, False])
def test_after_two_refusals_the_clients_own_bytes_show_whose_fault_it_is(
    dialect, is_accepted
):
    rewrite = Rewriting()
    history = [system(), user()]
    is_own = []
    for reply in (None, None, dialect.reply() if is_accepted else None):
        history.append(user("Again."))
        body = dialect.request(request(history))
        exchange = rewrite.exchange(body, reply or ERROR, 200 if reply else 400)
        is_own.append(exchange.body is None)
    assert is_own == [False, False, True]
    later = rewrite.outcome(dialect.request(request([*history, *step()])))
    assert (later.body is None, "stay out" in later.refusal) == (is_accepted,) * 2
    assert rewrite.outcome(dialect.request(request([user("Other.")]))).body


@pytest.mark.parametrize(
    ("error", "is_refusal"),
    [
        ({"type": "overloaded_error", "message": "Overloaded"}, False),
        ({"code": 503, "message": "No."}, False),
        ({"code": "1302", "message": "Rate limit reached"}, False),
        ({"message": "Please try again later."}, False),
        ({"type": "invalid_request_error", "message": "bad `timeout` schema"}, True),
        ({"message": "Something else."}, True),
    ],
)
def test_an_outage_under_status_200_is_no_refusal(error, is_refusal):
    reply = [json.dumps({"error": error}).encode()]
    assert Rewriting().exchange(FIRST, reply).reply.is_refusal() is is_refusal


@pytest.mark.parametrize(
    "call_id",
    """call_0 call_0000000001 call_1234567890 call_00000000000a functions.ToolSearch:12
    ToolSearch0001 chatcmpl-tool-000000000000000000000017 toolcall12 call0123456789
    """.split(),  # noqa: SIM905
)
def test_counted_ids_do_not_pass_for_random(call_id):
    assert not is_random_id(call_id)


@pytest.mark.parametrize(
    "call_id",
    """call_3fa85f645717 toolu_01A09q90qw90lq917835lq9 call_-8123456789012345678
    call_00_kQxVzPbTmWnRcYdHsJfLgAeU call_3fa85f64-5717-4562-b3fc-2c963f66afa6
    """.split(),  # noqa: SIM905
)
def test_a_providers_ids_do(call_id):
    assert is_random_id(call_id)


def requiring_a_call(dialect, body):
    choice = {"type": "any"} if dialect is dialects.Messages else "required"
    return {**dialect.request(body), "tool_choice": choice}


@each_wire
@pytest.mark.parametrize("tools", [BASE, PLAIN])
def test_a_required_call_has_only_the_tools_on_offer(dialect, tools):
    rewrite = Rewriting()
    tools = [*tools, tool("Final")]
    history = [system(), user(), *step()]
    before = rewrite(dialect.request(request(history, tools)))
    history += TURN
    forced = rewrite(requiring_a_call(dialect, request(history, tools[-1:])))
    assert listed(dialect, forced) == ["Final"]
    history += step("Final")
    assert_grew(dialect, before, rewrite(dialect.request(request(history, tools))))


@each_wire
def test_a_tool_that_went_earlier_is_not_on_offer_either(dialect):
    rewrite = Rewriting()
    history = [system(), user(), *step()]
    rewrite(dialect.request(request(history, PLAIN)))
    rewrite(dialect.request(request(history + TURN, PLAIN[:1])))
    forced = requiring_a_call(dialect, request(history + TURN * 2, PLAIN[:1]))
    assert listed(dialect, rewrite(forced)) == ["A"]


@each_wire
@pytest.mark.parametrize("loads", [False, True])
def test_call_ids_that_are_made_anew_in_each_request_cost_no_miss(dialect, loads):
    rewrite = Rewriting()
    before = None
    for length in range(6):
        history = [system(), user()]
        tools = [*BASE, *PLAIN]
        if length > 1:
            tools = [*tools, tool("Cron")] if loads else tools[:-1]
        for number in range(length):
            is_load = loads and number == 1
            history += search(random_id(), "select:Cron") if is_load else step()
        after = rewrite(dialect.request(request(history, tools), ["Cron"]))
        assert_grew(dialect, before or after, after)
        before = after


@each_wire
def test_a_renewed_key_goes_on_with_the_conversation(dialect):
    rewrite = Rewriting()
    before = rewrite(dialect.request(FIRST), "first key")
    history = [*FIRST["messages"], *search(random_id(), "select:Cron")]
    for key in ("second key", "second key", "third key", "second key"):
        body = dialect.request(request(history, LOADED["tools"]), ["Cron"])
        after = rewrite(body, key)
        assert_grew(dialect, before, after)
        before = after
        history += step("Cron")


@each_wire
def test_another_key_is_never_sent_what_it_does_not_declare(dialect):
    rewrite = Rewriting(pin_system=True)
    history = [user(), *step()]
    first = request([system("Be brief.\nPrivate."), *history], [*PLAIN, PRIVATE])
    rewrite(dialect.request(first), "first key")
    for tools in (PLAIN, [*PLAIN, tool("Payroll")]):
        body = dialect.request(request([system("Be brief."), *history, *TURN], tools))
        assert "Private" not in json.dumps(rewrite(body, str(tools)))


@pytest.mark.parametrize("tools", [BASE, PLAIN])
def test_a_hosted_tools_token_is_forwarded_and_never_stored(tmp_path, tools):
    rewrite = Rewriting(tmp_path / "ledger")
    history = [system(), user()]
    for token, declared in [("one", tools), ("two", tools[::-1])]:
        hosted = {
            "type": "mcp",
            "server_label": "x",
            "authorization": f"secret {token}",
        }
        body = dialects.Responses.request(request(history, declared))
        body["tools"].insert(1, hosted)
        forwarded = rewrite(body)["tools"]
        assert forwarded.index(hosted) == (1 if tools is PLAIN else len(forwarded) - 1)
        assert forwarded[0]["name"] == tools[0]["function"]["name"]
        history += TURN
    rewrite.ledger.close()
    assert b"secret" not in (tmp_path / "ledger").read_bytes()


def test_on_lite_a_request_with_a_hosted_server_is_left_whole(tmp_path):
    rewrite = Rewriting(tmp_path / "ledger")
    body = dialects.Lite.request(FIRST)
    hosted = {"type": "mcp", "server_label": "x", "headers": {"key": "secret"}}
    body["input"][0]["tools"].append(hosted)
    assert "hosted MCP server" in rewrite.outcome(body).refusal
    rewrite.ledger.close()
    assert b"secret" not in (tmp_path / "ledger").read_bytes()


@each_wire
def test_a_signed_body_is_left_whole(dialect):
    outcome = Rewriting().outcome(dialect.request(LOADED, ["Cron"]), signed=True)
    assert (outcome.body, "signed" in outcome.refusal) == (None, True)


@each_wire
def test_a_pinned_prompt_never_reaches_a_project_whose_prompt_is_much_alike(dialect):
    rewrite = Rewriting(pin_system=True)
    rewrite(dialect.request(request([system("A\nB\nIn /private"), user("hi")])))
    second = request([system("A\nB\nIn /other"), user("hi"), *TURN * 2])
    assert "private" not in json.dumps(rewrite(dialect.request(second)))


def test_a_tool_that_one_conversation_lists_stays_deferred_in_another():
    rewrite = Rewriting()
    rewrite(dialects.Messages.request(request([user()], LOADED["tools"])))
    other = dialects.Messages.request(request([user("Hm.")], LOADED["tools"]), ["Cron"])
    assert "Cron" not in json.dumps(rewrite(other))


@each_wire
def test_a_refusal_is_forgotten_once_a_request_is_accepted(dialect):
    rewrite = Rewriting()
    history = [system(), user(), *step()]
    rewrite(dialect.request(request(history, PLAIN)))
    rewrite.exchange(dialect.request(request(history + TURN, PLAIN)), ERROR, 400)
    rewrite.exchange(dialect.request(request(history + TURN, PLAIN)), dialect.reply())
    after = rewrite(dialect.request(request(history + TURN * 2, PLAIN[:1])))
    assert listed(dialect, after) == ["A", "B"]


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
@pytest.mark.parametrize("compacted", [True, False])
def test_a_tool_that_has_run_is_announced_as_it_was_at_its_load(dialect, compacted):
    """So the words cannot depend on whether it has run, and must be true either way."""
    rewrite = Rewriting()
    rewrite(dialect.request(FIRST))
    rewrite(dialect.request(LOADED, ["Cron"]))
    history = [*LOADED["messages"], *step("Cron")]
    tools = [*BASE, tool("Cron", "Reworded.")]
    if compacted:
        history, tools = [system(), user("Summary: Cron ran.")], LOADED["tools"]
    text = dialect.prompt(rewrite(dialect.request(request(history, tools))))[1][-1][1]
    assert WRAPPER in text
    assert "not run" not in text
    assert f"Call {WRAPPER}" not in text


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_a_reply_that_broke_off_keeps_its_plan(dialect):
    rewrite = Rewriting()
    first = rewrite.exchange(dialect.request(FIRST), dialect.reply()[:1])
    assert first.summary.failed
    assert_grew(dialect, first.forwarded, rewrite(dialect.request(LOADED, ["Cron"])))
