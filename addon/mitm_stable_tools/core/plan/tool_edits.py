"""Makes a request show the tools as its plan has them: in the list and the history."""

import math
from bisect import bisect_left
from functools import lru_cache

from ..jsontext import loads, spell
from ..reply.repair import fault_in
from ..request.tools import WRAPPER
from ..wires.wire import Edit, Note
from . import catalog, wording
from .draft import Draft
from .placement import add_note
from .searches import answer_to


def write(draft: Draft) -> None:
    request = draft.request
    wire = request.wire
    held = draft.plan.catalog
    if not catalog.is_what_was_sent(request, held):
        whole = wire.with_hosted_tools(request.conversation, held.text)
        wire.set_tools(request.conversation, whole, draft.edits)
    if held.has_wrapper:
        _wrap_calls(draft)
        _explain_unreadable_calls(draft)
    if held.is_ours and not wire.declares_in_history:
        for at in request.conversation.body.index.referring:
            draft.edits.amend(at, spell_reference=wording.loaded)
    _declare(draft)
    _answer_searches(draft)


def _wrap_calls(draft: Draft) -> None:
    """Shows each past call of a tool outside the catalog as a call of the wrapper.

    That holds even for a call that was made before the tool was loaded.
    """
    body = draft.request.conversation.body
    direct_from = dict.fromkeys([*draft.plan.catalog.digests, WRAPPER], 0)
    for tool in draft.request.tools.hosted:
        direct_from |= dict.fromkeys([tool.name, *tool.members], 0)
    for at in body.index.declaring:
        for name in body.items[at].declares:
            direct_from.setdefault(name, at)

    wrapped: dict[int, list[str]] = {}
    for name, callers in body.index.callers.items():
        for at in callers[: bisect_left(callers, direct_from.get(name, math.inf))]:
            wrapped.setdefault(at, []).append(name)
    for at, names in wrapped.items():
        draft.edits.entries[at] = _wrapping(tuple(names))


@lru_cache(maxsize=256)
def _wrapping(names: tuple[str, ...]) -> Edit:
    return Edit(wrap=frozenset(names))


def _explain_unreadable_calls(draft: Draft) -> None:
    """The client got them under the wrapper's name, and said: no such tool."""
    body = draft.request.conversation.body
    for at in dict.fromkeys(body.index.callers.get(WRAPPER, ())):
        for call_id, name, given in body.items[at].entry.calls:
            if name == WRAPPER and (place := answer_to(call_id, at, body.items)):
                fault = fault_in(given if isinstance(given, str) else spell(given))
                add_note(draft, place[0], Note(place[1], wording.unreadable(fault)))


def _declare(draft: Draft) -> None:
    declared: dict[int, list[bytes]] = {}
    for remark in draft.plan.remarks:
        if remark.is_declaration:
            declared.setdefault(remark.at, []).append(remark.text.encode())
    for at, definitions in declared.items():
        declaration = draft.request.wire.declaration(list(map(loads, definitions)))
        draft.edits.insert(at, declaration)


def _answer_searches(draft: Draft) -> None:
    if not draft.answers_searches:
        return
    texts: dict[tuple[int, int], list[str]] = {}
    for remark in draft.plan.remarks:
        if remark.slot is not None:
            texts.setdefault((remark.at, remark.slot), []).append(remark.text)
    # A load with no remark was no load when it was new.
    has_wrapper = draft.plan.catalog.has_wrapper
    filler = wording.LISTED_TOOLS if has_wrapper else wording.NOTHING_LOADED
    loads_at = {
        (each.at, each.slot): each for each in draft.request.searches if each.loaded
    }
    for at, slot in {**texts, **loads_at}:
        text = "\n\n".join(texts.get((at, slot), [filler]))
        load = loads_at.get((at, slot))
        note = Note(slot, text, True, load.rest) if load else Note(slot, text)
        add_note(draft, at, note)
