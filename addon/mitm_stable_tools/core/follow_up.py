"""Keeps the ledger true to what the provider did with a request.

Its plan is taken back unless the provider accepts the request. Refusals, and how the
wrapper fared in the reply, are noted for the conversation's next request.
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
        self._rewrite, self._caution, self._saved = planned
        self._request = self._rewrite.request

    def answer_began(self) -> None:
        """Only now may another conversation be given its catalog."""
        if self._saved and self._saved.has_new_tools:
            recent_catalogs.add(self._ledger, self._request, self._saved.plan)

    def not_accepted(self, was_refused: bool) -> None:
        if self._saved:
            self._ledger.remove_latest(self._saved.place)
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
        if not (self._saved and self._saved.plan.catalog.has_wrapper):
            return WrapperCheck()
        plan = self._saved.plan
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
