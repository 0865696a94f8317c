"""A scripted model on any wire, behind DeepSeek's validator, renderer and tokenizer.

Its prefix cache is simulated.
"""

import json
import uuid
from dataclasses import dataclass

import deepseek_recipe

from mitm_stable_tools.cli.replay.stand_in.replies import written
from mitm_stable_tools.cli.replay.stand_in.turn import Call, Envelope, Turn
from mitm_stable_tools.cli.replay.tokens import deepseek_prompt, deepseek_tokens
from mitm_stable_tools.core.wires import WIRES

from .dialects import Chat, Messages, Responses
from .provider import Answer
from .wire import WRAPPER

_WRAPPERS = {WRAPPER: "arguments", "CallLoadedTool": "input"}
_THOUGHT = "I will take the next step."
_GENERATION_PROMPT = 8  # tokens at a prompt's end that the next spells differently


@dataclass
class Served:
    prompt: int
    cached: int
    broke: bool  # it did not start with the whole of the prompt before it
    wrapped: int
    has_reasoning: bool  # all that the model gave with its calls was passed back


def _shared(a, b):
    differences = (at for at, (x, y) in enumerate(zip(a, b, strict=False)) if x != y)
    return next(differences, min(len(a), len(b)))


def dialect_in(request):
    if "input" in request:
        return Responses
    tools = request.get("tools") or [{}]
    return Messages if "system" in request or "input_schema" in tools[0] else Chat


def tool_names(request):
    return [tool["name"] for tool in dialect_in(request).prompt(request)[0]]


class Model:
    """`decide` gives the calls to make: a name, arguments, and maybe an id."""

    def __init__(self, decide, evidence=None):
        self.decide = decide
        self.served = []
        self.refused = []
        self._evidence = evidence or {}  # words found only in each deferred tool
        self._prompts = []

    def __call__(self, body):
        request = json.loads(body)
        dialect = dialect_in(request)
        for tool in request.get("tools", []):
            # pi mixes strict tools with others, which the validator alone refuses.
            tool.get("function", tool).pop("strict", None)
        try:
            prompt = deepseek_prompt(
                request, WIRES[dialect.name], "v4-pro" in request["model"]
            )
        except deepseek_recipe.ConversionError as error:
            self.refused.append(str(error))
            refusal = json.dumps({"error": {"message": str(error)}}).encode()
            return Answer([refusal], 400, "application/json")
        tokens = deepseek_tokens(prompt)
        if not request.get("tools"):
            return Answer(dialect.reply(prompt=len(tokens), cached=0))

        calls = [self._call(request, prompt, *each) for each in self.decide(request)]
        calls = list(filter(None, calls))
        shared = [_shared(earlier, tokens) for earlier in self._prompts]
        broke = (
            bool(shared) and shared[-1] < len(self._prompts[-1]) - _GENERATION_PROMPT
        )
        cached = max(shared, default=0) // 64 * 64
        wrapped = sum(name in _WRAPPERS for _, name, _ in calls)
        self._prompts.append(tokens)
        callers = [m for m in request.get("messages", []) if m.get("tool_calls")]
        has_reasoning = all(m.get("reasoning_content") == _THOUGHT for m in callers)
        self.served.append(Served(len(tokens), cached, broke, wrapped, has_reasoning))
        turn = Turn("" if calls else "Done.", calls=[Call(*call) for call in calls])
        turn.reasoning = "" if dialect is Responses else _THOUGHT
        # Claude Code drops the reasoning of a reply that names another model.
        envelope = Envelope(request["model"], len(tokens), cached, fragment=12)
        return Answer(written(dialect.name, turn, envelope, streams=True))

    def _call(self, request, prompt, name, arguments, call_id=None):
        declared = tool_names(request)
        wrapper = next((each for each in _WRAPPERS if each in declared), None)
        is_callable = name in declared or wrapper or not self._evidence
        if self._evidence.get(name, "") not in prompt or not is_callable:
            self.refused.append(f"no definition of {name} in the prompt")
            return None
        if name not in declared and wrapper:
            arguments = {"name": name, _WRAPPERS[wrapper]: arguments}
            name = wrapper
        call_id = call_id or f"call_{uuid.uuid4().hex[:24]}"
        return call_id, name, json.dumps(arguments, ensure_ascii=False)


def replies_since(request, marker):
    """The last match of `marker` in a user's message, and how many replies followed."""
    replies = 0
    in_reply = False
    for role, text in reversed(dialect_in(request).prompt(request)[1]):
        is_models = role in ("assistant", "call")
        replies += is_models and not in_reply
        in_reply = is_models
        if role == "user" and (found := marker.findall(text)):
            return found[-1], replies
    return None, replies
