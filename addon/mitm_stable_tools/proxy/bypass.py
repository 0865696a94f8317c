"""Warns, once for each cause, when the set-up keeps traffic from getting through."""

from pathlib import Path

from mitmproxy import connection, ctx, http, tls

from .log import FOR_THE_USER, logger
from .recording.redaction import REDACTED


class BypassWarnings:
    name = "stable_tools_bypass"

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def request(self, flow: http.HTTPFlow) -> None:
        if flow.is_replay != "request":
            return
        if any(value == REDACTED for _, value in flow.request.headers.fields):
            self._warn(
                "key",
                "recordings hold no key. "
                "To supply one: -H '|~q ~d ^HOST$|Authorization|@FILE'",
            )

    def tls_failed_client(self, data: tls.TlsData) -> None:
        ca = Path(ctx.options.confdir, "mitmproxy-ca-cert.pem").expanduser().absolute()
        self._warn(
            "ca",
            f"a client gave up on TLS for {data.conn.sni or 'a host'}, so it probably "
            f"does not trust the CA. Restart it with NODE_EXTRA_CA_CERTS={ca} "
            "(for Python and Go: SSL_CERT_FILE)",
        )

    def tls_failed_server(self, data: tls.TlsData) -> None:
        self._warn(f"tls {data.conn.error}", _advice_on_tls(data.conn), FOR_THE_USER)

    def _warn(
        self, cause: str, text: str, extra: dict[str, bool] | None = None
    ) -> None:
        if ctx.options.stable_tools and cause not in self._warned:
            self._warned.add(cause)
            logger.warning(text, extra=extra)


def _advice_on_tls(server: connection.Connection) -> str:
    failure = f"TLS with {server.sni or 'a host'} failed ({server.error})"
    if "verify failed" in (server.error or ""):
        return (
            f"{failure}. Name the file of its CA, or its self-signed certificate, in "
            "NODE_EXTRA_CA_CERTS (for plain mitmdump: ssl_verify_upstream_trusted_ca). "
            "NODE_TLS_REJECT_UNAUTHORIZED=0 does not reach us: for no check at all, "
            "--set ssl_insecure=true"
        )
    return (
        f"{failure}. If it wants a client certificate, export CLAUDE_CODE_CLIENT_CERT "
        "and CLAUDE_CODE_CLIENT_KEY (for plain mitmdump: client_certs)"
    )
