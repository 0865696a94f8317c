"""Which of a wire's words and numbers are no secret, and where its calls stand."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

from ....core.jsontext import Object

type Piece = tuple[Object, str]  # an object in an event, and the key of a call's piece


class StreamedCall(NamedTuple):
    name: str
    name_pieces: list[Piece]
    argument_pieces: list[Piece]
    cumulative: bool = False  # each piece repeats those before it


class WireShape(ABC):
    """What `scrub` has to know of a wire."""

    words: frozenset[str]  # its own keys and keywords
    numbers: frozenset[str]  # dotted paths, without list positions; `*` ends a prefix
    ids: frozenset[str]  # keys
    images: frozenset[str]  # keys
    arguments: frozenset[str]  # keys

    @abstractmethod
    def calls(self, events: list[Object], names: set[str]) -> Iterator[StreamedCall]:
        """The calls that a stream spreads over its events."""
