"""Where things stand in a history, so that no request has to walk all of it again."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

from .entry import MARK, Role


class Indexed(Protocol):
    role: Role
    mark: bytes
    calls: tuple[tuple[str, str], ...]
    declares: tuple[str, ...]
    references: tuple[str, ...]


@dataclass
class Index:
    """Each list holds positions, in order."""

    marks: bytes = b""
    callers: dict[str, list[int]] = field(default_factory=dict)  # of each tool
    system: list[int] = field(default_factory=list)
    declaring: list[int] = field(default_factory=list)
    referring: list[int] = field(default_factory=list)

    def continued(self, shared: int, items: Sequence[Indexed]) -> "Index":
        """For a history whose first `shared` entries are those of this one."""

        def kept(positions: list[int]) -> list[int]:
            return positions[: bisect_left(positions, shared)]

        tail = items[shared:]
        index = Index(
            self.marks[: shared * MARK.size] + b"".join([item.mark for item in tail]),
            {name: kept(positions) for name, positions in self.callers.items()},
            kept(self.system),
            kept(self.declaring),
            kept(self.referring),
        )
        for at, item in enumerate(tail, shared):
            for _, name in item.calls:
                index.callers.setdefault(name, []).append(at)
            if item.role is Role.SYSTEM:
                index.system.append(at)
            if item.declares:
                index.declaring.append(at)
            if item.references:
                index.referring.append(at)
        return index
