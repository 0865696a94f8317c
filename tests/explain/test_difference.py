import json
import random

import pytest

from mitm_stable_tools.core.session import read_alone
from mitm_stable_tools.explain.difference import (
    Excerpt,
    as_lines,
    changed_lines,
    every_change,
    since_previous,
)


def said(role, text, **more):
    return {"role": role, "content": text, **more}


def call(name, arguments="{}", id="c1"):
    function = {"name": name, "arguments": arguments}
    return said("assistant", None, tool_calls=[{"id": id, "function": function}])


def result(text, id="c1"):
    return said("tool", text, tool_call_id=id)


def tool(name, description="Does it."):
    return {"type": "function", "function": {"name": name, "description": description}}


HISTORY = [said("user", "Hello"), call("Read"), result("one\ntwo")]
NEXT = [said("assistant", "Done"), said("user", "Thanks")]


def request(history=HISTORY, system="Be brief.\nToday is Monday.", **members):
    body = {
        "model": "glm-5",
        "messages": [said("system", system), *history],
        "tools": [tool("Read"), tool("Bash")],
        **members,
    }
    return read_alone(json.dumps(body).encode(), "/chat/completions")[1]


def broken(current, previous=None):
    return list(as_lines(since_previous(previous or request(), current)))


def test_appending_and_fields_that_no_cache_reads_are_no_change():
    assert broken(request(HISTORY + NEXT, max_tokens=5)) == []


@pytest.mark.parametrize(
    ("changes", "lines"),
    [
        (
            {"system": "Be brief.\nToday is Tuesday."},
            ["system prompt", "  - Today is Monday.", "  + Today is Tuesday."],
        ),
        (
            {"system": "Be brief. \nToday is Monday."},
            ["system prompt", '  - "Be brief."', '  + "Be brief. "'],
        ),
        (
            {"system": "Be brief.\n\nToday is Monday."},
            ["system prompt", "  (only empty lines differ)"],
        ),
        ({"reasoning_effort": "max"}, ["settings", '  + reasoning_effort: "max"']),
        ({"tools": [tool("Read"), tool("Edit")]}, ["tools", "  - Bash", "  + Edit"]),
        (
            {"tools": [tool("Bash"), tool("Read")]},
            ["order of the tools", "  - Read, Bash", "  + Bash, Read"],
        ),
        (
            {"tools": [tool("Read"), tool("Bash"), tool("Bash")]},
            ["order of the tools", "  - Read, Bash", "  + Read, Bash, Bash"],
        ),
        (
            {"history": [*HISTORY[:2], result("one\n\x1b[2J"), *NEXT]},
            ["message 4", "  - two", "  + \\x1b[2J"],
        ),
        (
            {"history": [HISTORY[0], said("user", "Wait"), *HISTORY[1:], *NEXT]},
            ["message 3, inserted", "  + [user]", "  + Wait"],
        ),
        (
            {"history": [*HISTORY[1:], *NEXT]},
            ["1 dropped after message 1", "  - [user]", "  - Hello"],
        ),
    ],
)
def test_a_break_names_its_place_and_shows_only_what_changed(changes, lines):
    assert broken(request(**{"history": HISTORY + NEXT, **changes})) == lines


def test_a_changed_definition_is_shown():
    place, old, new = broken(request(tools=[tool("Read"), tool("Bash", "Runs it.")]))
    assert place == "tool Bash"
    assert "Does it." in old
    assert "Runs it." in new


def test_of_a_very_long_line_the_changed_part_is_shown():
    filler = "x" * 1_000_000
    old, new = changed_lines(f"{filler} Monday {filler}", f"{filler} Friday {filler}")
    assert old == f"- ...{'x' * 29} Monday {'x' * 26}..."
    assert new == f"+ ...{'x' * 29} Friday {'x' * 26}..."


def test_a_break_is_shown_briefly_however_much_changed():
    def history(word):
        text = "\n".join(f"{word} {line}" for line in range(500))
        return [result(text, f"c{number}") for number in range(200)]

    lines = broken(request(history("new")), request(history("old")))
    assert len(lines) < 80
    assert "  (and 494 more)" in lines
    assert lines[-1] == "and 195 more, from message 7"


def test_the_lines_shown_account_for_the_whole_change():
    chance = random.Random(1)
    for _ in range(300):
        old, new = (chance.choices("abcdef", k=chance.randint(1, 12)) for _ in "12")
        lines = changed_lines("\n".join(old), "\n".join(new), Excerpt(99, 99))
        added = [line[2:] for line in lines if line[0] == "+"]
        removed = [line[2:] for line in lines if line[0] == "-"]
        assert sorted(old + added) == sorted(new + removed)
        assert bool(lines) == (old != new)


def test_our_changes_include_any_field_and_what_we_append():
    sent = request(metadata={"user_id": "a b"})
    forwarded = request(
        [said("user", "Hello", name="me"), *HISTORY[1:], said("user", "Loaded")],
        metadata={"user_id": "a"},
        thinking={"clear_thinking": False},
    )
    assert list(as_lines(every_change(sent, forwarded))) == [
        "settings",
        '  - metadata: {"user_id":"a b"}',
        '  + metadata: {"user_id":"a"}',
        '  + thinking: {"clear_thinking":false}',
        "message 2",
        '  - {"role":"user","content":"Hello"}',
        '  + {"role":"user","content":"Hello","name":"me"}',
        "message 5, inserted",
        "  + [user]",
        "  + Loaded",
    ]


def test_an_entry_that_we_merged_is_shown_with_the_one_before_it():
    sent = request([*HISTORY, said("system", "Hurry"), *NEXT])
    merged = result("one\ntwo\n<r>\nHurry\n</r>")
    forwarded = request([HISTORY[0], call("wrapper"), merged, *NEXT])
    assert list(as_lines(every_change(sent, forwarded))) == [
        "message 3",
        "  - Read {}",
        "  + wrapper {}",
        "message 4, in place of 2 messages",
        "  - [system]",
        "  + <r>",
        "  + </r>",
    ]
