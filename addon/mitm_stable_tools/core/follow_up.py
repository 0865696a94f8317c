"""Keeps the ledger true to what the provider did with a request.

Its plan is saved as it leaves, and taken back unless the provider accepts it. Refusals,
and how the wrapper fared in the reply, are noted for the conversation's next request.
"""

from collections.abc import Collection

from .ledger.ledger import Ledger
from .ledger.setbacks import WrapperFailure
from .plan import recent_catalogs
from .plan.planner import Planned
from .plan.searches import search_tools, selected_names
from .reply.reply import Reply
from .reply.report import CallReport
from .reply.wrapper_check import WrapperCheck


class FollowUp:
    """Any thread may call `check_wrapper`. Only the session's may call the rest."""

    def __init__(self, ledger: Ledger, planned: Planned) -> None:
        self._ledger = ledger
        self._rewrite, self._caution, self._new = planned
        self._request = self._rewrite.request

    def sent(self) -> None:
        """The next request may come before this one's reply has ended."""
        if self._new:
            self._ledger.add(self._new.place, self._new.plan)

    def answer_began(self) -> None:
        """Only now may another conversation be given its catalog."""
        if self._new and self._new.has_new_tools:
            recent_catalogs.add(self._ledger, self._request, self._new.plan)

    def not_accepted(self, was_refused: bool) -> None:
        if self._new:
            self._ledger.remove_latest(self._new.place)
        if was_refused and self._caution:
            self._caution.refused(was_changed=self._rewrite.body is not None)

    def answered(self, check: WrapperCheck, had_calls: bool) -> None:
        if self._caution is None:
            return
        self._caution.accepted()
        if check.failure:
            at = None if had_calls else self._request.conversation.lasting_length
            self._caution.wrapper_failed(
                WrapperFailure(reason=check.failure, doubtful_at=at)
            )
        elif check.succeeded:
            self._caution.wrapper_worked()

    def check_wrapper(self, reply: Reply, calls: list[CallReport]) -> WrapperCheck:
        if not (self._new and self._new.plan.catalog.has_wrapper):
            return WrapperCheck()
        plan = self._new.plan
        loaded = plan.usable.keys() - plan.catalog.digests.keys()
        whole = [call for call in calls if not call.cut_short]
        if whole and all(self._repeats_load(call, loaded) for call in whole):
            return WrapperCheck(
                failure="the model selected a tool that it had just loaded"
            )
        return reply.check_wrapper(loaded)

    def _repeats_load(self, call: CallReport, loaded: Collection[str]) -> bool:
        """A model that does not find the tool in its list may select it for ever."""
        if call.name.strip() not in search_tools(self._request.settings):
            return False
        selected = set(selected_names(call.arguments))
        newest = {name for search in self._request.new_loads for name in search.names}
        return bool(selected) and selected <= newest.intersection(loaded)
