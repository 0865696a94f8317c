"""What is reused from earlier requests never changes a result."""

import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mitm_stable_tools.core.limits import Unsupported
from mitm_stable_tools.core.request import cursor, reader
from mitm_stable_tools.explain.observed import Session
from tests.support import dialects
from tests.support.rewriting import Rewriting, path_of
from tests.support.wire import (
    BASE,
    FIRST,
    calling,
    request,
    result,
    said,
    search,
    system,
    tool,
    user,
)

TEXTS = st.text('ab"\\{}[],: \n你🌍', max_size=20) | st.sampled_from(
    ["\ud83d", "字" * 3000]
)
STYLES = st.fixed_dictionaries(
    {
        "separators": st.sampled_from([(",", ":"), (", ", ": ")]),
        "indent": st.sampled_from([None, None, 1]),
        "ensure_ascii": st.booleans(),
    }
)
ACTIONS = st.sampled_from(
    ["talk", "load", "call", "edit", "drop", "rewind", "restyle", "flip"]
)


def marked(body, at):
    """With a cache_control mark on one entry's last part."""
    body = copy.deepcopy(body)
    history = body.get("messages") or body["input"]
    entry = history[at % len(history)]
    if isinstance(entry.get("content"), str):
        entry["content"] = [{"type": "text", "text": entry["content"]}]
    if entry.get("content"):
        entry["content"][-1]["cache_control"] = {"type": "ephemeral"}
    return body


@pytest.mark.parametrize("dialect", dialects.ALL, ids=lambda each: each.name)
@given(
    st.data(),
    STYLES,
    st.lists(st.tuples(ACTIONS, TEXTS, st.integers(0, 30)), max_size=10),
)
def test_splicing_equals_reading_afresh(dialect, data, style, steps):
    fast = Rewriting()
    slow = Rewriting()
    history = [user()]
    loaded = {}
    tools_first = False
    for number, (action, text, at) in enumerate(steps):
        at %= len(history)
        if action == "load":
            loaded[f"T{at}"] = tool(f"T{at}")
            history += search(f"c{number}", f"select:T{at}")
        elif action == "call":
            history += [
                calling((f"c{number}", f"T{at}", {"title": text})),
                result(f"c{number}", text + "."),
            ]
        elif action == "edit":
            history[at] = {**history[at], "content": text + "."}
        elif action == "drop":
            del history[at + 1 : at + 3]
        elif action == "rewind":
            del history[at + 1 :]
        elif action == "restyle":
            style = data.draw(STYLES)
        elif action == "flip":
            tools_first = not tools_first
        else:
            history += [said(), user(text + ".")]
        body = dialect.request(
            request([system(), *history], [*BASE, *loaded.values()]), loaded
        )
        body = marked(body, at)
        if tools_first:
            body = dict(reversed(body.items()))
        sent = json.dumps(body, **style).encode(errors="backslashreplace")

        slow.session = Session(slow.ledger)
        spliced, afresh = (
            each.outcome(sent, path=path_of(body)) for each in (fast, slow)
        )
        assert spliced.body == afresh.body
        assert spliced.forwarded.marks == afresh.forwarded.marks
        raws = [json.loads(item.raw) for item in spliced.sent.items]
        assert raws == (body.get("messages") or body["input"])


def test_a_number_is_not_mistaken_for_a_known_one_that_begins_it():
    rewrite = Rewriting()
    for limit in (1, 10, 10.5):
        assert rewrite({**FIRST, "max_tokens": limit})["max_tokens"] == limit


def parses(monkeypatch):
    """The size of each value that is parsed from now on."""
    sizes = []
    monkeypatch.setattr(cursor, "_check_depth", lambda raw, _: sizes.append(len(raw)))
    return sizes


def long_history(opening, turns=50):
    return [user(opening), *[said(), user("word " * 200)] * turns]


def test_only_the_tail_is_parsed_even_with_conversations_interleaved(monkeypatch):
    rewrite = Rewriting()
    for opening in "ab":
        rewrite(request(long_history(opening)))
    sizes = parses(monkeypatch)
    for opening in "ab":
        rewrite(request(long_history(opening, 51)))
    assert 1000 < sum(sizes) < 3000


def test_what_is_kept_is_bounded(monkeypatch):
    monkeypatch.setattr(reader, "KNOWN_BYTES", 450_000)
    rewrite = Rewriting()
    for scope in "abc":
        rewrite(request(long_history("x")), scope)
    sizes = parses(monkeypatch)
    rewrite(request(long_history("x")), "c")
    assert sum(sizes) < 100
    rewrite(request(long_history("x")), "a")
    assert sum(sizes) > 50_000


@pytest.mark.parametrize(
    "spoil",
    [
        lambda body: body[:-1],
        lambda body: body + b"x",
        lambda body: body.replace(b'"hello"}]', b'"hello"},]'),
        lambda body: body.replace(b'"hello"}]', b'"hello"}{}]'),
        lambda body: body.replace(b'"stream": true', b'"stream": truer'),
        lambda body: body.replace(b'"stream": true', b'"stream": true,'),
        lambda body: body.replace(b'"stream": true', b'"model": "glm"'),
    ],
)
def test_known_bytes_do_not_excuse_bad_json(spoil):
    rewrite = Rewriting()
    rewrite(FIRST)
    with pytest.raises(Unsupported):
        rewrite.outcome(spoil(json.dumps(FIRST).encode()), path="/chat/completions")


@pytest.mark.parametrize("number", ["1.5e+300", "12345.678", "-1e-7"])
def test_a_number_that_the_window_cuts_is_read_whole(number, monkeypatch):
    for window in range(1, len(number) + 1):
        monkeypatch.setattr(cursor, "_FIRST_WINDOW", window)
        found = cursor.Cursor(f"{number}, and more".encode()).value()
        assert found == (number.encode(), float(number))
