"""The flows of a recording, read as exchanges."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from mitmproxy import http

from ..core.limits import RECORDED_REPLY_BYTES, REQUEST_BYTES, Unsupported
from ..core.providers import Route
from ..core.wires import wires_at
from ..explain.summary import Summary
from ..proxy.compression import inflated
from ..proxy.credentials import route_of
from ..proxy.recording.record import record_of

_PROXY_STOPPED = "the proxy stopped"
# On HTTP/2, mitmproxy says "by client" whichever side reset a stream.
_CANCELLED = re.compile(r"^Client disconnected|by client \(\w*CANCEL")


@dataclass
class Recorded:
    """An exchange in a file, made with or without the addon."""

    flow: http.HTTPFlow
    number: int  # its position among the file's HTTP flows, from 1
    route: Route
    summary: Summary | None  # None if the addon did not handle it
    client_request: bytes
    forwarded: bytes
    provider_reply: bytes
    client_reply: bytes
    release: str = ""  # of the addon that handled it

    @property
    def started(self) -> float:
        return self.flow.request.timestamp_start

    @property
    def answered(self) -> float:
        response = self.flow.response
        if response is None:
            return self.started
        return max(self.started, response.timestamp_start)

    @property
    def ended(self) -> float:
        times = [self.answered]
        if self.flow.response and self.flow.response.timestamp_end:
            times.append(self.flow.response.timestamp_end)
        if self.flow.error:
            times.append(self.flow.error.timestamp)
        return max(times)

    @property
    def aborted(self) -> str:
        """Why the connection broke, if it did."""
        if self.flow.error:
            return self.flow.error.msg or "the connection broke"
        if self.summary and self.summary.aborted:
            return _PROXY_STOPPED
        return ""

    @property
    def cancelled(self) -> bool:
        """The user ended it, so nothing went wrong."""
        return bool(_CANCELLED.search(self.aborted)) or self.aborted == _PROXY_STOPPED


@dataclass
class LeftOut:
    """The flows of one file that are no exchange."""

    other_traffic: int = 0
    never_sent: int = 0  # copies that mitmweb's Duplicate made
    unreadable: list[str] = field(default_factory=list)  # each with its reason


def exchanges_in(
    flows: Iterable[http.HTTPFlow], left_out: LeftOut
) -> Iterator[Recorded]:
    seen = set()
    for number, flow in enumerate(flows, 1):
        try:
            exchange = recorded(flow, number)
        except Unsupported as refusal:
            left_out.unreadable.append(f"flow {number}: {refusal}")
            continue
        if exchange is None:
            left_out.other_traffic += 1
            continue
        # A copy keeps the connection and the times of its original until it is sent.
        moment = (flow.client_conn.id, exchange.started, exchange.ended)
        if moment in seen:
            left_out.never_sent += 1
            continue
        seen.add(moment)
        yield exchange


def recorded(flow: http.HTTPFlow, number: int = 1) -> Recorded | None:
    """None for other traffic. Raises Unsupported for a flow that cannot be read."""
    if flow.request.method != "POST" or not wires_at(flow.request.path):
        return None
    record = record_of(flow)
    route = route_of(flow.request)
    request = inflated(flow.request, REQUEST_BYTES)
    reply = inflated(flow.response, RECORDED_REPLY_BYTES) if flow.response else b""
    if record is None:
        return Recorded(flow, number, route, None, request, request, reply, reply)
    return Recorded(
        flow,
        number,
        route._replace(account=record.summary.account),  # the key is not in the file
        record.summary,
        client_request=record.client_request or request,
        forwarded=request,
        provider_reply=record.provider_reply or reply,
        client_reply=reply,
        release=record.release,
    )
