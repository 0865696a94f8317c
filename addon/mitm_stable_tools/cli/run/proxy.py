"""mitmdump as a child process, out of the terminal's reach. See `attendant`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from pydantic import BaseModel

from ...proxy.reporter import Totals
from ..console import Refusal
from .user_proxy import UserProxy

ORDERS = "STABLE_TOOLS_RUN"
PORT_FILE = "port"
REPORT_FILE = "report.json"
_MITMDUMP = "from mitmproxy.tools.main import mitmdump; mitmdump()"
_START_SECONDS = 120
_STOP_SECONDS = 15
_POLL_SECONDS = 0.01
if sys.platform == "win32":
    _OWN_GROUP = subprocess.CREATE_NEW_PROCESS_GROUP
else:
    _OWN_GROUP = 0


class Orders(BaseModel):
    folder: str = ""
    via: UserProxy | None = None
    direct: list[str] = []  # hosts that the user exempts from it


class Report(BaseModel):
    totals: Totals = Totals()
    http_requests: int = 0  # of any kind
    hosts: list[str] = []  # that a client asked to be connected to
    distrusted: bool = False  # a client refused our certificate


class Proxy:
    def __init__(
        self, arguments: list[str], orders: Orders, parent: Path, log: Path | None
    ) -> None:
        self._folder = Path(tempfile.mkdtemp(dir=parent))
        self._log = log or self._folder / "log"
        orders.folder = str(self._folder)
        attendant = Path(__file__).with_name("attendant.py")
        # With -P, a module in the user's project cannot stand in for one of ours.
        command = [
            sys.executable,
            "-P",
            "-c",
            _MITMDUMP,
            *arguments,
            "-s",
            str(attendant),
        ]
        self._log.touch(mode=0o600)
        with self._log.open("ab") as output:
            self._process = subprocess.Popen(
                command,
                env={**os.environ, ORDERS: orders.model_dump_json()},
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
                creationflags=_OWN_GROUP,
                umask=0o077,  # a recording holds the user's code
            )

    def url(self) -> str:
        """Waits until it listens."""
        deadline = time.monotonic() + _START_SECONDS
        while not (self._folder / PORT_FILE).exists():
            if self._process.poll() is not None or time.monotonic() > deadline:
                raise Refusal(f"the proxy did not start: {self._reason()}")
            time.sleep(_POLL_SECONDS)
        return f"http://127.0.0.1:{(self._folder / PORT_FILE).read_text()}"

    def stop(self) -> None:
        try:
            self._process.communicate(timeout=_STOP_SECONDS)  # closes its stdin
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def report(self) -> Report | None:
        """Once it has stopped. None if it died."""
        path = self._folder / REPORT_FILE
        return Report.model_validate_json(path.read_bytes()) if path.exists() else None

    def _reason(self) -> str:
        lines = self._log.read_text(encoding="utf-8", errors="replace").splitlines()
        said = [line for line in lines if line.strip() and "exiting" not in line]
        ours = [line for line in said[-5:] if "stable-tools: " in line]
        return (ours or said or ["it said nothing"])[-1].rpartition("stable-tools: ")[2]
