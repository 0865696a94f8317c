"""Anthropic Messages.

`read.py` and `rewrite.py` handle a request, and `reply.py` and `stream.py` its answer.
It imports no other wire.
"""

from ...jsontext import Object, dumps, without
from ...request.conversation import Conversation, parsed
from ...request.tools import Tool
from ..array import ToolArrayWire
from ..wire import Edits
from . import read, rewrite
from .reply import MessagesReplies


class Messages(ToolArrayWire):
    name = "messages"
    path = "/messages"
    history = "messages"
    marks_deferred = True
    deepseek_request = "MessagesRequest"
    replies = MessagesReplies()

    head = staticmethod(read.head)
    entry = staticmethod(read.entry)
    read_tools = staticmethod(read.tools)
    edited = staticmethod(rewrite.edited)
    set_system_member = staticmethod(rewrite.set_system_member)
    set_user_id = staticmethod(rewrite.set_user_id)

    def listed(self, tool: Tool) -> Object:
        return without(tool.source, "defer_loading")

    def wrapper(self, function: Object) -> Object:
        return {
            **without(function, "parameters"),
            "input_schema": function["parameters"],
        }

    def set_tools(
        self, conversation: Conversation, catalog: bytes, edits: Edits
    ) -> None:
        super().set_tools(conversation, catalog, edits)
        sent = conversation.body.get("tools")
        if marked := rewrite.with_marks_of(sent, edits.members["tools"].value):
            edits.members["tools"] = parsed(dumps(marked))

    def text_entry(self, role: str, text: str) -> Object:
        return {"role": role, "content": text}
