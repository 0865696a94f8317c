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
from . import catalog, nudge, outdated, placement, tool_edits
from .caution import Caution
from .draft import Draft
from .hold_tools import hold_tools
from .prompt_lines import LineMemory
from .recall import Recall, Recalled
from .rewrite import ClientRequest, Rewrite
from .stabilisers import billing_line, request_fields, system_prompt


class NewPlan(NamedTuple):
    place: Place
    plan: Plan
    has_new_tools: bool


class Planned(NamedTuple):
    rewrite: Rewrite
    caution: Caution | None = None
    new: NewPlan | None = None


class Planner:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._lines = LineMemory()

    def plan(self, request: ClientRequest) -> Planned:
        if request.model.provider is ANTHROPIC and not request.settings.always:
            return Planned(Rewrite(request))
        caution = Caution(self._ledger, request)
        try:
            return self._planned(request, caution)
        except Unsupported as refusal:
            return Planned(Rewrite(request, refusal=str(refusal)), caution)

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
            dropped = draft.rewrite
            draft = self._drafted(request, None, caution, with_tools, has_given_way)
            # A prompt that goes on changed is the miss's cause, whatever else we do.
            draft.rewrite.started_again = not dropped.prompt_not_held
            draft.rewrite.prompt_not_held = dropped.prompt_not_held
            draft.rewrite.pin_would_hold = dropped.pin_would_hold
        _write(draft)
        draft.rewrite.gave_way = failed
        draft.rewrite.gave_way_before = has_given_way and not failed

        place = recall.place(request.conversation.lasting_length)
        has_new_tools = draft.has_new_catalog or bool(draft.rewrite.announced)
        return Planned(
            draft.rewrite, caution, NewPlan(place, draft.plan, has_new_tools)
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
        plan = earlier.plan if earlier else Plan()
        draft = Draft(Rewrite(request), plan, billing_line.without(head.system))
        if earlier:
            draft.seen = earlier.length
            draft.is_sure = earlier.is_sure
        draft.plan.change_head_length(head.length)
        draft.plan.gave_way = has_given_way
        if with_tools:
            hold_tools(draft, self._ledger, caution)
        draft.system = nudge.following(request, draft.plan.catalog, draft.system)
        system_prompt.hold(draft, self._lines)
        return draft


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


def _write(draft: Draft) -> None:
    request = draft.request
    sent = request.conversation
    held = draft.plan.catalog
    rewrite = draft.rewrite
    if rewrite.planned:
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
        rewrite.edited = writer.edited(request.wire, sent, draft.edits)
        rewrite.body = writer.serialised(rewrite.edited)
        # After we gave way, the model may still imitate its earlier calls.
        rewrite.wrapped = held.has_wrapper or draft.plan.gave_way
        rewrite.drops_deferral = held.is_ours and request.wire.marks_deferred
