"""An addon, ahead of ours, that decides who may use a run's proxy and what is read.

A client shows the run's secret as the proxy's password, or at the start of a path:

    /SECRET/https/HOST/PATH   stands for https://HOST/PATH
    /SECRET/report            tells `run` what has happened

Traffic that is refused, or goes to a host that is not open, reaches no later addon. So
it is neither rewritten nor recorded.
"""

import asyncio
import base64
import re
import time
from contextlib import suppress
from hmac import compare_digest
from typing import NoReturn
from weakref import WeakSet

from mitmproxy import connection, ctx, http, tls
from mitmproxy.exceptions import AddonHalt

from ...proxy import internals
from ..launching import LOOPBACK
from ..urls import Host, host_of, web_url
from .account import Account
from .orders import REPORT_PATH, Orders
from .routing import urls_in

_FIRST_SEGMENT = re.compile(r"/([^/]*)(.*)", re.DOTALL)
_DESTINATION = re.compile(r"/(https?)/([^/?]+)/?(.*)", re.DOTALL)
_UNREAD = "stable_tools_unread"
_SETTLE_SECONDS = 2


class Gate:
    name = "stable_tools_gate"

    def __init__(self, orders: Orders, account: Account) -> None:
        self._secret = orders.secret.encode()
        self._settings = orders.settings
        self._settings_times: list[int] | None = None
        self._account = account
        self._admitted: WeakSet[connection.Client] = WeakSet()  # by a CONNECT
        self._read: WeakSet[http.HTTPFlow] = WeakSet()

    def running(self) -> None:
        # A client may ask for a tunnel to a base URL that is itself on our port.
        _open(Host(LOOPBACK, internals.listen_addresses()[0][1]))

    def http_connect(self, flow: http.HTTPFlow) -> None:
        if not self._take_password(flow.request):
            _refuse(flow)
        self._admitted.add(flow.client_conn)
        self._is_open(flow.request)  # mitmproxy then goes by `allow_hosts`.

    async def requestheaders(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        has_password = self._take_password(request)
        path = self._after_secret(request.path)
        if path == REPORT_PATH:
            _answer(flow, http.Response.make(200, await self._settled_report()))
        if path is not None:
            _redirect(flow, path)
        elif not has_password and flow.client_conn not in self._admitted:
            _refuse(flow)
        if self._is_open(request):
            self._read.add(flow)
        else:
            flow.metadata[_UNREAD] = True
            request.stream = True

    def request(self, flow: http.HTTPFlow) -> None:
        if _UNREAD in flow.metadata:
            raise AddonHalt

    response = websocket_start = websocket_end = request

    def responseheaders(self, flow: http.HTTPFlow) -> None:
        if _UNREAD not in flow.metadata:
            self._mark_secret(flow)
            return
        if flow.response and flow.response.raw_content is None:
            flow.response.stream = flow.response.status_code != 101
        raise AddonHalt

    def websocket_message(self, flow: http.HTTPFlow) -> None:
        if _UNREAD in flow.metadata and flow.websocket:
            del flow.websocket.messages[:-1]  # mitmproxy would keep them all.
            raise AddonHalt

    def error(self, flow: http.HTTPFlow) -> None:
        if _UNREAD not in flow.metadata:
            self._mark_secret(flow)
            return
        if flow.killable:
            flow.kill()  # With our 502, a server that is down would seem to answer.
        raise AddonHalt

    def tls_failed_client(self, data: tls.TlsData) -> None:
        self._account.note_distrust()

    def done(self) -> None:
        for flow in self._read:
            self._mark_secret(flow)

    def _take_password(self, request: http.Request) -> bool:
        """Removes the header, and says whether it held the secret."""
        header = request.headers.pop("Proxy-Authorization", "")
        try:
            account = base64.b64decode(header.rpartition(" ")[2])
        except ValueError:
            return False
        return compare_digest(account.partition(b":")[2], self._secret)

    def _after_secret(self, path: str) -> str | None:
        parts = _FIRST_SEGMENT.fullmatch(path)
        if parts and compare_digest(parts[1].encode(errors="replace"), self._secret):
            return parts[2]
        return None

    def _is_open(self, request: http.Request) -> bool:
        host = Host(request.host, request.port)
        if not _is_allowed(host):
            self._follow_settings()
        if _is_allowed(host):
            return True
        self._account.note_unopened(host)
        return False

    def _follow_settings(self) -> None:
        """An open session of Claude Code follows a switch to another provider."""
        times = []
        for source in self._settings:
            with suppress(OSError):
                times.append(source.path.stat().st_mtime_ns if source.path else 0)
        if times != self._settings_times:
            self._settings_times = times
            for url in urls_in(self._settings):
                _open(host_of(url))

    def _mark_secret(self, flow: http.HTTPFlow) -> None:
        """An agent that prints its environment puts the secret into its prompts.

        A recording masks whatever such a header holds. The request has gone by now.
        """
        request = flow.request
        is_compressed = "content-encoding" in request.headers
        if is_compressed or self._secret in (request.raw_content or b""):
            request.headers["x-stable-tools-secret"] = self._secret

    async def _settled_report(self) -> str:
        """A client can have its whole reply, and end, before that is counted."""
        deadline = time.monotonic() + _SETTLE_SECONDS
        while any(flow.live for flow in self._read) and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return await self._account.as_json()


def _is_allowed(host: Host) -> bool:
    address = f"{host.name}:{host.port}"
    return any(re.search(each, address, re.I) for each in ctx.options.allow_hosts)


def _open(host: Host) -> None:
    if host.pattern not in ctx.options.allow_hosts:
        ctx.options.allow_hosts = [*ctx.options.allow_hosts, host.pattern]


def _redirect(flow: http.HTTPFlow, path: str) -> None:
    request = flow.request
    parts = _DESTINATION.fullmatch(path)
    if not parts or not (url := web_url(f"{parts[1]}://{parts[2]}")):
        _answer(flow, http.Response.make(404))
    host = host_of(url)
    request.scheme = url.scheme
    request.host = host.name
    request.port = host.port or 0
    request.host_header = url.netloc
    request.path = f"/{parts[3]}"


def _refuse(flow: http.HTTPFlow) -> NoReturn:
    text = "This proxy serves only the command that `stable-tools run` started.\n"
    challenge = {"Proxy-Authenticate": 'Basic realm="stable-tools"'}
    _answer(flow, http.Response.make(407, text, challenge))


def _answer(flow: http.HTTPFlow, response: http.Response) -> NoReturn:
    flow.response = response
    flow.metadata[_UNREAD] = True
    raise AddonHalt
