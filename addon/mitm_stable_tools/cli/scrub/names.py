"""Which names of tools and models stay, and what stands in for the others.

Any name may hold a company's or a person's, so one stays only if we know it to be
public. A model's stand-in keeps all that we read from the name, so that the copy
replays as the same kind of model, at the same price.
"""

import hashlib
import re
from dataclasses import dataclass, field

from ...core import providers
from ...core.jsontext import utf8
from ...core.request.tools import PLACEHOLDER, WRAPPER
from .vocabulary import AGENT_TOOLS, MODEL_PUBLISHERS

_MCP_PREFIX = "mcp__"
_OUR_TOOLS = (WRAPPER, PLACEHOLDER)
# Besides those that have a price.
_OTHER_PUBLIC_MODELS = re.compile(
    r"claude-(opus|sonnet|haiku)-\d(-\d)?(-20\d{6})?|gpt-\d(\.\d)?(-codex)?(-mini)?",
    re.ASCII,
)
# The parts of a name on which the addon's choices depend.
_MODEL_TRAITS = re.compile(
    r"^claude(?:-opus)?|^gpt|deepseek|glm(?:-?\d(?:\.\d)?)?|v4-pro|flash"
)
_A_SMALL_SIZE = "7b"


@dataclass
class Names:
    """Those of one file."""

    models: set[str] = field(default_factory=set)
    tools: set[str] = field(default_factory=set)  # a namespace's are NAMESPACE.MEMBER

    def as_shown(self, salt: bytes) -> dict[str, str]:
        shown = {name: name for name in _OUR_TOOLS}
        for tool in self.tools:
            parts = tool.split(".")
            shown.update({part: _tool_as_shown(part, salt) for part in parts})
            shown[tool] = ".".join(shown[part] for part in parts)
        for model in self.models:
            shown[model] = _model_as_shown(model, salt)
        return shown


def _tool_as_shown(name: str, salt: bytes) -> str:
    """One server's tools keep a common prefix."""
    if name in AGENT_TOOLS or name in _OUR_TOOLS:
        return name
    if not name.startswith(_MCP_PREFIX):
        return f"tool_{_tag(name, salt)}"
    server, _, tool = name.removeprefix(_MCP_PREFIX).partition("__")
    alias = f"{_MCP_PREFIX}server_{_tag(server, salt)}"
    if tool:
        alias += f"__tool_{_tag(name, salt)}"
    return alias


def _model_as_shown(model: str, salt: bytes) -> str:
    """A local server names a model by its path, and a cloud by the user's account."""
    bare = providers.bare_name(model)
    is_listed = providers.price_of(model, 0) or _OTHER_PUBLIC_MODELS.fullmatch(bare)
    *publishers, _ = re.split("[/,]", model.lower())
    if is_listed and MODEL_PUBLISHERS.issuperset(publishers):
        return model
    traits = dict.fromkeys(_MODEL_TRAITS.findall(model.lower()))
    stand_in = "-".join([*traits, f"private{_tag(model, salt)}"])
    if providers.is_small(model):
        stand_in += f"-{_A_SMALL_SIZE}"
    if is_listed:
        stand_in += f"/{bare}"
    return stand_in


def _tag(name: str, salt: bytes) -> str:
    return hashlib.shake_128(salt + utf8(name)).hexdigest(5)
