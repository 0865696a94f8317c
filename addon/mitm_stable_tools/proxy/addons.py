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
from .reporter import Reporter, Totals
from .web.flow_list import Web


@cache
def reporter() -> Reporter:
    return Reporter()


@cache
def _owner() -> Owner:
    return Owner()


async def settled_totals() -> Totals:
    """With every exchange that has ended, though they are counted a moment later."""
    await _owner().caught_up()
    return reporter().totals


@cache
def all_addons() -> list[object]:
    """The same ones each time, so that replies in flight outlive a script's reload."""
    patches.skip_empty_frames()
    patches.close_on_tls_alert()
    options = Options(_owner())
    hooks = Hooks(options, _owner(), reporter())
    guards = [Listening(), ProxyPassword(), Saving(), Playback()]
    return [*guards, options, hooks, Passing(), BypassWarnings(), Web()]
