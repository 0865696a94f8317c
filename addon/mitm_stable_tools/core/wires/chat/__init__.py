"""Chat Completions.

`read.py` and `rewrite.py` handle a request, and `reply.py` and `stream.py` its answer.
It imports no other wire.
"""

from ...jsontext import Object, object_at, without
from ...request.conversation import Conversation, Member
from ...request.tools import Tool
from ..array import ToolArrayWire
from ..wire import Edits
from . import read, rewrite
from .reply import ChatReplies


class Chat(ToolArrayWire):
    name = "chat"
    path = "/chat/completions"
    history = "messages"
    deepseek_request = "ChatCompletionRequest"
    replies = ChatReplies()

    head = staticmethod(read.head)
    entry = staticmethod(read.entry)
    read_tools = staticmethod(read.tools)
    edited = staticmethod(rewrite.edited)

    def listed(self, tool: Tool) -> Object:
        if tool.hosted:
            return tool.source
        return {**without(tool.source, "defer_loading"), "function": tool.definition}

    def wrapper(self, function: Object) -> Object:
        return {"type": "function", "function": function}

    def set_user_id(
        self, conversation: Conversation, user_id: str, edits: Edits
    ) -> None:
        edits.members["user_id"] = Member.of(user_id)

    def keep_thinking(self, conversation: Conversation, edits: Edits) -> None:
        thinking = object_at(conversation.head.reasoning, "thinking")
        thinking = {"type": "enabled", **thinking, "clear_thinking": False}
        edits.members["thinking"] = Member.of(thinking)

    def text_entry(self, role: str, text: str) -> Object:
        return {"role": role, "content": text}
