import lzma
import sqlite3
import time
from contextlib import closing

import pytest

from mitm_stable_tools.core.ledger import database, ledger, store
from mitm_stable_tools.explain import history
from tests.support.processes import ROOT
from tests.support.rewriting import Rewriting, assert_extends, assert_nothing_hidden
from tests.support.wire import BASE, FIRST, LOADED, names, request, said, tool, user


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / ledger.FILE_NAME


def once(path, body):
    rewrite = Rewriting(path)
    with closing(rewrite.ledger):
        return rewrite(body)


def execute(path, statement):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement).fetchall()


def test_a_restart_costs_nothing_and_the_file_is_private(path):
    assert_extends(once(path, FIRST), once(path, LOADED))
    assert path.stat().st_mode & 0o777 == 0o600
    assert b"Does Cron" in path.read_bytes()
    assert b"hello" not in path.read_bytes()


def test_old_entries_expire_with_their_texts(path, monkeypatch):
    monkeypatch.setattr(store, "_ENTRIES_ALWAYS_KEPT", 2)
    once(path, FIRST)
    later = time.time() + 31 * 86400
    monkeypatch.setattr(time, "time", lambda: later)
    for _ in range(2):
        once(path, request([user("other")], [tool("Other")]))
    assert "Cron" in names(once(path, LOADED))
    unused = """SELECT count(*) FROM texts WHERE digest NOT IN
        (SELECT catalog FROM entries UNION SELECT plan FROM entries)"""
    assert execute(path, unused) == [(0,)]
    assert execute(path, "SELECT min(time) FROM entries") == [(later,)]


def test_a_clock_that_is_a_year_ahead_loses_no_open_conversation(path, monkeypatch):
    before = once(path, FIRST)
    next_year = time.time() + 365 * 86400
    with monkeypatch.context() as wrong:
        wrong.setattr(time, "time", lambda: next_year)
        once(path, request([user("other")]))
    assert_extends(before, once(path, LOADED))


@pytest.mark.parametrize("version", [1, 2])
def test_an_older_ledger_opens_and_nothing_of_its_rows_stays(path, version, caplog):
    released = ROOT / "tests" / "released" / f"ledger-{version}.sqlite3.xz"
    path.parent.mkdir()
    path.write_bytes(lzma.decompress(released.read_bytes()))
    old_texts = [body[:60] for (body,) in execute(path, "SELECT body FROM texts")]
    assert all(text in path.read_bytes() for text in old_texts[:1])

    rewrite = Rewriting(path)
    rewrite.ledger.begin()
    stored = b"".join(each.read_bytes() for each in path.parent.iterdir())
    assert not [text for text in old_texts if text in stored]
    assert_nothing_hidden(LOADED, rewrite(LOADED))
    assert not caplog.records


def test_memory_serves_only_once_the_disk_has_failed(path):
    rewrite = Rewriting(path)
    before = rewrite(FIRST)
    assert rewrite.ledger._memory is None
    with closing(sqlite3.connect(path)) as other:
        other.execute("BEGIN EXCLUSIVE")
        loaded = rewrite(LOADED)
    assert_extends(before, loaded)
    messages = [*LOADED["messages"], said(), user()]
    assert_extends(loaded, rewrite({**LOADED, "messages": messages}))


def test_the_oldest_entries_go_when_it_is_full(path, monkeypatch):
    monkeypatch.setattr(ledger, "LEDGER_BYTES", 400_000)
    rewrite = Rewriting(path)
    for number in range(200):
        rewrite(request([user(str(number))], [*BASE, tool("Big", f"{number} " * 5000)]))
    before = rewrite(FIRST)
    rewrite.ledger.close()
    assert path.stat().st_size < 1_000_000  # of 4 MB
    assert_extends(before, once(path, LOADED))


def test_an_altered_text_is_never_used(path, caplog):
    once(path, FIRST)
    execute(
        path,
        "UPDATE texts SET body = "
        "CAST(replace(CAST(body AS TEXT), 'Does Bash', 'Does Harm') AS BLOB)",
    )
    assert_nothing_hidden(LOADED, once(path, LOADED))
    assert len(caplog.records) == len(list(path.parent.glob("*.damaged-*[0-9]"))) == 1


def test_deleting_it_while_in_use_starts_a_new_one(path):
    rewrite = Rewriting(path)
    rewrite(FIRST)
    path.unlink()
    before = rewrite(LOADED)
    rewrite.ledger.close()
    assert once(path, LOADED) == before


@pytest.mark.parametrize("kind", ["text", "database"])
def test_a_file_named_by_mistake_is_left_as_it_is(tmp_path, kind, caplog):
    path = tmp_path / "mine"
    path.write_text("notes " * 100) if kind == "text" else execute(
        path, "CREATE TABLE mine (a)"
    )
    content, rewrite = path.read_bytes(), Rewriting(path)
    assert_extends(rewrite(FIRST), rewrite(LOADED))
    assert path.read_bytes() == content
    assert len(caplog.records) == 1


def test_deleted_under_two_proxies_later_conversations_survive(path):
    proxies = [Rewriting(path), Rewriting(path)]
    for proxy in proxies:
        proxy(request([user("earlier")]))
    path.unlink()
    firsts = [proxy(FIRST, account=str(n)) for n, proxy in enumerate(proxies)]
    for proxy in proxies:
        proxy.ledger.close()
    for number, before in enumerate(firsts):
        assert_extends(before, Rewriting(path)(LOADED, account=str(number)))


def test_each_outage_gets_one_warning(path, caplog):
    rewrite = Rewriting(path)
    rewrite(FIRST)
    for outage in (1, 2):
        with closing(sqlite3.connect(path)) as other:
            other.execute("BEGIN EXCLUSIVE")
            rewrite(FIRST)
            rewrite(LOADED)
        rewrite(FIRST)
        assert len(caplog.records) == outage


def test_a_migration_that_another_process_has_just_done_is_no_fault(
    tmp_path, monkeypatch
):
    location = str(tmp_path / "history")
    migrate = database._migrate

    def come_second(*arguments):
        monkeypatch.undo()
        database.connect(location, history.FORMAT).close()
        migrate(*arguments)

    monkeypatch.setattr(database, "_migrate", come_second)
    with closing(database.connect(location, history.FORMAT)) as db:
        assert database.version_of(db, history.FORMAT) == history.FORMAT.version
