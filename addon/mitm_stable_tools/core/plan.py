"""What the model has been told in one conversation, up to one request."""

from typing import NamedTuple

from pydantic import BaseModel, ConfigDict

from .jsontext import Object, digest, dumps

WRAPPER = "use_loaded_tool"
PLACEHOLDER = "DeferredToolPlaceholder"

type Parameters = dict[str, set[str]]


class Told(BaseModel):
    """Stored in the ledger: tool definitions and our own words, never the conversation's. Keys are positions."""

    model_config = ConfigDict(frozen=True)

    declared: dict[str, str]  # the digest of each tool that the client declared in that request
    listed: list[str]  # the catalog's names, in order
    notes: dict[int, str] = {}  # text added to a message
    inserts: dict[int, str] = {}  # Chat: text of a message of our own, ahead of this position
    appended: dict[int, list[str]] = {}  # Lite: tools declared after this item


class Plan(NamedTuple):
    catalog: bytes  # JSON, as frozen at the first request
    told: Told


class Rewrite(NamedTuple):
    request: Object
    plan: Plan
    announced: list[str]


def without_defer_flag(tool: Object) -> Object:
    return {key: value for key, value in tool.items() if key != "defer_loading"}


def definition_digest(definition: Object) -> str:
    return digest(dumps(definition, sort_keys=True))
