"""The lines that differ between two requests, for a person to read.

Unlike the rest of this package, it gives conversation text. That may be shown to the
owner of the flows, and must never enter the log, the ledger or the history.

Its time grows in step with a request's size, where difflib's can grow with the square.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count, pairwise, zip_longest
from operator import ne
from typing import NamedTuple

from ..core.jsontext import Object, loads, spell
from ..core.printable import printable
from ..core.request.conversation import Conversation, Item
from ..core.request.tools import Tool
from .fingerprint import Marks
from .lineage import repeated

_PLACES_IN_A_BREAK = 5
_CONTEXT = 30  # characters kept on each side of the change in a long line
_TOOLS_AND_SYSTEM = ("tools", "system", "instructions")


@dataclass(frozen=True)
class Difference:
    place: str  # such as "tools" or "message 4", counted from 1 in the newer request
    lines: list[str]  # printable; "- " opens an old one, and "+ " a new one


class Excerpt(NamedTuple):
    """How much of one place is shown."""

    lines: int  # old ones, and as many new ones
    characters: int  # of each


BRIEF = Excerpt(lines=6, characters=160)
AMPLE = Excerpt(lines=60, characters=1200)


class _Texts(NamedTuple):
    place: str
    old: str
    new: str


def since_previous(
    previous: Conversation, current: Conversation, noun: str = "message"
) -> list[Difference]:
    """What a request changed of the prompt before it. Appending is no change.

    `noun` is what the wire calls an entry of the history.
    """
    texts = chain(
        [_Texts("settings", _prompt_settings(previous), _prompt_settings(current))],
        _tools(previous, current, lambda tool: tool.function),
        [_system(previous, current)],
        _history(previous, current, noun, exact=False),
    )
    changed = [each for each in texts if each.old != each.new]
    found = _differences(changed[:_PLACES_IN_A_BREAK], BRIEF)
    if rest := changed[_PLACES_IN_A_BREAK:]:
        found.append(Difference(f"and {len(rest):,} more, from {rest[0].place}", []))
    return found


def every_change(
    sent: Conversation, forwarded: Conversation, noun: str = "message"
) -> list[Difference]:
    """Every place where a request differs from an earlier form of itself."""
    texts = chain(
        [_Texts("settings", _all_settings(sent), _all_settings(forwarded))],
        _tools(sent, forwarded, lambda tool: tool.source),
        [_system(sent, forwarded)],
        _history(sent, forwarded, noun, exact=True),
    )
    return _differences(texts, AMPLE)


def as_lines(differences: Iterable[Difference]) -> Iterator[str]:
    for difference in differences:
        yield difference.place
        yield from (f"  {line}" for line in difference.lines)


def _differences(texts: Iterable[_Texts], excerpt: Excerpt) -> list[Difference]:
    return [
        Difference(printable(place), changed_lines(old, new, excerpt))
        for place, old, new in texts
        if old != new
    ]


# Each part of a request, as text.


def _prompt_settings(conversation: Conversation) -> str:
    """Only those that a cache can depend on. Some others change with every request."""
    head = conversation.head
    settings = {
        "model": head.model,
        **head.reasoning,
        "tool_choice": conversation.body.get("tool_choice"),
        "user_id": head.user_id,
        "prompt_cache_key": head.cache_key,
    }
    return _spelled_settings(settings)


def _all_settings(conversation: Conversation) -> str:
    members = conversation.body.members
    names = [name for name in members if name not in _TOOLS_AND_SYSTEM]
    return _spelled_settings({name: members[name].value for name in names})


def _spelled_settings(settings: Object) -> str:
    names = sorted(name for name in settings if settings[name] is not None)
    return "\n".join(f"{name}: {spell(settings[name])}" for name in names)


def _tools(
    old: Conversation, new: Conversation, shown: Callable[[Tool], Object]
) -> Iterator[_Texts]:
    before = {tool.name: tool for tool in old.head.tools.in_order}
    after = {tool.name: tool for tool in new.head.tools.in_order}
    gone = [name for name in before if name not in after]
    added = [name for name in after if name not in before]
    yield _Texts("tools", ", ".join(gone), ", ".join(added))

    old_order = [tool.name for tool in old.head.tools.in_order if tool.name in after]
    new_order = [tool.name for tool in new.head.tools.in_order if tool.name in before]
    yield _Texts("order of the tools", ", ".join(old_order), ", ".join(new_order))
    for name in dict.fromkeys(new_order):
        place = f"tool {name[: BRIEF.characters]}"
        yield _Texts(place, spell(shown(before[name])), spell(shown(after[name])))


def _system(old: Conversation, new: Conversation) -> _Texts:
    return _Texts(
        "system prompt", "\n".join(old.head.system), "\n".join(new.head.system)
    )


def _history(
    old: Conversation, new: Conversation, noun: str, exact: bool
) -> Iterator[_Texts]:
    """With `exact`, appended entries count, and so do fields that no model reads."""
    before = old.items[old.head.length :]
    after = new.items[new.head.length :]
    if not exact:
        after = after[: repeated(Marks.of(old), Marks.of(new))]
    for old_span, new_span in _groups(before, after, with_appended=exact):
        was = [before[at] for at in old_span]
        now = [after[at] for at in new_span]
        if [item.raw for item in was] == [item.raw for item in now]:
            continue
        number = new.head.length + new_span.start + 1
        place = _place(noun, number, len(was), len(now))
        texts = _Texts(place, _spelled(was), _spelled(now))
        if exact and texts.old == texts.new:
            texts = _Texts(place, _as_json(was), _as_json(now))
        yield texts


def _groups(
    before: list[Item], after: list[Item], with_appended: bool
) -> Iterator[tuple[range, range]]:
    """Which new entries stand for which old ones. Mostly it is one for one."""
    matches = _matches(list(map(_identity, before)), list(map(_identity, after)))
    bounds = [(0, 0), *matches, (len(before), len(after))]
    for (start, new_start), (end, new_end) in pairwise(bounds):
        was = range(start, end)
        now = range(new_start, new_end)
        if end == len(before) and not with_appended:
            was, now = was[: len(now)], now[: len(was)]
        # An entry that changed stays with those after it, which may be merged into it.
        if was and now and before[start].mark == after[new_start].mark:
            yield was[:1], now[:1]
            was, now = was[1:], now[1:]
        if len(was) == len(now):
            yield from ((was[at : at + 1], now[at : at + 1]) for at in range(len(was)))
        else:
            yield was, now


def _identity(item: Item) -> Hashable:
    call_ids = tuple(call_id for call_id, _ in item.calls)
    if call_ids or item.answers:
        return call_ids, item.answers
    return item.turn


def _place(noun: str, first: int, old_count: int, new_count: int) -> str:
    if new_count == 0:
        return f"{old_count:,} dropped after {noun} {first - 1}"
    place = f"{noun} {first}"
    if new_count > 1:
        place = f"{noun}s {first} to {first + new_count - 1}"
    if old_count == 0:
        return f"{place}, inserted"
    if old_count > new_count:
        return f"{place}, in place of {old_count:,} {noun}s"
    return place


def _spelled(items: list[Item]) -> str:
    lines = []
    for item in items:
        entry = item.entry
        lines.append(f"[{item.speaker}]")
        if entry.reasoning:
            lines.append(f"(reasoning) {entry.reasoning}")
        lines += [result.text for result in entry.results]
        lines += entry.texts
        for _, name, arguments in entry.calls:
            text = arguments if isinstance(arguments, str) else spell(arguments)
            lines.append(f"{name} {text}")
        if entry.attachments:
            lines.append(entry.attachments)
    return "\n".join(lines)


def _as_json(items: list[Item]) -> str:
    return "\n".join(spell(loads(item.raw)) for item in items)


# Comparing text.


def changed_lines(old: str, new: str, excerpt: Excerpt = BRIEF) -> list[str]:
    """The lines that only one of the two texts has, in the order in which they come."""
    pairs = list(_unequal_lines(old.split("\n"), new.split("\n")))
    if any(map(any, pairs)):
        pairs = [pair for pair in pairs if any(pair)]
    elif pairs:
        return ["(only empty lines differ)"]

    lines = []
    for was, now in pairs[: excerpt.lines]:
        if was and now and was.split() == now.split():
            was, now = spell(was), spell(now)  # The quotes make spaces visible.
        was, now = changed_parts(was, now, excerpt.characters)
        if was:
            lines.append(f"- {was}")
        if now:
            lines.append(f"+ {now}")
    if len(pairs) > excerpt.lines:
        lines.append(f"(and {len(pairs) - excerpt.lines:,} more)")
    return lines


def changed_parts(old: str, new: str, most: int = BRIEF.characters) -> tuple[str, str]:
    """Two lines, printable. Long ones are cut down to the part where they differ."""
    if max(len(old), len(new)) <= most:
        return printable(old), printable(new)
    same_start = _shared_length(old, new)
    same_end = _shared_length(old[same_start:][::-1], new[same_start:][::-1])
    start = max(0, same_start - _CONTEXT)

    def part(line: str) -> str:
        end = min(start + most, len(line) - same_end + _CONTEXT)
        text = printable(line[start:end])
        if start:
            text = f"...{text}"
        if end < len(line):
            text = f"{text}..."
        return text

    return part(old), part(new)


def _shared_length(old: str, new: str) -> int:
    unequal = compress(count(), map(ne, old, new))
    return next(unequal, min(len(old), len(new)))


def _unequal_lines(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Pairs of an old line and a new one. Either is empty if it has no counterpart."""
    bounds = [(-1, -1), *_matches(old, new), (len(old), len(new))]
    for (last, new_last), (end, new_end) in pairwise(bounds):
        if (last + 1, new_last + 1) != (end, new_end):
            was, now = old[last + 1 : end], new[new_last + 1 : new_end]
            yield from zip_longest(was, now, fillvalue="")


def _matches(
    old: Sequence[Hashable], new: Sequence[Hashable]
) -> Iterator[tuple[int, int]]:
    """The positions of equal elements, in order. Each match is the nearest there is."""
    at = new_at = 0
    while at < len(old) and new_at < len(new):
        if old[at] != new[new_at]:
            nearest = _next_match(old, at, new, new_at)
            if nearest is None:
                return
            at, new_at = nearest
        yield at, new_at
        at += 1
        new_at += 1


def _next_match(
    old: Sequence[Hashable], at: int, new: Sequence[Hashable], new_at: int
) -> tuple[int, int] | None:
    """Reads on in both at the same pace. Empty lines are too common to tell by."""
    old_seen: dict[Hashable, int] = {}
    new_seen: dict[Hashable, int] = {}
    while at < len(old) or new_at < len(new):
        if at < len(old) and old[at]:
            if old[at] in new_seen:
                return at, new_seen[old[at]]
            old_seen.setdefault(old[at], at)
        if new_at < len(new) and new[new_at]:
            if new[new_at] in old_seen:
                return old_seen[new[new_at]], new_at
            new_seen.setdefault(new[new_at], new_at)
        at += 1
        new_at += 1
    return None
