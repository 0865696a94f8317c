"""Each way to stand in an agent's path, set up from the manual's labelled blocks."""

import http.client
import json
import os
import re
import secrets
from contextlib import closing
from typing import NamedTuple

from tests.live.stack import INSTALLED, MODULES
from tests.support.processes import ROOT, Server

TRANSLATOR_PORT = 4000
PROXY_PORT = 8080
TRANSLATOR = f"http://127.0.0.1:{TRANSLATOR_PORT}"
PROXY = f"http://127.0.0.1:{PROXY_PORT}"
DEEPSEEK = "https://api.deepseek.com"
ZAI = "https://api.z.ai"
TOKEN = "sk-" + secrets.token_hex(32)  # LiteLLM refuses a weak one
PRO = "deepseek-v4-pro"
ROUTERS_NO_PROXY = "127.0.0.1,localhost,::1"


class Route(NamedTuple):
    ours: str  # the label of our command
    translator: str  # the label of its configuration
    model: str  # as the agent names it
    base_url: str = TRANSLATOR
    in_settings: bool = False  # Claude Code has that URL there, and not in its shell
    no_proxy: str = ""  # there too

    @property
    def is_in_front(self):
        return self.ours.startswith("front-") or self.ours.endswith("-run")


SERVED = {
    "opencodex-deepseek": Route(
        "forward-serve", "opencodex-deepseek", "deepseek/deepseek-flash"
    ),
    "opencodex-glm": Route("forward-serve", "opencodex-glm", "zai/glm-5.3"),
    "ccr": Route("reverse-serve", "ccr", "deepseek-flash"),
    "litellm-deepseek": Route("reverse-serve", "litellm-deepseek", "deepseek-flash"),
    "litellm-glm": Route("glm-serve", "litellm-glm", "glm-5.3"),
    "direct": Route("reverse-serve", "", PRO, f"{PROXY}/anthropic"),
    "opencodex-responses": Route(
        "forward-serve", "opencodex-responses", f"responses/{PRO}"
    ),
    "front-opencodex": Route(
        "front-serve", "opencodex-deepseek", f"deepseek/{PRO}", PROXY
    ),
    "front-litellm": Route("front-serve", "litellm-deepseek", PRO, PROXY),
    "front-ccr": Route("front-serve", "ccr", PRO, PROXY),
}
# `serve` is the same mitmdump, so one route for each of the manual's commands will do.
BY_MITMDUMP = {
    "mitmdump-opencodex-glm": SERVED["opencodex-glm"]._replace(ours="forward-mitmdump"),
    "mitmdump-direct": SERVED["direct"]._replace(ours="reverse-mitmdump"),
}
BY_RUN = {
    "run-direct": Route("claude-run", "", PRO, f"{DEEPSEEK}/anthropic", True),
    # The URL of --upstream must outrank the one in the settings.
    "run-opencodex": Route(
        "upstream-run", "opencodex-deepseek", f"deepseek/{PRO}", DEEPSEEK, True
    ),
    "run-opencodex-glm": Route("claude-run", "opencodex-glm", "zai/glm-5.3"),
    "run-opencodex-responses": Route(
        "claude-run", "opencodex-responses", f"responses/{PRO}"
    ),
    # With the settings that release 3.1.1 writes at each start.
    "run-ccr": Route("claude-run", "ccr", PRO, TRANSLATOR, True, ROUTERS_NO_PROXY),
    "run-litellm-glm": Route("claude-run", "litellm-glm", "glm-5.3"),
}
ROUTES = {
    **SERVED,
    **BY_MITMDUMP,
    **BY_RUN,
    "run-pi": Route("pi-run", "", "deepseek/deepseek-flash", ""),
}
ON_V4_PRO = [
    "direct",
    "opencodex-responses",
    "front-opencodex",
    "front-litellm",
    "front-ccr",
]


def documented(label):
    text = "".join(page.read_text() for page in (ROOT / "docs").glob("*.md"))
    block = re.search(rf"```\w+ {label}\n(.*?)```", text, re.DOTALL)[1]
    block = block.replace(":10100", f":{TRANSLATOR_PORT}")
    return block.replace("YOUR_KEY", "sk-dummy-0123456789")


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


class Translator(Server):
    def is_ready(self):
        """Only an answer shows it: opencodex first opens the port just to test it."""
        if not super().is_ready():
            return False
        with closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            try:
                connection.request("HEAD", "/")
                connection.getresponse()
            except ConnectionError:
                return False
        return True


def translator(route, home, provider_ca, emulate):
    config = documented(route.translator)
    if PRO in route.model:
        config = config.replace("deepseek-flash", PRO)
    trusted = home / ".mitmproxy" / "mitmproxy-ca-cert.pem"
    if route.is_in_front:  # so it goes straight to the provider
        provider = ZAI if "glm" in route.model else DEEPSEEK
        config = re.sub(r',\s*"proxy": "[^"]*"', "", config).replace(PROXY, provider)
        trusted = provider_ca
    variables = {"NODE_EXTRA_CA_CERTS": str(trusted), "SSL_CERT_FILE": str(trusted)}

    if route.translator.startswith("opencodex"):
        written(home / ".opencodex" / "config.json", config)
        bun = next(MODULES.glob("@oven/bun-linux-*/bin/bun"))
        program = MODULES / "@bitkyc08/opencodex/src/cli/index.ts"
        command = [bun, program, "start", "--port", TRANSLATOR_PORT]
    elif route.translator == "ccr":
        folder = home / ".claude-code-router"
        settings = json.loads(config.replace("/home/you", str(home)))
        written(
            folder / "config.json", json.dumps({**settings, "PORT": TRANSLATOR_PORT})
        )
        written(folder / "pass-reasoning.js", documented("ccr-plugin"))
        command = [
            "node",
            MODULES / "@musistudio/claude-code-router/dist/cli.js",
            "start",
        ]
    else:
        if emulate:
            config += "    model_info:\n      deferred_tools: emulate\n"
        command = [INSTALLED / "litellm/bin/litellm", "--host", "127.0.0.1"]
        command += [
            "--port",
            TRANSLATOR_PORT,
            "--config",
            written(home / "litellm.yaml", config),
        ]
        variables |= {
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "LITELLM_MASTER_KEY": TOKEN,
        }
    return Translator(command, TRANSLATOR_PORT, {**os.environ, **variables}, cwd=home)
