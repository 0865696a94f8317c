"""Reads flow files and HAR, as far as they can be read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from mitmproxy import http, io

from ..core.engine import wire_of
from ..core.limits import RECORDED_REPLY_BYTES, REQUEST_BYTES
from ..core.shapes import Wire
from ..proxy.compression import inflated
from ..proxy.credentials import scope_of
from ..proxy.record import Summary, record_of


@dataclass
class Recorded:
    """An exchange in a file, made with or without the addon."""

    flow: http.HTTPFlow
    wire: Wire
    summary: Summary | None
    scope: str
    client_request: bytes
    provider_reply: bytes
    client_reply: bytes


def recorded(flow: http.HTTPFlow) -> Recorded | None:
    """None for other traffic. Raises Unsupported for a flow that cannot be read."""
    if not (wire := wire_of(flow.request.method, flow.request.path)):
        return None
    record = record_of(flow)
    reply = inflated(flow.response, RECORDED_REPLY_BYTES) if flow.response else b""
    request = (record and record.client_request) or inflated(flow.request, REQUEST_BYTES)
    if record is None:
        return Recorded(flow, wire, None, scope_of(flow.request), request, reply, reply)
    return Recorded(flow, wire, record.summary, record.summary.account, request, record.provider_reply or reply, reply)


def read_flows(path: Path, problems: list[str], progress: Callable[[int], object] = int) -> Iterator[http.HTTPFlow]:
    """Adds to `problems` if the file cannot be read to its end. `progress` gets the bytes read so far."""
    count = 0
    try:
        with path.open("rb") as file:
            for flow in io.FlowReader(file).stream():
                count += 1
                progress(file.tell())
                if isinstance(flow, http.HTTPFlow):
                    yield flow
        if not count:
            problems.append(f"{path}: the file is empty: it holds no flows")
    except OSError as error:
        problems.append(f"{path}: {error.strerror}")
    except Exception:  # mitmproxy's reader raises many kinds on foreign input
        if count:
            problems.append(f"{path}: truncated or damaged after {count} flows, which were read")
        else:
            problems.append(f"{path}: not a mitmproxy flow file or UTF-8 HAR, or truncated before its first flow ends")
