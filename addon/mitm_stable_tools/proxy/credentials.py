"""What a request's headers say: where its secrets are, and whose request it is."""

import re

from mitmproxy import http

from ..core.jsontext import digest
from ..core.providers import Route

SECRET_NAME = re.compile(
    r"auth|key|token(?!s)|secret|passw|credential|signature|cookie|jwt|^sig$|^code$",
    re.IGNORECASE,
)
# Narrower: idempotency keys, signatures and most cookies change within a conversation.
_ACCOUNT_NAME = re.compile(
    r"authorization|(api|subscription|virtual)[-_]?key|(auth|access|api)[-_]?token",
    re.IGNORECASE,
)
# AWS's Signature V4, and the schemes of other clouds that copy it.
_SIGNING_SCHEME = re.compile(r"\s*(\S*(HMAC|ECDSA)\S*|Signature)\s", re.IGNORECASE)
_SIGNATURE_NAME = re.compile(
    r"(^|-)(digest|signature|content-md5|content-sha256|checksum-\w+)$", re.IGNORECASE
)
# Claude Code's, Codex's, and those that other agents send to gateways.
_SESSION_HEADERS = (
    "x-claude-code-session-id",
    "session_id",
    "session-id",
    "x-session-id",
    "x-opencode-session",
)
_LONGEST_SESSION_ID = 100
_SHORTEST_KEY_SHOWN = 20
_KEY_END = 4  # characters


def route_of(request: http.Request) -> Route:
    headers = {name.lower(): value for name, value in request.headers.items()}
    sessions = map(headers.get, _SESSION_HEADERS)
    keys = sorted(each for each in headers.items() if _ACCOUNT_NAME.search(each[0]))
    return Route(
        host=request.pretty_host,
        path=request.path,
        account=_account_of(request, keys),
        key_end=_key_end(keys),
        session=next(filter(None, sessions), "")[:_LONGEST_SESSION_ID],
        signed=_is_signed(request, headers),
    )


def _is_signed(request: http.Request, headers: dict[str, str]) -> bool:
    if _SIGNING_SCHEME.match(headers.get("authorization", "")):
        return True
    parameters = request.query if "?" in request.path else ()  # it is slow to parse
    return any(map(_SIGNATURE_NAME.search, [*headers, *parameters]))


def _key_end(keys: list[tuple[str, str]]) -> str:
    """By which a team tells its keys apart. A short key cannot spare it."""
    for name, value in keys:
        scheme, _, key = value.strip().rpartition(" ")
        is_key = name != "proxy-authorization" and scheme.lower() in ("", "bearer")
        if is_key and len(key) >= _SHORTEST_KEY_SHOWN:
            return key[-_KEY_END:]
    return ""


def _account_of(request: http.Request, keys: list[tuple[str, str]]) -> str:
    """A hash of the destination and the credential."""
    identity = keys or request.headers.get("cookie")
    destination = (request.scheme, request.host, request.port, request.path)
    return digest(ascii((*destination, identity)).encode())
