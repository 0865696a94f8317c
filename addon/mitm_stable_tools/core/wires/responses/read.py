from typing import Any, TypedDict

from ...jsontext import Object, object_at, objects_in, spell, without
from ...limits import Unsupported
from ...request.conversation import Body, Head
from ...request.entry import Call, Entry, Result, Role, references_in
from ...request.tools import Tool, Tools
from ..content import attachments_of, text_of, texts_of
from ..shapes import Parts, Shape, check_history, names_within, tools_member

DECLARATION = "additional_tools"
HISTORY_ELSEWHERE = ("previous_response_id", "conversation")
_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.DEVELOPER,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
}


class _ResponsesTool(TypedDict, total=False):
    type: str
    name: str
    tools: list["_ResponsesTool"]


class _Item(TypedDict, total=False):
    type: str
    role: str
    name: str
    call_id: str | None
    content: Parts
    arguments: str | Object | None


class _Output(TypedDict):
    output: Parts


_ITEM = Shape(_Item)
_OUTPUT = Shape(_Output)
TOOLS = Shape(list[_ResponsesTool], "tools")


def entry(raw: Object) -> Entry:
    _ITEM.check(raw)
    kind = raw.get("type", "message")
    call_id = raw.get("call_id") or ""
    if kind.endswith("_output"):
        return _output(raw, call_id)
    content = raw.get("content")
    speaker = raw.get("role", "assistant")
    identity = (speaker, call_id, text_of(content))
    if kind == "message":
        role = _ROLES.get(speaker, Role.OTHER)
        return Entry(
            role, identity, texts_of(content), attachments=attachments_of(content)
        )
    if kind == "function_call":
        name = qualified(raw.get("namespace"), raw.get("name", ""))
        call = Call(call_id, name, raw.get("arguments"))
        return Entry(Role.ASSISTANT, identity, calls=(call,))
    if kind == "reasoning":
        summary = [str(part.get("text")) for part in objects_in(raw.get("summary"))]
        reasoning = text_of(content) or "".join(summary) or raw.get("encrypted_content")
        return Entry(Role.ASSISTANT, identity, reasoning=str(reasoning or ""))
    role = Role.ASSISTANT if speaker == "assistant" else Role.OTHER
    return _opaque(raw, role, identity)


def _output(raw: Object, call_id: str) -> Entry:
    identity = ("tool", call_id, "")
    output = raw.get("output")
    if not isinstance(output, str | list):
        return _opaque(raw, Role.OTHER, identity)
    _OUTPUT.check(raw)
    return Entry(
        Role.TOOL,
        identity,
        results=(Result(call_id, output, text_of(output)),),
        attachments=attachments_of(output),
        references=tuple(references_in(output)),
    )


def _opaque(raw: Object, role: Role, identity: tuple[str, str, str]) -> Entry:
    names = [name for tool in objects_in(raw.get("tools")) for name in names_of(tool)]
    shown = spell(without(raw, "id", "status"))
    return Entry(role, identity, attachments=shown, declares=tuple(names))


def qualified(namespace: object, name: str) -> str:
    if namespace in (None, "", "functions"):
        return name
    return f"{namespace}.{name}"


def names_of(tool: Object) -> list[str]:
    if members := objects_in(tool.get("tools")):
        return [qualified(tool.get("name"), _name(member)) for member in members]
    return [_name(tool)]


def _name(tool: Object) -> str:
    return str(tool.get("name") or tool.get("type"))


def is_hosted_search(tool: Object) -> bool:
    return tool.get("type") == "tool_search" and tool.get("execution") != "client"


def tools(array: Any) -> Tools:
    TOOLS.check(array)
    # A search that the client runs needs the deferred tools beside it too.
    searches = any(tool.get("type") == "tool_search" for tool in array)
    return Tools(map(_tool, array), hosted_search=searches)


def _tool(tool: Object) -> Tool:
    if tool.get("type") != "function":
        return Tool(_name(tool), tool, tool, hosted=True, members=tuple(names_of(tool)))
    if "name" not in tool:
        raise Unsupported("a function tool has no name")
    return Tool(
        tool["name"],
        tool,
        without(tool, "defer_loading"),
        tool.get("description"),
        tool.get("parameters"),
        strict=bool(tool.get("strict")),
    )


def head(body: Body) -> Head:
    for key in HISTORY_ELSEWHERE:
        if body.get(key):
            raise Unsupported(f"it leans on {key}, so its history is not in it")
    if not isinstance(body.get("input"), str):
        check_history(body, "input")
    return head_after(body, tools_member(body).tools(tools), 0)


def head_after(body: Body, declared: Tools, length: int) -> Head:
    """`length` leading items are known to be no part of the conversation."""
    reasoning = {"reasoning": body.get("reasoning")} if body.get("reasoning") else {}
    found = Head(
        model=body.get("model"),
        tools=declared,
        length=length,
        tools_off=body.get("tool_choice") == "none",
        requires_call=body.get("tool_choice") in ("required", "any"),
        chosen_tools=names_within(body.get("tool_choice")),
        effort=str(object_at(reasoning, "reasoning").get("effort") or ""),
        reasoning=reasoning,
        user_id=body.get("user"),
        cache_key=body.get("prompt_cache_key"),
    )
    instructions = body.get("instructions")
    if instructions and isinstance(instructions, str):
        found.system = (instructions,)
    return found.with_leading_system(body.items)
