"""The requests that a provider accepted, and which of them a new one continues."""

from collections import deque

from ..limits import FINGERPRINT_BYTES, FINGERPRINTS
from .fingerprint import Fingerprint

_EDITED_CANDIDATES = 8


class Recent:
    def __init__(self) -> None:
        self._requests: deque[Fingerprint] = deque()  # the latest first
        self._bytes = 0

    def add(self, request: Fingerprint) -> None:
        self._requests.appendleft(request)
        self._bytes += _size(request)
        while len(self._requests) > FINGERPRINTS or self._bytes > FINGERPRINT_BYTES:
            self._bytes -= _size(self._requests.pop())

    def remove(self, request: Fingerprint) -> None:
        if request in self._requests:
            self._requests.remove(request)
            self._bytes -= _size(request)

    def of_scope(self, scope: str) -> list[Fingerprint]:
        return [each for each in self._requests if each.scope == scope]


def _size(request: Fingerprint) -> int:
    return len(request.marks) * 5 // 4 + 64 * (len(request.tools) + len(request.system))


def predecessors(new: Fingerprint, earlier: list[Fingerprint]) -> list[Fingerprint]:
    """Those that it may continue, the likeliest first. A fork is no prefix of it."""
    thread = new.thread
    prefixes = [old for old in earlier if old.marks and thread.startswith(old.thread)]
    prefixes.sort(key=len, reverse=True)
    # The request before it lacked only the last reply, and what followed.
    shortest = new.replies[0] + 1 if len(new.replies) == 2 else 1
    near = [old for old in prefixes if len(old) >= shortest]
    return near or _since_edited(new, earlier) or prefixes[:1]


def _since_edited(new: Fingerprint, earlier: list[Fingerprint]) -> list[Fingerprint]:
    """The request that the last reply answered, if its history has been changed."""
    if not new.replies:
        return []
    answered = new.replies[-1]
    reply_before = _replies(new)[:-1]
    candidates = [old for old in earlier if _replies(old)[-1:] == reply_before]
    best: list[Fingerprint] = []
    most = 0
    for old in candidates[:_EDITED_CANDIDATES]:
        kept = _kept(old, new, answered)
        if kept > most and _is_same_history(old, new, kept):
            best = [old]
            most = kept
    return best


def _replies(request: Fingerprint) -> list[int]:
    """Each by its last entry, since an agent may drop the reasoning at its start."""
    marks = []
    for at in request.replies:
        while at + 1 < len(request) and request[at + 1].role == request[at].role:
            at += 1
        marks.append(request[at].gist)
    return marks


def _kept(old: Fingerprint, new: Fingerprint, length: int) -> int:
    """How many of the first entries of `new` are anywhere in `old`."""
    threads = set(old.column("thread"))
    gists = set(old.column("gist"))
    entries = zip(new.column("thread")[:length], new.column("gist"), strict=False)
    return sum(thread in threads or gist in gists for thread, gist in entries)


def _is_same_history(old: Fingerprint, new: Fingerprint, kept: int) -> bool:
    answered = new.replies[-1]
    if kept == answered:
        return True
    # A shorter history under a new opening is a summary, and so a new conversation.
    is_summary = answered < len(old) and old[0].gist != new[0].gist
    return not is_summary and kept > 1 and 2 * kept >= answered
