"""Puts a verdict into words."""

from .verdict import Cause, Remedy, Verdict

BREAK = "cache break"
PROVIDER_MISS = "prefix intact, but the provider missed"
_LINES_SHOWN = 8

# For each cause: a short title, and what happened.
_CAUSES = {
    Cause.NEW: ("new conversation", "new conversation"),
    Cause.INTACT: ("prefix intact", "prefix intact"),
    Cause.PROVIDER: ("the provider missed", PROVIDER_MISS),
    Cause.MODEL: ("model changed", "the model changed from {first} to {last}"),
    Cause.USER_ID: (
        "user_id changed",
        "user_id changed, and a provider may keep a cache for each",
    ),
    Cause.CACHE_KEY: (
        "prompt_cache_key changed",
        "prompt_cache_key changed, and a gateway may route by it",
    ),
    Cause.API_KEY: (
        "API key changed",
        "the API key or the address changed, and a provider may keep a cache for each",
    ),
    Cause.GAVE_WAY: (
        "wrapper given up",
        "gave way to native tools: the wrapper failed twice in a row on {first} "
        "({failure}), so each load costs a miss in this conversation",
    ),
    Cause.STARTED_AGAIN: (
        "outdated text dropped",
        "our notes on changed tools and lines had outgrown their bound, so we started "
        "again from the agent's own request",
    ),
    Cause.REASONING_SETTING: (
        "reasoning setting changed",
        "the reasoning setting {first} changed",
    ),
    Cause.TOOL_CHOICE: (
        "tool_choice changed",
        "tool_choice changed, and none takes the tools out of the prompt",
    ),
    Cause.TOOLS_DROPPED: (
        "tools dropped",
        "all tools were dropped, as in a request for a summary",
    ),
    Cause.TOOL_ADDED: ("tool added", "tool {first} was added{more}"),
    Cause.TOOL_REMOVED: ("tool removed", "tool {first} was removed{more}"),
    Cause.TOOL_CHANGED: ("tool changed", "tool {first} changed{more}"),
    Cause.TOOLS_REORDERED: ("tools reordered", "tools were reordered"),
    Cause.BILLING_LINE: (
        "billing line changed",
        "the billing line at the top of the system prompt changed",
    ),
    Cause.SYSTEM_PROMPT: ("system prompt changed", "the system prompt changed"),
    Cause.SYSTEM_HOISTED: (
        "system message hoisted",
        "{place} is a system message, which the provider moves to the top",
    ),
    Cause.MESSAGES_DROPPED: (
        "messages dropped",
        "{place} was dropped from the history{more}",
    ),
    Cause.RESULT_CLEARED: (
        "result cleared",
        "{place} changed: a tool's result was cleared or cut",
    ),
    Cause.MESSAGES_REORDERED: (
        "messages reordered",
        "{place} changed: results or messages came in another order",
    ),
    Cause.HISTORY_PASTED: (
        "history pasted",
        "the history was pasted into one message, as in a request for a summary",
    ),
    Cause.REPLY_ALTERED: (
        "call sent back altered",
        "{place} is not the call as the model wrote it: its arguments, or the order of "
        "their keys, changed. A server with one checkpoint then misses",
    ),
    Cause.KEYS_REORDERED: (
        "keys reordered",
        "{place} changed: the keys of a call's arguments were reordered",
    ),
    Cause.REMINDER_MOVED: (
        "reminder moved",
        "{place} changed: a reminder was moved, added or removed",
    ),
    Cause.MESSAGE_CHANGED: ("message changed", "{place} changed"),
    Cause.REASONING_DROPPED: (
        "reasoning dropped",
        "reasoning was dropped from {place}",
    ),
    Cause.REASONING_CHANGED: ("reasoning changed", "reasoning was changed in {place}"),
    Cause.THINKING_CLEARED: (
        "reasoning cleared by clear_thinking",
        "GLM cleared the reasoning from {place} on, since clear_thinking is not false",
    ),
}
_REMEDIES = {
    Remedy.ALWAYS: "--set stable_tools_always=true, for a wrapper from the start",
    Remedy.HOLD_TOOLS: "--set stable_tools_hold_tools=true",
    Remedy.SYSTEM_IN_PLACE: "--set stable_tools_system_in_place=true",
    Remedy.DROP_BILLING_LINE: "--set stable_tools_drop_billing_line=true, "
    "or CLAUDE_CODE_ATTRIBUTION_HEADER=0",
    Remedy.PIN_SYSTEM: "--set stable_tools_pin_system=true, which stores prompt text",
    Remedy.KEEP_THINKING: "--set stable_tools_keep_thinking=true",
    Remedy.DROP_SESSION_ID: "--set stable_tools_drop_session_id=true",
    Remedy.KEEP_SETTING: "keep it the same for a whole conversation",
    Remedy.PASS_REASONING: "have the agent or translator send reasoning back unchanged",
    Remedy.CLEAR_THINKING_OFF: "have the agent or translator set "
    "thinking.clear_thinking to false",
    Remedy.PIN_UPSTREAM: "have the gateway keep to one upstream",
    Remedy.CHECK_COUNTERS: "check the provider's bill; with no hit twice running, it "
    "may have no cache for this model",
    Remedy.STAND_BEHIND: "the next hop is no provider that we know. If it is a "
    "translator or gateway, it may change each prompt or drop the counters. Stand "
    "behind it: run `stable-tools serve PROVIDER_URL`, and point it there",
}
# Stored verdicts also advise keeping what the agent sets by itself.
_SET_BY_THE_AGENT = (Cause.USER_ID, Cause.TOOL_CHOICE)
_PLACES = {
    "the request's settings": {
        Cause.MODEL,
        Cause.USER_ID,
        Cause.CACHE_KEY,
        Cause.API_KEY,
        Cause.REASONING_SETTING,
        Cause.TOOL_CHOICE,
    },
    "the system prompt": {Cause.BILLING_LINE, Cause.SYSTEM_PROMPT},
    "our own notes": {Cause.STARTED_AGAIN},
    "the history": {Cause.HISTORY_PASTED},
    "the provider": {Cause.PROVIDER},
}


