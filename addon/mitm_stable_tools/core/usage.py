"""The provider's own token counters, in DeepSeek's, GLM's and the Responses spelling."""

from pydantic import AliasChoices, AliasPath, BaseModel, Field, ValidationError

from .jsontext import parse_object


class Usage(BaseModel):
    prompt: int = Field(validation_alias=AliasChoices("prompt", "prompt_tokens", "input_tokens"))
    cached: int | None = Field(
        None,
        validation_alias=AliasChoices(
            "cached",
            "prompt_cache_hit_tokens",
            AliasPath("prompt_tokens_details", "cached_tokens"),
            AliasPath("input_tokens_details", "cached_tokens"),
        ),
    )
    output: int | None = Field(None, validation_alias=AliasChoices("output", "completion_tokens", "output_tokens"))


def usage_in(text: str) -> Usage | None:
    """From one event's data, or from a whole reply."""
    data = parse_object(text) or {}
    holder = data["response"] if isinstance(data.get("response"), dict) else data
    try:
        return Usage.model_validate(holder.get("usage"))
    except ValidationError:
        return None
