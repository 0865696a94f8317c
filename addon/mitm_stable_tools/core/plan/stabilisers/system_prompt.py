"""Keeps a conversation's first system prompt, and says at the end what changed in it.

By default that is done only where no instruction was withdrawn. `pin_system` does it
for any change, and stores the lines so that they outlast a restart.

A plan names lines by their hashes. Their text comes from the request, or else, in a
conversation that we are sure of, from memory.
"""

from itertools import groupby

from ...ledger.plan import HeldPrompt, Remark
from ...limits import PINNED_LINES
from .. import placement, wording
from ..draft import Draft
from ..prompt_changes import Change, any_changes, harmless_changes
from ..prompt_lines import LineMemory, Prompt, hashes_in, prompt_of
from ..rewrite import ChangedLine

_MOST_LINES = 50_000  # each request's plan names every one


class _NotHeld(Exception):
    """Says why the prompt goes on as it is."""


class _NeedsPin(_NotHeld):
    """`pin_system` would have held it."""


def hold(draft: Draft, memory: LineMemory) -> None:
    """Replaces `draft.system` with the parts that the provider has cached."""
    plan = draft.plan
    settings = draft.request.settings
    is_too_long = sum(part.count("\n") for part in draft.system) >= _MOST_LINES
    if is_too_long:
        draft.rewrite.prompt_not_held = f"it has over {_MOST_LINES:,} lines"
    if is_too_long or not (settings.split_system or settings.pin_system):
        plan.change_prompt(None)
        return
    prompt = prompt_of(draft.system)
    memory.add(prompt.texts)
    pins = settings.pin_system and len(prompt.lines) <= PINNED_LINES
    held = plan.prompt
    if held and (held.first or held.latest != prompt.layout):
        try:
            _keep_first(draft, held, prompt, memory, pins)
            return
        except _NotHeld as reason:
            draft.rewrite.prompt_not_held = str(reason)
            draft.rewrite.pin_would_hold = isinstance(reason, _NeedsPin)
    texts = prompt.texts if pins else {}
    ticking = held.ticking if held else []
    plan.change_prompt(HeldPrompt(latest=prompt.layout, ticking=ticking, texts=texts))


def may_continue(held: HeldPrompt | None, parts: tuple[str, ...]) -> bool:
    """Whether this prompt is the held one, grown or, if pinned, lightly edited."""
    if held is None:
        return False
    old = set(hashes_in(held.latest))
    gone = old - prompt_of(parts).texts.keys()
    return bool(old) and len(gone) <= (len(old) // 2 if held.texts else 0)


def _keep_first(
    draft: Draft, held: HeldPrompt, prompt: Prompt, memory: LineMemory, pins: bool
) -> None:
    first = held.first or held.latest
    if len(prompt.layout) < len(first) or (held.texts and not pins):
        raise _NotHeld("a part of it was removed")
    draft.lines = _lines_named(draft, held, prompt, memory)
    changed = []
    if held.latest != prompt.layout:
        changed = _add_note(draft, hashes_in(held.latest), prompt, pins)
    if note := placement.prompt_note_with_no_place(draft):
        held.ticking = placement.numbered_forms(note)
        raise _NotHeld("a note on it would make this model drop its reasoning")

    held.first = first
    held.latest = prompt.layout
    held.texts = draft.lines if pins else {}
    draft.system = tuple(
        "\n".join([draft.lines[line] for line in part.split()]) for part in first
    )
    draft.outdated_lines = draft.lines.keys() - prompt.texts.keys()
    draft.rewrite.prompt_lines = changed
    draft.rewrite.options_used.append("pin_system" if pins else "split_system")


def _lines_named(
    draft: Draft, held: HeldPrompt, prompt: Prompt, memory: LineMemory
) -> dict[str, str]:
    """The text of each line of the prompt, and of each that the plan names."""
    named = set(hashes_in(held.first + held.latest))
    named.update(line for remark in draft.plan.remarks for line in remark.quotes)
    gone = named - prompt.texts.keys()
    if gone and not draft.is_sure:
        raise _NotHeld("the earlier one may be another conversation's")
    found = memory.find(gone) | {
        line: held.texts[line] for line in gone & {*held.texts}
    }
    if len(found) < len(gone):
        raise _NeedsPin("the earlier one is not kept across a restart")
    return prompt.texts | found


def _add_note(
    draft: Draft, before: list[str], prompt: Prompt, pins: bool
) -> list[ChangedLine]:
    old = [draft.lines[line] for line in before]
    changes = harmless_changes(old, prompt.lines)
    if changes is None:
        if not pins:
            raise _NeedsPin("a line was removed or reworded")
        changes = any_changes(old, prompt.lines)
    if changes:
        draft.plan.remarks.append(_note(draft.end, changes, before, prompt.hashes))
    return [
        ChangedLine(
            number=1 + (was or 0 if now is None else now),
            text="" if now is None else prompt.lines[now],
            was="" if was is None else old[was],
        )
        for was, now, _ in changes
    ]


def _note(at: int, changes: list[Change], old: list[str], new: list[str]) -> Remark:
    """A sentence for each changed line, and a list for added or removed ones."""
    added = {now for was, now, _ in changes if was is None}
    removed = {was for was, now, _ in changes if now is None}

    def paragraph_of(change: Change) -> tuple[bool, bool, list[str]]:
        hashes, told = (old, removed) if change.now is None else (new, added)
        headings = [hashes[line] for line in change.headings if line not in told]
        return change.was is None, change.now is None, headings

    text = []
    quotes = []
    for (is_added, is_removed, headings), run in groupby(changes, paragraph_of):
        if is_added or is_removed:
            words = wording.lines_added if is_added else wording.lines_removed
            text.append(words(len(headings)))
            quotes += headings
        for was, now, _ in run:
            if is_added or is_removed:
                text.append("{}")
            else:
                text.append(wording.line_changed(len(headings)))
                quotes += headings
            quotes += [] if was is None else [old[was]]
            quotes += [] if now is None else [new[now]]
    return Remark(at=at, text="\n".join(text), quotes=quotes)