def place(verdict: Verdict) -> str:
    places = [name for name, causes in _PLACES.items() if verdict.cause in causes]
    return verdict.place or next(iter(places), "the tools")


def title(cause: Cause) -> str:
    return _CAUSES[cause][0]


def remedy(verdict: Verdict) -> str:
    """Empty where there is nothing that the user can do."""
    if verdict.remedy is Remedy.KEEP_SETTING and verdict.cause in _SET_BY_THE_AGENT:
        return ""
    return _REMEDIES.get(verdict.remedy, "")


def what(verdict: Verdict) -> str:
    names = verdict.names or [""]
    more = f" (and {verdict.count - 1} more)" if verdict.count > 1 else ""
    text = _CAUSES[verdict.cause][1].format(
        first=names[0],
        last=names[-1],
        place=verdict.place,
        more=more,
        failure=verdict.failure,
    )
    if verdict.not_held:
        text += f", and we did not hold it, since {verdict.not_held}"
    if verdict.also:
        text += f" (also: {', '.join(map(title, verdict.also))})"
    if verdict.pause is not None:
        text += f", after a pause of {_duration(verdict.pause)}"
    if verdict.upstream:
        text += f", served by {verdict.upstream}"
    if verdict.upstream_before not in ("", verdict.upstream):
        text += f", before by {verdict.upstream_before}"
    return text


def sentence(verdict: Verdict) -> str:
    if verdict.wording:
        return verdict.wording
    if not verdict.is_miss:
        return what(verdict)
    opening = f"{BREAK}: " if verdict.is_break else ""
    parts = [opening + what(verdict)]
    if verdict.tokens:
        parts.append(f"about {verdict.tokens:,} tokens read again")
    if advice := remedy(verdict):
        parts.append(f"remedy: {advice}")
    return "; ".join(parts)


def lines(numbers: list[int]) -> str:
    shown = ", ".join(map(str, numbers[:_LINES_SHOWN]))
    if len(numbers) > _LINES_SHOWN:
        shown += f" and {len(numbers) - _LINES_SHOWN:,} more"
    return f"line {shown}" if len(numbers) == 1 else f"lines {shown}"


def verdict_from(stored: str) -> Verdict | None:
    """The first recordings hold only a sentence. Its opening tells its kind."""
    openings = {
        BREAK: Verdict(cause=Cause.MESSAGE_CHANGED, place="the request"),
        PROVIDER_MISS: Verdict(cause=Cause.PROVIDER),
        title(Cause.INTACT): Verdict(cause=Cause.INTACT),
        title(Cause.NEW): Verdict(cause=Cause.NEW),
    }
    found = (each for opening, each in openings.items() if stored.startswith(opening))
    return next(found, None)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    if seconds < 7200:
        return f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h"
