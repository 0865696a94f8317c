"""Measures savings on a session of real opencode, across a change of its prompt's date.

The provider is scripted, and the cache simulated. Tokens are counted by DeepSeek's
renderer and tokenizer. tests/live/midnight.py has the session.
"""

import os
import subprocess

from scripts.proxies import heading, row
from tests.live.midnight import REQUESTS
from tests.live.stack import INSTALLED, install, run_isolated, search_path

OPENCODE = "opencode-ai@1.19.5"


def installed_opencode():
    install()
    folder = INSTALLED / "opencode"
    subprocess.run(
        [
            "npm",
            "install",
            "--silent",
            "--ignore-scripts",
            "--prefix",
            folder,
            OPENCODE,
        ],
        env={**os.environ, "PATH": search_path()},
        check=True,
    )
    return next(folder.glob("node_modules/opencode-linux-*64/bin/opencode"))


def main():
    opencode = str(installed_opencode())
    heading("Fix", "Prompt tokens", "Uncached", "Breaks", "The model last read")
    for label, addon in (("None", False), ("stable-tools", True)):
        outcome = run_isolated("midnight", opencode=opencode, addon=addon)
        served = outcome["served"]
        if outcome["refused"] or len(served) != REQUESTS:
            raise SystemExit(f"The session went wrong: {outcome}")
        prompt, cached, breaks = (
            sum(each[key] for each in served) for key in ("prompt", "cached", "broke")
        )
        counts = (f"{each:,}" for each in (prompt, prompt - cached, breaks))
        row(label, *counts, outcome["last_date"])


if __name__ == "__main__":
    main()
