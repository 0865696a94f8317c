"""Log lines. Names from traffic must not steer a terminal or forge a line."""

import logging
import time
import traceback

from ..core.printable import printable

_LONGEST_LINE = 1000
# As a line's `extra`: the user must mend this, so `run` repeats it at its end.
FOR_THE_USER = {"for_the_user": True}
logger = logging.getLogger("stable_tools")


def _as_one_line(record: logging.LogRecord) -> bool:
    text = printable(record.getMessage()[:_LONGEST_LINE])
    record.msg = f"{time.strftime('%Y-%m-%d')} stable-tools: {text}"
    record.args = None
    return True


logger.addFilter(_as_one_line)


def describe_bug(error: Exception) -> str:
    """Its type and place only: its message could quote the conversation."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"internal error ({type(error).__name__} in {frame.name}, line {frame.lineno})"
    )
