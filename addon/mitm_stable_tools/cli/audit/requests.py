"""What is kept of a transcript's requests, and how each finds the one before it.

A gigabyte can hold two million lines, so both are built to be small.
"""

from array import array
from dataclasses import dataclass
from typing import NamedTuple


@dataclass(eq=False)
class Transcript:
    """One file: a session, or one of its subagents."""

    folder: str  # under `projects`, which has one for each project
    directory: str = ""  # where the agent worked
    session: str = ""
    is_proxied: bool = False  # the proxy's history knows its session


class PromptShape(NamedTuple):
    """What stood ahead of a request's messages. Only newer transcripts show it."""

    system: tuple[str, ...]  # its lines
    tools: int  # a hash
    has_search: bool
    effort: str


@dataclass(eq=False, slots=True)
class LoggedRequest:
    transcript: Transcript
    reply_id: int  # a hash
    model: str
    time: float
    is_anthropics: bool  # others answer under Claude's names too
    prompt: int = 0  # all of its tokens, cached or not
    cached: int = 0
    written: int = 0  # to the cache, where the provider counts that apart
    output: int = 0
    has_stopped: bool = False  # a line gave the reason
    made_call: bool = False
    loaded_tool: bool = False  # one of its calls did
    shape: PromptShape | None = None
    previous: "Link" = None

    @property
    def is_final(self) -> bool:
        """Whether its counters are from the reply's end. They open at 0 or 1 token."""
        return self.output > 1 or self.has_stopped

    def consider(self, prompt: int, cached: int, written: int, output: int) -> None:
        """Takes the counters of another of its lines, if they are the later ones.

        Early ones may be zeros, or an estimate that is larger than the prompt.
        """
        if prompt and (output >= self.output or not self.prompt):
            self.prompt, self.cached, self.written = prompt, cached, written
        if output > self.output:
            self.output = output


@dataclass(eq=False, slots=True)
class Pending:
    """Stands for the request of an id that has not been read yet, or not lately."""

    target: "Link" = None


type Link = LoggedRequest | Pending | None


class Links:
    """The request that each id leads to: a line's `uuid`, or the id of a tool call.

    Nearly every id is asked for within a few lines, so only recent ones are in a
    dictionary. The rest take 16 bytes each, and are searched once, at the end.
    """

    def __init__(self) -> None:
        self.recent: dict[str, Link] = {}
        self._hashes = array("q")
        self._targets: list[Link] = []
        self._pending: dict[int, Pending] = {}

    def later(self, wanted: str) -> Pending:
        return self._pending.setdefault(hash(wanted), Pending())

    def pack(self) -> None:
        self._hashes.fromlist(list(map(hash, self.recent)))
        self._targets.extend(self.recent.values())
        self.recent.clear()

    def settle(self) -> None:
        """Gives each `Pending` its target, once every file has been read."""
        self.pack()
        pending = self._pending
        for key, target in zip(self._hashes, self._targets, strict=True):
            if key in pending and not isinstance(pending[key].target, LoggedRequest):
                pending[key].target = target


def request_at(link: Link) -> LoggedRequest | None:
    """Follows settled links. A damaged file can lead them in a circle."""
    passed: set[Pending] = set()
    while isinstance(link, Pending) and link not in passed:
        passed.add(link)
        link = link.target
    request = link if isinstance(link, LoggedRequest) else None
    for each in passed:  # so that no stretch is walked twice
        each.target = request
    return request
