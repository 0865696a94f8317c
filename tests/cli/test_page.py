"""The page that `replay --html` writes."""

import html
import re
from itertools import pairwise

import pytest

from mitm_stable_tools.cli.replay import tokens
from mitm_stable_tools.cli.replay.chart import WIDTH, Chart, Point
from tests.support.commands import flow_of, run, save
from tests.support.wire import (
    BASE,
    WRAPPER,
    reply,
    request,
    said,
    search,
    system,
    tool,
    usage,
    user,
)


@pytest.fixture(autouse=True)
def quick_counting(monkeypatch):
    monkeypatch.setattr(tokens, "_tokenizer", lambda: None)


def page_of(tmp_path, *paths):
    run("replay", *paths, "--html", tmp_path / "page.html")
    return (tmp_path / "page.html").read_text(encoding="utf-8")


def session(words, load=True):
    """Two requests. Without the addon, a load loses all of the first."""
    opening = [system(), user("word " * words)]
    second = request([*opening, said(), user("more")])
    if load:
        second = request([*opening, *search("s", "select:Cron")], [*BASE, tool("Cron")])
    return [flow_of(request(opening)), flow_of(second)]


def overview(page):
    """Each link's name, and the tokens lost there without the addon."""
    rows = re.findall(r'(?s)<td><a href="#([\w-]+)">(.*?)</a>.*?<td>.*?<td>(\S+)', page)
    assert all(f'id="{anchor}">{name}</h' in page for anchor, name, _ in rows)
    return [(name, int(lost.replace(",", ""))) for _, name, lost in rows]


def test_several_recordings_open_with_an_overview_ranked_by_loss(tmp_path):
    paths = [
        save(tmp_path / "none.mitm", *session(9000, load=False)),
        save(tmp_path / "small.mitm", *session(1000)),
        save(tmp_path / "large.mitm", *session(4000)),
    ]
    page = page_of(tmp_path, *paths)
    names, lost = zip(*overview(page), strict=True)
    assert [name.rpartition("/")[2] for name in names] == [
        "large.mitm",
        "small.mitm",
        "none.mitm",
    ]
    assert lost == pytest.approx((5000, 1250, 0), rel=0.2)
    assert page.index("<table") < page.index("<svg")


def test_only_a_recording_with_several_conversations_lists_them(tmp_path):
    assert overview(page_of(tmp_path, save(tmp_path / "one", *session(1000)))) == []
    two = save(tmp_path / "two", *session(1000), *session(4000))
    assert [name for name, _ in overview(page_of(tmp_path, two))] == [
        "Conversation 2: deepseek-flash",
        "Conversation 1: deepseek-flash",
    ]


def test_what_the_provider_missed_counts_as_lost(tmp_path):
    missed = session(4000, load=False)
    for flow in missed:
        flow.response.content = b"".join(reply(counters=usage(5000, 0)))
    paths = [save(tmp_path / "load", *session(1000)), save(tmp_path / "cold", *missed)]
    page = page_of(tmp_path, *paths)
    assert overview(page)[0] == ("cold", pytest.approx(5000, rel=0.2))
    assert "The provider missed at flow 2" in page


def test_two_files_with_one_name_are_told_apart(tmp_path):
    for folder, words in (("monday", 1000), ("friday", 4000)):
        (tmp_path / folder).mkdir()
        save(tmp_path / folder / "day.mitm", *session(words))
    page = page_of(tmp_path, tmp_path / "monday/day.mitm", tmp_path / "friday/day.mitm")
    (first, _), (second, _) = overview(page)
    assert first.endswith("friday/day.mitm")
    assert second.endswith("monday/day.mitm")


def test_with_nothing_to_prevent_the_headline_says_what_we_cost(tmp_path):
    page = page_of(tmp_path, save(tmp_path / "file", *session(1000, load=False)))
    headline = re.search("<h1>(.*)</h1>", page)[1]
    assert re.fullmatch(r"There was no miss to prevent\. .* cost \d+ .*", headline)


def test_a_saving_that_cost_money_is_no_negative_sum(tmp_path):
    path = save(tmp_path / "file", *session(1000))
    page = page_of(tmp_path, path, "--price", "100/100")
    assert re.search(r"<h1>Saved \d+% of the uncached .* cost \$[\d.]+ more than", page)


def test_a_break_shows_its_lines_as_text(tmp_path):
    history = [user(), said(), user("more")]
    flows = [
        flow_of(request([system("<i>Monday</i>"), *history[:1]])),
        flow_of(request([system("<i>Friday</i>\x1b"), *history])),
    ]
    page = page_of(tmp_path, save(tmp_path / "file", *flows))
    assert page.count('"old">- &lt;i&gt;Monday&lt;/i&gt;<') == 1
    assert page.count('"new">+ &lt;i&gt;Friday&lt;/i&gt;\\x1b<') == 1


def test_failures_wrong_calls_and_copies_are_not_folded_away(tmp_path):
    first, second = session(1000)
    failed = flow_of(first.request.json(), [b'{"error": {"message": "<b>Busy"}}'])
    second.response.content = b"".join(reply(("c", WRAPPER, '{"when": "<noon>"}')))
    path = save(tmp_path / "file", failed, first, first.copy(), second)
    page = page_of(tmp_path, path)
    assert "<b>Busy" not in page
    assert "<noon>" not in page
    shown = html.unescape(re.sub("(?s)<details.*?</details>", "", page))
    assert "Failed at flow 1: the provider sent an error; it said: <b>Busy" in shown
    assert re.search(r'Wrong call at flow 4: .*"when": "<noon>"', shown)
    assert "copies that were never sent: 1" in shown


@pytest.mark.parametrize("count", [1, 9, 50, 51, 150, 1000])
def test_a_chart_has_room_for_each_mark_and_label(count):
    points = [Point(flow, 900_000, 0, True, False) for flow in range(1, count + 1)]
    chart = Chart(points, 900_000)
    assert sum(bar.breaks for bar in chart.bars) == count
    assert all(bar.width > 5 and bar.x + bar.width < WIDTH for bar in chart.bars)
    assert all(bar.top >= chart.grid[-1][0] for bar in chart.bars)
    for left, right in pairwise(chart.bars):
        assert right.middle - left.middle > 2 * chart.mark_radius
    for left, right in pairwise(bar for bar in chart.bars if bar.label):
        assert right.middle - left.middle > 40


def test_a_failed_request_does_not_lower_its_bar():
    points = [Point(flow, 1000, 0, False, False) for flow in range(100)]
    points[0] = Point(0, 0, 0, False, True)
    first, second, *_ = Chart(points, 1000).bars
    assert (first.top, first.failures) == (second.top, 1)
