"""Applies edits. Whatever they do not touch keeps the client's own bytes."""

from ..jsontext import dumps, loads
from ..request.conversation import Body, Conversation, Index, Item
from ..request.reader import HISTORY
from .wire import Edit, Edits, Wire


def set_system(
    wire: Wire, sent: Conversation, texts: tuple[str, ...], edits: Edits
) -> None:
    """Deals out the texts, which are no more than it has, to where its own stand."""
    head = sent.head
    holders = range(head.length - head.system_entries, head.length)
    start = len(head.system) - sum(len(sent.items[at].entry.texts) for at in holders)
    if texts[:start] != head.system[:start]:
        wire.set_system_member(sent, texts[:start], edits)
    for at in holders:
        own = sent.items[at].entry.texts
        share = texts[start : start + len(own)]
        start += len(own)
        if share == own:
            continue
        if any(share):
            edits.amend(at, system=share)
        else:
            edits.dropped.add(at)


def edited(wire: Wire, sent: Conversation, edits: Edits) -> Body:
    items: list[Item] = []
    start = 0
    for at in sorted({*edits.entries, *edits.inserts, *edits.dropped}):
        items += sent.items[start:at]
        for new in edits.inserts.get(at, ()):
            if isinstance(new, int):
                items.append(_edited_item(wire, sent.items[new], edits.entries[new]))
            else:
                items.append(Item.of(new, wire.entry))
        start = at
        if at in edits.dropped:
            start += 1
        elif at in edits.entries:
            items.append(_edited_item(wire, sent.items[at], edits.entries[at]))
            start += 1
    items += sent.items[start:]
    # Nothing is planned for it, so it needs no positions.
    return Body(sent.body.members | edits.members, items, Index())


def read_back(wire: Wire, edited: Body) -> Conversation:
    """For an observer, since forwarding needs none of this."""
    marks = b"".join([item.mark for item in edited.items])
    body = Body(edited.members, edited.items, Index(marks))
    return Conversation(body, wire.head(body))


def _edited_item(wire: Wire, item: Item, edit: Edit) -> Item:
    if item.edited is None or item.edited[0] != edit:
        item.edited = (edit, Item.of(wire.edited(loads(item.raw), edit), wire.entry))
    return item.edited[1]


def serialised(body: Body) -> bytes:
    """Joins once, since each copy of a large request takes milliseconds."""
    parts = []
    for key, member in body.members.items():
        if member is not HISTORY:
            parts.append(b"%b:%b" % (dumps(key), member.raw))
            continue
        entries = [item.raw for item in body.items] or [b""]
        entries[0] = b"%b:[%b" % (dumps(key), entries[0])
        entries[-1] += b"]"
        parts += entries
    parts[0] = b"{" + parts[0]
    parts[-1] += b"}"
    return b",".join(parts)
