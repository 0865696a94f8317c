"""The addons that the script gives to mitmproxy, in the order in which hooks run."""

from functools import cache

from . import patches
from .bypass import BypassWarnings
from .hooks import Hooks
from .listening import Listening
from .options import Options
from .owner import Owner
from .passing import Passing
from .proxy_password import ProxyPassword
from .recording.playback import Playback
from .recording.saving import Saving
from .reporter import Reporter
from .web.flow_list import Web


@cache
def reporter() -> Reporter:
    return Reporter()


@cache
def all_addons() -> list[object]:
    """The same ones each time, so that replies in flight outlive a script's reload."""
    patches.skip_empty_frames()
    patches.close_on_tls_alert()
    owner = Owner()
    options = Options(owner)
    hooks = Hooks(options, owner, reporter())
    guards = [Listening(), ProxyPassword(), Saving(), Playback()]
    return [*guards, options, hooks, Passing(), BypassWarnings(), Web()]
