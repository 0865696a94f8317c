"""A real provider or translator, and the key that goes only there."""

import os
import ssl
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from http import HTTPStatus
from urllib.parse import SplitResult

import click
import httpx

from ..core.limits import EVENT_BYTES
from .network.user_proxy import UserProxy, network_of
from .urls import host_of, origin

ANTHROPIC_VERSION = "2023-06-01"
_TIMEOUT_SECONDS = 300
_QUOTED_CHARACTERS = 300
_SHORTEST_MASKED_KEY = 5
_ADVICE = {
    401: "the provider did not accept the key. "
    "Check the variable, and that the key is for this endpoint",
    402: "the account has no credit left",
    403: "the key may not use this model or endpoint",
    404: "no such endpoint or model. Give the base URL, with its /v1 if it has one",
    429: "the provider is limiting the rate, or the quota is spent. "
    "Wait and try again, or raise --pause",
}

key_option = click.option(
    "--key-env",
    default="STABLE_TOOLS_API_KEY",
    show_default=True,
    help="The variable that holds the key.",
)
pause_option = click.option(
    "--pause",
    type=click.FloatRange(0, 600),
    default=2.0,
    show_default=True,
    help="Seconds between requests.",
)


def key_in(variable: str) -> str:
    key = os.environ.get(variable, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise click.UsageError(
            f"put the provider's key in {variable}, "
            "or name another variable with --key-env"
        )
    return key


@dataclass
class Answer:
    status: int = 0  # 0 if none came
    body: bytes = b""
    broke: str = ""  # why the connection did
    retry_after: int = 0  # seconds, if the provider asked us to wait


@dataclass
class LiveServer:
    url: SplitResult
    key: str

    @property
    def proxy(self) -> UserProxy | None:
        """The user's own, if the environment names one for this host."""
        return network_of(os.environ).proxy_for(self.url.scheme, host_of(self.url))

    @property
    def way(self) -> str:
        if proxy := self.proxy:
            return f"{self.url.hostname}, through the proxy {proxy.host}"
        return self.url.hostname or ""

    def send(self, path: str, body: bytes, headers: Mapping[str, str]) -> Answer:
        """Follows no redirect: it would carry the key elsewhere."""
        headers = {
            "content-type": "application/json",
            "accept-encoding": "identity",
            "authorization": f"Bearer {self.key}",
            **headers,
        }
        url = origin(self.url) + path
        answer = Answer()
        received = bytearray()
        try:
            with (
                _client(self.proxy) as client,
                client.stream("POST", url, content=body, headers=headers) as response,
            ):
                answer.status = response.status_code
                with suppress(ValueError):  # it may also be a date
                    answer.retry_after = int(response.headers.get("retry-after", 0))
                for piece in response.iter_raw():
                    received += piece
                    if len(received) > EVENT_BYTES:
                        answer.broke = f"it is over {EVENT_BYTES >> 20} MiB"
                        break
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            answer.broke = self.without_key(str(error) or type(error).__name__)
        answer.body = bytes(received)
        return answer

    def complaint(self, answer: Answer) -> str:
        """What is wrong with an answer as HTTP. Empty if nothing is."""
        if answer.broke:
            return f"no complete reply from {self.way}: {answer.broke}"
        if answer.status == HTTPStatus.OK:
            return ""
        advice = _ADVICE.get(answer.status, "the provider refused the request")
        said = self.without_key(answer.body.decode(errors="replace"))
        return f"HTTP {answer.status}: {advice}. It said: {said[:_QUOTED_CHARACTERS]}"

    def without_key(self, text: str) -> str:
        if len(self.key) < _SHORTEST_MASKED_KEY:
            return text
        return text.replace(self.key, "[key]")


def _client(proxy: UserProxy | None) -> httpx.Client:
    through = None
    if proxy:
        headers = {"proxy-authorization": proxy.authorization}
        through = httpx.Proxy(
            httpx.URL(scheme=proxy.scheme, host=proxy.host.name, port=proxy.host.port),
            headers=headers if proxy.authorization else None,
            ssl_context=_trusted() if proxy.scheme == "https" else None,
        )
    return httpx.Client(
        proxy=through, verify=_trusted(), timeout=_TIMEOUT_SECONDS, trust_env=False
    )


@cache
def _trusted() -> ssl.SSLContext:
    return ssl.create_default_context()
