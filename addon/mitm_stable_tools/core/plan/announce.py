"""Tells the model of new, changed and removed tools, in the same way on every wire.

What changed is found by comparing digests, never by reading prose. A tool that a search
loaded is defined in that search's result. All else is a notice, at the history's end.
"""

from ..jsontext import spell
from ..ledger.plan import Remark
from . import wording
from .draft import Draft
from .searches import Search


def announce(draft: Draft, usable: dict[str, str]) -> None:
    """Extends the plan to this request, whose `usable` tools have these digests."""
    searches = []
    if draft.answers_searches:
        since = 0 if draft.has_new_catalog else draft.seen
        searches = [search for search in draft.request.searches if search.at >= since]
    if searches or usable != draft.plan.usable:
        _Announcement(draft, usable, searches).write()


class _Announcement:
    def __init__(
        self, draft: Draft, usable: dict[str, str], searches: list[Search]
    ) -> None:
        self._draft = draft
        self._plan = plan = draft.plan
        self._tools = draft.request.tools.functions
        self._declares = draft.request.wire.declares_in_history
        self._usable = usable
        self._searches = searches
        self._fresh = [name for name in usable if plan.usable.get(name) != usable[name]]
        self._gone = [name for name in plan.usable if name not in usable]
        self._defined = dict.fromkeys(self._fresh)  # in this request, in order
        self._last_told = {each.tool: each.digest for each in plan.remarks}
        # The tools that the provider itself knows, which are called directly.
        self._direct = plan.catalog.digests | {
            each.tool: each.digest for each in plan.remarks if each.is_declaration
        }

    def write(self) -> None:
        news = self._fresh_by_search()
        for number, search in enumerate(self._searches):
            self._answer(search, news.get(number, []))
        for name in news.get(None, []):
            self._define(name, None)
        if self._gone:
            self._say(wording.removed(self._gone), None)

        self._plan.usable = self._usable
        self._draft.rewrite.announced += self._defined
        self._draft.rewrite.removed += self._gone

    def _fresh_by_search(self) -> dict[int | None, list[str]]:
        """Each under the search that loaded it, as far as that can be told."""
        naming: dict[str, int] = {}
        # A keyword search names none, and a translator may shorten a selected name.
        unnamed = []
        for number, search in enumerate(self._searches):
            for name in search.names if search.loaded else ():
                naming.setdefault(name, number)
            names_others = search.loaded and not self._usable.keys() >= {*search.names}
            if names_others or not search.names:
                unnamed.append((not search.loaded, bool(search.names), number))
        likeliest = min(unnamed)[-1] if unnamed else None

        news: dict[int | None, list[str]] = {}
        for name in self._fresh:
            guess = None if name in self._plan.usable else likeliest
            loader = None if name in self._direct else naming.get(name, guess)
            news.setdefault(loader, []).append(name)
        return news

    def _answer(self, search: Search, news: list[str]) -> None:
        """Writes a search's result: its news, and a word on whatever else it named."""
        said_before = len(self._plan.remarks)
        self._plan.loaded += [name for name in news if name not in self._plan.loaded]
        for name in news:
            self._define(name, search)
        if not search.loaded:
            return
        named = [name for name in search.names if name in self._usable]
        if self._declares:
            lines = map(wording.loaded, dict.fromkeys([*news, *named]))
            self._say("\n".join(lines) or wording.NOTHING_LOADED, search)
            return
        for name in named:
            if name in self._direct:
                self._say(wording.already_listed(name), search)
            elif search.selected and name not in self._defined:
                # It may have been told to disregard the first copy.
                self._define(name, search)

        # A keyword search may also have matched tools that were loaded before it.
        has_answer = len(self._plan.remarks) > said_before
        others = [name for name in self._usable if name not in self._direct]
        if has_answer:
            others = [name for name in others if name not in self._defined]
        if not has_answer or (others and not search.selected):
            self._say(wording.loaded_before(others), search)

    def _define(self, name: str, search: Search | None) -> None:
        tool = self._tools[name]
        is_direct = name in self._direct
        self._defined[name] = None
        if is_direct and self._direct[name] == tool.digest:
            self._say(wording.restored(name), None)
            return
        if not (is_direct or search) and self._last_told.get(name) == tool.digest:
            self._say(wording.restored_behind_wrapper(name), None)
            return
        if self._declares and not is_direct:
            at = search.at + 1 if search else self._draft.end
            remark = Remark(at=at, text=spell(tool.definition), is_declaration=True)
            self._plan.remarks.append(remark)
        else:
            is_changed = self._plan.usable.get(name, tool.digest) != tool.digest
            replaces = is_direct or is_changed
            text = wording.definition(tool, direct=is_direct, replaces=replaces)
            remark = self._say(text, search)
        remark.tool = name
        remark.digest = tool.digest

    def _say(self, text: str, search: Search | None) -> Remark:
        at, slot = (search.at, search.slot) if search else (self._draft.end, None)
        self._plan.remarks.append(Remark(at=at, slot=slot, text=text))
        return self._plan.remarks[-1]
