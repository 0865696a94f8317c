"""Which wire the user's URL speaks, and a step as a request on that wire."""

import json
from typing import NamedTuple

from ...core.jsontext import Object, dumps
from ...core.providers import ANTHROPIC, answering_model, matches, provider_at
from ..provider import ANTHROPIC_VERSION, LiveServer
from ..urls import base_url, origin
from .script import Step


class Endpoint(NamedTuple):
    server: LiveServer
    wire: str  # chat or messages
    path: str
    model: str

    @property
    def host(self) -> str:
        return self.server.url.hostname or ""

    @property
    def headers(self) -> dict[str, str]:
        if self.wire == "chat":
            return {}
        return {"anthropic-version": ANTHROPIC_VERSION, "x-api-key": self.server.key}

    def request(self, step: Step, max_tokens: int) -> bytes:
        request = {"model": self.model, "stream": True, "max_tokens": max_tokens}
        if self.wire == "chat":
            request["stream_options"] = {"include_usage": True}
            return dumps(request | {"messages": step.messages, "tools": step.tools})
        # Claude refuses thinking that it did not sign.
        thinks = not matches(answering_model(self.model, self.host), "claude*")
        system, *history = step.messages
        request["system"] = system["content"]
        request["messages"] = [_anthropic_message(each, thinks) for each in history]
        request["tools"] = [_anthropic_tool(each["function"]) for each in step.tools]
        return dumps(request)


def endpoint_at(typed_url: str, key: str, model: str) -> Endpoint:
    server = LiveServer(base_url(typed_url), key)
    base = server.url.path
    if not _speaks_messages(typed_url, server):
        return Endpoint(server, "chat", f"{base}/chat/completions", model)
    base = base.removesuffix("/messages").removesuffix("/v1")
    return Endpoint(server, "messages", f"{base}/v1/messages", model)


def _speaks_messages(typed_url: str, server: LiveServer) -> bool:
    last = typed_url.strip().rstrip("/").rpartition("/")[2]
    if last in ("messages", "completions"):
        return last == "messages"
    url = server.url
    provider = provider_at(url.hostname or "")
    return (
        provider is ANTHROPIC
        or "anthropic" in url.path.split("/")
        or origin(url) + url.path == provider.example_url
    )


def _anthropic_tool(function: Object) -> Object:
    """It is not marked as deferred, since some servers refuse that or misread it."""
    return {
        "name": function["name"],
        "description": function["description"],
        "input_schema": function["parameters"],
    }


def _anthropic_message(message: Object, thinks: bool) -> Object:
    if message["role"] == "tool":
        result = {
            "type": "tool_result",
            "tool_use_id": message["tool_call_id"],
            "content": message["content"],
        }
        return {"role": "user", "content": [result]}
    blocks: list[Object] = []
    if thinks and (thought := message.get("reasoning_content")):
        blocks.append({"type": "thinking", "thinking": thought, "signature": ""})
    if message["content"]:
        blocks.append({"type": "text", "text": message["content"]})
    for call in message.get("tool_calls", []):
        function = call["function"]
        use = {"type": "tool_use", "id": call["id"], "name": function["name"]}
        blocks.append(use | {"input": json.loads(function["arguments"])})
    return {"role": message["role"], "content": blocks}
