"""Flows that are saved, exported or printed are copies without keys.

Their files are private, and a full disk stops only the recording.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

from mitmproxy import ctx, http
from mitmproxy.addonmanager import Loader
from mitmproxy.flow import Flow

from .. import internals, patches
from ..log import FOR_THE_USER, logger
from .private_files import make_private, open_private
from .reading import for_flow_reader
from .redaction import redacted, with_redacted_heads

_MEGABYTE = 10**6
_LARGE_BYTES = 100 * _MEGABYTE
_DETAIL_WITH_BODIES = 3


def flows_are_kept() -> bool:
    if ctx.options.save_stream_file or ctx.options.hardump:
        return True
    return internals.flow_list() is not None


class Saving:
    name = "stable_tools_saving"

    def __init__(self) -> None:
        self._warn_at = _LARGE_BYTES

    def load(self, loader: Loader) -> None:
        patches.intercept_reading(for_flow_reader)
        patches.intercept_saving(redacted, self._record)
        patches.intercept_exports(redacted)
        patches.intercept_downloads(redacted)
        patches.intercept_printing(_as_printed)
        patches.open_saved_files_with(open_private)
        if file := internals.recording_file():
            make_private(file)

    def _record(self, file: BinaryIO, write: Callable[[], None]) -> None:
        """Left to mitmproxy, a failed write stops the proxy."""
        if file.closed:
            return
        make_private(file)  # a name with a date in it begins a new file each day
        whole = os.fstat(file.fileno()).st_size  # another run may append to it too
        try:
            write()
        except OSError as error:
            with suppress(OSError):
                file.close()
            with suppress(OSError):
                os.truncate(file.name, whole)  # so that it ends with a whole flow
            logger.warning(
                f"recording stopped: cannot write {file.name} ({error.strerror}). "
                "Requests are still served",
                extra=FOR_THE_USER,
            )
            return
        if whole >= self._warn_at:
            self._warn_at = 2 * whole
            logger.warning(
                f"the recording {file.name} is over {whole // _MEGABYTE} MB. Each "
                "request repeats its history, so it grows ever faster"
            )


def _as_printed(flow: http.HTTPFlow) -> Flow:
    if ctx.options.flow_detail >= _DETAIL_WITH_BODIES:
        return redacted(flow)
    return with_redacted_heads(flow)
