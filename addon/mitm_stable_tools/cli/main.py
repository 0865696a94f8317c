import click

from .probe.command import probe
from .replay.command import replay
from .scrub.command import scrub
from .serve import serve


@click.group(commands=[serve, replay, scrub, probe], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mitm-stable-tools")
def main() -> None:
    """Keep a provider's prompt cache alive when a coding agent loads tools."""
