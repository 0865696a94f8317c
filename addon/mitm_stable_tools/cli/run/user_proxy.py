"""The proxy that the user's environment already names, which ours then goes through."""

import base64
import ipaddress
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import SplitResult, unquote, urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from ..console import Refusal

DEFAULT_PORTS = {"http": 80, "https": 443}


class UserProxy(NamedTuple):
    scheme: str
    host: str
    port: int
    authorization: str  # empty for none

    @property
    def url(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{self.scheme}://{host}:{self.port}"


def variable(environment: Mapping[str, str], name: str) -> str:
    """Programs read either spelling, and most prefer the lower case."""
    return environment.get(name.lower()) or environment.get(name.upper()) or ""


def exempts(no_proxy: str, host: str) -> bool:
    return bool(proxy_bypass_environment(host, {"no": no_proxy}))


def proxy_for(url: SplitResult, environment: Mapping[str, str]) -> UserProxy | None:
    if exempts(variable(environment, "no_proxy"), url.netloc):
        return None
    if url.scheme == "http" and is_loopback(url.hostname or ""):
        return None  # a local translator: its key must not travel unencrypted
    return named_proxy(url.scheme, environment)


def named_proxy(scheme: str, environment: Mapping[str, str]) -> UserProxy | None:
    for name in (f"{scheme.upper()}_PROXY", "ALL_PROXY"):
        if value := variable(environment, name).strip():
            return _parsed(name, value)
    return None


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _parsed(name: str, value: str) -> UserProxy:
    refusal = Refusal(
        f"{name} is not an http(s)://HOST:PORT proxy, so mitmproxy cannot go through "
        "it. For a SOCKS proxy, set HTTPS_PROXY to its HTTP port"
    )
    try:
        url = urlsplit(value if "://" in value else f"http://{value}")
        port = url.port
    except ValueError:
        raise refusal from None
    if url.scheme not in DEFAULT_PORTS or not url.hostname:
        raise refusal
    authorization = ""
    if url.username:
        account = unquote(f"{url.username}:{url.password or ''}")
        authorization = f"Basic {base64.b64encode(account.encode()).decode()}"
    port = port or DEFAULT_PORTS[url.scheme]
    return UserProxy(url.scheme, url.hostname, port, authorization)
