"""How far we may go in a conversation, after what has gone wrong with our changes.

    two wrapper failures in a row       the conversation gives way to native tools
    two conversations in a row did so   new ones on that key and model start that way
    two refusals in a row               the client's own bytes go on
    those are accepted                  we stay out of the conversation

This is kept apart from plans, since it must outlast an edit of the history, and hold
for a request that was never accepted. So a conversation is known here by its first call
id, and by its opening. A twin may be taken for it, which at worst leaves it to itself.
"""

from ..jsontext import digest, dumps
from ..ledger.ledger import Ledger
from ..ledger.setbacks import Setbacks, WrapperFailure
from .rewrite import ClientRequest

_IN_A_ROW = 2


class Caution:
    """For one request. Only the session's thread may call its methods."""

    def __init__(self, ledger: Ledger, request: ClientRequest) -> None:
        self._ledger = ledger
        self._request = request
        self._names = _names_of_conversation(request)
        self._route_name = _name(request, request.route.account)
        found = ledger.setbacks([*self._names, self._route_name])
        known = (found[name] for name in self._names if name in found)
        self._setbacks = next(known, Setbacks())
        self._given_way = found.get(
            self._route_name, Setbacks()
        ).conversations_given_way

    @property
    def gave_way(self) -> bool:
        return self._setbacks.gave_way

    @property
    def was_refused(self) -> bool:
        return self._setbacks.was_refused

    @property
    def is_wrapper_paused(self) -> bool:
        return self._given_way >= _IN_A_ROW

    @property
    def reason_to_stay_out(self) -> str:
        if self._setbacks.stays_out:
            return (
                "we stay out of this conversation, whose provider refused our changes"
            )
        if self._setbacks.refusals >= _IN_A_ROW:
            return (
                "the provider refused our changes twice; "
                "if it accepts this request, we stay out of the conversation"
            )
        return ""

    def give_way_if_due(self) -> str:
        """What failed, if the wrapper is given up now. The work comes first."""
        if not self._setbacks.failures:
            return ""
        failures = [
            WrapperFailure(reason=failure.reason)
            for failure in self._setbacks.failures
            if not self._client_found_call(failure)
        ]
        if len(failures) < _IN_A_ROW:
            self._save(failures=failures)
            return ""
        self._save(failures=[], gave_way=True)
        self._count_given_way(self._given_way + 1)
        return "; then ".join(dict.fromkeys(failure.reason for failure in failures))

    # What became of the request.

    def refused(self, was_changed: bool) -> None:
        refusals = self._setbacks.refusals + 1 if was_changed else 0
        self._save(was_refused=True, refusals=refusals)

    def accepted(self) -> None:
        if self._setbacks.stays_out:  # so that it is not forgotten while it lasts
            self._ledger.save_setbacks(self._names[:1], self._setbacks)
        stays_out = bool(self.reason_to_stay_out)
        self._save(was_refused=False, refusals=0, stays_out=stays_out)

    def wrapper_failed(self, failure: WrapperFailure) -> None:
        self._save(failures=[*self._setbacks.failures, failure])

    def wrapper_worked(self) -> None:
        self._save(failures=[])
        if self._given_way:
            self._count_given_way(0)

    def _client_found_call(self, failure: WrapperFailure) -> bool:
        """In the reply where we saw none. Only the request after it can tell."""
        conversation = self._request.conversation
        latest = max(conversation.last_replies, default=-1)
        if failure.doubtful_at is None or latest < failure.doubtful_at:
            return False
        return any(item.calls for item in conversation.items[latest:])

    def _save(self, **changes: object) -> None:
        changed = self._setbacks.model_copy(update=changes)
        if changed != self._setbacks:
            self._setbacks = changed
            self._ledger.save_setbacks(self._names, changed)

    def _count_given_way(self, count: int) -> None:
        self._given_way = count
        saved = Setbacks(conversations_given_way=count)
        self._ledger.save_setbacks([self._route_name], saved)


def _names_of_conversation(request: ClientRequest) -> list[str]:
    """The surest first."""
    conversation = request.conversation
    route = request.route
    lengths = [conversation.first_reply]
    if not conversation.last_replies:
        # Its last message may not last, and the user may add one to try again.
        first = min(len(conversation.items), conversation.head.length + 1)
        lengths = sorted({*lengths, conversation.lasting_length, first}, reverse=True)
    names = [
        _name(request, route.account, route.session, request.prefixes[length].hex())
        for length in lengths
    ]
    if call := conversation.first_random_call:
        names.insert(0, _name(request, route.host, call[1]))
    return names


def _name(request: ClientRequest, *parts: str) -> str:
    return digest(dumps([request.model.name, *parts]))
