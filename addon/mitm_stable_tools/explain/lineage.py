"""Finds the request that a new one continues, even if the agent edited its history."""

from dataclasses import replace
from itertools import islice
from zlib import crc32

from ..core.jsontext import utf8
from ..core.request.conversation import Conversation
from ..core.request.entry import Role, is_random_id
from .fingerprint import Fingerprint
from .recent import Counters, Seen

_ENTRIES_WITH_CALLS = 16
_EDITED_CANDIDATES = 8


def last_call_ids(conversation: Conversation) -> list[int]:
    """Hashes of those that no other conversation could have, the latest first."""
    with_calls = (item.calls for item in reversed(conversation.items) if item.calls)
    return [
        crc32(utf8(calls[-1][0]))
        for calls in islice(with_calls, _ENTRIES_WITH_CALLS)
        if is_random_id(calls[-1][0])
    ]


def within_reach(new: Seen, at_host: list[Seen]) -> list[Seen]:
    """Those under its key, and those whose call ids show that its key was renewed."""
    same = {old.conversation for old in at_host if _has_last_call(new, old)}
    return [
        old for old in at_host if old.account == new.account or old.conversation in same
    ]


def predecessors(new: Seen, earlier: list[Seen]) -> list[Seen]:
    """Those that it may continue, the likeliest first. `earlier` is latest first."""
    history = new.sent
    prefixes = _prefixes(new, earlier)
    if not history.replies:
        return [old for old in prefixes if not _in_other_session(new, old)]
    # The request before it lacked only the last reply, and what followed.
    shortest = history.replies[0] + 1 if len(history.replies) == 2 else 1
    if near := [old for old in prefixes if len(old.sent) >= shortest]:
        since = earlier[: earlier.index(near[0])]
        return _with_other_reply(new, since) or near
    older = [old for old in prefixes if not _in_other_session(new, old)]
    return (
        _with_other_reply(new, earlier)
        or _rewound(new, earlier)
        or _edited(new, earlier)
        or older[:1]
    )


def last_with_same_model(new: Seen, earlier: list[Seen]) -> list[Seen]:
    """For a switch back: the longest prefix that this model has read, if any."""
    same = [old for old in earlier if old.sent.model == new.sent.model]
    # After a restart, a fork may be all that is left of the request that it grew from.
    stems = [_answered(old, old) for old in same[:1]]
    return _prefixes(new, same + stems)[:1]


def _prefixes(new: Seen, earlier: list[Seen]) -> list[Seen]:
    """Those whose history it starts with, the longest first."""
    thread = new.sent.thread
    found = [old for old in earlier if old.sent and thread.startswith(old.sent.thread)]
    return sorted(found, key=lambda old: len(old.sent), reverse=True)


def _has_last_call(new: Seen, old: Seen) -> bool:
    return bool(old.calls) and old.calls[0] in new.calls


def _in_other_session(new: Seen, old: Seen) -> bool:
    return bool(new.session and old.session) and new.session != old.session


def _with_other_reply(new: Seen, earlier: list[Seen]) -> list[Seen]:
    """One that already held the last reply and what follows, but in other words."""
    history = new.sent
    answered = history.up_to(history.last_reply).thread
    for old in earlier:
        at = _ending(old.sent)
        if not history.last_reply < at < len(history) or _in_other_session(new, old):
            continue
        ends_alike = old.sent[at].thread == history[at].thread
        if ends_alike and old.sent.thread.startswith(answered):
            return [old]
    return []


def _ending(history: Fingerprint) -> int:
    """Its last message or result. A closing system message may be the same in all."""
    return max(history.roles.rfind(Role.USER), history.roles.rfind(Role.TOOL))


def _rewound(new: Seen, earlier: list[Seen]) -> list[Seen]:
    """The request that the last reply answered, cut from a later one of its branch."""
    answered = new.sent.up_to(new.sent.last_reply)
    for old in earlier:
        if answered and old.sent.thread.startswith(answered.thread):
            return [_answered(old, new)]
    return []


def _answered(old: Seen, later: Seen) -> Seen:
    """The part of `old` that the last reply of `later` answered."""
    sent = old.sent.up_to(later.sent.last_reply)
    forwarded = old.forwarded.up_to(later.forwarded.last_reply)
    return replace(old, sent=sent, forwarded=forwarded, counters=Counters())


def _edited(new: Seen, earlier: list[Seen]) -> list[Seen]:
    """The one whose history it has kept the most of, if that is enough."""
    reply_before = _replies(new.sent)[:-1]
    candidates = (
        old
        for old in earlier
        if _has_last_call(new, old)
        or _replies(old.sent)[-1:] == reply_before
        or _ends_where_answered(new.sent, old.sent)
    )
    best: list[Seen] = []
    most = 0
    for old in islice(candidates, _EDITED_CANDIDATES):
        kept = _kept(old.sent, new.sent)
        if kept > most and _is_same_history(old.sent, new.sent, kept):
            best = [old]
            most = kept
    return best or _by_session(new, earlier)


def _ends_where_answered(new: Fingerprint, old: Fingerprint) -> bool:
    if len(old) != new.last_reply or (at := _ending(old)) < 0:
        return False
    return old[at].gist == new[at].gist


def _by_session(new: Seen, earlier: list[Seen]) -> list[Seen]:
    """One of its session, in the shape of the request that the last reply answered.

    Subagents and titles share a session's id, but neither its tools nor its prompt.
    """
    history = new.sent
    passed = set()
    for old in earlier:
        is_latest = old.conversation not in passed
        passed.add(old.conversation)
        if not (is_latest and new.session and old.session == new.session):
            continue
        alike = old.sent.tools == history.tools or old.sent.system == history.system
        if alike and old.sent.roles == history.roles[: history.last_reply]:
            return [old]
    return []


def _replies(history: Fingerprint) -> list[int]:
    """Each by its last entry, since an agent may drop the reasoning at its start."""
    gists = []
    for at in history.replies:
        while at + 1 < len(history) and history[at + 1].role == history[at].role:
            at += 1
        gists.append(history[at].gist)
    return gists


def _kept(old: Fingerprint, new: Fingerprint) -> int:
    """How many entries ahead of the last reply of `new` are anywhere in `old`."""
    threads = set(old.column("thread"))
    gists = set(old.column("gist"))
    answered = new.column("thread")[: new.last_reply]
    entries = zip(answered, new.column("gist"), strict=False)
    return sum(thread in threads or gist in gists for thread, gist in entries)


def _is_same_history(old: Fingerprint, new: Fingerprint, kept: int) -> bool:
    answered = new.last_reply
    if kept == answered:
        return True
    # A shorter history under a new opening is a summary, and so a new conversation.
    is_summary = answered < len(old) and old[0].gist != new[0].gist
    return not is_summary and kept > 1 and 2 * kept >= answered
