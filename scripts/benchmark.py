"""Times bare streaming mitmdump and the addon, turn about in one run, on loopback.

Its parts are the speed of usual traffic, how the cost grows with inputs ten times their
usual size, the time to start, the memory of both proxies, and a team's load. It needs
Linux, and a machine that is doing nothing else.
"""

import argparse
import itertools
import re
import signal
import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from scripts import benchmark_team, workloads
from scripts.proxies import both_proxies, connect, heading, row, send
from tests.support import dialects
from tests.support.processes import BIN, SCRIPT, mitmdump

MB = 10**6
STARTS = 7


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


class Case(NamedTuple):
    label: str
    rounds: Iterator  # each is a list of requests, of which the last is timed
    count: int  # how many rounds to time
    warm_up: int = 2  # how many rounds to send before those
    of_stall: bool = False  # time another stream's longest wait, not the request
    keeps_top: bool = (
        False  # the addon must undo a change of the system prompt or tools
    )


def speed_cases(dialect):
    growing = partial(workloads.growing, dialect)
    asking_for = partial(workloads.asking_for, dialect)
    return [
        Case("0.5 MB request", growing(MB // 2), 41),
        Case("5 MB request", growing(5 * MB), 21),
        Case("5 MB request, model not selected", growing(5 * MB, "gpt-5"), 11),
        Case("Reply of 2,000 events", asking_for("text"), 21),
        Case("Wrapped call of 100,000 characters", asking_for("call"), 15),
        Case("Stall during 5 MB", growing(5 * MB), 11, of_stall=True),
        Case("Stall during 30 MB", growing(30 * MB), 5, of_stall=True),
        Case("0.5 MB request, cold", workloads.cold(dialect, MB // 2), 21),
        Case("5 MB request, cold", workloads.cold(dialect, 5 * MB), 9),
    ]


def growth_cases(dialect):
    """Each input at its usual size, which also warms up for it at ten times that."""
    held = partial(workloads.held, dialect)
    loading = partial(workloads.loading, dialect)
    catalogs = partial(workloads.after_catalogs, dialect)
    images = partial(workloads.images, dialect)
    clock = partial(workloads.with_clock, dialect)
    listing = partial(workloads.with_growing_list, dialect)
    reordered = partial(workloads.reordered, dialect)
    kept = partial(Case, count=7, warm_up=1, keeps_top=True)
    tiny = "Tiny conversation after 16 catalogs"
    return [
        Case("Held call of 10 kB", held(10_000), 3),
        Case("Held call of 100 kB", held(100_000), 3, warm_up=0),
        Case("One search that loads 300 tools", loading(300), 5),
        Case("One search that loads 3,000 tools", loading(3000), 3, warm_up=0),
        Case(f"{tiny} of 300 tools", catalogs(300), 3, warm_up=0),
        Case(f"{tiny} of 3,000 tools", catalogs(3000), 1, warm_up=0),
        Case("First request with 5 MB of images", images(5 * MB), 5),
        Case("First request with 50 MB of images", images(50 * MB), 3, warm_up=0),
        kept("Clock in a system prompt of 500 lines", clock(500)),
        kept("Clock in a system prompt of 5,000 lines", clock(5000)),
        kept("Growing list in a system prompt of 500 lines", listing(500)),
        kept("Growing list in a system prompt of 5,000 lines", listing(5000)),
        kept("New session that reorders 100 tools", reordered(100)),
        kept("New session that reorders 1,000 tools", reordered(1000)),
    ]


def compare(proxies, case, count):
    """The median time through each proxy, in milliseconds."""
    connections = list(map(connect, proxies))
    times = [[] for _ in proxies]
    for *earlier, timed in itertools.islice(case.rounds, case.warm_up + count):
        for proxy, connection, series in zip(proxies, connections, times, strict=True):
            for request in earlier:
                round_trip(connection, *request)
            time.sleep(0.02)  # so that work left from before cannot slow this request
            if case.of_stall:
                series.append(stall(proxy, connection, *timed))
            else:
                series.append(round_trip(connection, *timed))
    if case.keeps_top:  # the provider's last two requests came through the addon
        answer = send(connections[0], *workloads.WAS_TOP_KEPT).read()
        assert answer == b"True", f"{case.label}: the addon did not prevent the miss"
    return [statistics.median(series[case.warm_up :]) for series in times]


def times_row(label, bare, addon):
    row(label, f"{bare:.1f} ms", f"{addon:.1f} ms", f"{addon / bare:.2f}x")


def table(cases_of, arguments):
    cases = {
        f"{dialect.name.title()}: {case.label}": case
        for dialect in dialects.WRAPPING
        for case in cases_of(dialect)
    }
    labels = [each for each in cases if re.search(arguments.only, each, re.IGNORECASE)]
    if not labels:
        return
    heading("Case", "Bare mitmdump", "Addon", "Ratio")
    with both_proxies(workloads.provide, arguments.script) as proxies:
        for label in labels:
            case = cases[label]
            times_row(label, *compare(proxies, case, arguments.rounds or case.count))


def until_bare_listens(home):
    start = time.perf_counter()
    proxy = mitmdump(f"{home}/.mitmproxy", script=None, env={"HOME": home})
    try:
        while not proxy.is_ready():
            time.sleep(0.002)
        return (time.perf_counter() - start) * 1000
    finally:
        proxy.stop()


def until_run_returns(home):
    start = time.perf_counter()
    subprocess.run(
        [BIN / "stable-tools", "run", "--", "true"],
        env={"HOME": home, "PATH": "/usr/bin:/bin"},
        cwd=home,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        check=True,
    )
    return (time.perf_counter() - start) * 1000


def starting(arguments):
    with tempfile.TemporaryDirectory() as home:
        _making_certificates, *rounds = [
            (until_bare_listens(home), until_run_returns(home))
            for _ in range(1 + (arguments.rounds or STARTS))
        ]
    heading("Case", "Bare mitmdump listens", "The command returns", "Ratio")
    times_row("`run -- true`", *map(statistics.median, zip(*rounds, strict=True)))


def memory(arguments):
    total = arguments.requests
    heading("Requests", "Bare mitmdump", "Addon")
    with both_proxies(workloads.provide, arguments.script) as proxies:
        connections = list(map(connect, proxies))
        requests = itertools.islice(workloads.many_conversations(), total)
        for number, request in enumerate(requests, 1):
            for connection in connections:
                round_trip(connection, *request)
            if number % (total // 5) == 0:
                row(f"{number:,}", *(f"{each.megabytes():.0f} MB" for each in proxies))


TABLES = {"speed": partial(table, speed_cases), "growth": partial(table, growth_cases)}
PARTS = {**TABLES, "start": starting, "memory": memory, "team": benchmark_team.measure}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--part", choices=PARTS, action="append", help="default: all")
    parser.add_argument(
        "--only", default="", help="cases of speed and growth whose label matches this"
    )
    parser.add_argument("--rounds", type=int, help="in place of each case's own count")
    parser.add_argument("--requests", type=int, default=10_000, help="for memory")
    parser.add_argument("--team-seconds", type=int, default=600, help="at least 45")
    parser.add_argument(
        "--script", default=SCRIPT, help="another checkout's addon, to compare"
    )
    arguments = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so the proxies stop too
    for part in arguments.part or (TABLES if arguments.only else PARTS):
        PARTS[part](arguments)


if __name__ == "__main__":
    main()
