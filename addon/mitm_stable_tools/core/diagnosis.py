"""Names the first thing that a forwarded request changed in its conversation's prefix. Keeps hashes, not text."""

from array import array
from collections import deque
from dataclasses import dataclass
from itertools import count

from .content import content_of, text_of
from .engine import Outcome
from .history import SYSTEM_PROMPT, last_replies, shortest_predecessor, turns_of
from .jsontext import Object, dumps
from .shapes import HISTORY, Wire
from .usage import Usage

BREAK = "cache break"
PROVIDER_MISS = "prefix intact, but the provider missed"
_REMEMBERED_REQUESTS = 512
_CACHE_GRANULARITY = 256  # providers cache whole blocks of tokens
_SETTINGS = ("reasoning_effort", "reasoning", "thinking", "enable_thinking", "chat_template_kwargs")
_REASONING = ("reasoning_content", "reasoning", "encrypted_content")
_SUGGESTION = "; --set stable_tools_always=true prevents this"


@dataclass(slots=True)
class Fingerprint:
    scope: str
    model: str
    settings: tuple[int, ...]
    tool_names: str  # one a line
    tools: array[int]
    thread: array[int]  # what identifies each message
    contents: array[int]
    reasoning: array[int]  # 0 for none
    last_system: int
    conversation: int = 0
    usage: Usage | None = None


@dataclass
class Diagnosis:
    current: Fingerprint
    previous: Fingerprint | None
    cause: str  # of a break

    def verdict(self, usage: Usage | None) -> str:
        """Also notes the counters, to judge the conversation's next request by."""
        self.current.usage = usage
        if self.previous is None:
            return "new conversation"
        if self.cause:
            return f"{BREAK}: {self.cause}"
        before = self.previous.usage
        if before and usage and usage.cached is not None and usage.cached < 0.9 * before.prompt - _CACHE_GRANULARITY:
            return PROVIDER_MISS
        return "prefix intact"


class Diagnostician:
    def __init__(self) -> None:
        self._recent: deque[Fingerprint] = deque(maxlen=_REMEMBERED_REQUESTS)
        self._conversations = count(1)

    def examine(self, scope: str, outcome: Outcome) -> Diagnosis:
        current, starts = _fingerprint(scope, outcome.request, outcome.wire)
        previous, cause = None, ""
        for candidate in self._predecessors(current, starts):
            difference = _first_difference(candidate, current, outcome.wire)
            # Before any reply, a difference means another conversation with the same opening.
            if not difference or (starts and previous is None):
                previous, cause = candidate, difference
            if not difference:
                break
        if cause.startswith("tool") and outcome.always_would_help:
            cause += _SUGGESTION
        current.conversation = previous.conversation if previous else next(self._conversations)
        self._recent.appendleft(current)
        return Diagnosis(current, previous, cause)

    def _predecessors(self, current: Fingerprint, starts: list[int]) -> list[Fingerprint]:
        """Requests that this one may continue, likeliest first. Forks are no prefix of it, so they drop out."""
        size, shortest = len(current.thread), shortest_predecessor(starts)
        earlier = [old for old in self._recent if old.scope == current.scope and 0 < len(old.thread) <= size]
        near = [old for old in earlier if len(old.thread) >= shortest]
        # Failing an exact prefix: the request that the last reply answered, since edited. Then any older prefix.
        return (
            _prefixes(near, current)
            or [old for old in near if starts and len(old.thread) == starts[-1] and _mostly_same(old, current)]
            or _prefixes(earlier, current)[:1]
        )


def _prefixes(requests: list[Fingerprint], current: Fingerprint) -> list[Fingerprint]:
    thread = current.thread
    found = [
        old
        for old in requests
        if old.thread[-1] == thread[len(old.thread) - 1] and old.thread == thread[: len(old.thread)]
    ]
    return sorted(found, key=lambda old: -len(old.thread))


def _mostly_same(old: Fingerprint, new: Fingerprint) -> bool:
    same = sum(a == b for a, b in zip(old.thread[1:], new.thread[1:], strict=False))
    return same > 1 and 2 * same >= len(old.thread) - 1


def _fingerprint(scope: str, request: Object, wire: Wire) -> tuple[Fingerprint, list[int]]:
    history = request[HISTORY[wire]]
    turns = turns_of(history, wire)
    tools = request["tools"] if wire == "chat" else history[0].get("tools", [])
    names = (tool.get("function", tool) if wire == "chat" else tool for tool in tools)
    fingerprint = Fingerprint(
        scope,
        request["model"],
        tuple(hash(dumps(request.get(key))) for key in (*_SETTINGS, "instructions")),
        "\n".join(str(named.get("name", named.get("type"))).replace("\n", " ") for named in names),
        array("q", [hash(dumps({**tool, "cache_control": None})) for tool in tools]),
        array("q", map(hash, turns)),
        array("q", map(_content_hash, history)),
        array("q", map(_reasoning_hash, history)),
        max((at for at, (role, _, _) in enumerate(turns) if role == "system"), default=0),
    )
    return fingerprint, last_replies(turns)


def _content_hash(entry: Object) -> int:
    content = content_of(entry)
    if isinstance(content, list):
        images = [{**part, "cache_control": None} for part in content if "text" not in part]
        content = text_of(content) + (dumps(images).decode() if images else "")
    calls = entry.get("tool_calls") or entry.get("arguments") or (entry.get("tools") if "type" in entry else None)
    return hash((content or "", dumps(calls) if calls else None))


def _reasoning_hash(entry: Object) -> int:
    for key in _REASONING:
        if value := entry.get(key):
            return hash(value if isinstance(value, str) else dumps(value))
    return 0


def _first_difference(old: Fingerprint, new: Fingerprint, wire: Wire) -> str:
    if old.model != new.model:
        return f"the model changed from {old.model} to {new.model}"
    for key, before, after in zip(_SETTINGS, old.settings, new.settings, strict=False):
        if before != after:
            return f"the reasoning setting {key} changed"
    if old.tools != new.tools:
        return _tool_difference(old, new)
    if old.settings != new.settings:
        return "the system prompt changed"
    size, noun = len(old.thread), "message" if wire == "chat" else "item"
    if (old.thread, old.contents, old.reasoning) != (new.thread[:size], new.contents[:size], new.reasoning[:size]):
        for at in range(size):
            if (old.thread[at], old.contents[at]) != (new.thread[at], new.contents[at]):
                return (
                    "the system prompt changed" if old.thread[at] == hash(SYSTEM_PROMPT) else f"{noun} {at + 1} changed"
                )
            if old.reasoning[at] != new.reasoning[at]:
                return f"reasoning was {'changed in' if new.reasoning[at] else 'dropped from'} {noun} {at + 1}"
    if new.last_system >= size and "v4-pro" in new.model.lower():
        return f"message {new.last_system + 1} is a system message, which this model moves to the top"
    return ""


def _tool_difference(old: Fingerprint, new: Fingerprint) -> str:
    before, after = (dict(zip(side.tool_names.split("\n"), side.tools, strict=False)) for side in (old, new))
    changes = [f"{name} was added" for name in after if name not in before]
    changes += [f"{name} was removed" for name in before if name not in after]
    changes += [f"{name} changed" for name in after if before.get(name, after[name]) != after[name]]
    if not changes:
        return "tools were reordered"
    return f"tool {changes[0]}" + (f" (and {len(changes) - 1} more)" if len(changes) > 1 else "")
