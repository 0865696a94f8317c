"""Decides where text goes that we move or write, and puts it there.

A *notice* is a later system message of the client's, which many servers would move to
the top of the prompt, or a remark of ours that answers no search. Anyone can write a
tool's output, so an instruction never goes there. `_where` is the whole rule.

A notice's place depends only on what comes before it, so it is the same each time.
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple
from zlib import crc32

from ..jsontext import utf8
from ..ledger.plan import Remark
from ..request.conversation import Item
from ..request.entry import REMINDER_TAGS, Role
from ..wires.wire import Edit, Note
from .draft import Draft
from .prompt_changes import without_digits
from .rewrite import ClientRequest
from .text_cache import by_text


class Where(Enum):
    SYSTEM_MESSAGE = auto()
    RESULT = auto()
    USER_MESSAGE = auto()
    AS_SENT = auto()  # nowhere else is safe, so we accept the miss


class Notice(NamedTuple):
    at: int  # of the client's message, or the entry that our remark stands ahead of
    text: str
    remark: Remark | None = None

    @property
    def is_about_tool(self) -> bool:
        return self.remark is not None and not self.remark.quotes


class Placed(NamedTuple):
    notice: Notice
    where: Where
    ahead_of: int  # the first place after the results of all open calls
    result: int | None  # in a tool loop, the entry of the result before that place


def write(draft: Draft) -> None:
    wire = draft.request.wire
    edits = draft.edits
    has_moved = False
    for placed in _placed(draft):
        notice = placed.notice
        if notice.remark is None:
            has_moved |= _move(draft, placed)
        elif placed.where is Where.RESULT and placed.result is not None:
            last = len(draft.request.conversation.items[placed.result].answers) - 1
            add_note(draft, placed.result, Note(last, notice.text.join(REMINDER_TAGS)))
        else:
            role = "system" if placed.where is Where.SYSTEM_MESSAGE else "user"
            text = notice.text if role == "system" else notice.text.join(REMINDER_TAGS)
            edits.insert(placed.ahead_of, wire.text_entry(role, text))
    if has_moved:
        draft.rewrite.options_used.append("system_in_place")


def add_note(draft: Draft, at: int, note: Note) -> None:
    draft.edits.amend(at, notes=(*draft.edits.entries.get(at, Edit()).notes, note))


def prompt_note_with_no_place(draft: Draft) -> str:
    if _user_message_drops_reasoning(draft.request):
        for placed in _placed(draft):
            if placed.notice.remark and placed.where is Where.AS_SENT:
                return placed.notice.text
    return ""


def numbered_forms(text: str) -> list[int]:
    """A later note with only these lines, but for their digits, is a status."""
    return sorted(_forms_in((text,))[1])


def _where(draft: Draft, notice: Notice, result: Item | None, is_status: bool) -> Where:
    """`result` is the one beside it, in a tool loop."""
    request = draft.request
    if request.model.hoists_system is False:
        return Where.SYSTEM_MESSAGE
    if result is None:
        return Where.USER_MESSAGE
    # GLM's template drops any text that shares a result with a reference.
    can_join = draft.plan.catalog.is_ours or not result.references
    drops_reasoning = _user_message_drops_reasoning(request)
    # A number in the system prompt may be an instruction's, so ours join only at need.
    if is_status and can_join and (drops_reasoning or not notice.remark):
        return Where.RESULT
    if not drops_reasoning:
        return Where.USER_MESSAGE
    if notice.is_about_tool:
        return Where.RESULT if can_join else Where.USER_MESSAGE
    return Where.AS_SENT


def _user_message_drops_reasoning(request: ClientRequest) -> bool:
    if request.asks_to_keep_thinking:
        return False
    model = request.model
    for clears in (request.conversation.head.clear_thinking, model.clears_thinking):
        if clears is not None:
            return clears
    return model.template_clears_thinking


def _placed(draft: Draft) -> Iterator[Placed]:
    items = draft.request.conversation.items
    prompt = draft.plan.prompt
    statuses = _Statuses(prompt.ticking if prompt else [])
    ahead_of, result = 0, None
    end_of_run = -1
    for notice in _notices(draft):
        if notice.at > end_of_run:  # else it has the neighbours of the one before
            result, ahead_of, end_of_run = _surroundings(items, notice.at)
        is_status = False
        if not notice.is_about_tool:
            is_text = notice.remark or not items[notice.at].entry.attachments
            is_status = statuses.add(notice.text) and bool(is_text)
        beside = None if result is None else items[result]
        where = _where(draft, notice, beside, is_status)
        yield Placed(notice, where, max(ahead_of, notice.at), result)
        if where is Where.USER_MESSAGE:  # the next one must not overtake it
            result = None


def _notices(draft: Draft) -> list[Notice]:
    """In the order in which the model is to read them."""
    items = draft.request.conversation.items
    ours: list[Notice] = []
    for remark in draft.plan.remarks:
        if remark.slot is None and not remark.is_declaration:
            ours.append(Notice(remark.at, draft.text_of(remark), remark))
    theirs = [Notice(at, "".join(items[at].entry.texts)) for at in _at_risk(draft)]
    return sorted(ours + theirs, key=lambda notice: notice.at)


def _at_risk(draft: Draft) -> list[int]:
    """The client's later system messages that the next hop may move to the top."""
    request = draft.request
    if not request.settings.system_in_place or request.model.hoists_system is False:
        return []
    items = request.conversation.items
    roles = [Role.SYSTEM]
    # Translators read `developer` as `system`. DeepSeek and OpenAI leave it in place.
    if request.model.hoists_system is None and not request.wire.declares_in_history:
        roles.append(Role.DEVELOPER)
    # Those that come ahead of the conversation are at the top already.
    start = request.conversation.head.length
    while start < len(items) and items[start].is_system:
        start += 1
    return [
        at
        for at in request.conversation.body.index.system
        if at >= start
        and items[at].role in roles
        # One that still adds a tool natively would not be valid in another role.
        and (draft.plan.catalog.is_ours or not items[at].references)
    ]


