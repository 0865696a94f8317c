"""All that we say to the model. It must be true wherever it appears."""

from ..jsontext import Object, spell
from ..request.tools import WRAPPER, Tool

LISTED_TOOLS = "Call the tools in your tool list directly."
NOTHING_LOADED = "No further tool was loaded."
NUDGE_RULE = (
    f" Call these by their exact names, and any tool loaded later through `{WRAPPER}`."
)
# This also follows a tool that has already run, or that nobody asked for, so it must
# not order a call. It mentions the values because a small model asks for them again.
HOW_TO_CALL = (
    f"When you need it, make a tool call to {WRAPPER}. "
    "Include the values that the user gave, if any."
)
# It shows no JSON envelope, which models copy into the arguments.
WRAPPER_FUNCTION: Object = {
    "name": WRAPPER,
    "description": 'Calls a loaded tool. "Tool loaded" gives a tool\'s definition '
    "and makes it available through this function.",
    "parameters": {
        "type": "object",
        "properties": {
            "name": {"type": "string", "description": "The loaded tool's exact name."},
            "arguments": {
                "type": "object",
                "description": "The values of the loaded tool's parameters.",
                "additionalProperties": True,
            },
        },
        "required": ["name", "arguments"],
    },
}


def definition(tool: Tool, *, direct: bool, replaces: bool) -> str:
    how = HOW_TO_CALL
    if direct:
        how = "Call it directly."
    if replaces:
        how = f"This replaces its earlier definition. {how}"
    return f"{loaded(tool.name)}\n{spell(tool.definition)}\n{how}"


def loaded(name: str) -> str:
    return f"Tool loaded: {name}"


def already_listed(name: str) -> str:
    return f"{loaded(name)}\nIt is in your tool list: call it directly."


def restored(name: str) -> str:
    return f"Tool restored: {name}. Call it directly, as it was first defined."


def restored_behind_wrapper(name: str) -> str:
    return f"Tool restored: {name}. It is as last defined, to call through {WRAPPER}."


def removed(names: list[str]) -> str:
    return f"Tool removed: {', '.join(names)}. No longer available: do not call."


def loaded_before(names: list[str]) -> str:
    if not names:
        return f"{NOTHING_LOADED} {LISTED_TOOLS}"
    return (
        f"Loaded and defined above, to call through {WRAPPER}: {', '.join(names)}. "
        f"{LISTED_TOOLS}"
    )


def unreadable(fault: str) -> str:
    """It follows the client's own error, which is that there is no such tool."""
    return (
        f"{WRAPPER} does exist, but this call of it could not be read: {fault}. "
        'It takes "name", the loaded tool\'s exact name, and "arguments", an object '
        "with the values of that tool's parameters."
    )


# Of the system prompt. Each `{}` stands for one of its lines.


def lines_added(headings: int) -> str:
    return f"Added to the system prompt{_under(headings)}:"


def lines_removed(headings: int) -> str:
    return f"Removed from the system prompt{_under(headings)}, and no longer in force:"


def line_changed(headings: int) -> str:
    return f'In the system prompt{_under(headings)}, "{{}}" now reads: {{}}'


def _under(headings: int) -> str:
    return ",".join([' under "{}"'] * headings)
