"""`replay --to`: sends recorded requests through today's code to a live server."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

import click
from mitmproxy import http
from mitmproxy.flow import Error

from ...core.jsontext import Object, dumps, loads
from ...core.providers import provider_at
from ...core.wires import wires_at
from ...proxy.loopback import is_loopback
from ...proxy.recording.masking import masked
from ..console import counted
from ..flow_files import read_all_flows
from ..flows import LeftOut, Recorded, exchanges_in
from ..provider import ANTHROPIC_VERSION, Answer, LiveServer
from ..rerun import Rerun, Rerunner
from .check import CheckedFile
from .fixtures import http_flows
from .reply_cap import capped
from .tokens import count
from .translator.bench import Bench

_PASSED_HEADERS = ("anthropic-version", "anthropic-beta")
_FAILURES_IN_A_ROW = 3  # after which more requests would only cost time or money
_SHORTEST_KEY = 8
_EVERY_MODEL: Object = {"models": ("*",)}


@dataclass
class Script:
    """The requests of one file that are to be sent."""

    path: Path
    checked: CheckedFile
    requests: list[Recorded] = field(default_factory=list)
    tokens: int = 0
    skipped: int = 0


@dataclass
class Sender:
    provider: LiveServer
    model: str | None  # to ask for in place of the recorded ones
    max_tokens: int | None
    pause: float
    overrides: Object
    rewrites: bool = True  # False: the client's own requests are sent
    bench: Bench | None = None  # with a stand-in provider behind the server
    require_scrubbed: bool = False
    problems: list[str] = field(default_factory=list)
    bypassed: str = ""  # why we stopped, if the server did not call the stand-in
    _sent: int = 0
    _failures: int = 0

    def script_of(self, path: Path) -> Script:
        script = Script(path, CheckedFile(file=str(path)))
        left_out = LeftOut()
        flows = read_all_flows(path, self.problems)
        of_http = http_flows(script.checked, flows, self.require_scrubbed)
        exchanges = exchanges_in(of_http, left_out)
        selection = {} if self.rewrites else _EVERY_MODEL
        for rerun in Rerunner(selection | self.overrides).run(exchanges):
            if rerun.exchange is None:
                script.skipped += 1
                continue
            script.requests.append(rerun.recorded)
            if self.bench is None:  # else they cost nothing
                rewrite = rerun.exchange.rewrite
                request = rewrite.forwarded if self.rewrites else rewrite.sent
                script.tokens += len(count(request, rewrite, None).tokens)
        script.skipped += left_out.other_traffic
        self.problems += [f"{path}: {reason}" for reason in left_out.unreadable]
        if not script.requests:
            self.problems.append(
                f"{path}: no request for a selected model. "
                "To select others: --set stable_tools_models=GLOB"
            )
        return script

    def announce(self, scripts: list[Script]) -> None:
        requests = sum(len(script.requests) for script in scripts)
        tokens = sum(script.tokens for script in scripts)
        url = self.provider.url
        if (
            self.bench
            and is_loopback(url.hostname or "")
            and url.port == self.bench.port
        ):
            click.echo(
                "--to is the stand-in itself: no translator is tested.", err=True
            )
        if tokens:
            click.echo(
                f"This sends {counted(requests, 'request')} to "
                f"{self.provider.url.hostname}: roughly {tokens:,} prompt tokens. "
                f"Each reply is capped by --max-tokens, at {self.max_tokens:,}.",
                err=True,
            )

    def send(self, script: Script) -> Iterator[Rerun]:
        # The script holds only selected requests, whatever this server calls them.
        rerunner = Rerunner(self.overrides | _EVERY_MODEL)
        for recorded in script.requests:
            if self.bypassed:
                return
            if self._failures >= _FAILURES_IN_A_ROW:
                self.problems.append(
                    f"{script.path}: stopped before flow {recorded.number}, "
                    f"since {self._failures} requests in a row had failed"
                )
                return
            if self._sent:
                time.sleep(self.pause)  # a provider takes a moment to store a prefix
            self._sent += 1
            yield self._send(rerunner, script.path, recorded)

    def _send(self, rerunner: Rerunner, file: Path, old: Recorded) -> Rerun:
        rerun = Rerun(self._readdressed(old))
        rerunner.begin(rerun)
        recorded = rerun.recorded
        path = recorded.route.path
        body = rerun.forwarded if self.rewrites else recorded.client_request
        if self.bench:
            self.bench.expect(body, path, old)
        answer = self.provider.send(path, body, self._headers(old))
        self._keep(answer, recorded)
        if rerun.exchange and answer.status:
            rerun.exchange.answered(answer.status)
        rerun.end()

        # It becomes what the proxy, or else mitmproxy alone, would have recorded.
        recorded.forwarded = body
        recorded.client_reply = recorded.provider_reply
        recorded.summary = None
        if self.rewrites and rerun.exchange:
            recorded.client_reply = rerun.client_reply
            recorded.summary = rerun.exchange.summary
        if complaint := self.provider.complaint(answer) or rerun.failure:
            self.problems.append(f"{file}: flow {recorded.number}: {complaint}")
            self._failures += 1
        else:
            self._failures = 0
        if self.bench and self.bench.was_bypassed(failed=bool(complaint)):
            self.bypassed = (
                "the translator never called the stand-in provider for this request, "
                "so its traffic may be going to a real provider. Nothing more was "
                f"sent. Give it {self.bench.address} as its only upstream"
            )
            self.problems.append(f"{file}: flow {recorded.number}: {self.bypassed}")
        return rerun

    def _readdressed(self, old: Recorded) -> Recorded:
        """The same request, as if the client had just sent it to this server."""
        body = old.client_request
        if self.model:
            body = dumps(loads(body) | {"model": self.model})
        if self.max_tokens:
            wire = wires_at(old.route.path)[0].name
            body = dumps(capped(loads(body), wire, self.max_tokens))
        host = self.provider.url.hostname or ""
        route = old.route._replace(host=host, path=self._path_for(old), signed=False)
        flow = http.HTTPFlow(old.flow.client_conn, old.flow.server_conn)
        flow.request = http.Request.make("POST", "http://localhost")
        summary = old.summary and old.summary.resent()
        return replace(
            old, flow=flow, route=route, summary=summary, client_request=body
        )

    def _path_for(self, old: Recorded) -> str:
        """Each wire's clients have their own idea of where a base URL ends."""
        url = self.provider.url
        wire = wires_at(old.route.path)[0]
        base = url.path
        if wire.name == "messages":
            base = base or urlsplit(provider_at(url.hostname or "").example_url).path
            return f"{base.removesuffix('/v1')}/v1{wire.path}"
        if not base and f"/v1{wire.path}" in old.route.path:
            base = "/v1"
        return base + wire.path

    def _headers(self, old: Recorded) -> dict[str, str]:
        """No others, since a recording's own may name an account or a destination."""
        if wires_at(old.route.path)[0].name != "messages":
            return {}
        headers = {"anthropic-version": ANTHROPIC_VERSION}
        for name in _PASSED_HEADERS:
            value = old.flow.request.headers.get(name, "")
            if value and value.isascii() and value.isprintable():
                headers[name] = value
        return headers | {"x-api-key": self.provider.key}

    def _keep(self, answer: Answer, recorded: Recorded) -> None:
        """A server may quote the key, and parts of its reply are shown."""
        key = self.provider.key.encode()
        secrets = [key] if len(key) >= _SHORTEST_KEY else []
        recorded.provider_reply = masked(answer.body, secrets)
        if answer.status:
            recorded.flow.response = http.Response.make(answer.status)
        if answer.broke:
            recorded.flow.error = Error(answer.broke)
