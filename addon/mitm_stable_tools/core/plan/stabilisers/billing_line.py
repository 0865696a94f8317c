"""Claude Code starts its system prompt with a line for Anthropic's billing.

It differs between conversations, and with a `cch` stamp between requests too.
"""

import re

from ...providers import Model
from ...request.conversation import Head
from ..draft import Draft

MARKER = "x-anthropic-billing-header:"
_LINE = re.compile(rf"{MARKER}(?:[ \t]*[^\s;]+;|[ \t]*[\w-]+=[^\s;]*)*\s*")


def split(system: tuple[str, ...] | list[str]) -> tuple[str, list[str]]:
    """The line, if there is one, and the system prompt's parts without it."""
    found = _LINE.match(system[0]) if system else None
    if not found:
        return "", list(system)
    return found[0], [system[0][found.end() :], *system[1:]]


def without(system: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(split(system)[1])


def reaches_prompt(model: Model, head: Head) -> bool:
    """DeepSeek's own API removes it, but not from a `system` that is one string."""
    return not model.drops_billing_line or head.system_is_string


def put_back_if_harmless(draft: Draft) -> None:
    """The draft's system prompt is without it until now."""
    request = draft.request
    line, _ = split(request.conversation.head.system)
    if not line:
        return
    does_harm = reaches_prompt(request.model, request.conversation.head)
    # Some providers refuse a system prompt that is empty.
    if does_harm and request.settings.drop_billing_line and any(draft.system):
        draft.rewrite.options_used.append("drop_billing_line")
    else:
        first, *rest = draft.system or [""]
        draft.system = (line + first, *rest)
