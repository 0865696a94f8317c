"""What a model says in one reply, on whichever wire."""

from dataclasses import dataclass, field
from uuid import uuid4

_FRAGMENT = 16  # characters, so that nearly every call comes in several events


@dataclass
class Call:
    id: str
    name: str
    arguments: str
    namespace: str = ""  # only Responses has them


@dataclass
class Turn:
    text: str = ""
    reasoning: str = ""
    calls: list[Call] = field(default_factory=list)


@dataclass
class Envelope:
    """All that a reply holds besides the turn."""

    model: str
    prompt: int
    cached: int
    output: int = 1
    id: str = field(default_factory=lambda: uuid4().hex)
    fragment: int = _FRAGMENT

    def fragments(self, text: str) -> list[str]:
        starts = range(0, len(text), self.fragment)
        return [text[start : start + self.fragment] for start in starts]


def string(value: object) -> str:
    """A translator's reply may hold anything where text should be."""
    return value if isinstance(value, str) else ""
