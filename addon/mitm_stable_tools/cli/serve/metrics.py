"""A mitmproxy addon that serves `/health` and `/metrics`, on a port of their own.

Each label's values are fixed here, so none comes from traffic.
"""

import socket
import threading
from collections.abc import Iterator
from http.server import ThreadingHTTPServer

from mitmproxy import ctx
from prometheus_client import REGISTRY, MetricsHandler
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from ...explain.verdict import Cause, Verdict
from ...proxy.addons import reporter
from ...proxy.log import logger
from .draining import Draining

_MISSES = [cause for cause in Cause if Verdict(cause=cause).is_miss]


class Metrics(Collector):
    name = "stable_tools_metrics"

    def __init__(self, port: int, draining: Draining) -> None:
        self._port = port
        self._draining = draining

    def running(self) -> None:
        host = ctx.options.listen_host
        try:
            server = _Server(host, self._port, self._draining)
        except OSError as error:  # At the start, an error makes mitmproxy exit.
            logger.error(f"cannot serve metrics on port {self._port}: {error.strerror}")
            return
        REGISTRY.register(self)
        threading.Thread(target=server.serve_forever, daemon=True).start()

    def collect(self) -> Iterator[Metric]:
        totals = reporter().totals
        yield _counters(
            "requests",
            "Requests for a model.",
            "outcome",
            answered=totals.answered,
            failed=totals.failed,
            other_model=totals.other_models,
            unread=totals.unread,
        )
        yield _counters(
            "prompt_tokens",
            "Prompt tokens, as the provider counted them.",
            "cache",
            hit=totals.cached,
            miss=totals.not_cached,
            unknown=totals.unreported,
        )
        by_cause = {cause.value: totals.misses.get(cause, 0) for cause in _MISSES}
        yield _counters("misses", "Cache misses that remained.", "cause", **by_cause)
        yield CounterMetricFamily(
            "stable_tools_prevented_misses",
            "Requests that would have missed without the proxy.",
            totals.prevented,
        )
        yield CounterMetricFamily(
            "stable_tools_gave_way",
            "Conversations in which the wrapper failed, and was given up.",
            totals.gave_way,
        )


def _counters(name: str, meaning: str, label: str, **counts: int) -> Metric:
    family = CounterMetricFamily(f"stable_tools_{name}", meaning, labels=[label])
    for value, count in counts.items():
        family.add_metric([value], count)
    return family


class _Server(ThreadingHTTPServer):
    def __init__(self, host: str, port: int, draining: Draining) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.draining = draining
        super().__init__((host, port), _Handler)


class _Handler(MetricsHandler):
    server: _Server
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            super().do_GET()
        elif path != "/health":
            self._answer(404, b"Try /health or /metrics.\n")
        elif self.server.draining.has_begun:
            self._answer(503, b"stopping\n")
        else:
            self._answer(200, b"ok\n")

    def _answer(self, status: int, text: bytes) -> None:
        self.send_response(status)
        self.send_header("content-type", "text/plain")
        self.end_headers()
        self.wfile.write(text)
