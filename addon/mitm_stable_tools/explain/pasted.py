"""Knows a history that was pasted into one message, as agents do to have it summarised.

A request is remembered with the hashes of a few phrases from its latest entries.
"""

import re
from zlib import crc32

from ..core.request.conversation import Conversation
from ..core.request.entry import Role
from .lineage import in_other_session
from .recent import KnownRequest

# Six words. Quotes and escapes end one, so it reads alike in any spelling of JSON.
_PHRASE = rb'(?: [^ "\\]{1,40}){6}(?= )'
_FIRST_PHRASE = re.compile(_PHRASE)
_EVERY_PHRASE = re.compile(rb"(?=(%b))" % _PHRASE)
_ENTRIES = 12
_START_BYTES = 1000  # of an entry, since a long result is pasted only in part
_END_BYTES = 500_000  # of the message, where the latest entries are
_LEAST_PHRASES = 2  # a request for a title quotes one message


def phrases_of(conversation: Conversation) -> list[int]:
    items = conversation.items[conversation.head.length :][-_ENTRIES:]
    said = (item.raw for item in items if item.role is not Role.SYSTEM)
    found = (_FIRST_PHRASE.search(raw, 0, _START_BYTES) for raw in said)
    return [crc32(phrase[0]) for phrase in found if phrase]


def source_of(
    conversation: Conversation, new: KnownRequest, earlier: list[KnownRequest]
) -> KnownRequest | None:
    """The request whose history this one quotes, if any."""
    if new.sent.replies or new.sent.tools:
        return None
    sources = [
        old for old in earlier if old.sent.replies and not in_other_session(new, old)
    ]
    if not sources:
        return None
    text = b"".join(item.raw[-_END_BYTES:] for item in conversation.items)
    quoted = set(map(crc32, _EVERY_PHRASE.findall(text[-_END_BYTES:])))
    for old in sources:
        found = len(quoted.intersection(old.phrases))
        if found >= _LEAST_PHRASES and 2 * found >= len(set(old.phrases)):
            return old
    return None
