"""Finds the results of tool searches, and reads what translators leave of a load."""

import re
from typing import NamedTuple

from ..conversation import Item
from ..entry import Content, Result
from ..jsontext import Object, parse_object

STAND_IN = re.compile(
    r"""\A\[ocx\]\ empty\ tool\ output:.*
    | ^Loaded\ tools?\ (?P<names>[\w.:-]+(?:,\ [\w.:-]+)*)\.$
    | \[?unsupported\ content\ block\ omitted:\ tool_reference\]?""",
    re.MULTILINE | re.VERBOSE,
)


class Search(NamedTuple):
    at: int  # the position of its result
    slot: int  # which of that entry's results
    selected: list[str]  # empty for a keyword query
    loaded: bool  # not an error or a no-match
    references: list[str]  # most translators erase these
    rest: Content  # the result without the stand-in

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(self.selected or self.references))


def find_searches(
    items: list[Item], search_tools: set[str], by_reference: bool
) -> list[Search]:
    """With `by_reference`, any tool is a search if its result refers to tools."""
    searches = []
    asked: dict[str, tuple[Item, int]] = {}  # searches that await their result
    for at, item in enumerate(items):
        for index, (call_id, name) in enumerate(item.calls):
            if name in search_tools:
                asked[call_id] = (item, index)
        if not asked and not item.references:
            continue
        for slot, call_id in enumerate(item.answers):
            if call_id in asked:
                caller, index = asked.pop(call_id)
                selected = selected_names(caller.entry.calls[index].arguments)
                searches.append(_read(at, slot, selected, item.entry.results[slot]))
            elif by_reference and _refers(item.entry.results[slot].content):
                searches.append(_read(at, slot, [], item.entry.results[slot]))
    return searches


def selected_names(arguments: object) -> list[str]:
    if isinstance(arguments, str):
        arguments = parse_object(arguments)
    query = arguments.get("query") if isinstance(arguments, dict) else None
    if not isinstance(query, str) or not query.strip().lower().startswith("select:"):
        return []
    return [name.strip() for name in query.partition(":")[2].split(",")]


def references_in(content: Content) -> list[str]:
    """Claude Code's own form of a load, which may survive into any wire."""
    if not isinstance(content, list):
        return []
    parts = [part for part in content if part.get("type") == "tool_reference"]
    return [str(part.get("tool_name")) for part in parts]


def _refers(content: Content) -> bool:
    return bool(references_in(content))


def _read(at: int, slot: int, selected: list[str], result: Result) -> Search:
    parts = stringified_parts(result.text) or result.content
    if not isinstance(parts, list):
        parts = [{"type": "text", "text": result.text}]
    references = []
    rest = []
    has_stand_in = False
    for part in parts:
        if names := references_in([part]):
            references += names
            has_stand_in = True
        elif "text" in part:
            for match in STAND_IN.finditer(part["text"]):
                has_stand_in = True
                if match["names"]:
                    references += match["names"].split(", ")
            if text := STAND_IN.sub("", part["text"]).strip():
                rest.append({**part, "text": text})
        else:
            rest.append(part)
    if rest and not has_stand_in:
        return Search(at, slot, selected, False, [], result.content)
    return Search(at, slot, selected, True, references, rest or "")


def stringified_parts(text: str) -> list[Object] | None:
    """claude-code-router sends the list of references as JSON text."""
    if not text.startswith("[") or '"tool_reference"' not in text:
        return None
    parts = (parse_object(f'{{"parts":{text}}}') or {}).get("parts") or []
    for part in parts:
        if not isinstance(part, dict) or not isinstance(part.get("text", ""), str):
            return None
    return list(parts) or None
