"""Claude Code -> a translator -> `stable-tools serve` -> a scripted provider, set up from docs/setup.md's own blocks.

Started by stack.py, in namespaces where the providers' host names lead to loopback.
"""

import dataclasses
import json
import os
import re
import secrets
import shlex
import subprocess
import sys
from pathlib import Path

from tests.live.scenarios import SCENARIOS, scripted_model
from tests.live.stack import INSTALLED
from tests.support.processes import BIN, ROOT, Server
from tests.support.provider import Provider, certificate

HOSTS = ("api.deepseek.com", "api.z.ai")
MODULES = INSTALLED / "node_modules"
PORT = 4000
TOKEN = "sk-" + secrets.token_hex(32)  # LiteLLM refuses a weak one
# The translator's block in the docs: the proxy's block, and the model's name in Claude Code.
ROUTES = {
    "opencodex-deepseek": ("opencodex-serve", "deepseek/deepseek-flash"),
    "opencodex-glm": ("opencodex-serve", "zai/glm-5.3"),
    "ccr": ("reverse-serve", "deepseek-flash"),
    "litellm-deepseek": ("reverse-serve", "deepseek-flash"),
    "litellm-glm": ("glm-serve", "glm-5.3"),
}


def documented(label):
    block = re.search(rf"```\w+ {label}\n(.*?)```", (ROOT / "docs" / "setup.md").read_text(), re.DOTALL)[1]
    return block.replace("YOUR_KEY", "sk-dummy-0123456789")


def written(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(text)
    return path


def translator(route, home, emulate):
    config = documented(route)
    if route.startswith("opencodex"):
        written(home / ".opencodex" / "config.json", config)
        bun = next(MODULES.glob("@oven/bun-linux-*/bin/bun"))
        command = [bun, MODULES / "@bitkyc08/opencodex/src/cli/index.ts", "start", "--port", PORT]
        variables = {"NODE_EXTRA_CA_CERTS": f"{home}/.mitmproxy/mitmproxy-ca-cert.pem"}
    elif route == "ccr":
        written(home / ".claude-code-router" / "config.json", json.dumps({**json.loads(config), "PORT": PORT}))
        command, variables = ["node", MODULES / "@musistudio/claude-code-router/dist/cli.js", "start"], {}
    else:
        path = written(home / "litellm.yaml", config + "    model_info:\n      deferred_tools: emulate\n" * emulate)
        command = [INSTALLED / "litellm/bin/litellm", "--config", path, "--host", "127.0.0.1", "--port", PORT]
        variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": TOKEN}
    return Server(command, PORT, {**os.environ, **variables}, cwd=home)


def claude_turn(turn, model, home, tool_search):
    client = next(MODULES.glob("@anthropic-ai/claude-code-linux-*64/claude"))
    variables = {
        "PATH": os.environ["PATH"],
        "HOME": str(home / "client"),
        "ANTHROPIC_BASE_URL": f"http://127.0.0.1:{PORT}",
        "ANTHROPIC_AUTH_TOKEN": TOKEN,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_MAX_RETRIES": "1",
        **{f"ANTHROPIC_DEFAULT_{size}_MODEL": model for size in ("HAIKU", "SONNET", "OPUS")},
        **({} if tool_search else {"ENABLE_TOOL_SEARCH": "false"}),
    }
    command = [client, "-p", f"Go on. [[turn {turn}]]", "--model", model, *["--continue"] * bool(turn)]
    command += ["--mcp-config", home / "mcp.json", "--permission-mode", "default"]
    command += ["--allowedTools", "Bash,CronList,mcp__tracker", "--output-format", "stream-json", "--verbose"]
    done = subprocess.run(
        command,
        env=variables,
        cwd=home / "client",
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stdout[-1500:] + done.stderr
    return done.stdout


def main(route, scenario, home, addon, tool_search, emulate, tools, record):
    home = Path(home)
    hosts = written(home / "hosts", f"127.0.0.1 localhost {' '.join(HOSTS)}\n")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    subprocess.run(["mount", "--bind", hosts, "/etc/hosts"], check=True)
    (home / "client").mkdir()
    mcp_log = written(home / "mcp.log", "")
    mcp = {"command": sys.executable, "args": [str(ROOT / "tests/live/mcp_server.py"), str(tools), str(mcp_log)]}
    written(home / "mcp.json", json.dumps({"mcpServers": {"tracker": mcp}}))
    tls, provider_ca = certificate(home / "provider", HOSTS)
    serve_block, model_name = ROUTES[route]
    program, *arguments = shlex.split(documented(serve_block))
    arguments += [
        "--set",
        f"ssl_verify_upstream_trusted_ca={provider_ca}",
        *["--set", "stable_tools=false"] * (not addon),
    ]
    arguments += ["--record", record] if record else []
    model = scripted_model(scenario)
    with (
        Provider(model, tls, 443),
        Server([BIN / program, *arguments], 8080) as proxy,
        translator(route, home, emulate) as middle,
    ):
        try:
            transcript = "".join(
                claude_turn(turn, model_name, home, tool_search) for turn in range(len(SCENARIOS[scenario]))
            )
        except Exception:
            print(proxy.log[-3000:], middle.log[-3000:], model.refused, sep="\n", file=sys.stderr)
            raise
    outcome = {
        "served": [dataclasses.asdict(each) for each in model.served],
        "refused": model.refused,
        "mcp_calls": [json.loads(line) for line in mcp_log.read_text().splitlines()],
        "client_output": transcript,
        "proxy_log": proxy.log,
    }
    written(home / "outcome.json", json.dumps(outcome))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
