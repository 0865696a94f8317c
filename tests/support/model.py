"""A scripted model behind DeepSeek's own validator, renderer and tokenizer, with a simulated prefix cache."""

import json
import uuid
from dataclasses import dataclass

import deepseek_recipe

from mitm_stable_tools.cli.replay.tokens import deepseek_prompt, deepseek_tokens
from mitm_stable_tools.core.content import text_of

from .provider import Answer
from .wire import WRAPPER, reply, usage

_WRAPPERS = {WRAPPER: "arguments", "CallLoadedTool": "input"}
_GENERATION_PROMPT = 8  # tokens at a prompt's end that the next prompt spells differently


@dataclass
class Served:
    prompt: int
    cached: int
    broke: bool  # it did not start with the whole of the prompt before it
    wrapped: int


def _shared(a, b):
    return next((at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


class Model:
    """`decide` gives the calls to make, as (name, arguments) or (name, arguments, id)."""

    def __init__(self, decide, evidence=None):
        self.decide, self.served, self.refused = decide, [], []
        self._evidence = evidence or {}  # for each deferred tool, words found only in its definition
        self._prompts = []

    def __call__(self, body):
        request = json.loads(body)
        try:
            prompt, tokens = deepseek_prompt(request), deepseek_tokens(request)
        except deepseek_recipe.ConversionError as error:
            self.refused.append(str(error))
            return Answer([json.dumps({"error": {"message": str(error)}}).encode()], 400, "application/json")
        if not request.get("tools"):
            return Answer(reply(counters=usage(len(tokens), 0)))
        calls = [call for wanted in self.decide(request) if (call := self._call(request, prompt, *wanted))]
        shared = [_shared(earlier, tokens) for earlier in self._prompts]
        broke = bool(shared) and shared[-1] < len(self._prompts[-1]) - _GENERATION_PROMPT
        self._prompts.append(tokens)
        served = Served(len(tokens), max(shared, default=0) // 64 * 64, broke, sum(c[1] in _WRAPPERS for c in calls))
        self.served.append(served)
        return Answer(reply(*calls, counters=usage(served.prompt, served.cached), size=12))

    def _call(self, request, prompt, name, arguments, call_id=None):
        declared = {tool["function"]["name"] for tool in request["tools"]}
        wrapper = next((each for each in _WRAPPERS if each in declared), None)
        if self._evidence.get(name, "") not in prompt or (self._evidence and name not in declared and not wrapper):
            self.refused.append(f"no definition of {name} in the prompt")
            return None
        if name not in declared and wrapper:
            name, arguments = wrapper, {"name": name, _WRAPPERS[wrapper]: arguments}
        return call_id or f"call_{uuid.uuid4().hex[:24]}", name, json.dumps(arguments, ensure_ascii=False)


def replies_since(request, marker):
    """The last match of `marker` in a user's message, and how many replies have followed it."""
    replies = 0
    for message in reversed(request["messages"]):
        replies += message["role"] == "assistant"
        if message["role"] == "user" and (found := marker.findall(text_of(message["content"]))):
            return found[-1], replies
    return None, replies
