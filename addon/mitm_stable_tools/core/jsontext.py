"""JSON that keeps what orjson alone would lose: big integers and lone surrogates."""

import hashlib
import json
from typing import Any, NoReturn

import orjson
import pydantic_core

from .limits import NESTING, Unsupported

type Object = dict[str, Any]


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


# Slower, but keeps each fraction's spelling. For replies, where a number may be a call's argument.
EXACT = json.JSONDecoder(parse_float=orjson.Fragment, parse_constant=_refuse_constant)


def loads(text: bytes) -> Any:
    try:
        try:
            return pydantic_core.from_json(text, allow_inf_nan=False, cache_strings="keys")
        except ValueError as error:
            if "recursion limit" in str(error):
                raise RecursionError from None
            return EXACT.decode(text.decode("utf-8-sig"))  # accepts lone surrogates
    except RecursionError:
        raise Unsupported(f"the JSON is nested deeper than {NESTING} levels") from None
    except ValueError as error:
        raise Unsupported(f"the body is not JSON ({error})") from None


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
        if isinstance(value, dict):
            keys = sorted(value) if sort_keys else value
            return b"{%b}" % b",".join(dumps(key) + b":" + dumps(value[key], sort_keys=sort_keys) for key in keys)
        if isinstance(value, list | tuple):
            return b"[%b]" % b",".join(dumps(item, sort_keys=sort_keys) for item in value)
        return json.dumps(value).encode()


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
