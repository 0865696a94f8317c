"""Any wire's request as a translator would give it to Chat, for counting its tokens.

It has the text alone, so it is never forwarded.
"""

import json

from ...core.jsontext import Object, spell
from ...core.request.conversation import Conversation
from ...core.request.entry import Call, Entry, Role


def chat_form(conversation: Conversation) -> Object:
    head = conversation.head
    messages: list[Object] = []
    if head.system:
        messages.append({"role": "system", "content": "".join(head.system)})
    for item in conversation.items[head.length :]:
        _add(item.entry, messages)
    tools = [] if head.tools_off else head.tools.in_order
    return {
        "model": head.model,
        "messages": messages,
        "tools": [
            {"type": "function", "function": tool.function}
            for tool in tools
            if not tool.hosted
        ],
        "thinking": {"type": "enabled" if head.thinks else "disabled"},
    }


def _add(entry: Entry, messages: list[Object]) -> None:
    text = "".join(entry.texts)
    if entry.role is Role.ASSISTANT:
        # Some wires give a reply's reasoning, text and calls an entry each.
        if not messages or messages[-1]["role"] != "assistant":
            messages.append(
                {"role": "assistant", "content": "", "reasoning_content": ""}
            )
        reply = messages[-1]
        reply["content"] += text
        reply["reasoning_content"] += entry.reasoning
        for call in entry.calls:
            reply.setdefault("tool_calls", []).append(_call(call))
        return
    for call_id, _, output in entry.results:
        messages.append({"role": "tool", "tool_call_id": call_id, "content": output})
    if entry.declares:
        text += entry.attachments
    if text or not entry.results:
        role = "system" if entry.role is Role.SYSTEM else "user"
        messages.append({"role": role, "content": text})


def _call(call: Call) -> Object:
    arguments = call.arguments or "{}"
    if not isinstance(arguments, str):
        arguments = spell(arguments)
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def template_variables(conversation: Conversation) -> Object:
    """As inference servers give them to a chat template: with arguments parsed."""
    head = conversation.head
    request = chat_form(conversation)
    for message in request["messages"]:
        for call in message.get("tool_calls", []):
            call["function"]["arguments"] = _parsed(call["function"]["arguments"])
    variables = {
        "messages": request["messages"],
        "tools": request["tools"],
        "add_generation_prompt": True,
        "enable_thinking": head.thinks,
    }
    if head.effort:
        variables["reasoning_effort"] = head.effort
    return variables


def _parsed(arguments: str) -> Object:
    try:
        value = json.loads(arguments)
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"arguments": arguments}
