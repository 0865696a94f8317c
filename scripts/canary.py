"""Tries the wrapper on a tiny real model: fetches it, starts llama.cpp, runs `probe`.

Further arguments go to `probe`; by default it runs the held-out tasks once each way.
It uses the llama-server on PATH, or else installs one with micromamba. All that it
makes stays in .live/canary.
"""

import argparse
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.processes import BIN, ROOT, Server, free_port, mitmdump

FOLDER = ROOT / ".live" / "canary"
MODEL = FOLDER / "granite-4.0-350m.gguf"
DEFAULTS = "--tasks held-out --rounds 1 --pause 0 --max-tokens 120"


def llama_server():
    installed = FOLDER / "llama"
    if path := shutil.which("llama-server") or shutil.which(
        installed / "bin/llama-server"
    ):
        return path
    if not shutil.which("micromamba"):
        sys.exit("Install llama.cpp, or micromamba to fetch it.")
    create = ["micromamba", "create", "--quiet", "--yes", "--prefix", installed]
    subprocess.run([*create, "--channel", "conda-forge", "llama.cpp"], check=True)
    return installed / "bin/llama-server"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--record", type=Path, help="save the model's own streams here")
    arguments, for_probe = parser.parse_known_args()
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not MODEL.exists():
        converter = Path(__file__).with_name("canary_model.py")
        subprocess.run(
            [os.environ.get("UV", "uv"), "run", converter, MODEL], check=True
        )

    port = free_port()
    command = [llama_server(), "--model", MODEL, "--host", "127.0.0.1", "--port", port]
    command += ["--jinja", "--temp", 0, "--parallel", 1, "--ctx-size", 8192]
    # The proxy only records: `probe` does its own rewriting.
    options = ["--set", "stable_tools=false"]
    if arguments.record:
        options += ["-w", arguments.record]
    with Server(command, port) as llama, mitmdump(FOLDER, llama.url, *options) as proxy:
        llama.logged("model loaded")
        probe = [
            BIN / "stable-tools",
            "probe",
            f"{proxy.url}/v1",
            "--model",
            MODEL.stem,
        ]
        environment = {**os.environ, "STABLE_TOOLS_API_KEY": "none"}
        return subprocess.call([*probe, *DEFAULTS.split(), *for_probe], env=environment)


if __name__ == "__main__":
    sys.exit(main())
