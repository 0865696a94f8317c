"""What a wire must provide for its replies."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import NamedTuple, Protocol

from ..jsontext import Object
from ..request.tools import called_name
from .call import ArrivingCall
from .repair import Reading, Schemas
from .report import CallReport, Usage


class Unwrapping(NamedTuple):
    schemas: Schemas
    echo: Object  # the client's own values of what a reply repeats of the request


class StreamUnwrapper(Protocol):
    """A wire's state machine for one stream."""

    held: int  # characters that it keeps

    @property
    def active(self) -> bool:
        """Whether it holds events, or has begun to alter them."""

    def block(self, block: bytes) -> bytes:
        """Takes whole events, and gives what the client may have now."""

    def release(self) -> bytes:
        """Gives up all that is held. Nothing is completed that was not whole."""

    def distrust(self) -> None:
        """A fragment may be missing, so what has come could parse and yet be wrong."""

    def has_altered(self) -> bool:
        """Whether the provider's further bytes would not continue the client's."""

    def calls(self) -> list[CallReport]: ...


class WholeCall(NamedTuple):
    """A call in a reply that is not streamed."""

    holder: Object
    id: str
    name: str
    text: str
    complete: bool  # the provider says that it did not cut the reply short
    trusted: bool = True  # False if the provider may have closed a cut text itself


class ReplyEnding(NamedTuple):
    reason: str  # the provider's finish reason or status, if it gave one
    complete: bool  # the model ended its turn, and was not cut short


class ReplyFormat(ABC):
    """Where a method takes events, a reply that is not streamed is one event."""

    echoed: tuple[str, ...] = ()  # members of the request that a reply repeats
    keep_alive: bytes

    @abstractmethod
    def unwrapper(self, unwrapping: Unwrapping) -> StreamUnwrapper: ...

    @abstractmethod
    def calls_in(self, document: Object) -> Iterator[WholeCall]: ...

    @abstractmethod
    def deliver(self, holder: Object, reading: Reading) -> None:
        """Writes the real call in place of the wrapper's."""

    @abstractmethod
    def usage(self, counted: list[Object]) -> Usage | None:
        """From the events that carry counters, or from a whole reply."""

    def upstream(self, counted: list[Object]) -> str:
        """Who served it, where a gateway says."""
        names = [each.get("provider") for each in counted]
        return next((name for name in names if isinstance(name, str)), "")

    @abstractmethod
    def ending(self, events: list[Object]) -> ReplyEnding | None:
        """From a reply's last events. None if they do not end an answer."""

    @abstractmethod
    def text_in(self, event: Object) -> str:
        """What the event says to the user, without the model's reasoning."""

    @abstractmethod
    def has_call(self, event: Object) -> bool:
        """Of any kind, such as one of a tool that the provider runs itself."""

    def error_within(self, event: Object) -> object:
        """An error that stands deeper than the event's own `error` member."""
        return None

    def unwrap_calls(self, document: Object, schemas: Schemas) -> list[CallReport]:
        """Unwraps in place the calls of a reply that is all there."""
        reports = []
        for found in self.calls_in(document):
            call = ArrivingCall(schemas)
            call.id = found.id
            call.name = called_name(found.name)
            if not found.trusted:
                call.note_gap()
            call.add(found.text)
            call.finish(found.complete)
            report = call.report(found.complete)
            if report.unwrapped:
                self.deliver(found.holder, Reading(report.name, report.arguments))
            reports.append(report)
        return reports

    @abstractmethod
    def error(self, message: str) -> Object: ...

    @abstractmethod
    def error_event(self, message: str) -> bytes: ...


def restore_echo(response: Object, echo: Object) -> bool:
    """Returns whether that changed anything."""
    stale = [key for key in echo if key in response and response[key] != echo[key]]
    for key in stale:
        response[key] = echo[key]
    return bool(stale)
