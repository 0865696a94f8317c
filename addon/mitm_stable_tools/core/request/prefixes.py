"""The hashes by which the ledger recognises a history."""

from hashlib import sha256

from .conversation import Item


class Prefixes:
    """A hash of each prefix, without the head, which changes as a conversation goes."""

    def __init__(self, seed: str, head_length: int) -> None:
        self.seed = seed
        self._head_length = head_length
        self._states = [sha256(seed.encode())]

    def adopt(self, earlier: "Prefixes", shared: int) -> None:
        """Takes over the work on the first entries of an earlier request."""
        if (earlier.seed, earlier._head_length) == (self.seed, self._head_length):
            self._states = earlier._states[: shared + 1]

    def extend(self, items: list[Item]) -> None:
        state = self._states[-1]
        for at in range(len(self._states) - 1, len(items)):
            state = state.copy()
            if at >= self._head_length:
                state.update(items[at].turn)
            self._states.append(state)

    def __getitem__(self, length: int) -> bytes:
        return self._states[length].digest()
