"""Which CAs our proxy trusts, and its clients. No system store is changed."""

import os
import re
import ssl
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import certifi

from ..console import Refusal
from ..lasting import lasting_file
from .user_proxy import Environment

_KEY_FILE = "mitmproxy-ca.pem"
_KEY_BITS = 2048
ADDS = "NODE_EXTRA_CA_CERTS"
_REPLACE = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
VARIABLES = (ADDS, *_REPLACE)
# Claude Code's names for a client's certificate, its key, and that key's passphrase.
IDENTITY = (
    "CLAUDE_CODE_CLIENT_CERT",
    "CLAUDE_CODE_CLIENT_KEY",
    "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE",
)
# A Python that brings its own OpenSSL may not know the system's places.
_SYSTEM_PLACES = ("/etc/ssl/certs", "/etc/pki/tls/certs/ca-bundle.crt")
_HASHED_NAME = re.compile(r"[0-9a-f]{8}\.\d+")
_CERTIFICATE = re.compile(
    rb"-----BEGIN [A-Z ]*CERTIFICATE-----[^-]+-----END [A-Z ]+-----"
)


def upstream_options(environment: Environment, confdir: Path) -> dict[str, str]:
    """By these, our proxy accepts the certificates that its client would have."""
    named = [_read(environment.get(name, "")) for name in VARIABLES]
    bundle = _bundle(confdir, _usual_roots(environment), *named)
    return {"ssl_verify_upstream_trusted_ca": bundle}


def identity_of(environment: Environment) -> list[str]:
    return [environment.get(name, "") for name in IDENTITY]


def client_variables(environment: Environment, confdir: Path) -> dict[str, str]:
    """Each adds our CA to what its readers trusted before."""
    ca, usual = _ensure_ca(confdir), _usual_roots(environment)
    variables = {ADDS: node_bundle(environment, confdir)}
    for name in _REPLACE:
        before = _read(environment.get(name, "")) or usual
        variables[name] = _bundle(confdir, before, ca)
    return variables


def node_bundle(environment: Environment, confdir: Path) -> str:
    """The value for NODE_EXTRA_CA_CERTS, which names one file only."""
    ca = _ensure_ca(confdir)
    own = _read(environment.get(ADDS, ""))
    certificate = str(confdir / "mitmproxy-ca-cert.pem")
    if own in ([], ca) and _read(certificate) == ca:
        return certificate
    return _bundle(confdir, own, ca)


def _ensure_ca(confdir: Path) -> list[bytes]:
    """Its certificate. Left to mitmproxy, two first runs at once make one each."""
    try:
        if not (confdir / _KEY_FILE).exists():
            _create_ca(confdir)
        if found := _CERTIFICATE.findall((confdir / _KEY_FILE).read_bytes()):
            return found[:1]
        raise ValueError(f"{_KEY_FILE} holds no certificate")
    except (OSError, ValueError) as error:
        raise Refusal(f"cannot use the CA in {confdir}: {error}") from None


def _create_ca(confdir: Path) -> None:
    from mitmproxy import certs  # slow to load, and needed only once

    confdir.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=confdir) as folder:
        certs.CertStore.create_store(Path(folder), "mitmproxy", _KEY_BITS)
        _publish(Path(folder), confdir)


def _publish(made: Path, confdir: Path) -> None:
    parameters = "mitmproxy-dhparam.pem"  # the same for all, and read with the key
    (made / parameters).replace(confdir / parameters)
    with suppress(FileExistsError):  # another run was first
        os.link(made / _KEY_FILE, confdir / _KEY_FILE)
        (made / _KEY_FILE).unlink()
        for file in made.iterdir():
            file.replace(confdir / file.name)


def _usual_roots(environment: Environment) -> list[bytes]:
    """What programs trust when they have no bundle of their own."""
    places = environment.get("SSL_CERT_DIR", "").split(os.pathsep)
    places += [environment.get("SSL_CERT_FILE", ""), certifi.where()]
    return _system_roots() + [each for place in places for each in _read(place)]


@cache
def _system_roots() -> list[bytes]:
    if sys.platform in ("darwin", "win32"):
        import wassima  # It reads the Keychain, or the store of Windows.

        return _CERTIFICATE.findall(wassima.generate_ca_bundle().encode())
    openssl = ssl.get_default_verify_paths()
    places = [openssl.openssl_cafile, openssl.openssl_capath, *_SYSTEM_PLACES]
    found = dict.fromkeys(map(os.path.realpath, places))
    return [each for place in found for each in _read(place)]


def _read(place: str) -> list[bytes]:
    """The certificates in a file, or in a folder that is hashed as OpenSSL wants."""
    path = Path(place)
    with suppress(OSError):  # The command could not have read it either.
        if place and path.is_dir():
            files = [
                each for each in path.iterdir() if _HASHED_NAME.fullmatch(each.name)
            ]
            return [each for file in sorted(files) for each in _read(str(file))]
        return _CERTIFICATE.findall(path.read_bytes())
    return []


def _bundle(confdir: Path, *parts: list[bytes]) -> str:
    certificates = dict.fromkeys(each + b"\n" for part in parts for each in part)
    return str(lasting_file(confdir, ".pem", b"".join(certificates)))