def _surroundings(items: list[Item], at: int) -> tuple[int | None, int, int]:
    """The last result of the calls around `at`, the place after it, and where we stop.

    There is no such result outside a tool loop, or where the user has written in it.
    """
    last = at - 1
    while last > 0 and items[last].is_system:
        last -= 1
    place = at
    ahead = at
    while ahead < len(items):
        item = items[ahead]
        is_result = bool(item.answers) or item.speaker == "tool"
        if is_result or (items[last].calls and item.role is Role.ASSISTANT):
            last, place = ahead, ahead + 1
        elif not item.is_system:
            break
        ahead += 1
    is_in_loop = items[last].answers and not items[last].has_text
    return last if is_in_loop else None, place, ahead


def _move(draft: Draft, placed: Placed) -> bool:
    """Whether the client's message had to change."""
    at = placed.notice.at
    if placed.where is Where.RESULT and placed.result is not None:
        draft.edits.join(at, draft.request.conversation.items[at].raw, placed.result)
    elif placed.where is Where.USER_MESSAGE:
        draft.edits.amend(at, demote=True)
        if placed.ahead_of != at:
            draft.edits.move(at, placed.ahead_of)
    else:
        return False
    return True


class _Statuses:
    """A status tells the model nothing new but numbers, such as the tokens left."""

    def __init__(self, numbered: list[int]) -> None:
        self._numbered = set(numbered)
        self._last: frozenset[int] = frozenset()

    def add(self, text: str) -> bool:
        """Whether this next notice is one.

        A line with no number may have been countermanded since it was first said, so
        it must repeat the notice just before.
        """
        lines, numbered = _forms_in((text,))
        is_status = bool(lines) and lines - self._last <= self._numbered
        self._numbered |= numbered
        self._last = lines
        return is_status


def _read_forms(texts: tuple[str, ...]) -> tuple[frozenset[int], frozenset[int]]:
    """Hashes of its lines but for their digits: of all, and of those that have any."""
    lines = filter(None, map(str.strip, without_digits("".join(texts)).split("\n")))
    forms = {line: crc32(utf8(line)) for line in lines}
    numbered = [form for line, form in forms.items() if "0" in line]
    return frozenset(forms.values()), frozenset(numbered)


_forms_in = by_text(_read_forms, 4096)
