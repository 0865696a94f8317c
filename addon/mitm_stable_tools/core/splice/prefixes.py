"""The hashes by which the ledger recognises a history."""

from hashlib import sha256

from ..conversation import Conversation

# The system prompt and a leading list of tools change while a conversation lasts.
_HEAD_TURN = b"\0system\0\0"


class Prefixes:
    """A hash of each prefix. Those that an `earlier` request shares are not redone."""

    def __init__(
        self,
        seed: str,
        conversation: Conversation,
        earlier: "Prefixes | None" = None,
        head_length: int | None = None,
    ) -> None:
        if head_length is None:
            head_length = conversation.head.length
        self._seed = seed
        self._turns = [item.turn for item in conversation.items]
        self._turns[:head_length] = [_HEAD_TURN] * head_length
        self._states = [sha256(seed.encode())]
        if earlier and earlier._seed == seed:
            self._states = earlier._states[: _shared(earlier._turns, self._turns) + 1]
        state = self._states[-1]
        for turn in self._turns[len(self._states) - 1 :]:
            state = state.copy()
            state.update(turn)
            self._states.append(state)

    def __getitem__(self, length: int) -> bytes:
        return self._states[length].digest()


def _shared(old: list[bytes], new: list[bytes]) -> int:
    if new[: len(old)] == old:
        return len(old)
    for at, (before, after) in enumerate(zip(old, new, strict=False)):
        if before != after:
            return at
    return len(new)
