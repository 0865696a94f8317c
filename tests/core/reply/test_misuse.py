"""Each way in which models misuse a wrapper, streamed at several cuts and not streamed."""

import json

import pytest

from mitm_stable_tools.core.reply.either import Reply
from tests.support.rewriting import unwrapped
from tests.support.wire import WRAPPER, calling, received_calls, reply

PARAMETERS = {"T": {"a", "b"}, "Own": {"name", "arguments", "input", "a"}}


def whole(text):
    rewriter = Reply(PARAMETERS)
    body = json.dumps({"choices": [{"message": calling(("c", WRAPPER, text))}]}).encode()
    function = json.loads(rewriter.feed(body) + rewriter.end())["choices"][0]["message"]["tool_calls"][0]["function"]
    return function["name"], function["arguments"]


def streamed(text):
    return [
        received_calls(unwrapped(reply(("c", WRAPPER, text), size=size), PARAMETERS))[0][1:] for size in (1, 3, 999)
    ]


@pytest.mark.parametrize(
    ("text", "name", "arguments"),
    [
        (
            '{"name":"T","arguments":{"a": 1.50, "b":123456789012345678901234}}',
            "T",
            '{"a": 1.50, "b":123456789012345678901234}',
        ),
        ('{"name":"T","arguments":"{\\"a\\":1}"}', "T", '{"a":1}'),
        ('{"name":"T","arguments":""}', "T", "{}"),
        ('{"name":"T","arguments":null}', "T", "{}"),
        ('{"name":"T","arguments":{ }}', "T", "{}"),
        ('{"name":"T"}', "T", "{}"),
        ('{"name":"T","args":{"a":1}}', "T", '{"a":1}'),
        ('{"name":"T","input":{"a":1}}', "T", '{"a":1}'),
        ('{"name":"T","arguments":{},"parameters":{"a":1}}', "T", '{"a":1}'),
        ('{"name":"T","input":{"a":1},"b":2}', "T", '{"input":{"a":1},"b":2}'),
        ('{"name":"T","a":1,"b":2}', "T", '{"a":1,"b":2}'),
        ('{"name":"T","arguments":{},"a":1}', "T", '{"a":1}'),
        ('{"name":"T","arguments":{"a":1},"b":2}', "T", '{"a":1,"b":2}'),
        ('{"arguments":{"a":1},"name":"T"}', "T", '{"a":1}'),
        ('{"name":"use_loaded_tool","arguments":{"name":"T","arguments":{"a":1}}}', "T", '{"a":1}'),
        ('"{\\"name\\":\\"T\\",\\"arguments\\":{\\"a\\":1}}"', "T", '{"a":1}'),
        ('{"name":"Unknown","arguments":{"a":"\\ud83d"}}', "Unknown", '{"a":"\\ud83d"}'),
        ('{"name":"Own","arguments":{"name":"x","arguments":{"a":1}}}', "Own", '{"name":"x","arguments":{"a":1}}'),
        ('{"name":"Own","input":{"a":1}}', "Own", '{"input":{"a":1}}'),
        ('{"name":"Own","arguments":"-l","a":1}', "Own", '{"arguments":"-l","a":1}'),
    ],
)
def test_one_reading_is_repaired(text, name, arguments):
    assert {whole(text), *streamed(text)} == {(name, arguments)}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[]",
        '{"arguments":{"a":1}}',
        '{"name":"","arguments":{"a":1}}',
        '{"name":7,"arguments":{}}',
        '{"name":"T","arguments":[1]}',
        '{"name":"T","arguments":"not JSON"}',
        '{"name":"Own","name":"bob"}',
        '{"a":2,"name":"T","arguments":{"a":1}}',
        '{"name":"Own","arguments":"{\\"other\\":1}"}',
        '{"name":"T","args":"{\\"a\\":1}"}',
        '{"name":"use_loaded_tool"}',
    ],
)
def test_what_cannot_be_read_goes_on_unchanged(text):
    assert {whole(text), *streamed(text)} == {(WRAPPER, text)}


@pytest.mark.parametrize(
    "tail", ['},"a":2}', '},"name":"U"}', '},"arguments":{}}', "}", "}}}", '}},"b":2}', "},}", "]}", '}}{"name":"T"}']
)
def test_after_a_collision_or_a_bad_tail_the_brace_never_comes(tail):
    text = '{"name":"T","arguments":{"a":1' + tail
    assert set(streamed(text)) == {("T", '{"a":1')}
    assert whole(text) == (WRAPPER, text)


def test_a_whole_reply_keeps_its_numbers_and_its_leading_blank_lines():
    rewriter = Reply({})
    call = b'{"function":{"name":"use_loaded_tool","arguments":{"name":"T","arguments":{"a":0.10000000000000000001}}}}'
    assert rewriter.feed(b"\n\n") == b"\n\n"
    rewriter.feed(b'{"choices":[{"message":{"tool_calls":[%b]}}]}' % call)
    assert b'{"name":"T","arguments":"{\\"a\\":0.10000000000000000001}"}' in rewriter.end()
