"""Rewrites a Responses Lite request. This wire can declare tools mid-history, so there is no wrapper.

The plan holds only where each tool is declared. Definitions come from the request, so none can be stale.
"""

from .content import append
from .jsontext import Object, dumps, loads
from .limits import Unsupported
from .plan import PLACEHOLDER, Plan, Rewrite, Told, without_defer_flag
from .searches import Search
from .settings import Settings

ITEM_TYPE = "additional_tools"


def is_lite(request: Object) -> bool:
    items = request.get("input")
    if not (isinstance(items, list) and items and isinstance(items[0], dict) and items[0].get("type") == ITEM_TYPE):
        return False
    return not request.get("tools") and not request.get("previous_response_id")


def definitions(request: Object) -> dict[str, Object]:
    """Each member of a namespace becomes a namespace of one, to be placed by itself."""
    found: dict[str, Object] = {}
    for tool in request["input"][0].get("tools", []):
        for member in tool.get("tools") or [tool]:
            name, definition = member.get("name") or str(member.get("type")), without_defer_flag(member)
            if member is not tool:
                definition = {**tool, "tools": [definition]}
                name = name if tool.get("name") == "functions" else f"{tool.get('name')}.{name}"
            if found.setdefault(name, definition) != definition:
                raise Unsupported(f"two different tools are named {name}")
    found.pop(PLACEHOLDER, None)
    return found


def wanted(request: Object) -> bool:
    return not any(item.get("type") == ITEM_TYPE for item in request["input"][1:])


def rewrite(
    request: Object,
    tools: dict[str, Object],
    declared: dict[str, str],
    searches: list[Search],
    recalled: tuple[Plan | None, int],
    settings: Settings,
) -> Rewrite:
    items, (plan, seen) = request["input"], recalled
    loads_seen = [search for search in searches if search.result.loaded]
    before = plan.told if plan else Told(declared={}, listed=[])
    unplaced = dict.fromkeys(name for name in declared if name not in before.listed)
    for name in (name for names in before.appended.values() for name in names):
        unplaced.pop(name, None)
    notes, appended, announced = dict(before.notes), dict(before.appended), []

    def place(at: int, names: list[str]) -> None:
        if names:
            appended[at] = [*appended.get(at, []), *names]
            announced.extend(names)
            for name in names:
                del unplaced[name]

    new_loads = [search for search in loads_seen if search.at >= seen]
    named = {s.at: [n for n in dict.fromkeys(s.result.references or s.selected) if n in declared] for s in new_loads}
    first_call = {item.get("name"): at for at, item in reversed(list(enumerate(items))) if "arguments" in item}
    for at, names in named.items():
        # With no plan, a tool that was called before its search was there all along.
        place(at, [name for name in names if name in unplaced and (plan or first_call.get(name, at) >= at)])
    keyword = next((s.at for s in new_loads if not s.selected and not s.result.references), None)
    if plan and keyword is not None:
        named[keyword] = list(unplaced)
        place(keyword, named[keyword])
    elif plan and settings.always:
        place(len(items) - 1, list(unplaced))
    notes |= {at: "\n".join(f"Tool loaded: {name}" for name in names) for at, names in named.items() if names}

    told = Told(declared=declared, listed=[*before.listed, *unplaced], notes=notes, appended=appended)
    catalog = plan.catalog if plan else dumps({**items[0], "tools": []})
    results = {search.at: search.result for search in loads_seen}
    forwarded = [{**loads(catalog), "tools": _regrouped(told.listed, tools)}]
    for at, item in enumerate(items[1:], 1):
        if at in results:
            item = {
                **item,
                "output": append(results[at].rest, notes.get(at, "No further tool was loaded."), "input_text"),
            }
        forwarded.append(item)
        if at in appended and (added := _regrouped(appended[at], tools)):
            forwarded.append({"type": ITEM_TYPE, "role": "developer", "tools": added})
    return Rewrite({**request, "input": forwarded}, Plan(catalog, told), announced)


def _regrouped(names: list[str], tools: dict[str, Object]) -> list[Object]:
    groups: dict[object, Object] = {}
    for name in (name for name in names if name in tools):
        tool = tools[name]
        if tool.get("tools"):
            groups.setdefault(("namespace", tool.get("name")), {**tool, "tools": []})["tools"] += tool["tools"]
        else:
            groups[name] = tool
    return list(groups.values())
