"""Builds a new recording out of what is allowed, so that nothing unknown can ride along."""

import hashlib
import sys
import uuid
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import click
from mitmproxy import connection, http, io
from mitmproxy.flow import Error

from ...core import chat, engine, lite
from ...core.jsontext import Object, dumps, loads
from ...core.ledger import Ledger
from ...core.limits import Unsupported
from ...core.plan import PLACEHOLDER, WRAPPER
from ...core.printable import printable
from ...core.reply.either import Reply, is_document
from ...core.searches import calls_of
from ...core.shapes import HISTORY, check
from ...proxy.record import Record
from ..flows import Recorded, read_flows, recorded
from ..serve import HOSTS
from .reply import scrub_reply
from .text import Scrubber

_PROVIDER_HOSTS = {host for hosts in HOSTS.values() for host in hosts}


@click.command()
@click.argument("source", metavar="IN", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("target", metavar="OUT", type=click.Path(dir_okay=False, path_type=Path))
def scrub(source: Path, target: Path) -> None:
    """Copy a flow file or HAR without its content, to attach to a bug report.

    The names of tools and models, the structure and the token counters remain.
    """
    if target.exists() and target.samefile(source):
        raise click.UsageError("OUT is IN: name another file")
    problems: list[str] = []
    try:
        written, left_out = _scrub_file(source, target, problems)
    except OSError as error:
        raise click.FileError(str(target), error.strerror) from None
    for problem in problems:
        click.echo(printable(problem), err=True)
    if written:
        click.echo(f"Wrote {written} flows to {target}; left out {left_out}. Tool and model names remain.", err=True)
    sys.exit(2 if problems else 0)


def _scrub_file(source: Path, target: Path, problems: list[str]) -> tuple[int, int]:
    """How many flows were written, and how many left out as other traffic or unreadable."""
    names, salt, total = {WRAPPER, PLACEHOLDER}, hashlib.sha256(), 0
    for exchange in _exchanges(source, problems):
        total += 1
        if exchange:
            salt.update(exchange.client_request + exchange.provider_reply)
            names.update(_names(exchange))
    if len(names) == 2:
        problems += [] if problems else [f"{source}: it holds no Chat or Responses request, so nothing was written"]
        return 0, total
    scrubber, ledger, written = Scrubber(salt.digest(), names), Ledger(), 0
    with target.open("wb") as file:
        for exchange in filter(None, _exchanges(source, [])):
            with suppress(Unsupported, RecursionError):
                io.FlowWriter(file).add(_scrubbed(exchange, written, scrubber, ledger))
                written += 1
    return written, total - written


def _exchanges(source: Path, problems: list[str]) -> Iterator[Recorded | None]:
    for flow in read_flows(source, problems):
        try:
            yield recorded(flow)
        except Unsupported:
            yield None


def _names(exchange: Recorded) -> Iterator[str]:
    with suppress(Unsupported):
        request: Object = loads(exchange.client_request)
        if not isinstance(request, dict) or not isinstance(request.get("model"), str):
            return
        yield request["model"]
        request = {**request, "tools": request.get("tools") or []}
        check(request, exchange.wire)
        for entry in request[HISTORY[exchange.wire]]:
            yield from (function["name"] for _, function in calls_of(entry) if "name" in function)
        if exchange.wire == "chat":
            yield from chat.definitions(request)
            yield from (call.name for call in Reply.read(exchange.client_reply, {}).calls())
        elif lite.is_lite(request):
            yield from lite.definitions(request)


def _scrubbed(exchange: Recorded, number: int, scrubber: Scrubber, ledger: Ledger) -> http.HTTPFlow:
    old, account = exchange.flow, scrubber.noise(exchange.scope, 4).hex()
    body = dumps(scrubber.value(loads(exchange.client_request)))
    host = old.request.pretty_host if old.request.pretty_host in _PROVIDER_HOSTS else "provider.invalid"
    path = "/".join(map(scrubber.word, old.request.path.partition("?")[0].split("/")))
    # The account stands in for the query and the key, so that two keys' conversations stay apart.
    request = http.Request.make(
        "POST", f"https://{host}{path}?account={account}", body, http.Headers(content_type="application/json")
    )
    flow = _blank_flow(request, str(uuid.UUID(bytes=scrubber.noise(str(number), 16))), old.request.timestamp_start)
    if old.response:
        kind = "application/json" if is_document(exchange.client_reply) else "text/event-stream"
        reply = scrub_reply(exchange.client_reply, scrubber)
        flow.response = http.Response.make(old.response.status_code, reply, {"content-type": kind})
        flow.response.timestamp_start = old.response.timestamp_start
        flow.response.timestamp_end = old.response.timestamp_end or old.response.timestamp_start
    if old.error:
        flow.error = Error("aborted", old.error.timestamp)
    if summary := exchange.summary:
        record = Record(
            summary.model_copy(update={"account": account, "calls": [], "problem": "aborted" * summary.aborted})
        )
        # The forwarded form is made anew: scrubbed by itself, its announcements would no longer match the tools.
        outcome = engine.process(body, exchange.wire, account, summary.settings, ledger)
        if summary.rewritten and outcome and outcome.body:
            flow.request.content, record.client_request = outcome.body, body
            provider_reply = scrub_reply(exchange.provider_reply, scrubber)
            record.provider_reply = provider_reply if exchange.provider_reply != exchange.client_reply else None
            record.summary.calls = Reply.read(provider_reply, outcome.parameters).calls()
        record.summary.rewritten = record.client_request is not None
        record.attach(flow)
    return flow


def _blank_flow(request: http.Request, flow_id: str, moment: float) -> http.HTTPFlow:
    client = connection.Client(id=flow_id, peername=("127.0.0.1", 0), sockname=("127.0.0.1", 0), timestamp_start=moment)
    flow = http.HTTPFlow(client, connection.Server(id=flow_id, address=(request.host, request.port)))
    flow.id, flow.request = flow_id, request
    flow.timestamp_created = request.timestamp_start = request.timestamp_end = moment
    return flow
