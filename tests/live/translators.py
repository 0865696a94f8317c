"""`replay --check --provider-port` through a real translator, with us and without.

Started by test_real_translators.py, in namespaces that have only loopback.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from tests.live.routes import TOKEN, Translator, written
from tests.live.stack import INSTALLED, MODULES
from tests.support.processes import BIN, ROOT

PORT, PROVIDER_PORT = 4000, 4001
UPSTREAM = f"http://127.0.0.1:{PROVIDER_PORT}"
RECORDING = ROOT / "recordings" / "messages-parallel-loads.mitm"
MODEL = "deepseek-v4-pro"


def litellm(home):
    # This prefix makes it send Chat Completions.
    model = {"model": f"zai/{MODEL}", "api_base": UPSTREAM, "api_key": "unused"}
    config = {
        "litellm_settings": {"drop_params": True},
        "model_list": [{"model_name": MODEL, "litellm_params": model}],
    }
    path = written(home / "litellm.yaml", json.dumps(config))
    program = INSTALLED / "litellm/bin/litellm"
    return [program, "--host", "127.0.0.1", "--port", PORT, "--config", path]


def opencodex(home, adapter="openai-chat"):
    provider = {
        "adapter": adapter,
        "baseUrl": f"{UPSTREAM}/v1",
        "apiKey": "unused",
        "models": [MODEL],
        "liveModels": False,
        "allowPrivateNetwork": True,
    }
    config = {"defaultProvider": "stand-in", "providers": {"stand-in": provider}}
    written(home / ".opencodex" / "config.json", json.dumps(config))
    bun = next(MODULES.glob("@oven/bun-linux-*/bin/bun"))
    program = MODULES / "@bitkyc08/opencodex/src/cli/index.ts"
    return [bun, program, "start", "--port", PORT]


def ccr(home, *transformers):
    provider = {
        "name": "stand-in",
        "api_base_url": f"{UPSTREAM}/chat/completions",
        "api_key": "unused",
        "models": [MODEL],
        "transformer": {"use": transformers},
    }
    config = {
        "PORT": PORT,
        "Providers": [provider],
        "Router": {"default": f"stand-in,{MODEL}"},
    }
    written(home / ".claude-code-router" / "config.json", json.dumps(config))
    return ["node", MODULES / "@musistudio/claude-code-router/dist/cli.js", "start"]


COMMANDS = {
    "litellm": litellm,
    "opencodex": opencodex,
    "opencodex-responses": lambda home: opencodex(home, "openai-responses"),
    "ccr": ccr,
    "ccr-reasoning": lambda home: ccr(home, "reasoning"),
}


def check(*flags):
    command = [BIN / "stable-tools", "replay", "--check", "--json", RECORDING, *flags]
    command += ["--to", f"http://127.0.0.1:{PORT}", f"--provider-port={PROVIDER_PORT}"]
    environment = {"STABLE_TOOLS_API_KEY": TOKEN}
    done = subprocess.run(command, env=environment, stdout=subprocess.PIPE, timeout=300)
    return json.loads(done.stdout)


def main(name, home):
    home = Path(home)
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    variables = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": TOKEN}
    with Translator(COMMANDS[name](home), PORT, os.environ | variables, cwd=home):
        outcome = {"with": check(), "alone": check("--set", "stable_tools=false")}
    written(home / "outcome.json", json.dumps(outcome))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
