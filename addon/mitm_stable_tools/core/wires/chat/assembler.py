"""Works out which call each delta belongs to.

Providers misuse `index`, `id` and `name`, so all three are only hints. The tests list
each dialect that is known. Invariant: every fragment goes to exactly one call.
"""

from collections.abc import Iterator

from ...jsontext import Object, object_at, objects_in
from ...reply.call import ArrivingCall, arguments_text
from ...reply.repair import Schemas
from ...request.tools import WRAPPER, called_name

_KNOWN_FIELDS = ("index", "id", "type", "function")


def calls_in(document: Object, holder: str) -> Iterator[tuple[Object, Object]]:
    """Each choice with each of its calls. `holder` is `message` or `delta`."""
    for choice in objects_in(document.get("choices")):
        for call in objects_in(object_at(choice, holder).get("tool_calls")):
            yield choice, call


class Delta:
    def __init__(self, raw: Object) -> None:
        function = object_at(raw, "function")
        index = raw.get("index")
        self.position = index if isinstance(index, int) else None
        self.id = str(raw.get("id") or "")
        self.name = called_name(str(function.get("name") or ""))
        self.fragment = arguments_text(function.get("arguments"))


class ChatCall(ArrivingCall):
    def __init__(self, schemas: Schemas, provider_index: int | None) -> None:
        super().__init__(schemas)
        self.provider_index = provider_index
        self.index: int | None = None  # the client's, once it has heard of the call
        self.ids = 0  # some providers make up a new one for each fragment
        self.extra: Object = {}  # fields that we don't know, not yet sent

    @property
    def undecided(self) -> bool:
        """The name may yet turn out to be the wrapper's."""
        if self.name and self.fragments:
            return False
        return self.name != WRAPPER and WRAPPER.startswith(self.name.lstrip())


class Assembler:
    def __init__(self, schemas: Schemas) -> None:
        self.calls: list[ChatCall] = []
        self.characters = 0
        self._schemas = schemas
        self._by_id: dict[str, ChatCall] = {}
        self._by_index: dict[int | None, ChatCall] = {}
        self._index_drifts = False  # it has been seen to change within a call

    def add(self, raw: Object) -> ChatCall | None:
        delta = Delta(raw)
        if not (delta.id or delta.name or delta.fragment or self.calls):
            return None
        call = self._owner(delta) or self._start(delta)
        if delta.position not in (None, call.provider_index):
            self._index_drifts = True
        if delta.id and (not call.ids or delta.id not in self._by_id):
            call.id = call.id or delta.id
            call.ids += 1
            self._by_id[delta.id] = call
        if delta.name.startswith(call.name):  # repeated, or grown
            call.name = delta.name
        else:
            call.name = called_name(call.name + delta.name)
        for key, value in raw.items():
            if key not in _KNOWN_FIELDS and value is not None:
                call.extra[key] = value
        call.add(delta.fragment)
        self.characters += len(delta.fragment)
        return call

    def _start(self, delta: Delta) -> ChatCall:
        call = ChatCall(self._schemas, delta.position)
        self.calls.append(call)
        if delta.position is not None:
            self._by_index[delta.position] = call
        return call

    def _has_new_index(self, delta: Delta) -> bool:
        return delta.position is not None and delta.position not in self._by_index

    def _owner(self, delta: Delta) -> ChatCall | None:
        """The call that this delta continues, or None if it starts one."""
        if not self.calls:
            return None
        if delta.id in self._by_id:
            return self._owner_by_id(delta)
        likeliest = self._by_index.get(delta.position, self.calls[-1])
        if not delta.name:
            return self._owner_of_nameless(delta, likeliest)
        return likeliest if self._continues_named(delta, likeliest) else None

    def _owner_by_id(self, delta: Delta) -> ChatCall | None:
        call = self._by_index.get(delta.position)
        if call is None or call.id != delta.id:  # else two calls may share the id
            call = self._by_id[delta.id]
        if not delta.name:
            return call
        is_header = self._has_new_index(delta) and delta.fragment[:1] in ("", "{")
        if is_header and call.name and not self._index_drifts:
            return None  # another call under the same id, while this one is open
        return None if self._is_another(delta, call) else call

    def _owner_of_nameless(self, delta: Delta, call: ChatCall) -> ChatCall | None:
        if delta.id and call.ids:
            # A fresh id on a fragment, or the id of a call whose name is to come.
            is_header = self._has_new_index(delta) and not delta.fragment
            return None if call.closed or is_header else call
        if not call.closed:
            return call
        opens_object = delta.fragment.startswith("{") and self._has_new_index(delta)
        if opens_object and call.is_whole:
            return None  # it has overtaken its call's header
        last = self.calls[-1]
        if self._index_drifts or not last.fragments:
            return last  # its index cannot be right
        return call

    def _continues_named(self, delta: Delta, call: ChatCall) -> bool:
        new_index = self._has_new_index(delta)
        new_id = bool(delta.id and call.ids)
        if not call.name:
            return not (new_index and new_id)
        if self._is_another(delta, call):
            return False
        if not new_index and not new_id:
            return True
        if delta.name != call.name:
            return not new_index and self._starts_a_name(call.name + delta.name)
        # The same name again: a second call of that tool, or a repeated name.
        if not delta.fragment.strip() and call.ids > 1 and not new_index:
            return True
        looks_like_a_start = not call.fragments or delta.fragment.startswith("{")
        if new_index and new_id and looks_like_a_start:
            return False
        return bool(delta.fragment) and not call.closed

    def _is_another(self, delta: Delta, call: ChatCall) -> bool:
        """Whether a delta with a name cannot belong to `call`."""
        if call.name and call.fragments and delta.name != call.name:
            return True
        if not call.closed:
            return False
        if self._has_new_index(delta) and not delta.fragment.isspace():
            return True
        if call.is_placeholder and not (delta.id and delta.id != call.id):
            return False
        repeats = call.maybe_cumulative or call.fragments[-1:] == [delta.fragment]
        return bool(delta.fragment.strip()) and not repeats

    def _starts_a_name(self, joined: str) -> bool:
        return any(
            name.startswith(joined.strip()) for name in (WRAPPER, *self._schemas)
        )
