"""Finds, reads and writes recordings: flow files and HAR, compressed or not."""

import errno
import os
import shutil
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import psutil
from mitmproxy import http, io
from mitmproxy.flow import Flow

from ..proxy.recording.reading import (
    COMPRESSIONS,
    TooLarge,
    decompressed,
    for_flow_reader,
)

type Stamp = tuple[int, int] | None  # a file's size and time, if it exists

_SUFFIXES = tuple(
    kind + compressed
    for kind in (".mitm", ".flow", ".flows", ".har")
    for compressed in ["", *(each.suffix for each in COMPRESSIONS)]
)
_STDOUT = 1


def recordings_in(paths: Iterable[Path], problems: list[str]) -> list[Path]:
    """Each file once. A folder stands for the recordings in it, at any depth."""
    found: dict[Path, Path] = {}
    for path in paths:
        files = [path]
        if path.is_dir():
            files = sorted(filter(_is_named_as_a_recording, path.rglob("*")))
        if not files:
            problems.append(f"{path}: the folder holds no *.mitm, *.flow or *.har")
        for file in files:
            found.setdefault(file.resolve(), file)
    return list(found.values())


def read_flows(
    path: Path, problems: list[str], progress: Callable[[int], object] = int
) -> Iterator[http.HTTPFlow]:
    """Adds to `problems` if it cannot read to the end. `progress` gets the position."""
    for flow in read_all_flows(path, problems, progress):
        if isinstance(flow, http.HTTPFlow):
            yield flow


def read_all_flows(
    path: Path, problems: list[str], progress: Callable[[int], object] = int
) -> Iterator[Flow]:
    """Also those of tunnels and of other protocols."""
    count = 0
    problem = ""
    try:
        with path.open("rb") as file:
            for flow in io.FlowReader(for_flow_reader(file)).stream():
                count += 1
                if file.seekable():
                    progress(file.tell())
                yield flow
        if not count:
            problem = "the file is empty: it holds no flows"
    except TooLarge as refusal:
        problem = f"{refusal}, so reading stopped after {count} flows"
    except Exception as error:  # the readers raise many kinds on foreign input
        problem = f"truncated or damaged after {count} flows, which were read"
        if isinstance(error, OSError) and error.strerror:
            problem = error.strerror
        elif not count:
            problem = (
                "not a mitmproxy flow file or UTF-8 HAR, "
                "or truncated before its first flow ends"
            )
    if problem:
        problems.append(f"{path}: {problem}")


def is_har(path: Path) -> bool:
    """Of a recording that can be read. A flow file begins with a length."""
    with path.open("rb") as file:
        return not decompressed(file).read(1).isdigit()


def stamp_of(path: Path) -> Stamp:
    with suppress(OSError):
        status = path.stat()
        return status.st_size, status.st_mtime_ns
    return None


def write_flows(path: Path, flows: Iterable[Flow], read_at: Stamp = None) -> int:
    """Replaces the file whole or not at all. Its name says how to compress it.

    With no flows it does nothing. It raises OSError rather than lose what another
    program writes there. If the flows came from that file, give its earlier stamp.
    """
    before = read_at or stamp_of(path)
    flows = iter(flows)
    if not (first := next(flows, None)):
        return 0
    count = 0
    with _replacing(path, before) as file:
        output: Any = file
        for compression in COMPRESSIONS:
            if path.suffix.lower() == compression.suffix:
                output = compression.open(file, "wb")
        for flow in chain([first], flows):
            io.FlowWriter(output).add(flow)
            count += 1
        if output is not file:
            output.close()
    return count


def holds_data(path: Path) -> bool:
    """Whether writing there would destroy something."""
    return path.is_file() and path.stat().st_size > 0


@contextmanager
def _replacing(path: Path, before: Stamp) -> Iterator[BinaryIO]:
    if path.exists() and (not path.is_file() or _is_our_fresh_output(path)):
        with path.open("wb") as device:
            yield device
        return
    path = path.resolve()  # so that a link stays a link
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        draft = Path(folder, "draft")
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
            _check_left_alone(path, before)
        draft.replace(path)


def _is_our_fresh_output(path: Path) -> bool:
    """As with `/dev/stdout > FILE`, where the shell may have the file open too."""
    return not holds_data(path) and os.path.samestat(path.stat(), os.fstat(_STDOUT))


def _check_left_alone(path: Path, before: Stamp) -> None:
    """A recorder would go on writing to the replaced file, which has no name."""
    if pid := _writer_of(path):
        reason = f"process {pid} is still recording to it. Stop that first"
        raise OSError(errno.EBUSY, reason)
    if stamp_of(path) != before:
        raise OSError(errno.EBUSY, "it has changed meanwhile. Try again")


def _writer_of(path: Path) -> int | None:
    """A lock would not do, since mitmproxy by itself takes none."""
    if psutil.WINDOWS:  # which lets nobody replace an open file
        return None
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            for file in process.open_files():
                # Only Linux tells a reader from a writer.
                if getattr(file, "mode", "w") != "r" and path.samefile(file.path):
                    return process.pid
    return None


def _is_named_as_a_recording(path: Path) -> bool:
    name = path.name.lower()
    return name.endswith(_SUFFIXES) and not name.startswith(".") and not path.is_dir()
