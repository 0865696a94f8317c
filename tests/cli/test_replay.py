import json
import re

import pytest
from mitmproxy import io
from mitmproxy.addons.savehar import SaveHar

from mitm_stable_tools.cli.replay import tokens
from mitm_stable_tools.proxy.recording.record import KEY
from tests.support import dialects, lite
from tests.support.client import post
from tests.support.commands import flow_of, report_of, run, save
from tests.support.wire import (
    BASE,
    FIRST,
    LOADED,
    LONG_FIRST,
    LONG_LOADED,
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

LONG = [
    {
        **body,
        "messages": [body["messages"][0], user("word " * 2000), *body["messages"][2:]],
    }
    for body in (FIRST, LOADED)
]


@pytest.fixture
def flows():
    return [
        flow_of(LONG[0]),
        flow_of(LONG[1], reply(("c", "Cron", '{"a":1}'), counters=usage(2500, 64))),
    ]


def test_the_demonstration():
    done = run("replay")
    assert done.exit_code == 0
    assert "Cache breaks: 2 without the addon, 0 with it" in done.stdout
    assert "The provider was scripted" in done.stdout
    report = report_of()[1]
    without = report["conversations"][0]["without_addon"]
    saved, before = report["saved_tokens"], without["prompt"] - without["cached"]
    assert done.stdout.startswith(
        f"Saved {saved / before:.0%} of the uncached tokens, by estimate: "
        f"{saved:,} of {before:,}, or $"
    )
    assert len(done.stdout.splitlines()) < 10


def test_trouble_comes_first_and_details_only_when_asked_for(tmp_path):
    history, tools, bodies = [system(), user("word " * 500)], list(BASE), []
    for name in "ABCDEFGH":
        bodies.append(request(list(history), list(tools)))
        history += search(f"call_{name}", f"select:{name}")
        tools.append(tool(name))
    bodies.append(request([system("You are another."), *history[1:]], tools))
    path = save(tmp_path / "file", *map(flow_of, bodies))
    brief = run("replay", path).stdout
    assert re.search(
        r"flow 9: BREAK REMAINS.*\+ You are another.*flow 2: ", brief, re.S
    )
    assert "and 2 more requests" in brief
    assert not re.search(r"\+ A\n|total", brief)
    details = run("replay", path, "--details").stdout
    assert details.splitlines()[0] == brief.splitlines()[0]
    assert re.search(r"total .*\+ A\n.*flow 8: ", details, re.S)


@pytest.mark.parametrize("form", ["flows", "har"])
@pytest.mark.parametrize("method", [tokens.DEEPSEEK, tokens.ESTIMATE])
def test_a_session_recorded_without_the_addon(
    tmp_path, flows, form, method, monkeypatch
):
    if method == tokens.ESTIMATE:
        monkeypatch.setattr(tokens, "_tokenizer", lambda: None)
    path = save(tmp_path / "file", *flows)
    if form == "har":
        path.write_text(json.dumps(SaveHar().make_har(flows)), encoding="utf-8-sig")
    status, report = report_of(path, "--price", "*flash=0/2")
    [conversation] = report["conversations"]
    second = conversation["requests"][1]
    assert (status, conversation["counted_with"]) == (0, [method])
    assert second["without_addon"]["breaks"] == ["tool Cron was added"]
    assert (
        second["without_addon"]["cached"] < 500 < 2000 < second["with_addon"]["cached"]
    )
    assert second["with_addon"]["cost_usd"] == pytest.approx(
        (second["with_addon"]["prompt"] - second["with_addon"]["cached"]) * 2e-6
    )
    assert (second["recorded_usage"]["cached"], second["recorded_with_addon"]) == (
        64,
        False,
    )


@pytest.mark.parametrize("drops", [True, False])
def test_sessions_share_their_opening_only_without_their_ids(tmp_path, drops):
    def session(name):
        ids = {"device_id": "d", "account_uuid": "a", "session_id": name}
        body = dialects.Messages.request(request([system("rule " * 2000), user(name)]))
        body["metadata"] = {"user_id": json.dumps(ids)}
        url = "https://api.deepseek.com/anthropic/v1/messages"
        return flow_of(body, dialects.Messages.reply(), url)

    path = save(tmp_path / "file", session("one"), session("two"))
    option = f"stable_tools_drop_session_id={json.dumps(drops)}"
    _, report = report_of(path, "--set", option)
    [second] = report["conversations"][1]["requests"]
    assert second["without_addon"]["cached"] == 0
    assert (second["with_addon"]["cached"] > 1900) is drops


def test_a_remaining_break_exits_1_and_options_can_be_tried(tmp_path):
    bodies = (
        request([user()], [tool("A")]),
        request([user(), said(), user()], [tool("A"), tool("B")]),
    )
    path = save(tmp_path / "file", *map(flow_of, bodies))
    done = run("replay", path)
    assert done.exit_code == 1
    assert "flow 2: BREAK REMAINS: tool B was added; remedy: --set" in done.stdout
    assert "--set stable_tools_always=true" in done.stdout
    assert run("replay", path, "--set", "stable_tools_always=true").exit_code == 0


def test_a_wrong_call_exits_1(tmp_path):
    status, report = report_of(
        save(
            tmp_path / "file",
            flow_of(LOADED, reply(("c", WRAPPER, '{"arguments":{}}'))),
        )
    )
    assert (status, report["wrong_calls"], report["breaks"]) == (1, 1, 0)


def test_responses_lite(tmp_path):
    bodies = lite.FIRST, lite.lite(lite.load("s", "select:A"), "A")
    path = save(
        tmp_path / "file",
        *(
            flow_of(body, dialects.Responses.reply(), "https://codex.invalid/responses")
            for body in bodies
        ),
    )
    assert "stable_tools_models" in run("replay", path).stderr
    status, report = report_of(path, "--set", "stable_tools_models=gpt-*")
    assert (status, report["conversations"][0]["without_addon"]["breaks"]) == (
        0,
        ["tool A was added"],
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"hello", "not a mitmproxy"),
        (b'{"a":1}', "not a mitmproxy"),
        (b"2:{}}", "not a mitmproxy"),
        (None, "No such file"),
    ],
)
def test_unreadable_files_are_named_and_others_still_reported(
    tmp_path, flows, content, message
):
    if content is not None:
        (tmp_path / "bad").write_bytes(content)
    done = run("replay", tmp_path / "bad", save(tmp_path / "good", *flows), "--details")
    assert done.exit_code == 2
    assert message in done.stderr
    assert "good, conversation 1" in done.stdout


