"""Decompression in steps and within a bound, which mitmproxy's decoders lack."""

import sys
import zlib
from collections.abc import Callable
from typing import Any

import brotli
from mitmproxy import http

from ..core.limits import Unsupported, over

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class _Brotli:
    """Gives it the standard library's interface."""

    eof = False
    unused_data = b""

    def __init__(self) -> None:
        self._decompressor = brotli.Decompressor()

    def decompress(self, data: bytes, max_length: int) -> bytes:
        out = bytearray(
            self._decompressor.process(data, output_buffer_limit=max_length)
        )
        while len(out) < max_length and not self._decompressor.is_finished():
            more = self._decompressor.process(b"", output_buffer_limit=max_length)
            if not more:
                break
            out += more
        return bytes(out)


def _zlib() -> Any:
    return zlib.decompressobj(zlib.MAX_WBITS | 32)


_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "gzip": _zlib,
    "x-gzip": _zlib,
    "deflate": _zlib,
    "br": _Brotli,
    "zstd": zstd.ZstdDecompressor,
}


class Inflater:
    def __init__(self, content_encoding: str, limit: int) -> None:
        encoding = content_encoding.strip().lower()
        self.active = encoding not in ("", "identity")
        if self.active and encoding not in _DECOMPRESSORS:
            raise Unsupported(f"the content encoding {encoding} is unknown")
        self._encoding = encoding
        self._limit = limit
        self._decompressor: Any = None

    def feed(self, data: bytes) -> bytes:
        if not self.active:
            return data
        out = bytearray()
        while data:
            # A stream may be a series of frames.
            if self._decompressor is None or self._decompressor.eof:
                self._decompressor = _DECOMPRESSORS[self._encoding]()
            try:
                out += self._decompressor.decompress(data, self._limit + 1 - len(out))
            except (zlib.error, brotli.error, zstd.ZstdError):
                raise Unsupported(f"the body is not valid {self._encoding}") from None
            if len(out) > self._limit:
                raise over("the decompressed body", self._limit)
            data = self._decompressor.unused_data
        return bytes(out)


def inflated(message: http.Message, limit: int) -> bytes:
    inflater = Inflater(message.headers.get("content-encoding", ""), limit)
    return inflater.feed(message.raw_content or b"")
