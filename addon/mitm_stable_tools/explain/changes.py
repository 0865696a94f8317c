"""What a request changed of the prompt before it, as far as the provider can see."""

from collections.abc import Iterator
from typing import NamedTuple
from zlib import crc32

from ..core.plan.rewrite import Rewrite
from ..core.providers import Model, matches
from ..core.request.conversation import Head
from ..core.request.entry import Role
from ..core.request.mark import Mark
from ..core.request.tools import WRAPPER
from .fingerprint import Fingerprint, first_difference
from .verdict import Cause

_ONLY_REASONING = crc32(b"", Role.ASSISTANT)  # the content of such an entry
_LONGEST_SWAP = 32  # entries


class Change(NamedTuple):
    cause: Cause
    at: int | None = None  # among the marks; None for the head
    names: tuple[str, ...] = ()
    number: int = 1
    certain: bool = True  # else only the provider's counters can tell if it matters


class Renderer(NamedTuple):
    """What turns a request into a prompt at the provider."""

    model: Model
    clears_thinking: bool | None  # for this request; None if unknown

    @classmethod
    def of(cls, rewrite: Rewrite, head: Head) -> "Renderer":
        if head.clear_thinking is None:
            return cls(rewrite.request.model, rewrite.request.model.clears_thinking)
        return cls(rewrite.request.model, head.clear_thinking)


def changes(
    old: Fingerprint, new: Fingerprint, repeated: int, renderer: Renderer
) -> list[Change]:
    """Those of the settings come first, and those of the history last.

    Only the first `repeated` entries of `new` count. A later difference is a fork.
    """
    if old.model != new.model:
        return [Change(Cause.MODEL, names=(old.model, new.model))]
    if old.thread.startswith(new.thread_ahead_of(repeated)):
        old = old.up_to(repeated)
    model = renderer.model
    return [
        *_of_settings(old, new, model),
        *_of_tools(old, new, model),
        *_of_system(old, new, model),
        *_of_history(old, new, repeated, renderer),
        *_cleared_thinking(old, new, renderer),
    ]


def _of_settings(old: Fingerprint, new: Fingerprint, model: Model) -> Iterator[Change]:
    for before, after in zip(old.labels, new.labels, strict=True):
        if before.value != after.value:
            yield Change(after.cause, certain=after.certain)
    keys = old.reasoning | new.reasoning
    names = [key for key in keys if old.reasoning.get(key) != new.reasoning.get(key)]
    if old.level != new.level:
        yield Change(Cause.REASONING_SETTING, names=tuple(names))
    elif names and not matches(model.name, model.provider.own_models):
        # Only at the maker's own API do we know which settings read alike.
        yield Change(Cause.REASONING_SETTING, names=tuple(names), certain=False)


def _of_tools(old: Fingerprint, new: Fingerprint, model: Model) -> Iterator[Change]:
    if old.tools and not new.tools:
        if not (old.tools_off and model.is_deepseek):
            yield Change(Cause.TOOLS_DROPPED)
        return
    if new.tools and old.tools_off != new.tools_off:
        yield Change(Cause.TOOL_CHOICE, certain=model.is_deepseek)
    if old.tools == new.tools or (new.tools_off and model.is_deepseek):
        return
    before = {name: shown for name, shown, _ in old.tools}
    after = {name: shown for name, shown, _ in new.tools}
    found = [(Cause.TOOL_ADDED, name) for name in after if name not in before]
    found += [(Cause.TOOL_REMOVED, name) for name in before if name not in after]
    for name, shown in after.items():
        if before.get(name, shown) != shown:
            found.append((Cause.TOOL_CHANGED, name))
    found = [each for each in found if each[1] != WRAPPER] or found  # ours is no news
    if found:
        cause, name = found[0]
        yield Change(cause, names=(name,), number=len(found))
    else:
        yield Change(Cause.TOOLS_REORDERED)


def _of_system(old: Fingerprint, new: Fingerprint, model: Model) -> Iterator[Change]:
    # The nudge lists the tools' names, so its change is a part of theirs.
    only_nudge = old.system_without_nudge == new.system_without_nudge
    if old.system != new.system and not (only_nudge and old.tools != new.tools):
        yield Change(Cause.SYSTEM_PROMPT)
    if model.hoists_system is False:
        return
    roles = [Role.SYSTEM]
    if model.hoists_system is None:  # translators read `developer` as `system`
        roles.append(Role.DEVELOPER)
    for role in roles:
        if new.roles.count(role) > old.roles.count(role):
            at = new.roles.rfind(role)
            yield Change(Cause.SYSTEM_HOISTED, at, certain=bool(model.hoists_system))
            return


