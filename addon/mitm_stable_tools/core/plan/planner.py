"""Decides what to change in a request.

It goes in two passes. The first brings the conversation's plan up to date: its tools,
and then its system prompt. The second turns that plan into edits, and only reads it.
"""

from typing import NamedTuple

from ..ledger.ledger import Ledger
from ..ledger.plan import Plan
from ..ledger.store import Place
from ..limits import Unsupported
from ..providers import ANTHROPIC
from ..wires import writer
from . import catalog, nudge, outdated, placement, recent_catalogs, tool_edits
from .announce import announce
from .caution import Caution
from .draft import Draft
from .prompt_lines import LineMemory
from .recall import Recall, Recalled
from .rewrite import ClientRequest, Rewrite
from .stabilisers import billing_line, request_fields, system_prompt


class SavedPlan(NamedTuple):
    place: Place
    plan: Plan
    has_new_tools: bool


class Planned(NamedTuple):
    rewrite: Rewrite
    caution: Caution | None = None
    saved: SavedPlan | None = None


class Planner:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lines = LineMemory()

    def plan(self, request: ClientRequest) -> Planned:
        """It saves the plan at once, since a request may precede the reply's end."""
        if request.model.provider is ANTHROPIC and not request.settings.always:
            return Planned(Rewrite.unchanged(request))
        caution = Caution(self._ledger, request)
        try:
            return self._planned(request, caution)
        except Unsupported as refusal:
            return Planned(Rewrite.unchanged(request, str(refusal)), caution)

    def _planned(self, request: ClientRequest, caution: Caution) -> Planned:
        with_tools = _may_hold_tools(request)
        _check_changeable(request, caution, with_tools)
        recall = Recall(self._ledger, request, with_tools)
        earlier = recall.find()
        failed = caution.give_way_if_due()
        has_given_way = earlier.plan.gave_way if earlier else caution.is_wrapper_paused
        has_given_way = has_given_way or caution.gave_way

        draft = self._drafted(request, earlier, caution, with_tools, has_given_way)
        if earlier and outdated.is_past_bound(draft):
            draft = self._drafted(request, None, caution, with_tools, has_given_way)
            draft.rewrite.started_again = True
        _write(draft)
        draft.rewrite.gave_way = failed
        draft.rewrite.gave_way_before = has_given_way and not failed
        draft.rewrite.advice = _advice(draft, caution)

        place = recall.place(request.conversation.lasting_length)
        self._ledger.add(place, draft.plan)
        has_new_tools = draft.has_new_catalog or bool(draft.rewrite.announced)
        return Planned(
            draft.rewrite, caution, SavedPlan(place, draft.plan, has_new_tools)
        )

    def _drafted(
        self,
        request: ClientRequest,
        earlier: Recalled | None,
        caution: Caution,
        with_tools: bool,
        has_given_way: bool,
    ) -> Draft:
        head = request.conversation.head
        draft = Draft(
            Rewrite.unchanged(request), Plan(), billing_line.without(head.system)
        )
        if earlier:
            draft.plan = earlier.plan
            draft.seen = earlier.length
            draft.is_sure = earlier.is_sure
        draft.plan.change_head_length(head.length)
        draft.plan.gave_way = has_given_way
        # A tool that is loaded later may look like a wrapper of the agent's own.
        if draft.plan.catalog.text or (
            with_tools and not catalog.has_own_wrapper(request)
        ):
            self._choose_catalog(draft, caution)
            _announce_tools(draft)
        draft.system = nudge.following(request, draft.plan.catalog, draft.system)
        system_prompt.hold(draft, self._lines)
        return draft

    def _choose_catalog(self, draft: Draft, caution: Caution) -> None:
        request = draft.request
        plan = draft.plan
        may_wrap = _may_wrap(draft)
        if plan.catalog.text:
            _check_not_narrowed(request, plan)
            chosen = catalog.replacement(request, plan, may_wrap, caution.was_refused)
            if chosen or catalog.is_cheaper_to_list(request, plan):
                cached = self._reused(request, caution, may_wrap)
                if cached and cached.catalog.digests == request.offered:
                    chosen = cached.catalog
        elif reused := self._reused(request, caution, may_wrap):
            chosen, plan.loaded = reused.catalog, reused.loaded
            if not catalog.is_what_was_sent(request, chosen):
                draft.rewrite.options_used.append("reuse_catalog")
        else:
            chosen = catalog.first(request, may_wrap)
        if chosen:
            plan.change_catalog(chosen)
            draft.has_new_catalog = True

    def _reused(
        self, request: ClientRequest, caution: Caution, may_wrap: bool
    ) -> Plan | None:
        if caution.was_refused or not request.settings.reuse_catalog:
            return None
        recent = recent_catalogs.find(self._ledger, request)
        return catalog.reused(request, recent, may_wrap)


