"""`status` and `why`, after traffic through plain mitmdump."""

import json
import lzma
import signal
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import datetime

import pytest

from mitm_stable_tools.cli.times import parse_moment
from mitm_stable_tools.core import providers
from mitm_stable_tools.explain import history
from mitm_stable_tools.explain.verdict import Cause, Remedy, Verdict
from tests.support.client import KEY, forwarded, post
from tests.support.commands import run
from tests.support.processes import ROOT, wait_for
from tests.support.provider import Answer
from tests.support.wire import (
    BASE,
    DONE,
    FIRST,
    LOADED,
    WRAPPER,
    event,
    names,
    reply,
    request,
    said,
    search,
    system,
    tool,
    usage,
    user,
    wrap,
)

ROW = history.Row(
    0, "abc123", "glm-5.3", 1000, 0, 0, 0, 0, 0, "model", Verdict(cause=Cause.MODEL)
)


@pytest.fixture
def confdir(tmp_path):
    return tmp_path / "confdir"


def json_of(confdir, *arguments):
    return json.loads(run(*arguments, "--json", "--confdir", confdir).stdout)


def write(confdir, *rows):
    with closing(history.History(confdir / history.FILE_NAME)) as file:
        for row in rows:
            file.add(row)


def test_a_session_is_counted_and_explained_after_the_proxy_is_killed(
    start, provider, confdir
):
    proxy = start()
    opening = [system("Private prompt."), user("private " * 3000)]
    loaded = [*opening, *search("s", "select:Cron")]
    edited = [system("Private again."), *loaded[1:], said(), user()]
    twice = ("c", WRAPPER, wrap("Cron", {"arguments": {"title": "private"}}))
    tools = [*BASE, tool("Cron")]
    for body, cached in (
        (request(opening), 0),
        (request(loaded, tools), 6000),
        (request(edited, tools), 0),
    ):
        provider.answer = lambda _, cached=cached: Answer(
            reply(twice, counters=usage(6000, cached))
        )
        post(proxy, body, headers={"x-claude-code-session-id": "7f3a-session"})
    wait_for(lambda: json_of(confdir, "status")["requests"] == 3)
    proxy.stop(signal.SIGKILL)

    status = json_of(confdir, "status", "--price", "1/2/3")
    [day] = status["days"]
    assert (day["day"], day["model"]) == (time.strftime("%Y-%m-%d"), "deepseek-flash")
    assert (status["requests"], status["misses_prevented"], status["misses"]) == (
        3,
        1,
        {"system_prompt": 1},
    )
    assert (
        status["calls_unwrapped"],
        status["calls_repaired"],
        status["hit_rate"],
    ) == (3, 2, 1 / 3)
    assert status["saved_tokens"] == pytest.approx(5500, rel=0.1)
    assert status["saved_usd"] == pytest.approx(status["saved_tokens"] / 1e6)
    assert status["output_tokens"] == 3
    assert status["spent_usd"] == pytest.approx((6000 + 2 * 12_000 + 3 * 3) / 1e6)
    assert status["missed_usd"] == pytest.approx(6000 / 1e6)
    text = run("status", "--confdir", confdir).stdout
    for expected in (
        "33.3%",
        "An estimate",
        "system prompt changed (1)",
        "The last request came at",
    ):
        assert expected in text

    [miss] = json_of(confdir, "why")["misses"]
    assert (miss["cause"], miss["place"], miss["tokens"]) == (
        "system_prompt",
        "the system prompt",
        6000,
    )
    assert f"[{miss['conversation']}]" in proxy.log
    assert miss["session"] == "7f3a-session"
    assert "session 7f3a-session" in run("why", "--confdir", confdir).stdout
    assert (
        "remedy  --set stable_tools_pin_system=true"
        in run("why", "--confdir", confdir).stdout
    )
    for file in confdir.glob(f"{history.FILE_NAME}*"):
        assert file.stat().st_mode & 0o777 == 0o600
        assert b"rivate" not in file.read_bytes()
        assert KEY.encode() not in file.read_bytes()


def test_several_proxies_lose_no_request(start, provider, confdir):
    proxies = [start(), start()]
    with ThreadPoolExecutor(4) as pool:
        list(
            pool.map(lambda n: post(proxies[n % 2], request([user(str(n))])), range(40))
        )
    for proxy in proxies:
        proxy.stop()
    assert json_of(confdir, "status")["requests"] == 40