def _of_history(
    old: Fingerprint, new: Fingerprint, repeated: int, renderer: Renderer
) -> Iterator[Change]:
    """The first change that is certain, and the first before it that is not."""
    old_at = at = first_difference(old, new)
    doubted = False
    while old_at < len(old) and at < repeated:
        before = _step_at(old, old_at)
        after = _step_at(new, at)
        change = None
        if _changed_places(old, old_at, new, at):
            change = Change(Cause.MESSAGES_REORDERED, at)
        elif before.mark.content != after.mark.content:
            change = _edit(before.mark, after.mark, at, _dropped(old, old_at, new, at))
            was_cut = change.cause is Cause.RESULT_CLEARED
            if was_cut and _gained_reminder(old, before.end, new, after.end):
                change = Change(Cause.REMINDER_MOVED, at)  # as a hook's context does
        elif before.reasoning != after.reasoning:
            seen = _sees_reasoning(old, old_at, new, renderer)
            cause = (
                Cause.REASONING_CHANGED if after.reasoning else Cause.REASONING_DROPPED
            )
            if seen is not False:
                change = Change(cause, at, certain=bool(seen))
        elif before.mark.thread != after.mark.thread:
            # Only the calls' ids differ, which few templates show.
            dropped = _dropped(old, old_at, new, at)
            cause = Cause.MESSAGES_DROPPED if dropped else Cause.MESSAGE_CHANGED
            change = Change(cause, at, number=dropped or 1, certain=False)

        if change and change.certain:
            yield change
            return
        if change and not doubted:
            doubted = True
            yield change
        old_at = before.end
        at = after.end


class _Step(NamedTuple):
    """An entry, with its reasoning, which some wires put in an entry ahead of it."""

    mark: Mark
    reasoning: int
    end: int


def _step_at(request: Fingerprint, at: int) -> _Step:
    first = request[at]
    if first.content == _ONLY_REASONING and first.reasoning and at + 1 < len(request):
        return _Step(request[at + 1], first.reasoning, at + 2)
    return _Step(first, first.reasoning, at + 1)


def _sees_reasoning(
    old: Fingerprint, at: int, new: Fingerprint, renderer: Renderer
) -> bool | None:
    if renderer.model.is_deepseek:  # with no tools it keeps only the last turn's
        return new.level != "off" and (bool(new.tools) or at > new.last_user)
    if at > old.last_user or renderer.clears_thinking is False:
        return True
    return False if renderer.clears_thinking else None


def _changed_places(old: Fingerprint, old_at: int, new: Fingerprint, at: int) -> bool:
    before, after = old[old_at], new[at]
    if before.gist == after.gist or before.thread == after.thread:
        return False
    if before.role == after.role == Role.TOOL and before.tokens == after.tokens:
        return not _dropped(old, old_at, new, at)  # on Messages they share one entry
    run = range(1, min(len(old) - old_at, len(new) - at, _LONGEST_SWAP))
    return any(
        sorted(old[old_at + step] for step in range(last + 1))
        == sorted(new[at + step] for step in range(last + 1))
        for last in run
    )


def _edit(before: Mark, after: Mark, at: int, dropped: int) -> Change:
    if before.trimmed == after.trimmed:
        return Change(Cause.MESSAGE_CHANGED, at)
    if before.gist == after.gist:
        is_call = after.role == Role.ASSISTANT
        return Change(Cause.KEYS_REORDERED if is_call else Cause.REMINDER_MOVED, at)
    if _is_reminder(before) != _is_reminder(after):
        return Change(Cause.REMINDER_MOVED, at)
    is_same_result = after.role == Role.TOOL and before.thread == after.thread
    if is_same_result and _holds_reminder(after) and not _holds_reminder(before):
        return Change(Cause.REMINDER_MOVED, at)
    if dropped and before.thread != after.thread:
        return Change(Cause.MESSAGES_DROPPED, at, number=dropped)
    if before.role == after.role == Role.TOOL and after.tokens < before.tokens:
        return Change(Cause.RESULT_CLEARED, at)
    if dropped:  # where calls are numbered anew in each reply, threads are alike
        return Change(Cause.MESSAGES_DROPPED, at, number=dropped)
    return Change(Cause.MESSAGE_CHANGED, at)


def _dropped(old: Fingerprint, old_at: int, new: Fingerprint, at: int) -> int:
    """How many entries of `old` are passed over, if `new` goes on with a later one."""
    fewer = (len(old) - old_at) - (new.last_reply - at)
    if at >= new.last_reply or fewer <= 0:
        return 0
    later = old.column("gist")[old_at + 1 : old_at + 1 + fewer].tolist()
    return later.index(new[at].gist) + 1 if new[at].gist in later else 0


def _is_reminder(mark: Mark) -> bool:
    return mark.role in (Role.SYSTEM, Role.DEVELOPER) or not mark.gist


def _holds_reminder(result: Mark) -> bool:
    return result.gist != result.trimmed


def _gained_reminder(old: Fingerprint, old_at: int, new: Fingerprint, at: int) -> bool:
    if at >= len(new) or not _is_reminder(new[at]):
        return False
    return old_at >= len(old) or not _is_reminder(old[old_at])


def _cleared_thinking(
    old: Fingerprint, new: Fingerprint, renderer: Renderer
) -> Iterator[Change]:
    """GLM's template leaves out the reasoning ahead of the last user message."""
    if not renderer.model.is_glm or renderer.clears_thinking is False:
        return
    if new.last_user < len(old):
        return
    for at in range(old.last_user + 1, len(old)):
        if old[at].reasoning:
            yield Change(
                Cause.THINKING_CLEARED, at, certain=bool(renderer.clears_thinking)
            )
            return
