"""What a wire must provide. Nothing outside `wires/` knows a wire's field names."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from ..jsontext import Object
from ..reply.format import ReplyFormat
from ..request.conversation import Body, Conversation, Head, Member
from ..request.entry import Content, Entry
from ..request.tools import Tool, Tools


class Note(NamedTuple):
    """Text to add at the end of one of an entry's results."""

    slot: int  # which of the entry's results
    text: str
    replaces: bool = False  # the result is a load's stand-in: keep only `rest` of it
    rest: Content = None


class Edit(NamedTuple):
    """All that changes in one entry."""

    wrap: frozenset[str] = frozenset()  # its calls of these become the wrapper's
    notes: tuple[Note, ...] = ()
    spell_reference: Callable[[str], str] | None = None  # the words for a tool's name
    demote: bool = False  # from a system message to a user's reminder
    joined: tuple[bytes, ...] = ()  # system entries that become reminders in its result
    system: tuple[str, ...] | None = None  # it holds the system prompt: the new texts
    catalog: bytes | None = None  # it holds the tools: the new ones


@dataclass
class Edits:
    """The changed positions of a request."""

    members: dict[str, Member] = field(default_factory=dict)
    entries: dict[int, Edit] = field(default_factory=dict)
    # Ahead of each: new entries, and the positions of entries that move there.
    inserts: dict[int, list[Object | int]] = field(default_factory=dict)
    dropped: set[int] = field(default_factory=set)

    def amend(self, at: int, **changes: object) -> None:
        self.entries[at] = self.entries.get(at, Edit())._replace(**changes)  # type: ignore[arg-type]

    def insert(self, at: int, entry: Object) -> None:
        self.inserts.setdefault(at, []).append(entry)

    def move(self, at: int, ahead_of: int) -> None:
        self.dropped.add(at)
        self.inserts.setdefault(ahead_of, []).append(at)

    def join(self, at: int, raw: bytes, results: int) -> None:
        """Moves the system entry at `at` into the entry at `results`."""
        self.dropped.add(at)
        self.amend(results, joined=(*self.entries.get(results, Edit()).joined, raw))

    def __bool__(self) -> bool:
        return bool(self.members or self.entries or self.inserts or self.dropped)


class Wire(ABC):
    name: str  # stored in ledgers and recordings
    path: str  # how its URL ends. Wires that share one must read entries alike.
    history: str  # the member that holds the entries
    noun = "message"  # what its users call an entry
    marks_deferred = False  # a request says which tools are deferred, and which loaded
    declares_in_history = False  # it can add a tool mid-history, so needs no wrapper
    deepseek_request: str | None = None  # the class that reads it in deepseek-recipe
    replies: ReplyFormat

    def claims(self, body: Body) -> bool:
        return True

    # Reading. Each raises Unsupported for a shape that it does not know.

    @abstractmethod
    def head(self, body: Body) -> Head: ...

    @abstractmethod
    def entry(self, raw: Object) -> Entry: ...

    @abstractmethod
    def tools_in(self, catalog: bytes) -> Tools: ...

    # Catalogs: the tools as we forward them, in the wire's own form.

    @abstractmethod
    def catalog_as_sent(self, conversation: Conversation) -> bytes: ...

    @abstractmethod
    def catalog_of(
        self, conversation: Conversation, tools: list[Tool], wrapper: Object | None
    ) -> bytes:
        """`wrapper` is a name, a description and parameters."""

    def with_hosted_tools(self, conversation: Conversation, catalog: bytes) -> bytes:
        """A catalog holds none, so they are taken from each request anew."""
        return catalog

    # Writing. Each builds new objects, and keeps the fields that it does not know.

    @abstractmethod
    def set_tools(
        self, conversation: Conversation, catalog: bytes, edits: Edits
    ) -> None: ...

    def set_system_member(
        self, conversation: Conversation, texts: tuple[str, ...], edits: Edits
    ) -> None:
        """Needed where a system prompt may stand outside the history."""
        raise NotImplementedError

    @abstractmethod
    def set_user_id(
        self, conversation: Conversation, user_id: str, edits: Edits
    ) -> None: ...

    def keep_thinking(self, conversation: Conversation, edits: Edits) -> None:
        """Needed where `Head.takes_clear_thinking`."""
        raise NotImplementedError

    @abstractmethod
    def edited(self, raw: Object, edit: Edit) -> Object: ...

    @abstractmethod
    def text_entry(self, role: str, text: str) -> Object: ...

    def declaration(self, definitions: list[Object]) -> Object:
        """Needed where `declares_in_history`."""
        raise NotImplementedError
