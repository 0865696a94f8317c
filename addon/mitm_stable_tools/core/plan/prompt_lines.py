"""A system prompt as lines and their hashes. Only the hashes go into the ledger."""

from hashlib import blake2b

from ..jsontext import utf8
from .text_cache import by_text

_PROMPTS_READ = 64  # a team's conversations take turns
_CHARACTERS_A_GENERATION = 8_000_000
_OVERHEAD_A_LINE = 150


class Prompt:
    def __init__(self, parts: tuple[str, ...]) -> None:
        self.lines: list[str] = []
        self.hashes: list[str] = []
        self.layout: list[str] = []  # as a plan holds it: each part's hashes
        for part in parts:
            lines = part.split("\n")
            hashes = [blake2b(utf8(line), digest_size=8).hexdigest() for line in lines]
            self.lines += lines
            self.hashes += hashes
            self.layout.append(" ".join(hashes))
        self.texts = dict(zip(self.hashes, self.lines, strict=True))


prompt_of = by_text(Prompt, _PROMPTS_READ)


def hashes_in(layout: list[str]) -> list[str]:
    return " ".join(layout).split()


class LineMemory:
    """The lines of recent prompts, by their hashes. A restart loses them.

    When the newer half is full, the older half goes. A line that is used moves up.
    """

    def __init__(self) -> None:
        self._newer: dict[str, str] = {}
        self._older: dict[str, str] = {}
        self._size = 0

    def add(self, texts: dict[str, str]) -> None:
        if self._size > _CHARACTERS_A_GENERATION:
            self._older, self._newer, self._size = self._newer, {}, 0
        for line in texts.keys() - self._newer.keys():
            self._newer[line] = texts[line]
            self._size += len(texts[line]) + _OVERHEAD_A_LINE

    def find(self, hashes: set[str]) -> dict[str, str]:
        found = {
            line: half[line]
            for half in (self._older, self._newer)
            for line in hashes
            if line in half
        }
        self.add(found)
        return found
