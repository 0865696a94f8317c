"""The requests of one conversation, in Chat's form.

They do not depend on the model's replies. The searches are scripted, and each task goes
on from the right call, so that one slip does not spoil the next.
"""

import uuid
from typing import NamedTuple

from ...core.jsontext import Object, spell
from .tasks import SEARCH, Task

_SYSTEM = "You are an assistant with tools. Do what the user asks, with one tool call."
_SHELVES = 200


class Step(NamedTuple):
    messages: list[Object]
    tools: list[Object]
    task: Task | None  # None: it only gives the provider a prefix to keep


def script(tasks: list[Task], with_inventory: bool) -> list[Step]:
    messages = _opening(with_inventory)
    tools = [SEARCH]
    steps: list[Step] = []
    for task in tasks:
        if task.delayed:
            messages.append(_user(f"Load {task.name}. I will need it soon."))
        else:
            messages.append(_user(task.prompt))
        if not steps:
            steps.append(Step(list(messages), list(tools), None))

        names = [tool["function"]["name"] for tool in task.loaded]
        query = {"query": f"select:{','.join(names)}"}
        _add_call(messages, "ToolSearch", query, f"Loaded tool {', '.join(names)}.")
        tools += task.loaded
        if task.delayed:
            messages += [
                _assistant("It is loaded."),
                _user("What is the capital of Norway?"),
                _assistant("Oslo."),
                _user(task.prompt),
            ]
        steps.append(Step(list(messages), list(tools), task))

        _add_call(messages, task.name, task.expected, "Done.")
        messages.append(_assistant("Done."))
    return steps


def _opening(with_inventory: bool) -> list[Object]:
    """A break loses the inventory. Its id keeps a run out of another's cache."""
    messages = [{"role": "system", "content": _SYSTEM}]
    if with_inventory:
        lines = [f"Here is inventory {uuid.uuid4().hex}, for later."]
        lines += [f"Shelf {n} holds crate {n * 7 % 101}." for n in range(_SHELVES)]
        messages += [_user("\n".join(lines)), _assistant("Noted.")]
    return messages


def _user(text: str) -> Object:
    return {"role": "user", "content": text}


def _assistant(text: str) -> Object:
    reasoning = "I will do as asked."  # DeepSeek requires some
    return {"role": "assistant", "content": text, "reasoning_content": reasoning}


def _add_call(
    messages: list[Object], name: str, arguments: Object, result: str
) -> None:
    call_id = f"call_{len(messages)}"
    function = {"name": name, "arguments": spell(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    messages += [
        {**_assistant(""), "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]