def test_a_locked_history_touches_no_request_and_catches_up(start, provider, confdir):
    write(confdir, ROW)
    proxy = start()
    with closing(sqlite3.connect(confdir / history.FILE_NAME)) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert WRAPPER in names(forwarded(proxy, provider, FIRST))
        assert proxy.logged("cannot use the history") == 1
    post(proxy, LOADED)
    wait_for(lambda: json_of(confdir, "status")["requests"] == 3)


@pytest.mark.parametrize("command", ["status", "why"])
def test_turned_off_there_is_none_and_both_say_how_to_start(
    start, provider, confdir, command
):
    proxy = start("--set", "stable_tools_history=false")
    post(proxy, FIRST)
    proxy.stop()
    done = run(command, "--confdir", confdir)
    assert (done.exit_code, json_of(confdir, command)["requests"]) == (0, 0)
    assert "stable-tools run -- claude" in done.stdout
    assert not list(confdir.glob("*history*"))


def test_it_keeps_the_rows_that_came_last(confdir, monkeypatch):
    monkeypatch.setattr(history, "HISTORY_REQUESTS", 3)
    write(confdir, *(ROW._replace(time=100 - n) for n in range(9)))
    rows = history.read(confdir / history.FILE_NAME)
    assert [row.time for row in rows] == [94, 93, 92]


@pytest.mark.parametrize("years", [1, -30])
def test_a_wrong_clock_loses_and_hides_no_row(confdir, monkeypatch, years):
    now = time.time()
    wrong = now + years * 365 * 86400
    write(confdir, ROW._replace(time=now, conversation="before"))
    with monkeypatch.context() as clock:
        clock.setattr(time, "time", lambda: wrong)
        write(confdir, ROW._replace(time=wrong, conversation="during"))
        assert json_of(confdir, "status")["requests"] == 2
    write(confdir, ROW._replace(time=now, conversation="after"))
    misses = json_of(confdir, "why")["misses"]
    assert [miss["conversation"] for miss in misses] == ["before", "during", "after"]
    last = json_of(confdir, "status")["last_request"]
    assert datetime.fromisoformat(last).timestamp() == int(now)


def test_a_history_of_format_1_opens_whole_and_goes_on(confdir):
    """The figures are those that release 0.1.0 showed for this file."""
    released = ROOT / "tests" / "released" / "history-1.sqlite3.xz"
    confdir.mkdir()
    path = confdir / history.FILE_NAME
    path.write_bytes(original := lzma.decompress(released.read_bytes()))
    expected = {
        "requests": 4,
        "failed": 1,
        "prompt_tokens": 18000,
        "cached_tokens": 6000,
        "misses_prevented": 1,
        "misses": {"system_prompt": 1},
        "calls_unwrapped": 3,
        "calls_repaired": 2,
        "saved_tokens": 5621,
    }
    assert json_of(confdir, "status").items() >= expected.items()
    assert "missing for 3 requests" in run("status", "--confdir", confdir).stdout
    [miss] = json_of(confdir, "why")["misses"]
    assert (miss["conversation"], miss["tokens"]) == ("5553c6", 6000)
    assert "stable_tools_pin_system" in miss["remedy"]
    assert path.read_bytes() == original

    before = history.read(path)
    added = ROW._replace(session="s", output=5, gave_way="a call was unreadable")
    write(confdir, added)
    assert history.read(path) == [*before, added]


def test_a_history_of_format_2_opens_whole_and_goes_on(confdir):
    released = ROOT / "tests" / "released" / "history-2.sqlite3.xz"
    confdir.mkdir()
    path = confdir / history.FILE_NAME
    path.write_bytes(lzma.decompress(released.read_bytes()))
    expected = {
        "key": None,
        "session": "s1",
        "requests": 5,
        "failed": 1,
        "prompt_tokens": 4300,
        "cached_tokens": 900,
        "misses": {"system_prompt": 1, "provider": 1},
    }
    [group] = json_of(confdir, "status", "--by", "key", "--by", "session")["groups"]
    assert group.items() >= expected.items()
    assert [miss["tokens"] for miss in json_of(confdir, "why")["misses"]] == [
        1000,
        1100,
    ]

    before = history.read(path)
    write(confdir, added := ROW._replace(key_end="w3xj", corrected=True))
    assert history.read(path) == [*before, added]
    assert history.sessions(path) == {"s1"}
    assert "corrected the counters of 1 r" in run("status", "--confdir", confdir).stdout


