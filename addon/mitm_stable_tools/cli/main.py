import io
import sys

import click

from .importing import import_quickly

# Each command, and the module that defines it under that name.
_COMMANDS = {
    "audit": ".audit.command",
    "run": ".run.command",
    "status": ".history.status",
    "why": ".history.why",
    "serve": ".serve.command",
    "replay": ".replay.command",
    "scrub": ".scrub.command",
    "probe": ".probe.command",
}


class Commands(click.Group):
    """Imports only the command that is asked for, since mitmproxy is slow to load."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in _COMMANDS:
            return None
        module = import_quickly(f"{__package__}{_COMMANDS[name]}")
        command: click.Command = getattr(module, name)
        return command


@click.group(
    "stable-tools",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(
    package_name="mitm-stable-tools", message="stable-tools %(version)s"
)
def main() -> None:
    """Keep a provider's prompt cache alive under a coding agent.

    \b
    To see whether it would help:  stable-tools audit
    To start:                      stable-tools run -- claude
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # a code page may lack a tool's name
        sys.stdout.reconfigure(errors="backslashreplace")
