"""Certificates for one run. No system store is changed."""

import os
import ssl
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import certifi
from mitmproxy import certs

_KEY_FILE = "mitmproxy-ca.pem"
_KEY_BITS = 2048
_ADDS = "NODE_EXTRA_CA_CERTS"
_REPLACE = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")


def ensure_ca(confdir: Path) -> bytes:
    """Its certificate. Left to mitmproxy, two first runs at once make one each."""
    if not (confdir / _KEY_FILE).exists():
        confdir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=confdir) as folder:
            certs.CertStore.create_store(Path(folder), "mitmproxy", _KEY_BITS)
            _publish(Path(folder), confdir)
    return certs.Cert.from_pem((confdir / _KEY_FILE).read_bytes()).to_pem()


def _publish(made: Path, confdir: Path) -> None:
    parameters = "mitmproxy-dhparam.pem"  # the same for all, and read with the key
    (made / parameters).replace(confdir / parameters)
    with suppress(FileExistsError):  # another run was first
        os.link(made / _KEY_FILE, confdir / _KEY_FILE)
        (made / _KEY_FILE).unlink()
        for file in made.iterdir():
            file.replace(confdir / file.name)


def trusted_by_user(environment: Mapping[str, str], folder: Path) -> Path:
    """A bundle by which our proxy accepts the hosts that the command would have."""
    named = [_read(environment.get(name, "")) for name in (_ADDS, *_REPLACE)]
    return _bundle(folder / "upstream.pem", _usual_roots(), *named)


def variables(
    ca: bytes, environment: Mapping[str, str], folder: Path
) -> dict[str, str]:
    """Each adds our CA to what its readers trusted before."""
    before = {name: _read(environment.get(name, "")) for name in (_ADDS, *_REPLACE)}
    roots = _usual_roots()
    for name in _REPLACE:
        before[name] = before[name] or roots
    return {
        name: str(_bundle(folder / f"{name.lower()}.pem", trusted, ca))
        for name, trusted in before.items()
    }


def _usual_roots() -> bytes:
    system = ssl.create_default_context().get_ca_certs(binary_form=True)
    pem = "".join(map(ssl.DER_cert_to_PEM_cert, system))
    return pem.encode() + b"\n" + _read(certifi.where())


def _read(path: str) -> bytes:
    try:
        return Path(path).read_bytes()
    except OSError:  # it is unset, or the command could not have read it either
        return b""


def _bundle(path: Path, *parts: bytes) -> Path:
    path.write_bytes(b"\n".join(parts))
    return path
