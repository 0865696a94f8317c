"""Says how a system prompt's lines changed, where that withdraws no instruction.

That is so if every old line is still there, in order and under its own heading, and at
most its digits or its names of days and months are new.
"""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

from .headings import Outline

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*(?:(?:st|nd|rd|th| ?[AP]M| ?[ap]m)\b)?")
_DAY = re.compile(
    r"""\b(?:(?:Mon|Tues|Wednes|Thurs|Fri|Satur|Sun)day
    | Mon|Tues?|Wed|Thu(?:rs?)?|Fri|Sat|Sun)\b
    | (?:星期|周)[一二三四五六日天]""",
    re.VERBOSE,
)
_MONTH = re.compile(
    r"""\b(?:January|February|March|April|May|June|July|August|September|October
    | November|December|Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\b""",
    re.VERBOSE,
)


class Change(NamedTuple):
    """Positions of lines. An added line has no `was`, and a removed one no `now`."""

    was: int | None  # among the old lines
    now: int | None  # among the new ones
    headings: tuple[int, ...] = ()  # among the new lines; for a removed one, the old


def is_held(old: str, new: str) -> bool:
    """Whether we keep the old prompt by default, in a conversation that we know."""
    return harmless_changes(old.split("\n"), new.split("\n")) is not None


def harmless_changes(old: Sequence[str], new: Sequence[str]) -> list[Change] | None:
    """None if a line was removed, reworded, moved or put under another heading."""
    pairs = _paired(old, new)
    if not pairs:
        return None if pairs is None else []
    outline = Outline(new)
    added = {now for was, now in pairs if was is None}
    if outline.takes_over_other_lines(added):
        return None
    changes = []
    leading: tuple[int, ...] = ()  # the same for a whole run of added lines
    for was, now in pairs:
        if was is not None or now - 1 not in added:
            leading = outline.lines_leading_to(now) if was is None else ()
        changes.append(Change(was, now, outline.headings_over(now) + leading))
    return changes


def any_changes(old: Sequence[str], new: Sequence[str]) -> list[Change]:
    """It may take the square of their length."""
    before, after = Outline(old), Outline(new)
    changes = []
    for kind, *spans in SequenceMatcher(None, old, new).get_opcodes():
        if kind == "equal":
            continue
        for was in range(*spans[:2]):
            if old[was].strip():
                changes.append(Change(was, None, before.headings_over(was)))
        for now in range(*spans[2:]):
            if new[now].strip():
                changes.append(Change(None, now, after.headings_over(now)))
    return changes


def without_digits(text: str) -> str:
    return _NUMBER.sub("0", text)


def _paired(
    old: Sequence[str], new: Sequence[str]
) -> list[tuple[int | None, int]] | None:
    """The new lines that differ, each with the old one that it replaces, if any."""
    waiting = [at for at in reversed(range(len(old))) if old[at].strip()]
    coming = [at for at in range(len(new)) if new[at].strip()]
    spare = len(coming) - len(waiting)  # so many lines were added
    surplus = Counter(new)
    surplus.subtract(Counter(old))
    pairs: list[tuple[int | None, int]] = []
    for now in coming:
        line = new[now]
        if waiting and line == old[waiting[-1]]:
            waiting.pop()
            continue
        if waiting:
            before = old[waiting[-1]]
            # A new item of a list may be like an old one, and yet not replace it.
            may_replace = spare == 0 or surplus[before] < 0 < surplus[line]
            if may_replace and form_of(line) == form_of(before):
                surplus[before] += 1
                surplus[line] -= 1
                pairs.append((waiting.pop(), now))
                continue
        if spare <= 0:
            return None
        spare -= 1
        pairs.append((None, now))
    return None if waiting else pairs


def form_of(line: str) -> str:
    """The same for two lines that differ only as a clock, a date or a count does."""
    return _MONTH.sub("\0month", _DAY.sub("\0day", without_digits(line)))
