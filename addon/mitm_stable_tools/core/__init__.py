"""Rewrites requests and unwraps replies, with no network of its own.

`session.py` is the one way in. Each line here may import only those below it:

    session             an exchange's life
    follow_up           what the ledger learns from a reply
    plan                what to change in a request
    wires, ledger       each API's fields; plans that outlive a request
    reply               streams, and unwrapping one call
    request             from bytes to a conversation
    settings, providers, jsontext, limits, printable

Of other packages it may import orjson and pydantic, and never mitmproxy.
"""
