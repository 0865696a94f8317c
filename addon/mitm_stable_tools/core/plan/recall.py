"""Finds the plan that a request continues.

A plan is filed under a hash of the history that it covers. That hash leaves out the
system prompt, call ids, arguments and results, since agents change those as they go on.
So several conversations may share it, and their `Traits` tell them apart.

The goal is that nothing of one conversation reaches another. A plan may show the model
more than the request declares: a tool that has gone, or an earlier system prompt. It
may do that only if it is SURE to be this conversation's, which takes the same key and
one of these:

- The same random call ids, with the same results or the same system prompt. Ids alone
  are not enough, since some servers make them from the call.
- The same words, results and system prompt, and no other session id.

A system prompt counts as the same if only a time of day differs, if the session id is
the same, or if it only grew. But anyone may open with "hi". So a plan for a bare
opening must be of the request just before, and a prompt that grew does not count.

A plan that is only LIKELY, as under a renewed key, serves if it shows nothing more.
Before the first reply there is nothing to go by, so no plan is recalled.
"""

import re
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from itertools import batched
from typing import NamedTuple
from zlib import crc32

from ..jsontext import digest, utf8
from ..ledger.ledger import Ledger
from ..ledger.plan import Plan
from ..ledger.store import Found, Place
from ..request.entry import Role
from ..request.mark import MARK, column
from ..request.tools import WRAPPER
from . import nudge
from .rewrite import ClientRequest
from .stabilisers import billing_line, system_prompt
from .text_cache import by_text

_PREFIXES_A_QUERY = 500
_PLANS_COMPARED = 128
# Not within an address or a path, where the digits may tell two projects apart.
_TIME_OF_DAY = re.compile(r"\d(?<![\d./]\d)\d?:\d\d(?::\d\d(?:\.\d+)?)?(?!\d)")


class Traits(NamedTuple):
    """Hashes that are joined to make a plan's key. A look-up may give its start."""

    account: str
    tools: str
    contents: str  # of the prefix, with arguments and results
    call_ids: str
    system: str
    session: str  # empty if the agent gives no id
    next_message: str  # the one after the prefix, unless that is a reply

    @classmethod
    def of(cls, place: Place) -> "Traits":
        return cls(*place.key.split(":"))


class Fit(Enum):
    """Whether a plan is that of a request's conversation."""

    NONE = auto()
    LIKELY = auto()
    SURE = auto()


class Recalled(NamedTuple):
    traits: Traits
    plan: Plan
    length: int  # how many of the request's entries it covers
    is_sure: bool  # it is this very conversation's


