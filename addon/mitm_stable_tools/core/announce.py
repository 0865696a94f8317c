"""Chat: what to tell the model about new, changed and removed tools, and where."""

from .jsontext import Object, dumps
from .plan import WRAPPER, Told
from .searches import Search

WRAPPER_TOOL = {
    "type": "function",
    "function": {
        "name": WRAPPER,
        "description": (
            'Calls a tool that was announced in this conversation with "Tool loaded". Such a tool is not in your tool '
            "list and cannot be called directly, whatever a search tool's description says: always call it through "
            "this function. Call the tools that are in your list directly."
        ),
        "parameters": {
            "type": "object",
            "properties": {
                "name": {"type": "string", "description": "The loaded tool's exact name. Write it first."},
                "arguments": {
                    "type": "object",
                    "description": "The loaded tool's arguments, as its definition describes them; {} for none.",
                    "additionalProperties": True,
                },
            },
            "required": ["name", "arguments"],
        },
    },
}
REMINDER_TAGS = ("<system-reminder>\n", "\n</system-reminder>")
LISTED_TOOLS = "Call the tools in your tool list directly."


def announce(
    before: Told,
    declared: dict[str, str],
    functions: dict[str, Object],
    messages: list[Object],
    searches: list[Search],
    seen: int,
) -> tuple[Told, list[str]]:
    """Extends `before`, which covers `seen` messages, to this request. Also gives the names announced."""
    listed = set(before.listed)
    fresh = [name for name in declared if before.declared.get(name) != declared[name]]
    gone = [name for name in before.declared if name not in declared]
    news = [_definition(functions[name], name in listed, name in before.declared) for name in fresh]
    if gone:
        news.append(f"Tool removed: {', '.join(gone)}. No longer available: do not call.")

    notes, inserts, defined = dict(before.notes), dict(before.inserts), dict.fromkeys(fresh)
    searches = [search for search in searches if search.at >= seen]
    for search in (search for search in searches if search.result.loaded):
        lines, news = news, []
        for name in dict.fromkeys(search.selected or search.result.references):
            if name in defined or name not in declared:
                continue
            if name in listed:
                lines.append(f"Tool loaded: {name}\nIt is in your tool list: call it directly.")
            elif search.selected:  # the model may have been told to disregard the earlier copy
                lines.append(_definition(functions[name], listed=False, changed=False))
                defined[name] = None
        # A keyword search may also have matched tools that were loaded before it.
        others = [name for name in declared if name not in listed and not (lines and name in defined)]
        if not lines or (others and not search.selected):
            lines.append(_callable(others))
        notes[search.at] = "\n\n".join(lines)

    if news:
        text = "\n\n".join(news).join(REMINDER_TAGS)
        hosts = [at for at in range(seen, len(messages)) if messages[at]["role"] in ("tool", "user")]
        if hosts:
            notes[searches[0].at if searches else hosts[-1]] = text
        else:  # a retry, say. A closing assistant message is a prefill, and has to stay last.
            at = len(messages) - (messages[-1]["role"] == "assistant")
            inserts[at] = f"{inserts[at]}\n{text}" if at in inserts else text
    return Told(declared=declared, listed=before.listed, notes=notes, inserts=inserts), [*defined, *gone]


def _definition(function: Object, listed: bool, changed: bool) -> str:
    call = f'{{"name": {dumps(function["name"]).decode()}, "arguments": {{...}}}}'
    how = "Call it directly." if listed else f"Call it through {WRAPPER}, with {call}."
    replaces = "This replaces its earlier definition. " if changed or listed else ""
    return f"Tool loaded: {function['name']}\n{dumps(function).decode()}\n{replaces}{how}"


def _callable(names: list[str]) -> str:
    if not names:
        return f"No further tool was loaded. {LISTED_TOOLS}"
    return f"Loaded and defined above, to call through {WRAPPER}: {', '.join(names)}. {LISTED_TOOLS}"
