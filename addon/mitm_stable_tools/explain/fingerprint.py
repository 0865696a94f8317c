"""What a provider's cache can see of a request, as hashes and rough token counts."""

import struct
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import starmap
from typing import NamedTuple, Self
from zlib import crc32

from ..core.jsontext import dumps, utf8
from ..core.plan.nudge import before_nudge
from ..core.plan.rewrite import Rewrite
from ..core.plan.stabilisers import billing_line
from ..core.printable import printable
from ..core.providers import Model, maker_of
from ..core.request.conversation import Conversation
from ..core.request.entry import Role
from ..core.request.mark import MARK, Mark, column, rough_tokens
from .verdict import Cause

_SYSTEM_BLOCK_BYTES = 512
_BLOCK = struct.Struct("<2I")

type Block = tuple[int, int]  # a hash, and a rough count of tokens


class Label(NamedTuple):
    """A short value by which a provider may tell one cache from another."""

    cause: Cause  # what a change of it is called
    value: int
    certain: bool  # it is known to matter on this route


@dataclass(eq=False)
class Marks:
    """A request's history."""

    marks: bytes  # one for each entry
    replies: list[int]  # where the last two begin

    @staticmethod
    def of(conversation: Conversation) -> "Marks":
        replies = [at - conversation.head.length for at in conversation.last_replies]
        return Marks(conversation.marks, replies)

    def __len__(self) -> int:
        return len(self.marks) // MARK.size

    def __getitem__(self, at: int) -> Mark:
        return Mark(*MARK.unpack_from(self.marks, at * MARK.size))

    def column(self, field: str) -> memoryview:
        return column(self.marks, field)

    @cached_property
    def thread(self) -> bytes:
        return self.column("thread").tobytes()

    def thread_ahead_of(self, at: int) -> bytes:
        return memoryview(self.thread).cast("I")[:at].tobytes()

    @cached_property
    def gists(self) -> bytes:
        return self.column("gist").tobytes()

    @cached_property
    def roles(self) -> bytes:
        return self.marks[MARK.size - 4 :: MARK.size]  # the last field's low byte

    @property
    def last_reply(self) -> int:
        """Where it begins, which is the length of the request that it answered."""
        return self.replies[-1] if self.replies else len(self)

    @property
    def last_user(self) -> int:
        return self.roles.rfind(Role.USER)

    def up_to(self, length: int) -> Self:
        if length >= len(self):
            return self
        return replace(self, marks=self.marks[: length * MARK.size], replies=[])


@dataclass(eq=False)
class Fingerprint(Marks):
    model: str
    level: str  # of reasoning, as the prompt says it
    reasoning: dict[str, int]  # each such setting
    labels: tuple[Label, ...]
    tools_off: bool
    tools: tuple[tuple[str, int, int], ...]  # each one's name, hash and tokens
    system: int
    system_without_nudge: int
    head: bytes  # the blocks that come ahead of the history, in order, packed
    head_tokens: int

    @cached_property
    def tokens(self) -> int:
        return self.head_tokens + sum(self.column("tokens"))

    def tokens_ahead_of(self, at: int) -> int:
        return self.tokens - sum(self.column("tokens")[at:])

    @property
    def size(self) -> int:
        """About how many bytes it holds."""
        return len(self.marks) * 4 // 3 + len(self.head) + 200 * len(self.tools) + 2000

    def shared_tokens(self, old: "Fingerprint") -> int:
        """How much of it an ideal prefix cache would hold after reading `old`."""
        if old.head == self.head:
            return self.tokens_ahead_of(self._shared_entries(old))
        tokens = 0
        blocks = (_BLOCK.iter_unpack(each.head) for each in (old, self))
        for before, after in zip(*blocks, strict=False):
            if before != after:
                break
            tokens += after[1]
        return tokens

    def extends(self, old: "Fingerprint") -> bool:
        return old.head == self.head and self._shared_entries(old) == len(old)

    def _shared_entries(self, old: "Fingerprint") -> int:
        """Call ids do not count, since few prompts show them."""
        same = first_difference(old, self)
        for at in range(same, min(len(old), len(self))):
            before = old[at]
            after = self[at]
            if (before.content, before.reasoning) != (after.content, after.reasoning):
                return at
        return min(len(old), len(self))


