"""opencodex ends the system prompt with a list of valid tool names. Makes that paragraph constant."""

import re

from .content import Content
from .plan import WRAPPER

MARKER = "Valid tool names for this turn are exactly "
_NAMES = r"`[^`\n]+`(?:, `[^`\n]+`)*"
NAME_LIST = re.compile(rf"{MARKER}{_NAMES}\.")
# The first changes with the list. The second forbids what the wrapper is for.
DROPPED = re.compile(rf" (?:Do not use neighboring-agent tool names {_NAMES}|Call only listed names)[^.\n]*\.")
_WRAPPER_RULE = f" Call these by their exact names, and any tool loaded later through `{WRAPPER}`."


def freeze_nudge(content: Content, names: list[str]) -> Content:
    if isinstance(content, list):
        return [{**part, "text": freeze_nudge(part["text"], names)} if "text" in part else part for part in content]
    if not content or not (found := NAME_LIST.match(content, max(0, content.rfind(MARKER)))):
        return content
    paragraph, newline, after = content[found.end() :].partition("\n")
    listed = ", ".join(f"`{name}`" for name in names)
    return f"{content[: found.start()]}{MARKER}{listed}.{_WRAPPER_RULE}{DROPPED.sub('', paragraph)}{newline}{after}"
