"""The requests that providers accepted, in this run of the proxy and in earlier ones.

A restart must change no verdict and no saving. So the ledger holds the last request of
each branch of a conversation, and a list of those. An earlier request of a branch adds
nothing, since the last one starts with it.
"""

import os
from collections import Counter
from dataclasses import dataclass, field, fields
from typing import NamedTuple
from zlib import crc32

from ..core.jsontext import dumps, loads
from ..core.ledger.ledger import Ledger
from ..core.limits import FINGERPRINT_BYTES, FINGERPRINTS
from .fingerprint import Fingerprint

_LIST_KEY = "branches"
_FORMAT = 2  # raise it when a stored field changes, and older rows are passed over
_BRANCHES = FINGERPRINTS // 4
_BRANCHES_A_CONVERSATION = 16  # or one agent's forks would push out all the others
_LATEST = FINGERPRINTS // 4  # kept in memory, whether or not they end a branch


class Counters(NamedTuple):
    """What the provider counted of a request, if it said."""

    prompt: int | None = None
    cached: int | None = None
    prompt_if_inclusive: int | None = None  # see `Usage`
    upstream: str = ""


def _new_id() -> str:
    return os.urandom(8).hex()


@dataclass(eq=False)
class Seen:
    """One request, as the client sent it and as we forwarded it."""

    sent: Fingerprint
    forwarded: Fingerprint
    host: int  # a hash, as are the session and the calls
    account: str
    session: int  # 0 if the agent gives no id
    calls: list[int]  # the last few ids that a provider made up, the latest first
    time: float
    conversation: str = ""
    counters: Counters | None = None  # None until its reply has ended
    id: str = field(default_factory=_new_id)
    branch: str = ""  # its key in the ledger, for as long as it ends a branch

    def stored(self) -> bytes:
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        values["sent"] = self.sent.stored()
        values["forwarded"] = self.forwarded.stored()
        values["counters"] = tuple(self.counters or ())
        line = dumps([values, len(self.sent.marks)])
        return _sealed(b"%b\n%b%b" % (line, self.sent.marks, self.forwarded.marks))

    @classmethod
    def restored(cls, stored: bytes) -> "Seen":
        line, _, marks = stored.partition(b"\n")
        values, length = loads(line)
        values["sent"] = Fingerprint.restored(values["sent"], marks[:length])
        values["forwarded"] = Fingerprint.restored(values["forwarded"], marks[length:])
        values["counters"] = Counters(*values["counters"])
        return cls(**values)


class Recent:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._requests: list[Seen] = []  # the latest first
        self._listed: list[list[str]] = []  # each branch and its last request's id

    def at_host(self, host: int) -> list[Seen]:
        """The latest first."""
        self._catch_up()
        return [each for each in self._requests if each.host == host]

    def add(self, request: Seen) -> None:
        self._requests.insert(0, request)
        self._trim()

    def remove(self, request: Seen) -> None:
        if request in self._requests:
            self._requests.remove(request)

    def save(self, request: Seen) -> None:
        """Makes it the end of the branch that it extends, or of a new one."""
        self._catch_up()
        request.branch = request.id
        for old in self._requests:
            if old.branch and old is not request and _extends(request, old):
                request.branch = old.branch
                old.branch = ""
        self._trim()
        self._listed = [[old.branch, old.id] for old in self._requests if old.branch]
        rows = {_LIST_KEY: _sealed(dumps(self._listed))}
        if request.branch:
            rows[request.branch] = request.stored()
        self._ledger.save_accepted(rows)

    def _catch_up(self) -> None:
        """Reads what earlier runs saved, and other proxies that share the ledger."""
        listed = loads(self._read(_LIST_KEY) or b"[]")
        if listed == self._listed:
            return
        known = {each.id for each in self._requests}
        known.update(request_id for _, request_id in self._listed)
        self._listed = listed
        for branch, request_id in reversed(listed):
            if request_id not in known and (text := self._read(branch)):
                for old in self._requests:
                    if old.branch == branch:
                        old.branch = ""
                self._requests.insert(0, Seen.restored(text))

    def _read(self, key: str) -> bytes | None:
        """None if the row is missing, damaged or of another format."""
        row = self._ledger.accepted(key) or b""
        text = row.partition(b" ")[2]
        return text if row == _sealed(text) else None

    def _trim(self) -> None:
        kept = []
        branches: Counter[str] = Counter()
        total = 0
        size = 0
        for at, request in enumerate(self._requests):
            size += _size(request.sent) + _size(request.forwarded)
            if size > FINGERPRINT_BYTES:
                break
            is_full = branches[request.conversation] >= _BRANCHES_A_CONVERSATION
            if is_full or total >= _BRANCHES:
                request.branch = ""
            if request.branch:
                branches[request.conversation] += 1
                total += 1
            if request.branch or at < _LATEST or request.counters is None:
                kept.append(request)
        self._requests = kept[:FINGERPRINTS]


def _extends(new: Seen, old: Seen) -> bool:
    if new.conversation != old.conversation:
        return False
    return new.sent.extends(old.sent) and new.forwarded.extends(old.forwarded)


def _sealed(text: bytes) -> bytes:
    return b"%08x %b" % (crc32(text, _FORMAT), text)


def _size(prompt: Fingerprint) -> int:
    return len(prompt.marks) * 5 // 4 + 64 * len(prompt.head)
