"""Files that hold prompts are for their owner alone."""

import os
import stat
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

_OWNER_ONLY = 0o600


def open_private(path: str | os.PathLike[str], mode: str, **options: Any) -> IO[Any]:
    """As `open`, for writing."""
    file = open(path, mode, opener=_create, **options)  # noqa: SIM115
    make_private(file)
    return file


def make_private(file: IO[Any]) -> None:
    """A pipe, a device or another user's file stays as it is."""
    with suppress(OSError):
        mode = os.fstat(file.fileno()).st_mode
        if stat.S_ISREG(mode) and mode & (stat.S_IRWXG | stat.S_IRWXO):
            Path(file.name).chmod(_OWNER_ONLY)


def _create(path: str, flags: int) -> int:
    return os.open(path, flags, _OWNER_ONLY)
