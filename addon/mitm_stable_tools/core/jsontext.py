"""JSON that keeps what orjson alone would lose: huge numbers and lone surrogates."""

import hashlib
import json
import math
from typing import Any, NoReturn

import orjson

from .limits import Unsupported, too_deep

type Object = dict[str, Any]


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _double(text: str) -> float | orjson.Fragment:
    number = float(text)
    if math.isinf(number):  # it would be written back as null
        return orjson.Fragment(text)
    return number


# For requests, where two spellings of a number must give one digest.
PLAIN = json.JSONDecoder(parse_float=_double, parse_constant=_refuse_constant)
# For replies, where a number may be a call's argument and keeps its spelling.
EXACT = json.JSONDecoder(parse_float=orjson.Fragment, parse_constant=_refuse_constant)


def not_json(error: ValueError) -> Unsupported:
    reason = getattr(error, "msg", None) or getattr(error, "reason", error)
    return Unsupported(f"the body is not JSON ({reason})")


def loads(text: bytes) -> Any:
    try:
        return PLAIN.decode(text.decode("utf-8-sig"))
    except RecursionError:
        raise too_deep() from None
    except ValueError as error:
        raise not_json(error) from None


def parse_object(text: str) -> Object | None:
    try:
        value = EXACT.decode(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def dumps(value: Any, *, sort_keys: bool = False) -> bytes:
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS if sort_keys else 0)
    except orjson.JSONEncodeError:
        return _dumps_in_parts(value, sort_keys)


def _dumps_in_parts(value: Any, sort_keys: bool) -> bytes:
    """Leaves to the standard library only the values that orjson refuses."""
    if isinstance(value, dict):
        keys = sorted(value) if sort_keys else list(value)
        members = [
            dumps(key) + b":" + dumps(value[key], sort_keys=sort_keys) for key in keys
        ]
        return b"{%b}" % b",".join(members)
    if isinstance(value, list | tuple):
        return b"[%b]" % b",".join(dumps(item, sort_keys=sort_keys) for item in value)
    return json.dumps(value).encode()


def spell(value: Any) -> str:
    return dumps(value).decode()


def utf8(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def without(mapping: Object, *keys: str) -> Object:
    return {key: value for key, value in mapping.items() if key not in keys}


def object_at(holder: Object, key: str) -> Object:
    """The member if it is an object. Else an empty one: replies come in any shape."""
    value = holder.get(key)
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Object]:
    if not isinstance(value, list):
        return []
    return [item for item in value if isinstance(item, dict)]
