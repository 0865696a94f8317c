"""One view of a conversation for both wires, and the hashes by which it is recognised."""

from collections.abc import Iterator, Sequence
from hashlib import sha256
from itertools import chain, islice

from .content import text_of
from .jsontext import Object
from .shapes import Wire

# Role, call ids and text: the part of a message that stays put. Tool results get cleared, and the system prompt holds
# the nudge, so their text is left out. A plain tuple, since a long history makes thousands.
type Turn = tuple[str, str, str]

SYSTEM_PROMPT: Turn = ("system", "", "")


def turns_of(history: list[Object], wire: Wire) -> list[Turn]:
    turns = list(map(_chat_turn if wire == "chat" else _lite_turn, history))
    if turns and turns[0][0] in ("system", "developer"):
        turns[0] = SYSTEM_PROMPT
    return turns


def _chat_turn(message: Object) -> Turn:
    role, calls = message["role"], message.get("tool_calls")
    if role == "tool":
        return role, message.get("tool_call_id") or "", ""
    return role, " ".join([call.get("id") or "" for call in calls]) if calls else "", text_of(message.get("content"))


def _lite_turn(item: Object) -> Turn:
    kind, call_id = item.get("type", "message"), item.get("call_id") or ""
    if kind.endswith("_output"):
        return ("tool", call_id, "")
    return (item.get("role", "assistant"), call_id, text_of(item.get("content")))


def prefix_hashes(scope: str, turns: Sequence[Turn]) -> Iterator[tuple[int, bytes]]:
    """Each prefix's length and hash, longest first. Mostly only the first few are wanted, so they come in batches."""
    end, batch = len(turns), 8
    while end:
        start = max(0, end - batch)
        running, hashes = sha256(scope.encode() + _spelled(turns[:start])), []
        for at in range(start, end):
            running.update(_spelled(turns[at : at + 1]))
            hashes.append((at + 1, running.digest()))
        yield from reversed(hashes)
        end, batch = start, batch * 8


def _spelled(turns: Sequence[Turn]) -> bytes:
    return "\0".join(["", *chain.from_iterable(turns)]).encode("utf-8", "surrogatepass")


def last_replies(turns: Sequence[Turn]) -> list[int]:
    """Where the model's last two replies begin, which is the length of the request that each answered."""
    backwards = range(len(turns) - 1, -1, -1)
    starts = (at for at in backwards if turns[at][0] == "assistant" and (at == 0 or turns[at - 1][0] != "assistant"))
    return sorted(islice(starts, 2))


def shortest_predecessor(starts: list[int]) -> int:
    """The request before this one lacked only the last reply. A shorter prefix is older, or another conversation's."""
    return starts[-2] + 1 if len(starts) > 1 else 1
