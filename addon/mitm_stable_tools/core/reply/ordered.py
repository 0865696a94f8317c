"""Unwraps a stream in which a call has a start, pieces and a stop, each an event.

Messages and Responses are such wires. Every event becomes a step in one queue, so
events leave in the order in which they came. A step may have to wait, and then all
wait behind it: for a call's name, for the real name inside a wrapper call, or for the
rest of a call that was stopped too early. Only a wrapper call's events are changed.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from functools import partial

from ..jsontext import Object, parse_object
from ..request.tools import WRAPPER, called_name
from .call import ArrivingCall
from .format import Unwrapping
from .repair import Schemas
from .report import CallReport
from .sse import data_of, events_in

# Gives its bytes, or None while it has to wait.
type Step = Callable[[], bytes | None]


class OrderedCall(ArrivingCall):
    def __init__(self, schemas: Schemas) -> None:
        super().__init__(schemas)
        self.start: Object = {}  # the event that opens it, which may come late
        self.stopped = False  # the provider has said that its text is all there
        self.announced = False  # the client has had its start


class OrderedUnwrapper(ABC):
    def __init__(self, unwrapping: Unwrapping) -> None:
        self.held = 0
        self._unwrapping = unwrapping
        self._calls: list[OrderedCall] = []
        self._has_wrapper_call = False
        self._queue: deque[Step] = deque()
        self._complete: bool | None = None  # None until the reply has ended

    # What a wire provides.

    @abstractmethod
    def _concerns_us(self, raw: bytes) -> bool:
        """A quick look at one event or several, before any is parsed."""

    @abstractmethod
    def _event(self, raw: bytes, event: Object) -> bytes:
        """Queues the event's steps. Returns what may go ahead of the queue."""

    @abstractmethod
    def _text_in_start(self, call: OrderedCall) -> str:
        """Some servers send a whole call in its start."""

    @abstractmethod
    def _start_event(self, call: OrderedCall) -> bytes: ...

    @abstractmethod
    def _piece_event(self, call: OrderedCall, text: str) -> bytes: ...

    @abstractmethod
    def _stop_event(self, call: OrderedCall, event: Object | None) -> bytes:
        """`event` is None if the provider never stopped the call."""

    def _other_event(self, raw: bytes, event: Object) -> bytes:
        return raw

    # The StreamUnwrapper protocol.

    @property
    def active(self) -> bool:
        return self._has_wrapper_call or bool(self._queue)

    def block(self, block: bytes) -> bytes:
        if not self.active and not self._concerns_us(block):
            return block
        out = []
        for raw in events_in(block):
            if self.active or self._concerns_us(raw):
                out.append(self._read(raw))
                out.append(self._drain())
            else:
                out.append(raw)
        return b"".join(out)

    def release(self) -> bytes:
        self._end(complete=False)
        return self._drain()

    def distrust(self) -> None:
        for call in self._calls:
            call.note_gap()

    def has_altered(self) -> bool:
        return any(call.half_sent for call in self._calls)

    def calls(self) -> list[CallReport]:
        for call in self._calls:
            if call.name != WRAPPER:
                call.passed()
        return [call.report(bool(self._complete)) for call in self._calls]

    # What the provider sends.

    def _read(self, raw: bytes) -> bytes:
        data = data_of(raw)
        event = parse_object(data)
        if event is not None:
            return self._event(raw, event)
        if not data.strip():
            return raw  # a comment
        if data.strip() == "[DONE]":  # gateways add it on any wire
            self._end(complete=False)
        else:
            self.distrust()
        self._pass(raw, {})
        return b""

    def _begin(self) -> OrderedCall:
        # The new call may take over the last one's index, so that one must end first.
        for last in self._calls[-1:]:
            if last.name == WRAPPER and last.is_whole and not last.stopped:
                last.stopped = True
                self._later(partial(self._stop, last, None))
        self._calls.append(OrderedCall(self._unwrapping.schemas))
        return self._calls[-1]

    def _identify(self, call: OrderedCall, call_id: object, name: object) -> None:
        call.id = call.id or str(call_id or "")
        call.name = call.name or called_name(str(name or ""))
        if call.name == WRAPPER:
            self._has_wrapper_call = True

    def _add(self, call: OrderedCall, fragment: str) -> None:
        call.add(fragment)
        self.held += len(fragment)

    def _fill_from_start(self, call: OrderedCall) -> None:
        if not call.fragments:
            self._add(call, self._text_in_start(call))

    def _end(self, complete: bool) -> None:
        """The rest of each call goes ahead of the event that ends the reply."""
        if self._complete is not None:
            return
        self._complete = complete
        for call in self._calls:
            self._fill_from_start(call)
            if call.name == WRAPPER and not call.stopped:
                self._later(partial(self._stop, call, None))

    # The queue.

    def _pass(self, raw: bytes, event: Object) -> None:
        self._later(partial(self._other_event, raw, event), len(raw))

    def _queue_piece(self, call: OrderedCall, raw: bytes, event: Object) -> None:
        """For a call's start too, since its first step announces it."""
        if call.name or call.id:
            self._in_place_of(call, raw, event, partial(self._piece, call))
        else:  # it has overtaken the call's start, whose step will send its text
            self._in_place_of(call, raw, event, lambda: b"")

    def _queue_stop(self, call: OrderedCall, raw: bytes, event: Object) -> None:
        self._fill_from_start(call)
        call.stopped = True
        self._queue_piece(call, b"", {})
        self._in_place_of(call, raw, event, partial(self._stop, call, event))

    def _in_place_of(
        self, call: OrderedCall, raw: bytes, event: Object, step: Step
    ) -> None:
        """Queues `step` if the call is the wrapper's, and else the event as it came."""
        if call.name == WRAPPER:
            self._later(step)
            return

        def once_named() -> bytes | None:
            if call.name == WRAPPER:
                return step()
            if call.name or self._complete is not None:
                return self._other_event(raw, event)
            return None

        self._later(once_named, len(raw))

    def _later(self, step: Step, size: int = 0) -> None:
        if self._queue:
            self.held += size
        self._queue.append(step)

    def _drain(self) -> bytes:
        out = []
        while self._queue and (ready := self._queue[0]()) is not None:
            out.append(ready)
            self._queue.popleft()
        return b"".join(out)

    # The steps of a wrapper call.

    def _piece(self, call: OrderedCall) -> bytes | None:
        text = call.advance()
        if self._complete is not None or (call.stopped and call.is_whole):
            text += call.finish(bool(self._complete))
        if not call.sent_name:  # so there is no text either
            return None
        out = b""
        if not call.announced:
            call.announced = True
            out += self._start_event(call)
        if text:
            out += self._piece_event(call, text)
        return out

    def _stop(self, call: OrderedCall, event: Object | None) -> bytes | None:
        if self._complete is None and (call.half_sent or not call.finished):
            return None  # more of it may come, or the reply's end may explain it
        return (self._piece(call) or b"") + self._stop_event(call, event)
