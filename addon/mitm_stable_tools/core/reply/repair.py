"""Reads a whole wrapper call, however the model or its server bent it.

Contract: a call has a reading only if there is exactly one, and one that discards no
value. What the tool's schema allows as it stands is never repaired. Each step raises
ValueError where there is no such reading, with words that the model may be told.
"""

import re
from collections.abc import Mapping
from json import JSONDecodeError
from typing import Any, NamedTuple

from ..jsontext import EXACT, PLAIN, Object, dumps, parse_object, spell
from ..request.schema import UNKNOWN, Schema
from ..request.tools import WRAPPER

type Schemas = Mapping[str, Schema]

ENVELOPE_KEYS = ("arguments", "args", "input", "parameters")
DOTTED = "arguments."
# Some servers send an empty object ahead of the real text.
_PLACEHOLDER = re.compile(r"\A\s*\{\s*\}\s*(?=\{)")
_MAX_WRAPPINGS = 6
_BEFORE_KEY = re.compile(r"[ \t\r\n{,]*")
_BEFORE_VALUE = re.compile(r"[ \t\r\n:]*")


class Spelled(NamedTuple):
    """A value, and its text as the model wrote it, which the client gets unchanged."""

    value: Any
    text: str


type Members = dict[str, Spelled]

_NOTHING = Spelled(None, "")


class Reading(NamedTuple):
    name: str
    arguments: str


def unwrap(text: str, schemas: Schemas, complete: bool = False) -> Reading | None:
    """`complete`: the provider says that it did not cut the reply short."""
    text = _PLACEHOLDER.sub("", text)
    if complete and lacks_last_brace(text):
        text += "}"
    try:
        return _unwrapped(text, schemas)
    except (ValueError, RecursionError):
        return None


def fault_in(text: str) -> str:
    """Why a wrapper call has no reading, in words that depend on no tool's schema."""
    try:
        _unwrapped(text, {})
    except (JSONDecodeError, RecursionError):
        return "not valid JSON"
    except ValueError as fault:
        return str(fault)
    return "not that tool's arguments"


def _unwrapped(text: str, schemas: Schemas) -> Reading:
    for _ in range(_MAX_WRAPPINGS):
        reading = _read(_members_of(_object_text(text)), schemas)
        if reading.name != WRAPPER:
            return reading
        text = reading.arguments
    raise ValueError("too many envelopes")


def lacks_last_brace(text: str) -> bool:
    """GLM's parsers lose the wrapper's own brace when it follows the arguments'."""
    if not text.rstrip().endswith("}"):
        return False
    whole = parse_object(_PLACEHOLDER.sub("", text) + "}")
    if not whole:
        return False
    # Any other last key is an argument, and more of those may have been lost too.
    return list(whole)[-1] == "arguments"


def is_plain(text: str, reading: Reading) -> bool:
    """Whether the call needed no repair."""
    try:
        plain = {"name": reading.name, "arguments": PLAIN.decode(reading.arguments)}
        return bool(PLAIN.decode(text) == plain)
    except (ValueError, RecursionError):
        return False


def same_json(one: str, other: str) -> bool:
    """Whether the two texts differ only in their spelling."""
    try:
        first, second = PLAIN.decode(one), PLAIN.decode(other)
        return dumps(first, sort_keys=True) == dumps(second, sort_keys=True)
    except (ValueError, RecursionError):
        return False


def _read(outer: Members, schemas: Schemas) -> Reading:
    if "name" not in outer:
        return _read_nameless(outer, schemas)
    name = outer.pop("name").value
    if not isinstance(name, str) or not name.strip():
        raise ValueError("no name")
    name = name.strip()
    schema = schemas.get(name, UNKNOWN)
    return Reading(name, _peeled(_gathered(outer, schema), name, schema))


def _read_nameless(outer: Members, schemas: Schemas) -> Reading:
    """The whole call went into an envelope such as `arguments`, or the name did."""
    if not _is_envelope(outer):
        raise ValueError("no name")
    [(key, member)] = outer.items()
    inner = _members_of(_object_text(member.text))
    if _is_envelope(inner):
        return _read_nameless(inner, schemas)
    name = inner.get("name", _NOTHING).value
    if not isinstance(name, str) or name not in schemas:
        raise ValueError("no tool's name")
    given = _values_of(inner)
    if given.keys() != {"name", "arguments"}:
        if _may_be_arguments(given, "name", schemas):
            raise ValueError("two readings")
        if key != "arguments" and _may_be_arguments(_values_of(outer), key, schemas):
            raise ValueError("two readings")
    reading = _read(inner, schemas)
    if not schemas[name].fits(parse_object(reading.arguments) or {}):
        raise ValueError("not that tool's arguments")
    return reading


def _is_envelope(members: Members) -> bool:
    return len(members) == 1 and next(iter(members)) in ENVELOPE_KEYS


def _may_be_arguments(given: Object, key: str, schemas: Schemas) -> bool:
    """Of a tool that has a parameter `key`, and whose own name is lost."""
    return any(key in each.names and each.fits(given) for each in schemas.values())


