"""Decides what to change in a request, so that the provider's cache still holds.

Start at `planner.py`. It recalls the conversation's plan, chooses the catalog, says
what changed in the tools and in the system prompt, and has `placement.py` put those
words where they belong. It may import the ledger, the wires, and what those import. It
knows no wire's field names.
"""
