import json
import sys

import click
from rich import box
from rich.progress import track
from rich.table import Table

from ...core.printable import printable
from ...core.providers import Route, model_at
from ..console import Refusal, console, counted
from ..provider import key_in, key_option, pause_option
from .asking import Asker, Attempt
from .endpoint import Endpoint, endpoint_at
from .script import Step, script
from .tasks import SUITES

_LABELS = {"without_rewrite": "Without the rewrite", "with_rewrite": "With the rewrite"}
_BYTES_PER_TOKEN = 2.7  # numerals take many tokens

type Results = dict[str, list[Attempt]]  # by side


@click.command()
@click.argument("url")
@click.option("--model", required=True, help="The model's name at the provider.")
@key_option
@click.option(
    "--tasks",
    "suite",
    type=click.Choice(list(SUITES)),
    default="quick",
    show_default=True,
    help=f"quick has {len(SUITES['quick'])} tasks, and all has {len(SUITES['all'])}. "
    "Those of long have 2,000 characters of arguments. "
    "tuning and held-out are for choosing a wording and measuring it.",
)
@click.option(
    "--rounds",
    type=click.IntRange(1, 50),
    default=2,
    show_default=True,
    help="How often each task is tried, each way.",
)
@pause_option
@click.option(
    "--max-tokens",
    type=click.IntRange(1),
    default=4000,
    show_default=True,
    help="The most that one reply may spend, reasoning included.",
)
@click.option("--json", "as_json", is_flag=True, help="Print each attempt as JSON.")
def probe(
    url: str,
    model: str,
    key_env: str,
    suite: str,
    rounds: int,
    pause: float,
    max_tokens: int,
    as_json: bool,
) -> None:
    """Try the wrapper on a real model, at URL. This spends tokens.

    It speaks Chat, or Messages if URL is an Anthropic endpoint or ends in /v1/messages.

    Exits with 1 if a call came out wrong with the rewrite, and with 2 if the provider
    could not be used or a reply with the rewrite was cut short.
    """
    endpoint = endpoint_at(url, key_in(key_env), model)
    asker = Asker(endpoint, pause, max_tokens)
    # The quick tasks share one long conversation, to show the cache. The others each
    # have a short one, so that no earlier call shows the model how it is done.
    is_shared = suite == "quick"
    groups = [SUITES[suite]] if is_shared else [[task] for task in SUITES[suite]]
    scripts = [
        (side, script(tasks, with_inventory=is_shared))
        for tasks in groups * rounds
        for side in _LABELS
    ]
    steps = [step for _, each in scripts for step in each]
    _announce_cost(asker, steps)
    _say_if_not_wrapped_by_default(endpoint)

    results: Results = {side: [] for side in _LABELS}
    attempts = (
        (side, attempt)
        for side, each in scripts
        for attempt in asker.attempts(each, rewrite=side == "with_rewrite")
    )
    try:
        for side, attempt in track(
            attempts,
            "Asking the model",
            total=sum(1 for step in steps if step.task),
            console=console(stderr=True),
            transient=True,
        ):
            results[side].append(attempt)
    finally:  # what has been paid for is shown, whatever ended the run
        if as_json:
            _print_json(results)
        else:
            _print_results(results)
    _exit_by(results["with_rewrite"])


def _announce_cost(asker: Asker, steps: list[Step]) -> None:
    size = sum(len(asker.request(step)) for step in steps)
    click.echo(
        f"This sends {len(steps)} {asker.endpoint.wire.title()} requests to "
        f"{asker.endpoint.server.way}: "
        f"roughly {round(size / _BYTES_PER_TOKEN, -3):,.0f} prompt tokens, "
        f"and at most {sum(map(asker.reply_tokens, steps)):,} output tokens. "
        "A request that fails is sent again.",
        err=True,
    )


def _say_if_not_wrapped_by_default(endpoint: Endpoint) -> None:
    route = Route(endpoint.host, endpoint.path, "")
    model = model_at(endpoint.model, route, endpoint.wire)
    if model.defers_tools:
        reason = "this endpoint defers its tools itself"
    elif model.is_small:
        reason = "its name says that it is small"
    else:
        return
    click.echo(f"By default this model gets no wrapper, since {reason}.", err=True)


def _exit_by(attempts: list[Attempt]) -> None:
    if any(attempt.fault and attempt.judged for attempt in attempts):
        sys.exit(1)
    if cut := sum(not attempt.judged for attempt in attempts):
        raise Refusal(
            f"{counted(cut, 'reply', 'replies')} with the rewrite ended too early to "
            "be judged. If that was at the limit, raise --max-tokens"
        )


def _print_json(results: Results) -> None:
    fields = {side: [each.model_dump() for each in results[side]] for side in results}
    click.echo(json.dumps(fields, indent=2))


def _print_results(results: Results) -> None:
    table = Table("Run", "Asked for", box=box.SIMPLE_HEAD, show_edge=False)
    table.add_column("The model", overflow="fold")
    for side, attempts in results.items():
        if attempts:
            click.echo(f"{_LABELS[side]}: {_score(attempts)}")
        for attempt in attempts:
            if attempt.fault:
                table.add_row(
                    side.split("_")[0], attempt.tool, printable(attempt.fault)
                )
    if table.rows:
        console().print("", table)


def _score(attempts: list[Attempt]) -> str:
    right = [attempt for attempt in attempts if not attempt.fault]
    judged = sum(attempt.judged for attempt in attempts)
    score = f"{len(right)} of {judged} calls right"
    if repaired := sum(attempt.repaired for attempt in right):
        score += f" ({repaired} after a repair)"
    if judged < len(attempts):
        score += f", and {len(attempts) - judged} cut short"
    usages = [attempt.usage for attempt in attempts if attempt.usage]
    with_hits = [usage for usage in usages if usage.cached is not None]
    if not with_hits:
        return f"{score}; the provider reported no cached-token counter."
    cached = sum(usage.cached or 0 for usage in with_hits)
    prompt = sum(usage.prompt for usage in with_hits)
    return (
        f"{score}; after a load, the provider counted {cached:,} of {prompt:,} "
        "prompt tokens as cached."
    )
