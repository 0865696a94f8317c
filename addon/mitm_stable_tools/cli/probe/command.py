import json
import os
import sys

import click

from ...core.jsontext import dumps
from ...core.printable import printable
from ..urls import base_url
from .conversation import MAX_OUTPUT_TOKENS, Attempt, Provider
from .script import TASKS, opening

_LABELS = {"without_rewrite": "Without the rewrite", "with_rewrite": "With the rewrite"}


@click.command()
@click.argument("url")
@click.option("--model", required=True, help="The model's name at the provider.")
@click.option("--key-env", default="STABLE_TOOLS_API_KEY", show_default=True, help="The variable that holds the key.")
@click.option("--rounds", type=click.IntRange(1, 50), default=2, show_default=True, help="Conversations each way.")
@click.option(
    "--pause", type=click.FloatRange(0, 600), default=2.0, show_default=True, help="Seconds between requests."
)
@click.option("--json", "as_json", is_flag=True, help="Print each attempt as JSON.")
def probe(url: str, model: str, key_env: str, rounds: int, pause: float, as_json: bool) -> None:
    """Try the wrapper on a real model, at the Chat endpoint URL. This spends tokens.

    Exits with 1 if a call came out wrong with the rewrite, and with 2 if the provider could not be used.
    """
    address = base_url(url)
    key = os.environ.get(key_env, "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise click.UsageError(f"put the provider's key in {key_env}, or name another variable with --key-env")
    requests = 2 * rounds * (1 + len(TASKS))
    prompt_tokens = round(requests * len(dumps([opening(""), TASKS])) / 2.7, -3)  # numerals take many tokens
    click.echo(
        f"This sends {requests} requests to {address.hostname}: roughly {prompt_tokens:,.0f} prompt tokens, "
        f"and at most {requests * MAX_OUTPUT_TOKENS:,} output tokens.",
        err=True,
    )
    provider = Provider(address, model, key, pause)
    results: dict[str, list[Attempt]] = {side: [] for side in _LABELS}
    for number in range(1, rounds + 1):
        for side, attempts in results.items():
            click.echo(f"Round {number} of {rounds}, {_LABELS[side].lower()}", err=True)
            attempts += provider.converse(rewrite=side == "with_rewrite")
    if as_json:
        click.echo(json.dumps({side: [each.model_dump() for each in results[side]] for side in results}, indent=2))
    else:
        for side, attempts in results.items():
            _print_side(_LABELS[side], attempts)
    sys.exit(any(attempt.fault for attempt in results["with_rewrite"]))


def _print_side(label: str, attempts: list[Attempt]) -> None:
    counted = [attempt.usage for attempt in attempts if attempt.usage and attempt.usage.cached is not None]
    cached, prompt = sum(usage.cached or 0 for usage in counted), sum(usage.prompt for usage in counted)
    cache = (
        f"counted {cached:,} of {prompt:,} prompt tokens as cached" if counted else "reported no cached-token counter"
    )
    right = sum(not attempt.fault for attempt in attempts)
    click.echo(f"{label}: {right} of {len(attempts)} calls right; after a load, the provider {cache}.")
    for attempt in attempts:
        if attempt.fault:
            click.echo(printable(f"  asked for {attempt.tool}, the model {attempt.fault}"))
