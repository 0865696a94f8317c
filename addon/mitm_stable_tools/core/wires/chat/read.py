from typing import Any, Required, TypedDict

from ...jsontext import Object, object_at, objects_in, spell, without
from ...limits import Unsupported
from ...request.conversation import Body, Head
from ...request.entry import Call, Entry, Result, Role, references_in
from ...request.tools import Tool, Tools
from ..content import attachments_of, text_of, texts_of
from ..shapes import Parts, Shape, check_history, names_within, tools_member

_ROLES = {
    "system": Role.SYSTEM,
    "developer": Role.DEVELOPER,
    "user": Role.USER,
    "assistant": Role.ASSISTANT,
    "tool": Role.TOOL,
}
_REASONING_SETTINGS = (
    "reasoning_effort",
    "reasoning",
    "thinking",
    "enable_thinking",
    "chat_template_kwargs",
)


class _Function(TypedDict, total=False):
    name: Required[str]
    arguments: str | Object | None


class _Call(TypedDict, total=False):
    id: str | None
    function: Required[_Function]


class _ChatEntry(TypedDict, total=False):
    role: Required[str]
    content: Parts
    tool_calls: list[_Call] | None
    tool_call_id: str | None


class _ChatTool(TypedDict, total=False):
    type: str
    function: _Function


_MESSAGE = Shape(_ChatEntry)
_TOOLS = Shape(list[_ChatTool], "tools")


def entry(raw: Object) -> Entry:
    _MESSAGE.check(raw)
    role = raw["role"]
    content = raw.get("content")
    text = text_of(content)
    attachments = attachments_of(content)
    references = tuple(references_in(content))
    if role == "tool":
        call_id = raw.get("tool_call_id") or ""
        return Entry(
            Role.TOOL,
            (role, call_id, ""),
            results=(Result(call_id, content, text),),
            attachments=attachments,
            references=references,
        )

    calls = tuple(map(_call, raw.get("tool_calls") or ()))
    identity = (role, " ".join([call.id for call in calls]), text)
    if declared := objects_in(raw.get("tools")):  # Kimi K3 declares tools so
        names = [str(object_at(tool, "function").get("name")) for tool in declared]
        attachments += spell(declared)
        return Entry(
            Role.OTHER,
            identity,
            texts_of(content),
            attachments=attachments,
            declares=tuple(names),
        )
    reasoning = raw.get("reasoning_content") or raw.get("reasoning") or ""
    return Entry(
        _ROLES.get(role, Role.OTHER),
        identity,
        texts_of(content),
        calls,
        reasoning=reasoning if isinstance(reasoning, str) else spell(reasoning),
        attachments=attachments,
        references=references,
    )


def _call(call: Object) -> Call:
    function = call["function"]
    return Call(call.get("id") or "", function["name"], function.get("arguments"))


def tools(array: Any) -> Tools:
    _TOOLS.check(array)
    return Tools(map(_tool, array))


def _tool(tool: Object) -> Tool:
    if "function" not in tool:
        if tool.get("type", "function") == "function":
            raise Unsupported("a function tool has no `function`")
        return Tool(tool["type"], tool, tool, hosted=True)  # such as GLM's web_search
    function = tool["function"]
    return Tool(
        function["name"],
        tool,
        without(function, "defer_loading"),
        function.get("description"),
        function.get("parameters"),
        strict=bool(function.get("strict")),
    )


def head(body: Body) -> Head:
    check_history(body, "messages")
    reasoning = {
        key: body.get(key) for key in _REASONING_SETTINGS if body.get(key) is not None
    }
    thinking = object_at(reasoning, "thinking")
    clear_thinking = thinking.get("clear_thinking")
    found = Head(
        model=body.get("model"),
        tools=tools_member(body).tools(tools),
        tools_off=body.get("tool_choice") == "none",
        requires_call=body.get("tool_choice") in ("required", "any"),
        chosen_tools=names_within(body.get("tool_choice")),
        thinks=thinking.get("type") != "disabled",
        effort=str(body.get("reasoning_effort") or ""),
        reasoning=reasoning,
        takes_clear_thinking=True,
        clear_thinking=None if clear_thinking is None else bool(clear_thinking),
        user_id=body.get("user_id"),
        cache_key=body.get("prompt_cache_key"),
    )
    return found.with_leading_system(body.items)