@pytest.mark.parametrize(
    ("by", "expected"),
    [
        ("key", {"...w3xj": 2, None: 1, "...k7qz": 1}),
        ("session", {"t": 2, "s": 2}),
        ("model", {"deepseek-flash": 1, "glm-5.3": 3}),
    ],
)
def test_status_by_puts_whoever_missed_most_first(confdir, by, expected):
    hit = ROW._replace(cause="intact", miss=None, session="s")
    miss = Verdict(cause=Cause.MODEL, tokens=900)
    missed = ROW._replace(key_end="w3xj", session="t", miss=miss)
    write(confdir, hit._replace(key_end="k7qz", model="deepseek-flash"), hit)
    write(confdir, missed, missed)
    groups = json_of(confdir, "status", "--by", by)["groups"]
    assert [(each[by], each["requests"]) for each in groups] == list(expected.items())
    table = run("status", "--by", by, "--confdir", confdir).stdout.splitlines()[3:]
    names = [line.split()[0] for line in table[: len(expected)]]
    assert names == [name or "(unknown)" for name in expected]
    assert "key ...w3xj" in run("why", "--confdir", confdir).stdout


def test_each_request_is_priced_at_its_own_time(confdir):
    lost = Verdict(cause=Cause.MODEL, tokens=10**6)
    row = ROW._replace(model="deepseek-flash", prompt=10**6, output=10**6)
    for when in ("2026-10-05T03:59Z", "2026-10-05T04:00Z"):
        moment = datetime.fromisoformat(when).timestamp()
        write(confdir, row._replace(time=moment, saved=2 * 10**6, miss=lost))
    status = json_of(confdir, "status")
    money = [status[key] for key in ("spent_usd", "missed_usd", "saved_usd")]
    assert money == pytest.approx([1.5 * 1.5, 1.5 * 0.294, 3 * 0.294])
    costs = [miss["cost_usd"] for miss in json_of(confdir, "why")["misses"]]
    assert costs == pytest.approx([0.294, 0.147])


def test_a_new_providers_row_is_enough_for_its_prices(confdir, monkeypatch):
    write(confdir, ROW._replace(model="acme-1", cached=600, output=10, saved=100))
    assert json_of(confdir, "status")["spent_usd"] is None
    acme = providers.Provider(
        name="acme",
        hosts=("api.acme.test",),
        prices=(providers.Price("acme-*", 1000, 3000, 5000),),
    )
    monkeypatch.setattr(providers, "PROVIDERS", [*providers.PROVIDERS, acme])
    status = json_of(confdir, "status")
    assert [status["spent_usd"], status["saved_usd"]] == pytest.approx([1.85, 0.2])


def test_glms_money_is_explained_for_a_coding_plan(confdir):
    write(confdir, ROW._replace(model="deepseek-flash"))
    assert "Coding Plan" not in run("status", "--confdir", confdir).stdout
    write(confdir, ROW)
    assert "Coding Plan" in run("status", "--confdir", confdir).stdout


def test_a_failed_request_counts_as_failed_and_costs_nothing(start, provider, confdir):
    proxy = start()
    gave_up = event(finish="insufficient_system_resource", usage=usage(6000, 0))
    for answer in (
        Answer([b"{}"], 500, "application/json"),
        Answer([b'{"error": {"message": "Busy"}}'], 200, "application/json"),
        Answer([gave_up, DONE]),
    ):
        provider.answer = lambda _, answer=answer: answer
        post(proxy, FIRST)
    wait_for(lambda: json_of(confdir, "status")["requests"] == 3)
    status = json_of(confdir, "status")
    assert (status["failed"], status["spent_usd"], status["misses"]) == (3, 0, {})
    assert "3 requests failed" in run("status", "--confdir", confdir).stdout
    assert "3 of those requests failed" in run("why", "--confdir", confdir).stdout


@pytest.mark.parametrize(
    ("remedy", "lines"), [(Remedy.NONE, 0), (Remedy.HOLD_TOOLS, 1)]
)
def test_why_prints_a_remedy_only_where_there_is_one(confdir, remedy, lines):
    write(confdir, ROW._replace(miss=Verdict(cause=Cause.TOOL_ADDED, remedy=remedy)))
    assert run("why", "--confdir", confdir).stdout.count("remedy") == lines