class Recall:
    def __init__(
        self, ledger: Ledger, request: ClientRequest, with_tools: bool
    ) -> None:
        """Requests whose tools we may hold have other plans than the rest."""
        self._ledger = ledger
        self._request = request
        self._conversation = request.conversation
        self._kind = b"tools" if with_tools else b""
        self._traits_at: dict[int, Traits] = {}
        loads = [search.at for search in request.searches if search.loaded]
        self._last_load = max(loads, default=-1)

    def find(self) -> Recalled | None:
        if not self._conversation.last_replies:
            return None
        return min(self._candidates(), key=self._distance, default=None)

    def place(self, length: int) -> Place:
        """Where the plan for the request's first `length` entries is filed."""
        return Place(self._prefix(length), ":".join(self._traits(length)))

    def _candidates(self) -> list[Recalled]:
        """Plans that may be the previous request's, longest first. Else older ones."""
        candidates: list[Recalled] = []
        for length in self._known_lengths():
            if candidates and length < self._conversation.shortest_predecessor:
                break
            place = self.place(length)
            exact = self._fitting(self._ledger.find(place, 1), length)
            candidates += exact
            if exact and self._last_load < length:  # nothing can be closer
                break
            # With random ids to go by, a short-lived key may have been renewed.
            any_key = self._conversation.first_random_call is not None
            start = "" if any_key else f"{self._traits(length).account}:"
            others = self._ledger.find(Place(place.prefix, start), _PLANS_COMPARED)
            candidates += self._fitting(others, length)
        return candidates

    def _known_lengths(self) -> Iterator[int]:
        """Longest first. The usual request needs only the first, small query."""
        conversation = self._conversation
        lengths = range(len(conversation.items), conversation.head.length, -1)
        near = len(conversation.items) - conversation.shortest_predecessor + 1
        for part in (lengths[:near], lengths[near:]):
            for batch in batched(part, _PREFIXES_A_QUERY):
                hashes = {length: self._prefix(length) for length in batch}
                known = self._ledger.known_among(list(hashes.values()))
                yield from (length for length in batch if hashes[length] in known)

    def _fitting(self, found: list[Found], length: int) -> list[Recalled]:
        fitting = []
        for _, place, plan in found:
            theirs = Traits.of(place)
            fit = self._fit(plan, theirs, length)
            if fit is Fit.LIKELY and plan.shows_more_than(self._request.offered):
                continue
            if fit is not Fit.NONE:
                fitting.append(Recalled(theirs, plan, length, fit is Fit.SURE))
        return fitting

    def _fit(self, plan: Plan, theirs: Traits, length: int) -> Fit:
        """The rule at the top of this file."""
        conversation = self._conversation
        ours = self._traits(length)
        is_bare_opening = length <= conversation.first_reply
        if is_bare_opening and _differ(theirs.next_message, ours.next_message):
            return Fit.NONE
        same_contents = theirs.contents == ours.contents
        same_ids = theirs.call_ids == ours.call_ids
        same_session = bool(ours.session) and theirs.session == ours.session
        is_unchanged = same_session or theirs.system == ours.system
        same_system = is_unchanged or self._may_continue(plan)
        if theirs.account != ours.account:
            is_renewed = same_ids and same_contents and same_system
            return Fit.LIKELY if is_renewed else Fit.NONE

        call = conversation.first_random_call
        if same_ids and call and call[0] < length and (same_contents or same_system):
            return Fit.SURE
        if not (same_system and (same_ids or same_contents)):
            return Fit.NONE
        if not same_contents or _differ(theirs.session, ours.session):
            return Fit.LIKELY
        if not is_bare_opening:
            return Fit.SURE
        is_pinned = plan.prompt is not None and bool(plan.prompt.texts)
        is_just_before = length >= conversation.shortest_predecessor
        return (
            Fit.SURE if is_just_before and (is_unchanged or is_pinned) else Fit.LIKELY
        )

    def _may_continue(self, plan: Plan) -> bool:
        parts = nudge.following(self._request, plan.catalog, self._system)
        return system_prompt.may_continue(plan.prompt, parts)

    def _distance(self, recalled: Recalled) -> tuple[int, ...]:
        ours = self._traits(recalled.length)
        theirs = recalled.traits
        declared = self._request.tools.digests.items()
        known = recalled.plan.usable.items()
        added = len(declared - known)
        return (
            theirs.account != ours.account,
            theirs.contents != ours.contents,
            theirs.call_ids != ours.call_ids,
            _differ(theirs.session, ours.session),
            theirs.system != ours.system,
            len(known - declared),  # tools that we lack may be another conversation's
            self._last_load >= recalled.length and not added,  # a load adds tools
            added,
        )

    def _prefix(self, length: int) -> bytes:
        return self._request.prefixes[length] + self._kind

    def _traits(self, length: int) -> Traits:
        if length not in self._traits_at:
            self._traits_at[length] = self._read_traits(length)
        return self._traits_at[length]

    def _read_traits(self, length: int) -> Traits:
        head = self._conversation.head
        marks = self._conversation.marks[: (length - head.length) * MARK.size]
        route = self._request.route
        following = self._conversation.items[length : length + 1]
        is_message = following and following[0].role is not Role.ASSISTANT
        return Traits(
            account=digest(utf8(route.account)),
            tools=head.tools.set_digest,
            contents=_hash(column(marks, "content").tobytes()),
            call_ids=_hash(column(marks, "thread").tobytes()),
            system=_system_hash(self._system),
            session=route.session and _hash(utf8(route.session)),
            next_message=_hash(following[0].turn) if is_message else "",
        )

    @cached_property
    def _system(self) -> tuple[str, ...]:
        return billing_line.without(self._conversation.head.system)


def _hash_system(parts: tuple[str, ...]) -> str:
    """The same whichever tools the nudge lists, and whatever the time of day."""
    text = nudge.before_nudge(nudge.with_names("".join(parts), [WRAPPER]))
    return _hash(utf8(_TIME_OF_DAY.sub("", text)))


_system_hash = by_text(_hash_system, 64)


def _differ(one: str, other: str) -> bool:
    """Both are known, and they are not the same."""
    return bool(one and other) and one != other


def _hash(data: bytes) -> str:
    return f"{crc32(data):08x}"
