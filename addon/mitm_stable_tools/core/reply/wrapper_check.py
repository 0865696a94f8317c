"""Judges whether the wrapper worked in one reply, so that we can give way if not."""

import re
from collections.abc import Collection
from typing import NamedTuple

from ..jsontext import PLAIN
from ..request.schema import UNKNOWN
from ..request.tools import WRAPPER
from .repair import Schemas
from .report import CallReport

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_MARKUP = re.compile(
    r"""<tool_call>\s*+(?:[{\[<]|\w[\w.:-]*+\s*+(?:[<{(]|$))  # GLM, Qwen, Hermes
    | </arg_key>\s*+<arg_value>                              # scraps of GLM's
    | <function=\w
    | <[^<>\s]{0,12}\s?invoke\s+name=                        # DeepSeek from V3.2
    | <[|\uff5c]tool[_\u2581]call[_\u2581]begin[|\uff5c]>    # DeepSeek V3, Kimi
    """,
    re.VERBOSE,
)
_NAME_WITHIN = 200  # characters from the start of a call's markup


class WrapperCheck(NamedTuple):
    """With neither field set, the reply says nothing about the wrapper."""

    succeeded: bool = False
    failure: str = ""  # what failed, in words that hold none of the conversation


def judge_calls(
    calls: list[CallReport], loaded: Collection[str], schemas: Schemas
) -> WrapperCheck:
    """A good call beside a spoiled one is no success: that tool has still not run."""
    succeeded = False
    for call in calls:
        if call.unreadable:
            return WrapperCheck(failure="a wrapper call could not be read")
        if call.name in loaded:
            if fault := _fault_of(call, schemas):
                return WrapperCheck(failure=fault)
            succeeded = succeeded or call.unwrapped
    return WrapperCheck(succeeded)


def _fault_of(call: CallReport, schemas: Schemas) -> str:
    try:
        arguments = PLAIN.decode(call.arguments or "{}")
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        return "a call's arguments could not be read"
    schema = schemas.get(call.name, UNKNOWN)
    if not schema.required <= arguments.keys():
        return "a call lacked a required parameter"
    if not schema.has_right_types(arguments):
        return "a call's argument had the wrong type"
    return ""


def holds_markup(text: str, loaded: Collection[str]) -> bool:
    """Whether a server left a call in the text, in the form that the model wrote.

    Prose about such markup quotes it as code, or else goes on after it and names
    none of the tools at hand.
    """
    text = _CODE.sub("", text).rstrip()
    found = _MARKUP.search(text)
    if not found:
        return False
    opening = text[found.start() : found.start() + _NAME_WITHIN]
    return text.endswith(">") or any(name in opening for name in (WRAPPER, *loaded))
