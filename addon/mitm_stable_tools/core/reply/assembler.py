"""Works out which call each delta belongs to. Providers misuse `index`, `id` and `name`: all are only hints."""

from ..jsontext import Object, dumps
from ..plan import WRAPPER, Parameters
from .call import Call


def arguments_text(arguments: object) -> str:
    return arguments if isinstance(arguments, str) else "" if arguments is None else dumps(arguments).decode()


class Assembler:
    def __init__(self, parameters: Parameters) -> None:
        self.calls: list[Call] = []
        self.characters = 0
        self._parameters = parameters
        self._by_id: dict[str, Call] = {}
        self._by_index: dict[int, Call] = {}
        self._index_drifts = False

    def add(self, delta: Object) -> Call | None:
        function = delta["function"] if isinstance(delta.get("function"), dict) else {}
        index = delta["index"] if isinstance(delta.get("index"), int) else None
        call_id, name = str(delta.get("id") or ""), str(function.get("name") or "")
        fragment = arguments_text(function.get("arguments"))
        if not (call_id or name or fragment or self.calls):
            return None
        call = self._owner(index, call_id, name, fragment)
        if call is None:
            call = Call()
            call.provider_index = index
            self.calls.append(call)
            if index is not None:
                self._by_index[index] = call
        self._index_drifts = self._index_drifts or index not in (None, call.provider_index)
        if call_id and (not call.ids or call_id not in self._by_id):
            call.ids.append(call_id)
            self._by_id[call_id] = call
        if name and name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        call.extra |= {k: v for k, v in delta.items() if k not in ("index", "id", "type", "function") and v is not None}
        call.add(fragment)
        self.characters += len(fragment)
        return call

    def _owner(self, index: int | None, call_id: str, name: str, fragment: str) -> Call | None:
        """The call that this delta continues, or None if it starts one."""
        if not self.calls:
            return None
        last, indexed = self.calls[-1], self._by_index.get(index) if index is not None else None
        new_index = index is not None and indexed is None
        if call_id in self._by_id:
            call = indexed if indexed and indexed.ids[:1] == [call_id] else self._by_id[call_id]
            return None if name and self._is_another(call, name, fragment, new_index) else call
        call = indexed or last
        if not name:
            if call_id and call.ids:  # a fresh id on a fragment, or the id of a call whose name is still to come
                return None if call.closed or (new_index and not fragment) else call
            return last if call.closed and (self._index_drifts or not last.fragments) else call
        new_id = bool(call_id and call.ids)
        if not call.name:
            return None if new_index and new_id else call
        if self._is_another(call, name, fragment, new_index):
            return None
        if not new_index and not new_id:
            return call
        if name != call.name:
            return call if not new_index and self._is_split_name(call.name + name) else None
        # The same name again: a second call to that tool, or a provider that repeats the name.
        if not fragment.strip() and len(call.ids) > 1 and not new_index:
            return call
        if new_index and new_id and (not call.fragments or fragment.startswith("{")):
            return None
        return call if fragment and not call.closed else None

    def _is_another(self, call: Call, name: str, fragment: str, new_index: bool) -> bool:
        if call.name and call.fragments and name != call.name:
            return True
        repeats = call.maybe_cumulative or call.fragments[-1:] == [fragment]
        return call.closed and ((new_index and not fragment.isspace()) or (bool(fragment.strip()) and not repeats))

    def _is_split_name(self, joined: str) -> bool:
        return any(name.startswith(joined) for name in (WRAPPER, *self._parameters))
