"""Chooses the catalog: the tools that we forward, which then stay as they are.

An agent that loads tools gets the wrapper from its first request. Any other keeps its
own array. The first tool that it adds costs one miss. We add the wrapper then, so later
ones cost none.
"""

from ..ledger.plan import Catalog, Plan
from ..limits import Unsupported
from ..request.tools import WRAPPER, Tool
from . import wording
from .rewrite import ClientRequest
from .searches import CLAUDE_CODE_SEARCH, search_tools

_WRAPPERS = (WRAPPER, "CallLoadedTool")
_NEGLIGIBLE_TOKENS = 200
_NAME_KEYS = {"name", "tool", "tool_name"}
_ARGUMENTS_KEYS = {"arguments", "args", "input", "parameters"}


def is_handled_elsewhere(request: ClientRequest) -> bool:
    """By the provider, the client, or a proxy ahead of us that added a wrapper."""
    if request.conversation.head.declares_later:
        return True
    is_deferred = request.model.defers_tools and loads_tools(request)
    if is_deferred and not request.settings.always:
        return True
    functions = request.tools.functions
    return request.tools.hosted_search or any(name in functions for name in _WRAPPERS)


def has_own_wrapper(request: ClientRequest) -> bool:
    """Asked only where a conversation is new to us: a loaded tool may look like one."""
    tools = request.tools
    if _asks_for_wrapper(request):
        return False
    if "tool_call" in tools.functions:
        return True
    return loads_tools(request) and any(
        len(schema.names) == 2
        and schema.names & _NAME_KEYS
        and schema.names & _ARGUMENTS_KEYS
        for schema in tools.schemas.values()
    )


def loads_tools(request: ClientRequest) -> bool:
    names = search_tools(request.settings)
    return _asks_for_wrapper(request) or not names.isdisjoint(request.tools.functions)


def _asks_for_wrapper(request: ClientRequest) -> bool:
    tools = request.tools
    names = {CLAUDE_CODE_SEARCH, *request.settings.search_tools}
    if request.settings.always or not names.isdisjoint(tools.functions):
        return True
    return request.wire.marks_deferred and any(tool.deferred for tool in tools.in_order)


# Choosing one.


def first(request: ClientRequest, may_wrap: bool) -> Catalog:
    """For a conversation that is new to us."""
    if not loads_tools(request):
        return _as_sent(request)
    # Another agent's open conversation keeps its bytes until they would cost a miss.
    if request.conversation.last_replies and not _asks_for_wrapper(request):
        return _as_sent(request)
    if not may_wrap:
        return _listing(request, list(request.offered), has_wrapper=False)
    return _for_loading(request)


def reused(request: ClientRequest, recent: list[Plan], may_wrap: bool) -> Plan | None:
    """A plan to start from, with a catalog that the provider has cached.

    The request declares all of it unchanged, in any order. Its other tools will stand
    behind the wrapper, so a search must have loaded each of them under that catalog.
    """
    is_loading = loads_tools(request)
    if not (is_loading or request.settings.hold_tools):
        return None
    tools = request.tools
    needed = {name for name, tool in tools.functions.items() if not tool.deferred}
    for catalog in (plan.catalog for plan in recent):
        if is_loading and not catalog.is_ours:
            continue
        if not catalog.digests.items() <= request.offered.items():
            continue
        siblings = [other for other in recent if other.catalog.text == catalog.text]
        loaded = {name for other in siblings for name in other.loaded}
        plan = Plan(catalog=catalog, usable=catalog.digests)
        if needed <= loaded | catalog.digests.keys():
            plan.loaded = sorted(loaded & needed)
            if not replacement(request, plan, may_wrap, was_refused=False):
                return plan
    return None


def replacement(
    request: ClientRequest, plan: Plan, may_wrap: bool, was_refused: bool
) -> Catalog | None:
    """Another catalog, if the plan's cannot serve this request."""
    catalog = plan.catalog
    if _must_let_go(request, plan, was_refused):
        return first(request, may_wrap)
    if not catalog.is_ours:
        return _instead_of_clients_own(request, plan, may_wrap)
    if request.wire.declares_in_history:
        return None
    if may_wrap:
        return None if catalog.has_wrapper else first(request, may_wrap)
    usable = usable_tools(request, plan)
    if usable.keys() <= catalog.digests.keys() and not catalog.has_wrapper:
        return None
    return _listing(request, list(usable), has_wrapper=False)


def is_cheaper_to_list(request: ClientRequest, plan: Plan) -> bool:
    """Its new tools are longer than the history that a cached catalog would cost."""
    new = request.offered.items() - plan.catalog.digests.items()
    new -= {(remark.tool, remark.digest) for remark in plan.remarks}
    if not new or request.new_loads:
        return False
    tokens = sum(request.tools.functions[name].tokens for name, _ in new)
    return tokens > request.conversation.history_tokens + _NEGLIGIBLE_TOKENS


