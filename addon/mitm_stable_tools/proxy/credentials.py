"""Where a request carries secrets, and whose conversation it therefore is."""

import re

from mitmproxy import http

from ..core.jsontext import digest

SECRET_NAME = re.compile(
    r"auth|key|token(?!s)|secret|passw|credential|signature|cookie|jwt|^sig$|^code$", re.IGNORECASE
)
# Narrower: idempotency keys, signatures and most cookies change within a conversation.
_ACCOUNT_NAME = re.compile(
    r"authorization|(api|subscription|virtual)[-_]?key|(auth|access|api)[-_]?token", re.IGNORECASE
)


def scope_of(request: http.Request) -> str:
    """A hash of the destination and the credential."""
    keys = sorted((name.lower(), value) for name, value in request.headers.items() if _ACCOUNT_NAME.search(name))
    identity = keys or request.headers.get("cookie")
    return digest(ascii((request.scheme, request.host, request.port, request.path, identity)).encode())
