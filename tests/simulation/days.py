"""A made-up day: a wire, an agent's habits, a server's quirks, and what happens."""

import random
from dataclasses import dataclass, replace

from tests.support import dialects

# Each is something that the agent does now and then, as a step of the day.
OCCASIONAL = [
    *("load", "use", "force"),
    *("add", "remove", "lend", "reword", "reorder"),
    *("midnight", "remember", "withdraw"),
    *("notice", "notice_in_call"),
    *("retry", "fork", "edit", "rewind", "clear", "compact"),
    *("new", "narrow", "twin", "other_key", "resume", "switch"),
    "restart",
]
# Each is something that it does in every request.
CONSTANT = [
    *("clock", "second_prompt", "reworded_prompt", "billing", "session"),
    *("token_count", "passing_status"),
    *("shuffled_required", "churning_description", "looks_around", "own_wrapper"),
]
QUIRKS = [
    *("hoists", "drops_reasoning", "known_host", "counts_ids", "overloaded"),
    *("refuses_misplaced_result", "refuses_repeated_name"),
    *("refuses_wrapper", "refuses_reminder"),
    *("empties_calls", "garbles_calls", "drops_calls", "pads_names", "small_model"),
]
_PLAIN_WORK = ["run", "run", "talk"]


@dataclass(frozen=True)
class Day:
    seed: int
    wire: str
    searches: bool  # the agent has a search tool
    habits: tuple[str, ...]  # the constant ones
    quirks: tuple[str, ...]
    steps: tuple[tuple[str, int], ...]  # an action, and the seed of its details

    @property
    def dialect(self):
        return next(each for each in dialects.ALL if each.name == self.wire)


def draw(seed):
    dice = random.Random(seed)
    searches = dice.random() < 0.7
    actions = _PLAIN_WORK + dice.sample(OCCASIONAL, dice.randint(1, 6))
    if searches and dice.random() < 0.7:
        actions += ["load", "use"]
    return Day(
        seed=seed,
        wire=dialects.ALL[seed % len(dialects.ALL)].name,
        searches=searches,
        habits=tuple(dice.sample(CONSTANT, dice.randint(0, 3))),
        quirks=tuple(dice.sample(QUIRKS, dice.randint(0, 3))),
        steps=tuple(
            (dice.choice(actions), dice.randrange(10**6))
            for _ in range(dice.randint(4, 30))
        ),
    )


def shrunk(day, fails):
    """A day that still fails, and from which nothing more can be left out."""
    while shorter := next(filter(fails, _with_one_less(day)), None):
        day = shorter
    return day


def _with_one_less(day):
    for field in ("steps", "habits", "quirks"):
        values = getattr(day, field)
        for at in reversed(range(len(values))):
            yield replace(day, **{field: values[:at] + values[at + 1 :]})
