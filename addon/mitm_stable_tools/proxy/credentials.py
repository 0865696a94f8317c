"""Where a request carries secrets, and whose conversation it therefore is."""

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


def route_of(request: http.Request) -> Route:
    return Route(request.pretty_host, request.path, _scope_of(request))


def _scope_of(request: http.Request) -> str:
    """A hash of the destination and the credential."""
    headers = [(name.lower(), value) for name, value in request.headers.items()]
    keys = sorted(header for header in headers if _ACCOUNT_NAME.search(header[0]))
    identity = keys or request.headers.get("cookie")
    destination = (request.scheme, request.host, request.port, request.path)
    return digest(ascii((*destination, identity)).encode())
