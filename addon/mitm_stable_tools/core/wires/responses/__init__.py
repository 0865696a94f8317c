"""Ordinary Responses.

`read.py` and `rewrite.py` handle a request, and `reply.py` and `stream.py` its answer.
It imports no other wire.
"""

from ...jsontext import Object
from ...request.tools import Tool
from ..array import ToolArrayWire
from . import read, rewrite
from .reply import ResponsesReplies


class Responses(ToolArrayWire):
    name = "responses"
    path = "/responses"
    history = "input"
    noun = "item"
    deepseek_request = "ResponsesRequest"
    replies = ResponsesReplies()

    head = staticmethod(read.head)
    entry = staticmethod(read.entry)
    read_tools = staticmethod(read.tools)
    edited = staticmethod(rewrite.edited)
    set_system_member = staticmethod(rewrite.set_system_member)
    set_user_id = staticmethod(rewrite.set_user_id)
    text_entry = staticmethod(rewrite.text_entry)

    def listed(self, tool: Tool) -> Object:
        return tool.source if tool.hosted else tool.definition

    def wrapper(self, function: Object) -> Object:
        # Here a function is strict unless it says otherwise.
        return {"type": "function", **function, "strict": False}
