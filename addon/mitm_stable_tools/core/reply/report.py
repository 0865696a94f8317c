from pydantic import BaseModel

from ..plan import WRAPPER


class CallReport(BaseModel):
    """A call as the provider sent it, and as the client got it."""

    id: str
    provider_name: str
    provider_arguments: str
    name: str
    arguments: str
    unwrapped: bool

    @property
    def unreadable(self) -> bool:
        return self.provider_name == WRAPPER and not self.unwrapped
