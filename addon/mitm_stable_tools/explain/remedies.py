"""What the user can do about a break. Nothing is named unless it would prevent it."""

from ..core.limits import PINNED_LINES
from ..core.plan.rewrite import Rewrite
from ..core.providers import ANTHROPIC
from .verdict import Cause, Remedy

_THEIR_SETTINGS = {
    Cause.MODEL: Remedy.KEEP_SETTING,
    Cause.REASONING_SETTING: Remedy.KEEP_SETTING,
    Cause.REASONING_DROPPED: Remedy.PASS_REASONING,
    Cause.REASONING_CHANGED: Remedy.PASS_REASONING,
}
# Each of these remedies is named after the setting that it turns on.
_OUR_OPTIONS = {
    Cause.USER_ID: Remedy.DROP_SESSION_ID,
    Cause.TOOL_ADDED: Remedy.HOLD_TOOLS,
    Cause.TOOL_REMOVED: Remedy.HOLD_TOOLS,
    Cause.TOOL_CHANGED: Remedy.HOLD_TOOLS,
    Cause.TOOLS_REORDERED: Remedy.HOLD_TOOLS,
    Cause.BILLING_LINE: Remedy.DROP_BILLING_LINE,
    Cause.SYSTEM_PROMPT: Remedy.PIN_SYSTEM,
    Cause.SYSTEM_HOISTED: Remedy.SYSTEM_IN_PLACE,
    Cause.THINKING_CLEARED: Remedy.KEEP_THINKING,
}


def remedy_for(causes: list[Cause], rewrite: Rewrite) -> Remedy:
    """One that removes all of these causes, since any that is left breaks the cache."""
    remedies = {_remedy(cause, rewrite) for cause in causes}
    return remedies.pop() if len(remedies) == 1 else Remedy.NONE


def _remedy(cause: Cause, rewrite: Rewrite) -> Remedy:
    option = _OUR_OPTIONS.get(cause)
    if option and not rewrite.refusal and _would_act(option, rewrite):
        if not getattr(rewrite.request.settings, option):
            return option
        if cause is Cause.TOOL_ADDED and _needs_always(rewrite):
            return Remedy.ALWAYS
    if cause is Cause.THINKING_CLEARED and rewrite.sent.head.takes_clear_thinking:
        return Remedy.CLEAR_THINKING_OFF
    return _THEIR_SETTINGS.get(cause, Remedy.NONE)


def _needs_always(rewrite: Rewrite) -> bool:
    """An agent with no search has no wrapper at first, and a small model never has."""
    request = rewrite.request
    had_no_wrapper = "hold_tools" in rewrite.options_used or request.model.is_small
    return had_no_wrapper and not request.settings.always


def _would_act(option: Remedy, rewrite: Rewrite) -> bool:
    head = rewrite.sent.head
    match option:
        case Remedy.HOLD_TOOLS:
            return rewrite.planned and not rewrite.gave_way_before
        case Remedy.KEEP_THINKING:
            return head.takes_clear_thinking and head.clear_thinking is None
        case Remedy.DROP_SESSION_ID:
            caches_by_user = rewrite.request.model.provider.caches_by_user
            return caches_by_user and '"session_id"' in str(head.user_id)
        case Remedy.PIN_SYSTEM if (
            rewrite.prompt_not_held and not rewrite.pin_would_hold
        ):
            return False
        case Remedy.PIN_SYSTEM:
            lines = "\n".join(head.system).split("\n")
            count = sum(bool(line.strip()) for line in lines)
            return (
                rewrite.request.model.provider is not ANTHROPIC
                and 0 < count <= PINNED_LINES
            )
    return True
