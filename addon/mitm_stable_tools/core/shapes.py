"""The few request fields that we read. Validation only checks them: requests stay plain dicts, whole."""

import json
from typing import Any, Literal, Required, TypedDict

from pydantic import TypeAdapter, ValidationError

from .jsontext import Object, dumps
from .limits import Unsupported

type Wire = Literal["chat", "lite"]


class _Part(TypedDict, total=False):
    type: str
    text: str
    tool_name: str


type _Content = list[_Part] | str | None


class _Function(TypedDict, total=False):
    name: Required[str]
    arguments: str | Object | None


class _Call(TypedDict, total=False):
    id: str | None
    function: Required[_Function]


class _Message(TypedDict, total=False):
    role: Required[str]
    content: _Content
    tool_calls: list[_Call] | None
    tool_call_id: str | None


class _Tool(TypedDict, total=False):
    type: str
    function: _Function


class _Chat(TypedDict):
    messages: list[_Message]
    tools: list[_Tool]


class _LiteTool(TypedDict, total=False):
    type: str
    name: str
    tools: list["_LiteTool"]


class _Item(TypedDict, total=False):
    type: str
    role: str
    name: str
    call_id: str | None
    content: _Content
    output: _Content
    tools: list[_LiteTool]
    tool_calls: None  # code that serves both wires looks here


class _Lite(TypedDict):
    input: list[_Item]


_SHAPES: dict[Wire, TypeAdapter[Any]] = {"chat": TypeAdapter(_Chat), "lite": TypeAdapter(_Lite)}
HISTORY: dict[Wire, str] = {"chat": "messages", "lite": "input"}


def check(request: Object, wire: Wire) -> None:
    try:
        _SHAPES[wire].validate_python(request, strict=True)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        place = ".".join(str(step) for step in problem["loc"] if "[" not in str(step))
        raise Unsupported(f"unexpected shape at {place}: {problem['msg']}") from None
    # A number such as 1e999 is read as infinity, and would be written back as null.
    rest = [value for key, value in request.items() if key != HISTORY[wire]] + request[HISTORY[wire]][:1]
    if b"null" in dumps(rest):
        try:
            json.dumps(rest, allow_nan=False, default=str)
        except ValueError:
            raise Unsupported("a number is too large for a double") from None
