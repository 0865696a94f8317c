"""`stable-tools serve`: mitmdump or mitmweb with the addon, on loopback."""

import os
import re
from pathlib import Path

import click
from mitmproxy.tools.main import mitmdump, mitmweb

from .bundled import SCRIPT
from .urls import base_url

HOSTS = {"deepseek": ["api.deepseek.com"], "glm": ["api.z.ai", "open.bigmodel.cn"]}
_ALIASES = {"zai": "glm", "z.ai": "glm", "zhipu": "glm"}
_OPENCODEX = {
    "deepseek": '"providers": {"deepseek": {"proxy": "PROXY"}}',
    "glm": '"providers": {"zai": {"proxy": "PROXY", "modelAdapters": {"glm-5.3": "openai-chat"}}}',
}


@click.command(context_settings={"ignore_unknown_options": True})
@click.option("--web", is_flag=True, help="Run mitmweb, to inspect flows in a browser.")
@click.option("--record", metavar="FILE", help="Append flows to FILE, without keys or cookies.")
@click.option("-p", "--listen-port", type=click.IntRange(1, 65535), help="The port. [default: 8080]")
@click.option("--set", "options", multiple=True, metavar="OPTION=VALUE", help="Set an option of ours or mitmproxy's.")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED, metavar="[PROVIDER|URL] [MITMPROXY ARGUMENTS]...")
def serve(
    web: bool, record: str | None, listen_port: int | None, options: tuple[str, ...], arguments: tuple[str, ...]
) -> None:
    """Run the proxy.

    For PROVIDER (deepseek or glm; by default both), a forward proxy that intercepts only its hosts.
    For a URL, a reverse proxy in front of it.
    """
    target, rest = (arguments[0], arguments[1:]) if arguments and not arguments[0].startswith("-") else ("", arguments)
    chosen = dict(option.partition("=")[::2] for option in options)
    port = listen_port or chosen.get("listen_port", "8080")
    proxy = f"http://127.0.0.1:{port}"
    ca = Path(chosen.get("confdir", "~/.mitmproxy"), "mitmproxy-ca-cert.pem").expanduser().absolute()
    mode, instructions = _reverse(target, proxy) if "://" in target else _forward(target.lower(), proxy, ca)
    click.echo(instructions + "\n")
    os.umask(0o077)  # a recording holds the user's code
    (mitmweb if web else mitmdump)(
        [
            *("-s", str(SCRIPT), "--listen-host", "127.0.0.1", "-p", str(port), *mode),
            *(["-w", "+" + record.removeprefix("+")] if record else []),
            *([] if web or "flow_detail" in chosen else ["--set", "flow_detail=0"]),  # it would print keys in URLs
            *(f"--set={option}" for option in options),
            *rest,
        ]
    )


def _forward(provider: str, proxy: str, ca: Path) -> tuple[list[str], str]:
    names = [_ALIASES.get(provider, provider)] if provider else list(HOSTS)
    if names[0] not in HOSTS:
        raise click.UsageError(f"{provider!r} is neither a provider ({', '.join(HOSTS)}) nor an http(s):// URL")
    hosts = [host for name in names for host in HOSTS[name]]
    lines = [
        f"Forward proxy on {proxy}, intercepting only {', '.join(hosts)}.",
        "\nopencodex: merge into ~/.opencodex/config.json",
        *(f"  {_OPENCODEX[name].replace('PROXY', proxy)}" for name in names),
        "and restart it with this in its environment",
        f"  NODE_EXTRA_CA_CERTS={ca}",
        "\nclaude-code-router and LiteLLM need no CA: use `stable-tools serve URL` with the provider's URL.",
    ]
    return ["--allow-hosts", rf"^({'|'.join(map(re.escape, hosts))})(:\d+)?$"], "\n".join(lines)


def _reverse(target: str, proxy: str) -> tuple[list[str], str]:
    url = base_url(target)
    origin, base = f"{url.scheme}://{url.netloc}", proxy + url.path
    lines = [
        f"Reverse proxy on {proxy} for {origin}. Point the translator at it, and keep its key as it is.",
        f'\nclaude-code-router:  "api_base_url": "{base}/chat/completions"',
        f"LiteLLM:             api_base: {base}",
        f'opencodex:           "baseUrl": "{base}", "allowPrivateNetwork": true',
        "                     (its built-in deepseek provider ignores baseUrl: use `stable-tools serve deepseek`)",
    ]
    return ["--mode", f"reverse:{origin}"], "\n".join(lines)
