"""The tools that a request declares, as any wire's read."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from zlib import crc32

from ..jsontext import Object, digest, dumps, loads
from .schema import Schema

WRAPPER = "use_loaded_tool"
PLACEHOLDER = "DeferredToolPlaceholder"
# In a schema's JSON, the lists of plain values whose order means nothing.
_UNORDERED = re.compile(
    rb'("(?:required|enum|type)":)(\[(?:"(?:[^"\\]|\\.)*+"|[^"\[\]{}])*+\])'
)


def called_name(name: str) -> str:
    """Some servers leave white space around a name, which clients trim."""
    return WRAPPER if name.strip() == WRAPPER else name


def _in_order(found: re.Match[bytes]) -> bytes:
    if b"," not in found[2]:
        return found[0]
    return found[1] + dumps(sorted(loads(found[2]), key=dumps))


@dataclass
class Tool:
    name: str
    source: Object  # as the client sent it
    definition: Object  # as we show it to the model: without flags that come and go
    description: object = None
    parameters: object = None
    strict: bool = False
    deferred: bool = False
    hosted: bool = False  # not a plain function, so the wrapper cannot stand in for it
    members: tuple[str, ...] = ()  # of a hosted group: the names that calls use

    @cached_property
    def digest(self) -> str:
        return digest(_UNORDERED.sub(_in_order, dumps(self.definition, sort_keys=True)))

    @cached_property
    def function(self) -> Object:
        """What a provider's prompt shows of it."""
        if self.hosted:
            return self.definition
        return {
            "name": self.name,
            "description": self.description or "",
            "parameters": self.parameters or {},
        }

    @cached_property
    def mark(self) -> tuple[str, int, int]:
        """What diagnosis keeps: the name, a hash and a rough count of tokens."""
        shown = dumps(self.function)
        return self.name, crc32(shown), len(shown) // 4

    @property
    def tokens(self) -> int:
        return self.mark[2]


class Tools:
    def __init__(self, tools: Iterable[Tool], hosted_search: bool = False) -> None:
        self.in_order = list(tools)
        self.hosted_search = hosted_search  # the provider loads deferred tools itself
        self.hosted = [tool for tool in self.in_order if tool.hosted]
        self.functions: dict[str, Tool] = {}
        self.ambiguous = ""  # a name that two different tools share
        for tool in self.in_order:
            if tool.hosted or tool.name == PLACEHOLDER:
                continue
            if self.functions.setdefault(tool.name, tool).definition != tool.definition:
                self.ambiguous = tool.name

    @property
    def has_repeats(self) -> bool:
        return len({tool.name for tool in self.in_order}) < len(self.in_order)

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: tool.digest for name, tool in self.functions.items()}

    @cached_property
    def set_digest(self) -> str:
        """The same in any order."""
        return digest(dumps(self.digests, sort_keys=True))

    @cached_property
    def schemas(self) -> dict[str, Schema]:
        return {name: Schema(tool.parameters) for name, tool in self.functions.items()}

    @cached_property
    def marks(self) -> tuple[tuple[str, int, int], ...]:
        return tuple(tool.mark for tool in self.in_order)

    @cached_property
    def eager_marks(self) -> tuple[tuple[str, int, int], ...]:
        return tuple(tool.mark for tool in self.in_order if not tool.deferred)

    @cached_property
    def layout(self) -> list[tuple[object, ...]]:
        """Equal for two arrays that a provider reads alike."""
        return [(tool.mark, tool.digest, tool.deferred) for tool in self.in_order]
