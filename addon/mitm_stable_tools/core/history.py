"""One view of a conversation for both wires, and the hashes by which it is recognised."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from .content import text_of
from .jsontext import Object
from .shapes import Wire


class Turn(NamedTuple):
    """The part of a message that stays put. Tool results get cleared, and the system prompt holds the nudge."""

    role: str
    call_ids: str
    text: str


SYSTEM_PROMPT = Turn("system", "", "")


def turns_of(history: list[Object], wire: Wire) -> list[Turn]:
    turns = list(map(_chat_turn if wire == "chat" else _lite_turn, history))
    if turns and turns[0].role in ("system", "developer"):
        turns[0] = SYSTEM_PROMPT
    return turns


def _chat_turn(message: Object) -> Turn:
    if message["role"] == "tool":
        return Turn("tool", message.get("tool_call_id") or "", "")
    call_ids = " ".join([call.get("id") or "" for call in message.get("tool_calls") or ()])
    return Turn(message["role"], call_ids, text_of(message.get("content")))


def _lite_turn(item: Object) -> Turn:
    kind, call_id = item.get("type", "message"), item.get("call_id") or ""
    if kind.endswith("_output"):
        return Turn("tool", call_id, "")
    return Turn(item.get("role", "assistant"), call_id, text_of(item.get("content")))


def prefix_hashes(scope: str, turns: Sequence[Turn]) -> list[bytes]:
    """Item `n` stands for the first `n` turns."""
    hashes = [scope.encode()]
    for role, call_ids, text in turns:
        spelled = f"{role}\0{call_ids}\0{text}".encode(errors="surrogatepass")
        hashes.append(hashlib.sha256(hashes[-1] + spelled).digest())
    return hashes


def reply_starts(turns: Sequence[Turn]) -> list[int]:
    """Where each of the model's replies begins, which is the length of the request that it answered."""
    return [
        i for i, turn in enumerate(turns) if turn.role == "assistant" and (i == 0 or turns[i - 1].role != turn.role)
    ]


def shortest_predecessor(starts: list[int]) -> int:
    """The request before this one lacked only the last reply. A shorter prefix is older, or another conversation's."""
    return starts[-2] + 1 if len(starts) > 1 else 1
