"""Server-sent events, cut at their boundaries and otherwise left as they came.

Invariants: the blocks returned, and then `rest()`, add up to the bytes fed; a block holds whole events only;
each byte is scanned a constant number of times.
"""

import re

_LINE_END = rb"(?>\r\n|\n|\r)"
_EVENT_END = re.compile(_LINE_END * 2)
_IDLE_LINES = re.compile(rb"(?:(?::[^\r\n]{0,4096}+)?" + _LINE_END + rb")*+")
_DATA = re.compile(rb"(?:\A(?:\xef\xbb\xbf)?|[\r\n])data: ?([^\r\n]*)")


class Framer:
    def __init__(self) -> None:
        self._buffer = bytearray()

    @property
    def pending(self) -> int:
        return len(self._buffer)

    def feed(self, data: bytes) -> bytes:
        buffer = self._buffer
        if not buffer and data.endswith(b"\n\n"):
            return data
        start = max(0, len(buffer) - 1)
        buffer += data
        end = 0
        for blank_line in (b"\n\n", b"\r\r", b"\n\r"):
            if (at := buffer.rfind(blank_line, max(start, end - 1))) >= 0:
                end = at + 2
        # Comments between events go on at once: they are there to be seen in time.
        if (end or start < 4096) and (idle := _IDLE_LINES.match(buffer, end)):
            end = idle.end()
        block = bytes(buffer[:end])
        del buffer[:end]
        return block

    def rest(self) -> bytes:
        block = bytes(self._buffer)
        self._buffer.clear()
        return block


def events_in(block: bytes) -> list[bytes]:
    ends = [match.end() for match in _EVENT_END.finditer(block)]
    return [block[start:end] for start, end in zip([0, *ends], [*ends, len(block)], strict=True) if start < end]


def data_of(event: bytes) -> str:
    return b"\n".join(_DATA.findall(event)).decode(errors="surrogateescape")
