"""What has gone wrong with our changes lately. It is forgotten after a day."""

from pydantic import BaseModel, Field


class WrapperFailure(BaseModel):
    reason: str
    # Where the reply will stand, if we saw no call in it. The client may yet find one.
    doubtful_at: int | None = None


class Setbacks(BaseModel):
    # In one conversation.
    failures: list[WrapperFailure] = Field(default_factory=list)  # in a row
    gave_way: bool = False
    was_refused: bool = False  # its latest request, changed or not
    refusals: int = 0  # in a row, of requests that we had changed
    stays_out: bool = False

    # On one key and model.
    conversations_given_way: int = 0  # in a row
