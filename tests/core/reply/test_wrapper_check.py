"""What a reply tells of whether the wrapper works."""

import json

import pytest

from mitm_stable_tools.core.reply.reply import Reply
from mitm_stable_tools.core.reply.wrapper_check import WrapperCheck
from mitm_stable_tools.core.request.schema import Schema
from mitm_stable_tools.core.wires import WIRES
from tests.support import dialects
from tests.support.dialects import frame
from tests.support.rewriting import unwrapping
from tests.support.wire import DONE, WRAPPER, event, pieces, wrap

LEND = {
    "properties": {"item": {"type": "string"}, "days": {"type": "integer"}},
    "required": ["item"],
}
GOOD = ("a", WRAPPER, wrap("lend", {"item": "rake", "days": 3}))
UNREADABLE = ("b", WRAPPER, '{"arguments": {}}')
SILENT = WrapperCheck(failure="a reply had no text and no call")
BAR = "\uff5c"


@pytest.fixture(params=dialects.WRAPPING, ids=lambda each: each.name)
def dialect(request):
    return request.param


def check(dialect, body, loaded=("lend",)):
    reply = Reply(WIRES[dialect.name].replies, unwrapping({"lend": LEND, "Bash": LEND}))
    reply.read(json.dumps(body).encode() if isinstance(body, dict) else b"".join(body))
    return reply.check_wrapper(loaded)


def saying(dialect, text):
    """A stream and a whole reply, each with some reasoning ahead of the text."""
    thought = "<tool_call>lend</tool_call>"
    if dialect is dialects.Chat:
        said = [event({"content": piece}) for piece in pieces(text, 3)]
        thinking = event({"reasoning_content": thought})
        message = {"content": text, "reasoning_content": thought}
        whole = {"choices": [{"message": message, "finish_reason": "stop"}]}
        return [thinking, *said, event(finish="stop"), DONE], whole
    if dialect is dialects.Messages:
        deltas = [{"thinking": thought}, *({"text": p} for p in pieces(text, 3))]
        events = [{"type": "content_block_delta", "delta": d} for d in deltas]
        events.append({"type": "message_delta", "delta": {"stop_reason": "end_turn"}})
        content = [{"thinking": thought}, {"text": text}]
        return map(frame, events), {"content": content, "stop_reason": "end_turn"}
    output = [
        {"type": "reasoning", "content": [{"text": thought}]},
        {"type": "message", "content": [{"text": text}]},
    ]
    events = [
        {"type": "response.reasoning_text.delta", "delta": thought},
        *({"type": "response.output_text.delta", "delta": p} for p in pieces(text, 3)),
        {"type": "response.completed", "response": {"output": []}},
    ]
    return map(frame, events), {"status": "completed", "output": output}


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (*GOOD[1:], WrapperCheck(succeeded=True)),
        ("lend", '{"item": "rake"}', WrapperCheck()),
        (f" {WRAPPER}\n", GOOD[2], WrapperCheck(succeeded=True)),
        (WRAPPER, wrap("lend\n", {"item": "rake"}), WrapperCheck(succeeded=True)),
        (*UNREADABLE[1:], WrapperCheck(failure="a wrapper call could not be read")),
        (
            WRAPPER,
            wrap("lend", {}),
            WrapperCheck(False, "a call lacked a required parameter"),
        ),
        (
            WRAPPER,
            wrap("lend", {"item": "rake", "days": "3"}),
            WrapperCheck(failure="a call's argument had the wrong type"),
        ),
        ("lend", "[]", WrapperCheck(failure="a call's arguments could not be read")),
        ("Bash", "{}", WrapperCheck()),
        (WRAPPER, wrap("Bash", {}), WrapperCheck()),
    ],
)
def test_a_call(dialect, name, text, expected):
    assert check(dialect, dialect.reply(("c", name, text))) == expected
    assert check(dialect, dialect.document("c", name, text)) == expected


def test_a_good_call_does_not_make_up_for_a_bad_one_beside_it(dialect):
    for calls in ([GOOD, UNREADABLE], [UNREADABLE, GOOD]):
        assert check(dialect, dialect.reply(*calls)).failure


