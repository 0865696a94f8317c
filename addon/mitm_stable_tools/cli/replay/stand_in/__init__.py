"""A provider on loopback that needs no key and no model.

`server` listens, `prompt` reads a request of any wire into one form, and `replies`
writes a `Turn` on any wire. It also reads one back, as that wire's clients do.
"""
