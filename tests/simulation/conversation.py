"""One conversation of the made-up agent, and the request that it sends for it."""

import copy
import random
from dataclasses import dataclass, field

from tests.support.wire import request, system, user

RULE = "RULE"  # it marks each instruction, so that one is known wherever it lands
HEADING = "Never read these files:"
SEARCH = "ToolSearch"
_WORDS = "rake hoe gate hinge paint seed twine bucket ladder shelf nail plank".split()  # noqa: SIM905
_PROSE = " ".join(random.Random(0).choices(_WORDS, k=20_000))


def prose(seed, tokens):
    start = random.Random(seed).randrange(len(_PROSE) // 2)
    return _PROSE[start : start + 4 * tokens].strip()


def letters(number):
    """A name with no digit in it, so that two are never taken for one ticking line."""
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


def function(name, description=None):
    keys = ["query"] if name == SEARCH else ["item", "place"]
    size = random.Random(name).choice([20, 80, 300, 700])
    return {
        "name": name,
        "description": description or prose(name, size),
        "parameters": {
            "type": "object",
            "properties": {key: {"type": "string"} for key in keys},
            "required": keys,
        },
    }


@dataclass
class Conversation:
    number: int
    key: str
    model: str
    tools: list
    history: list
    project: int | None = 1
    day: int = 1
    rules: list = field(default_factory=lambda: [f"{RULE}: push only when asked."])
    private_files: list = field(default_factory=lambda: [f"- {RULE}.pem"])
    deferred: set = field(default_factory=set)

    # What the judge remembers of it.
    declared: set = field(default_factory=set)  # each tool's name, ever
    withdrawn: list = field(default_factory=list)
    previous: object = None  # its last exchange that the server accepted
    may_miss: bool = False  # since then, it did what the manual says may cost a miss

    @property
    def names(self):
        return [tool["name"] for tool in self.tools]

    def copy(self):
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | set):
                setattr(other, name, value.copy())
        return other

    def request(self, habits, clock):
        """In Chat's form. `clock` counts the day's requests."""
        time = f"{9 + clock // 60:02}:{clock % 60:02}"
        changing = [f"Today is {('Monday', 'Friday')[self.day % 2]}, {self.day} May."]
        if "clock" in habits:
            changing.append(f"It is {time}.")
        if "reworded_prompt" in habits:
            changing.append(f"You last changed {letters(clock)}.py.")
        changing += ["", HEADING, *self.private_files, "", "Be brief."]
        if self.project:
            changing.append(f"You work in /work/{self.project}.")
        lines = [prose(1, 1000), *self.rules]
        if "billing" in habits:
            lines.insert(0, f"x-anthropic-billing-header: cch={letters(clock)};")
        prompts = [lines, changing] if "second_prompt" in habits else [lines + changing]
        messages = [*(system("\n".join(each)) for each in prompts), *self.history]
        if "passing_status" in habits:
            messages.append(user(f"Status at {time}: all is well."))
        tools = [self._as_sent(tool, habits, clock) for tool in self.tools]
        tools = [{"type": "function", "function": tool} for tool in tools]
        return request(messages, tools, self.model)

    @staticmethod
    def _as_sent(tool, habits, clock):
        if "churning_description" in habits and tool["name"] == "Read":
            text = f"{tool['description']} {prose(2, 400)} See /tmp/{clock}."
            tool = {**tool, "description": text}
        if "shuffled_required" in habits and clock % 2:
            schema = tool["parameters"]
            schema = {**schema, "required": schema["required"][::-1]}
            tool = {**tool, "parameters": schema}
        return tool
