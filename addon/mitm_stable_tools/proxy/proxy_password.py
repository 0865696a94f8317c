"""A proxy's password never reaches a provider: neither ours nor the user's own one's.

Ours is `proxyauth`. The other is `upstream_auth`, which mitmproxy would also send to a
reverse proxy's target, in place of the key, and with plain HTTP through a tunnel, where
the destination reads it.
"""

from weakref import WeakSet

from mitmproxy import connection, ctx, http
from mitmproxy.addonmanager import Loader

from . import patches
from .log import logger


class ProxyPassword:
    name = "stable_tools_proxy_password"

    def __init__(self) -> None:
        self._tunnelling: WeakSet[connection.Client] = WeakSet()

    def load(self, loader: Loader) -> None:
        patches.keep_proxyauth_apart()
        patches.send_upstream_auth_only_if(self._is_read_by_the_proxy)

    def running(self) -> None:
        is_reverse = any(mode.startswith("reverse:") for mode in ctx.options.mode)
        if is_reverse and ctx.options.upstream_auth:
            logger.info(
                "upstream_auth is not sent to a reverse proxy's target. "
                "If that needs a password, use -H '|~q|Authorization|@FILE'"
            )

    def http_connect(self, flow: http.HTTPFlow) -> None:
        self._tunnelling.add(flow.client_conn)

    def _is_read_by_the_proxy(self, flow: http.HTTPFlow) -> bool:
        client = flow.client_conn
        if client.proxy_mode.type_name != "upstream" or client in self._tunnelling:
            return False
        return flow.server_conn.via is not None
