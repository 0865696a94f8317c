"""opencodex ends the system prompt with a list of valid tool names: the nudge."""

import re

from ..ledger.plan import Catalog
from ..request.tools import WRAPPER
from .rewrite import ClientRequest
from .wording import NUDGE_RULE

MARKER = "Valid tool names for this turn are exactly "
_NAMES = r"`[^`\n]+`(?:, `[^`\n]+`)*"
NAME_LIST = re.compile(rf"{MARKER}{_NAMES}\.")
# The first changes with the list. The second forbids what the wrapper is for.
DROPPED = re.compile(
    rf" (?:Do not use neighboring-agent tool names {_NAMES}|Call only listed names)"
    r"[^.\n]*\."
)


def following(
    request: ClientRequest, catalog: Catalog, parts: tuple[str, ...]
) -> tuple[str, ...]:
    """The system prompt's parts, with a nudge that lists this catalog."""
    wire = request.wire
    is_in_charge = catalog.text and not (wire.declares_in_history and catalog.is_ours)
    if not (is_in_charge and any(MARKER in part for part in parts)):
        return parts
    whole = wire.with_hosted_tools(request.conversation, catalog.text)
    names = [tool.name for tool in wire.tools_in(whole).in_order]
    if names == [tool.name for tool in request.tools.in_order]:
        return parts
    return tuple(with_names(part, names) for part in parts)


def with_names(text: str, names: list[str]) -> str:
    found = NAME_LIST.match(text, max(0, text.rfind(MARKER)))
    if not found:
        return text
    paragraph, newline, after = text[found.end() :].partition("\n")
    if WRAPPER in names:
        paragraph = NUDGE_RULE + DROPPED.sub("", paragraph)
    listed = ", ".join(f"`{name}`" for name in names)
    return f"{text[: found.start()]}{MARKER}{listed}.{paragraph}{newline}{after}"


def before_nudge(text: str) -> str:
    """The prompt without the nudge, if that is a last paragraph of its own."""
    body, _, last_line = text.rpartition("\n")
    if MARKER in last_line:
        return body.rstrip("\n")
    return text
