from collections.abc import Iterator

from ...jsontext import EXACT, Object, object_at, objects_in, spell
from ...reply import sse
from ...reply.format import (
    ReplyEnding,
    ReplyFormat,
    StreamUnwrapper,
    Unwrapping,
    WholeCall,
)
from ...reply.repair import Reading
from ...reply.report import Usage, counter
from .stream import COMPLETE, MessagesUnwrapper


class MessagesReplies(ReplyFormat):
    keep_alive = sse.encode({"type": "ping"}, "ping")

    def unwrapper(self, unwrapping: Unwrapping) -> StreamUnwrapper:
        return MessagesUnwrapper(self, unwrapping)

    def calls_in(self, document: Object) -> Iterator[WholeCall]:
        blocks = objects_in(document.get("content"))
        reason = document.get("stop_reason")
        for block in blocks:
            if block.get("type") == "tool_use":
                # `input` is an object even where the model never got to its end.
                may_be_cut = (
                    bool(reason) and reason not in COMPLETE and block is blocks[-1]
                )
                yield WholeCall(
                    block,
                    str(block.get("id")),
                    str(block.get("name")),
                    spell(block.get("input")),
                    complete=reason in COMPLETE,
                    trusted=not may_be_cut,
                )

    def deliver(self, holder: Object, reading: Reading) -> None:
        holder["name"] = reading.name
        holder["input"] = EXACT.decode(reading.arguments)

    def usage(self, counted: list[Object]) -> Usage | None:
        usage: Object = {}
        for event in counted:
            latest = object_at(object_at(event, "message") or event, "usage")
            # A translator starts with zeros. A last event may give only the output.
            if latest.get("input_tokens") or latest.get("cache_read_input_tokens"):
                usage |= {
                    key: value for key, value in latest.items() if value is not None
                }
            else:
                usage = latest | usage | {"output_tokens": latest.get("output_tokens")}
        uncached = counter(usage, "input_tokens")
        if uncached is None:
            return None
        cached = counter(usage, "cache_read_input_tokens", "cached_tokens")
        output = counter(usage, "output_tokens")
        if prompt := counter(usage, "prompt_tokens"):  # Chat's total leaves no doubt
            return Usage(prompt=prompt, cached=cached, output=output)
        written = counter(usage, "cache_creation_input_tokens") or 0
        prompt = uncached + (cached or 0) + written
        return Usage(prompt=prompt, cached=cached, output=output, written=written)

    def ending(self, events: list[Object]) -> ReplyEnding | None:
        for event in reversed(events):
            if reason := (object_at(event, "delta") or event).get("stop_reason"):
                return ReplyEnding(str(reason), complete=reason in COMPLETE)
        # Some servers give no stop reason at all.
        for event in events:
            if event.get("type") == "message_stop" or event.get("content"):
                return ReplyEnding("", complete=True)
        return None

    def text_in(self, event: Object) -> str:
        return "".join(str(block.get("text") or "") for block in _blocks(event))

    def has_call(self, event: Object) -> bool:
        return any(
            str(each.get("type")).endswith("tool_use") for each in _blocks(event)
        )

    def error(self, message: str) -> Object:
        return {"type": "error", "error": {"type": "api_error", "message": message}}

    def error_event(self, message: str) -> bytes:
        return sse.encode(self.error(message), "error")


def _blocks(event: Object) -> list[Object]:
    """The blocks of a whole reply, or the part of one that an event holds."""
    part = object_at(event, "delta") or object_at(event, "content_block")
    return [part] if part else objects_in(event.get("content"))
