"""What goes into the planner, and what comes out."""

from dataclasses import dataclass, field
from functools import cached_property

from ..providers import Model, Route
from ..request.conversation import Conversation
from ..request.entry import Role
from ..request.prefixes import Prefixes
from ..request.tools import Tools
from ..settings import Settings
from ..wires.wire import Wire
from .searches import Search, find_searches, search_tools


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
        items = self.conversation.items
        replies = (at for at, item in enumerate(items) if item.role is Role.ASSISTANT)
        return self.prefixes[next(replies, len(items))].hex()


@dataclass
class Rewrite:
    """A request before and after, and what we did to it."""

    request: ClientRequest
    forwarded: Conversation
    body: bytes | None = None  # None: forward the client's own bytes
    planned: bool = False  # False: the options that need a plan have no effect
    wrapped: bool = False
    announced: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    options_used: list[str] = field(default_factory=list)  # "tools" for the wrapper
    gave_way: str = ""  # what failed, if the wrapper is given up at this request
    gave_way_before: bool = False  # at an earlier request of this conversation
    refusal: str = ""  # why it had to go on untouched

    @classmethod
    def unchanged(cls, request: ClientRequest, refusal: str = "") -> "Rewrite":
        return cls(request, request.conversation, refusal=refusal)

    @property
    def sent(self) -> Conversation:
        return self.request.conversation

    @property
    def has_tools(self) -> bool:
        return bool(self.sent.head.tools.in_order)
