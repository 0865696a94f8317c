import pytest

from mitm_stable_tools.cli.replay.command import analyse
from tests.live.scenarios import expected_mcp_calls
from tests.live.stack import run_session

pytestmark = pytest.mark.live
TRANSLATORS = ["opencodex-deepseek", "ccr", "litellm-deepseek"]
LOADS = {"eight-turns": 2, "keyword-search": 1}
WRAPPED_CALLS = {"eight-turns": 4, "keyword-search": 1}
CASES = [(route, scenario) for route in TRANSLATORS for scenario in LOADS]


@pytest.mark.parametrize(
    ("route", "scenario"), [*CASES, ("opencodex-glm", "keyword-search"), ("litellm-glm", "keyword-search")]
)
def test_loads_keep_the_cache(route, scenario, tmp_path):
    outcome = run_session(route, scenario, record=tmp_path / "session.mitm")
    assert outcome["refused"] == []
    assert outcome["mcp_calls"] == expected_mcp_calls(scenario)
    assert sum(each["wrapped"] for each in outcome["served"]) == WRAPPED_CALLS[scenario]
    assert "use_loaded_tool" not in outcome["client_output"]
    assert not any(each["broke"] for each in outcome["served"])
    assert f"{WRAPPED_CALLS[scenario]} calls unwrapped, 0 cache breaks" in outcome["proxy_log"]
    report = analyse([tmp_path / "session.mitm"])
    assert (report.breaks, report.wrong_calls, report.problems) == (0, 0, [])
    assert b"sk-dummy" not in (tmp_path / "session.mitm").read_bytes()


@pytest.mark.parametrize(("route", "scenario"), CASES)
def test_without_the_addon_each_load_breaks_it(route, scenario):
    outcome = run_session(route, scenario, addon=False)
    assert outcome["mcp_calls"] == expected_mcp_calls(scenario)
    assert sum(each["broke"] for each in outcome["served"]) == LOADS[scenario]
