"""The lines in which a request that broke the cache differs from the one before."""

from collections import deque

from ...core.session import read_alone
from ...explain.difference import Difference, since_previous
from ...explain.summary import Summary
from ..rerun import Rerun

_REQUESTS_KEPT = 32


class EarlierRequests:
    """A session remembers only hashes of a request, so we keep the latest ones."""

    def __init__(self) -> None:
        self._latest: deque[tuple[Summary, bytes, bytes]] = deque(maxlen=_REQUESTS_KEPT)

    def add(self, rerun: Rerun, summary: Summary) -> None:
        if not summary.failed:
            bodies = (rerun.recorded.client_request, rerun.forwarded)
            self._latest.appendleft((summary, *bodies))

    def changes(
        self, rerun: Rerun, summary: Summary, as_forwarded: bool
    ) -> list[Difference]:
        wanted = (summary.wire, summary.conversation, summary.previous_history)
        for earlier, sent, forwarded in self._latest:
            if (earlier.wire, earlier.conversation, earlier.history) != wanted:
                continue
            path = rerun.recorded.route.path
            if as_forwarded:
                return _between(forwarded, rerun.forwarded, path)
            return _between(sent, rerun.recorded.client_request, path)
        return []


def _between(old: bytes, new: bytes, path: str) -> list[Difference]:
    _, previous = read_alone(old, path)
    wire, current = read_alone(new, path)
    return since_previous(previous, current, wire.noun)
