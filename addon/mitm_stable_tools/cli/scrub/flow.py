"""Builds a new flow out of what is allowed, so that nothing unknown can ride along."""

import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress

from mitmproxy import connection, http
from mitmproxy.flow import Error, Flow

from ...core.jsontext import dumps, loads, parse_object
from ...core.limits import Unsupported
from ...core.providers import provider_at
from ...core.reply.reply import is_document
from ...core.settings import Settings, glob_for
from ...core.wires import wires_at
from ...explain.summary import Summary
from ...explain.verdict import Verdict
from ...proxy.credentials import route_of
from ..flows import Recorded
from ..rerun import Rerun, Rerunner
from .reply import scrub_reply
from .text import Scrubber
from .wires import SHAPES

_NOWHERE = ("127.0.0.1", 0)
_SCRUBBED_PATH = re.compile(r"[^?]*\?account=[0-9a-f]{8}")


def is_scrubbed(flow: Flow) -> bool:
    """No real connection comes from port 0."""
    if not isinstance(flow, http.HTTPFlow) or flow.client_conn.peername != _NOWHERE:
        return False
    return bool(_SCRUBBED_PATH.fullmatch(flow.request.path))


def scrubbed_flows(
    exchanges: Iterable[Recorded], salt: bytes, names: dict[str, str]
) -> Iterator[http.HTTPFlow]:
    """Our part is made anew. Scrubbed alone, no announcement would match its tool."""
    rerunner = Rerunner(only_handled=True)
    for rerun in rerunner.run(_scrubbed_exchanges(exchanges, salt, names)):
        if rerun.exchange:
            _keep_evidence(rerun)
            rerun.write_to_flow()
        yield rerun.recorded.flow


def _keep_evidence(rerun: Rerun) -> None:
    """If the client got other calls than it would today, a bug report must show it."""
    recorded = rerun.recorded
    if _calls(rerun, recorded.client_reply) != _calls(rerun, rerun.client_reply):
        rerun.client_reply = recorded.client_reply


def _calls(rerun: Rerun, reply: bytes) -> list[tuple[str, object]]:
    return [
        (call.provider_name, parse_object(call.provider_arguments))
        for call in rerun.calls_in(reply)
    ]


def _scrubbed_exchanges(
    exchanges: Iterable[Recorded], salt: bytes, names: dict[str, str]
) -> Iterator[Recorded]:
    for old in exchanges:
        scrubber = Scrubber(salt, names, SHAPES[wires_at(old.route.path)[0].name])
        with suppress(Unsupported, RecursionError):
            yield _scrubbed(old, scrubber)


def _scrubbed(old: Recorded, scrubber: Scrubber) -> Recorded:
    flow_id = str(uuid.UUID(bytes=scrubber.noise(str(old.number), 16)))
    flow = _blank_flow(_request(old, scrubber), flow_id, old.started)
    client_reply = scrub_reply(old.client_reply, scrubber)
    provider_reply = client_reply
    if old.provider_reply != old.client_reply:
        provider_reply = scrub_reply(old.provider_reply, scrubber)
    if old.flow.response:
        flow.response = _response(old.flow.response, client_reply)
    if old.flow.error:
        reason = "Client disconnected." if old.cancelled else "the connection broke"
        flow.error = Error(reason, old.flow.error.timestamp)

    summary = None
    if old.summary:  # Of this, only the settings and the finding can reach the file.
        settings = _settings(old.summary, scrubber)
        finding = old.summary.finding and _finding(old.summary.finding, scrubber)
        update = {"settings": settings, "finding": finding}
        summary = old.summary.model_copy(update=update)
    route = route_of(flow.request)._replace(account=flow.request.query["account"])
    body = flow.request.content or b""
    return Recorded(
        flow, old.number, route, summary, body, body, provider_reply, client_reply
    )


def _finding(old: Verdict, scrubber: Scrubber) -> Verdict:
    return Verdict(
        cause=old.cause,
        remedy=old.remedy,
        place="a message",
        names=list(map(scrubber.word, old.names)),
        tokens=old.tokens,
    )


def _settings(summary: Summary, scrubber: Scrubber) -> Settings:
    """The user's globs and names may say anything, so only what matched is kept."""
    settings = summary.settings
    update = {"search_tools": tuple(map(scrubber.word, settings.search_tools))}
    if settings.models != Settings().models:
        update["models"] = (glob_for(scrubber.word(summary.model)),)
    return settings.model_copy(update=update)


def _request(exchange: Recorded, scrubber: Scrubber) -> http.Request:
    route = exchange.route
    host = route.host if provider_at(route.host).hosts else "provider.invalid"
    path = "/".join(map(scrubber.word, route.path.partition("?")[0].split("/")))
    # It stands in for the query and the key, so two keys' conversations stay apart.
    account = scrubber.noise(route.account, 4).hex()
    headers = http.Headers(host=host, content_type="application/json")
    if route.session:
        headers["x-session-id"] = scrubber.noise(route.session, 8).hex()
    if route.signed:
        headers["x-signature"] = "scrubbed"
    return http.Request.make(
        "POST",
        f"https://{host}{path}?account={account}",
        dumps(scrubber.value(loads(exchange.client_request))),
        headers,
    )


def _response(old: http.Response, body: bytes) -> http.Response:
    kind = "application/json" if is_document(body) else "text/event-stream"
    response = http.Response.make(old.status_code, body, {"content-type": kind})
    response.timestamp_start = old.timestamp_start
    response.timestamp_end = old.timestamp_end or old.timestamp_start
    return response


def _blank_flow(request: http.Request, flow_id: str, moment: float) -> http.HTTPFlow:
    client = connection.Client(
        id=flow_id, peername=_NOWHERE, sockname=_NOWHERE, timestamp_start=moment
    )
    server = connection.Server(id=flow_id, address=(request.host, request.port))
    flow = http.HTTPFlow(client, server)
    flow.id = flow_id
    flow.timestamp_created = moment
    request.timestamp_start = moment
    request.timestamp_end = moment
    flow.request = request
    return flow
