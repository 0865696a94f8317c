"""The mitmproxy layer: its hooks drive a `Session`, and keep what it saves safe.

Start at `hooks.py`. Nothing here is needed by `replay` too, but for reading a flow. It
may import `core` and `explain`, and of other packages only mitmproxy, orjson and
pydantic.
"""

TRIED_MITMPROXY = "12.3"


def create_addons() -> list[object]:
    """The imports wait until now, since on another release they may be what fails."""
    from mitmproxy.version import VERSION

    from .log import FOR_THE_USER, logger

    if not VERSION.startswith(f"{TRIED_MITMPROXY}."):
        logger.warning(
            f"this is mitmproxy {VERSION}, but we patch its internals and have tried "
            f"only {TRIED_MITMPROXY}. Install 'mitmproxy=={TRIED_MITMPROXY}.*'",
            extra=FOR_THE_USER,
        )
    from .addons import all_addons

    return all_addons()
