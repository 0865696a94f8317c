"""Sends one choice's calls in order and in the standard form: a distinct index, id and name once, then fragments."""

from collections import deque

from ..jsontext import Object
from ..plan import Parameters
from .assembler import Assembler
from .call import Call


class Choice:
    def __init__(self, parameters: Parameters) -> None:
        self._parameters = parameters
        self._assembler = Assembler(parameters)
        self.calls = self._assembler.calls
        self.touched: dict[Call, None] = {}  # since the client last heard from us
        self._queue: deque[Call] = deque()
        self._next_index = 0

    def add(self, delta: Object) -> int:
        """Returns how many more characters are now kept."""
        known, kept = len(self.calls), self._assembler.characters
        if call := self._assembler.add(delta):
            self.touched[call] = None
            self._queue.extend(self.calls[known:])
        return self._assembler.characters - kept

    def passed(self) -> None:
        """The provider's own events went to the client."""
        for call in self.touched:
            if call.index is None:
                call.index = self._next_index if call.provider_index is None else call.provider_index
                self._next_index = max(self._next_index, call.index) + 1
            call.extra = {}
            call.passed()
        self.touched.clear()

    def advance(self) -> list[Object]:
        """Streams the oldest unfinished call. It is finished once it has closed and another has begun."""
        deltas = self._late()
        while self._queue:
            call = self._queue[0]
            deltas += self._deltas(call, call.advance())
            if len(self._queue) == 1 or not (call.closed and call.name) or call.maybe_cumulative:
                break
            deltas += self._deltas(call, call.finish(self._parameters, complete=False))
            self._queue.popleft()
        return deltas

    def release(self, complete: bool) -> list[Object]:
        deltas = self._late()
        for call in self._queue:
            deltas += self._deltas(call, call.advance())
            deltas += self._deltas(call, call.finish(self._parameters, complete))
        self._queue = deque(call for call in self._queue if call.state == "open")
        return deltas

    def distrust(self) -> None:
        """A fragment may be missing, so what has arrived could parse and still be wrong."""
        for call in self._queue:
            call.trusted = False

    def _late(self) -> list[Object]:
        touched, self.touched = self.touched, {}
        return [delta for call in touched if call.state != "open" for delta in self._deltas(call, call.advance())]

    def _deltas(self, call: Call, text: str) -> list[Object]:
        deltas: list[Object] = []
        if call.index is None:
            if not call.sent_name and not text:
                return []
            call.index, self._next_index = self._next_index, self._next_index + 1
            identity = {"id": call.ids[0]} if call.ids else {}
            function = {"name": call.sent_name, "arguments": ""}
            deltas.append({"index": call.index, **identity, "type": "function", "function": function})
        if text or (call.extra and not deltas):
            call.sent.append(text)
            deltas.append({"index": call.index, "function": {"arguments": text}})
        if deltas:
            deltas[0], call.extra = deltas[0] | call.extra, {}
        return deltas
