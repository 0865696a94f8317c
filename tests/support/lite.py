"""Builds Responses Lite requests."""

import json


def function(name):
    return {
        "type": "function",
        "name": name,
        "description": f"Does {name}.",
        "parameters": {"type": "object"},
    }


def lite(items, *loaded):
    tools = [
        function(name)
        for name in (*loaded, "Bash", "ToolSearch", "DeferredToolPlaceholder")
    ]
    opening = {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_text", "text": "hello"}],
    }
    return {
        "model": "gpt-6",
        "input": [
            {"type": "additional_tools", "role": "developer", "tools": tools},
            opening,
            *items,
        ],
    }


def load(call_id, query, output=""):
    return [
        {
            "type": "function_call",
            "call_id": call_id,
            "name": "ToolSearch",
            "arguments": json.dumps({"query": query}),
        },
        {"type": "function_call_output", "call_id": call_id, "output": output},
    ]


FIRST = lite([])
