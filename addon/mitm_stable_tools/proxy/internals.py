"""What we read and call in mitmproxy, beyond its documented interface for addons.

What we replace there is in `patches.py`. tests/proxy/test_internals.py tries both.
"""

import asyncio
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO

from mitmproxy import connection, ctx, http, optmanager
from mitmproxy.flow import Flow
from mitmproxy.proxy import layer, server_hooks
from mitmproxy.proxy.layers.http._upstream_proxy import HttpUpstreamProxy
from mitmproxy.utils import asyncio_utils

type ServerConnectionHookData = server_hooks.ServerConnectionHookData
type NextLayerHookData = layer.NextLayer


def was_set(option: str) -> bool:
    """`has_changed` cannot tell asking for the default from saying nothing."""
    return ctx.options._options[option].value is not optmanager.unset


def apply_early_options() -> list[str]:
    """Those given before our script added them. Returns the names still unknown."""
    ctx.options.process_deferred()
    return list(ctx.options.deferred)


def forget_early_options() -> None:
    ctx.options.deferred.clear()


def is_stopping() -> bool:
    """`done` is also called when the script is reloaded."""
    return ctx.master.should_exit.is_set()


def listen_addresses() -> list[tuple[str, int]]:
    server = ctx.master.addons.get("proxyserver")
    return [address[:2] for address in server.listen_addrs()]


def listen_anew(then: Callable[[], None]) -> None:
    """mitmproxy does not move its servers when `listen_host` changes."""
    server = ctx.master.addons.get("proxyserver")

    async def restart() -> None:
        await server.servers.update([])
        await server.setup_servers()
        then()

    asyncio_utils.create_task(restart(), name="listen anew", keep_ref=True)


def load_ca_if_early() -> None:
    """mitmproxy listens before it has its CA, and exits if a request comes then."""
    tls = ctx.master.addons.get("tlsconfig")
    if tls and tls.certstore is None:
        tls.running()


async def stop_listening() -> None:
    """Connections that are open stay so."""
    await ctx.master.addons.get("proxyserver").servers.update([])


def has_unsent_bytes() -> bool:
    """A flow ends once its last bytes are queued, before a slow client has them."""
    handlers = ctx.master.addons.get("proxyserver").connections.values()
    writers = (each.writer for one in handlers for each in one.transports.values())
    return any(
        isinstance(writer, asyncio.StreamWriter)
        and writer.transport.get_write_buffer_size()
        for writer in writers
    )


def quiet_seconds(client: connection.Client) -> float:
    handler = ctx.master.addons.get("proxyserver").connections.get(client.id)
    if handler is None:
        return math.inf
    return float(time.time() - handler.timeout_watchdog.last_activity)


def add_ahead_of_scripts(addons: Sequence[object]) -> None:
    manager = ctx.master.addons
    place = manager.chain.index(manager.get("scriptloader"))
    manager.chain[place:place] = map(manager.register, addons)


def tunnel_through_proxy(data: NextLayerHookData) -> None:
    """Puts the connection's `via` beneath a tunnel, as upstream mode would."""
    data.layer = HttpUpstreamProxy.make(data.context, send_connect=True)[0]


def take_playback_flows() -> list[http.HTTPFlow]:
    """Those of `-S` that have a reply, oldest first. mitmproxy then plays none."""
    playback = ctx.master.addons.get("serverplayback")
    flows = [flow for alike in playback.flowmap.values() for flow in alike]
    playback.flowmap = {}
    answered = [flow for flow in flows if flow.response]
    return sorted(answered, key=lambda flow: flow.request.timestamp_start)


def flow_list() -> Any:
    """Of mitmweb or the console. None in mitmdump."""
    return ctx.master.addons.get("view")


def listed_flows() -> list[http.HTTPFlow]:
    """Those that a filter hides too."""
    if flow_list() is None:
        return []
    flows = flow_list().resolve("@all")
    return [flow for flow in flows if isinstance(flow, http.HTTPFlow)]


def when_listed(relabel: Callable[[Flow], None]) -> None:
    """No hook tells of a duplicated flow. `relabel` is held by a weak reference."""
    if flow_list() is not None:
        flow_list().sig_view_add.connect(relabel)


def drop_from_flow_list(flow_id: str) -> None:
    if flow := flow_list().get_by_id(flow_id):
        flow.live = False  # else removing kills it, and it may still be on its way out
        flow_list().remove([flow])


def recording_file() -> BinaryIO | None:
    """The file of `-w`, which mitmproxy opens before it loads a script."""
    stream = ctx.master.addons.get("save").stream
    return stream.fo if stream else None
