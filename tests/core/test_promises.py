"""Append-only and nothing-hidden, over generated conversations; failing open, over generated bad input."""

import copy
import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from mitm_stable_tools.core.diagnosis import Diagnostician
from mitm_stable_tools.core.limits import Unsupported
from tests.support import lite
from tests.support.rewriting import Rewriting, assert_extends, assert_nothing_hidden
from tests.support.wire import BASE, LOADED, calling, request, result, said, search, system, tool, user

ACTIONS = [
    "select",
    "keyword",
    "call",
    "talk",
    "remind",
    "add",
    "change",
    "remove",
    "reorder",
    "retry",
    "fork",
    "rewind",
    "clear",
    "restart",
    "lose",
]


@given(
    st.lists(
        st.tuples(st.sampled_from(ACTIONS), st.sampled_from(["Bash", "A", "B", "C"]), st.integers(0, 30)), max_size=25
    )
)
def test_generated_conversations(steps):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "ledger")
        rewrite = Rewriting(path)
        history, tools = [system(), user()], {each["function"]["name"]: each for each in BASE}
        previous = rewrite(request(history, BASE))
        states = [(history, tools, previous)]
        for number, (action, name, pick) in enumerate(steps):
            added, call_id = [said(), user(f"turn {number}")], f"call_{number}"
            if action in ("select", "keyword", "add", "fork"):
                loaded = {name: tool(name), **tools}
                if action == "fork":
                    fork = request([*history, *search(call_id, name)], list(loaded.values()))
                    assert_nothing_hidden(fork, rewrite(fork))
                else:
                    tools = loaded
                if action in ("select", "keyword"):
                    added = search(call_id, f"select:{name}" if action == "select" else "words")
            elif action == "call":
                added = [calling((call_id, name, {"title": "x"})), result(call_id, "ran")]
            elif action == "remind":
                added.append(system(f"reminder {number}"))
            elif action == "change":
                tools = {**tools, name: tool(name, f"Version {pick % 3}.")}
            elif action == "remove":
                tools = {key: value for key, value in tools.items() if key != name}
            elif action == "reorder":
                tools = dict(reversed(tools.items()))
            elif action == "retry":
                added = []
            elif action == "rewind":
                states = states[: pick % len(states) + 1]
                history, tools, previous = states[-1]
            elif action == "clear":
                history = [{**m, "content": "[cleared]"} if m["role"] == "tool" else m for m in history]
                previous = None
            else:
                rewrite.ledger.close()
                if action == "lose":
                    path, previous, states = Path(folder, f"ledger{number}"), None, []
                rewrite = Rewriting(path)
            history = [*history, *added]
            sent = request(history, list(tools.values()))
            forwarded = rewrite(sent)
            assert_nothing_hidden(sent, forwarded)
            if previous:
                assert_extends(previous, forwarded)
            previous = forwarded
            states.append((history, tools, previous))
        rewrite.ledger.close()


JUNK = st.sampled_from([None, 1, True, "", "x", [], {}, [1], [{}], {"a": 1}, "\ud83d", '["tool_reference"]'])
KEYS = st.sampled_from(["content", "output", "arguments", "tools", "tool_calls", "type", "role", "name", "function"])


def objects_within(value):
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [value] * isinstance(value, dict) + [found for child in children for found in objects_within(child)]


@given(st.data(), st.sampled_from([LOADED, lite.lite(lite.load("s", "select:A"), "A")]), KEYS, JUNK)
def test_a_field_of_any_type_is_handled_or_refused_by_name(data, valid, key, junk):
    body = copy.deepcopy(valid)
    data.draw(st.sampled_from(objects_within(body)))[key] = junk
    try:
        outcome = Rewriting(models=["*"]).outcome(body)
    except Unsupported as refusal:
        assert key in str(refusal)
    else:
        assert outcome is None or Diagnostician().examine("key", outcome).previous is None
