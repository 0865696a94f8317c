"""Finds the results of tool searches, and reads what each translator leaves of a load."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from .content import Content, text_of
from .jsontext import Object, parse_object
from .shapes import Wire

STAND_IN = re.compile(
    r"""\A\[ocx\]\ empty\ tool\ output:.*
    | ^Loaded\ tools?\ (?P<names>[\w.:-]+(?:,\ [\w.:-]+)*)\.$
    | \[?unsupported\ content\ block\ omitted:\ tool_reference\]?""",
    re.MULTILINE | re.VERBOSE,
)


class Result(NamedTuple):
    loaded: bool  # not an error or a no-match
    references: list[str]  # most translators erase these
    rest: Content  # without the stand-in


class Search(NamedTuple):
    at: int  # the position of its result
    selected: list[str]  # empty for a keyword query
    result: Result


def find_searches(history: list[Object], wire: Wire, search_tools: set[str]) -> list[Search]:
    searches = []
    queries: dict[object, object] = {}  # of searches that await their result
    id_key, content_key = ("tool_call_id", "content") if wire == "chat" else ("call_id", "output")
    for at, entry in enumerate(history):
        if "tool_calls" in entry or "arguments" in entry:
            for call_id, function in calls_of(entry):
                if function.get("name") in search_tools:
                    queries[call_id] = function.get("arguments")
        if queries and entry.get(id_key) in queries and (entry.get("role") == "tool" or "output" in entry):
            searches.append(
                Search(at, selected_names(queries.pop(entry.get(id_key))), read_result(entry.get(content_key)))
            )
    return searches


def calls_of(entry: Object) -> Iterator[tuple[str | None, Object]]:
    """The id and the `{name, arguments}` of each call in a Chat message or a Responses item."""
    if entry.get("type") == "function_call" and "role" not in entry:
        yield entry.get("call_id"), entry
    for call in entry.get("tool_calls") or ():
        yield call.get("id"), call["function"]


def selected_names(arguments: object) -> list[str]:
    parsed = parse_object(arguments) if isinstance(arguments, str) else arguments
    query = parsed.get("query") if isinstance(parsed, dict) else None
    if not isinstance(query, str) or not query.strip().lower().startswith("select:"):
        return []
    return [name.strip() for name in query.partition(":")[2].split(",")]


def read_result(content: Content) -> Result:
    parts = content if isinstance(content, list) else [{"type": "text", "text": content or ""}]
    parts = stringified_parts(text_of(parts)) or parts
    references, rest, found = [], [], False
    for part in parts:
        if part.get("type") == "tool_reference":
            references.append(str(part.get("tool_name")))
            found = True
        elif "text" in part:
            for match in STAND_IN.finditer(part["text"]):
                references += match["names"].split(", ") if match["names"] else []
                found = True
            if text := STAND_IN.sub("", part["text"]).strip():
                rest.append({**part, "text": text})
        else:
            rest.append(part)
    if rest and not found:
        return Result(False, [], content)
    return Result(True, references, rest or "")


def stringified_parts(text: str) -> list[Object] | None:
    """claude-code-router sends the list of references as JSON text."""
    if not text.startswith("[") or '"tool_reference"' not in text:
        return None
    parts = (parse_object(f'{{"parts":{text}}}') or {}).get("parts")
    if parts and all(isinstance(part, dict) and isinstance(part.get("text", ""), str) for part in parts):
        return list(parts)
    return None
