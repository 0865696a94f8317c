"""Fields of a request, beside its prompt, that decide what a provider has cached."""

from ...jsontext import parse_object, spell, without
from ..draft import Draft

_CLAUDE_CODES_FIELDS = {"device_id", "account_uuid", "session_id"}


def keep_thinking(draft: Draft) -> None:
    """Unless told not to, GLM's standard API drops earlier reasoning at each turn."""
    request = draft.request
    if request.asks_to_keep_thinking:
        request.wire.keep_thinking(request.conversation, draft.edits)
        draft.rewrite.options_used.append("keep_thinking")


def drop_session_id(draft: Draft) -> None:
    """Where each user id has its own cache, Claude Code's sessions would start cold.

    The device and the account stay in the id, so that people stay apart.
    """
    request = draft.request
    if not (request.settings.drop_session_id and request.model.provider.caches_by_user):
        return
    user_id = request.conversation.head.user_id
    fields = parse_object(user_id) if isinstance(user_id, str) else None
    if fields and fields.keys() >= _CLAUDE_CODES_FIELDS:
        shared = spell(without(fields, "session_id"))
        request.wire.set_user_id(request.conversation, shared, draft.edits)
        draft.rewrite.options_used.append("drop_session_id")
