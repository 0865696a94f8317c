import pytest

from tests.live.habits import URLS
from tests.live.stack import run_isolated

pytestmark = pytest.mark.live


def test_after_a_switch_each_key_goes_to_its_own_provider_through_us():
    outcome = run_isolated("habits", habit="switch")
    expected = {(name, url, True) for name, url in URLS.items()}
    assert set(map(tuple, outcome["seen"])) == expected
    assert "around" not in outcome["said"]


def test_a_background_session_outlives_run():
    outcome = run_isolated("habits", habit="background")
    assert outcome["seen"][0] == ["deepseek", URLS["deepseek"], True]
    assert "the proxy stays up for" in outcome["said"]
    assert "no request" not in outcome["said"]


@pytest.mark.parametrize("by_run", [True, False])
def test_an_earlier_supervisor_is_named_only_if_it_goes_around_us(by_run):
    outcome = run_isolated("habits", habit="earlier_supervisor", by_run=by_run)
    assert outcome["seen"][-1] == ["deepseek", URLS["deepseek"], by_run]
    assert ("claude daemon stop" in outcome["said"]) != by_run


def test_the_block_that_serve_prints_can_be_put_in_and_taken_out():
    first, *_, last = run_isolated("habits", habit="editor")["seen"]
    assert first == ["deepseek", URLS["deepseek"], True]
    assert last == ["deepseek", URLS["deepseek"], False]


def test_claude_code_sends_a_teams_password_as_serve_prints_it():
    seen = run_isolated("habits", habit="password")["seen"]
    assert seen == [["deepseek", URLS["deepseek"], True]]


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"NO_PROXY": "localhost, 127.0.0.1, intranet"}, True),
        ({"no_proxy": "127.0.0.1"}, True),
        ({"no_proxy": "localhost"}, True),
        ({"https_proxy": ""}, True),
        ({"https_proxy": "", "HTTPS_PROXY": ""}, False),
        (
            {"HTTP_PROXY": "http://127.0.0.1:1", "http_proxy": "http://127.0.0.1:1"},
            True,
        ),
    ],
    ids=str,
)
def test_we_say_that_settings_lead_around_us_only_if_they_do(variables, expected):
    outcome = run_isolated("habits", habit="own_variables", **variables)
    [[_, _, through_us]] = outcome["seen"]
    assert (through_us, "around us" in outcome["said"]) == (expected, not expected)
