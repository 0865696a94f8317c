"""The parts of mitmproxy that we replace, since no hook reaches them.

A patch that did nothing could leak a key or cut a reply. So each names the part, its
parameters and the code that calls it, and raises `Misfit` if one of those has changed.
At the start, that makes mitmproxy exit.
"""

import inspect
import sys
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from types import CodeType
from typing import IO, Any, BinaryIO
from weakref import WeakKeyDictionary

from mitmproxy import http, io, optmanager, version
from mitmproxy.addons import (
    cut,
    export,
    proxyauth,
    save,
    savehar,
    tlsconfig,
    upstream_auth,
)
from mitmproxy.addons.dumper import Dumper
from mitmproxy.connection import ConnectionState
from mitmproxy.flow import Flow
from mitmproxy.net import tls as net_tls
from mitmproxy.proxy import events
from mitmproxy.proxy.layers import tls
from mitmproxy.proxy.layers.http import HttpStream
from mitmproxy.proxy.layers.http._events import RequestHeaders, ResponseData
from mitmproxy.proxy.tunnel import TunnelLayer
from mitmproxy.tls import TlsData
from mitmproxy.tools import main
from OpenSSL import SSL

type Function = Callable[..., Any]
type Cleaner = Callable[[Flow], Flow]

_host_headers: WeakKeyDictionary[http.Request, str | None] = WeakKeyDictionary()


class Misfit(Exception):
    def __init__(self, part: str) -> None:
        super().__init__(
            f"stable-tools cannot work with mitmproxy {version.VERSION}, "
            f"in which {part} has changed"
        )


def _around(
    owner: Any, name: str, *, called_by: Function | None = None
) -> Callable[[Function], None]:
    """Puts a function in that part's place. It gets the original as first argument."""

    def replace(ours: Function) -> None:
        original = getattr(owner, name, None)
        if not callable(original) or _arity(original) != _arity(ours) - 1:
            raise Misfit(f"{owner.__name__}.{name}")
        if called_by:
            _expect_use(called_by, name)
        if isinstance(owner, type):
            setattr(owner, name, lambda *arguments: ours(original, *arguments))
        else:
            setattr(owner, name, partial(ours, original))

    return replace


def _arity(function: Function) -> int:
    return len(inspect.signature(function).parameters)


def _expect_use(caller: Function, name: str) -> None:
    if not _uses(inspect.unwrap(caller).__code__, name):
        raise Misfit(caller.__qualname__)


def _uses(code: CodeType, name: str) -> bool:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return name in code.co_names or any(_uses(each, name) for each in inner)


@cache
def note_host_headers() -> None:
    """A reverse proxy replaces the client's `Host` before any hook sees it."""

    @_around(
        HttpStream, "state_wait_for_request_headers", called_by=HttpStream._handle_event
    )
    def _(begin: Function, stream: HttpStream, event: object) -> Any:
        if isinstance(event, RequestHeaders):
            _host_headers[event.request] = event.request.host_header
        return begin(stream, event)


def host_header_as_sent(request: http.Request) -> str | None:
    return _host_headers.get(request)


@cache
def skip_empty_frames() -> None:
    """To a stream callback, an empty HTTP/2 frame would look like the reply's end."""

    @_around(
        HttpStream,
        "state_stream_response_body",
        called_by=HttpStream.start_response_stream,
    )
    def _(relay: Function, stream: HttpStream, event: object) -> Any:
        if isinstance(event, ResponseData) and not event.data:
            return ()
        return relay(stream, event)


@cache
def close_on_tls_alert() -> None:
    """In TLS 1.3, a server rejects a client's certificate after the handshake.

    mitmproxy takes that alert for a close that it has passed on, so the request hangs.
    """

    @_around(tls.ServerTLSLayer, "receive_data", called_by=TunnelLayer._handle_event)
    def _(receive: Function, layer: tls.ServerTLSLayer, data: bytes) -> Any:
        yield from receive(layer, data)
        server = layer.conn
        is_shut_down = layer.tls.get_shutdown() & SSL.RECEIVED_SHUTDOWN
        if is_shut_down and server.state & ConnectionState.CAN_READ:
            server.state &= ~ConnectionState.CAN_READ
            server.error = "the server sent an alert"
            yield tls.TlsFailedServerHook(TlsData(server, layer.context, layer.tls))
            yield from layer.event_to_child(events.ConnectionClosed(server))


def prepare_server_tls(prepare: Callable[[SSL.Context], None]) -> None:
    """A context for connections to servers cannot be changed once a hook sees it."""
    _expect_use(tlsconfig.TlsConfig.tls_start_server, "create_proxy_server_context")
    create = net_tls.create_proxy_server_context.__wrapped__

    @lru_cache
    def create_prepared(**how: Any) -> SSL.Context:
        context = create(**how)
        prepare(context)
        return context

    net_tls.create_proxy_server_context = create_prepared