def _may_hold_tools(request: ClientRequest) -> bool:
    return bool(request.tools.in_order) and not catalog.is_handled_elsewhere(request)


def _check_changeable(
    request: ClientRequest, caution: Caution, with_tools: bool
) -> None:
    conversation = request.conversation
    if request.route.signed:
        raise Unsupported("its body is signed, so any change would be refused")
    if reason := caution.reason_to_stay_out:
        raise Unsupported(reason)
    if not with_tools:
        return
    if conversation.head.refusal:
        raise Unsupported(conversation.head.refusal)
    if name := request.tools.ambiguous:
        raise Unsupported(f"two different tools are named {name}")
    if len(conversation.items) == conversation.head.length:
        raise Unsupported("there is no conversation yet")


def _check_not_narrowed(request: ClientRequest, plan: Plan) -> None:
    """The plan then stays as it is, for when the other tools come back."""
    narrows = not plan.usable.keys() <= request.tools.functions.keys()
    if narrows and request.conversation.head.requires_call:
        raise Unsupported("it requires a call, and offers fewer tools than before")


def _may_wrap(draft: Draft) -> bool:
    """Whether tools may come later than the catalog. Lite needs no wrapper for that."""
    request = draft.request
    if request.wire.declares_in_history:
        return True
    is_able = request.settings.always or not request.model.is_small
    return is_able and not draft.plan.gave_way


def _announce_tools(draft: Draft) -> None:
    usable = catalog.usable_tools(draft.request, draft.plan)
    if draft.plan.catalog.is_ours:
        catalog.check_expressible(draft.request, draft.plan.catalog, usable)
    announce(draft, usable)


def _advice(draft: Draft, caution: Caution) -> str:
    request = draft.request
    if (
        not draft.rewrite.planned
        or _may_wrap(draft)
        or not catalog.loads_tools(request)
    ):
        return ""
    if not draft.plan.gave_way:
        return (
            f"{request.model.name} gets no wrapper, since its name says that it is a "
            "small model. So each load of a tool costs a miss. "
            "To turn the wrapper on: --set stable_tools_always=true"
        )
    if caution.is_wrapper_paused:
        return (
            "the wrapper failed in two conversations in a row on "
            f"{request.model.name}, so for a day new ones on that key start without it"
        )
    return ""


def _write(draft: Draft) -> None:
    request = draft.request
    sent = request.conversation
    held = draft.plan.catalog
    rewrite = draft.rewrite
    if held.text:
        rewrite.planned = True
        tool_edits.write(draft)
        if draft.edits or any(not remark.quotes for remark in draft.plan.remarks):
            asked_for = held.is_ours and catalog.loads_tools(request)
            rewrite.options_used.append("tools" if asked_for else "hold_tools")
    billing_line.put_back_if_harmless(draft)
    writer.set_system(request.wire, sent, draft.system, draft.edits)
    placement.write(draft)
    request_fields.keep_thinking(draft)
    request_fields.drop_session_id(draft)
    if draft.edits:
        rewrite.forwarded = writer.edited(request.wire, sent, draft.edits)
        rewrite.body = writer.serialised(rewrite.forwarded.body)
        # After we gave way, the model may still imitate its earlier calls.
        rewrite.wrapped = held.has_wrapper or draft.plan.gave_way
        rewrite.drops_deferral = held.is_ours and request.wire.marks_deferred
