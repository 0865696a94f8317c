"""Brings a plan's tools up to date: settles on its catalog, and announces the rest."""

from ..ledger.ledger import Ledger
from ..ledger.plan import Catalog, Plan
from ..limits import Unsupported
from . import catalog, recent_catalogs
from .announce import announce
from .caution import Caution
from .draft import Draft
from .rewrite import ClientRequest


def hold_tools(draft: Draft, ledger: Ledger, caution: Caution) -> None:
    request = draft.request
    plan = draft.plan
    # Only at the start, since a tool that is loaded later may look like a wrapper.
    if not plan.catalog.text and catalog.has_own_wrapper(request):
        return
    draft.rewrite.planned = True
    choose = _replacement if plan.catalog.text else _first_catalog
    if chosen := choose(draft, ledger, caution):
        plan.change_catalog(chosen)
        draft.has_new_catalog = True

    usable = catalog.usable_tools(request, plan)
    if plan.catalog.is_ours:
        catalog.check_expressible(request, plan.catalog, usable)
    announce(draft, usable)
    if catalog.loads_tools(request) and not _may_wrap(draft):
        draft.rewrite.advice = _why_no_wrapper(draft, caution)


def _first_catalog(draft: Draft, ledger: Ledger, caution: Caution) -> Catalog:
    reused = _reused(draft, ledger, caution)
    if reused is None:
        return catalog.first(draft.request, _may_wrap(draft))
    draft.plan.loaded = reused.loaded
    if not catalog.is_what_was_sent(draft.request, reused.catalog):
        draft.rewrite.options_used.append("reuse_catalog")
    return reused.catalog


def _replacement(draft: Draft, ledger: Ledger, caution: Caution) -> Catalog | None:
    """If the catalog has to change, or had better, one that is cached comes first."""
    request = draft.request
    plan = draft.plan
    _check_not_narrowed(request, plan)
    chosen = catalog.replacement(request, plan, _may_wrap(draft), caution.was_refused)
    if chosen or catalog.is_cheaper_to_list(request, plan):
        cached = _reused(draft, ledger, caution)
        if cached and cached.catalog.digests == request.offered:
            return cached.catalog
    return chosen


def _reused(draft: Draft, ledger: Ledger, caution: Caution) -> Plan | None:
    request = draft.request
    if caution.was_refused or not request.settings.reuse_catalog:
        return None
    recent = recent_catalogs.find(ledger, request)
    return catalog.reused(request, recent, _may_wrap(draft))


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


def _why_no_wrapper(draft: Draft, caution: Caution) -> str:
    model = draft.request.model.name
    if not draft.plan.gave_way:
        return (
            f"{model} gets no wrapper, since its name says that it is a small model. "
            "So each load of a tool costs a miss. "
            "To turn the wrapper on: --set stable_tools_always=true"
        )
    if caution.is_wrapper_paused:
        return (
            f"the wrapper failed in two conversations in a row on {model}, "
            "so for a day new ones on that key start without it"
        )
    return ""
