"""Names the fields in which two JSON values differ, and shows the changed lines."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from ...core.jsontext import dumps, spell
from ...core.printable import printable
from ...explain.difference import Difference, changed_lines

_ABSENT = object()
_LONGEST_PLACE = 200


def differing_fields(place: str, old: Any, new: Any) -> Iterator[Difference]:
    """The order of keys counts, since it reaches the prompt."""
    if _ABSENT not in (old, new) and dumps(old) == dumps(new):
        return
    if isinstance(old, dict) and isinstance(new, dict):
        yield from _in_objects(place, old, new)
    elif isinstance(old, list) and isinstance(new, list):
        yield from _in_lists(place, old, new)
    elif isinstance(old, str) and isinstance(new, str):
        yield _difference(place, old, new)
    else:
        yield _difference(place, _spelled(old), _spelled(new))


def _in_objects(
    place: str, old: dict[str, Any], new: dict[str, Any]
) -> Iterator[Difference]:
    for key in old | new:
        inner = f"{place}.{key}"
        yield from differing_fields(inner, old.get(key, _ABSENT), new.get(key, _ABSENT))
    old_order = [key for key in old if key in new]
    new_order = [key for key in new if key in old]
    if old_order != new_order:
        place = f"{place} (the order of its keys)"
        yield _difference(place, ", ".join(old_order), ", ".join(new_order))


def _in_lists(place: str, old: list[Any], new: list[Any]) -> Iterator[Difference]:
    """Equal ends are cut off first, so that one insertion is one difference."""
    old_end, new_end = len(old), len(new)
    while old_end and new_end and dumps(old[old_end - 1]) == dumps(new[new_end - 1]):
        old_end -= 1
        new_end -= 1
    pairs = zip_longest(old[:old_end], new[:new_end], fillvalue=_ABSENT)
    for at, (was, now) in enumerate(pairs):
        yield from differing_fields(f"{place}[{at}]", was, now)


def _spelled(value: Any) -> str:
    return "" if value is _ABSENT else spell(value)


def _difference(place: str, old: str, new: str) -> Difference:
    return Difference(printable(place[:_LONGEST_PLACE]), changed_lines(old, new))
