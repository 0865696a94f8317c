"""The promises about replies, on each wire that has a wrapper."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mitm_stable_tools.core.jsontext import parse_object
from mitm_stable_tools.core.reply import call, readers
from mitm_stable_tools.core.reply.reply import Reply
from mitm_stable_tools.core.reply.report import Usage
from mitm_stable_tools.core.wires import WIRES
from tests.support import dialects
from tests.support.dialects import Messages, Responses, frame
from tests.support.rewriting import streamed_reply, unwrapped, unwrapping
from tests.support.wire import ARGUMENTS, WRAPPER, chunks_in, wrap

each_wire = pytest.mark.parametrize("dialect", dialects.WRAPPING, ids=lambda d: d.name)
CALL = ("c", WRAPPER, wrap("Cron", ARGUMENTS))
calls = st.lists(
    st.tuples(
        st.sampled_from(["direct", "wrapped", "name last"]),
        st.dictionaries(
            st.text(max_size=4), st.text('"\\{}你🌍\n', max_size=9), max_size=2
        ),
    ),
    max_size=3,
)


def cut(data, body):
    points = sorted(data.draw(st.lists(st.integers(0, len(body)), max_size=12)))
    return [body[start:end] for start, end in pairwise([0, *points, len(body)])]


def spelled(number, form, arguments):
    if form == "direct":
        return f"c{number}", f"T{number}", json.dumps(arguments)
    members = [("name", f"T{number}"), ("arguments", arguments)]
    return (
        f"c{number}",
        WRAPPER,
        json.dumps(dict(members[:: 1 if form == "wrapped" else -1])),
    )


@each_wire
@given(st.data(), calls, st.integers(1, 40), st.sampled_from([b"\n", b"\r\n"]))
def test_any_calls_under_any_chunking(dialect, data, wanted, size, line_end):
    sent = [spelled(number, *each) for number, each in enumerate(wanted)]
    body = b"".join(dialect.reply(*sent, size=size)).replace(b"\n", line_end)
    out = unwrapped(cut(data, body), wire=dialect.name)
    got = [
        (call_id, name, json.loads(text)) for call_id, name, text in dialect.calls(out)
    ]
    assert got == [(f"c{n}", f"T{n}", given) for n, (_, given) in enumerate(wanted)]
    if WRAPPER.encode() not in body:
        assert out == body


@each_wire
def test_a_stream_that_dies_anywhere_gives_the_whole_call_or_none(dialect):
    events = dialect.reply(CALL, size=9)
    complete = 0
    for length in range(len(events)):
        sent = "".join(text for *_, text in dialect.calls(b"".join(events[:length])))
        for _, name, text in dialect.calls(
            unwrapped(events[:length], wire=dialect.name)
        ):
            if name != WRAPPER and parse_object(text) is not None:
                assert (sent, json.loads(text)) == (CALL[2], ARGUMENTS)
                complete += 1
    assert complete


@each_wire
def test_arguments_flow_while_the_provider_is_sending(dialect):
    reply = streamed_reply(wire=dialect.name)
    out = b"".join(map(reply.feed, dialect.reply(CALL)[:-8]))
    [(_, name, text)] = dialect.calls(out)
    assert name == "Cron"
    assert text.startswith('{"title": "caf')


@each_wire
def test_counters_and_errors_are_read(dialect):
    reply = Reply(WIRES[dialect.name].replies, None)
    reply.read(b"".join(dialect.reply(CALL, prompt=70, cached=64)))
    usage, _ = reply.counters()
    assert (usage.prompt, usage.cached, reply.failure()) == (70, 64, "")
    failing = Reply(reply.format, unwrapping())
    error = reply.format.error_event("overloaded")
    assert b"overloaded" in failing.read(b"".join([*dialect.reply(CALL)[:-6], error]))
    assert "overloaded" in failing.provider_words()
    assert [(call.cut_short, call.unreadable) for call in failing.calls()] == [
        (True, False)
    ]


def test_a_null_counter_hides_no_other():
    counters = {
        "prompt_tokens": 9,
        "prompt_cache_hit_tokens": None,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    reply = Reply(WIRES["chat"].replies, None)
    reply.read(json.dumps({"usage": counters, "provider": "Novita"}).encode())
    assert reply.counters() == (Usage(prompt=9, cached=4), "Novita")


def test_thinking_pings_and_errors_keep_their_bytes():
    ping = b'event: ping\ndata: {"type":  "ping"}\n\n'
    error = frame({"type": "error", "error": {"type": "overloaded_error"}})
    events = Messages.reply(CALL)
    thinking = b"".join(events[2:6]).replace(b'"index": 0', b'"index": 1')
    call = b"".join(events[6:-2]).replace(b'"index": 1', b'"index": 0')
    out = unwrapped([events[0], call, ping, thinking, error], wire="messages")
    assert out.startswith(events[0])
    assert out.endswith(ping + thinking + error)
    assert json.loads(Messages.calls(out)[0][2]) == ARGUMENTS


def test_responses_echo_the_clients_own_tools():
    ours = {"tools": [{"name": WRAPPER}], "instructions": "Ours."}
    theirs = {"tools": [{"name": "Cron"}], "instructions": "Theirs."}
    out = unwrapped(Responses.reply(CALL, echo=ours), wire="responses", echo=theirs)
    echoes = [event["response"] for event in chunks_in(out) if "response" in event]
    assert [{key: each[key] for key in theirs} for each in echoes] == [theirs] * 2
    assert WRAPPER.encode() not in out


@each_wire
def test_a_long_stream_forgets_its_text_but_no_counter_or_error(dialect, monkeypatch):
    monkeypatch.setattr(readers, "_RECENT_BYTES", 1000)
    first, *rest = dialect.reply(CALL, size=1, prompt=70, cached=64)
    reply = Reply(WIRES[dialect.name].replies, None)
    for event in [first, reply.format.error_event("Busy"), *rest]:
        reply.feed(event)
    assert (reply.counters()[0].prompt, reply.provider_words()) == (70, "Busy")
    assert len(reply._reader._recent.events()) < 30 < len(rest)


@each_wire
@pytest.mark.parametrize("cut", [False, True])
def test_a_waiting_call_is_read_only_a_few_times(dialect, cut, monkeypatch):
    """Reading it anew for each event would take time in the square of its length."""
    readings = []
    monkeypatch.setattr(call, "unwrap", lambda *given: readings.append(given))
    monkeypatch.setattr(call, "lacks_last_brace", readings.append)
    held = ("a", WRAPPER, wrap("Cron", json.dumps(ARGUMENTS))[:-1])
    unwrapped(
        dialect.reply(held, (*CALL[:2], CALL[2][:-9]), size=1, cut=cut),
        wire=dialect.name,
    )
    assert 0 < len(readings) < 10
