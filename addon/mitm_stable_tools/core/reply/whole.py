"""Unwraps a reply that is one JSON document."""

from collections.abc import Iterator
from typing import Any

from ..jsontext import Object, dumps, parse_object
from ..limits import EVENT_BYTES, over
from ..plan import WRAPPER, Parameters
from ..usage import Usage, usage_in
from .assembler import arguments_text
from .repair import Reading, unwrap
from .report import CallReport


def objects_in(value: Any) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def calls_in(document: Object, holder: str) -> Iterator[tuple[Object, Object]]:
    """Each choice with each of its calls. `holder` is `message` in a whole reply and `delta` in a streamed one."""
    for choice in objects_in(document.get("choices")):
        if isinstance(choice.get(holder), dict):
            for call in objects_in(choice[holder].get("tool_calls")):
                yield choice, call


class WholeReply:
    def __init__(self, parameters: Parameters | None) -> None:
        self._parameters, self.problem = parameters, ""
        self._body = bytearray()
        self._calls: list[CallReport] = []
        self._usage: Usage | None = None

    def feed(self, data: bytes) -> bytes:
        if self.problem:
            return data
        self._body += data
        if len(self._body) > EVENT_BYTES:
            self.problem = str(over("the reply", EVENT_BYTES))
            return self._take()
        return b""

    def end(self) -> bytes:
        body = self._take()
        text = body.decode("utf-8-sig", errors="surrogateescape")
        self._usage = usage_in(text)
        if self._parameters is None or (document := parse_object(text)) is None:
            return body
        for _, call in calls_in(document, "message"):
            if isinstance(function := call.get("function"), dict):
                came = Reading(str(function.get("name")), arguments_text(function.get("arguments")))
                reading = unwrap(came.arguments, self._parameters) if came.name == WRAPPER else None
                if reading:
                    function.update(reading._asdict())
                self._calls.append(
                    CallReport(
                        id=str(call.get("id")),
                        provider_name=came.name,
                        provider_arguments=came.arguments,
                        unwrapped=reading is not None,
                        **(reading or came)._asdict(),
                    )
                )
        return dumps(document) if any(call.unwrapped for call in self._calls) else body

    def calls(self) -> list[CallReport]:
        return self._calls

    def usage(self) -> Usage | None:
        return self._usage

    def _take(self) -> bytes:
        body, self._body = bytes(self._body), bytearray()
        return body