def _gathered(beside: Members, schema: Schema) -> str:
    """The arguments, from `arguments` and from the keys that stand beside it."""
    beside = _undotted(beside, schema)
    given = beside.get("arguments", _NOTHING)
    inner = given.value if isinstance(given.value, str) else given.text
    parsed = parse_object(inner)
    absent = given.value is None or not inner.strip()
    if schema.has_parameters and _has_lost_values(beside, schema):
        raise ValueError("only blanks are left of the arguments")

    if "arguments" in schema.names and given is not _NOTHING:
        # The key may be the tool's own, flattened beside `name`.
        if parsed is None and not absent:
            return _extended("{}", beside)
        is_alone = len(beside) == 1 and (absent or isinstance(given.value, dict))
        if not is_alone and not (parsed and parsed.keys() <= schema.names):
            raise ValueError("two readings")
    if parsed is None and not absent:
        raise ValueError("the arguments are no object")

    others = {key: member for key, member in beside.items() if key != "arguments"}
    if parsed:
        if parsed.keys() & others.keys():
            raise ValueError("a key collides")
        return _extended(inner.strip(), others)
    if len(others) == 1:
        [(key, member)] = others.items()
        if key in ENVELOPE_KEYS and key not in schema.names:
            if isinstance(member.value, dict):
                return member.text
            if isinstance(member.value, str) and parse_object(member.value) is not None:
                raise ValueError("two readings")
    return _extended("{}", others)


def _has_lost_values(beside: Members, schema: Schema) -> bool:
    """A parser that cannot read nested values may leave only their indentation."""
    for key in ENVELOPE_KEYS:
        value = beside.get(key, _NOTHING).value
        is_wrappers = key == "arguments" or key not in schema.names
        if is_wrappers and isinstance(value, str) and value.isspace():
            return True
    return False


def _undotted(members: Members, schema: Schema) -> Members:
    """`arguments.item` is `item`. A longer path would be a guess."""
    plain: Members = {}
    for key, member in members.items():
        if key.startswith(DOTTED) and key not in schema.names:
            key = key.removeprefix(DOTTED)
            if key not in schema.names or key == "arguments":
                raise ValueError("not a parameter")
        if key in plain:
            raise ValueError("a key collides")
        plain[key] = member
    return plain


def _peeled(arguments: str, name: str, schema: Schema) -> str:
    """Without the envelopes that the model put inside the arguments once more."""
    text = arguments
    for _ in range(_MAX_WRAPPINGS):
        given = parse_object(text) or {}
        if schema.fits(given) or not _starts_like_envelope(given, name, schema):
            break
        inside = _inside(_members_of(text), name, schema)
        if inside is None:
            break
        text = inside
    else:
        raise ValueError("too many envelopes")
    if text != arguments and not schema.knows(given):
        raise ValueError("neither form is the tool's")
    return text


def _starts_like_envelope(given: Object, name: str, schema: Schema) -> bool:
    first = next(iter(given), "")
    return may_start_envelope(first, given.get(first) == name, schema)


def may_start_envelope(key: str, holds_tools_name: bool, schema: Schema) -> bool:
    """Only the arguments' first member is judged, since a stream waits for no more."""
    if schema is UNKNOWN:
        return False
    if key == "name":
        return holds_tools_name
    if key == "arguments":
        return True
    return (key in ENVELOPE_KEYS or key.startswith(DOTTED)) and not schema.may_take(key)


def _inside(members: Members, name: str, schema: Schema) -> str | None:
    """None if they are the tool's own arguments after all, right or wrong."""
    rest = dict(members)
    if rest.get("name", _NOTHING).value == name:
        del rest["name"]
    if _is_envelope(rest):
        [(key, member)] = rest.items()
        if not schema.may_take(key):
            return "{}" if member.value is None else _object_text(member.text)
        if isinstance(member.value, dict) and schema.fits(member.value):
            return member.text
    if all(map(schema.may_take, members)):
        return None
    if "name" in members and "name" not in rest and "name" in schema.names:
        raise ValueError("two readings")
    return _gathered(rest, schema)


# An object's members, as the model spelled them.


def _object_text(text: str) -> str:
    """Raises ValueError unless it is an object, which may be encoded twice."""
    whole = EXACT.decode(text)
    if isinstance(whole, str):
        text = whole
        whole = EXACT.decode(text)
    if not isinstance(whole, dict):
        raise ValueError("not an object")
    return text.strip()


def _members_of(text: str) -> Members:
    """`text` must be an object. Raises ValueError if it repeats a key."""
    members: Members = {}
    at = _skip(_BEFORE_KEY, text, 0)
    while text[at] != "}":
        key, at = EXACT.raw_decode(text, at)
        start = _skip(_BEFORE_VALUE, text, at)
        value, end = EXACT.raw_decode(text, start)
        if key in members:
            raise ValueError("a key is repeated")
        members[key] = Spelled(value, text[start:end])
        at = _skip(_BEFORE_KEY, text, end)
    return members


def _values_of(members: Members) -> Object:
    return {key: member.value for key, member in members.items()}


def _extended(text: str, members: Members) -> str:
    """The object `text`, as it is spelled, with these members at its end."""
    spelled = [f"{spell(key)}:{member.text}" for key, member in members.items()]
    if not text[1:-1].strip():
        return "{" + ",".join(spelled) + "}"
    return ",".join([text[:-1], *spelled]) + "}"


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at
