"""The one reading of counters, and the one rule for a miss."""

from itertools import pairwise

import pytest

from mitm_stable_tools.explain.counters import CounterHabits, Counts, Loss

PROMPTS = [20_000, 21_500, 45_000, 46_800, 48_000, 49_700]


def honest(prompt, cached):
    return Counts(prompt, cached)


def honest_with_writes(prompt, cached):
    return Counts(prompt, cached, written=prompt - cached - 3)


def reads_twice(prompt, cached):
    return Counts(prompt + cached, cached)


def writes_twice(prompt, cached):
    return Counts(2 * prompt - cached, cached, written=prompt - cached)


def both_twice(prompt, cached):
    return Counts(2 * prompt, cached, written=prompt - cached)


def zero_left_out(prompt, cached):
    return Counts(prompt, cached or None)


def day(counting, misses_at=None):
    hits = [0, *(prompt // 64 * 64 for prompt in PROMPTS[:-1])]
    if misses_at:
        hits[misses_at] = 0
    return list(map(counting, PROMPTS, hits))


each_habit = pytest.mark.parametrize(
    "counting",
    [honest, honest_with_writes, reads_twice, writes_twice, both_twice, zero_left_out],
)


@each_habit
def test_only_the_real_miss_is_found_as_the_replies_come(counting):
    habits = CounterHabits()
    missed = []
    for previous, counts in pairwise(day(counting, misses_at=4)):
        habits.note(counts, previous)
        loss = habits.loss(previous, counts)
        missed.append(loss.is_miss() and loss.tokens)
    assert missed == [False, False, False, PROMPTS[3], False]


@each_habit
def test_afterwards_every_prompt_reads_true(counting):
    habits = CounterHabits()
    for previous, counts in pairwise(day(counting)):
        habits.note(counts, previous)
    assert [habits.read(counts).prompt for counts in day(counting)] == PROMPTS


@each_habit
def test_a_providers_own_counters_are_never_corrected(counting):
    habits = CounterHabits(is_providers_own=True)
    for previous, counts in pairwise(day(counting)):
        habits.note(counts, previous)
    assert list(map(habits.read, day(counting))) == day(counting)


def test_one_coincidence_alters_no_figure_and_a_later_reply_rules_it_out():
    habits = CounterHabits()
    first, second = Counts(15_000, 5000), Counts(30_000, 10_000)
    habits.note(second, first)
    assert habits.read(second) == second
    habits.note(Counts(31_000, 30_000), second)
    assert habits.loss(first, second).tokens == 5000


@pytest.mark.parametrize("earlier", [[], [Counts(900, 0), Counts(950, 900)]])
def test_a_missing_counter_is_zero_only_where_zero_is_never_written(earlier):
    habits = CounterHabits()
    for counts in earlier:
        habits.note(counts)
    assert habits.loss(Counts(950), Counts(1000)) is None


@pytest.mark.parametrize(
    ("expected", "lost", "if_changed", "otherwise", "is_large"),
    [
        (100_000, 256, False, False, False),
        (100_000, 1000, True, False, False),
        (100_000, 1001, True, True, False),
        (100_000, 10_256, True, True, False),
        (100_000, 10_257, True, True, True),
        (2000, 457, True, True, True),
        (200, 200, True, False, False),
    ],
)
def test_the_rule(expected, lost, if_changed, otherwise, is_large):
    loss = Loss(expected, expected - lost)
    found = (loss.is_miss(changed=True), loss.is_miss(), loss.is_large)
    assert found == (if_changed, otherwise, is_large)


def test_what_a_shorter_prompt_leaves_out_is_not_read_again():
    assert Loss.between(50_000, 8000, 3000).tokens == 5000
