"""The mitmproxy layer. It needs only mitmproxy, orjson and pydantic."""

from functools import cache

from .bypass import BypassWarnings
from .options import Options
from .reporter import Reporter
from .rewriter import Rewriter
from .saving import Saving
from .web import Web


@cache
def reporter() -> Reporter:
    return Reporter(Options())


@cache
def create_addons() -> list[object]:
    """The same ones each time, so that replies in flight outlive a script's reload."""
    options = reporter().options
    rewriter = Rewriter(options, reporter())
    return [options, Saving(), rewriter, reporter(), BypassWarnings(), Web()]
