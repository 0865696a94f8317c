"""Whether a request that only grew in front of the translator only grew behind it."""

from collections import deque
from collections.abc import Iterator

from ....explain.difference import changed_lines
from ..check import Remark
from ..stand_in.prompt import Kind, Passage, Prompt

_REQUESTS_KEPT = 32  # subagents and side requests come between a conversation's own

type Passages = list[Passage]


class Prefixes:
    def __init__(self) -> None:
        self.compared = 0
        self._latest: deque[tuple[Passages, Passages]] = deque(maxlen=_REQUESTS_KEPT)

    def remarks(self, sent: Prompt, arrived: Prompt) -> Iterator[Remark]:
        earlier = [pair for pair in self._latest if _opens(pair[0], sent.passages)]
        self._latest.appendleft((sent.passages, arrived.passages))
        if not earlier:
            return
        self.compared += 1
        was_sent, had_arrived = max(earlier, key=lambda pair: len(pair[0]))
        if change := _first_change(had_arrived, arrived.passages):
            place, lines = change
            what = f"the request only grew, but behind the translator {place} changed"
            yield Remark("break", f"{what}, which breaks the cache", lines)
        elif _keeps_ids(was_sent, sent) and not _keeps_ids(had_arrived, arrived):
            what = "call ids change with each request, which breaks the cache"
            yield Remark("note", f"{what} of a model that is shown them")


def _opens(earlier: Passages, later: Passages) -> bool:
    return len(earlier) <= len(later) and all(map(_is_same, earlier, later))


def _is_same(old: Passage, new: Passage) -> bool:
    return (old.kind, old.speaker, old.text) == (new.kind, new.speaker, new.text)


def _first_change(old: Passages, new: Passages) -> tuple[str, list[str]] | None:
    for was, now in zip(old, new, strict=False):
        # A translator may merge a new message into the last one.
        is_continued = was is old[-1] and _shown(now).startswith(_shown(was))
        if not (_is_same(was, now) or is_continued):
            return was.place, changed_lines(_shown(was), _shown(now))
    if gone := old[len(new) :]:
        return gone[0].place, changed_lines(_shown(gone[0]), "")
    return None


def _shown(passage: Passage) -> str:
    return f"[{passage.speaker} {passage.kind}]\n{passage.text}"


def _keeps_ids(earlier: Passages, later: Prompt) -> bool:
    old = [passage for passage in earlier if passage.kind is Kind.CALL]
    pairs = zip(old, later.of(Kind.CALL), strict=False)
    return all(was.call_id == now.call_id for was, now in pairs)
