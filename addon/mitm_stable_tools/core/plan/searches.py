"""Finds the results of tool searches, and reads what translators leave of a load."""

import re
from typing import NamedTuple

from ..jsontext import Object, parse_object
from ..request.conversation import Body, Item
from ..request.entry import Content, Result, references_in
from ..settings import Settings

CLAUDE_CODE_SEARCH = "ToolSearch"
_OTHER_SEARCHES = ("tool_search",)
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


def search_tools(settings: Settings) -> set[str]:
    others = _OTHER_SEARCHES if settings.hold_tools else ()
    return {CLAUDE_CODE_SEARCH, *others, *settings.search_tools}


def find_searches(
    body: Body, search_tools: set[str], by_reference: bool
) -> list[Search]:
    """With `by_reference`, any tool is a search if its result refers to tools."""
    items = body.items
    selections: dict[tuple[int, int], list[str]] = {}  # by the result's place
    if by_reference:
        for at in body.index.referring:
            for slot, result in enumerate(items[at].entry.results):
                if references_in(result.content):
                    selections[at, slot] = []
    for name in search_tools:
        for at in body.index.callers.get(name, ()):
            for call in items[at].entry.calls:
                if call.name == name and (place := answer_to(call.id, at, items)):
                    selections[place] = selected_names(call.arguments)
    return [
        _read(at, slot, selected, items[at].entry.results[slot])
        for (at, slot), selected in sorted(selections.items())
    ]


def answer_to(call_id: str, caller: int, items: list[Item]) -> tuple[int, int] | None:
    for at in range(caller + 1, len(items)):
        if call_id in items[at].answers:
            return at, items[at].answers.index(call_id)
        if any(call_id == other for other, _ in items[at].calls):  # its id is used anew
            break
    return None


def selected_names(arguments: object) -> list[str]:
    if isinstance(arguments, str):
        arguments = parse_object(arguments)
    query = arguments.get("query") if isinstance(arguments, dict) else None
    if not isinstance(query, str) or not query.strip().lower().startswith("select:"):
        return []
    return [name.strip() for name in query.partition(":")[2].split(",")]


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
            if text := STAND_IN.sub("\n", part["text"]).strip():
                rest.append({**part, "text": text})
        else:
            rest.append(part)
    if rest and not has_stand_in:
        return Search(at, slot, selected, False, [], result.content)
    # Some providers run parts together, and a stand-in may have stood between two.
    for part in rest[:-1]:
        if "text" in part:
            part["text"] += "\n"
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
