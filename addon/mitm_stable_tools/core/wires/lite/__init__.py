"""Responses Lite: the tools are the first input item, and later items may add more.

So it needs no wrapper, and its replies are not changed. All but its tools are read and
written as in ordinary Responses, the one wire that it may import.
"""

from ...jsontext import Object, dumps, without
from ...request.conversation import Body, Conversation, Head, parsed
from ...request.tools import Tool, Tools
from ..responses import read, rewrite
from ..responses.reply import ResponsesReplies
from ..wire import Edit, Edits, Wire
from .tools import read_tools, regrouped


class _Replies(ResponsesReplies):
    echoed = ()


class Lite(Wire):
    name = "lite"
    path = "/responses"
    history = "input"
    noun = "item"
    declares_in_history = True
    replies = _Replies()

    entry = staticmethod(read.entry)
    set_system_member = staticmethod(rewrite.set_system_member)
    set_user_id = staticmethod(rewrite.set_user_id)
    text_entry = staticmethod(rewrite.text_entry)

    def claims(self, body: Body) -> bool:
        if not body.items or any(map(body.get, ("tools", *read.HISTORY_ELSEWHERE))):
            return False
        return bool(body.items[0].declares) and _is_declaration(body.items[0].raw)

    def head(self, body: Body) -> Head:
        found = read.head_after(body, self.tools_in(body.items[0].raw), 1)
        if any("server_label" in tool.source for tool in found.tools.in_order):
            found.refusal = (
                "it lists a hosted MCP server, whose token we must not store"
            )
        later = [body.items[at] for at in body.index.declaring if at]
        found.declares_later = any(_is_declaration(item.raw) for item in later)
        return found

    def tools_in(self, catalog: bytes) -> Tools:
        return parsed(catalog).tools(read_tools)

    def catalog_as_sent(self, conversation: Conversation) -> bytes:
        return conversation.items[0].raw

    def catalog_of(
        self, conversation: Conversation, tools: list[Tool], wrapper: Object | None
    ) -> bytes:
        sent = parsed(conversation.items[0].raw).value
        array = regrouped([tool.definition for tool in tools])
        if array == sent["tools"]:
            return dumps(sent)
        # Codex makes the item's id from its tools.
        return dumps({**without(sent, "id"), "tools": array})

    def set_tools(
        self, conversation: Conversation, catalog: bytes, edits: Edits
    ) -> None:
        edits.amend(0, catalog=catalog)

    def edited(self, raw: Object, edit: Edit) -> Object:
        if edit.catalog is None:
            return rewrite.edited(raw, edit)
        return dict(parsed(edit.catalog).value)

    def declaration(self, definitions: list[Object]) -> Object:
        array = regrouped(definitions)
        return {"type": read.DECLARATION, "role": "developer", "tools": array}


def _is_declaration(raw: bytes) -> bool:
    if read.DECLARATION.encode() not in raw:
        return False
    return bool(parsed(raw).value.get("type") == read.DECLARATION)
