"""What the user can choose. Each field is the option `stable_tools_<field>`."""

import glob
import re

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from .providers import answering_model, matches, provider_at

DEFAULT_MODELS = ("*deepseek*", "*glm*")
_AROUND_A_NAME = " \t\r\n'\"\u2018\u2019\u201c\u201d"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    models: tuple[str, ...] = Field(
        default=DEFAULT_MODELS,
        description="Models to act on: globs, in any letter case.",
    )
    always: bool = Field(
        default=False,
        description="Add the wrapper from the start, even with no search tool, and "
        "even for a small model.",
    )
    search_tools: tuple[str, ...] = Field(
        default=(),
        description="Names of tools that load other tools, besides ToolSearch.",
    )
    hold_tools: bool = Field(
        default=True,
        description="Keep the tools constant for agents that have no ToolSearch.",
    )
    reuse_catalog: bool = Field(
        default=True,
        description="In a new or compacted conversation, send the tools as the "
        "provider has them cached.",
    )
    system_in_place: bool = Field(
        default=True,
        description="Keep the provider from moving later system messages to the top.",
    )
    drop_billing_line: bool = Field(
        default=True,
        description="Remove Claude Code's billing line, unless the provider does.",
    )
    drop_session_id: bool = Field(
        default=True,
        description="At DeepSeek, leave Claude Code's session out of the user id, "
        "so that sessions share a cache.",
    )
    split_system: bool = Field(
        default=True,
        description="When the system prompt gains lines, or its clocks and counts "
        "change, keep the earlier one and give those lines at the end.",
    )
    pin_system: bool = Field(
        default=False,
        description="Keep the earlier system prompt even when lines are reworded or "
        "removed. This stores prompt text in the ledger.",
    )
    keep_thinking: bool = Field(
        default=False,
        description="Ask GLM to keep earlier reasoning, where the client does not say.",
    )

    @field_validator("models", "search_tools")
    @classmethod
    def _split_commas(cls, values: tuple[str, ...]) -> tuple[str, ...]:
        names = [name for value in values for name in _unbracketed(value).split(",")]
        return tuple(filter(None, (name.strip(_AROUND_A_NAME) for name in names)))

    @field_validator("search_tools")
    @classmethod
    def _check_names(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in names:
            if not re.fullmatch(r"[\w.:/-]+", name):
                raise ValueError(
                    f"{name!r} is not a tool's name; put commas between several"
                )
        return names

    @field_validator("models")
    @classmethod
    def _check_globs(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        if not globs:
            raise ValueError("name at least one model, such as *deepseek*")
        for each in globs:
            if each.count("[") != each.count("]") or re.search(r"[\s;|{}]", each):
                raise ValueError(f"{each!r} is not a glob; put commas between several")
        return globs

    def selects(self, model: str, host: str) -> bool:
        if self.models == DEFAULT_MODELS and provider_at(host).selects_every_model:
            return True
        names = (model, answering_model(model, host))
        return any(matches(name, *self.models) for name in names)

    def option_selecting(self, model: str) -> str:
        """The setting that selects this model too."""
        literal = glob_for(model)
        return f"stable_tools_models={','.join([*self.models, literal])}"


def glob_for(model: str) -> str:
    """It matches that name, and passes our own check of globs."""
    return glob.escape(re.sub(r"[\s,;|{}\[\]'\"]", "\0", model)).replace("\0", "?")


def _unbracketed(value: str) -> str:
    """A list may be typed as in JSON or YAML. As a glob, it would match one letter."""
    value = value.strip(_AROUND_A_NAME)
    if re.fullmatch(r"\[[^\[\]]*\]|\[\s*[\"'].*[\"'],?\s*\]", value, re.DOTALL):
        return value[1:-1]
    return value


def explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    message = problem["msg"].removeprefix("Value error, ")
    return f"stable_tools_{problem['loc'][0]}: {message}"
