"""Warns, once for each cause, when the set-up keeps traffic from being rewritten."""

from contextlib import suppress
from pathlib import Path

from mitmproxy import ctx, http, tls

from ..core import lite
from ..core.jsontext import dumps, loads
from ..core.limits import REQUEST_BYTES, Unsupported
from . import log
from .compression import inflated
from .options import Options
from .redaction import REDACTED
from .rewriter import Rewriter

_ENDPOINTS = {
    "messages": "Anthropic Messages. Put the proxy after the translator, and have that call /chat/completions",
    "responses": "ordinary Responses. Have the translator call /chat/completions; in opencodex, give the provider "
    'modelAdapters: {"MODEL": "openai-chat"}',
}


class BypassWarnings:
    name = "stable_tools_bypass"

    def __init__(self, options: Options, rewriter: Rewriter) -> None:
        self._options, self._rewriter = options, rewriter
        self._warned: set[str] = set()

    def request(self, flow: http.HTTPFlow) -> None:
        request = flow.request
        if flow.is_replay == "request" and any(value == REDACTED for _, value in request.headers.fields):
            self._warn("key", "recordings hold no key. To supply one: -H '|~q ~d ^HOST$|Authorization|@FILE'")
        if self._rewriter.handles(flow):
            return
        endpoint = request.path.partition("?")[0].rstrip("/").rpartition("/")[2]
        if flow.live and request.method == "POST" and endpoint in _ENDPOINTS and endpoint not in self._warned:
            with suppress(Unsupported, RecursionError):
                if model := self._model_with_search(inflated(request, REQUEST_BYTES)):
                    self._warn(
                        endpoint, f"not rewriting {model}: it uses {_ENDPOINTS[endpoint].replace('MODEL', model)}"
                    )

    def tls_failed_client(self, data: tls.TlsData) -> None:
        ca = Path(ctx.options.confdir, "mitmproxy-ca-cert.pem").expanduser().absolute()
        self._warn(
            "ca",
            f"a client gave up on TLS for {data.conn.sni or 'a host'}, so it probably does not trust the CA. "
            f"Restart the translator with NODE_EXTRA_CA_CERTS={ca} (for Python: SSL_CERT_FILE)",
        )

    def _model_with_search(self, body: bytes) -> str | None:
        settings = self._options.settings
        names = [dumps(name) for name in settings.searches]
        if not any(name in body for name in names):
            return None
        request = loads(body)
        if not isinstance(request, dict) or lite.is_lite(request) or not isinstance(model := request.get("model"), str):
            return None
        tools = dumps(request.get("tools"))
        return model if settings.selects(model) and any(b'"name":' + name in tools for name in names) else None

    def _warn(self, cause: str, text: str) -> None:
        if ctx.options.stable_tools and cause not in self._warned:
            self._warned.add(cause)
            log.warn(text)
