"""Sends one choice's calls in order and in the standard form.

That is a distinct index, the id and the name once, and then fragments.
"""

from collections import deque

from ...jsontext import Object
from ...reply.repair import Schemas
from .assembler import Assembler, ChatCall


class Choice:
    def __init__(self, schemas: Schemas) -> None:
        self._assembler = Assembler(schemas)
        self.calls = self._assembler.calls
        self.complete = False
        self.touched: dict[ChatCall, None] = {}  # since the client last heard from us
        self._queue: deque[ChatCall] = deque()
        self._next_index = 0

    def add(self, delta: Object) -> int:
        """Returns how many more characters are now kept."""
        known = len(self.calls)
        kept = self._assembler.characters
        if call := self._assembler.add(delta):
            self.touched[call] = None
            self._queue.extend(self.calls[known:])
        return self._assembler.characters - kept

    def passed(self) -> None:
        """The provider's own events went to the client."""
        for call in self.touched:
            if call.index is None:
                call.index = call.provider_index
                if call.index is None:
                    call.index = self._next_index
                self._next_index = max(self._next_index, call.index) + 1
            call.extra = {}
            call.passed()
        self.touched.clear()

    def advance(self) -> list[Object]:
        """Streams the oldest call. It ends once it has closed and another begun."""
        deltas = self._late()
        while self._queue:
            call = self._queue[0]
            if call.id:
                deltas += self._deltas(call, call.advance())
            if len(self._queue) == 1 or not (call.name and call.is_whole):
                break
            deltas += self._deltas(call, call.finish(complete=False))
            self._queue.popleft()
        return deltas

    def release(self, complete: bool) -> list[Object]:
        deltas = self._late()
        for call in self._queue:
            if call.id:
                deltas += self._deltas(call, call.advance())
            deltas += self._deltas(call, call.finish(complete))
        self._queue = deque(call for call in self._queue if not call.finished)
        return deltas

    def distrust(self) -> None:
        for call in self._queue:
            call.note_gap()

    def _late(self) -> list[Object]:
        deltas = []
        for call in self.touched:
            if call.finished:
                deltas += self._deltas(call, call.advance())
        self.touched.clear()
        return deltas

    def _deltas(self, call: ChatCall, text: str) -> list[Object]:
        deltas = []
        if call.index is None:
            if not call.sent_name and not text:
                return []
            deltas.append(self._header(call))
        if text or (call.extra and not deltas):
            deltas.append({"index": call.index, "function": {"arguments": text}})
        if deltas and call.extra:
            deltas[0] |= call.extra
            call.extra = {}
        return deltas

    def _header(self, call: ChatCall) -> Object:
        call.index = self._next_index
        self._next_index += 1
        header: Object = {"index": call.index}
        if call.id:
            header["id"] = call.id
        header["type"] = "function"
        header["function"] = {"name": call.sent_name, "arguments": ""}
        return header
