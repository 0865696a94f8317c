"""The mitmproxy layer: its hooks drive a `Session`, and keep what it saves safe.

Start at `hooks.py`. Nothing here is needed by `replay` too, but for reading a flow. It
may import `core`, and of other packages only mitmproxy, orjson and pydantic.
"""

from functools import cache

from .bypass import BypassWarnings
from .hooks import Hooks
from .listening import Listening
from .options import Options
from .owner import Owner
from .proxy_password import ProxyPassword
from .recording.playback import Playback
from .recording.saving import Saving
from .reporter import Reporter
from .web.flow_list import Web


@cache
def reporter() -> Reporter:
    return Reporter()


@cache
def create_addons() -> list[object]:
    """The same ones each time, so that replies in flight outlive a script's reload."""
    owner = Owner()
    options = Options(owner)
    hooks = Hooks(options, owner, reporter())
    guards = [Listening(), ProxyPassword(), Saving(), Playback()]
    return [*guards, options, hooks, BypassWarnings(), Web()]
