"""What the user can choose. Each field is the mitmproxy option `stable_tools_<field>`."""

from fnmatch import fnmatchcase

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    models: tuple[str, ...] = Field(
        default=("*deepseek*", "*glm*"), description="Models to act on: globs, in any letter case."
    )
    always: bool = Field(default=False, description="Also act on requests that have tools but no search tool.")
    search_tools: tuple[str, ...] = Field(
        default=(), description="Names of tools that load other tools, besides ToolSearch."
    )
    system_in_place: bool = Field(
        default=True,
        description="Send later system messages as user messages, so that the provider does not hoist them.",
    )

    @field_validator("models", "search_tools")
    @classmethod
    def _split_commas(cls, values: tuple[str, ...]) -> tuple[str, ...]:
        names = tuple(name.strip(" \t'\"") for value in values for name in value.split(","))
        return tuple(filter(None, names))

    @field_validator("models")
    @classmethod
    def _check_globs(cls, globs: tuple[str, ...]) -> tuple[str, ...]:
        if not globs:
            raise ValueError("name at least one model, such as *deepseek*")
        for glob in globs:
            if glob.count("[") != glob.count("]") or " " in glob:
                raise ValueError(f"{glob!r} is not a glob; separate several with commas")
        return globs

    @property
    def searches(self) -> set[str]:
        return {"ToolSearch", *self.search_tools}

    def selects(self, model: str) -> bool:
        return any(fnmatchcase(model.lower(), glob.lower()) for glob in self.models)


def explain(error: ValidationError) -> str:
    problem = error.errors()[0]
    return f"stable_tools_{problem['loc'][0]}: {problem['msg'].removeprefix('Value error, ')}"
