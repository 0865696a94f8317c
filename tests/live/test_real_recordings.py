"""What a real session's recording is good for."""

import pytest

from tests.live.checks import check_session
from tests.live.scenarios import expected_mcp_calls
from tests.live.stack import run_isolated
from tests.support.commands import run

pytestmark = pytest.mark.live
SCENARIO = "keyword-search"


def test_claude_code_is_answered_from_a_recording(tmp_path):
    recording = tmp_path / "session.mitm"
    check_session("mitmdump-direct", SCENARIO, recording)
    outcome = run_isolated("playback", scenario=SCENARIO, recording=str(recording))
    assert outcome["mcp_calls"] == expected_mcp_calls(SCENARIO)
    assert "API Error" not in outcome["client_output"]
    assert "POST" not in outcome["our_output"]  # each request had its answer
    assert outcome["counted"] == 0


@pytest.mark.parametrize("route", ["front-opencodex", "front-litellm", "front-ccr"])
def test_a_capture_in_front_of_a_translator_is_a_passing_fixture(route, tmp_path):
    raw, scrubbed = tmp_path / "session.mitm", tmp_path / "fixture.mitm.xz"
    check_session(route, SCENARIO, raw)
    assert run("scrub", raw, scrubbed).exit_code == 0
    for arguments in ([raw], ["--require-scrubbed", scrubbed]):
        done = run("replay", "--check", *arguments)
        assert done.exit_code == 0, done.output

    outcome = run_isolated("resending", route=route, recording=str(scrubbed))
    drops_counters = route == "front-ccr"  # Its `reasoning` transformer zeroes them.
    said = outcome["our_output"]
    assert (outcome["status"], outcome["refused"]) == (drops_counters, []), said
    assert ("counts no cached tokens" in said) == drops_counters
    assert len(outcome["served"]) > 3
    assert not any(each["broke"] for each in outcome["served"])
