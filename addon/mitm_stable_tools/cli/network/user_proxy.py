"""The proxy that the user's environment already names, which ours then goes through."""

import base64
import ipaddress
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import unquote
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

from ...proxy.loopback import is_loopback
from ..console import Refusal
from ..urls import Host, host_of, web_url

type Environment = Mapping[str, str]

# The first that is usable counts. Claude Code sends HTTPS through HTTP_PROXY too.
FOR_HTTP = ("HTTP_PROXY", "ALL_PROXY")
FOR_HTTPS = ("HTTPS_PROXY", "ALL_PROXY", "HTTP_PROXY")


class UserProxy(NamedTuple):
    scheme: str
    host: Host
    authorization: str  # empty for none


class UserNetwork(NamedTuple):
    http: UserProxy | None
    https: UserProxy | None
    no_proxy: list[str]

    def proxy_for(self, scheme: str, host: Host) -> UserProxy | None:
        # No other machine can reach our loopback, and the key would travel unencrypted.
        if is_loopback(host.name):
            return None
        if any(exempts(entry, host) for entry in self.no_proxy):
            return None
        if scheme == "http":
            return self.http
        return self.https


def network_of(environment: Environment, own_port: int | None = None) -> UserNetwork:
    """A proxy on loopback at `own_port` is ourselves, so it does not count."""

    def first_usable(names: Iterable[str]) -> UserProxy | None:
        for name in names:
            proxy = _parsed(variable(environment, name))
            if proxy and not _is_at(proxy.host, own_port):
                return proxy
        return None

    no_proxy = no_proxy_of(environment)
    https = first_usable(FOR_HTTPS)
    for name in FOR_HTTPS:
        value = variable(environment, name)
        if value and not (https or _parsed(value) or "*" in no_proxy):
            raise Refusal(
                f"{name} is not an http(s)://HOST:PORT proxy, so mitmproxy cannot go "
                "through it. For a SOCKS proxy, set HTTPS_PROXY to its HTTP port"
            )
    return UserNetwork(first_usable(FOR_HTTP), https, no_proxy)


def variable(environment: Environment, name: str) -> str:
    """Programs read either spelling, and most prefer the lower case."""
    value = environment.get(name.lower()) or environment.get(name.upper()) or ""
    return value.strip()


def in_both_spellings(values: Environment) -> dict[str, str]:
    return {each: values[name] for name in values for each in (name, name.lower())}


def no_proxy_of(environment: Environment) -> list[str]:
    return variable(environment, "NO_PROXY").replace(",", " ").split()


def no_proxy_without(entries: Iterable[str], opened: Iterable[Host]) -> str:
    """The NO_PROXY under which these hosts still come to us."""
    hosts = [Host(name, host.port) for host in opened for name in host.spellings]
    kept = [each for each in entries if not any(exempts(each, host) for host in hosts)]
    return ",".join(dict.fromkeys(kept))


def exempts(entry: str, host: Host) -> bool:
    """Whether this entry of NO_PROXY covers the host."""
    with suppress(ValueError):
        network = ipaddress.ip_network(entry.strip("[]"), strict=False)
        return ipaddress.ip_address(host.name) in network
    address = f"{host.name}:{host.port or 443}"
    return bool(proxy_bypass_environment(address, {"no": entry.removeprefix("*.")}))


def _is_at(host: Host, own_port: int | None) -> bool:
    return is_loopback(host.name) and host.port == own_port


def _parsed(value: str) -> UserProxy | None:
    if "://" not in value:
        value = f"http://{value}"
    url = web_url(value)
    if not url:
        return None
    authorization = ""
    if url.username:
        account = unquote(f"{url.username}:{url.password or ''}")
        authorization = f"Basic {base64.b64encode(account.encode()).decode()}"
    return UserProxy(url.scheme, host_of(url), authorization)
