"""Applies edits. Whatever they do not touch keeps the client's own bytes."""

from ..conversation import Body, Item
from ..jsontext import dumps, loads
from ..wire import Edit, Edits, Wire
from .reader import HISTORY


def edited(wire: Wire, body: Body, edits: Edits) -> Body:
    items = list(body.items)
    for at, edit in edits.entries.items():
        items[at] = _edited_item(wire, items[at], edit)
    for at in sorted(edits.inserts, reverse=True):
        items[at:at] = [Item.of(entry, wire.entry) for entry in edits.inserts[at]]
    return Body(body.members | edits.members, items)


def _edited_item(wire: Wire, item: Item, edit: Edit) -> Item:
    if item.edited is None or item.edited[0] != edit:
        item.edited = (edit, Item.of(wire.edited(loads(item.raw), edit), wire.entry))
    return item.edited[1]


def serialised(body: Body) -> bytes:
    """Joins once, since each copy of a large request takes milliseconds."""
    parts = []
    for key, member in body.members.items():
        parts += [b",", dumps(key), b":"]
        if member is HISTORY:
            entries = [b","] * (2 * len(body.items) - 1)
            entries[::2] = [item.raw for item in body.items]
            parts += [b"[", *entries, b"]"]
        else:
            parts.append(member.raw)
    parts[0] = b"{"
    parts.append(b"}")
    return b"".join(parts)
