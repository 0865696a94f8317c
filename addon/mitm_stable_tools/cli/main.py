import io
import sys

import click

from .history.status import status
from .history.why import why
from .probe.command import probe
from .replay.command import replay
from .run.command import run
from .scrub.command import scrub
from .serve import serve


@click.group(
    commands=[run, status, why, serve, replay, scrub, probe],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="mitm-stable-tools")
def main() -> None:
    """Keep a provider's prompt cache alive under a coding agent.

    Start with: stable-tools run -- claude
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a code page may lack a tool's name
        sys.stdout.reconfigure(errors="backslashreplace")
