"""What is known of how each provider turns a request into a prompt.

The facts are from DeepSeek's renderer and API reference, and from GLM's published
chat templates. Of any other model nothing is assumed.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

HOSTS = {"deepseek": ["api.deepseek.com"], "glm": ["api.z.ai", "open.bigmodel.cn"]}
ANTHROPIC_HOST = "api.anthropic.com"
_MAX_TOOLS = 128
_GLM_VERSION = re.compile(r"glm-?(\d+(?:\.\d+)?)")


class Route(NamedTuple):
    """Where a request goes, and on whose account."""

    host: str
    path: str
    scope: str  # a hash of the destination and the key


@dataclass(frozen=True)
class Model:
    name: str  # of the model that answers, which an alias may hide
    is_deepseek: bool
    is_pro: bool  # DeepSeek V4 Pro
    is_glm: bool
    defers_tools: bool  # the next hop keeps deferred tools out of the prefix itself
    hoists_system: bool | None  # to the top, from later on; None if a translator may
    clears_thinking: bool | None  # unless the request says; None if unknown

    @property
    def max_tools(self) -> int | None:
        return _MAX_TOOLS if self.is_deepseek or self.is_glm else None

    def reasoning_level(self, thinks: bool, effort: str) -> str:
        """What the top of the prompt says about reasoning. Many efforts read alike."""
        if self.is_deepseek:
            if not thinks or effort == "none":
                return "off"
            return {"minimal": "low", "low": "low", "max": "max"}.get(effort, "high")
        version = _GLM_VERSION.search(self.name.lower())
        if not version or float(version[1]) < 5.2:
            return ""
        if float(version[1]) > 5.2:
            return effort if effort in ("low", "high") else "max"
        if not thinks:
            return "off"
        return "high" if effort == "high" else "max"


def answering_model(name: str, host: str) -> str:
    if host in HOSTS["deepseek"] and name.startswith("claude"):
        if name.startswith("claude-opus"):
            return "deepseek-v4-pro"
        return "deepseek-flash"
    return name


def model_at(asked_for: str, route: Route, marks_deferred: bool) -> Model:
    """`marks_deferred`: the request says which of its tools are deferred."""
    name = answering_model(asked_for, route.host)
    is_pro = "v4-pro" in name.lower()
    # DeepSeek's endpoint for such requests renders them itself, with no translator.
    is_native = marks_deferred and route.host in HOSTS["deepseek"]
    hoists_system: bool | None = is_pro and not is_native
    if hoists_system and marks_deferred:
        hoists_system = None
    clears_thinking = None
    if route.host in HOSTS["glm"] and "/paas/" in route.path:
        clears_thinking = "/coding/" not in route.path
    return Model(
        name=name,
        is_deepseek="deepseek" in name.lower(),
        is_pro=is_pro,
        is_glm="glm" in name.lower(),
        defers_tools=(is_native and not is_pro)
        or (marks_deferred and route.host == ANTHROPIC_HOST),
        hoists_system=hoists_system,
        clears_thinking=clears_thinking,
    )
