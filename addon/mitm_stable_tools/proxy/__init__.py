"""The mitmproxy layer. It needs only mitmproxy, orjson and pydantic."""

from .bypass import BypassWarnings
from .options import Options
from .redaction import Redaction
from .rewriter import Rewriter
from .web import Web


def create_addons() -> list[object]:
    options = Options()
    rewriter = Rewriter(options)
    return [options, Redaction(), rewriter, BypassWarnings(options, rewriter), Web()]
