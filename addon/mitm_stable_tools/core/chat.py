"""Rewrites a Chat Completions request. Builds new objects, so a refusal leaves nothing half done."""

from .announce import LISTED_TOOLS, REMINDER_TAGS, WRAPPER_TOOL, announce
from .content import append, content_of, surround
from .jsontext import EXACT, Object, dumps, loads
from .limits import Unsupported
from .nudge import freeze_nudge
from .plan import PLACEHOLDER, WRAPPER, Parameters, Plan, Rewrite, Told, without_defer_flag
from .searches import Search
from .settings import Settings

_GLM_MAX_TOOLS = 128


def definitions(request: Object) -> dict[str, Object]:
    functions: dict[str, Object] = {}
    for tool in request["tools"]:
        if "function" in tool:
            function = without_defer_flag(tool["function"])
            if functions.setdefault(function["name"], function) != function:
                raise Unsupported(f"two different tools are named {function['name']}")
        elif tool.get("type", "function") == "function":
            raise Unsupported("a function tool has no `function`")
    functions.pop(PLACEHOLDER, None)
    return functions


def parameters_of(functions: dict[str, Object]) -> Parameters:
    """Each tool's parameter names, which tell a wrapper's own keys from a real tool's."""
    return {name: _property_names(function.get("parameters")) for name, function in functions.items()}


def _property_names(schema: object) -> set[str]:
    if isinstance(schema, list):
        return set().union(*map(_property_names, schema))
    if not isinstance(schema, dict):
        return set()
    own = set(schema["properties"]) if isinstance(schema.get("properties"), dict) else set()
    return own.union(*(_property_names(schema[key]) for key in ("allOf", "anyOf", "oneOf") if key in schema))


def wanted(functions: dict[str, Object], settings: Settings) -> bool:
    if WRAPPER in functions or "CallLoadedTool" in functions:
        return False
    return bool(functions) and (settings.always or not settings.searches.isdisjoint(functions))


def rewrite(
    request: Object,
    functions: dict[str, Object],
    declared: dict[str, str],
    searches: list[Search],
    recalled: tuple[Plan | None, int],
    settings: Settings,
) -> Rewrite:
    plan, seen = recalled
    plan = plan or _freeze(request, functions, declared)
    catalog = loads(plan.catalog)
    _check_expressible(request, functions, catalog)
    told, announced = announce(plan.told, declared, functions, request["messages"], searches, seen)
    built_in = [tool for tool in request["tools"] if "function" not in tool]  # such as GLM's web_search
    messages = _messages(request["messages"], told, searches, settings)
    return Rewrite({**request, "messages": messages, "tools": catalog + built_in}, Plan(plan.catalog, told), announced)


def _freeze(request: Object, functions: dict[str, Object], declared: dict[str, str]) -> Plan:
    tools = {tool["function"]["name"]: tool for tool in request["tools"] if "function" in tool}
    if len(request["tools"]) == _GLM_MAX_TOOLS and PLACEHOLDER not in tools and "glm" in request["model"].lower():
        raise Unsupported(f"the wrapper would be one tool over GLM's limit of {_GLM_MAX_TOOLS}")
    catalog = [{**without_defer_flag(tools[name]), "function": function} for name, function in functions.items()]
    return Plan(dumps([*catalog, WRAPPER_TOOL]), Told(declared=declared, listed=[*functions, WRAPPER]))


def _check_expressible(request: Object, functions: dict[str, Object], catalog: list[Object]) -> None:
    frozen = {tool["function"]["name"]: tool["function"] for tool in catalog}
    choice = dumps(request.get("tool_choice"))
    for name, function in functions.items():
        known = frozen.get(name, {})
        if (function.get("strict") or known.get("strict")) and dumps(function, sort_keys=True) != dumps(
            known, sort_keys=True
        ):
            raise Unsupported(f"the loaded or changed tool {name} is strict, which the wrapper cannot enforce")
        if not known and b'"name":' + dumps(name) in choice:
            raise Unsupported(f"tool_choice names the loaded tool {name}")


def _messages(messages: list[Object], told: Told, searches: list[Search], settings: Settings) -> list[Object]:
    forwarded, listed = list(messages), set(told.listed)

    def edit(at: int, **changes: object) -> None:
        forwarded[at] = {**forwarded[at], **changes}

    loaded = {search.at: search.result.rest for search in searches if search.result.loaded}
    for at, message in enumerate(messages):
        if type(parts := message.get("content")) is list:
            edit(at, content=list(map(_spell_reference, parts)))
        for call in message.get("tool_calls") or ():
            if call["function"]["name"] not in listed:
                edit(at, tool_calls=[_encoded(each, listed) for each in message["tool_calls"]])
                break
        if at and message["role"] == "system" and settings.system_in_place:
            edit(at, role="user", content=surround(content_of(forwarded[at]), *REMINDER_TAGS))
    if messages[0]["role"] in ("system", "developer"):
        edit(0, content=freeze_nudge(content_of(forwarded[0]), told.listed))
    for at, note in (dict.fromkeys(loaded, LISTED_TOOLS) | told.notes).items():
        edit(at, content=append(loaded.get(at, content_of(forwarded[at])), note))
    for at in sorted(told.inserts, reverse=True):
        forwarded.insert(at, {"role": "user", "content": told.inserts[at]})
    return forwarded


def _spell_reference(part: Object) -> Object:
    if part.get("type") == "tool_reference":
        return {"type": "text", "text": f"Tool loaded: {part.get('tool_name')}"}
    return part


def _encoded(call: Object, listed: set[str]) -> Object:
    function = call["function"]
    if function["name"] in listed:
        return call
    return {
        **call,
        "function": {**function, "name": WRAPPER, "arguments": wrapped(function["name"], function.get("arguments"))},
    }


def wrapped(name: str, arguments: str | Object | None) -> str:
    text = dumps(arguments).decode() if isinstance(arguments, dict) else arguments or ""
    try:
        EXACT.decode(text)
    except (ValueError, RecursionError):
        text = dumps(text).decode() if text.strip() else "{}"
    return f'{{"name":{dumps(name).decode()},"arguments":{text}}}'
