"""Installs the real client and translators, and runs a session with them where only loopback exists."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.processes import ROOT

INSTALLED = ROOT / ".live"
NPM = ["@anthropic-ai/claude-code@2.1.358", "@bitkyc08/opencodex@2.63.0", "@musistudio/claude-code-router@2.0.0"]
LITELLM = "litellm[proxy]==1.108.22"


def install():
    stamp, versions = INSTALLED / "versions", " ".join([*NPM, LITELLM])
    if stamp.exists() and stamp.read_text() == versions:
        return
    INSTALLED.mkdir(exist_ok=True)
    uv, environment = os.environ.get("UV", "uv"), INSTALLED / "litellm"
    for command in (
        ["npm", "install", "--silent", "--ignore-scripts", "--prefix", INSTALLED, *NPM],
        [uv, "venv", "--quiet", "--clear", "--python", sys.executable, environment],
        [uv, "pip", "install", "--quiet", "--compile-bytecode", "--python", environment, LITELLM],
    ):
        subprocess.run(command, check=True, stdout=sys.stderr)
    stamp.write_text(versions)


def run_session(route, scenario, *, addon=True, tool_search=True, emulate=False, tools=60, record=None):
    """See session.py. Needs Linux, for its own network and its own /etc/hosts."""
    install()
    options = {
        "addon": addon,
        "tool_search": tool_search,
        "emulate": emulate,
        "tools": tools,
        "record": record and str(record),
    }
    with tempfile.TemporaryDirectory() as home:
        job = json.dumps({"route": route, "scenario": scenario, "home": home, **options})
        isolate = ["unshare", "--map-root-user", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
        environment = {"PATH": os.environ["PATH"] + ":/usr/sbin", "HOME": home}
        subprocess.run(
            [*isolate, sys.executable, "-m", "tests.live.session", job],
            cwd=ROOT,
            env=environment,
            check=True,
            timeout=500,
        )
        return json.loads(Path(home, "outcome.json").read_text())
