"""Base URLs and hosts, as users type them."""

import re
from typing import NamedTuple
from urllib.parse import SplitResult, urlsplit

from ..proxy.loopback import is_loopback
from .console import Refusal

DEFAULT_PORTS = {"http": 80, "https": 443}
LOOPBACK_NAMES = ("127.0.0.1", "localhost", "::1")
_ENDPOINTS = ("/chat/completions", "/responses", "/v1/messages")
_HOST_NAME = re.compile(r"[\w.:-]+")


class Host(NamedTuple):
    name: str
    port: int | None = None  # None stands for every port

    @property
    def spellings(self) -> set[str]:
        if is_loopback(self.name):
            return {self.name, *LOOPBACK_NAMES}
        return {self.name}

    @property
    def pattern(self) -> str:
        """For mitmproxy's `allow_hosts`, which is matched against NAME:PORT."""
        names = "|".join(map(re.escape, sorted(self.spellings)))
        return rf"^({names})\.?:{self.port or r'\d+'}$"

    def __str__(self) -> str:
        name = self.name
        if ":" in name:
            name = f"[{name}]"
        if self.port in (None, DEFAULT_PORTS["https"]):
            return name
        return f"{name}:{self.port}"


def web_url(text: str) -> SplitResult | None:
    """None unless it is an HTTP or HTTPS URL with a usable host and port."""
    try:
        url = urlsplit(text.strip())
        name = (url.hostname or "").encode("idna").decode()
        if url.scheme in DEFAULT_PORTS and url.port != 0 and _HOST_NAME.fullmatch(name):
            return url
    except ValueError:
        pass
    return None


def is_bare(url: SplitResult) -> bool:
    """Whether it is free of a password and a query, either of which may be a key."""
    return not (url.username or url.password or url.query)


def base_url(text: str, source: str = "the URL") -> SplitResult:
    """A provider's base URL, whether or not the user pasted the endpoint's path too."""
    url = web_url(text)
    if not url or not is_bare(url):
        # It is not quoted, since it may hold a key.
        raise Refusal(
            f"give {source} as http(s)://HOST[:PORT][/PATH], with no key or query in it"
        )
    path = url.path.rstrip("/")
    for endpoint in _ENDPOINTS:
        path = path.removesuffix(endpoint)
    return url._replace(path=path)


def origin(url: SplitResult) -> str:
    return f"{url.scheme}://{url.netloc}"


def host_of(url: SplitResult) -> Host:
    return Host(url.hostname or "", url.port or DEFAULT_PORTS[url.scheme])


def named_host(text: str) -> Host:
    """The value of `--host`. A pasted URL means its host."""
    if url := web_url(text):
        return host_of(url)
    if "://" not in text and (url := web_url(f"https://{text.strip()}")):
        return Host(url.hostname or "", url.port)
    raise Refusal("give --host as NAME or NAME:PORT, and repeat it for each host")
