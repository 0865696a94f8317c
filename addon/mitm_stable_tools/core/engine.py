"""Decides what a request is and what to forward. The proxy, `replay` and `probe` all go through here."""

from dataclasses import dataclass, field
from itertools import chain

from . import chat, lite
from .history import SYSTEM_PROMPT, prefix_hashes, turns_of
from .jsontext import Object, dumps, loads
from .ledger import Ledger
from .limits import NESTING, REQUEST_BYTES, Unsupported, over
from .plan import Parameters, definition_digest
from .searches import find_searches
from .settings import Settings
from .shapes import HISTORY, Wire, check


@dataclass
class Outcome:
    """What became of a selected model's request with tools."""

    wire: Wire
    request: Object  # as forwarded
    body: bytes | None = None  # None: forward the client's own bytes
    announced: list[str] = field(default_factory=list)
    parameters: Parameters = field(default_factory=dict)
    refusal: str = ""
    always_would_help: bool = False

    @property
    def wrapped(self) -> bool:
        return self.wire == "chat" and self.body is not None


def wire_of(method: str, path: str) -> Wire | None:
    path = path.partition("?")[0].rstrip("/")
    if method != "POST":
        return None
    return "chat" if path.endswith("/chat/completions") else "lite" if path.endswith("/responses") else None


def _read(body: bytes, wire: Wire, settings: Settings) -> Object | None:
    """The parsed request if it is our concern. Raises Unsupported if it cannot be read."""
    if len(body) > REQUEST_BYTES:
        raise over("the request", REQUEST_BYTES)
    request = loads(body)
    if not isinstance(request, dict) or not isinstance(request.get("model"), str):
        raise Unsupported("the body is not an object with a model")
    has_tools = request.get("tools") if wire == "chat" else lite.is_lite(request)
    if not (has_tools and settings.selects(request["model"])):
        return None
    check(request, wire)
    return request


def process(body: bytes, wire: Wire, scope: str, settings: Settings, ledger: Ledger) -> Outcome | None:
    try:
        request = _read(body, wire, settings)
        if request is None:
            return None
        try:
            return _rewrite(request, wire, scope, settings, ledger)
        except Unsupported as refusal:
            return Outcome(wire, request, refusal=str(refusal))
    except RecursionError:
        raise Unsupported(f"the JSON is nested deeper than {NESTING} levels") from None


def _rewrite(request: Object, wire: Wire, scope: str, settings: Settings, ledger: Ledger) -> Outcome:
    dialect = chat if wire == "chat" else lite
    tools = dialect.definitions(request)
    if not (chat.wanted(tools, settings) if wire == "chat" else lite.wanted(request)):
        helps = wire == "chat" and chat.wanted(tools, settings.model_copy(update={"always": True}))
        return Outcome(wire, request, always_would_help=helps)
    history = request[HISTORY[wire]]
    turns = turns_of(history, wire)
    if turns in ([], [SYSTEM_PROMPT]):
        raise Unsupported("there is no conversation yet")
    declared = {name: definition_digest(definition) for name, definition in tools.items()}
    searches = find_searches(history, wire, settings.searches)
    prefixes = prefix_hashes(f"{wire} {scope}", turns)
    whole = next(prefixes)
    last_load = max((search.at for search in searches if search.result.loaded), default=-1)
    recalled = ledger.recall(chain([whole], prefixes), turns, declared, last_load)
    rewrite = dialect.rewrite(request, tools, declared, searches, recalled, settings)
    unchanged = wire == "lite" and rewrite.request["input"] == history
    body = None if unchanged else dumps(rewrite.request)
    ledger.remember(whole[1], rewrite.plan)
    leading_item_grew = recalled[0] is not None and recalled[0].told.listed != rewrite.plan.told.listed
    helps = leading_item_grew and not settings.always
    return Outcome(wire, rewrite.request, body, rewrite.announced, chat.parameters_of(tools), always_would_help=helps)
