"""Imports that the user waits for."""

import gc
import sys
from importlib import import_module
from types import ModuleType


def import_quickly(name: str) -> ModuleType:
    """What modules define is never garbage, so the collector is kept away from it.

    Its passes took a third of mitmproxy's start, and most of its exit.
    """
    if name not in sys.modules:
        gc.disable()
        try:
            import_module(name)
        finally:
            gc.freeze()
            gc.enable()
    return sys.modules[name]
