"""Bounds the text of ours that no longer holds, which every request has to carry."""

from .draft import Draft

_LEAST_BOUND = 2000  # tokens
_SHARE_OF_PROMPT = 1 / 4
_SHARE_AT_A_MISS = 1 / 20  # then it is paid for in full, perhaps in every request
_CHARACTERS_A_TOKEN = 4


def is_past_bound(draft: Draft) -> bool:
    tokens = _in_catalog(draft) + _in_words(draft) // _CHARACTERS_A_TOKEN
    if tokens and draft.rewrite.prompt_not_held:
        return tokens > _SHARE_AT_A_MISS * _clients_tokens(draft)
    return tokens > _LEAST_BOUND and tokens > _SHARE_OF_PROMPT * _clients_tokens(draft)


def _in_catalog(draft: Draft) -> int:
    catalog = draft.plan.catalog
    stale = catalog.digests.items() - draft.plan.usable.items()
    if not stale:
        return 0
    listed = draft.request.wire.tools_in(catalog.text).functions
    return sum(listed[name].tokens for name, _ in stale)


def _in_words(draft: Draft) -> int:
    """Characters: of the prompt's old lines, and of remarks that were overtaken."""
    size = sum(len(draft.lines[line]) for line in draft.outdated_lines)
    unread = dict(draft.plan.usable)  # only the last copy of a definition is needed
    for remark in reversed(draft.plan.remarks):
        if remark.tool:
            holds = unread.pop(remark.tool, None) == remark.digest
        elif remark.quotes:
            holds = draft.outdated_lines.isdisjoint(remark.quotes)
        else:
            holds = remark.slot is not None  # a search needs some answer
        if not holds:
            size += len(draft.text_of(remark))
    return size


def _clients_tokens(draft: Draft) -> int:
    conversation = draft.request.conversation
    system = sum(map(len, conversation.head.system)) // _CHARACTERS_A_TOKEN
    tools = sum(tool.tokens for tool in conversation.head.tools.in_order)
    return system + tools + conversation.history_tokens