def test_a_truncated_file_and_a_newer_format(tmp_path, flows):
    newer = flow_of(FIRST)
    newer.metadata[KEY] = {"version": 99}
    path = save(tmp_path / "file", newer, *flows)
    path.write_bytes(path.read_bytes()[:-100])
    status, report = report_of(path)
    assert (status, len(report["conversations"][0]["requests"])) == (2, 1)
    assert "newer version" in report["problems"][0]
    assert "truncated or damaged after 2 flows" in report["problems"][1]


def test_text_from_traffic_stays_text(tmp_path):
    name = "<script>[/bold]\x1b[2J\ud83d"
    path = save(
        tmp_path / "file",
        flow_of({**LONG_FIRST, "model": f"glm{name}"}),
        flow_of({**LONG_LOADED, "model": f"glm{name}", "tools": [*BASE, tool(name)]}),
    )
    done = run("replay", path, "--html", tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    assert "<script>[/bold]\\x1b[2J\\ud83d was added" in done.stdout
    assert "<script" not in page
    assert page.count("<rect") == 8
    assert report_of(path)[0] == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ("--price", "0,3/1"),
        ("--price", "nan/1"),
        ("--set", "color=red"),
        ("--set", "stable_tools_always=perhaps"),
    ],
)
def test_bad_arguments(arguments):
    assert run("replay", *arguments).exit_code == 2


@pytest.mark.parametrize(
    "dialect", [dialects.Messages, dialects.Responses], ids=lambda d: d.name
)
@pytest.mark.parametrize("model", ["deepseek-v4-pro", "deepseek-flash", "glm-5.3"])
def test_the_other_wires(tmp_path, dialect, model):
    url = f"https://gateway.invalid{dialect.path}"
    bodies = [dialect.request({**body, "model": model}, ["Cron"]) for body in LONG]
    status, report = report_of(
        save(tmp_path / "file", *(flow_of(b, dialect.reply(), url) for b in bodies))
    )
    [conversation] = report["conversations"]
    assert (status, conversation["counted_with"]) == (0, [tokens.DEEPSEEK])
    assert conversation["without_addon"]["breaks"] == ["tool Cron was added"]
    assert report["saved_tokens"] > 1700


def test_a_call_that_today_reads_otherwise_than_the_client_got_it_is_wrong(
    start, provider, tmp_path
):
    proxy = start("-w", tmp_path / "raw")
    post(proxy, LOADED)
    proxy.stop()
    [flow] = io.read_flows_from_paths([tmp_path / "raw"])
    flow.response.content = b"".join(reply(("call_1", "Cron", '{"title":"other"}')))
    done = run("replay", save(tmp_path / "file", flow))
    assert done.exit_code == 1
    assert "call_1: Cron is unwrapped to something other than" in done.stdout


def test_a_direct_call_that_wrapping_would_change_is_wrong(tmp_path):
    flows = (
        flow_of(FIRST),
        flow_of(LOADED, reply(("c", "Cron", '{"arguments":{"title":"x"}}'))),
    )
    assert (
        "c: Cron does not survive wrapping"
        in run("replay", save(tmp_path / "file", *flows)).stdout
    )


def test_a_request_that_the_renderer_refuses_is_named_and_spoils_no_other(tmp_path):
    later = {**LONG[1], "messages": [*LONG[1]["messages"], said(), user()]}
    refused = {**LONG[1], "tool_choice": "required"}
    path = save(tmp_path / "file", *map(flow_of, [LONG[0], refused, later]))
    [conversation] = report_of(path)[1]["conversations"]
    assert conversation["counted_with"] == [tokens.DEEPSEEK]
    assert [
        each["with_addon"]["cached"] > 2000 for each in conversation["requests"]
    ] == [False, True, True]
    [line] = [
        line for line in run("replay", path).stdout.splitlines() if "refuses" in line
    ]
    assert line.startswith("  flow 2: ")
    assert "tool_choice" in line


def test_the_page_starts_with_the_saving_and_labels_each_break(tmp_path, flows):
    _, report = report_of(save(tmp_path / "file", *flows), "--html", tmp_path / "page")
    page = (tmp_path / "page").read_text()
    assert re.search(rf"<h1>Saved \d+% .*: {report['saved_tokens']:,} of ", page)
    assert (
        page.count("<circle") == page.count("Break at flow 2: tool Cron was added") == 1
    )
