"""Times bare streaming mitmdump and the addon, turn about in one run, on loopback.

Then measures the memory of both (Linux only).
"""

import argparse
import contextlib
import http.client
import itertools
import multiprocessing
import re
import statistics
import tempfile
import threading
import time
from pathlib import Path

from scripts import workloads
from tests.support import dialects
from tests.support.processes import SCRIPT, mitmdump

WARM_UP = 3
MB = 10**6


def connect(proxy):
    return http.client.HTTPConnection("127.0.0.1", proxy.port)


def send(connection, path, body, key):
    connection.request("POST", path, body, {"authorization": f"Bearer {key}"})
    return connection.getresponse()


def round_trip(connection, *request):
    start = time.perf_counter()
    response = send(connection, *request)
    assert response.read() and response.status == 200
    return (time.perf_counter() - start) * 1000


class Ticker:
    """Another user's stream, on which the provider sends an event each millisecond."""

    def __init__(self, proxy):
        self._connection = connect(proxy)
        self._response = send(self._connection, *workloads.TICKING)
        self._arrivals = []
        self._listening = True
        self._thread = threading.Thread(target=self._listen)
        self._thread.start()

    def _listen(self):
        while self._listening and self._response.read1():
            self._arrivals.append(time.perf_counter())

    def longest_gap(self):
        self._listening = False
        self._thread.join()
        self._connection.close()
        return max(b - a for a, b in itertools.pairwise(self._arrivals)) * 1000


def stall(proxy, connection, *request):
    ticker = Ticker(proxy)
    time.sleep(0.02)
    round_trip(connection, *request)
    time.sleep(0.02)
    return ticker.longest_gap()


def compare(label, proxies, requests, rounds, of_stall=False):
    connections = list(map(connect, proxies))
    times = [[] for _ in proxies]
    for request in itertools.islice(requests, WARM_UP + rounds):
        for proxy, connection, series in zip(proxies, connections, times, strict=True):
            time.sleep(0.02)  # so that one proxy's last work cannot slow the next
            if of_stall:
                series.append(stall(proxy, connection, *request))
            else:
                series.append(round_trip(connection, *request))
    bare, addon = (statistics.median(series[WARM_UP:]) for series in times)
    print(
        f"| {label} | {bare:.1f} ms | {addon:.1f} ms | {addon / bare:.2f}x |",
        flush=True,
    )


def cases(dialect):
    """Each is a label, the requests, a divisor of the rounds, and if of a stall."""
    yield "0.5 MB request", workloads.growing(dialect, MB // 2), 1, False
    yield "5 MB request", workloads.growing(dialect, 5 * MB), 1, False
    yield "Reply of 2,000 events", workloads.asking_for(dialect, "text"), 2, False
    yield (
        "Wrapped call of 100,000 characters",
        workloads.asking_for(dialect, "call"),
        2,
        False,
    )
    yield "Stall during 5 MB", workloads.growing(dialect, 5 * MB), 2, True
    yield "Stall during 30 MB", workloads.growing(dialect, 30 * MB), 4, True
    yield "0.5 MB request, cold", workloads.cold(dialect, MB // 2), 2, False
    yield "5 MB request, cold", workloads.cold(dialect, 5 * MB), 4, False


def speed(proxies, arguments):
    print("| Case | Bare mitmdump | Addon | Ratio |\n|---|--:|--:|--:|")
    for dialect in dialects.WRAPPING:
        for label, requests, fewer, of_stall in cases(dialect):
            label = f"{dialect.name.title()}: {label}"
            if re.search(arguments.only, label, re.IGNORECASE):
                compare(label, proxies, requests, arguments.rounds // fewer, of_stall)
    log = proxies[1].log
    assert "first request rewritten" in log and "untouched" not in log, log[-2000:]


def memory(proxies, total):
    print("\n| Requests | Bare mitmdump | Addon |\n|--:|--:|--:|")
    connections = list(map(connect, proxies))
    requests = itertools.islice(workloads.many_conversations(), total)
    for number, request in enumerate(requests, 1):
        for connection in connections:
            round_trip(connection, *request)
        if number % (total // 5) == 0:
            bare, addon = (proxy.megabytes() for proxy in proxies)
            print(f"| {number:,} | {bare:.0f} MB | {addon:.0f} MB |", flush=True)


@contextlib.contextmanager
def both_proxies(provider_url, script):
    with tempfile.TemporaryDirectory() as folder:
        bare = Path(folder, "bare.py")
        bare.write_text("def responseheaders(flow):\n    flow.response.stream = True\n")
        common = (folder, provider_url, "--set", "flow_detail=0")
        with (
            mitmdump(*common, script=bare) as first,
            mitmdump(*common, script=script) as second,
        ):
            yield first, second


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=61)
    parser.add_argument("--only", default="", help="cases whose label matches this")
    parser.add_argument("--requests", type=int, default=20_000, help="for memory")
    parser.add_argument("--latency-only", action="store_true")
    parser.add_argument(
        "--script", default=SCRIPT, help="another checkout's, to compare"
    )
    arguments = parser.parse_args()
    pipe, child_pipe = multiprocessing.Pipe()
    multiprocessing.Process(
        target=workloads.provide, args=[child_pipe], daemon=True
    ).start()
    provider_url = pipe.recv()
    with both_proxies(provider_url, arguments.script) as proxies:
        speed(proxies, arguments)
    if not arguments.latency_only:
        with both_proxies(provider_url, arguments.script) as proxies:
            memory(proxies, arguments.requests)


if __name__ == "__main__":
    main()
