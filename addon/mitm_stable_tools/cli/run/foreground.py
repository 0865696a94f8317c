"""Runs the user's command as if we were not there."""

import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..console import Refusal

# The terminal sends these to the command as well. Twice would mean "quit" to an agent.
_FROM_THE_TERMINAL = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = ("SIGTERM", "SIGHUP")


class NotFound(Refusal):
    exit_code = 127


class CannotRun(Refusal):
    exit_code = 126


def located(name: str) -> str:
    """On Windows this finds `claude.cmd` too, which starting a process would not."""
    if path := shutil.which(name):
        return path
    if Path(name).name != name and Path(name).exists():
        raise CannotRun(f"cannot run {name}: it is not executable")
    raise NotFound(f"command not found: {name}")


def run_to_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Its exit status, as a shell gives it."""
    waiting: list[int] = []  # signals that came before there was a process
    process = None

    def pass_on(number: int, frame: object) -> None:
        if process:
            process.send_signal(number)
        else:
            waiting.append(number)

    # A handler, unlike "ignore", is not inherited. They stay while the proxy stops.
    for name in (*_FROM_THE_TERMINAL, *_PASSED_ON):
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, pass_on if name in _PASSED_ON else lambda *_: None)
    try:
        # Descriptors that we inherited go on to it. Python's own never do.
        process = subprocess.Popen(command, env=environment, close_fds=False)
    except OSError as error:
        raise CannotRun(f"cannot run {command[0]}: {error.strerror}") from None
    for number in waiting:
        process.send_signal(number)
    status = process.wait()
    return status if status >= 0 else 128 - status
