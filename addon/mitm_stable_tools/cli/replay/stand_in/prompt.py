"""What a model would read of a request, in one form for every wire."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import cached_property

from ....core.jsontext import Object, loads, object_at, objects_in, parse_object, spell
from ....core.request.conversation import Item
from ....core.request.entry import Role
from ....core.session import read_alone
from ....core.wires.content import texts_of
from ....core.wires.responses.read import qualified
from .turn import string

SYSTEM_PROMPT = "the system prompt"


class Kind(StrEnum):
    SETTINGS = auto()
    TOOLS = auto()
    SYSTEM = auto()
    TEXT = auto()
    REASONING = auto()
    CALL = auto()
    RESULT = auto()
    ATTACHMENTS = auto()


@dataclass(eq=False)
class Passage:
    kind: Kind
    place: str  # such as "message 4"
    parts: tuple[str, ...]
    speaker: str = ""  # of a call, the tool's name
    call_id: str = ""
    result: "Passage | None" = None  # of a call

    @cached_property
    def text(self) -> str:
        return "\n".join(self.parts)


@dataclass(eq=False)
class Declared:
    """A tool."""

    name: str
    namespace: str
    description: str
    schema: object
    is_hosted: bool  # the provider runs it
    is_deferred: bool

    @property
    def full_name(self) -> str:
        return qualified(self.namespace, self.name)

    @property
    def text(self) -> str:
        return spell([self.full_name, self.description, self.schema])


class Prompt:
    def __init__(self, body: bytes, path: str) -> None:
        """Raises Unsupported."""
        self.wire, request = read_alone(body, path)
        head = request.head
        self.body = body
        self.model = head.model
        self.streams = request.body.get("stream") is True
        self.tools_off = head.tools_off
        self.loaded = {name for item in request.items for name in item.references}
        self.tools = [
            declared
            for tool in head.tools.in_order
            for declared in _declared(
                tool.definition, bool(tool.source.get("defer_loading"))
            )
        ]
        # Providers keep a cache for each value of these.
        settings = {"model": head.model, **head.reasoning}
        settings |= {"user_id": head.user_id, "prompt_cache_key": head.cache_key}
        lines = [f"{name}: {spell(value)}" for name, value in sorted(settings.items())]
        self.passages = [
            Passage(Kind.SETTINGS, "the settings", tuple(lines)),
            Passage(Kind.TOOLS, "the tools", tuple(tool.text for tool in self.tools)),
            Passage(Kind.SYSTEM, SYSTEM_PROMPT, head.system),
        ]
        if text := string(request.body.get(self.wire.history)):
            self.passages.append(Passage(Kind.TEXT, "the input", (text,), "user"))
        self._calls: dict[str, Passage] = {}
        for number, item in enumerate(request.items[head.length :], head.length + 1):
            self._add(item, f"{self.wire.noun} {number}")

    def of(self, *kinds: Kind) -> list[Passage]:
        return [passage for passage in self.passages if passage.kind in kinds]

    def _add(self, item: Item, place: str) -> None:
        entry = item.entry

        def add(kind: Kind, *parts: str, speaker: str = item.speaker) -> Passage:
            self.passages.append(Passage(kind, place, parts, speaker))
            return self.passages[-1]

        if entry.reasoning:
            add(Kind.REASONING, entry.reasoning)
        for result in entry.results:
            # One that answers no call is only so much text.
            call = self._calls.pop(result.call_id, None)
            passage = add(Kind.RESULT if call else Kind.TEXT, *texts_of(result.content))
            if call:
                call.result = passage
        if any(entry.texts):
            is_system = entry.role in (Role.SYSTEM, Role.DEVELOPER)
            last = self.passages[-1]
            if is_system and last.place == SYSTEM_PROMPT:
                last.parts += entry.texts
            else:
                add(Kind.SYSTEM if is_system else Kind.TEXT, *entry.texts)
        for call_id, name, arguments in entry.calls:
            self._calls[call_id] = add(Kind.CALL, _respelled(arguments), speaker=name)
            self._calls[call_id].call_id = call_id
        if entry.attachments:
            add(Kind.ATTACHMENTS, entry.attachments)
        if entry.declares:
            for tool in objects_in(loads(item.raw).get("tools")):
                self.tools += _declared(tool, is_deferred=False)


def _declared(
    tool: Object, is_deferred: bool, namespace: str = ""
) -> Iterator[Declared]:
    if members := objects_in(tool.get("tools")):
        for member in members:
            yield from _declared(member, is_deferred, string(tool.get("name")))
        return
    function = object_at(tool, "function") or object_at(tool, "custom") or tool
    yield Declared(
        string(function.get("name")) or string(tool.get("type")),
        namespace,
        string(function.get("description")),
        function.get("parameters") or function.get("input_schema") or {},
        is_hosted=tool.get("type") not in (None, "function", "custom"),
        is_deferred=is_deferred,
    )


def _respelled(arguments: str | Object | None) -> str:
    """Providers parse arguments, so their spacing never reaches the model."""
    if not isinstance(arguments, str):
        return spell(arguments or {})
    parsed = parse_object(arguments or "{}")
    return arguments if parsed is None else spell(parsed)
