"""A request, as the pieces of JSON that it is made of and what was read from them.

A piece never changes once it is made, so later requests share it, along with all that
was worked out about it.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any

from ..jsontext import Object, dumps, loads, utf8
from .entry import Entry, Role, is_random_id
from .mark import MARK, column, mark_of
from .tools import Tools

_CALLS_TRIED = 3  # a random id may look counted by chance

type EntryReader = Callable[[Object], Entry]


class Member:
    """A top-level member of the request, other than its history."""

    def __init__(self, raw: bytes, value: Any) -> None:
        self.raw = raw
        self.value = value
        self._tools: dict[object, Tools] = {}

    @classmethod
    def of(cls, value: Any) -> "Member":
        return cls(dumps(value), value)

    def tools(self, read: Callable[[Any], Tools]) -> Tools:
        if read not in self._tools:
            self._tools[read] = read(self.value)
        return self._tools[read]


@lru_cache(maxsize=8)
def parsed(raw: bytes) -> Member:
    """For catalogs, which come out of the ledger anew with each request."""
    return Member(raw, loads(raw))


class Item:
    """An entry of the history. Of its text, only `raw` and `turn` are kept."""

    __slots__ = (
        "_entry",
        "_read",
        "answers",
        "calls",
        "declares",
        "edited",
        "has_text",
        "mark",
        "raw",
        "references",
        "role",
        "speaker",
        "turn",
    )

    def __init__(self, raw: bytes, value: Object, read: EntryReader) -> None:
        entry = read(value)
        self.raw = raw
        self.role = entry.role
        self.speaker, _, text = entry.identity  # its role, as the wire names it
        self.has_text = bool(text)
        # What the ledger knows it by. Some agents make call ids anew in each request.
        called = " ".join([call.name for call in entry.calls])
        shape = f"{self.speaker} {entry.role} {len(entry.results)} {called}"
        # Text beside a result is a reminder or a status, which may not last.
        self.turn = utf8(f"\0{shape}\0{'' if entry.results else text}")
        self.mark = mark_of(entry, self.turn)
        self.calls = tuple([(call.id, call.name) for call in entry.calls])
        self.answers = tuple([result.call_id for result in entry.results])
        self.declares = entry.declares
        self.references = entry.references
        self.edited: tuple[object, Item] | None = None  # the last edit, and its result
        self._read = read
        self._entry: Entry | None = None

    @classmethod
    def of(cls, value: Object, read: EntryReader) -> "Item":
        return cls(dumps(value), value, read)

    @property
    def is_system(self) -> bool:
        return self.role in (Role.SYSTEM, Role.DEVELOPER)

    @property
    def entry(self) -> Entry:
        """Few entries are ever needed whole, so this reads it again."""
        if self._entry is None:
            self._entry = self._read(loads(self.raw))
        return self._entry


@dataclass
class Index:
    """Where things stand in a history, so that no request has to walk all of it again.

    Each list holds positions, in order.
    """

    marks: bytes = b""
    callers: dict[str, list[int]] = field(default_factory=dict)  # of each tool
    system: list[int] = field(default_factory=list)
    declaring: list[int] = field(default_factory=list)
    referring: list[int] = field(default_factory=list)

    def continued(self, shared: int, items: Sequence[Item]) -> "Index":
        """For a history whose first `shared` entries are those of this one."""

        def kept(positions: list[int]) -> list[int]:
            return positions[: bisect_left(positions, shared)]

        tail = items[shared:]
        index = Index(
            self.marks[: shared * MARK.size] + b"".join([item.mark for item in tail]),
            {name: kept(positions) for name, positions in self.callers.items()},
            kept(self.system),
            kept(self.declaring),
            kept(self.referring),
        )
        for at, item in enumerate(tail, shared):
            for _, name in item.calls:
                index.callers.setdefault(name, []).append(at)
            if item.is_system:
                index.system.append(at)
            if item.declares:
                index.declaring.append(at)
            if item.references:
                index.referring.append(at)
        return index


@dataclass
class Body:
    members: dict[str, Member]  # in the client's order; the history's is a stand-in
    items: list[Item]
    index: Index

    def get(self, key: str) -> Any:
        member = self.members.get(key)
        return member.value if member else None


@dataclass
class Head:
    """All that comes ahead of the conversation."""

    model: str
    tools: Tools
    system: tuple[str, ...] = ()  # the text of each part
    system_is_string: bool = False  # on a wire where it may also be a list of parts
    length: int = 0  # how many of the history's entries belong to the head
    system_entries: int = 0  # how many of those hold the system prompt's last parts
    declares_later: bool = False  # the client adds tools mid-history by itself
    refusal: str = ""  # why the request has to be left whole
    tools_off: bool = False  # by tool_choice
    requires_call: bool = False  # of any tool, by tool_choice
    chosen_tools: set[str] = field(default_factory=set)  # named by tool_choice
    thinks: bool = True
    effort: str = ""
    reasoning: Object = field(default_factory=dict)  # each such setting, as it came
    takes_clear_thinking: bool = False
    clear_thinking: bool | None = None
    user_id: object = None
    cache_key: object = None  # a gateway may route by it

    def with_leading_system(self, items: list[Item]) -> "Head":
        """System and developer messages ahead of the conversation are its prompt."""
        for item in islice(items, self.length, None):
            if not item.is_system or item.entry.attachments:
                break
            self.system += item.entry.texts
            self.system_entries += 1
            self.length += 1
        return self


@dataclass
class Conversation:
    body: Body
    head: Head

    @property
    def items(self) -> list[Item]:
        return self.body.items

    @cached_property
    def marks(self) -> bytes:
        """Of the entries after the head."""
        return self.body.index.marks[self.head.length * MARK.size :]

    @property
    def history_tokens(self) -> int:
        """A rough count."""
        return sum(column(self.marks, "tokens"))

    @cached_property
    def last_replies(self) -> list[int]:
        """Where the last two replies begin: the length of the request each answered."""
        items = self.items
        starts = (
            at
            for at in reversed(range(len(items)))
            if items[at].role is Role.ASSISTANT
            and (at == 0 or items[at - 1].role is not Role.ASSISTANT)
        )
        return sorted(islice(starts, 2))

    @property
    def shortest_predecessor(self) -> int:
        """The request before this one lacked only the last reply, and what followed.

        A shorter prefix is older, or another conversation's.
        """
        if len(self.last_replies) < 2:
            return 1
        return self.last_replies[0] + 1

    @cached_property
    def first_reply(self) -> int:
        """Where it begins. With no reply, the history's length."""
        items = self.items
        replies = (at for at, item in enumerate(items) if item.role is Role.ASSISTANT)
        return next(replies, len(items))

    @cached_property
    def first_random_call(self) -> tuple[int, str] | None:
        """The position and id of a call that no other conversation can hold."""
        calls = (
            (at, id_) for at, item in enumerate(self.items) for id_, _ in item.calls
        )
        first = islice(calls, _CALLS_TRIED)
        return next((call for call in first if is_random_id(call[1])), None)

    @cached_property
    def lasting_length(self) -> int:
        """How many entries the next request is sure to repeat.

        A last message that answers no reply may be a status, which that one leaves out.
        """
        items = self.items
        if len(items) < self.head.length + 2 or items[-2].role is Role.ASSISTANT:
            return len(items)
        may_pass = items[-1].is_system or items[-1].role is Role.USER
        return len(items) - may_pass
