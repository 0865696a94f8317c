"""Finds what a tool's schema lost. A translator may add to it, and inline a `$ref`."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ....core.jsontext import Object, object_at, objects_in, spell, without
from .text import is_within

_CHOICES = ("anyOf", "oneOf", "allOf")
# Without these a model cannot know what to write. The rest only narrow or annotate.
_ESSENTIAL = {"type", "properties", "required", "items", "enum", "const", "description"}
_ESSENTIAL |= {*_CHOICES, "$ref"}
_DEFINITIONS = ("$defs", "definitions")


class Lost(NamedTuple):
    path: str
    sent: str
    arrived: str  # empty if nothing did
    is_essential: bool


class SchemaComparison:
    def __init__(self, sent: object, arrived: object) -> None:
        self._roots = (sent, arrived)
        self._open: set[tuple[int, int]] = set()  # a schema may refer to itself

    def losses(self) -> list[Lost]:
        try:
            return list(self._in_schema("", *self._roots))
        except RecursionError:  # a choice of nothing but itself
            sent, arrived = map(spell, self._roots)
            return [Lost("the whole", sent, arrived, is_essential=True)]

    def _in_schema(self, path: str, sent: Any, arrived: Any) -> Iterator[Lost]:
        if not (isinstance(sent, dict) and isinstance(arrived, dict)):
            if sent != arrived:
                yield Lost(path, spell(sent), spell(arrived), is_essential=True)
            return
        pair = (id(sent), id(arrived))
        if pair in self._open:
            return
        self._open.add(pair)
        sent = _inlined(sent, self._roots[0])
        arrived = _inlined(arrived, self._roots[1])
        # OpenAI's strict mode spells an optional parameter as a choice with null.
        options = [] if "anyOf" in sent else objects_in(arrived.get("anyOf"))
        rest = without(arrived, "anyOf")
        if not self._is_among(sent, [rest | option for option in options]):
            for keyword, value in sent.items():
                if keyword not in _DEFINITIONS:
                    place = f"{path}.{keyword}".lstrip(".")
                    yield from self._in_keyword(place, keyword, value, arrived)
        self._open.remove(pair)

    def _in_keyword(
        self, path: str, keyword: str, sent: Any, schema: Object
    ) -> Iterator[Lost]:
        if keyword not in schema:
            if sent not in ({}, [], ""):
                yield Lost(path, spell(sent), "", keyword in _ESSENTIAL)
            return
        arrived = schema[keyword]
        if keyword == "properties" and isinstance(sent, dict):
            came = object_at(schema, keyword)
            for name, inner in sent.items():
                if name in came:
                    yield from self._in_schema(f"{path}.{name}", inner, came[name])
                else:
                    yield Lost(f"{path}.{name}", spell(inner), "", is_essential=True)
        elif keyword in ("items", "additionalProperties"):
            yield from self._in_schema(path, sent, arrived)
        elif not self._holds(keyword, sent, arrived):
            yield Lost(path, spell(sent), spell(arrived), is_essential=True)

    def _holds(self, keyword: str, sent: Any, arrived: Any) -> bool:
        if keyword in _CHOICES:
            options = objects_in(arrived)
            return all(self._is_among(each, options) for each in objects_in(sent))
        if keyword in ("type", "required", "enum"):
            return all(each in _listed(arrived) for each in _listed(sent))
        if keyword == "description":
            return is_within(str(sent), [str(arrived)])
        return bool(sent == arrived)

    def _is_among(self, sent: Object, options: list[Object]) -> bool:
        for option in options:
            losses = list(self._in_schema("", sent, option))
            if not any(lost.is_essential for lost in losses):
                return True
        return False


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _inlined(schema: Object, root: Any) -> Object:
    reference = schema.get("$ref")
    if not (isinstance(reference, str) and reference.startswith("#")):
        return schema
    target = root
    for step in reference.split("/")[1:]:
        target = object_at(target, step)
    if not target:
        return schema
    return {**target, **without(schema, "$ref")}