def test_a_reply_that_was_cut_short_or_failed_teaches_nothing(dialect):
    events = dialect.reply(UNREADABLE)
    assert check(dialect, dialect.reply(UNREADABLE, cut=True)) == WrapperCheck()
    assert check(dialect, events[:-2]) == WrapperCheck()
    assert check(dialect, [b'data: {"error": "Busy"}\n\n', *events]) == WrapperCheck()


@pytest.mark.parametrize("text", ["", "\n\n"])
def test_silence_counts_only_after_a_load(dialect, text):
    assert [check(dialect, each) for each in saying(dialect, text)] == [SILENT] * 2
    assert [check(dialect, each, ()) for each in saying(dialect, text)] == [
        WrapperCheck()
    ] * 2


def test_a_call_of_another_kind_is_not_silence():
    for dialect, body in [
        (dialects.Responses, {"output": [{"type": "custom_tool_call"}]}),
        (dialects.Messages, {"content": [{"type": "server_tool_use"}]}),
        (dialects.Chat, {"choices": [{"message": {"function_call": {"name": "x"}}}]}),
    ]:
        assert check(dialect, body) == WrapperCheck()
    added = {"type": "response.output_item.added", "item": {"type": "web_search_call"}}
    stream = map(frame, [added, {"type": "response.completed"}])
    assert check(dialects.Responses, stream) == WrapperCheck()


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>lend<arg_key>item</arg_key><arg_value>rake</arg_value></tool_call>",
        "I will lend it.\n<tool_call>lend\n</tool_call>\nDone.",
        "item</arg_key>\n<arg_value>rake</arg_value>",
        '<tool_call>\n{"name": "use_loaded_tool", "arguments": {',
        "<function=lend>\n<parameter=item>rake</parameter>\n</function>",
        f'<{BAR}DSML{BAR}invoke name="lend">\n</{BAR}DSML{BAR}invoke>',
        f"<{BAR}tool\u2581call\u2581begin{BAR}>lend<{BAR}tool\u2581sep{BAR}>{{}}",
        '<invoke name="lend"></invoke>',
    ],
)
def test_markup_in_the_text(dialect, text):
    expected = WrapperCheck(failure="a call was left in the reply's text")
    assert [check(dialect, each) for each in saying(dialect, text)] == [expected] * 2


def test_markup_whose_brackets_are_escaped():
    stream, _ = saying(dialects.Chat, "<tool_call>lend</tool_call>")
    escaped = [each.replace(b"<", b"\\u003c") for each in stream]
    assert check(dialects.Chat, escaped).failure


@pytest.mark.parametrize(
    "text",
    [
        "Done.",
        "GLM wraps a call of lend in <tool_call> tags, and ends with </tool_call>",
        "It writes `<tool_call>lend</tool_call>` there.",
        "Like so:\n```\n<tool_call>lend</tool_call>\n```",
        "The form is <tool_call>name</tool_call>, as the template says.",
    ],
)
def test_prose_about_markup_is_no_failure(dialect, text):
    assert [check(dialect, each) for each in saying(dialect, text)] == [
        WrapperCheck()
    ] * 2


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"type": "integer"}, [3, 3.0], ["3", 3.5, True, None]),
        ({"type": "number"}, [3, 3.5], ["3.5", False]),
        ({"type": "boolean"}, [False], ["true", 0]),
        ({"type": "array"}, [[]], ["[]", {}]),
        ({"type": "object"}, [{}], ["{}", []]),
        ({"type": ["string", "null"]}, ["", None], [1]),
        ({"type": "string", "nullable": True}, ["", None], [1]),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, [1, None], ["1"]),
        ({"$ref": "#/$defs/Any"}, [1, "", None], []),
    ],
)
def test_types_at_the_top_level(schema, right, wrong):
    tool = Schema({"properties": {"a": schema}})
    fitting = [v for v in right + wrong if tool.has_right_types({"a": v, "other": 1})]
    assert fitting == right


def test_alternatives_allow_each_others_types_and_require_nothing():
    forms = [
        {"properties": {"a": {"type": kind}}, "required": ["a"]}
        for kind in ("string", "integer")
    ]
    tool = Schema({"oneOf": forms, "allOf": [{"required": ["b"]}]})
    assert [tool.has_right_types({"a": v}) for v in ("", 1, [])] == [True, True, False]
    assert tool.required == {"b"}
