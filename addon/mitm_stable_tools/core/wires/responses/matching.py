"""Works out which call an event, or an item of the final response, belongs to.

Some servers give all calls one `call_id`, item id or `output_index`, and some change
the ids from event to event. So each of the three is only a hint.
"""

from collections import defaultdict, deque
from collections.abc import Callable

from ...jsontext import Object
from ...reply.call import arguments_text
from ...reply.ordered import OrderedCall
from ...request.tools import called_name


class CallFinder:
    def __init__(self) -> None:
        self._latest: dict[tuple[str, str], OrderedCall] = {}  # by item id and index
        self._done: set[OrderedCall] = set()  # those whose item has ended

    def add(self, call: OrderedCall, done: bool = False) -> None:
        for key in _keys(call.start["item"].get("id"), call.start.get("output_index")):
            self._latest[key] = call
        if done:
            self._done.add(call)

    def find(self, event: Object, item_id: object) -> OrderedCall | None:
        """None if the event is the first of a call."""
        both, id_alone, index_alone = _keys(item_id, event.get("output_index"))
        if call := self._latest.get(both):
            return call
        # Where only one hint agrees, a call that has ended is an earlier one.
        for key in (id_alone, index_alone):
            call = self._latest.get(key)
            if call and call not in self._done and (item_id or key is index_alone):
                return call
        return None

    def find_item(self, event: Object) -> OrderedCall | None:
        """For the start or the end of an item."""
        item = event["item"]
        call = self.find(event, item.get("id"))
        if call is None:
            return None
        if event.get("type") == "response.output_item.added":
            return call if _awaits_start(call, event) else None
        if not _may_be(item, call):
            return None
        if call in self._done and not call.agrees_with(_text_of(item)):
            return None
        return call


def pair_up(items: list[Object], calls: list[OrderedCall]) -> list[OrderedCall | None]:
    """For each item of a response's output, the call that was streamed, if any."""
    paired: list[OrderedCall | None] = [None] * len(items)
    left = dict.fromkeys(calls)
    for of_item, of_call in _HINTS:
        waiting: dict[str, deque[OrderedCall]] = defaultdict(deque)
        for call in left:
            waiting[str(of_call(call))].append(call)
        for at, item in enumerate(items):
            hint = of_item(item)
            candidates = waiting[str(hint)]
            if hint and candidates and not paired[at] and _may_be(item, candidates[0]):
                paired[at] = call = candidates.popleft()
                del left[call]

    # With new ids and another text, only the order is left to go by.
    in_order = deque(left)
    for at, item in enumerate(items):
        if in_order and not paired[at] and _continues(item, in_order[0]):
            paired[at] = in_order.popleft()
    return paired


def _keys(item_id: object, index: object) -> list[tuple[str, str]]:
    return [(str(item_id), str(index)), (str(item_id), ""), ("", str(index))]


def _awaits_start(call: OrderedCall, event: Object) -> bool:
    """Its other events came first, or its start now comes again with the name."""
    if call.start.get("output_index") != event.get("output_index"):
        return False
    is_same_item = call.start["item"].get("id") == event["item"].get("id")
    if "type" in call.start:
        return is_same_item and not call.name and not call.stopped
    return is_same_item or not call.name


def _text_of(item: Object) -> str:
    return arguments_text(item.get("arguments"))


def _may_be(item: Object, call: OrderedCall) -> bool:
    name = called_name(str(item.get("name") or ""))
    return not (call.name and name) or name == call.name


def _continues(item: Object, call: OrderedCall) -> bool:
    text = _text_of(item)
    return _may_be(item, call) and (
        text.startswith(call.text) or call.agrees_with(text)
    )


_HINTS: list[tuple[Callable[[Object], object], Callable[[OrderedCall], object]]] = [
    (_text_of, lambda call: call.text),
    (lambda item: item.get("id"), lambda call: call.start["item"].get("id")),
    (lambda item: item.get("call_id"), lambda call: call.id),
]
