from collections.abc import Iterator

from ...jsontext import Object, object_at, objects_in
from ...reply import sse
from ...reply.call import arguments_text
from ...reply.format import (
    ReplyEnding,
    ReplyFormat,
    StreamUnwrapper,
    Unwrapping,
    WholeCall,
)
from ...reply.repair import Reading
from ...reply.report import Usage, counter
from .assembler import calls_in
from .stream import COMPLETE, ChatUnwrapper


class ChatReplies(ReplyFormat):
    keep_alive = sse.KEEP_ALIVE

    def unwrapper(self, unwrapping: Unwrapping) -> StreamUnwrapper:
        return ChatUnwrapper(self, unwrapping)

    def calls_in(self, document: Object) -> Iterator[WholeCall]:
        for choice, call in calls_in(document, "message"):
            function = object_at(call, "function")
            arguments = function.get("arguments")
            reason = choice.get("finish_reason")
            yield WholeCall(
                function,
                str(call.get("id")),
                str(function.get("name")),
                arguments_text(arguments),
                complete=reason in COMPLETE,
                trusted=isinstance(arguments, str) or reason != "length",
            )

    def deliver(self, holder: Object, reading: Reading) -> None:
        holder["name"] = reading.name
        holder["arguments"] = reading.arguments

    def usage(self, counted: list[Object]) -> Usage | None:
        # Kimi puts the counters in the choice, and a gateway may add poorer ones.
        holders = [each for chunk in counted for each in (chunk, *_choices(chunk))]
        usage = next(filter(None, map(_usage, reversed(holders))), None)
        if usage and usage.cached is not None:
            return usage
        return next(filter(None, map(_timings, reversed(counted))), usage)

    def ending(self, events: list[Object]) -> ReplyEnding | None:
        choices = [choice for event in events for choice in _choices(event)]
        for choice in reversed(choices):
            if reason := choice.get("finish_reason"):
                return ReplyEnding(str(reason), complete=reason in COMPLETE)
        # Some servers give no finish reason at all.
        is_whole = any("message" in choice for choice in choices)
        if is_whole or (choices and sse.DONE in events):
            return ReplyEnding("", complete=True)
        return None

    def text_in(self, event: Object) -> str:
        text = ""
        for said in map(_said, _choices(event)):
            content = said.get("content") or said.get("refusal")
            if isinstance(content, str):
                text += content
            for part in objects_in(content):
                text += str(part.get("text") or "")
        return text

    def has_call(self, event: Object) -> bool:
        return any(
            said.get("tool_calls") or said.get("function_call")
            for said in map(_said, _choices(event))
        )

    def error_within(self, event: Object) -> object:
        errors = [choice.get("error") for choice in _choices(event)]
        return next(filter(None, errors), None)

    def error(self, message: str) -> Object:
        return {"error": {"message": message, "type": "proxy_error"}}

    def error_event(self, message: str) -> bytes:
        return sse.encode(self.error(message))


def _usage(holder: Object) -> Usage | None:
    usage = object_at(holder, "usage")
    prompt = counter(usage, "prompt_tokens", "input_tokens")
    if not prompt:
        return None
    cached = counter(
        usage,
        "prompt_cache_hit_tokens",
        "prompt_tokens_details.cached_tokens",
        "input_tokens_details.cached_tokens",
        "cached_tokens",
    )
    output = counter(usage, "completion_tokens", "output_tokens")
    return Usage(prompt=prompt, cached=cached, output=output)


def _timings(chunk: Object) -> Usage | None:
    """llama.cpp's own counters. Its `prompt_n` leaves out the cached tokens."""
    cached = counter(chunk, "timings.cache_n")
    uncached = counter(chunk, "timings.prompt_n")
    if cached is None or uncached is None:
        return None
    output = counter(chunk, "timings.predicted_n")
    return Usage(prompt=cached + uncached, cached=cached, output=output)


def _choices(event: Object) -> list[Object]:
    return objects_in(event.get("choices"))


def _said(choice: Object) -> Object:
    return object_at(choice, "delta") or object_at(choice, "message")
