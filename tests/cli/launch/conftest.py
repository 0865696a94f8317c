import shutil

import pytest

from mitm_stable_tools.cli.network import trust
from tests.support.processes import wait_for
from tests.support.provider import Answer, Provider, certificate
from tests.support.user import CompanyProxy, User
from tests.support.wire import WRAPPED_REPLY

HOSTS = ["api.deepseek.com", "gateway.invalid", "api.acme.invalid", "localhost"]
HOSTS += ["eu.openrouter.ai", "us.openrouter.ai"]


@pytest.fixture(scope="session")
def confdir_with_ca(tmp_path_factory):
    """Making one would double the time of each test's first run."""
    folder = tmp_path_factory.mktemp("ca")
    trust.node_bundle({}, folder)
    return folder


@pytest.fixture
def user(tmp_path, confdir_with_ca):
    """No test may leave a process of theirs behind."""
    user = User(tmp_path)
    shutil.copytree(confdir_with_ca, tmp_path / ".mitmproxy")
    yield user
    try:
        wait_for(lambda: not user.processes())
    finally:
        for process in user.processes():
            process.kill()


@pytest.fixture(scope="session")
def provider_certificate(tmp_path_factory):
    return certificate(tmp_path_factory.mktemp("provider"), HOSTS)


@pytest.fixture
def secure_provider(provider_certificate):
    with Provider(lambda _: Answer(WRAPPED_REPLY), provider_certificate[0]) as provider:
        yield provider


@pytest.fixture
def company(user, provider, secure_provider, provider_certificate):
    """The user's own proxy and CA, behind which every host is a scripted provider."""
    with CompanyProxy(secure_provider, provider) as proxy:
        user.env["HTTPS_PROXY"] = proxy.url
        user.env["SSL_CERT_FILE"] = str(provider_certificate[1])
        yield proxy
