"""Warns, once for each cause, when the set-up keeps traffic from getting through."""

from pathlib import Path

from mitmproxy import ctx, http, tls

from .log import logger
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

    def _warn(self, cause: str, text: str) -> None:
        if ctx.options.stable_tools and cause not in self._warned:
            self._warned.add(cause)
            logger.warning(text)
