from typing import Any, Required, TypedDict

from ...jsontext import Object, object_at, without
from ...request.conversation import Body, Head
from ...request.entry import Call, Entry, Result, Role, references_in
from ...request.tools import Tool, Tools
from ..content import MARK, attachments_of, text_of, texts_of
from ..shapes import Parts, Shape, check_history, names_within, tools_member

_THINKING = ("thinking", "redacted_thinking")
# Documented, but not seen in use. An addition that only refers to a tool is a load.
_TOOL_CHANGES = ("tool_addition", "tool_removal", "tool_definition")


class _Block(TypedDict, total=False):
    type: Required[str]
    text: str


class _MessagesEntry(TypedDict):
    role: str
    content: list[_Block] | str


class _Use(TypedDict, total=False):
    id: Required[str]
    name: Required[str]
    input: Object


class _Result(TypedDict, total=False):
    tool_use_id: Required[str]
    content: Parts


class _MessagesTool(TypedDict, total=False):
    type: str | None
    name: str


_MESSAGE = Shape(_MessagesEntry)
_USE = Shape(_Use, "$.content")
_RESULT = Shape(_Result, "$.content")
_SYSTEM = Shape(Parts, "system")
_TOOLS = Shape(list[_MessagesTool], "tools")


def entry(raw: Object) -> Entry:
    _MESSAGE.check(raw)
    content = raw["content"]
    calls = []
    results = []
    thoughts = []
    others = []
    for block in content if isinstance(content, list) else []:
        if block["type"] == "tool_use":
            _USE.check(block)
            calls.append(Call(block["id"], block["name"], block.get("input")))
        elif block["type"] == "tool_result":
            _RESULT.check(block)
            output = block.get("content")
            results.append(Result(block["tool_use_id"], output, text_of(output)))
        elif block["type"] in _THINKING:
            thoughts.append(str(block.get("thinking") or block.get("data") or ""))
        else:
            others.append(block)

    texts = texts_of(content)
    ids = [call.id for call in calls] + [result.call_id for result in results]
    attachments = attachments_of(others)
    references = references_in(others)
    unknown = [block for block in others if "text" not in block]
    unknown = [block for block in unknown if not references_in([block])]
    role = _role(raw, bool(results), bool(unknown))
    tool_changes = [
        block["type"] for block in unknown if block["type"] in _TOOL_CHANGES
    ]
    for result in results:
        attachments += attachments_of(result.content)
        references += references_in(result.content)
    return Entry(
        role,
        (raw["role"], " ".join(ids), "".join(texts)),
        texts,
        tuple(calls),
        tuple(results),
        "".join(thoughts),
        attachments,
        declares=tuple(tool_changes),
        references=tuple(references),
    )


def _role(raw: Object, has_results: bool, has_attachments: bool) -> Role:
    if raw["role"] == "assistant":
        return Role.ASSISTANT
    if raw["role"] == "user":
        return Role.TOOL if has_results else Role.USER
    # One that carries more than text would not be valid as a user's.
    if raw["role"] == "system" and len(raw) == 2 and not has_attachments:
        return Role.SYSTEM
    return Role.OTHER


def tools(array: Any) -> Tools:
    _TOOLS.check(array)
    kinds = [tool.get("type") or "" for tool in array]
    searches = any(kind.startswith("tool_search") for kind in kinds)
    return Tools(map(_tool, array), hosted_search=searches)


def _tool(tool: Object) -> Tool:
    return Tool(
        str(tool.get("name") or tool.get("type")),
        tool,
        without(tool, "defer_loading", MARK),
        tool.get("description"),
        tool.get("input_schema"),
        strict=bool(tool.get("strict")),
        deferred=bool(tool.get("defer_loading")),
        hosted=tool.get("type") not in (None, "custom") or "name" not in tool,
    )


def head(body: Body) -> Head:
    check_history(body, "messages")
    _SYSTEM.check(body.get("system"))
    keys = ("thinking", "output_config", "tool_choice", "metadata")
    settings = {key: body.get(key) for key in keys}
    thinking = object_at(settings, "thinking")
    effort = object_at(settings, "output_config").get("effort")
    refusal = ""
    if body.index.declaring:
        refusal = "its history removes a tool, or defines one inline"
    choice = object_at(settings, "tool_choice").get("type")
    found = Head(
        model=body.get("model"),
        tools=tools_member(body).tools(tools),
        system=texts_of(body.get("system")),
        system_is_string=isinstance(body.get("system"), str),
        refusal=refusal,
        tools_off=choice == "none",
        requires_call=choice == "any",
        chosen_tools=names_within(settings["tool_choice"]),
        thinks=thinking.get("type") != "disabled",
        effort=str(effort or ""),
        reasoning={"effort": effort, "thinking": thinking},
        user_id=object_at(settings, "metadata").get("user_id"),
        cache_key=body.get("prompt_cache_key"),
    )
    return found.with_leading_system(body.items)
