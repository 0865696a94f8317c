"""What must hold of each real session through us."""

from mitm_stable_tools.cli.replay.reporting import analyse
from tests.live.scenarios import expected_mcp_calls
from tests.live.stack import run_session

BEHIND = ["opencodex-deepseek", "ccr", "litellm-deepseek"]
WRAPPED_CALLS = {"eight-turns": 4, "keyword-search": 1, "pi": 2}


def check_session(route, scenario, recording):
    outcome = run_session(route, scenario, record=recording)
    served = outcome["served"]
    assert outcome["refused"] == []
    assert outcome["mcp_calls"] == expected_mcp_calls(scenario)
    assert sum(each["wrapped"] for each in served) == WRAPPED_CALLS[scenario]
    assert not any(each["broke"] for each in served)
    assert "use_loaded_tool" not in outcome["client_output"]
    assert "No such tool" not in outcome["client_output"]
    if route.startswith("run-"):
        assert "1 miss prevented" in outcome["our_output"]
        assert "remained" not in outcome["our_output"]
    else:
        totals = f"{WRAPPED_CALLS[scenario]} calls unwrapped, 0 cache breaks"
        assert totals in outcome["our_output"]
    if route in BEHIND:  # DeepSeek refuses a request that does not pass it back
        assert all(each["has_reasoning"] for each in served)
    report = analyse([recording])
    assert (report.breaks, report.wrong_calls, report.problems) == (0, 0, [])
    assert b"sk-dummy" not in recording.read_bytes()
