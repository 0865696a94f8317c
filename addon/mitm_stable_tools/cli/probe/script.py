"""The made-up tools, and what the model is asked to do with them."""

from typing import NamedTuple

from ...core.jsontext import Object


class Task(NamedTuple):
    tool: Object
    prompt: str
    expected: Object

    @property
    def name(self) -> str:
        return str(self.tool["function"]["name"])


def _object(**properties: Object) -> Object:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _tool(name: str, description: str, /, **properties: Object) -> Object:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": _object(**properties)},
    }


_STRING = {"type": "string"}
SEARCH = _tool(
    "ToolSearch",
    "Loads deferred tools, given the query select:NAME. A loaded tool can be called like any other tool.",
    query=_STRING,
)
TASKS = [
    Task(
        _tool(
            "ship_parcel",
            "Ships a parcel.",
            address=_object(city=_STRING, floor={"type": "integer"}),
            items={"type": "array", "items": _STRING},
        ),
        'Use ship_parcel to send the items "lamp" and "rope", in that order, to floor 3 in the city "Oslo".',
        {"address": {"city": "Oslo", "floor": 3}, "items": ["lamp", "rope"]},
    ),
    Task(_tool("ring_bell", "Rings the bell."), "Use ring_bell, once.", {}),
    Task(
        _tool("save_greeting", "Saves a greeting under a name.", name=_STRING, text=_STRING),
        'Use save_greeting to save, under the name "café", exactly this text: 你好 🌍',
        {"name": "café", "text": "你好 🌍"},
    ),
]


def opening(run: str) -> list[Object]:
    """`run` keeps one run from hitting another's cache. The ballast is in the history, which is what a break loses."""
    ballast = "\n".join(f"Shelf {number} holds crate {number * 7 % 101}." for number in range(200))
    return [
        {"role": "system", "content": f"Run {run}. Do what the user asks with one tool call, and no commentary."},
        {"role": "user", "content": f"Here is an inventory, for later. Answer only OK.\n{ballast}"},
    ]
