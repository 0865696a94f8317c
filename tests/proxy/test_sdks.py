"""The official SDKs read our unwrapped replies, through real mitmdump."""

import json

import anthropic
import openai
import pytest

from tests.support.dialects import Messages, Responses
from tests.support.provider import Answer
from tests.support.wire import ARGUMENTS, LOADED, WRAPPER, wrap

CALLS = [
    ("a", WRAPPER, wrap("Cron", ARGUMENTS)),
    ("b", "Bash", '{"title": "ls"}'),
    ("c", WRAPPER, wrap("Cron", {"arguments": {"title": "twice"}})),
]
EXPECTED = [
    ("a", "Cron", ARGUMENTS),
    ("b", "Bash", {"title": "ls"}),
    ("c", "Cron", {"title": "twice"}),
]


def client_of(sdk, kind, url):
    http_client = sdk.DefaultHttpxClient(trust_env=False)
    return kind(
        base_url=url, api_key="sk-dummy", http_client=http_client, max_retries=0
    )


def arguments_for(dialect):
    body = dialect.request(LOADED, ["Cron"])
    return {key: value for key, value in body.items() if key != "stream"}


def final_message(proxy):
    with (
        client_of(anthropic, anthropic.Anthropic, proxy.url) as client,
        client.messages.stream(**arguments_for(Messages)) as stream,
    ):
        return stream.get_final_message()


def test_anthropic_streams(proxy, provider):
    provider.answer = lambda _: Answer(Messages.reply(*CALLS))
    message = final_message(proxy)
    thinking, *calls = message.content
    assert (thinking.signature, message.stop_reason) == ("c2ln", "tool_use")
    assert [(call.id, call.name, call.input) for call in calls] == EXPECTED


def test_anthropic_cannot_close_a_call_that_contradicts_itself(proxy, provider):
    text = '{"name":"Cron","arguments":{"title":"one"},"title":"two"}'
    provider.answer = lambda _: Answer(Messages.reply(("a", WRAPPER, text)))
    with pytest.raises(ValueError, match=r"JSON|parse|expected"):
        final_message(proxy)


def test_openai_responses_stream(proxy, provider):
    provider.answer = lambda body: Answer(
        Responses.reply(*CALLS, echo={"tools": json.loads(body)["tools"]})
    )
    with (
        client_of(openai, openai.OpenAI, proxy.url + "/v1") as client,
        client.responses.stream(**arguments_for(Responses)) as stream,
    ):
        response = stream.get_final_response()
    assert [
        (c.call_id, c.name, json.loads(c.arguments)) for c in response.output
    ] == EXPECTED
    assert [tool.name for tool in response.tools][-1] == "Cron"


def test_both_when_not_streamed(proxy, provider):
    def answer_as(dialect):
        body = json.dumps(dialect.document(*CALLS[0])).encode()
        provider.answer = lambda _: Answer(
            [body], content_type="application/json", framing="length"
        )

    answer_as(Messages)
    with client_of(anthropic, anthropic.Anthropic, proxy.url) as client:
        [block] = client.messages.create(**arguments_for(Messages)).content
    assert (block.id, block.name, block.input) == EXPECTED[0]
    answer_as(Responses)
    with client_of(openai, openai.OpenAI, proxy.url + "/v1") as client:
        [item] = client.responses.create(**arguments_for(Responses)).output
    assert (item.call_id, item.name, json.loads(item.arguments)) == EXPECTED[0]
