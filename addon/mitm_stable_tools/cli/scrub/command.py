import hashlib
import sys
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import click

from ...core.jsontext import loads
from ...core.limits import Unsupported
from ...core.printable import printable
from ...core.session import read_alone
from ..console import Refusal
from ..flow_files import holds_data, read_all_flows, read_flows, write_flows
from ..flows import LeftOut, Recorded, exchanges_in
from .flow import is_scrubbed, scrubbed_flows
from .names import Names


class Survey(NamedTuple):
    flows: int
    names: Names  # of the models, and of the tools that any request declares
    salt: bytes  # a hash of all the file's text


@click.command()
@click.argument(
    "source", metavar="IN", type=click.Path(exists=True, dir_okay=False, path_type=Path)
)
@click.argument(
    "target", metavar="OUT", type=click.Path(dir_okay=False, path_type=Path)
)
def scrub(source: Path, target: Path) -> None:
    """Copy a flow file or HAR without its content, to attach to a bug report.

    The structure, the token counters, and the names of public models and of the
    agent's own tools remain. An OUT that ends in .xz, .gz or .bz2 is compressed.
    """
    if not source.is_file():
        raise Refusal(f"scrub reads IN twice, so save {source} to a file first")
    if target.exists() and target.samefile(source):
        raise click.UsageError("OUT is IN: name another file")
    if holds_data(target) and not _is_a_scrubbed_file(target):
        raise Refusal(
            f"{target} exists and is not a scrubbed recording, so it stays as it is. "
            "Name another OUT, or delete that file"
        )
    problems: list[str] = []
    survey = _survey(source, problems)
    written = _write(source, target, survey) if survey.names.models else 0
    if written:
        click.echo(
            f"Wrote {written} flows to {target}; left out {survey.flows - written}. "
            "The names of public models and of the agent's own tools remain.",
            err=True,
        )
    elif not problems:
        problems.append(
            f"{source}: it holds no model's request, so nothing was written"
        )
    for problem in problems:
        click.echo(printable(problem), err=True)
    sys.exit(2 if problems else 0)


def _write(source: Path, target: Path, survey: Survey) -> int:
    # IN may still be growing, and we know only the names that the survey met.
    surveyed = islice(read_flows(source, []), survey.flows)
    names = survey.names.as_shown(survey.salt)
    flows = scrubbed_flows(exchanges_in(surveyed, LeftOut()), survey.salt, names)
    try:
        return write_flows(target, flows)
    except OSError as error:
        raise Refusal(f"cannot write {target}: {error.strerror}") from None


def _is_a_scrubbed_file(path: Path) -> bool:
    problems: list[str] = []
    return all(map(is_scrubbed, read_all_flows(path, problems))) and not problems


def _survey(source: Path, problems: list[str]) -> Survey:
    names = Names()
    salt = hashlib.sha256()
    left_out = LeftOut()
    flows = 0
    for exchange in exchanges_in(read_flows(source, problems), left_out):
        flows += 1
        salt.update(exchange.client_request + exchange.provider_reply)
        with suppress(Unsupported):
            _note_names(exchange, names)
    flows += left_out.other_traffic + left_out.never_sent + len(left_out.unreadable)
    return Survey(flows, names, salt.digest())


def _note_names(exchange: Recorded, names: Names) -> None:
    """The model comes first: a request that we cannot read is worth a report too."""
    request = loads(exchange.client_request)
    if isinstance(request, dict) and isinstance(request.get("model"), str):
        names.models.add(request["model"])
    _, conversation = read_alone(exchange.client_request, exchange.route.path)
    for item in conversation.items:
        names.tools.update(item.declares)
    for tool in conversation.head.tools.in_order:
        names.tools.update([tool.name, *tool.members])
