"""What goes into the planner, and what comes out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from ..providers import Model, Route
from ..request.conversation import Body, Conversation
from ..request.prefixes import Prefixes
from ..request.tools import Tools
from ..settings import Settings
from ..wires.wire import Wire
from ..wires.writer import read_back
from .searches import Search, find_searches, search_tools

_BETAS = "anthropic-beta"
_DEFERRAL_BETA = "advanced-tool-use-"


@dataclass
class ClientRequest:
    """A selected model's request, as the client sent it."""

    wire: Wire
    conversation: Conversation
    prefixes: Prefixes
    route: Route
    model: Model
    settings: Settings

    @property
    def tools(self) -> Tools:
        return self.conversation.head.tools

    @cached_property
    def searches(self) -> list[Search]:
        names = search_tools(self.settings)
        return find_searches(self.conversation.body, names, self.wire.marks_deferred)

    @cached_property
    def offered(self) -> dict[str, str]:
        """The digests of its tools, less the deferred ones that nothing in it loads."""
        tools = self.tools
        if not self.wire.marks_deferred:
            return tools.digests
        body = self.conversation.body
        loaded = {name for search in self.searches for name in search.references}
        for at in body.index.referring:
            loaded.update(body.items[at].references)
        return {
            name: tool.digest
            for name, tool in tools.functions.items()
            if not tool.deferred or name in loaded
        }

    @property
    def new_loads(self) -> list[Search]:
        """Those that answer the model's last reply."""
        last_reply = max(self.conversation.last_replies, default=0)
        return [each for each in self.searches if each.loaded and each.at > last_reply]

    @property
    def opening(self) -> str:
        """A hash of all before the first reply, which is the same after a restart."""
        return self.prefixes[self.conversation.first_reply].hex()

    @property
    def asks_to_keep_thinking(self) -> bool:
        """We do, where the user wants that and the client does not say."""
        head = self.conversation.head
        is_open = head.takes_clear_thinking and head.clear_thinking is None
        return is_open and self.settings.keep_thinking and self.model.is_glm


class ChangedLine(NamedTuple):
    """Of the system prompt. Its text must not reach the disk."""

    number: int  # counted from 1
    text: str  # empty if it was removed
    was: str  # empty if it was added


@dataclass
class Rewrite:
    """A request before and after, and what we did to it."""

    request: ClientRequest
    edited: Body | None = None
    body: bytes | None = None  # None: forward the client's own bytes
    planned: bool = False  # we hold its tools
    wrapped: bool = False
    announced: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    options_used: list[str] = field(default_factory=list)  # "tools" for the wrapper
    gave_way: str = ""  # what failed, if the wrapper is given up at this request
    gave_way_before: bool = False  # at an earlier request of this conversation
    prompt_lines: list[ChangedLine] = field(default_factory=list)  # in its new note
    prompt_not_held: str = ""  # why a changed system prompt goes on as it is
    pin_would_hold: bool = False  # with `pin_system`, it would not have
    started_again: bool = False  # our outdated text had passed its bound
    drops_deferral: bool = False  # no tool is deferred any more
    advice: str = ""  # for the log to give once
    refusal: str = ""  # why it had to go on untouched

    @cached_property
    def forwarded(self) -> Conversation:
        return read_back(self.request.wire, self.edited) if self.edited else self.sent

    @property
    def sent(self) -> Conversation:
        return self.request.conversation

    @property
    def has_tools(self) -> bool:
        return bool(self.sent.head.tools.in_order)

    def changed_headers(self, sent: Mapping[str, str]) -> dict[str, str]:
        """The new value of each. An empty one means that the header goes.

        A host that is told of deferral may hide our tools behind a search of its own.
        """
        if not (self.drops_deferral and _DEFERRAL_BETA in sent.get(_BETAS, "")):
            return {}
        betas = [beta.strip() for beta in sent[_BETAS].split(",")]
        others = [beta for beta in betas if not beta.startswith(_DEFERRAL_BETA)]
        return {_BETAS: ",".join(others)}
