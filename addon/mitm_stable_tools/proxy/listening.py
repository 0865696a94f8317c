"""Who may use the proxy: this machine alone, unless the user names an address."""

from urllib.parse import urlsplit

from mitmproxy import connection, ctx, http
from mitmproxy.addonmanager import Loader

from . import internals, patches
from .log import logger
from .loopback import is_loopback

_LOOPBACK = "127.0.0.1"
# In these modes a client's address says nothing about which machine it is on.
_VIRTUAL_NETWORKS = ("local", "tun", "wireguard")


class Listening:
    name = "stable_tools_listening"

    def __init__(self) -> None:
        self._chose_loopback = False
        self._must_move = False

    def load(self, loader: Loader) -> None:
        patches.note_host_headers()
        if not internals.was_set("listen_host"):
            ctx.options.update(listen_host=_LOOPBACK)
            self._chose_loopback = True
            self._must_move = True

    def running(self) -> None:
        """mitmproxy chooses its address before it loads a script, so we move it."""
        if self._must_move:
            self._must_move = False
            internals.listen_anew(then=_warn_if_exposed)
        else:
            _warn_if_exposed()

    def client_connected(self, client: connection.Client) -> None:
        internals.load_ca_if_early()
        # Another machine could connect in the moment before the move.
        mode = client.proxy_mode
        if not self._chose_loopback or mode.type_name in _VIRTUAL_NETWORKS:
            return
        if _listens_on_loopback(client) and not is_loopback(client.peername[0]):
            client.error = "stable-tools serves only this machine"

    def requestheaders(self, flow: http.HTTPFlow) -> None:
        """A web page can reach loopback under its own name, by DNS rebinding.

        A local server refuses that name, but a reverse proxy would replace it.
        """
        client = flow.client_conn
        if not flow.live or flow.is_replay or client.proxy_mode.type_name != "reverse":
            return
        if ctx.options.keep_host_header or not _listens_on_loopback(client):
            return
        named = patches.host_header_as_sent(flow.request)
        if named and not _is_expected(named, flow.request.host):
            reason = (
                f"refused a request for the host {named}, which is not this machine. "
                f"Use {_LOOPBACK}, or serve other names with --listen-host"
            )
            logger.warning(reason)
            headers = {"content-type": "text/plain; charset=utf-8"}
            body = f"stable-tools {reason}\n".encode(errors="replace")
            flow.response = http.Response.make(403, body, headers)


def _warn_if_exposed() -> None:
    hosts = {host for host, _ in internals.listen_addresses()}
    if exposed := sorted(host for host in hosts if not is_loopback(host)):
        logger.warning(
            f"listening on {', '.join(exposed)}, so other machines may use this proxy"
        )


def _listens_on_loopback(client: connection.Client) -> bool:
    return is_loopback(client.proxy_mode.listen_host(ctx.options.listen_host))


def _is_expected(host_header: str, destination: str) -> bool:
    try:
        host = urlsplit(f"//{host_header}").hostname or ""
    except ValueError:
        return False
    return is_loopback(host) or host == destination.lower()