@cache
def keep_proxyauth_apart() -> None:
    """Its password is in `Proxy-Authorization`, and that header goes no further.

    A reverse proxy would look in `Authorization`, where the API key is.
    """

    @_around(
        proxyauth, "is_http_proxy", called_by=proxyauth.ProxyAuth.authenticate_http
    )
    def _(_original: Function, _flow: http.HTTPFlow) -> bool:
        return True

    @_around(proxyauth.ProxyAuth, "requestheaders")
    def _(check: Function, addon: proxyauth.ProxyAuth, flow: http.HTTPFlow) -> None:
        check(addon, flow)
        if addon.validator or flow.client_conn.proxy_mode.type_name == "reverse":
            flow.request.headers.pop("Proxy-Authorization", None)


@cache
def send_upstream_auth_only_if(allowed: Callable[[http.HTTPFlow], bool]) -> None:
    """mitmproxy adds it after our hooks, when a streamed request is about to leave."""

    @_around(upstream_auth.UpstreamAuth, "requestheaders")
    def _(add: Function, addon: object, flow: http.HTTPFlow) -> None:
        if allowed(flow):
            add(addon, flow)


def intercept_config(choose: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    """mitmproxy lets `config.yaml` outrank `--set`, and has no switch to do otherwise.

    `choose` gets that file's values, and gives those to set.
    """
    _expect_use(main.run, "optmanager")

    @_around(optmanager, "load_paths", called_by=main.run)
    def _(load: Function, options: optmanager.OptManager, *paths: Path | str) -> None:
        config = optmanager.OptManager()  # It knows no option, so it defers them all.
        load(config, *paths)
        options.update_defer(**choose(config.deferred))


@cache
def intercept_reading(opened: Callable[[BinaryIO], BinaryIO]) -> None:
    """The files of `-r`, `-S` and `-C`, and those that mitmweb is given."""
    _expect_use(io.FlowReader.stream, "fo")

    @_around(io.FlowReader, "stream")
    def _(stream: Function, reader: io.FlowReader) -> Any:
        reader.fo = opened(reader.fo)
        return stream(reader)


@cache
def intercept_saving(
    clean: Cleaner, guard: Callable[[BinaryIO, Callable[[], None]], None]
) -> None:
    """Each saved flow goes through `clean`. `guard` gets `-w`'s file, and the write."""
    _expect_use(save.Save.save, "FlowWriter")
    _expect_use(save.Save.maybe_rotate_to_new_file, "FilteredFlowWriter")

    @_around(io.FlowWriter, "add", called_by=save.Save.save)
    def _(add: Function, writer: object, flow: Flow) -> None:
        add(writer, clean(flow))

    @_around(io.FilteredFlowWriter, "add", called_by=save.Save.save_flow)
    def _(add: Function, writer: io.FilteredFlowWriter, flow: Flow) -> None:
        guard(writer.fo, lambda: add(writer, clean(flow)))

    @_around(savehar.SaveHar, "make_har", called_by=savehar.SaveHar.export_har)
    def _(make: Function, addon: object, flows: Sequence[Flow]) -> Any:
        return make(addon, list(map(clean, flows)))


def open_saved_files_with(opener: Callable[..., IO[Any]]) -> None:
    """Those of `save.file`, `save.har`, `hardump`, `export.file` and `cut.save`."""
    writers: list[Function] = [
        save.Save.save,
        savehar.SaveHar.export_har,
        export.Export.file,
        cut.Cut.save,
    ]
    for writer in writers:
        _expect_use(writer, "open")
        vars(sys.modules[writer.__module__])["open"] = opener


@cache
def intercept_exports(clean: Cleaner) -> None:
    """mitmweb's Export, and the `export` commands."""

    def cleaning(write: Callable[[Flow], str | bytes]) -> Callable[[Flow], str | bytes]:
        return lambda flow: write(clean(flow))

    _expect_use(export.Export.file, "formats")
    for name, write in export.formats.items():
        export.formats[name] = cleaning(write)


@cache
def intercept_downloads(clean: Cleaner) -> None:
    """mitmweb's "Download request" and "Download response"."""
    if not (web := sys.modules.get("mitmproxy.tools.web.app")):
        return
    _expect_use(web.FlowContent.get, "flow")
    listed_flow = web.FlowContent.flow.fget

    def flow_of(handler: Any) -> Flow:
        flow: Flow = listed_flow(handler)
        return clean(flow) if handler.request.method == "GET" else flow

    web.FlowContent.flow = property(flow_of)


@cache
def intercept_printing(clean: Callable[[http.HTTPFlow], Flow]) -> None:
    """What mitmdump prints of each flow."""

    def show_clean(show: Function, dumper: Dumper, flow: http.HTTPFlow) -> None:
        show(dumper, clean(flow))

    _around(Dumper, "echo_flow", called_by=Dumper.response)(show_clean)
    _around(Dumper, "websocket_message")(show_clean)
