"""Real mitmweb, through the routes that its page uses."""

import io
import json
import re
from contextlib import contextmanager

import httpx
import pytest
from mitmproxy.io import FlowReader, FlowWriter

from tests.support import dialects
from tests.support.client import KEY, forwarded, post, stream
from tests.support.processes import BIN, ROOT, free_port, mitmdump, wait_for
from tests.support.provider import Answer
from tests.support.wire import (
    BASE,
    DONE,
    FIRST,
    LOADED,
    WRAPPER,
    calling,
    event,
    reply,
    request,
    result,
    said,
    system,
    tool,
    usage,
    user,
)


@contextmanager
def mitmweb(confdir, upstream, *arguments):
    port = free_port()
    options = ["web_open_browser=false", f"web_port={port}", "web_password=test"]
    arguments = [*arguments, *(f"--set={option}" for option in options)]
    with (
        mitmdump(confdir, upstream, *arguments, program=BIN / "mitmweb") as proxy,
        httpx.Client(
            base_url=f"http://127.0.0.1:{port}",
            headers={"authorization": "Bearer test", "x-xsrftoken": "00ff"},
            cookies={"_mitmproxy_xsrf": "00ff"},
            trust_env=False,
            timeout=30,
        ) as client,
    ):
        proxy.logged("Web server listening")
        client.proxy = proxy
        client.confdir = confdir
        yield client
    assert "Traceback" not in proxy.log


@pytest.fixture(scope="module")
def web(listening_provider, tmp_path_factory):
    confdir = tmp_path_factory.mktemp("confdir")
    size = "--set=stable_tools_web_megabytes=1"
    with mitmweb(confdir, listening_provider.url, size) as client:
        yield client


def listed(web):
    return web.get("/flows").json()


def latest(web):
    """Once it has its label, which may be just after the client has its reply."""
    wait_for(lambda: listed(web)[-1]["marked"] != "⌛")
    return listed(web)[-1]


def label(web):
    flow = latest(web)
    return flow["marked"], flow["comment"]


def view(web, side="request", flow=None):
    flow = flow or latest(web)
    return web.get(f"/flows/{flow['id']}/{side}/content/auto.json").json()["text"]


def replay(web, flow):
    """Waits for the end, before which mitmproxy can neither revert nor replay it."""
    web.post(f"/flows/{flow['id']}/replay").raise_for_status()
    count = "/commands/replay.client.count"
    wait_for(lambda: web.post(count, json={"arguments": []}).json()["value"] == 0)


def answer_with(provider, *calls, cached=9000):
    events = reply(*calls, counters=usage(9000, cached))
    provider.answer = lambda _: Answer(events)


@pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda each: each.name)
def test_the_view_shows_what_was_done(web, provider, dialect):
    call = (
        "c",
        WRAPPER,
        json.dumps({"name": "Cron", "arguments": {"title": "x" * 300}}),
    )
    provider.answer = lambda _: Answer(dialect.reply(call))
    for body in (FIRST, LOADED):
        post(web.proxy, dialect.request(body, ["Cron"]), dialect.path)
    shown = view(web, "request")
    for expected in (
        "Loaded        Cron",
        "900 of 1,000",
        "+ Tool loaded: Cron",
        f"from the provider  {WRAPPER}",
        "to the client      Cron",
    ):
        assert expected in shown
    assert max(map(len, shown.splitlines())) <= 72


def test_the_view_shows_a_restored_order_and_a_changed_setting(web, provider):
    web.put("/options", json={"stable_tools_keep_thinking": True}).raise_for_status()
    try:
        post(web.proxy, request([user()], [BASE[0], tool("Read")], "glm-5"), key="o")
        history = [user(), said(), user("more")]
        post(web.proxy, request(history, [tool("Read"), BASE[0]], "glm-5"), key="o")
    finally:
        web.put("/options", json={"stable_tools_keep_thinking": False})
    shown = view(web)
    assert "order of the tools\n  - Read, Bash\n  + Bash, Read" in shown
    assert re.search(r'settings\n  \+ thinking: .*"clear_thinking":false', shown)


def talk(day, turns):
    history = [user()]
    for turn in range(turns):
        history += [said(f"Answer {turn}"), user(f"Question {turn}")]
    return request([system(f"Today is {day}.\nBe brief."), *history])


CHANGED_DAY = """What broke the cache: the request before (-) and this one (+)
system prompt
  - Today is Monday.
  + Today is Tuesday.

"""


def test_a_break_is_shown_against_the_request_that_it_continues(web, provider):
    answer_with(provider)
    for turns in range(4):
        post(web.proxy, talk("Monday", turns), key="break")
    post(web.proxy, talk("Sunday", 1), key="another user's")
    provider.answer = lambda _: Answer([ERROR], 500)
    rewound = talk("Tuesday", 2)
    rewound["messages"][-1] = user("A different question")
    post(web.proxy, rewound, key="break")
    answer_with(provider, cached=0)
    post(web.proxy, rewound, key="break")

    assert CHANGED_DAY in view(web)
    assert label(web)[1].startswith("cache break: the system prompt changed")
    kept = [path.read_bytes() for path in web.confdir.rglob("*sqlite3*")]
    assert kept
    assert b"Tuesday" not in b"".join(kept) + web.proxy.log.encode()

    broken = latest(web)
    for flow in listed(web)[:-1]:
        web.delete(f"/flows/{flow['id']}").raise_for_status()
    assert "is not in the list" in view(web, flow=broken)


