"""Remembers what was worked out from a text, since each request repeats its texts."""

from collections.abc import Callable
from functools import lru_cache

type Texts = tuple[str, ...]

_CHARACTERS = 4_000_000  # in all
_LONG_TEXTS = 2


def by_text[T](work: Callable[[Texts], T], count: int) -> Callable[[Texts], T]:
    """It keeps that many results. Long texts are kept apart, so memory is bounded."""
    for_short = lru_cache(maxsize=count)(work)
    for_long = lru_cache(maxsize=_LONG_TEXTS)(work)

    def cached(texts: Texts) -> T:
        is_short = sum(map(len, texts)) * count <= _CHARACTERS
        return for_short(texts) if is_short else for_long(texts)

    return cached
