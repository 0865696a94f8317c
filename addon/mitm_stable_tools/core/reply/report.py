"""What we keep of a reply, in the log and in recordings: its calls and its counters."""

from pydantic import BaseModel, Field

from ..jsontext import Object, object_at
from ..request.tools import WRAPPER


class CallReport(BaseModel):
    """A call as the provider sent it, and as the client got it."""

    id: str
    provider_name: str
    provider_arguments: str
    name: str
    arguments: str
    unwrapped: bool
    repaired: bool = False
    cut_short: bool = False  # the reply ended, or was cancelled, before the call did

    @property
    def unreadable(self) -> bool:
        return self.provider_name == WRAPPER and not (self.unwrapped or self.cut_short)


class Usage(BaseModel):
    """The counters, as the wire defines them."""

    prompt: int  # with the tokens that were read from the cache, or written to it
    cached: int | None = None
    output: int | None = None
    written: int = Field(default=0, exclude=True)


def counter(usage: Object, *paths: str) -> int | None:
    """The first of these that is a count. A path is `key` or `holder.key`."""
    for path in paths:
        holder, _, key = path.rpartition(".")
        value = (object_at(usage, holder) if holder else usage).get(key)
        if type(value) is int and 0 <= value < 2**40:
            return value
    return None
