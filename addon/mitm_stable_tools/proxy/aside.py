"""Runs long work on another thread, so that other users' streams keep flowing."""

import asyncio
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_WORKER = ThreadPoolExecutor(1, "stable-tools")
# The event loop waits this long for the interpreter after each system call.
_SWITCH_SECONDS = 0.0002


async def aside[T](work: Callable[[], T]) -> T:
    usual = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        return await asyncio.get_running_loop().run_in_executor(_WORKER, work)
    finally:
        sys.setswitchinterval(usual)
