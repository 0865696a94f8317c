import pytest

from tests.live.checks import BEHIND, check_session
from tests.live.routes import BY_RUN
from tests.live.scenarios import expected_mcp_calls
from tests.live.stack import run_session

pytestmark = pytest.mark.live
LONG = [*BEHIND, "direct", "opencodex-responses"]
# test_real_recordings.py checks the sessions of the other routes, and then uses them.
SHORT = ["opencodex-glm", "litellm-glm", "mitmdump-opencodex-glm", *BY_RUN]


@pytest.mark.parametrize(
    ("route", "scenario"),
    [
        *((route, "eight-turns") for route in LONG),
        *((route, "keyword-search") for route in SHORT),
        ("run-pi", "pi"),
    ],
)
def test_loads_keep_the_cache(route, scenario, tmp_path):
    check_session(route, scenario, tmp_path / "session.mitm")


@pytest.mark.parametrize("route", LONG)
def test_without_the_addon_a_load_breaks_it(route):
    outcome = run_session(route, "keyword-search", addon=False)
    assert outcome["mcp_calls"] == expected_mcp_calls("keyword-search")
    assert sum(each["broke"] for each in outcome["served"]) == 1
