"""Finds the request that a new one continues, even if the agent edited its history.

A request's last reply answered all that stands ahead of it. So the request to compare
with is the latest one that held all of that, be it the plain predecessor, a fork, or
what a rewind left behind. If none did, the history was edited, and we take the most
alike. Unlike the core's recall, this is lenient: a wrong guess only words a verdict.
"""

from heapq import nlargest
from itertools import islice
from zlib import crc32

from ..core.jsontext import utf8
from ..core.request.conversation import Conversation
from ..core.request.entry import Role, is_random_id
from .changes import Renderer, changes
from .fingerprint import Fingerprint, Marks
from .recent import KnownRequest

_ENTRIES_WITH_CALLS = 16
_ENTRIES_LOOKED_FOR = 8
_CANDIDATES = 16
_PASSING_ENTRIES = 2  # at the end of a request, which the next one leaves out
_NOTICES = (Role.SYSTEM, Role.DEVELOPER)  # every request may end with the same one


def last_call_ids(conversation: Conversation) -> list[int]:
    """Hashes of those that no other conversation could have, the latest first."""
    with_calls = (item.calls for item in reversed(conversation.items) if item.calls)
    return [
        crc32(utf8(calls[-1][0]))
        for calls in islice(with_calls, _ENTRIES_WITH_CALLS)
        if is_random_id(calls[-1][0])
    ]


def within_reach(new: KnownRequest, at_host: list[KnownRequest]) -> list[KnownRequest]:
    """Those under its key, and those whose call ids show that its key was renewed."""
    calls = set(new.calls)
    same = {old.conversation for old in at_host if old.calls and old.calls[0] in calls}
    return [
        old for old in at_host if old.account == new.account or old.conversation in same
    ]


def predecessor(
    new: KnownRequest, earlier: list[KnownRequest], renderer: Renderer
) -> KnownRequest | None:
    """`earlier` is latest first."""
    history = new.sent
    answered = history.thread_ahead_of(history.last_reply)
    holding = [old for old in earlier if old.sent.thread.startswith(answered)]

    def doubts(old: KnownRequest) -> tuple[bool, bool]:
        length = min(len(old.forwarded), new.forwarded.last_reply)
        found = changes(old.forwarded, new.forwarded, length, renderer)
        return any(change.certain for change in found), bool(found)

    if not history.replies:
        # Before any reply, a difference means another conversation that opens alike.
        alike = [*holding, *_prefixes(new, earlier)]
        alike = [old for old in alike if not in_other_session(new, old)][:_CANDIDATES]
        return next((old for old in alike if not any(doubts(old))), None)
    # A resumed session has a new id, so another session's request will do.
    holding = [old for old in holding if not in_other_session(new, old)] or holding
    if not holding:
        return _most_alike(new, earlier)
    latest = holding[0]
    if latest.sent.thread == history.thread or not any(doubts(latest)):
        return latest
    # That one may be a side request, with another model or other tools.
    return min(holding[:_CANDIDATES], key=doubts)


def repeated(old: Marks, new: Marks) -> int:
    """How many entries of `new` were in `old` too, edited or not. The rest are news."""
    if new.thread.startswith(old.thread):
        return len(old)
    old_threads, threads = old.column("thread"), new.column("thread")
    if old.roles.find(Role.ASSISTANT, new.last_reply) >= 0:  # it had that reply too
        later = set(old_threads[new.last_reply :])
        for at in reversed(range(new.last_reply, len(new))):
            if threads[at] in later and new.roles[at] not in _NOTICES:
                return at + 1
    # Entries may have been put in ahead of the place where `old` ended.
    ending = max(old.roles.rfind(Role.USER), old.roles.rfind(Role.TOOL), 0)
    for at in range(len(old), new.last_reply):
        if threads[at] == old_threads[ending]:
            return at + 1
    return min(len(old), new.last_reply)


def in_other_session(new: KnownRequest, old: KnownRequest) -> bool:
    return bool(new.session and old.session) and new.session != old.session


def _gave_last_call(old: KnownRequest, new: KnownRequest) -> bool:
    return old.reply_calls is not None and [old.reply_calls.last_id] == new.calls[:1]


def _is_summary(old: Fingerprint, new: Fingerprint) -> bool:
    """A shorter history under a new opening, and so a new conversation."""
    if new.last_reply + _PASSING_ENTRIES >= len(old):
        return False
    return old[0].gist != new[0].gist and old[1].gist != new[1].gist


def _prefixes(new: KnownRequest, earlier: list[KnownRequest]) -> list[KnownRequest]:
    thread = new.sent.thread
    return [old for old in earlier if thread.startswith(old.sent.thread) and old.sent]


def _most_alike(new: KnownRequest, earlier: list[KnownRequest]) -> KnownRequest | None:
    history = new.sent
    latest = history.column("gist")[-_ENTRIES_LOOKED_FOR:]
    wanted = [latest[at : at + 1].tobytes() for at in range(len(latest))]
    likely = nlargest(
        _CANDIDATES,
        earlier,
        key=lambda old: (
            _gave_last_call(old, new),
            sum(map(old.sent.gists.__contains__, wanted)),
            old.session == new.session,
        ),
    )
    # Requests may have gone by another way since one of these.
    likely += [old for old in _prefixes(new, earlier) if not in_other_session(new, old)]
    kept = {old: _kept(old.sent, history) for old in likely}
    same = [old for old in earlier if old in kept and _is_same(old, new, kept[old])]
    return max(same, key=kept.__getitem__, default=None)


def _kept(old: Fingerprint, new: Fingerprint) -> int:
    """How many entries of `new` are anywhere in `old`."""
    threads = set(old.column("thread"))
    gists = set(old.column("gist"))
    entries = zip(new.column("thread"), new.column("gist"), strict=True)
    return sum(thread in threads or gist in gists for thread, gist in entries)


def _is_same(old: KnownRequest, new: KnownRequest, kept: int) -> bool:
    before, after = old.sent, new.sent
    answered = after.last_reply
    if not before or not answered:
        return False
    if after.thread.startswith(before.thread):
        return len(before) == answered or not in_other_session(new, old)
    if new.session and new.session == old.session:
        # Subagents and titles share a session's id, but neither its tools nor prompt.
        alike = before.tools == after.tools or before.system == after.system
        if alike and before.roles == after.roles[:answered]:
            return True
    has_all = _kept(before, after.up_to(answered)) == answered
    if _is_summary(before, after):
        return has_all
    if _gave_last_call(old, new):
        return True
    # One entry proves nothing: any two items of reasoning look alike.
    return has_all or (kept > 1 and 2 * kept >= answered)
