import pytest

from mitm_stable_tools.core.diagnosis import Diagnostician
from mitm_stable_tools.core.usage import Usage, usage_in
from tests.support.rewriting import Rewriting
from tests.support.wire import calling, request, result, said, system, tool, user

TOOLS = [tool("A"), tool("B")]
HISTORY = [
    system(),
    user(),
    {**calling(("c", "A", {})), "reasoning_content": "Hm."},
    result("c", "out"),
    said(),
    user("on"),
]
NEXT = [*HISTORY, said(), user("next")]


def verdict(*bodies, cached=1000):
    rewrite, diagnostician = Rewriting(), Diagnostician()
    verdicts = [
        diagnostician.examine("key", rewrite.outcome(body)).verdict(Usage(prompt=1000, cached=cached))
        for body in bodies
    ]
    return verdicts[-1]


def edited(at, **change):
    return request([*NEXT[:at], {**NEXT[at], **change}, *NEXT[at + 1 :]], TOOLS)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (request(NEXT, [*TOOLS, tool("C")]), "tool C was added; --set stable_tools_always=true"),
        (request(NEXT, TOOLS[:1]), "tool B was removed"),
        (request(NEXT, [tool("A", "New."), TOOLS[1]]), "tool A changed"),
        (request(NEXT, TOOLS[::-1]), "tools were reordered"),
        (request(NEXT, TOOLS, "glm-5.3"), "the model changed from deepseek-flash to glm-5.3"),
        (request(NEXT, TOOLS, reasoning_effort="low"), "the reasoning setting reasoning_effort changed"),
        (edited(0, content="Other."), "the system prompt changed"),
        (edited(1, content="edited"), "message 2 changed"),
        (edited(2, reasoning_content=None), "reasoning was dropped from message 3"),
        (edited(3, content="[cleared]"), "message 4 changed"),
        (edited(5, content="edited"), "message 6 changed"),
    ],
)
def test_the_first_difference_is_named(body, cause):
    assert verdict(request(HISTORY[:2], TOOLS), request(HISTORY, TOOLS), body).startswith(f"cache break: {cause}")


def test_a_system_message_that_the_model_hoists_is_a_break():
    bodies = [request(history, TOOLS, "deepseek-v4-pro") for history in (HISTORY, [*NEXT, system("Plan.")])]
    assert "message 9 is a system message" in verdict(*bodies)


@pytest.mark.parametrize(
    ("histories", "expected"),
    [
        ([HISTORY, [*HISTORY, said(), user("suggest")], NEXT], "prefix intact"),
        ([HISTORY, NEXT, [*NEXT, said(), user()], [*HISTORY, said(), user("rewound")]], "prefix intact"),
        ([HISTORY, HISTORY], "prefix intact"),
        ([HISTORY, [system(), user("Summary"), said(), user()]], "new conversation"),
        ([HISTORY[:2], [system("Subagent."), user()]], "new conversation"),
    ],
)
def test_what_is_no_break(histories, expected):
    assert verdict(*(request(history, TOOLS) for history in histories)) == expected


def test_moving_cache_marks_are_no_break():
    marked = edited(5, content=[{"type": "text", "text": "on", "cache_control": {"type": "ephemeral"}}])
    assert verdict(request(HISTORY, TOOLS), marked) == "prefix intact"


def test_a_providers_own_miss():
    assert verdict(request(HISTORY, TOOLS), request(NEXT, TOOLS), cached=0) == "prefix intact, but the provider missed"


@pytest.mark.parametrize(
    "text",
    [
        '{"usage":{"prompt_tokens":9,"prompt_cache_hit_tokens":4}}',
        '{"usage":{"prompt_tokens":9,"prompt_tokens_details":{"cached_tokens":4}}}',
        '{"response":{"usage":{"input_tokens":9,"input_tokens_details":{"cached_tokens":4}}}}',
    ],
)
def test_each_providers_counters(text):
    assert usage_in(text) == Usage(prompt=9, cached=4)
