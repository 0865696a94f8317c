"""Real mitmdump, and other servers, on loopback."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
SCRIPT = ROOT / "addon" / "stable_tools.py"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return result


class Server:
    def __init__(self, command, port, env=None, **popen):
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        self._output = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            list(map(str, command)),
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=self._output,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **popen,
        )

    def __enter__(self):
        try:
            wait_for(self.is_ready, 120)
        except BaseException:
            self.stop(signal.SIGKILL)
            raise
        return self

    def __exit__(self, *args):
        self.stop()

    def is_ready(self):
        assert self.process.poll() is None, self.log
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    @property
    def log(self):
        return Path(self._output.name).read_text(errors="replace")

    def logged(self, text, at_least=1):
        """Waits, since a line may be written after the client has its reply."""
        wait_for(lambda: self.log.count(text) >= at_least)
        return self.log.count(text)

    def line_with(self, text):
        return wait_for(lambda: re.search(f".*{re.escape(text)}.*\n", self.log))[0]

    def megabytes(self, field="VmRSS"):
        return (
            int(
                Path(f"/proc/{self.process.pid}/status")
                .read_text()
                .split(f"{field}:")[1]
                .split()[0]
            )
            / 1024
        )

    def stop(self, how=signal.SIGTERM):
        if self.process.poll() is None:
            os.killpg(self.process.pid, how)
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.process.wait(15)
            self.process.kill()
            self.process.wait()


def mitmdump(
    confdir, upstream=None, *arguments, script=SCRIPT, program=BIN / "mitmdump", **popen
):
    """A reverse proxy for the URL `upstream`, or else a forward one."""
    port = free_port()
    mode = ["--mode", f"reverse:{upstream}"] if upstream else []
    command = [
        program,
        "--listen-host",
        "127.0.0.1",
        "-p",
        port,
        "--set",
        f"confdir={confdir}",
        *mode,
    ]
    return Server(
        [*command, *(["-s", script] if script else []), *arguments], port, **popen
    )
