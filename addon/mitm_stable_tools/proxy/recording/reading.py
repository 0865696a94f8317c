"""Opens a recording for mitmproxy's reader: decompressed, and within our limits."""

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable
from typing import IO, Any, NamedTuple

from mitmproxy.exceptions import FlowReadException

from ...core.limits import FLOW_BYTES, HAR_BYTES, over


class Compression(NamedTuple):
    suffix: str
    magic: bytes
    open: Callable[[IO[bytes], str], Any]


COMPRESSIONS = [
    Compression(".xz", b"\xfd7zXZ\0", lzma.open),
    Compression(
        ".gz", b"\x1f\x8b", lambda file, mode: gzip.GzipFile("", mode, 9, file, 0)
    ),
    Compression(".bz2", b"BZh", bz2.open),
]
_LONGEST_MAGIC = max(len(each.magic) for each in COMPRESSIONS)
_HAR_START = re.compile(rb"(\xef\xbb\xbf)?\{")
_BOM_AND_BRACE = 4  # bytes


class TooLarge(FlowReadException):
    def __init__(self, what: str, limit: int) -> None:
        Exception.__init__(self, over(what, limit))


def for_flow_reader(file: Any) -> Any:
    """A small compressed file may expand to more than there is memory."""
    plain = _Bounded(decompressed(file))
    if not _HAR_START.match(plain.peek(_BOM_AND_BRACE)):
        return plain
    text = _unless_damaged(plain.file.read, HAR_BYTES + 1)
    if len(text) > HAR_BYTES:
        raise TooLarge("the HAR file", HAR_BYTES)
    return io.BytesIO(text)


def decompressed(file: Any) -> Any:
    if not hasattr(file, "peek"):  # as when mitmweb is given a file
        file = io.BufferedReader(file)
    start = file.peek(_LONGEST_MAGIC)
    for compression in COMPRESSIONS:
        if start.startswith(compression.magic):
            return compression.open(file, "rb")
    return file


class _Bounded:
    """The reader takes a flow's length byte by byte, and then the flow in one read."""

    def __init__(self, file: Any) -> None:
        self.file = file

    def peek(self, size: int) -> bytes:
        return _unless_damaged(self.file.peek, size)

    def read(self, size: int) -> bytes:
        if size > FLOW_BYTES:
            raise TooLarge("a flow", FLOW_BYTES)
        if size > 1 and not self.peek(1)[:1].isdigit():  # the length of its first key
            raise FlowReadException("this is not a flow")
        return _unless_damaged(self.file.read, size)


def _unless_damaged(read: Callable[[int], bytes], size: int) -> bytes:
    try:
        return read(size)
    except (EOFError, lzma.LZMAError, zlib.error):
        raise FlowReadException("the compressed file is cut or damaged") from None
