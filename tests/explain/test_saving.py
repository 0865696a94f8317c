"""What we claim to have saved, beside what a simulated cache really saved."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mitm_stable_tools.core.reply.report import Usage
from tests.support import dialects
from tests.support.caching import SYSTEM, TOOLS, Talk, no_counters, no_hit
from tests.support.wire import system, user

each_wire = pytest.mark.parametrize(
    "dialect", dialects.WRAPPING, ids=lambda each: each.name
)


def tool_comes_and_goes(talk, restart_every=0, reported=lambda usage: usage):
    """As Kimi Code does. Without us, the provider soon has both arrays cached."""
    talk.send(reported)
    for number in range(1, 12):
        if restart_every and number % restart_every == 0:
            talk.restart()
        if number % 2:
            talk.tools = TOOLS[:1]
            talk.step()
        else:
            talk.tools = TOOLS
            talk.turn()
        talk.send(reported)
    return totals(talk)


def totals(talk):
    saved = sum(summary.saved for summary in talk.summaries)
    return saved, sum(summary.prevented for summary in talk.summaries)


@each_wire
def test_the_estimate_is_near_what_the_cache_saved(dialect):
    talk = Talk(dialect)
    saved, _ = tool_comes_and_goes(talk)
    truth = talk.cache_without_us.read - talk.cache.read
    assert truth > 2000
    assert saved == pytest.approx(truth, rel=0.1)


@each_wire
@pytest.mark.parametrize("every", [1, 3, 4])
def test_a_restart_changes_no_figure(dialect, every, tmp_path):
    restarted = tool_comes_and_goes(Talk(dialect, tmp_path / "ledger"), every)
    assert restarted == tool_comes_and_goes(Talk(dialect))


def test_a_change_that_would_have_hit_anyway_is_no_prevented_miss():
    talk = Talk().send().steps(2)
    talk.tools = TOOLS[:1]
    assert talk.turn().send().last.prevented
    talk.tools = TOOLS
    assert not talk.turn().send().last.prevented


def test_nothing_is_saved_where_the_counters_show_no_hit():
    saved, prevented = tool_comes_and_goes(Talk(), reported=no_hit)
    assert saved <= 0
    assert prevented == 0


@pytest.mark.parametrize(("short_by", "saved"), [(0, 5000), (1000, 4000), (4000, 0)])
def test_a_hit_that_falls_short_takes_from_the_saving(short_by, saved):
    talk = Talk().send().steps(8)
    talk.tools = TOOLS[::-1]
    talk.turn().send(
        lambda usage: Usage(prompt=usage.prompt, cached=usage.cached - short_by)
    )
    assert talk.last.saved == pytest.approx(saved, rel=0.1)
    assert talk.last.prevented == (short_by == 0)


@pytest.mark.parametrize(("pause", "saves"), [(600, True), (3 * 3600, False)])
def test_with_no_counters_nothing_is_claimed_once_the_cache_may_have_expired(
    pause, saves
):
    talk = Talk(host="api.deepseek.com").send().steps(2)
    talk.tools = TOOLS[::-1]
    talk.now = pause
    talk.turn().send(no_counters)
    assert (talk.last.saved > 0, talk.last.prevented) == (saves, saves)


@pytest.mark.parametrize(
    ("host", "model", "dialect", "claimed"),
    [
        ("api.z.ai", "glm-5.3", dialects.Chat, True),
        ("api.deepseek.com", "deepseek-flash", dialects.Responses, True),
        ("api.deepseek.com", "deepseek-flash", dialects.Chat, False),
        ("gateway.invalid", "deepseek-flash", dialects.Chat, False),
    ],
)
def test_the_billing_line_counts_only_where_it_is_known_to_be_read(
    host, model, dialect, claimed
):
    talk = Talk(dialect, host=host)
    talk.model = model
    for stamp in "123":
        talk.history[0] = system(f"x-anthropic-billing-header: cch={stamp};\n{SYSTEM}")
        talk.step().send()
    assert (talk.last.saved > 1000, talk.last.prevented) == (claimed, claimed)


def test_an_agent_that_we_leave_alone_is_saved_nothing():
    talk = Talk().send().steps(2).step().send(no_hit).steps(1)
    assert [summary.saved for summary in talk.summaries] == [0] * 5


def test_a_lagging_cache_does_not_make_our_cached_additions_a_cost():
    talk = Talk().send().steps(4)
    talk.tools = TOOLS[:1]  # we go on sending the other, of about 400 tokens
    talk.steps(2).step()
    talk.send(lambda usage: Usage(prompt=usage.prompt, cached=usage.cached - 300))
    assert -50 < talk.last.saved <= 0


COUNTS = st.sampled_from([0, 1, 300, 2500, 3000, 10**9])
ANY_COUNTERS = st.none() | st.builds(
    Usage,
    prompt=COUNTS,
    cached=st.none() | COUNTS,
    written=COUNTS,
)


@given(st.lists(st.tuples(ANY_COUNTERS, st.booleans()), min_size=1, max_size=3))
def test_any_counters_get_a_verdict_and_no_hit_saves_nothing(replies):
    talk = Talk()
    for usage, reorders in replies:
        if reorders:
            talk.tools = talk.tools[::-1]
        talk.step().send(lambda _, usage=usage: usage)
        assert talk.last.finding.tokens >= 0
        if usage and usage.prompt and usage.cached == 0:
            assert talk.last.saved <= 0
            assert not talk.last.prevented


@each_wire
def test_a_held_line_and_a_new_sessions_order_are_prevented_misses(dialect):
    talk = Talk(dialect)
    talk.session = "s"
    for minute in range(3):
        talk.history[0] = system(f"{SYSTEM}\nIt is 09:0{minute}.")
        talk.step().send()
    assert (talk.last.prevented, talk.last.held_lines) == (True, [3])

    talk.session, talk.tools = "t", talk.tools[::-1]
    talk.history = [system(f"{SYSTEM}\nIt is 09:00."), user("Another task.")]
    assert talk.send().last.prevented