def test_a_saved_file_shows_its_breaks_copies_and_wrong_calls(web, provider, tmp_path):
    web.post("/clear").raise_for_status()
    post(web.proxy, LOADED, key="file")
    web.post(f"/flows/{latest(web)['id']}/duplicate").raise_for_status()
    answer_with(provider, cached=0)
    post(web.proxy, talk("Monday", 1), key="file 2")
    post(web.proxy, talk("Tuesday", 2), key="file 2")
    assert "Wrong call" not in view(web, flow=listed(web)[0])
    latest(web)
    flows = list(FlowReader(io.BytesIO(web.get("/flows/dump").content)).stream())
    flows[0].response.content = b"".join(reply(("call_1", "Cron", '{"title":"tea"}')))
    flows[2].comment = "my own note"
    with (tmp_path / "saved.mitm").open("wb") as file:
        for flow in flows:
            FlowWriter(file).add(flow)

    with mitmweb(tmp_path / "confdir", None, "-r", tmp_path / "saved.mitm") as opened:
        wait_for(lambda: len(listed(opened)) == 4)
        wrong, copy, noted, broken = listed(opened)
        assert CHANGED_DAY in view(opened, flow=broken)
        assert (copy["marked"], noted["comment"]) == ("📋", "my own note")
        shown = view(opened, flow=wrong)
        assert 'the client got     Cron {"title":"tea"}' in shown
        assert """today's code gives Cron {"nested":""" in shown


def test_an_old_recording_gets_todays_comments(web):
    web.post("/clear").raise_for_status()
    recording = ROOT / "tests" / "released" / "recording-1.mitm"
    web.post("/flows/dump", content=recording.read_bytes()).raise_for_status()
    pinned = [flow for flow in listed(web) if flow["marked"] == "📌"]
    assert pinned
    assert {flow["marked"] for flow in listed(web)} == {"✅", "📌", "🔴"}
    assert all(flow["comment"].startswith("loaded ") for flow in pinned)
    assert all("+ Tool loaded" in view(web, flow=flow) for flow in pinned)


ERROR = b'{"error": {"message": "Insufficient Balance"}}'
NO_RESOURCE = [event(finish="insufficient_system_resource"), DONE]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (Answer([ERROR], 402, "application/json", framing="length"), "Insufficient B"),
        (Answer([b"upstream is down"], 502, "text/plain"), "upstream is down"),
        (Answer([b"data: %b\n\n" % ERROR]), "Insufficient Balance"),
        (Answer([ERROR], 200, "application/json"), "Insufficient Balance"),
        (Answer([b"<h1>Log in\x1b</h1>"], 200, "text/html"), "<h1>Log in\\x1b</h1>"),
        (Answer(NO_RESOURCE), "insufficient_system_resource"),
    ],
)
def test_a_failure_is_shown_in_the_providers_words(web, provider, answer, words):
    provider.answer = lambda _: answer
    post(web.proxy, FIRST)
    assert f"The provider said\n  {words}" in view(web, "response")
    marker, comment = label(web)
    assert marker == "🔴"
    assert comment.startswith("failed: ")


def test_an_unreadable_call_is_shown_with_its_end(web, provider):
    answer_with(provider, ("c", WRAPPER, '{"title":"%s", END' % ("x" * 5000)))
    post(web.proxy, LOADED, key="unreadable")
    assert label(web)[1].startswith("unreadable call")
    assert view(web).replace("\n    ", " ").count('", END') == 2


def test_the_unusual_comes_first_and_every_load_has_a_pin(web, provider):
    answer_with(provider)
    labels = []
    after = {**LOADED, "messages": [*LOADED["messages"], said(), user("more")]}
    for body in (FIRST, LOADED, LOADED, after):
        post(web.proxy, body, key="loads")
        labels.append(label(web))
    cached = "100% cached of 9,000 tokens"
    assert labels == [
        ("✅", f"new conversation; {cached}"),
        ("📌", f"loaded Cron; {cached}; prefix intact"),
        ("📌", f"loaded tools, with nothing new to announce; {cached}; prefix intact"),
        ("✅", f"{cached}; prefix intact"),
    ]


