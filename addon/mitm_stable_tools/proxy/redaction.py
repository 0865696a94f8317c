"""Keeps keys and cookies out of saved flows.

Every way of saving a flow file (`-w`, mitmweb's Save, flows in flight at shutdown) goes through `get_state`.
Redacting there, not in a hook, covers them all and leaves the live flow whole for the client and the provider.
"""

import re
import weakref
from contextlib import suppress
from typing import Any
from urllib.parse import unquote_to_bytes

from mitmproxy import ctx, http

from ..core.limits import REQUEST_BYTES, Unsupported
from .compression import Inflater
from .credentials import SECRET_NAME

REDACTED = b"[redacted]"
_QUERY_PARAMETER = re.compile(rb"(?<=[?&])([^=&]*)=([^&]*)")
_SHORTEST_SECRET = 8


class Redaction:
    name = "stable_tools_redaction"

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        live = weakref.proxy(flow)  # a cycle would keep large flows until the collector runs
        flow.get_state = lambda: redacted(http.HTTPFlow.get_state(live))  # type: ignore[method-assign]

    def done(self) -> None:
        # `hardump` reads the flows themselves, just after this.
        for flow in getattr(ctx.master.addons.get("savehar"), "flows", ()):
            flow.set_state(flow.get_state())


def redacted(state: dict[str, Any]) -> dict[str, Any]:
    found: list[bytes] = []

    def hide(name: bytes, value: bytes) -> bytes:
        if not SECRET_NAME.search(name.decode("latin-1")):
            return value
        if b"cookie" in name.lower():
            pairs = value.split(b";")[: 1 if name.lower() == b"set-cookie" else None]
            found.extend(pair.partition(b"=")[2].strip(b'"') for pair in pairs)
        elif not re.search(rb"(?i)idempotency|cache|authenticate", name):
            found.extend([*value.split()[-1:], unquote_to_bytes(value)])
        return REDACTED

    versions = [state, state["backup"]] if state.get("backup") else [state]
    messages = [message for version in versions for side in ("request", "response") if (message := version.get(side))]
    for message in messages:
        for part in ("headers", "trailers"):
            if message[part]:
                message[part] = tuple((name, hide(name, value)) for name, value in message[part])
        if "path" in message:
            message["path"] = _QUERY_PARAMETER.sub(lambda pair: pair[1] + b"=" + hide(*pair.groups()), message["path"])
    # A key also turns up in bodies: quoted by a 401, or printed by a shell command.
    secrets = set(filter(_looks_like_a_key, found))
    for message in messages:
        _inflate_if_it_hides(secrets, message)
    masked: dict[str, Any] = _masked(state, sorted(secrets, key=len, reverse=True))
    return masked


def _looks_like_a_key(value: bytes) -> bool:
    """Masking a plain word, a number or JSON's punctuation wherever it occurs would damage the recording."""
    word = value.isalpha() and len(value) < 2 * _SHORTEST_SECRET
    return len(value) >= _SHORTEST_SECRET and not word and not re.search(rb'^[\d.+-]+$|["\[\]{}]', value)


def _inflate_if_it_hides(secrets: set[bytes], message: dict[str, Any]) -> None:
    headers = http.Headers(message["headers"])
    if message["content"] and "content-encoding" in headers:
        with suppress(Unsupported):
            body = Inflater(headers.pop("content-encoding"), REQUEST_BYTES).feed(message["content"])
            if any(secret in body for secret in secrets):
                headers.pop("transfer-encoding", None)
                headers["content-length"] = str(len(body))
                message.update(content=body, headers=headers.fields)


def _masked(value: Any, secrets: list[bytes]) -> Any:
    if isinstance(value, dict):
        return {key: _masked(item, secrets) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_masked(item, secrets) for item in value)
    for secret in secrets:
        if isinstance(value, bytes):
            value = value.replace(secret, b"*" * len(secret))
        elif isinstance(value, str):
            value = value.replace(secret.decode("latin-1"), "*" * len(secret))
    return value
