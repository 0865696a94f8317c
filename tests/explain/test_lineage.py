"""Which earlier request a new one is judged by, in one run and after a restart."""

import sqlite3
from contextlib import closing

import pytest

from mitm_stable_tools.explain.verdict import Cause
from tests.support import dialects
from tests.support.caching import Talk, no_counters, no_hit
from tests.support.wire import said, system, tool, user


@pytest.fixture(params=dialects.ALL, ids=lambda each: each.name)
def talk(request, tmp_path):
    return Talk(request.param, tmp_path / "ledger")


@pytest.fixture(params=["one run", "restarted"])
def pause(request, talk):
    return talk.restart if request.param == "restarted" else lambda: talk


@pytest.mark.parametrize("goes_on", [True, False])
def test_an_edit_of_the_last_reply_is_a_break(talk, pause, goes_on):
    talk.send().turn("Go on. " * 300, "One answer. " * 200).send()
    talk.history[-2] = said("Another answer. " * 200)
    if goes_on:
        talk.turn()
    pause().send()
    assert (talk.cause, talk.conversations) == (Cause.MESSAGE_CHANGED, 1)


def test_a_reply_that_was_asked_for_again_is_no_edit(talk, pause):
    talk.send().turn(answer="One answer. " * 200).send()
    del talk.history[-2:]
    talk.send().turn(answer="Another answer. " * 200)
    assert pause().send().cause is Cause.INTACT


def test_a_rewritten_opening_is_a_break_if_the_later_history_is_known(talk, pause):
    talk.send().steps(2).turn()
    talk.history[1] = user("Quite another opening. " * 100)
    pause().send()
    assert (talk.cause, talk.conversations) == (Cause.MESSAGE_CHANGED, 1)
    assert talk.last.finding.tokens > 1000


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [("s", "s", Cause.MESSAGE_CHANGED), ("s", "t", Cause.NEW), ("", "", Cause.NEW)],
)
def test_with_no_later_history_only_the_session_shows_it(
    talk, pause, first, second, cause
):
    talk.session = first
    talk.send().turn()
    talk.session = second
    talk.history[1] = user("Quite another opening. " * 100)
    assert pause().send().cause is cause


def test_a_compaction_and_a_subagent_are_new_within_a_session(talk, pause):
    talk.session = "s"
    talk.send().steps(3)
    talk.history[1:] = [user("A summary."), said(), user("Go on.")]
    assert pause().send().cause is Cause.NEW
    talk.history = [system("A subagent."), user("Look.")]
    assert pause().send().cause is Cause.NEW
    assert talk.conversations == 3


def test_two_sessions_that_open_alike_are_two_conversations(talk, pause):
    for talk.session in ("s", "t"):
        assert pause().send().cause is Cause.NEW
    assert talk.conversations == 2


def test_reasoning_is_no_sign_of_the_same_conversation(talk):
    for task in ("Paint", "Sweep"):
        reply = {**said(f"{task}ed."), "reasoning_content": f"I {task}."}
        talk.history[1:] = [user(f"{task} it. " * 100), reply, user(f"{task} more.")]
        assert talk.send().cause is Cause.NEW


def test_forks_and_rewinds_break_nothing(talk, pause):
    talk.send().steps(4).turn("Suggest something.").send()
    talk.history[-1] = user("Go on.")
    assert pause().send(no_counters).cause is Cause.INTACT
    del talk.history[6:]
    talk.turn("Rather this.")
    assert pause().send(no_counters).cause is Cause.INTACT
    assert talk.conversations == 1


def test_a_renewed_key_continues_the_conversation(talk, pause):
    talk.send().steps(1)
    for talk.account in ("second", "third"):
        assert pause().step().send().cause is Cause.INTACT
    talk.account = "fourth"
    assert pause().step().send(no_hit).cause is Cause.API_KEY
    assert talk.conversations == 1


@pytest.mark.parametrize("call_id", ["call_0", "functions.ToolSearch:12"])
def test_keys_stay_apart_where_any_conversation_could_have_the_ids(talk, call_id):
    talk.send().step(call_id).send()
    talk.account = "someone else"
    assert (talk.turn().send().cause, talk.conversations) == (Cause.NEW, 2)


def test_another_host_has_another_cache(tmp_path):
    here = Talk(ledger=tmp_path / "ledger").send().steps(2)
    there = Talk(ledger=tmp_path / "ledger", host="other.invalid")
    there.history = here.step().history
    assert there.send().cause is Cause.NEW


def test_two_proxies_with_one_ledger_see_each_others_requests(tmp_path):
    talk = Talk(ledger=tmp_path / "ledger").send()
    proxies = [talk.proxy, Talk(ledger=tmp_path / "ledger").proxy]
    for talk.proxy in proxies * 3:
        assert talk.step().send(no_hit).cause is Cause.PROVIDER
        assert talk.last.finding.tokens == talk.summaries[-2].usage.prompt


def test_one_agents_forks_do_not_push_out_an_idle_conversation(tmp_path):
    talk = Talk(ledger=tmp_path / "ledger").send().steps(2)
    idle = talk.history
    for number in range(150):
        talk.cache.prompts.clear()
        talk.cache_without_us.prompts.clear()
        talk.history = [system(), user(), said(), user(f"Fork {number}.")]
        talk.send(no_counters)
    talk.history = idle
    assert talk.restart().step().send(no_counters).cause is Cause.INTACT


@pytest.mark.parametrize("damage", ["''", "'{}'", "NULL", "substr(request, 2)"])
def test_a_damaged_row_is_passed_over(tmp_path, damage):
    talk = Talk(ledger=tmp_path / "ledger").send()
    assert talk.restart().send().cause is Cause.INTACT
    [file] = tmp_path.glob("*fingerprints")
    with closing(sqlite3.connect(file)) as db, db:
        db.execute(f"UPDATE branches SET request = {damage}")
    assert talk.restart().send().cause is Cause.NEW


def test_a_name_that_json_cannot_hold_is_remembered(talk):
    talk.tools = [tool("cut\ud83d")]
    assert talk.send().restart().step().send().cause is Cause.INTACT


def test_a_request_is_not_blamed_for_what_a_later_one_cached():
    talk = Talk().send().step().step()
    talk.now = 1
    slow = talk.begin()
    counted = talk.cache.count(talk.body)
    talk.now = 2
    talk.send()
    slow.answered(200, now=3)
    slow.reply.failure = lambda: ""
    slow.reply.counters = lambda: (
        counted.model_copy(update={"cached": counted.cached + 500}),
        "",
    )
    assert slow.end(now=3).finding.cause is Cause.INTACT


@pytest.mark.parametrize("keys", [1, 50])
def test_none_of_a_teams_conversations_is_forgotten(tmp_path, keys):
    """Each breaks at every request, and so leaves a branch behind each time."""
    talk = Talk(ledger=tmp_path / "ledger", hold_tools=False)
    histories = [[system(), user(f"Task {number}.")] for number in range(250)]
    for step in range(3):
        talk.tools = [tool("A", f"Step {step}.")]
        for number, talk.history in enumerate(histories):
            talk.cache.prompts.clear()
            talk.cache_without_us.prompts.clear()
            talk.account = f"key {number % keys}"
            talk.send(no_counters).turn()
            assert (talk.cause is Cause.NEW) == (step == 0)
        talk.restart()
    assert talk.conversations == 250
