"""Saved flows are copies without keys. A full disk stops only the recording."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from mitmproxy import ctx
from mitmproxy.addonmanager import Loader

from . import internals
from .log import logger
from .redaction import redacted

_MEGABYTE = 10**6
_LARGE_BYTES = 100 * _MEGABYTE


def flows_are_kept() -> bool:
    if ctx.options.save_stream_file or ctx.options.hardump:
        return True
    return internals.flow_list() is not None


class Saving:
    name = "stable_tools_saving"

    def __init__(self) -> None:
        self._warn_at = _LARGE_BYTES

    def load(self, loader: Loader) -> None:
        internals.intercept_saving(redacted, self._record)

    def _record(self, file: BinaryIO, write: Callable[[], None]) -> None:
        """Left to mitmproxy, a failed write stops the proxy."""
        if file.closed:
            return
        whole = file.tell() if file.seekable() else 0
        try:
            write()
        except OSError as error:
            with suppress(OSError):
                file.close()
            with suppress(OSError):
                os.truncate(file.name, whole)  # so that it ends with a whole flow
            logger.warning(
                f"recording stopped: cannot write {file.name} ({error.strerror}). "
                "Requests are still served"
            )
            return
        if whole >= self._warn_at:
            self._warn_at = 2 * whole
            logger.warning(
                f"the recording {file.name} is over {whole // _MEGABYTE} MB. Each "
                "request repeats its history, so it grows ever faster"
            )
