"""One entry of a history, as any wire's reads: a message, or a Responses item."""

import re
from enum import IntEnum
from typing import NamedTuple

from ..jsontext import Object, object_at

REMINDER_TAGS = ("<system-reminder>\n", "\n</system-reminder>")
_ID_RUN = re.compile(r"[A-Za-z0-9]{10,}")
# Words and then a number, unless either is too long to be one. Or a padded number.
_COUNTED = re.compile(r"(?:[A-Z]?[a-z]{3,12}+){0,4}\d{0,15}|.*00000.*")
_LEAST_VARIETY = 6  # different characters

type Content = str | list[Object] | None


class Role(IntEnum):
    SYSTEM = 0
    USER = 1
    ASSISTANT = 2
    TOOL = 3
    OTHER = 4  # we neither move nor amend it
    DEVELOPER = 5


class Call(NamedTuple):
    id: str
    name: str
    arguments: str | Object | None


class Result(NamedTuple):
    call_id: str
    content: Content
    text: str


class Entry(NamedTuple):
    """Read-only and lossy: it is never turned back into a wire's form."""

    role: Role
    # Role, call ids and text: what stays put when results are cleared.
    identity: tuple[str, str, str]
    texts: tuple[str, ...] = ()  # of each part
    calls: tuple[Call, ...] = ()
    results: tuple[Result, ...] = ()
    reasoning: str = ""
    attachments: str = ""  # whatever else the model sees, as JSON
    declares: tuple[str, ...] = ()  # tools that it makes callable
    references: tuple[str, ...] = ()  # deferred tools that it loads


def references_in(content: Content) -> list[str]:
    """Claude Code's own forms of a load, which may survive into any wire."""
    names = []
    for part in content if isinstance(content, list) else ():
        if part.get("type") == "tool_reference":
            names.append(str(part.get("tool_name")))
        elif part.get("type") == "tool_addition":  # of a server that connected late
            tool = object_at(part, "tool")
            if tool.get("type") == "tool_reference":
                names.append(str(tool.get("name")))
    return names


def is_random_id(call_id: str) -> bool:
    """Providers make up ids. Some servers only count: call_0000000001, Bash:1."""
    return any(
        len(set(run)) >= _LEAST_VARIETY and not _COUNTED.fullmatch(run)
        for run in _ID_RUN.findall(call_id)
    )
