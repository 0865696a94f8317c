"""What `run` and its proxy tell each other, and `run`'s end of that exchange."""

import http.client
import json
import os
import subprocess
import sys
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import IO, Any

from ..console import Refusal
from ..launching import LOOPBACK
from ..network.user_proxy import UserNetwork
from ..urls import Host
from . import keeper
from .claude_code import SettingsSource

REPORT_PATH = "/report"
_REPORT_SECONDS = 30
_DETACHED: dict[str, Any] = {"start_new_session": True}
if sys.platform == "win32":
    _DETACHED = {
        "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP
        | subprocess.CREATE_NO_WINDOW
    }


@dataclass
class Orders:
    secret: str
    options: list[str]  # as for --set
    defaults: dict[str, str]
    network: UserNetwork
    identity: list[str]  # the values of `trust.IDENTITY`
    settings: list[SettingsSource]  # whose base URLs are opened, also once they change
    # The keeper sets these for a restart.
    port: int = 0
    restarts: int = 0
    last_status: int = 0


@dataclass
class RunReport:
    """Of the time since the last restart."""

    restarts: int
    requests: int = 0  # for selected models
    traffic: list[str] = field(default_factory=list)  # what came, in words
    troubles: list[str] = field(default_factory=list)  # for the user to mend
    unopened: list[Host] = field(default_factory=list)  # the first that passed unread
    distrusted: bool = False  # a client gave up on our certificate

    def __post_init__(self) -> None:
        self.unopened = [Host(*each) for each in self.unopened]  # JSON has only lists


class KeptProxy:
    def __init__(self, orders: Orders, log: Path | None) -> None:
        """Returns once the proxy listens."""
        self._secret = orders.secret
        line = json.dumps(vars(orders), default=str)
        with _open_log(log or Path(os.devnull)) as output:
            self._keeper = keeper.start_module(
                "keeper", line, stderr=output, **_DETACHED
            )
        answer = keeper.answer_of(self._keeper)
        if not answer.isdecimal():
            self._keeper.wait()
            reason = answer or "to see why, give --log FILE"
            raise Refusal(f"the proxy did not start: {reason}")
        self.port = int(answer)

    def report(self) -> RunReport | None:
        """None if the proxy is down."""
        connection = http.client.HTTPConnection(LOOPBACK, self.port, _REPORT_SECONDS)
        with closing(connection), suppress(OSError, http.client.HTTPException):
            connection.request("GET", f"/{self._secret}{REPORT_PATH}")
            return RunReport(**json.load(connection.getresponse()))
        return None

    def release(self) -> list[str]:
        """The programs that it stays up for. With none, it has stopped."""
        assert self._keeper.stdin
        with suppress(OSError):
            self._keeper.stdin.close()
        if answer := keeper.answer_of(self._keeper):
            return list(json.loads(answer))
        self._keeper.wait()
        return []


def _open_log(path: Path) -> IO[bytes]:
    """For reading too, since a named pipe would else wait for its reader."""
    try:
        return open(path, "a+b", 0, opener=partial(os.open, mode=0o600))
    except OSError as error:
        raise Refusal(f"cannot write {path}: {error.strerror}") from None
