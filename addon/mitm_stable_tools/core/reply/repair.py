"""Reads a whole wrapper call. It has a reading only if there is exactly one, and one that discards no key."""

import re
from typing import Any, NamedTuple

from ..jsontext import EXACT, dumps, parse_object
from ..plan import WRAPPER, Parameters

_ALIASES = ("args", "input", "parameters")
_SEPARATORS = re.compile(r"[ \t\r\n{,:]*")
_SPACE_AND_COLON = re.compile(r"[ \t\r\n:]*")
_MAX_WRAPPINGS = 4


class Reading(NamedTuple):
    name: str
    arguments: str


class _Member(NamedTuple):
    value: Any
    text: str  # as the model spelled it


def unwrap(text: str, parameters: Parameters) -> Reading | None:
    try:
        for _ in range(_MAX_WRAPPINGS):
            reading = _read(text, parameters)
            if reading is None or reading.name != WRAPPER:
                return reading
            text = reading.arguments
    except (ValueError, RecursionError):
        pass
    return None


def _read(text: str, parameters: Parameters) -> Reading | None:
    extras = _members(text)
    name = extras.pop("name", _Member(None, "")).value
    if not isinstance(name, str) or not name.strip():
        return None
    declared = parameters.get(name, set())
    given = extras.get("arguments", _Member(None, ""))
    inner = given.value if isinstance(given.value, str) else given.text
    parsed = given.value if isinstance(given.value, dict) else parse_object(inner)
    absent = given.value is None or not inner.strip()

    if "arguments" in declared and given.text:  # the key may be the tool's own, flattened beside `name`
        if parsed is None and not absent:
            return Reading(name, _merged("{}", extras))
        plainly_the_wrappers = len(extras) == 1 and (absent or isinstance(given.value, dict))
        if not plainly_the_wrappers and not (parsed and parsed.keys() <= declared):
            return None
    if parsed is None and not absent:
        return None
    extras.pop("arguments", None)
    if parsed:
        return None if parsed.keys() & extras.keys() else Reading(name, _merged(inner.strip(), extras))
    if len(extras) == 1 and (alias := next(iter(extras))) in _ALIASES and alias not in declared:
        value = extras[alias].value
        if isinstance(value, dict):
            return Reading(name, extras[alias].text)
        if isinstance(value, str) and parse_object(value) is not None:
            return None
    return Reading(name, _merged("{}", extras))


def _members(text: str) -> dict[str, _Member]:
    whole = EXACT.decode(text)
    if isinstance(whole, str):  # encoded twice
        text, whole = whole, EXACT.decode(whole)
    if not isinstance(whole, dict):
        raise ValueError("not an object")
    members, at = {}, 0
    while text[at := _skip(_SEPARATORS, text, at)] != "}":
        key, at = EXACT.raw_decode(text, at)
        start = _skip(_SPACE_AND_COLON, text, at)
        value, at = EXACT.raw_decode(text, start)
        if key in members:
            raise ValueError("a key is repeated")
        members[key] = _Member(value, text[start:at])
    return members


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    return found.end() if (found := pattern.match(text, at)) else at


def _merged(inner: str, extras: dict[str, _Member]) -> str:
    added = [f"{dumps(key).decode()}:{member.text}" for key, member in extras.items()]
    return inner[:-1] + ",".join(added if inner == "{}" else ["", *added]) + "}"