def test_giving_way_is_said(web, provider):
    answer_with(provider)
    post(web.proxy, FIRST, key="gives way")
    answer_with(provider, ("c", WRAPPER, "[]"))
    body = LOADED
    for attempt in range(4):
        post(web.proxy, body, key="gives way")
        spoiled = [calling((f"c{attempt}", WRAPPER, "[]")), result(f"c{attempt}", "No")]
        body = {**body, "messages": [*body["messages"], *spoiled]}
    latest(web)
    [flow] = [flow for flow in listed(web) if "gave way" in flow["comment"]]
    assert flow["marked"] == "🔴"
    shown = view(web, flow=flow)
    assert "the wrapper failed twice" in " ".join(shown.split())
    assert f"tools\n  - {WRAPPER}\n  + Cron" in shown
    assert web.proxy.logged("the wrapper failed twice") == 1


def test_a_load_that_missed_has_both_markers(web, provider):
    answer_with(provider, cached=0)
    for body in (FIRST, LOADED):
        post(web.proxy, body, key="missed")
    marker, comment = label(web)
    assert marker == "📌🔴"
    assert comment.startswith("provider missed")
    assert "loaded Cron" in comment


def test_a_copy_and_a_replay_say_what_happened_this_time(web, provider):
    for body in (FIRST, LOADED):
        post(web.proxy, body, key="again")
    original = latest(web)
    web.post(f"/flows/{original['id']}/duplicate").raise_for_status()
    assert label(web) == ("📋", "a copy, never sent")
    assert view(web).startswith("This copy was never sent.")
    assert listed(web)[-2]["marked"] == original["marked"] == "📌"

    copy = latest(web)
    replay(web, copy)
    assert label(web) == ("🔁", "replayed; called Cron; 90% cached of 1,000 tokens")
    provider.answer = lambda _: Answer([ERROR], 402)
    replay(web, copy)
    assert label(web) == ("🔴", "failed: HTTP 402; replayed")

    web.put("/options", json={"stable_tools": False}).raise_for_status()
    try:
        replay(web, copy)
        assert label(web) == ("", "replayed untouched")
    finally:
        web.put("/options", json={"stable_tools": True})


@pytest.mark.parametrize(
    ("events", "mark"),
    [
        (reply(counters=usage(9000, 9000)), "✅"),
        (reply(counters=usage(9000, 0)), "🔴"),
        (reply(("c", WRAPPER, "[]"), counters=usage(9000, 9000)), "🔴"),
    ],
)
def test_a_tick_only_where_all_went_well(web, provider, events, mark):
    for each in (reply(counters=usage(9000, 0)), events):
        provider.answer = lambda _, each=each: Answer(each)
        post(web.proxy, FIRST, key="marks")
    assert latest(web)["marked"] == mark


def test_a_pending_flow_has_no_tick(web, provider):
    seen = []

    def slow():
        yield reply()[0]
        wait_for(lambda: seen)

    provider.answer = lambda _: Answer(slow())
    with stream(web.proxy, FIRST):
        seen.append(listed(web)[-1]["marked"])
    assert seen == ["⌛"]


def test_no_copy_of_a_flow_is_saved_with_its_key(web, provider, tmp_path):
    web.post("/clear").raise_for_status()
    post(web.proxy, FIRST)
    web.post(f"/flows/{latest(web)['id']}/duplicate").raise_for_status()
    dump = web.get("/flows/dump").content
    assert len(list(FlowReader(io.BytesIO(dump)).stream())) == 2
    assert KEY.encode() not in dump
    for command in ("save.har", "save.file"):
        web.post(
            f"/commands/{command}",
            json={"arguments": ["@all", str(tmp_path / command)]},
        )
        assert b"[redacted]" in (tmp_path / command).read_bytes()
        assert KEY.encode() not in (tmp_path / command).read_bytes()


def test_replay_revert_replay_sends_the_real_key(web, provider):
    key = f"{KEY}-own"  # the errors of other tests make us stay out under theirs
    sent = forwarded(web.proxy, provider, LOADED, key=key)
    flow = latest(web)
    line = "unwrapped 1, cached 900 of 1000 tokens; replayed"
    before = web.proxy.log.count(line)
    for count in (1, 2):
        replay(web, flow)
        assert web.proxy.logged(line, before + count) == before + count
        assert json.loads(provider.last_body) == sent
        assert provider.last_headers["authorization"] == f"Bearer {key}"
        web.post(f"/flows/{flow['id']}/revert").raise_for_status()


def test_the_users_edit_is_not_listed_as_ours(web, provider):
    sent = forwarded(web.proxy, provider, LOADED, key="edited")
    flow = latest(web)
    sent["messages"][1]["content"] = "My own words."
    edit = {"request": {"content": json.dumps(sent)}}
    web.put(f"/flows/{flow['id']}", json=edit).raise_for_status()
    replay(web, flow)
    assert b"My own words." in provider.last_body
    ours, _, theirs = view(web).partition("Your edit")
    assert "+ Tool loaded: Cron" in ours
    assert "My own words." not in ours
    assert "+ My own words." in theirs


def test_old_flows_are_forgotten(web, provider):
    for number in range(12):
        post(web.proxy, request([user(f"{number} " * 50_000)]))
    assert 1 <= len(web.get("/flows").json()) <= 4
