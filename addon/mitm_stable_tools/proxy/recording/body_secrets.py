"""Finds the keys that a request carries in its JSON body, and stars them out.

Gateways take an `api_key` there, and hosted MCP tools a token, headers or a URL with a
password. The conversation and the tools' schemas are not searched: there, such a name
is the user's own text.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.jsontext import parse_object

_SECRET_FIELD = re.compile(
    r"(key|key_id|token|secret|password|authorization|credentials?|cookie)$",
    re.IGNORECASE,
)
_NOT_SECRET_FIELD = re.compile(r"cache|idempotency|[be]os_token", re.IGNORECASE)
_CONVERSATION = {"messages", "input", "system", "instructions", "prompt"}
_PROSE_OR_SCHEMA = ("description", "parameters", "schema")  # how their names end
_JSON_STRING = rb'"(?:[^"\\]++|\\.)*+"'


class BodyField(NamedTuple):
    name: str
    value: str
    is_secret: bool  # else it is a URL, which may have a secret in it


def sensitive_fields(body: bytes) -> set[BodyField]:
    request = parse_object(body.decode(errors="replace")) or {}
    searched = {key: request[key] for key in request.keys() - _CONVERSATION}
    found = set(_fields_in(searched))
    for key in _CONVERSATION:
        if isinstance(request.get(key), list):
            for entry in request[key]:
                if isinstance(entry, dict):  # some wires declare tools in the history
                    found.update(_fields_in(entry.get("tools")))
    return found


def with_value(body: bytes, field: BodyField, replacement: bytes) -> bytes:
    """Changes that field, however its value is escaped, and no other byte."""

    def replaced(member: re.Match[bytes]) -> bytes:
        parsed = parse_object("{" + member[0].decode(errors="replace") + "}")
        if parsed != {field.name: field.value}:
            return member[0]
        return member[1] + replacement

    name = re.escape(field.name.encode(errors="replace"))
    return re.sub(rb'("%b"\s*:\s*)%b' % (name, _JSON_STRING), replaced, body)


def _fields_in(root: Any) -> Iterator[BodyField]:
    pending = [("", root, False)]  # not recursive, since a body may nest deeply
    while pending:
        name, value, is_secret = pending.pop()
        if isinstance(value, dict):
            for key, item in value.items():
                if not key.endswith(_PROSE_OR_SCHEMA):
                    pending.append((key, item, is_secret or _is_secret(key)))
        elif isinstance(value, list):
            pending += [(name, item, is_secret) for item in value]
        elif isinstance(value, str) and (is_secret or "://" in value):
            yield BodyField(name, value, is_secret)


def _is_secret(name: str) -> bool:
    if name.lower().endswith("headers"):  # a server may give its key's header any name
        return True
    return bool(_SECRET_FIELD.search(name)) and not _NOT_SECRET_FIELD.search(name)
