"""A mitmproxy addon that shows the client's certificate to a server that asks for one.

mitmproxy's `client_certs` would need a copy of the key on disk, with no passphrase.
"""

from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from mitmproxy import ctx
from OpenSSL import SSL

from ...proxy import patches
from ...proxy.log import FOR_THE_USER, logger


class Identity:
    name = "stable_tools_identity"

    def __init__(self, certificate: str, key: str, passphrase: str) -> None:
        self._certificate = certificate
        self._key = key or certificate
        self._passphrase = passphrase

    def running(self) -> None:
        if self._certificate and not ctx.options.client_certs:
            patches.prepare_server_tls(self._present)

    def _present(self, context: SSL.Context) -> None:
        """Other hosts must still be served if this fails."""
        try:
            chain = Path(self._certificate).read_bytes()
            leaf, *issuers = x509.load_pem_x509_certificates(chain)
            pem = Path(self._key).read_bytes()
            password = self._passphrase.encode() if b"ENCRYPTED" in pem else None
            key = load_pem_private_key(pem, password)
            context.use_certificate(leaf)
            context.use_privatekey(key)  # type: ignore[arg-type]
            for issuer in issuers:
                context.add_extra_chain_cert(issuer)
        except (OSError, ValueError, TypeError, SSL.Error) as error:
            logger.warning(
                f"cannot use the client certificate {self._certificate} with the key "
                f"{self._key}: {error}",
                extra=FOR_THE_USER,
            )
