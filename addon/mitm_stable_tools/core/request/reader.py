"""Cuts a request into pieces, reusing those of recent requests that it repeats.

Contract: the result is the same whatever is remembered. A piece is reused only where
the body holds its very bytes, and only if it is a string, array or object, whose own
last byte ends it.
"""

from collections import deque
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..limits import KNOWN_BYTES, KNOWN_REQUESTS, Unsupported
from .conversation import Body, EntryReader, Index, Item, Member
from .cursor import Cursor
from .prefixes import Prefixes

HISTORY = Member(b"", None)  # stands in a body's members where its items go
_SEARCHES = 16  # misses in one request at which other conversations are tried
_ITEM_OVERHEAD = 700  # bytes
_USUAL_TAIL = 8  # entries at a request's end, where its marks are


@dataclass(eq=False)
class RecentRequest:
    scope: str
    body: Body
    history: memoryview  # the client's bytes, from its first entry on
    ends: list[int]  # of each entry, in those
    prefixes: Prefixes | None  # at first, those of the request whose opening it has
    shared: int  # entries of that opening

    def hashed(self, seed: str, head_length: int) -> Prefixes:
        prefixes = Prefixes(seed, head_length)
        if self.prefixes:
            prefixes.adopt(self.prefixes, self.shared)
        prefixes.extend(self.body.items)
        self.prefixes = prefixes
        self.shared = len(self.body.items)
        return prefixes

    @cached_property
    def size(self) -> int:
        """Its bytes are held twice: whole, and in pieces."""
        whole = memoryview(self.history.obj).nbytes
        return 2 * whole + _ITEM_OVERHEAD * len(self.ends)


@dataclass
class Pieces:
    """A request whose new entries are parsed, but not yet read by a wire."""

    sent: bytes
    history: str  # the member that holds the entries
    scope: str
    members: dict[str, Member] = field(default_factory=dict)
    items: list[Any] = field(default_factory=list)  # None for each that is new
    new: dict[int, tuple[bytes, Any]] = field(default_factory=dict)
    start: int = 0  # of the history, in the body
    ends: list[int] = field(default_factory=list)  # counted from there
    source: RecentRequest | None = None  # the request that it last repeated
    reused: int = 0  # entries of that
    opening: RecentRequest | None = None  # the request whose first entries it has
    shared: int = 0  # how many

    def body(self, read: EntryReader) -> Body:
        for at, (raw, value) in self.new.items():
            try:
                self.items[at] = Item(raw, value, read)
            except Unsupported as refusal:
                place = f"{self.history}.{at}"
                raise Unsupported(str(refusal).replace("$", place, 1)) from None
        index = self.opening.body.index if self.opening else Index()
        return Body(self.members, self.items, index.continued(self.shared, self.items))


class Reader:
    def __init__(self) -> None:
        self._recent: deque[RecentRequest] = deque()  # the latest first
        self._size = 0

    def cut(self, body: bytes, history: str, scope: str) -> Pieces:
        """Requests of one `scope` must be of one endpoint."""
        recent = [earlier for earlier in self._recent if earlier.scope == scope]
        pieces = Pieces(body, history, scope)
        cursor = Cursor(body)
        if not cursor.take(b"{"):
            cursor.value()  # it says why, if this is no JSON at all
            raise Unsupported("the body is not an object with a model")
        while not cursor.take(b"}"):
            if pieces.members:
                cursor.expect(b",")
            key = cursor.key()
            if key in pieces.members:
                raise Unsupported("the body repeats a key")
            if key == history and cursor.take(b"["):
                pieces.members[key] = HISTORY
                _cut_history(cursor, recent, pieces)
            else:
                pieces.members[key] = _member(cursor, key, recent)
        cursor.expect_end()
        return pieces

    def keep(self, pieces: Pieces, read: EntryReader) -> RecentRequest:
        """Reads the new entries, and keeps the request for the next one to repeat."""
        opening = pieces.opening
        request = RecentRequest(
            scope=pieces.scope,
            body=pieces.body(read),
            history=memoryview(pieces.sent)[pieces.start :],
            ends=pieces.ends,
            prefixes=opening.prefixes if opening else None,
            shared=min(pieces.shared, opening.shared) if opening else 0,
        )
        source = pieces.source
        if source and 2 * pieces.reused >= len(source.ends):  # it is superseded
            self._recent.remove(source)
            self._size -= source.size
        self._recent.appendleft(request)
        self._size += request.size
        while len(self._recent) > KNOWN_REQUESTS or self._size > KNOWN_BYTES:
            self._size -= self._recent.pop().size
        return request


def _member(cursor: Cursor, key: str, recent: list[RecentRequest]) -> Member:
    for earlier in recent:
        member = earlier.body.members.get(key)
        if member is None or not isinstance(member.value, str | list | dict):
            continue
        if cursor.body.startswith(member.raw, cursor.at):
            cursor.at += len(member.raw)
            return member
    return Member(*cursor.value())


def _cut_history(cursor: Cursor, recent: list[RecentRequest], pieces: Pieces) -> None:
    pieces.start = cursor.at
    searches = _SEARCHES
    has_more = not cursor.take(b"]")
    while has_more:
        is_reused = bool(pieces.source and _reuse(cursor, pieces.source, pieces))
        if not is_reused and searches:
            searches -= 1
            is_reused = any(_reuse(cursor, earlier, pieces) for earlier in recent)
        if not is_reused:
            pieces.new[len(pieces.items)] = cursor.entry()
            pieces.items.append(None)
            pieces.ends.append(cursor.at - pieces.start)
        has_more = cursor.next_in_list()


def _reuse(cursor: Cursor, earlier: RecentRequest, pieces: Pieces) -> bool:
    """Takes the run of `earlier`'s entries that comes next, if there is one."""
    items = earlier.body.items
    first = len(pieces.items)
    if first >= len(items) or not cursor.body.startswith(items[first].raw, cursor.at):
        return False
    cursor.at += len(items[first].raw)
    shift = cursor.at - pieces.start - earlier.ends[first]
    last = _last_repeated(cursor, earlier, first)

    ends = earlier.ends[first : last + 1]
    pieces.ends += [end + shift for end in ends] if shift else ends
    pieces.items += items[first : last + 1]
    if pieces.source is not earlier:
        pieces.source = earlier
        pieces.reused = 0
    pieces.reused += len(ends)
    if first == 0 or _has_same_opening(pieces, earlier, first):
        pieces.opening = earlier
        pieces.shared = last + 1
    return True


def _has_same_opening(pieces: Pieces, earlier: RecentRequest, length: int) -> bool:
    """As when another conversation with this system prompt was tried first."""
    return (
        pieces.shared == length and pieces.items[:length] == earlier.body.items[:length]
    )


def _last_repeated(cursor: Cursor, earlier: RecentRequest, last: int) -> int:
    """Moves on while the body repeats `earlier`, in long strides and then by halves."""
    limit = len(earlier.ends) - 1
    guess = limit - _USUAL_TAIL
    while last < limit:
        if guess <= last:
            guess = (last + limit + 1) // 2
        stretch = earlier.history[earlier.ends[last] : earlier.ends[guess]]
        if cursor.body.startswith(stretch, cursor.at):
            cursor.at += len(stretch)
            last = guess
        else:
            limit = guess - 1
        guess = last
    return last
