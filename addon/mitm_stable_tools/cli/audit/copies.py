"""Tells which copies of a reply are one request.

A reply has a line for each of its blocks, and forks repeat those lines in other files.
All share the reply's id, but only the last is sure to have its true counters. Some
relays also give many replies one id. There, the final counters tell them apart.
"""

from collections import defaultdict
from collections.abc import Iterator

from .requests import LoggedRequest, request_at


class Copies:
    """Each copy is the lines of one reply that were found in a row."""

    def __init__(self) -> None:
        self._all: list[LoggedRequest] = []
        self._first: dict[int, LoggedRequest] = {}  # by the reply's id
        self._later: dict[int, list[LoggedRequest]] = defaultdict(list)

    def add(self, copy: LoggedRequest) -> None:
        self._all.append(copy)
        if self._first.setdefault(copy.reply_id, copy) is not copy:
            self._later[copy.reply_id].append(copy)

    def requests(self) -> list[LoggedRequest]:
        """One for each, in the order found. Call it once the links are settled."""
        originals = {copy: group[0] for group in self._groups() for copy in group[1:]}
        for copy in self._all:
            request = originals.get(copy, copy)
            previous = request_at(copy.previous)
            previous = previous and originals.get(previous, previous)
            # A fork may lack the lines that lead up to a reply.
            if request is copy or request.previous is None:
                request.previous = None if previous is request else previous
            if request is not copy:
                request.consider(copy.prompt, copy.cached, copy.written, copy.output)
                request.made_call |= copy.made_call
                request.loaded_tool |= copy.loaded_tool
                request.shape = request.shape or copy.shape
        return [copy for copy in self._all if copy not in originals]

    def _groups(self) -> Iterator[list[LoggedRequest]]:
        for reply_id, later in self._later.items():
            copies = [self._first[reply_id], *later]
            finals = (copy for copy in copies if copy.is_final and copy.prompt)
            if len({(copy.model, copy.prompt, copy.cached) for copy in finals}) < 2:
                yield copies
                continue
            by_counters = defaultdict(list)
            for copy in copies:
                key = (copy.model, copy.prompt, copy.cached, copy.output)
                by_counters[key].append(copy)
            yield from by_counters.values()
