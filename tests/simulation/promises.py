"""What must be true of one forwarded prompt, beside the one that the client sent."""

import json
import re

from tests.support.dialects import PLACEHOLDER
from tests.support.rewriting import believed_tools
from tests.support.wire import WRAPPER

from .conversation import HEADING, RULE

_DEFINITION = re.compile(r'^\{"(?:name|type)".*', re.MULTILINE)
_LATE_NAME = re.compile(r"__[a-z]+")


def tools_in_effect(prompt):
    listed = [*prompt.tools, *map(json.loads, prompt.texts("declared"))]
    texts = [text for _, text in prompt.history if "Tool " in text]
    return believed_tools({tool["name"]: tool for tool in listed}, texts)


def assert_tools_are_known(sent, got, needed):
    """The model reads each needed tool as it now is, and believes in no other."""
    believed = tools_in_effect(got)
    declared = {tool["name"]: tool for tool in sent.tools}
    assert believed.keys() - {WRAPPER} <= declared.keys(), "a removed tool stands"
    for name in set(needed) - {PLACEHOLDER}:
        assert name in believed, "a tool is hidden"
        is_current = believed[name]["description"] == declared[name]["description"]
        assert is_current, "a definition is outdated"


def assert_nothing_is_lost(sent, got):
    for line in sent.system.split("\n"):
        is_billing = line.startswith("x-anthropic-billing-header")
        assert is_billing or line in got.text, "a line of the system prompt is lost"
    for kinds in (["assistant", "thinking"], ["user"], ["result"]):
        remaining = iter(got.texts(*kinds))
        for text in sent.texts(*kinds):
            assert any(text in each for each in remaining), "a message is lost"
    assert all(text in got.text for text in sent.texts("system")), "a notice is lost"
    assert len(sent.texts("call")) == len(got.texts("call")), "a call is lost"

    def thoughts(prompt):
        return sum(kind == "thinking" for kind, _ in prompt.shown)

    assert thoughts(got) >= thoughts(sent), "we made the server drop reasoning"


def assert_instructions_hold(conversation, got):
    for text in got.texts("result"):
        # A search's result is empty but for our words, and may hold definitions.
        if got.drops_reasoning or text.startswith("Tool loaded"):
            text = _DEFINITION.sub("", text)
        assert RULE not in text, "an instruction is in a tool's output"
    for line in conversation.withdrawn:
        assert line not in got.text, "a withdrawn instruction stands"
    for line in conversation.private_files:
        above = got.text[: got.text.rindex(line)].rpartition(HEADING)[2]
        is_under = all(each.startswith("- ") for each in above.split("\n")[1:-1])
        assert is_under and "<" not in above, "a line has lost its heading"


def assert_nothing_is_borrowed(conversation, got):
    names = set(_LATE_NAME.findall(got.text))
    assert names <= set(_LATE_NAME.findall(" ".join(conversation.declared))), (
        "another conversation's tool is sent"
    )
    projects = set(re.findall(r"/work/(\d+)", got.text))
    assert projects <= {str(conversation.project)}, "another project's path is sent"
