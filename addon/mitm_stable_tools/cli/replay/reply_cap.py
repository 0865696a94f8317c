"""`--max-tokens`: a real model rambles on at scrubbed text, at the user's cost."""

from ...core.jsontext import Object, object_at

DEFAULT_CAP = 256
_LEAST_THINKING_BUDGET = 1024
# A request that has none of its wire's fields gets the first.
_FIELDS = {
    "chat": ("max_tokens", "max_completion_tokens"),
    "messages": ("max_tokens",),
    "responses": ("max_output_tokens",),
    "lite": ("max_output_tokens",),
}


def capped(request: Object, wire: str, most: int) -> Object:
    """A limit that is already lower stays."""
    request = dict(request)
    fields = _FIELDS[wire]
    for name in [name for name in fields if name in request] or fields[:1]:
        asked = request.get(name)
        request[name] = asked if isinstance(asked, int) and 0 < asked < most else most

    # Messages refuses a budget that is not below the limit, or is too small.
    thinking = object_at(request, "thinking")
    budget = thinking.get("budget_tokens")
    if wire == "messages" and isinstance(budget, int) and budget >= most:
        request["thinking"] = {"type": "disabled"}
        if most > _LEAST_THINKING_BUDGET:
            request["thinking"] = thinking | {"budget_tokens": most - 1}
    return request
