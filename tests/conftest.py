import contextlib
import os

import pytest
from hypothesis import HealthCheck, settings

from tests.support.processes import mitmdump
from tests.support.provider import Answer, Provider
from tests.support.wire import WRAPPED_REPLY

settings.register_profile(
    "quick",
    max_examples=150,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "deep", settings.get_profile("quick"), max_examples=15_000, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "quick"))


@pytest.fixture(scope="module")
def listening_provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
def provider(listening_provider):
    listening_provider.answer = lambda body: Answer(WRAPPED_REPLY)
    return listening_provider


@pytest.fixture(scope="module")
def proxy(listening_provider, tmp_path_factory):
    """One for a whole module. Tests keep their conversations apart by key."""
    with mitmdump(tmp_path_factory.mktemp("confdir"), listening_provider.url) as proxy:
        yield proxy
    assert "Traceback" not in proxy.log


@pytest.fixture
def start(provider, tmp_path):
    """Starts a further mitmdump, with the given arguments."""
    with contextlib.ExitStack() as running:
        yield (
            lambda *arguments, upstream=provider.url, **options: running.enter_context(
                mitmdump(tmp_path / "confdir", upstream, *arguments, **options)
            )
        )