def fingerprint_of(conversation: Conversation, rewrite: Rewrite) -> Fingerprint:
    head = conversation.head
    model = rewrite.request.model
    level = model.reasoning_level(head.thinks, head.effort)
    tools = head.tools.eager_marks if model.defers_tools else head.tools.marks
    if not "".join([name for name, _, _ in tools]).isprintable():  # JSON must hold it
        tools = tuple((printable(name), shown, size) for name, shown, size in tools)
    system = _read_system(head.system)
    labels = [
        Label(Cause.USER_ID, _hash(head.user_id), model.provider.caches_by_user),
        Label(Cause.CACHE_KEY, _hash(head.cache_key), certain=False),
        Label(Cause.API_KEY, _hash(rewrite.request.route.account), certain=False),
    ]
    first_block = (_hash([model.name, level, labels[0].certain and head.user_id]), 0)

    line = system.billing_line if billing_line.reaches_prompt(model, head) else 0
    line_is_read = not _may_be_passed_to_host_that_drops_line(model)
    labels.append(Label(Cause.BILLING_LINE, line, line_is_read))
    system_blocks = [(line if line_is_read else 0, 0), *system.blocks]
    tool_blocks = [(shown, tokens) for _, shown, tokens in tools]
    if head.tools_off and model.is_deepseek:
        tool_blocks = []
    head_tokens = sum(tokens for _, tokens in system_blocks + tool_blocks)
    if model.hoists_system:
        system_blocks += _system_messages(conversation.marks)
    blocks = system_blocks + tool_blocks
    if model.is_glm or rewrite.request.wire.declares_in_history:
        blocks = tool_blocks + system_blocks

    return Fingerprint(
        model=printable(model.name),
        level=level,
        reasoning={key: _hash(value) for key, value in head.reasoning.items()},
        labels=tuple(labels),
        tools_off=head.tools_off,
        tools=tools,
        system=system.whole,
        system_without_nudge=system.without_nudge,
        head=b"".join(starmap(_BLOCK.pack, [first_block, *blocks])),
        head_tokens=head_tokens,
        replies=Marks.of(conversation).replies,
        marks=conversation.marks,
    )


def first_difference(old: Fingerprint, new: Fingerprint) -> int:
    """How many marks they start with in common."""
    if new.marks.startswith(old.marks):
        return len(old)
    view = memoryview(old.marks)
    low = 0
    high = min(len(old), len(new))
    while low < high:
        middle = (low + high + 1) // 2
        if new.marks.startswith(view[: middle * MARK.size]):
            low = middle
        else:
            high = middle - 1
    return low


def _may_be_passed_to_host_that_drops_line(model: Model) -> bool:
    """A gateway may pass the request on to the model's maker."""
    if model.provider.endpoints:
        return False
    endpoints = maker_of(model.name).endpoints.values()
    return any(endpoint.drops_billing_line for endpoint in endpoints)


class _SystemPrompt(NamedTuple):
    billing_line: int
    whole: int  # without the billing line
    without_nudge: int
    blocks: tuple[Block, ...]


@lru_cache(maxsize=8)
def _read_system(parts: tuple[str, ...]) -> _SystemPrompt:
    line, rest = billing_line.split(parts)
    prompt = "".join(rest)
    text = utf8(prompt)
    starts = range(0, len(text), _SYSTEM_BLOCK_BYTES)
    blocks = [text[start : start + _SYSTEM_BLOCK_BYTES] for start in starts]
    return _SystemPrompt(
        billing_line=crc32(utf8(line)),
        whole=crc32(text),
        without_nudge=crc32(utf8(before_nudge(prompt))),
        blocks=tuple((crc32(block), rough_tokens(block)) for block in blocks),
    )


def _system_messages(marks: bytes) -> list[Block]:
    columns = (column(marks, field) for field in ("role", "content", "tokens"))
    return [
        (content, tokens)
        for role, content, tokens in zip(*columns, strict=True)
        if role == Role.SYSTEM
    ]


def _hash(value: object) -> int:
    return crc32(dumps(value))
