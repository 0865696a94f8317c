"""Runs the proxy on the keeper's orders, and tells the keeper its port.

It stops when its stdin closes, which happens however the keeper ends.
"""

import json
import os
import re
import sys
import threading
import traceback
from collections.abc import Iterable
from typing import TextIO

from mitmproxy import ctx
from mitmproxy.tools.main import mitmdump
from pydantic import TypeAdapter

from ...proxy import internals
from ...proxy.log import logger
from ..hosting import start_mitmproxy
from ..log_output import LogOutput
from ..network.chaining import Chaining
from ..network.identity import Identity
from .account import Account
from .gate import Gate
from .orders import Orders


class Lifeline:
    name = "stable_tools_lifeline"

    def __init__(self, orders: Orders, to_keeper: TextIO) -> None:
        self._orders = orders
        self._to_keeper = to_keeper
        self._has_answered = False

    def running(self) -> None:
        threading.Thread(target=self._stop_with_keeper, daemon=True).start()
        _, port = internals.listen_addresses()[0]
        self.answer(str(port))
        if self._orders.restarts:
            logger.warning(f"restarted, after status {self._orders.last_status}")

    def answer(self, line: str) -> None:
        """The keeper reads one line: the port, or why there is none."""
        if not self._has_answered:
            self._has_answered = True
            print(line, file=self._to_keeper, flush=True)

    def _stop_with_keeper(self) -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        ctx.master.shutdown()


def main() -> None:
    orders = TypeAdapter(Orders).validate_python(json.loads(sys.stdin.readline()))
    lifeline = Lifeline(orders, sys.stdout)
    account = Account(orders.restarts)
    log = LogOutput(sys.stderr, account.note_trouble)
    sys.stdout = sys.stderr = log
    sys.argv[0] = "stable-tools"  # mitmproxy's own errors start with it
    options = [*orders.options, f"listen_port={orders.port}"]
    if orders.restarts:  # What was recorded so far must stay.
        options = [re.sub(r"^save_stream_file=(?=[^+])", r"\g<0>+", o) for o in options]
    network = [Chaining(orders.network), Identity(*orders.identity)]
    try:
        start_mitmproxy(
            mitmdump,
            options,
            defaults=orders.defaults | {"onboarding": False},
            first_addons=[lifeline, Gate(orders, account), *network],
            # The rest of config.yaml is for the user's other work with mitmproxy.
            config_prefix="stable_tools",
        )
    except Exception:
        traceback.print_exc()
    finally:
        lifeline.answer(_last_words(log.recent))
        log.finish()


def _last_words(log: Iterable[str]) -> str:
    lines = [line for text in log for line in text.splitlines()]
    said = [line for line in lines if line.strip() and "exiting" not in line]
    ours = [line for line in said[-5:] if "stable-tools: " in line]
    return (ours or said or [""])[-1].rpartition("stable-tools: ")[2]
