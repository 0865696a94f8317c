"""Where the wrapper cannot work, loaded tools are declared natively."""

import json
import time

import pytest

from tests.support import dialects
from tests.support.rewriting import Rewriting
from tests.support.wire import (
    BASE,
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

pytestmark = pytest.mark.parametrize(
    "dialect", dialects.WRAPPING, ids=lambda each: each.name
)
CRON = tool("Cron")
CRON["function"]["parameters"]["required"] = ["title"]


def through_wrapper(arguments):
    return [("c", WRAPPER, json.dumps({"name": "Cron", "arguments": arguments}))]


GOOD = through_wrapper({"title": "x"})
EMPTY = through_wrapper({})
UNTYPED = through_wrapper({"title": 3})
GARBLED = [("c", WRAPPER, "<arg_key>title")]
OTHER_TOOL = [("c", "Bash", '{"title":"ls"}')]
SEARCH_AGAIN = [("c", "ToolSearch", '{"query":"select:Cron"}')]


class Agent:
    """It has loaded Cron. Each step is a request, which the model answers as given."""

    def __init__(self, dialect, path=None, rewrite=None, opening="hello"):
        self.dialect = dialect
        self.rewrite = rewrite or Rewriting(path)
        self.history = [system(), user(opening)]
        self.tools = list(BASE)
        self.step(OTHER_TOOL)
        self.load(CRON)

    def load(self, loaded):
        self.tools.append(loaded)
        name = loaded["function"]["name"]
        self.history += search(f"s{len(self.history)}", f"select:{name}")

    def step(self, calls):
        listed = self.ask(calls)
        call_id = f"c{len(self.history)}"
        self.history += [calling((call_id, "Cron", {})), result(call_id, "Error.")]
        return listed

    def search(self, query, beside=()):
        self.ask([("s", "ToolSearch", json.dumps({"query": query})), *beside])
        self.history += search(f"s{len(self.history)}", query)

    def ask(self, calls):
        deferred = [each["function"]["name"] for each in self.tools[len(BASE) :]]
        body = self.dialect.request(request(self.history, self.tools), deferred)
        self.last = self.rewrite.exchange(body, self.dialect.reply(*calls))
        tools, self.prompt = self.dialect.prompt(self.last.forwarded)
        return [each["name"] for each in tools]


@pytest.mark.parametrize("failure", [EMPTY, UNTYPED, GARBLED])
def test_two_failures_in_a_row_list_the_tool_from_then_on(dialect, failure):
    agent = Agent(dialect)
    for _ in range(2):
        assert agent.step(failure) == ["Bash", "ToolSearch", WRAPPER]
        assert not agent.last.summary.gave_way
    assert agent.step(OTHER_TOOL) == ["Bash", "ToolSearch", "Cron"]
    assert agent.last.summary.gave_way
    assert WRAPPER not in json.dumps(agent.last.forwarded)

    before = agent.prompt
    assert agent.step(OTHER_TOOL) == ["Bash", "ToolSearch", "Cron"]
    assert agent.prompt[: len(before)] == before
    assert not agent.last.summary.gave_way


@pytest.mark.parametrize(
    ("between", "gives_way"), [(GOOD, False), (OTHER_TOOL, True), (SEARCH_AGAIN, True)]
)
def test_only_a_good_wrapper_call_ends_the_run(dialect, between, gives_way):
    agent = Agent(dialect)
    for calls in (EMPTY, between, EMPTY):
        agent.step(calls)
    assert ("Cron" in agent.step(GOOD)) is gives_way


@pytest.mark.parametrize(
    ("queries", "beside", "gives_way"),
    [
        (["select:Cron"] * 2, [], True),
        (["select:Cron"], [], False),
        (["select:Cron"] * 2, OTHER_TOOL, False),
        (["select:Cron,Mail", "select:Cron,Post"], [], False),
        (["select:Bash"] * 3, [], False),
        (["schedule", "timer", "calendar"], [], False),
    ],
)
def test_a_model_that_keeps_loading_one_tool_gets_it_natively(
    dialect, queries, beside, gives_way
):
    agent = Agent(dialect)
    for query in queries:
        agent.search(query, beside)
    assert ("Cron" in agent.step(GOOD)) is gives_way
    assert ("just loaded" in agent.last.summary.gave_way) is gives_way


def test_selecting_a_tool_again_later_is_no_failure(dialect):
    agent = Agent(dialect)
    agent.step(EMPTY)
    agent.search("select:Cron")
    assert WRAPPER in agent.step(GOOD)


@pytest.mark.parametrize("client_finds_a_call", [False, True])
def test_a_silent_reply_is_a_failure_unless_the_client_finds_a_call(
    dialect, client_finds_a_call
):
    agent = Agent(dialect)
    silent = [each.replace(b"Done.", b"") for each in dialect.reply()]
    for _ in range(3):
        body = dialect.request(request(agent.history, agent.tools), ["Cron"])
        exchange = agent.rewrite.exchange(body, silent)
        if client_finds_a_call:
            agent.history += [
                calling(("c", "Cron", {"title": "x"})),
                result("c", "Ok."),
            ]
        else:
            agent.history.append(user("Go on."))
    expected = "" if client_finds_a_call else "a reply had no text and no call"
    assert exchange.summary.gave_way == expected


def test_the_count_and_the_decision_survive_a_restart(dialect, tmp_path):
    agent = Agent(dialect, tmp_path / "ledger")
    listed = []
    for calls in (EMPTY, EMPTY, OTHER_TOOL, OTHER_TOOL):
        agent.rewrite.ledger.close()
        agent.rewrite = Rewriting(tmp_path / "ledger")
        listed.append(WRAPPER in agent.step(calls))
    assert listed == [True, True, False, False]


def test_afterwards_loads_are_native_and_all_else_stays_stable(dialect):
    agent = Agent(dialect)
    for calls in (EMPTY, EMPTY, OTHER_TOOL):
        agent.step(calls)
    agent.load(tool("Mail"))
    listed = agent.step(OTHER_TOOL)
    assert listed == ["Bash", "ToolSearch", "Cron", "Mail"]

    agent.tools[:2] = agent.tools[1::-1]
    agent.history += [said(), user(), system("Plan mode.")]
    assert agent.step(GOOD) == listed
    assert agent.prompt[-1][0] == "user"
    # The model may still copy the wrapper from its own earlier calls.
    assert dialect.calls(agent.last.received)[0][1] == "Cron"


def has_wrapper(rewrite, dialect, opening, replies):
    """Whether a new conversation starts with it. The model then answers as given."""
    agent = Agent(dialect, rewrite=rewrite, opening=opening)
    started_with_it = WRAPPER in json.dumps(agent.last.forwarded)
    for calls in (*replies, OTHER_TOOL):
        agent.step(calls)
    return started_with_it


def test_two_conversations_in_a_row_pause_the_wrapper_for_a_day(dialect, monkeypatch):
    rewrite = Rewriting()
    spoiled = [EMPTY, EMPTY]
    days = [spoiled, [GOOD], spoiled, spoiled, []]
    found = [has_wrapper(rewrite, dialect, str(n), day) for n, day in enumerate(days)]
    assert found == [True, True, True, True, False]

    first = dialect.request(request([user("Other.")]))
    assert "for a day" in rewrite.outcome(first).advice
    assert WRAPPER in json.dumps(rewrite(first, account="another key"))
    assert WRAPPER in json.dumps(rewrite({**first, "model": "glm-5.3"}))
    tomorrow = time.time() + 86401
    monkeypatch.setattr(time, "time", lambda: tomorrow)
    assert has_wrapper(rewrite, dialect, "Tomorrow.", [])


def test_it_is_said_once_though_that_request_has_to_be_retried(dialect):
    agent = Agent(dialect)
    for calls in (EMPTY, EMPTY):
        agent.step(calls)
    body = dialect.request(request(agent.history, agent.tools), ["Cron"])
    tries = [agent.rewrite.exchange(body, [], 503).rewrite for _ in range(2)]
    assert [bool(each.gave_way) for each in tries] == [True, False]
    assert tries[0].body == tries[1].body


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"title": "x"}, "no name"),
        ({"name": "Cron", "arguments": [1]}, "the arguments are no object"),
    ],
)
def test_the_result_of_an_unreadable_call_says_what_was_wrong(
    dialect, arguments, fault
):
    agent = Agent(dialect)
    agent.history += [calling(("w", WRAPPER, arguments)), result("w", "No such tool.")]
    agent.step(GOOD)
    role, text = said_then = agent.prompt[-1]
    assert (role, text.startswith("No such tool.\n\n")) == ("tool", True)
    assert f"could not be read: {fault}." in text
    agent.step(GOOD)
    assert said_then in agent.prompt


@pytest.mark.parametrize("always", [False, True])
def test_a_small_model_gets_all_but_the_wrapper_unless_it_is_asked_for(dialect, always):
    rewrite = Rewriting(always=always)
    history = [
        system(),
        user(),
        *search("s", "select:Cron"),
        said(),
        user(),
        system("P."),
    ]
    for length, tools in ((2, BASE), (None, [*BASE, CRON])):
        body = request(history[:length], tools, "deepseek-r1-distill-qwen-7b")
        outcome = rewrite.outcome(dialect.request(body, ["Cron"]))
    listed, prompt = dialect.prompt(json.loads(outcome.body))
    assert listed[-1]["name"] == (WRAPPER if always else "Cron")
    assert prompt[-1][0] == "user"
    assert ("stable_tools_always=true" in outcome.advice) is not always
