"""The providers' token counters, in each form that they take."""

import json

import pytest

from mitm_stable_tools.core.reply.reply import Reply
from mitm_stable_tools.core.reply.report import Usage
from mitm_stable_tools.core.wires import WIRES


def counted(wire, document):
    """The same in a whole reply as in a stream."""
    text = json.dumps(document).encode()
    replies = [Reply(WIRES[wire].replies, None) for _ in range(2)]
    replies[0].read(text)
    replies[1].read(b"data: %b\n\n" % text)
    assert replies[0].counters() == replies[1].counters()
    return replies[0].counters()[0]


KIMI = {"prompt_tokens": 1000, "completion_tokens": 2, "cached_tokens": 900}


@pytest.mark.parametrize(
    "document",
    [
        {"usage": KIMI},
        {"choices": [{"usage": KIMI}]},
        {"choices": [{"usage": KIMI}], "usage": {"prompt_tokens": 1000}},
    ],
)
def test_kimis_counters(document):
    assert counted("chat", document) == Usage(prompt=1000, cached=900, output=2)


@pytest.mark.parametrize(
    ("more", "prompt", "written"),
    [
        ({}, 1900, 0),
        ({"cache_creation_input_tokens": 200}, 2100, 200),
        ({"prompt_tokens": 1000}, 1000, 0),
    ],
)
def test_a_prompt_on_messages_is_the_sum_of_its_parts(more, prompt, written):
    counters = {"input_tokens": 1000, "cache_read_input_tokens": 900, **more}
    usage = counted("messages", {"usage": counters})
    assert usage == Usage(prompt=prompt, cached=900, written=written)


@pytest.mark.parametrize("beside", [{}, {"usage": {"prompt_tokens": 1000}}])
def test_llama_cpps_timings(beside):
    timings = {"cache_n": 900, "prompt_n": 100, "predicted_n": 2, "prompt_ms": 41.5}
    usage = counted("chat", {"timings": timings, **beside})
    assert usage == Usage(prompt=1000, cached=900, output=2)
