"""We trust what the agent would have, and show what it would have shown."""

import socket
import ssl
import sys
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    PrivateFormat,
)

from mitm_stable_tools.cli.network import trust
from tests.support.provider import Answer, Provider, certificate
from tests.support.user import AGENT, CHAT, UNWRAPPED
from tests.support.wire import WRAPPED_REPLY

REFUSED = "failed: HTTP Error 502: Bad Gateway\n"


@pytest.fixture
def identity(user):
    """A self-signed client certificate, whose key has a passphrase."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=agent")
    dates = [datetime(2020, 1, 1), datetime(2120, 1, 1)]
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *dates)
    own = builder.sign(key, hashes.SHA256()).public_bytes(Encoding.PEM)
    lock = BestAvailableEncryption(b"sesame")
    locked = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, lock)
    return {
        "CLAUDE_CODE_CLIENT_CERT": str(user.write("cert.pem", own.decode())),
        "CLAUDE_CODE_CLIENT_KEY": str(user.write("key.pem", locked.decode())),
        "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE": "sesame",
    }


class Gateway(Provider):
    def finish_request(self, request, address):
        try:
            request.do_handshake()
        except ssl.SSLError:  # A close now could overtake the alert.
            while socket.socket.recv(request, 65536):
                pass
        else:
            super().finish_request(request, address)


@pytest.fixture
def gateway(user, tmp_path, identity):
    tls, ca = certificate(tmp_path / "gateway")
    tls.load_verify_locations(identity["CLAUDE_CODE_CLIENT_CERT"])
    tls.verify_mode = ssl.CERT_REQUIRED
    with Gateway(lambda _: Answer(WRAPPED_REPLY), tls) as gateway:
        gateway.socket.do_handshake_on_connect = False
        user.env |= {"OPENAI_BASE_URL": gateway.url, "NODE_EXTRA_CA_CERTS": str(ca)}
        yield


def test_a_client_certificate_in_the_settings_is_shown(user, identity, gateway):
    user.settings(**identity)
    user.program("claude", f"from tests.cli.agent import converse; converse({CHAT!r})")
    done = user.run("claude")
    assert done.stdout == UNWRAPPED, done.stderr
    stored = [each.read_bytes() for each in user.home.glob(".mitmproxy/stable-tools/*")]
    assert stored and not any(b"PRIVATE" in each for each in stored)


def test_without_a_usable_one_a_502_comes_with_the_cause(user, identity, gateway):
    user.env |= identity | {"CLAUDE_CODE_CLIENT_KEY_PASSPHRASE": "wrong"}
    done = user.run(*AGENT, CHAT, CHAT)
    assert done.stdout == REFUSED * 2
    assert done.stderr.count("cannot use the client certificate") == 1
    assert done.stderr.count("If it wants a client certificate") == 1


def test_a_server_that_we_do_not_trust_is_refused_with_a_remedy(user, secure_provider):
    user.env["OPENAI_BASE_URL"] = secure_provider.url
    user.env["NODE_TLS_REJECT_UNAUTHORIZED"] = "0"
    done = user.run(*AGENT, CHAT, CHAT)
    assert done.stdout == REFUSED * 2
    assert done.stderr.count("in NODE_EXTRA_CA_CERTS") == 1
    assert "--set ssl_insecure=true" in done.stderr


@pytest.mark.parametrize("place", ["system", "SSL_CERT_DIR", "darwin", "win32"])
def test_a_companys_ca_is_trusted_by_us_and_by_the_agents_children(
    tmp_path, monkeypatch, provider_certificate, place
):
    ca = provider_certificate[1].read_text().strip()
    hashed = tmp_path / "hashed"
    hashed.mkdir()
    (hashed / "0a1b2c3d.0").write_text(ca)
    (hashed / "0a1b2c3d.1").symlink_to("gone")
    environment = {}
    trust.node_bundle({}, tmp_path)  # It makes our CA, while this is still Linux.
    if place == "system":
        monkeypatch.setattr(trust, "_SYSTEM_PLACES", [str(hashed)])
    elif place == "SSL_CERT_DIR":
        environment[place] = f"/nowhere:{hashed}"
    else:
        store = SimpleNamespace(generate_ca_bundle=lambda: ca)
        monkeypatch.setitem(sys.modules, "wassima", store)
        monkeypatch.setattr(trust, "sys", SimpleNamespace(platform=place))
    monkeypatch.setattr(trust, "_system_roots", trust._system_roots.__wrapped__)
    bundles = trust.client_variables(environment, tmp_path)
    del bundles[trust.ADDS]  # It only adds.
    for bundle in (bundles | trust.upstream_options(environment, tmp_path)).values():
        assert ca in Path(bundle).read_text()
        assert len(ssl.create_default_context(cafile=bundle).get_ca_certs()) > 50
