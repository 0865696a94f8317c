"""An output for the proxy's log that neither fails nor waits.

mitmproxy exits when it cannot write a line, and serves nobody while a pipe is full.
"""

import io
import queue
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

_WAITING_LINES = 10_000
_RECENT_LINES = 8
_CLOSE_SECONDS = 1


class LogOutput(io.TextIOBase):
    def __init__(self, stream: TextIO, on_failure: Callable[[str], None]) -> None:
        """`on_failure` is called once, when a line is first lost."""
        self.recent: deque[str] = deque(maxlen=_RECENT_LINES)
        self._stream = stream
        self._on_failure: Callable[[str], None] | None = on_failure
        self._waiting: queue.Queue[str | None] = queue.Queue(_WAITING_LINES)
        self._writer = threading.Thread(target=self._write_waiting, daemon=True)
        self._writer.start()

    def isatty(self) -> bool:
        return self._stream.isatty()

    def write(self, text: str, /) -> int:
        if text.strip():
            self.recent.append(text)
        try:
            self._waiting.put_nowait(text)
        except queue.Full:
            self._fail("nothing reads it")
        return len(text)

    def finish(self) -> None:
        with suppress(queue.Full):
            self._waiting.put(None, timeout=_CLOSE_SECONDS)
            self._writer.join(_CLOSE_SECONDS)

    def _write_waiting(self) -> None:
        # Unbuffered, since Python would wait at its exit for a buffer that is in use.
        file = open(self._stream.fileno(), "wb", 0, closefd=False)  # noqa: SIM115
        while (text := self._waiting.get()) is not None:
            try:
                file.write(text.encode(errors="backslashreplace"))
            except OSError as error:
                self._fail(error.strerror or str(error))

    def _fail(self, cause: str) -> None:
        tell, self._on_failure = self._on_failure, None
        if tell:
            with suppress(OSError):
                tell(f"cannot write the log ({cause}). Requests are still served")