def test_why_says_once_that_the_proxy_gave_way(confdir):
    row = ROW._replace(miss=None, gave_way="a call lacked a required parameter")
    write(confdir, row, row, row._replace(conversation="other"))
    text = run("why", "--confdir", confdir).stdout
    for words in ("gave way", "on glm-5.3", row.gave_way, "costs a miss", "1 other"):
        assert text.count(words) == 1
    events = json_of(confdir, "why")["gave_way"]
    assert [each["failure"] for each in events] == [row.gave_way] * 2


def test_why_tells_of_a_wrapper_that_failed_at_the_proxy(start, provider, confdir):
    proxy = start()
    post(proxy, FIRST)
    provider.answer = lambda _: Answer(reply(("c", WRAPPER, '{"arguments": {}}')))
    messages = LOADED["messages"]
    for _ in range(4):
        post(proxy, request(messages, LOADED["tools"]))
        messages = [*messages, said(), user()]
    proxy.stop()
    [told] = json_of(confdir, "why")["gave_way"]
    assert told["model"] == "deepseek-flash"
    assert "could not be read" in told["failure"]
    assert run("why", "--confdir", confdir).stdout.count(told["failure"]) == 1


def test_since_and_around(confdir):
    write(
        confdir,
        *(
            ROW._replace(time=time.time() - h * 3600, conversation=str(h))
            for h in (50, 5, 0)
        ),
    )

    def conversations(*arguments):
        return [
            miss["conversation"]
            for miss in json_of(confdir, "why", *arguments)["misses"]
        ]

    assert json_of(confdir, "status", "--since", "1d")["requests"] == 2
    assert conversations() == ["50", "5", "0"]
    assert conversations("-n", 1) == ["0"]
    assert conversations("4.5", "hours", "ago") == ["5"]


@pytest.mark.parametrize("content", [b"not a database" * 99, None])
def test_a_history_that_cannot_be_read_gets_one_line(confdir, content):
    write(confdir, ROW)
    with closing(sqlite3.connect(confdir / history.FILE_NAME)) as db:
        db.execute("PRAGMA user_version = 99")
    if content:
        (confdir / history.FILE_NAME).write_bytes(content)
    done = run("status", "--confdir", confdir)
    assert (done.exit_code, len(done.stderr.splitlines())) == (2, 1)


def test_names_from_traffic_stay_text(confdir):
    name = "[bold]\x1b[2J\ud83d"
    miss = Verdict(cause=Cause.TOOL_ADDED, names=[name])
    write(confdir, ROW._replace(time=time.time(), model=name, miss=miss))
    for command in ("status", "why"):
        assert "[bold]\\x1b[2J\\ud83d" in run(command, "--confdir", confdir).stdout


@pytest.mark.parametrize(
    ("text", "start", "hours"),
    [
        ("90m", "2026-05-03 10:30", 0),
        (" 2 Days ago", "2026-05-01 12:00", 0),
        ("today", "2026-05-03 00:00", 24),
        ("Yesterday 11:10pm", "2026-05-02 23:10", 0),
        ("9:05", "2026-05-03 09:05", 0),
        ("23:10", "2026-05-02 23:10", 0),
        ("2026-05-01", "2026-05-01 00:00", 24),
        ("2026-05-01 23:10:05", "2026-05-01 23:10:05", 0),
        ("2026-05-01T23:10Z", "2026-05-01 23:10+00:00", 0),
    ],
)
def test_times_as_people_type_them(text, start, hours):
    expected = datetime.fromisoformat(start).timestamp()
    assert parse_moment(text, datetime(2026, 5, 3, 12)) == (
        expected,
        expected + hours * 3600,
    )


@pytest.mark.parametrize("text", ["3/5/2026", "25:00", "soon", "9" * 30 + "d", "5"])
def test_a_time_that_could_mean_several_things_is_refused(text):
    assert "is not a time such as" in run("status", "--since", text).stderr


@pytest.mark.parametrize("command", ["status", "audit"])
def test_a_capital_m_is_refused_as_minutes_or_months(command):
    done = run(command, "--since", "1M")
    assert done.exit_code == 2 and "minutes or months" in done.stderr