def _must_let_go(request: ClientRequest, plan: Plan, was_refused: bool) -> bool:
    """Of tools that we hold, but that the client no longer declares."""
    tools = request.tools
    if was_refused:  # they may be what the provider refused
        has_repeats = request.wire.tools_in(plan.catalog.text).has_repeats
        if has_repeats or plan.shows_more_than(tools.digests):
            return True
    # The model could be forced to call one.
    holds_others = not plan.catalog.digests.keys() <= tools.functions.keys()
    return holds_others and request.conversation.head.requires_call


def _instead_of_clients_own(
    request: ClientRequest, plan: Plan, may_wrap: bool
) -> Catalog | None:
    tools = request.tools
    if is_what_was_sent(request, plan.catalog) and tools.digests == plan.usable:
        return None
    if not request.settings.hold_tools and not loads_tools(request):
        return _as_sent(request)
    grew = not tools.functions.keys() <= plan.catalog.digests.keys()
    if grew and not may_wrap:
        return _as_sent(request)
    try:
        if grew and not request.wire.declares_in_history:
            joined = _for_loading(request)
            check_expressible(request, joined, tools.digests)
            return joined
        check_expressible(request, plan.catalog, tools.digests)
    except Unsupported:
        return _as_sent(request)
    return None


def _as_sent(request: ClientRequest) -> Catalog:
    text = request.wire.catalog_as_sent(request.conversation)
    return Catalog(text=text, digests=request.tools.digests)


def _for_loading(request: ClientRequest) -> Catalog:
    functions = request.tools.functions
    late = _known_to_be_late(request)
    names = [name for name in functions if name not in late]
    if request.wire.declares_in_history:
        return _listing(request, names, has_wrapper=False)
    if names and all(functions[name].strict for name in names):
        raise Unsupported("every tool is strict, and the wrapper cannot be")
    return _listing(request, names, has_wrapper=True)


def _listing(request: ClientRequest, names: list[str], has_wrapper: bool) -> Catalog:
    tools = [request.tools.functions[name] for name in names]
    wrapper = wording.WRAPPER_FUNCTION if has_wrapper else None
    return Catalog(
        text=request.wire.catalog_of(request.conversation, tools, wrapper),
        digests={tool.name: tool.digest for tool in tools},
        is_ours=True,
        has_wrapper=has_wrapper,
    )


def _known_to_be_late(request: ClientRequest) -> set[str]:
    """Tools that the request itself shows were not there from the start."""
    if request.wire.marks_deferred:
        return {tool.name for tool in request.tools.in_order if tool.deferred}
    if not request.wire.declares_in_history:
        return set()
    callers = request.conversation.body.index.callers
    late = set()
    for search in request.searches:
        for name in search.names if search.loaded else ():
            if min(callers.get(name, ()), default=search.at) >= search.at:
                late.add(name)
    return late


# Whether one can serve.


def is_what_was_sent(request: ClientRequest, catalog: Catalog) -> bool:
    """As far as a provider can tell."""
    wire = request.wire
    whole = wire.with_hosted_tools(request.conversation, catalog.text)
    return wire.tools_in(whole).layout == request.tools.layout


def usable_tools(request: ClientRequest, plan: Plan) -> dict[str, str]:
    """Those that the request offers, and those that this conversation loaded before."""
    digests = request.tools.digests
    if not plan.catalog.is_ours:
        return digests
    offered = request.offered
    return {
        name: digests[name]
        for name in digests
        if name in offered or name in plan.usable
    }


def check_expressible(
    request: ClientRequest, catalog: Catalog, usable: dict[str, str]
) -> None:
    """Raises Unsupported where words in the history cannot replace a declaration."""
    listed = request.wire.tools_in(catalog.text).functions
    for name in usable:
        tool = request.tools.functions[name]
        frozen = listed.get(name)
        if frozen is None and request.wire.declares_in_history:
            continue
        if _loses_strictness(tool, frozen):
            raise Unsupported(
                f"the loaded or changed tool {name} is strict, "
                "which the wrapper cannot enforce"
            )
        if frozen is None and name in request.conversation.head.chosen_tools:
            raise Unsupported(f"tool_choice names the loaded tool {name}")
    limit = request.model.max_tools
    count = len(listed) + len(request.tools.hosted)
    if limit and count > limit >= len(request.tools.in_order):
        raise Unsupported(f"our tools would be over the provider's limit of {limit}")


def _loses_strictness(tool: Tool, frozen: Tool | None) -> bool:
    if frozen is None:
        return tool.strict
    return (tool.strict or frozen.strict) and tool.digest != frozen.digest
