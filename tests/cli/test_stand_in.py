"""The stand-in provider, as the official SDKs and other HTTP clients see it."""

import gzip
import json

import anthropic
import httpx
import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mitm_stable_tools.cli.replay.stand_in.prompt import Prompt
from mitm_stable_tools.cli.replay.stand_in.replies import readings, written
from mitm_stable_tools.cli.replay.stand_in.server import serving
from mitm_stable_tools.cli.replay.stand_in.turn import Call, Envelope, Turn
from mitm_stable_tools.cli.replay.translator.schema import SchemaComparison
from mitm_stable_tools.cli.replay.translator.text import Arrived, lines_of
from tests.support.processes import free_port
from tests.support.wire import ARGUMENTS, FIRST, user

CALLS = [Call("a", "Cron", json.dumps(ARGUMENTS)), Call("b", "Bash", "{}")]
TURN = Turn("I will do both, at once.", "Let me think of a plan.", CALLS)
EXPECTED = [("a", "Cron", ARGUMENTS), ("b", "Bash", {})]


@pytest.fixture(scope="module")
def url():
    def answer(body, path):
        prompt = Prompt(body, path)
        return written(prompt.wire.name, TURN, Envelope("m", 900, 640), prompt.streams)

    port = free_port()
    with serving(port, answer, lambda reason: None):
        yield f"http://127.0.0.1:{port}"


def client_of(sdk, kind, url):
    http_client = sdk.DefaultHttpxClient(trust_env=False)
    return kind(base_url=url, api_key="unused", http_client=http_client)


@pytest.mark.parametrize("streams", [True, False])
def test_openais_sdk_reads_chat(url, streams):
    asked = {"model": "m", "messages": [user()]}
    with client_of(openai, openai.OpenAI, url) as client:
        reply = client.chat.completions.create(**asked)
        if streams:
            with client.chat.completions.stream(**asked) as stream:
                reply = stream.get_final_completion()
    message = reply.choices[0].message
    assert (message.content, message.reasoning_content) == (TURN.text, TURN.reasoning)
    assert [
        (call.id, call.function.name, json.loads(call.function.arguments))
        for call in message.tool_calls
    ] == EXPECTED
    assert reply.usage.prompt_tokens_details.cached_tokens == 640


@pytest.mark.parametrize("streams", [True, False])
def test_openais_sdk_reads_responses(url, streams):
    with client_of(openai, openai.OpenAI, url) as client:
        reply = client.responses.create(model="m", input="hello")
        if streams:
            with client.responses.stream(model="m", input="hello") as stream:
                reply = stream.get_final_response()
    thought, _, *calls = reply.output
    assert (reply.output_text, thought.content[0].text) == (TURN.text, TURN.reasoning)
    assert [(c.call_id, c.name, json.loads(c.arguments)) for c in calls] == EXPECTED
    assert reply.usage.input_tokens_details.cached_tokens == 640


@pytest.mark.parametrize("streams", [True, False])
def test_anthropics_sdk_reads_messages(url, streams):
    asked = {"model": "m", "messages": [user()], "max_tokens": 9}
    with client_of(anthropic, anthropic.Anthropic, url) as client:
        reply = client.messages.create(**asked)
        if streams:
            with client.messages.stream(**asked) as stream:
                reply = stream.get_final_message()
    thought, text, *calls = reply.content
    assert (text.text, thought.thinking) == (TURN.text, TURN.reasoning)
    assert [(call.id, call.name, call.input) for call in calls] == EXPECTED
    assert (reply.usage.input_tokens, reply.usage.cache_read_input_tokens) == (260, 640)


@pytest.mark.parametrize("wire", ["chat", "messages", "responses"])
@pytest.mark.parametrize("streams", [True, False])
def test_each_reading_of_a_reply_is_the_turn(wire, streams):
    turn = Turn(TURN.text, TURN.reasoning, [Call("a", "Cron", '{"title":"daily"}')])
    reply = b"".join(written(wire, turn, Envelope("m", 9, 0), streams))
    places = 3 if wire == "responses" and streams else 1
    assert readings(wire, reply) == [turn] * places


def test_it_takes_any_framing_and_names_what_it_cannot(url):
    body = gzip.compress(json.dumps(FIRST).encode())
    with httpx.Client(base_url=url, trust_env=False) as client:
        chunked = client.post(
            "/any/chat/completions?key=1",
            content=iter([body[:9], body[9:]]),
            headers={"content-encoding": "gzip"},
        )
        assert chunked.text.endswith("data: [DONE]\n\n")
        assert client.get("/v1/models").json()["data"] == []
        assert client.post("/v1/messages/count_tokens", json=FIRST).json()[
            "input_tokens"
        ]
        assert "not JSON" in client.post("/v1/messages", content=b"{").text
        assert client.post("/v1/embeddings", json={}).status_code == 404


TEXTS = st.lists(st.text('ab "\\<\n\u00e9', max_size=30), max_size=5)


@given(TEXTS, st.randoms(), st.sampled_from([str, json.dumps, "<x>{}</x>".format]))
def test_text_that_is_moved_and_wrapped_has_arrived(texts, random, wrap):
    arrived = [wrap(text) for text in random.sample(texts, len(texts))]
    assert Arrived(arrived).take(lines_of(texts)) == []


@given(TEXTS.filter(lines_of), st.randoms())
def test_any_line_that_is_left_out_is_missed(texts, random):
    lines = lines_of(texts)
    kept = random.sample(lines, len(lines) - 1)
    assert Arrived(line.text for line in kept).take(lines)


def test_a_schema_may_refer_to_itself():
    def tree(**leaf):
        children = {"type": "array", "items": {"$ref": "#"}}
        return {"type": "object", "properties": {"children": children, **leaf}}

    named = tree(name={"type": "string"})
    assert SchemaComparison(named, json.loads(json.dumps(named))).losses() == []
    assert SchemaComparison(named, tree()).losses()[0].path.endswith("properties.name")
    assert SchemaComparison(named, {"anyOf": [{"$ref": "#"}]}).losses()
