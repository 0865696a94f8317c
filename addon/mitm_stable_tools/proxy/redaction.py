"""Makes a copy of a flow without keys or cookies. The live flow stays whole."""

import re
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_to_bytes

from mitmproxy import http
from mitmproxy.flow import Flow

from ..core.jsontext import Object
from ..core.limits import REQUEST_BYTES, Unsupported
from .compression import Inflater
from .credentials import SECRET_NAME
from .masking import masked

REDACTED = b"[redacted]"
_QUERY_PARAMETER = re.compile(rb"(?<=[?&])([^=&]*)=([^&]*)")
_NO_KEY_IN_IT = re.compile(rb"idempotency|cache|authenticate", re.IGNORECASE)
_NUMBER_OR_JSON = re.compile(rb'^[\d.+-]+$|["\[\]{}]')
_SHORTEST_SECRET = 8


def redacted(flow: Flow) -> Flow:
    if not isinstance(flow, http.HTTPFlow):
        return flow
    state = flow.get_state()
    versions = filter(None, [state, state.get("backup")])
    sides = [each.get(side) for each in versions for side in ("request", "response")]
    messages = list(filter(None, sides))

    found: list[bytes] = []
    for message in messages:
        _hide_fields(message, found)
    # A key also turns up in bodies: quoted by a 401, or printed by a shell command.
    secrets = sorted(set(filter(_looks_like_a_key, found)), key=len, reverse=True)
    for message in messages:
        _mask_body(message, secrets)
    return Flow.from_state(_mask_within(state, secrets))


def _hide_fields(message: Object, found: list[bytes]) -> None:
    def hidden(name: bytes, value: bytes) -> bytes:
        if not SECRET_NAME.search(name.decode("latin-1")):
            return value
        found.extend(_secrets_in(name.lower(), value))
        return REDACTED

    def hidden_parameter(pair: re.Match[bytes]) -> bytes:
        return pair[1] + b"=" + hidden(pair[1], pair[2])

    for part in ("headers", "trailers"):
        if fields := message[part]:
            message[part] = tuple((name, hidden(name, value)) for name, value in fields)
    if "path" in message:
        message["path"] = _QUERY_PARAMETER.sub(hidden_parameter, message["path"])


def _secrets_in(name: bytes, value: bytes) -> list[bytes]:
    if b"cookie" in name:
        pairs = value.split(b";")
        if name == b"set-cookie":  # the rest are its attributes
            pairs = pairs[:1]
        return [pair.partition(b"=")[2].strip(b'"') for pair in pairs]
    if _NO_KEY_IN_IT.search(name):
        return []
    return [*value.split()[-1:], unquote_to_bytes(value)]


def _looks_like_a_key(value: bytes) -> bool:
    """Masking a plain word, a number or punctuation would damage the recording."""
    if len(value) < _SHORTEST_SECRET or _NUMBER_OR_JSON.search(value):
        return False
    return not value.isalpha() or len(value) >= 2 * _SHORTEST_SECRET


def _mask_body(message: Object, secrets: list[bytes]) -> None:
    """A body that hides a key is saved without its compression."""
    if not message["content"]:
        return
    headers = http.Headers(message["headers"])
    with suppress(Unsupported):
        inflater = Inflater(headers.pop("content-encoding", ""), REQUEST_BYTES)
        body = inflater.feed(message["content"])
        clean = masked(body, secrets)
        if clean != body:
            headers.pop("transfer-encoding", None)
            headers["content-length"] = str(len(clean))
            message.update(content=clean, headers=headers.fields)


def _mask_within(value: Any, secrets: list[bytes]) -> Any:
    if isinstance(value, dict):
        return {key: _mask_within(item, secrets) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mask_within(item, secrets) for item in value)
    if isinstance(value, bytes):
        return masked(value, secrets)
    if type(value) is str:
        for secret in secrets:
            value = value.replace(secret.decode("latin-1"), "*" * len(secret))
    return value
