"""One thread owns the session, and no other traffic waits for it."""

import asyncio
import json
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mitm_stable_tools.core.ledger.ledger import Ledger
from mitm_stable_tools.core.providers import Route
from mitm_stable_tools.core.session import Session
from mitm_stable_tools.core.settings import Settings
from mitm_stable_tools.proxy.owner import Owner
from tests.support.client import forwarded, post
from tests.support.processes import ROOT, wait_for
from tests.support.provider import Answer
from tests.support.wire import (
    FIRST,
    LOADED,
    WRAPPER,
    calling,
    names,
    reply,
    request,
    result,
    user,
)


def test_all_work_on_the_ledger_is_done_by_one_thread(tmp_path, monkeypatch):
    threads = set()

    def noting(method):
        def noted(*arguments):
            threads.add(threading.current_thread())
            return method(*arguments)

        return noted

    for name in ("keep_in", "begin", "add", "replace", "remove_latest", "close"):
        monkeypatch.setattr(Ledger, name, noting(getattr(Ledger, name)))

    async def converse(owner):
        route = Route("gateway", "/chat/completions", "key")
        for status in (200, 400):
            owner.use_files(tmp_path / str(status), None)
            exchange = await owner.begin(route, json.dumps(FIRST).encode(), Settings())
            exchange.answered(status)
            exchange.end()
        owner.close()

    asyncio.run(converse(Owner()))
    assert len(threads) == 1
    assert threading.current_thread() not in threads


def test_sqlite_refuses_any_other_thread(tmp_path):
    ledger = Ledger(tmp_path / "ledger")
    ledger.begin()
    with ThreadPoolExecutor() as other, pytest.raises(sqlite3.ProgrammingError):
        other.submit(Session(ledger).close).result()
    ledger.close()


def test_other_traffic_goes_on_while_the_session_is_busy(start, provider, tmp_path):
    proxy = start("-s", ROOT / "tests" / "proxy" / "stalling_script.py")
    gate = tmp_path / "gate"
    with ThreadPoolExecutor() as pool:
        stalled = pool.submit(post, proxy, {**FIRST, "wait_for": str(gate)})
        wait_for(gate.with_suffix(".reached").exists)
        assert post(proxy, {}, path="/v1/embeddings").status_code == 200
        assert post(proxy, request([user()], model="other")).status_code == 200
        assert not stalled.done()
        gate.touch()
        assert stalled.result().status_code == 200


def test_work_that_was_put_off_comes_before_the_next_request(start, provider):
    proxy = start("-s", ROOT / "tests" / "proxy" / "dawdling_script.py")
    post(proxy, FIRST)
    provider.answer = lambda _: Answer(reply(("c", WRAPPER, "[]")))
    body = LOADED
    has_wrapper = []
    for attempt in ("c1", "c2", "c3"):
        has_wrapper.append(WRAPPER in names(forwarded(proxy, provider, body)))
        spoiled = [calling((attempt, WRAPPER, "[]")), result(attempt, "No")]
        body = {**body, "messages": [*body["messages"], *spoiled]}
    assert has_wrapper == [True, True, False]
    proxy.stop()
    assert proxy.log.count("deepseek-flash: ") == 4


def test_an_unselected_model_is_named_once_with_the_option(start, provider):
    proxy = start()
    for _ in range(2):
        post(proxy, request([user()], model="kimi k3[1m]"))
    proxy.stop()
    [line] = [line for line in proxy.log.splitlines() if "not selected" in line]
    option = line.partition("--set ")[2].strip("'")
    body = request([user()], model="kimi k3[1m]")
    assert forwarded(start("--set", option), provider, body) != body


@pytest.mark.parametrize(
    ("headers", "query"),
    [
        ({"authorization": "AWS4-HMAC-SHA256 Credential=x, Signature=00"}, ""),
        ({"content-digest": "sha-256=:AAAA:"}, ""),
        ({"digest": "SHA-256=AAAA"}, ""),
        ({"content-md5": "AAAA"}, ""),
        ({"x-amz-content-sha256": "00"}, ""),
        ({}, "?X-Amz-Signature=00"),
    ],
)
def test_a_signed_request_keeps_its_bytes(proxy, provider, headers, query):
    body = json.dumps(FIRST).encode()
    post(proxy, body, path=f"/v1/chat/completions{query}", headers=headers)
    assert provider.last_body == body
