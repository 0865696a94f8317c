"""Reads a provider's reply, and turns its wrapper calls into the real ones.

Start at `reply.py`. It takes the provider's bytes and gives the client's, through:

    readers.py  a stream or a whole document, kept within the limits
    sse.py      the framing of server-sent events
    format.py   what each wire must tell us of its replies
    ordered.py  the order of events, for the wires that start and stop each call
    call.py     one call as it arrives, and how much of it the client may have
    repair.py   the one reading of a wrapper call's whole text

At the end it reports the calls and the token counters (`report.py`), whether the
reply failed (`failure.py`) and whether the wrapper worked (`wrapper_check.py`).

This package may import only `request` and the core's loose modules.
"""
