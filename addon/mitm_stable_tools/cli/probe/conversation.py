"""One short conversation with a real provider. The searches are scripted; the calls are the model's."""

import http.client
import json
import time
import uuid
from contextlib import closing
from dataclasses import dataclass
from urllib.parse import SplitResult

import click
from pydantic import BaseModel

from ...core import engine
from ...core.jsontext import Object, dumps, parse_object
from ...core.ledger import Ledger
from ...core.limits import EVENT_BYTES
from ...core.printable import printable
from ...core.reply.either import Reply
from ...core.reply.report import CallReport
from ...core.settings import Settings
from ...core.usage import Usage
from .script import SEARCH, TASKS, Task, opening

MAX_OUTPUT_TOKENS = 2000
_TIMEOUT_SECONDS = 300
_ADVICE = {
    401: "the provider did not accept the key. Check the variable, and that the key is for this endpoint",
    402: "the account has no credit left",
    403: "the key may not use this model or endpoint",
    404: "no such endpoint or model. Give the base URL, with its /v1 if it has one",
    429: "the provider is limiting the rate, or the quota is spent. Wait and try again, or raise --pause",
}


class ProviderError(click.ClickException):
    exit_code = 2


class Attempt(BaseModel):
    tool: str
    fault: str  # empty if the call was right
    usage: Usage | None  # of the request just after the load


@dataclass
class Provider:
    url: SplitResult
    model: str
    key: str
    pause: float

    def converse(self, rewrite: bool) -> list[Attempt]:
        messages, tools, ledger, attempts = opening(uuid.uuid4().hex), [SEARCH], Ledger() if rewrite else None, []
        self._ask(messages, tools, ledger)
        messages.append(_assistant("OK"))
        for number, task in enumerate(TASKS):
            time.sleep(self.pause)  # a provider takes a moment to store a prefix
            messages.append({"role": "user", "content": task.prompt})
            messages += _exchange(
                f"call_search_{number}",
                "ToolSearch",
                {"query": f"select:{task.name}"},
                "" if rewrite else f"Loaded tool {task.name}.",
            )
            tools.append(task.tool)
            reply = self._ask(messages, tools, ledger)
            attempts.append(
                Attempt(tool=task.name, fault=self._hide_key(_fault(task, reply.calls())), usage=reply.usage())
            )
            # Both runs go on from the right call, so that one slip does not spoil the next.
            messages += [*_exchange(f"call_task_{number}", task.name, task.expected, "Done."), _assistant("Done.")]
        return attempts

    def _ask(self, messages: list[Object], tools: list[Object], ledger: Ledger | None) -> Reply:
        options = {"stream": True, "stream_options": {"include_usage": True}, "max_tokens": MAX_OUTPUT_TOKENS}
        body = dumps({"model": self.model, "messages": messages, "tools": tools, **options})
        outcome = ledger and engine.process(body, "chat", "probe", Settings(models=("*",)), ledger)
        response, answer = self._post((outcome and outcome.body) or body)
        if response.status != 200:
            advice = _ADVICE.get(response.status, "the provider refused the request")
            said = self._hide_key(answer.decode(errors="replace"))[:300]
            raise ProviderError(f"HTTP {response.status}: {advice}. It said: {printable(said)}")
        return Reply.read(answer, outcome.parameters if outcome else {})

    def _post(self, body: bytes) -> tuple[http.client.HTTPResponse, bytes]:
        """Follows no redirect: it would carry the key elsewhere."""
        kind = http.client.HTTPSConnection if self.url.scheme == "https" else http.client.HTTPConnection
        headers = {"content-type": "application/json", "authorization": f"Bearer {self.key}"}
        try:
            with closing(kind(self.url.netloc, timeout=_TIMEOUT_SECONDS)) as connection:
                connection.request("POST", f"{self.url.path}/chat/completions", body, headers)
                response = connection.getresponse()
                return response, response.read(EVENT_BYTES)
        except (OSError, http.client.HTTPException) as error:
            raise ProviderError(
                printable(self._hide_key(f"no complete reply from {self.url.hostname}: {error}"))
            ) from None

    def _hide_key(self, text: str) -> str:
        return text.replace(self.key, "[key]") if len(self.key) > 4 else text


def _assistant(text: str) -> Object:
    return {"role": "assistant", "content": text, "reasoning_content": "I will do as asked."}  # DeepSeek requires it


def _exchange(call_id: str, name: str, arguments: Object, result: str) -> list[Object]:
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": dumps(arguments).decode()}}
    return [{**_assistant(""), "tool_calls": [call]}, {"role": "tool", "tool_call_id": call_id, "content": result}]


def _fault(task: Task, calls: list[CallReport]) -> str:
    if len(calls) != 1:
        return f"made {len(calls)} calls" if calls else "made no call"
    call, arguments = calls[0], calls[0].arguments or "{}"
    if call.name == task.name and parse_object(arguments) is not None and json.loads(arguments) == task.expected:
        return ""
    return f"called {call.provider_name} with {call.provider_arguments[:200]}"
