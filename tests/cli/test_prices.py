"""The providers' prices, and `--price` as people type it."""

from datetime import datetime

import pytest

from mitm_stable_tools.cli.prices import Prices, parse_prices
from tests.support.commands import flow_of, report_of, run, save
from tests.support.wire import FIRST

MILLION = 10**6
PEAK = "2026-10-05T02:00Z"  # a Monday


def rates(model, when=PEAK, *own):
    """Of a million tokens that hit, that miss, and that are output."""
    prices = Prices(price for text in own for price in parse_prices(text))
    moment = datetime.fromisoformat(when).timestamp()
    counts = [(MILLION, MILLION, 0), (MILLION, 0, 0), (0, 0, MILLION)]
    return pytest.approx([prices.cost(model, moment, *each) for each in counts])


@pytest.mark.parametrize(
    ("when", "share"),
    [
        ("2026-10-05T00:59Z", 0.5),
        ("2026-10-05T01:00Z", 1),
        ("2026-10-05T04:00Z", 0.5),
        ("2026-10-09T09:59Z", 1),
        ("2026-10-09T10:00Z", 0.5),
        ("2026-10-10T02:00Z", 0.5),
    ],
)
def test_deepseek_costs_half_off_peak_and_glm_the_same(when, share):
    assert rates("deepseek-flash", when) == [0.006 * share, 0.3 * share, 1.2 * share]
    assert rates("glm-5.3", when) == [0.26, 1.4, 4.4]


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("GLM-4.7", [0.11, 0.6, 2.2]),
        ("z-ai/glm-5", [0.2, 1, 3.2]),
        ("glm-5.1", [0.26, 1.4, 4.4]),
        ("glm-4.7-flash", [0, 0, 0]),
        ("glm-5.2:cloud", [0.26, 1.4, 4.4]),
        ("zai,glm-5.3-flash[1m]", [0.03, 0.15, 0.5]),
        ("deepseek-ai/DeepSeek-V4-Pro-0813", [0.044, 1.32, 3.96]),
        ("deepseek-v4-flash", [0.006, 0.3, 1.2]),
    ],
)
def test_a_listed_model_has_its_price_however_a_host_spells_it(model, expected):
    assert rates(model) == expected


@pytest.mark.parametrize(
    "model",
    [
        "glm-9",
        "glm-5.3-flashx",
        "glm-5.3-fast",
        "glm-5-turbo",
        "chatglm-5",
        "glm as claude-opus-4-6",
        "deepseek-v3.2",
        "deepseek-prover-v2",
        "deepseek-r1:8b",
    ],
)
def test_a_name_that_is_not_listed_has_no_price(model):
    assert rates(model) == [None] * 3


@pytest.mark.parametrize(
    "text",
    [
        "9/90",
        "glm=9/90",
        " GLM = $9 / $90 ",
        "glm-5.3=9/90",
        "*glm*,*deepseek*=9/90",
        "deepseek, glm=9/90",
        "'*glm*=9/90'",  # cmd.exe passes single quotes on
    ],
)
def test_a_price_as_people_type_it(text):
    assert rates("zai/glm-5.3", PEAK, text) == [9, 90, 4.4]


def test_an_own_price_holds_at_all_hours_and_only_for_its_models():
    own = ("glm-5=1/2/3", "deepseek=4/5/6")
    assert rates("glm-5", PEAK, *own) == [1, 2, 3]
    assert rates("glm-5:cloud", PEAK, *own) == [1, 2, 3]
    assert rates("glm-5.3", PEAK, *own) == [0.26, 1.4, 4.4]
    assert rates("deepseek-flash", "2026-10-10T02:00Z", *own) == [4, 5, 6]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("glm=9", "is not [MODELS=]HIT/MISS"),
        ("1/2/3/4", "is not [MODELS=]HIT/MISS"),
        ("0,3/1", "is not [MODELS=]HIT/MISS"),
        ("glm=1/2,deepseek=3/4", "repeat --price"),
        ("glm=90/9", "a hit costs more than a miss"),
    ],
)
def test_a_price_that_is_unclear_is_refused_with_the_cause(text, cause):
    done = run("status", "--price", text)
    assert done.exit_code == 2 and cause in done.stderr


def test_replay_prices_a_request_at_its_time_and_names_an_unused_price(tmp_path):
    costs = []
    for when in (PEAK, "2026-10-10T02:00Z"):
        flow = flow_of(FIRST)
        flow.request.timestamp_start = datetime.fromisoformat(when).timestamp()
        path = save(tmp_path / "session", flow)
        [request] = report_of(path)[1]["conversations"][0]["requests"]
        costs.append(request["with_addon"]["cost_usd"])
    assert costs[0] == pytest.approx(2 * costs[1]) != 0
    warning = "--price for *deepsek* applied to none of these models: deepseek-flash\n"
    assert run("replay", path, "--price", "deepsek=1/2").stderr == warning
    assert not run("replay", path, "--price", "deepseek=1/2").stderr
