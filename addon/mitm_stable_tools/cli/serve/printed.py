"""The settings that `serve` prints for its clients."""

import asyncio
import json
import os
import socket
from collections.abc import Callable
from textwrap import indent
from urllib.parse import SplitResult, urlsplit

from mitmproxy import ctx
from mitmproxy.addonmanager import Loader

from ...core import providers
from ..network import trust, user_proxy
from ..urls import LOOPBACK_NAMES, Host, origin

_EVERY_ADDRESS = ("", "0.0.0.0", "::")
_FOR_CLAUDE_CODE = """\
For Claude Code in an editor or in Claude Desktop, merge this into
~/.claude/settings.json. Claude Code then works only while this proxy runs.\
"""
_PASSWORD_HEADER = "Proxy-Authorization: Basic CREDENTIALS"
_HOW_TO_SEND_THE_PASSWORD = f"""
Each request needs this header beside its key. It goes no further than this proxy.
  {_PASSWORD_HEADER}
For CREDENTIALS, put the output of: printf %s 'NAME:PASSWORD' | base64
Claude Code takes the header from ANTHROPIC_CUSTOM_HEADERS.
"""


class Printing:
    name = "stable_tools_printing"

    def __init__(self, settings: Callable[[], str]) -> None:
        self._settings = settings

    def load(self, loader: Loader) -> None:
        """By the loop's first turn, the flags and config.yaml have been read."""
        asyncio.get_running_loop().call_soon(self._print)

    def _print(self) -> None:
        if ctx.options.listen_port:  # Else reading them has failed.
            print(self._settings())


def for_forward(example: providers.Provider, hosts: list[Host], ca: str) -> str:
    proxy = _client_url("NAME:PASSWORD@" if ctx.options.proxyauth else "")
    exempt = [*user_proxy.no_proxy_of(os.environ), *LOOPBACK_NAMES[:2]]
    no_proxy = user_proxy.no_proxy_without(exempt, hosts)
    variables = user_proxy.in_both_spellings(
        {"HTTPS_PROXY": proxy, "NO_PROXY": no_proxy}
    )
    return f"""\
Forward proxy on {_own_url()}, reading only {", ".join(map(str, hosts))}.

{_FOR_CLAUDE_CODE}
{_settings_block(variables | {trust.ADDS: ca})}
To take it out, set each value to "", which releases open sessions. Then delete the
lines, or put your own values back.

For a translator or any other agent, in its environment:
  HTTPS_PROXY={proxy}
  {trust.ADDS}={ca}
For opencodex, this in a provider's entry in ~/.opencodex/config.json may replace
the first:
  "proxy": "{proxy}"

To need no CA, run `stable-tools serve URL` with what ANTHROPIC_BASE_URL now names,
such as {example.example_url or f"https://{hosts[0]}"} or your translator.
"""


def for_reverse(url: SplitResult) -> str:
    proxy = _client_url()
    base = proxy + url.path
    path = url.path.removesuffix("/v1")
    if example := providers.provider_at(url.hostname or "").example_url:
        path = urlsplit(example).path
    variables = {"ANTHROPIC_BASE_URL": proxy + path}
    password = undo = ""
    if ctx.options.proxyauth:
        variables["ANTHROPIC_CUSTOM_HEADERS"] = _PASSWORD_HEADER
        password = _HOW_TO_SEND_THE_PASSWORD
        undo = '\nSet the header to "" with it, or the provider would get the password.'
    return f"""\
Reverse proxy on {_own_url()} for {origin(url)}.
Every request goes there, with whichever key it carries.
{password}
In front, if that is a translator or has an Anthropic endpoint:
  Claude Code:         ANTHROPIC_BASE_URL={proxy}{path}

{_FOR_CLAUDE_CODE}
{_settings_block(variables)}
To take it out, set the value to {origin(url)}{path}.{undo}

Behind, if it takes Chat or Responses:
  any agent:           OPENAI_BASE_URL={base}
  claude-code-router:  "api_base_url": "{base}/chat/completions"
  LiteLLM:             api_base: {base}
  opencodex:           "baseUrl": "{base}", "allowPrivateNetwork": true
  (a provider built into opencodex may ignore baseUrl: then use `serve` with no URL)
"""


def _own_url() -> str:
    return _url_at(ctx.options.listen_host or "0.0.0.0")


def _client_url(account: str = "") -> str:
    name = ctx.options.listen_host
    return _url_at(socket.gethostname() if name in _EVERY_ADDRESS else name, account)


def _url_at(name: str, account: str = "") -> str:
    return f"http://{account}{Host(name)}:{ctx.options.listen_port}"


def _settings_block(variables: dict[str, str]) -> str:
    return indent(json.dumps({"env": variables}, indent=2, ensure_ascii=False), "  ")
