"""What streamed and whole replies have in common."""

import re
from abc import ABC, abstractmethod

from pydantic import BaseModel

from ..plan import WRAPPER, Parameters
from ..usage import Usage

USAGE = re.compile(rb'"usage"\s*:\s*\{')  # cannot match inside a JSON string, where quotes are escaped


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


class Reply(ABC):
    """With `parameters`, unwraps the wrapper's calls. With None, only reads the usage."""

    def __init__(self, parameters: Parameters | None) -> None:
        self._parameters = parameters
        self.problem = ""  # why the rest of the reply went on untouched

    @abstractmethod
    def feed(self, data: bytes) -> bytes:
        """Raises Unsupported past a limit, if the client already has part of an unwrapped call."""

    @abstractmethod
    def end(self) -> bytes: ...

    @abstractmethod
    def calls(self) -> list[CallReport]: ...

    @abstractmethod
    def usage(self) -> Usage | None: ...
