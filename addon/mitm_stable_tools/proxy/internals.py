"""All that we use of mitmproxy beyond its documented interface for addons.

tests/proxy/test_internals.py tries each against the installed release.
"""

import sys
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, BinaryIO

from mitmproxy import ctx, io, optmanager
from mitmproxy.addons.savehar import SaveHar
from mitmproxy.flow import Flow
from mitmproxy.proxy.layers.http._events import ResponseData


def was_set(option: str) -> bool:
    """`has_changed` cannot tell asking for the default from saying nothing."""
    return ctx.options._options[option].value is not optmanager.unset


def apply_early_options() -> list[str]:
    """Those given before our script added them. Returns the names still unknown."""
    ctx.options.process_deferred()
    return list(ctx.options.deferred)


def forget_early_options() -> None:
    ctx.options.deferred.clear()


def is_stopping() -> bool:
    """`done` is also called when the script is reloaded."""
    return ctx.master.should_exit.is_set()


def listen_addresses() -> list[tuple[str, int]]:
    server = ctx.master.addons.get("proxyserver")
    return [address[:2] for address in server.listen_addrs()]


def flow_list() -> Any:
    """Of mitmweb or the console. None in mitmdump."""
    return ctx.master.addons.get("view")


def drop_from_flow_list(flow_id: str) -> None:
    if flow := flow_list().get_by_id(flow_id):
        flow.live = False  # else removing kills it, and it may still be on its way out
        flow_list().remove([flow])


def stream_goes_on() -> bool:
    """For a stream callback that got no bytes: an empty HTTP/2 frame, or the end?

    Only the event that its caller is handling tells them apart.
    """
    return isinstance(sys._getframe(2).f_locals.get("event"), ResponseData)


@cache
def intercept_saving(
    clean: Callable[[Flow], Flow], guard: Callable[[BinaryIO, Callable[[], None]], None]
) -> None:
    """No hook covers Save, `save.har` or copies of flows, so we wrap their writers.

    Each saved flow goes through `clean`. `guard` gets the file of `-w`, and the write.
    """
    add = io.FlowWriter.add
    add_to_stream = io.FilteredFlowWriter.add
    make_har = SaveHar.make_har

    def add_clean(self: io.FlowWriter, f: Flow) -> None:
        add(self, clean(f))

    def add_guarded(self: io.FilteredFlowWriter, f: Flow) -> None:
        guard(self.fo, lambda: add_to_stream(self, clean(f)))

    def make_clean_har(self: SaveHar, flows: Sequence[Flow]) -> dict[str, Any]:
        return make_har(self, list(map(clean, flows)))

    io.FlowWriter.add = add_clean  # type: ignore[method-assign]
    io.FilteredFlowWriter.add = add_guarded  # type: ignore[method-assign]
    SaveHar.make_har = make_clean_har  # type: ignore[method-assign]
