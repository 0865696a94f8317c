"""Cuts a request into pieces, reusing those of recent requests that it repeats.

Contract: the result is the same whatever is remembered. A piece is reused only where
the body holds its very bytes, and only if it is a string, array or object, whose own
last byte ends it.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ..conversation import Body, EntryReader, Item, Member
from ..jsontext import not_json
from ..limits import KNOWN_BYTES, KNOWN_REQUESTS, Unsupported
from .cursor import Cursor
from .prefixes import Prefixes

HISTORY = Member(b"", None)  # stands in a body's members where its items go
_SEARCHES = 16  # misses in one request at which other conversations are tried
_ITEM_OVERHEAD = 600  # bytes


@dataclass(eq=False)
class Known:
    scope: str
    body: Body
    size: int
    prefixes: Prefixes | None = None


@dataclass
class Pieces:
    """A request whose new entries are parsed, but not yet read by a wire."""

    members: dict[str, Member] = field(default_factory=dict)
    entries: list[Item | tuple[bytes, Any]] = field(default_factory=list)
    source: Known | None = None  # the request that it repeats
    reused: int = 0

    def body(self, history: str, read: EntryReader) -> Body:
        items = []
        try:
            for entry in self.entries:
                items.append(entry if isinstance(entry, Item) else Item(*entry, read))
        except Unsupported as refusal:
            place = f"{history}.{len(items)}"
            raise Unsupported(str(refusal).replace("$", place, 1)) from None
        return Body(self.members, items)


class Reader:
    def __init__(self) -> None:
        self._known: deque[Known] = deque()  # the latest first

    def cut(self, body: bytes, history: str, scope: str) -> Pieces:
        """Requests of one `scope` must be of one endpoint."""
        recent = [known for known in self._known if known.scope == scope]
        pieces = Pieces()
        cursor = Cursor(body)
        if not cursor.take(b"{"):
            cursor.value()  # it says why, if this is no JSON at all
            raise Unsupported("the body is not an object with a model")
        while not cursor.take(b"}"):
            if pieces.members:
                cursor.expect(b",")
            _, key = cursor.value()
            if not isinstance(key, str):
                raise not_json(ValueError("a key is not a string"))
            if key in pieces.members:
                raise Unsupported("the body repeats a key")
            cursor.expect(b":")
            if key == history and cursor.take(b"["):
                pieces.members[key] = HISTORY
                _cut_history(cursor, recent, pieces)
            else:
                pieces.members[key] = _member(cursor, key, recent)
        cursor.expect_end()
        return pieces

    def keep(self, scope: str, pieces: Pieces, body: Body, size: int) -> Known:
        known = Known(scope, body, size + _ITEM_OVERHEAD * len(body.items))
        if source := pieces.source:
            known.prefixes = source.prefixes
            if 2 * pieces.reused >= len(source.body.items):  # it is superseded
                self._known.remove(source)
        self._known.appendleft(known)
        total = sum(each.size for each in self._known)
        while len(self._known) > KNOWN_REQUESTS or total > KNOWN_BYTES:
            total -= self._known.pop().size
        return known


def _member(cursor: Cursor, key: str, recent: list[Known]) -> Member:
    for known in recent:
        member = known.body.members.get(key)
        if member is None or not isinstance(member.value, str | list | dict):
            continue
        if cursor.body.startswith(member.raw, cursor.at):
            cursor.at += len(member.raw)
            return member
    return Member(*cursor.value())


def _cut_history(cursor: Cursor, recent: list[Known], pieces: Pieces) -> None:
    searches = _SEARCHES
    while not cursor.take(b"]"):
        if pieces.entries:
            cursor.expect(b",")
        if pieces.source and _reuse(cursor, pieces.source, pieces):
            continue
        if searches:
            searches -= 1
            if any(_reuse(cursor, known, pieces) for known in recent):
                continue
        pieces.entries.append(cursor.value())


def _reuse(cursor: Cursor, known: Known, pieces: Pieces) -> bool:
    """Takes the run of `known`'s entries that comes next, if there is one."""
    items = known.body.items
    starts_with = cursor.body.startswith
    first = len(pieces.entries)
    index = first
    at = cursor.at
    while index < len(items) and starts_with(items[index].raw, at):
        at += len(items[index].raw)
        cursor.at = at
        index += 1
        if starts_with(b",{", at):
            at += 1
        elif starts_with(b", {", at):
            at += 2
        else:
            break
    if index == first:
        return False
    if pieces.source is not known:
        pieces.source = known
        pieces.reused = 0
    pieces.entries += items[first:index]
    pieces.reused += index - first
    return True
