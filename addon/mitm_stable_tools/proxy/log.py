"""Log lines. They quote names from traffic, which must not be able to steer a terminal or forge a line."""

import logging

from ..core.printable import printable

_logger = logging.getLogger("stable_tools")
_LONGEST_LINE = 1000


def info(text: str) -> None:
    _logger.info("stable-tools: %s", printable(text[:_LONGEST_LINE]))


def warn(text: str) -> None:
    _logger.warning("stable-tools: %s", printable(text[:_LONGEST_LINE]))


def describe_bug(error: Exception) -> str:
    """Its type and place only: its message could quote the conversation."""
    frame = error.__traceback__
    while frame and frame.tb_next:
        frame = frame.tb_next
    place = f" in {frame.tb_frame.f_code.co_qualname}, line {frame.tb_lineno}" if frame else ""
    return f"internal error ({type(error).__name__}{place})"
