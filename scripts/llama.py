"""Serves a tiny real model with llama.cpp, on loopback.

It uses the llama-server on PATH, or else installs one with micromamba. That one is
built for any processor, and is many times slower than a build for your own.
"""

import contextlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.processes import ROOT, Server, free_port

FOLDER = ROOT / ".live" / "canary"
MODEL = FOLDER / "granite-4.0-350m.gguf"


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


@contextlib.contextmanager
def served_model(*options):
    """Gives the URL of a new server, whose cache is empty."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not MODEL.exists():
        converter = Path(__file__).with_name("canary_model.py")
        subprocess.run(
            [os.environ.get("UV", "uv"), "run", converter, MODEL], check=True
        )
    port = free_port()
    command = [llama_server(), "--model", MODEL, "--host", "127.0.0.1", "--port", port]
    with Server([*command, "--jinja", "--parallel", 1, *options], port) as llama:
        llama.logged("model loaded")
        yield llama.url
