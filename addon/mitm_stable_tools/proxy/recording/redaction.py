"""Makes a copy of a flow without keys or cookies. The live flow stays whole."""

import copy
import json
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_to_bytes

from mitmproxy import http
from mitmproxy.flow import Flow

from ...core.jsontext import Object
from ...core.limits import REQUEST_BYTES, Unsupported
from ..compression import Inflater
from ..credentials import SECRET_NAME
from .body_secrets import BodyField, sensitive_fields, with_value
from .masking import masked
from .record import KEY

REDACTED = b"[redacted]"
_QUERY_PARAMETER = re.compile(rb"(?<=[?&])([^=&?]*)=([^&]*)")
_URL_ACCOUNT = re.compile(rb"(?<=://)[^/?#\s]+(?=@)")
_NO_KEY_IN_IT = re.compile(rb"idempotency|cache|authenticate", re.IGNORECASE)
_NUMBER_OR_JSON = re.compile(rb'^[\d.+-]+$|["\[\]{}]')
_MEDIA_TYPE = re.compile(rb"(application|text)/[\w.+-]+")
_SHORTEST_SECRET = 8


def redacted(flow: Flow) -> Flow:
    if not isinstance(flow, http.HTTPFlow):
        return flow
    state = flow.get_state()
    versions = list(filter(None, [state, state.get("backup")]))
    requests = [each["request"] for each in versions]
    messages = requests + [each["response"] for each in versions if each["response"]]

    secrets = _Secrets()
    for each in versions:
        if account := each["metadata"].pop("proxyauth", None):  # a name and a password
            secrets.add(account[1].encode())
    for message in messages:
        secrets.hide_in_head(message)
    for request in requests:
        secrets.find_in_body(_plain_body(request))
    record = state["metadata"].get(KEY)
    if isinstance(record, dict):
        secrets.find_in_body(record.get("client_request") or b"")

    # A key also turns up elsewhere: quoted by a 401, or printed by a shell command.
    for message in messages:
        _change_body(message, secrets.masked)
    return Flow.from_state(_mask_within(state, secrets))


def with_redacted_heads(flow: http.HTTPFlow) -> http.HTTPFlow:
    """Far cheaper, for a caller that shows no body."""
    shown = copy.copy(flow)
    for side in ("request", "response"):
        if message := getattr(flow, side):
            state = message.get_state()
            _Secrets().hide_in_head(state)
            setattr(shown, side, type(message).from_state(state))
    return shown


class _Secrets:
    """Those of one flow. Each is hidden where it stands, and wherever it recurs."""

    def __init__(self) -> None:
        self._values: set[bytes] = set()
        self._fields: dict[BodyField, bytes] = {}  # each with the JSON that replaces it

    @property
    def keys(self) -> list[bytes]:
        return sorted(filter(_looks_like_a_key, self._values), key=len, reverse=True)

    def add(self, value: bytes) -> None:
        self._values.add(value)

    def hide_in_head(self, message: Object) -> None:
        for part in ("headers", "trailers"):
            if fields := message[part]:
                message[part] = tuple(
                    (name, self._hidden(name, value)) for name, value in fields
                )
        if "path" in message:
            message["path"] = self._hidden_in_url(message["path"])

    def find_in_body(self, body: bytes) -> None:
        for field in sensitive_fields(body):
            value = field.value.encode(errors="replace")
            if field.is_secret:
                self._values.update(value.split()[-1:])
                shown = b"*" * len(value)
            else:
                shown = self._hidden_in_url(value)
            if shown != value:
                self._fields[field] = json.dumps(shown.decode()).encode()

    def masked(self, body: bytes) -> bytes:
        for field, replacement in self._fields.items():
            body = with_value(body, field, replacement)
        return masked(body, self.keys)

    def _hidden(self, name: bytes, value: bytes) -> bytes:
        if SECRET_NAME.search(name.decode("latin-1")):
            self._values.update(_secrets_in(name.lower(), value))
            return REDACTED
        if b"://" in value:
            return self._hidden_in_url(value)
        return value

    def _hidden_in_url(self, url: bytes) -> bytes:
        def hidden_account(account: re.Match[bytes]) -> bytes:
            password = account[0].split(b":", 1)[-1]
            self._values.update([password, unquote_to_bytes(password)])
            return b"redacted"  # brackets would make the URL invalid

        def hidden_parameter(pair: re.Match[bytes]) -> bytes:
            return pair[1] + b"=" + self._hidden(pair[1], pair[2])

        url = _URL_ACCOUNT.sub(hidden_account, url)
        return _QUERY_PARAMETER.sub(hidden_parameter, url)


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
    if _MEDIA_TYPE.fullmatch(value):
        return False
    return not value.isalpha() or len(value) >= 2 * _SHORTEST_SECRET


def _plain_body(message: Object) -> bytes:
    """Empty if there is none, or if it cannot be decompressed."""
    encoding = http.Headers(message["headers"]).get("content-encoding", "")
    with suppress(Unsupported):
        return Inflater(encoding, REQUEST_BYTES).feed(message["content"] or b"")
    return b""


def _change_body(message: Object, change: Callable[[bytes], bytes]) -> None:
    """A body that hides a key is saved without its compression."""
    body = _plain_body(message)
    clean = change(body)
    if clean != body:
        headers = http.Headers(message["headers"])
        headers.pop("content-encoding", None)
        headers.pop("transfer-encoding", None)
        headers["content-length"] = str(len(clean))
        message.update(content=clean, headers=headers.fields)


def _mask_within(value: Any, secrets: _Secrets) -> Any:
    if isinstance(value, dict):
        return {key: _mask_within(item, secrets) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mask_within(item, secrets) for item in value)
    if isinstance(value, bytes):
        return secrets.masked(value)
    if type(value) is str:
        for key in secrets.keys:
            value = value.replace(key.decode("latin-1"), "*" * len(key))
    return value
