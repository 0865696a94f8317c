"""A process that keeps one run's proxy up for as long as something needs it.

`run` writes the proxy's orders to its stdin as one line, and gets back the port, or why
there is none. Its stdin closes when the command has ended, or `run` was killed. If some
process still has the run's secret in its environment, the keeper answers with their
names and stays. Else it stops the proxy. Its stderr is the proxy's log.
"""

import json
import subprocess
import sys
import threading
import time
from contextlib import suppress
from typing import Any

import psutil

_POLL_SECONDS = 0.25
_LINGER_POLLS = 4  # for a command's children that are just ending with it
_RETRY_SECONDS = 3
_STOP_SECONDS = 15


def start_module(name: str, orders: str, **how: Any) -> "subprocess.Popen[str]":
    """Orders go by stdin, since other users can read a command line."""
    # With -P, a module in the user's project cannot stand in for one of ours.
    command = [sys.executable, "-P", "-m", f"{__package__}.{name}"]
    process = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, **how
    )
    assert process.stdin
    with suppress(OSError):  # If it has failed already, its answer is empty.
        print(orders, file=process.stdin, flush=True)
    return process


def answer_of(process: "subprocess.Popen[str]") -> str:
    """Its next line, which is empty if it has ended."""
    assert process.stdout
    return process.stdout.readline().strip()


def main() -> None:
    orders = json.loads(sys.stdin.readline())
    proxy = start_module("proxy", json.dumps(orders))
    answer = answer_of(proxy)
    _tell_run(answer)
    if not answer.isdecimal():
        proxy.wait()
        return
    orders["port"] = int(answer)

    needed = threading.Thread(target=_wait_until_unneeded, args=[orders["secret"]])
    needed.start()
    while needed.is_alive():
        if (status := proxy.poll()) is None:
            needed.join(_POLL_SECONDS)
            continue
        orders["last_status"] = status
        orders["restarts"] += 1
        proxy = start_module("proxy", json.dumps(orders))
        if not answer_of(proxy).isdecimal():
            needed.join(_RETRY_SECONDS)
    try:
        proxy.communicate(timeout=_STOP_SECONDS)  # It stops when its stdin closes.
    except subprocess.TimeoutExpired:
        proxy.kill()
        proxy.wait()


def _tell_run(line: str) -> None:
    with suppress(OSError):  # It may have been killed.
        print(line, flush=True)


def _wait_until_unneeded(secret: str) -> None:
    sys.stdin.read()
    holders: dict[psutil.Process, str] = {}
    polls = 0
    # A scan can miss a process that forks and ends meanwhile, so there are two.
    while holders := (
        _holders(secret, list(holders))
        or _holders(secret, list(psutil.process_iter()))
        or _holders(secret, list(psutil.process_iter()))
    ):
        polls += 1
        if polls == _LINGER_POLLS:
            _tell_run(json.dumps(sorted(set(holders.values()))))
        time.sleep(_POLL_SECONDS)


def _holders(secret: str, among: list[psutil.Process]) -> dict[psutil.Process, str]:
    """Those with the secret in their environment, and their names."""
    found = {}
    for process in among:
        with suppress(psutil.Error, OSError):
            if any(secret in value for value in process.environ().values()):
                found[process] = process.name()
    return found


if __name__ == "__main__":
    main()
