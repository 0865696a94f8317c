"""Which hosts the proxy opens, and the variables that lead a command to it.

To open a host is to read its traffic. A wrong guess here costs a saving, and never
sends a request elsewhere.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from urllib.parse import SplitResult

from ...core import providers
from ..console import Refusal
from ..launching import LOOPBACK, hosts_of
from ..network import user_proxy
from ..urls import LOOPBACK_NAMES, Host, host_of, is_bare, web_url
from .claude_code import BASE_URL, ClaudeCode, SettingsSource

PROXY_URL_START = "http://run:"  # The secret follows, as the password.
_OPENAI_BASE_URL = "OPENAI_BASE_URL"


def worth_opening(text: str) -> SplitResult | None:
    """The base URL in this text, unless it is one where we have nothing to fix."""
    url = web_url(text)
    if url and url.hostname not in providers.ANTHROPIC.hosts:
        return url
    return None


def urls_in(sources: Iterable[SettingsSource]) -> list[SplitResult]:
    texts = (source.variables().get(BASE_URL, "") for source in sources)
    return list(filter(None, map(worth_opening, texts)))


@dataclass
class Routing:
    claude: ClaudeCode
    upstream: SplitResult | None
    named_hosts: list[Host]

    def __post_init__(self) -> None:
        # What the command would have had without us. A proxy or CA from a project's
        # settings is left out, since with it a stranger could read the key.
        self.environment = dict(os.environ) | self.claude.users_own_variables()
        self._base_urls = self._exported_urls() | self._upstream_urls()
        self._urls = [*self._base_urls.values(), *urls_in(self.claude.sources)]
        self.hosts = [
            *hosts_of(providers.PROVIDERS),
            *self.named_hosts,
            *map(host_of, self._urls),
        ]
        self.network = user_proxy.network_of(self.environment)
        if self.claude.is_the_command and not self.network.http:
            # It sends plain HTTP through HTTPS_PROXY as well.
            self.network = self.network._replace(http=self.network.https)
        self.no_proxy_in_settings = self._no_proxy_in_settings()

    @property
    def no_proxy(self) -> str:
        entries = self.network.no_proxy
        if not self.claude.is_mentioned:  # which may switch to a local translator
            entries = [*entries, *LOOPBACK_NAMES[:2]]
        return user_proxy.no_proxy_without(entries, self.hosts)

    def variables(self, port: int, secret: str) -> dict[str, str]:
        proxy = f"{PROXY_URL_START}{secret}@{LOOPBACK}:{port}"
        variables = {"HTTPS_PROXY": proxy, "NO_PROXY": self.no_proxy}
        if self._needs_http_proxy():
            variables["HTTP_PROXY"] = proxy
        variables = user_proxy.in_both_spellings(variables)
        if not self.claude.is_mentioned:
            # Node's fetch needs this, but it makes each Node 22 process warn.
            variables["NODE_USE_ENV_PROXY"] = "1"
        for name, url in self._base_urls.items():
            if self.claude.is_the_command and self.upstream and name == BASE_URL:
                variables[name] = url.geturl()
            elif not self.claude.is_the_command and is_bare(url):
                # Another agent may ignore the proxy, but this leads to the same URL.
                door = f"http://{LOOPBACK}:{port}/{secret}"
                variables[name] = f"{door}/{url.scheme}/{url.netloc}{url.path}"
        return variables

    def outranking_variables(self) -> dict[str, str]:
        """For a `--settings` file, where Claude Code's settings outrank the shell."""
        variables = {}
        claude = self.claude
        if self.upstream and (source := claude.source_of(BASE_URL)):
            url = self.upstream.geturl()
            if claude.value_of(BASE_URL).rstrip("/") != url:
                if not claude.can_outrank(BASE_URL):
                    raise Refusal(
                        f"{source.label} sets another {BASE_URL}, which outranks "
                        "--upstream here. Leave --upstream out, and name the URL in "
                        "Claude Code's settings"
                    )
                variables[BASE_URL] = url
        return variables | self.no_proxy_in_settings

    def _no_proxy_in_settings(self) -> dict[str, str]:
        """Without the open hosts. claude-code-router writes its own there."""
        variables = {}
        for name in ("NO_PROXY", "no_proxy"):
            entries = user_proxy.no_proxy_of({name: self.claude.value_of(name)})
            kept = user_proxy.no_proxy_without(entries, self.hosts)
            if kept != user_proxy.no_proxy_without(
                entries, []
            ) and self.claude.can_outrank(name):
                variables[name] = kept
        return variables

    def _exported_urls(self) -> dict[str, SplitResult]:
        return {
            name: url
            for name in (BASE_URL, _OPENAI_BASE_URL)
            if (url := worth_opening(os.environ.get(name, "")))
        }

    def _upstream_urls(self) -> dict[str, SplitResult]:
        """Else a project's own OpenAI client would send its key to this upstream."""
        url = self.upstream
        if not url:
            return {}
        examples = [provider.example_url for provider in providers.PROVIDERS]
        is_anthropic = "anthropic" in url.path.lower() or url.geturl() in examples
        if self.claude.is_mentioned or is_anthropic:
            return {BASE_URL: url}
        return {BASE_URL: url, _OPENAI_BASE_URL: url}

    def _needs_http_proxy(self) -> bool:
        """Where we can, we leave the plain HTTP of a project's own programs alone."""
        # The user's own would get the hosts that we took out of NO_PROXY.
        if any(user_proxy.variable(self.environment, n) for n in user_proxy.FOR_HTTP):
            return True
        if self.claude.is_the_command:
            return False
        return bool(self.named_hosts) or any(url.scheme == "http" for url in self._urls)
