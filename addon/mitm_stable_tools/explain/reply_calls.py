"""The calls of a reply, as hashes: they come back in the conversation's next request.

No comparison of two requests shows that the agent sent them back altered. Yet a local
server may keep one checkpoint, which ends with its own reply.
"""

import re
from typing import NamedTuple
from zlib import crc32

from ..core.jsontext import loads, utf8
from ..core.limits import Unsupported
from ..core.plan.rewrite import Rewrite
from ..core.reply.format import Unwrapping
from ..core.reply.reply import Reply
from ..core.request.entry import Call
from ..core.request.mark import spell_calls
from ..core.session import Outcome

_ANY_CALL = re.compile(rb'"(?:tool_calls|tool_use|function_call)"')


class CallHashes(NamedTuple):
    last_id: int
    content: int


def as_written(rewrite: Rewrite, outcome: Outcome) -> CallHashes | None:
    reports = outcome.calls
    if not reports and _ANY_CALL.search(outcome.received):  # we only watched it pass
        reply = Reply(rewrite.request.wire.replies, Unwrapping({}, {}))
        try:
            reply.read(outcome.received)
        except Unsupported:
            return None
        reports = reply.calls()
    if any(call.cut_short for call in reports):
        return None
    return _hashes([Call(call.id, call.name, call.arguments) for call in reports])


def were_altered(written: CallHashes | None, rewrite: Rewrite) -> bool:
    if written is None or rewrite.request.model.provider.hosts:
        return False
    sent = rewrite.sent
    last_reply = sent.items[max(sent.last_replies, default=len(sent.items)) :]
    read = rewrite.request.wire.entry
    entries = [read(loads(item.raw)) for item in last_reply if item.calls]
    now = _hashes([call for entry in entries for call in entry.calls])
    return now is not None and now.last_id == written.last_id and now != written


def _hashes(calls: list[Call]) -> CallHashes | None:
    if not calls:
        return None
    return CallHashes(crc32(utf8(calls[-1].id)), crc32(spell_calls(tuple(calls))[0]))
