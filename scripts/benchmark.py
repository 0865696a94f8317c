"""Times a direct connection, bare streaming mitmdump and the addon, turn about in one run, on loopback.

Then measures how the core's cost grows, and the memory of both proxies (Linux only).
"""

import argparse
import contextlib
import http.client
import itertools
import json
import multiprocessing
import statistics
import tempfile
import time
from pathlib import Path

from mitm_stable_tools.core import engine
from mitm_stable_tools.core.diagnosis import Diagnostician
from tests.support.processes import mitmdump
from tests.support.provider import Answer, Provider
from tests.support.rewriting import Rewriting, unwrapped
from tests.support.wire import (
    BASE,
    WRAPPER,
    calling,
    event,
    reply,
    request,
    result,
    search,
    system,
    tool,
    usage,
    user,
    wrap,
)

CODE = 'def total(rows):\n    """Adds up."""\n    return sum(row["price"] * row["count"] for row in rows)\n\n'
TOOLS = [*BASE, *(tool(f"Tool{number}", CODE * 25) for number in range(12))]


def conversation(steps, opening="hello", tools=TOOLS, result_size=3500, non_ascii_every=5):
    """Each step is a call and its result, a file's worth of code. One tool has been loaded."""
    messages = [system(CODE * 50), user(opening), *search("s", "select:Cron")]
    for step in range(steps):
        text = (CODE * 40)[:result_size] + "\u2192" * (step % non_ascii_every == 0)
        name = "Cron" if step % 10 == 0 else "Bash"
        messages += [
            calling((f"call_{step}", name, {"title": f"file{step}.py"})),
            result(f"call_{step}", text),
        ]
    first = request(messages[:2], tools)
    return [
        json.dumps(body, ensure_ascii=False).encode() for body in (first, request(messages, [*tools, tool("Cron")]))
    ]


def growing(size, non_ascii_every=5):
    """Requests of about `size` bytes, each one step longer than the last, as in a real session."""
    first, body = conversation((size - 45_000) // 4230, f"{size} {non_ascii_every}", non_ascii_every=non_ascii_every)
    yield first
    head, _, tail = body.partition(b'], "tools"')
    for step in itertools.count():
        head += b", " + json.dumps([calling((f"next_{step}", "Bash", {})), result(f"next_{step}", "ok")])[1:-1].encode()
        yield head + b'], "tools"' + tail


def provide(pipe):
    short = reply(counters=usage(1000, 900))
    long = [event({"content": "word "})] * 2000 + short[1:]
    with Provider(lambda body: Answer(long if b"LONG" in body[:20_000] else short)) as provider:
        pipe.send(provider.server_port)
        pipe.recv()


def timed(connection, body):
    start = time.perf_counter()
    connection.request("POST", "/chat/completions", body, {"authorization": "Bearer dummy"})
    assert connection.getresponse().read().endswith(b"[DONE]\n\n")
    return (time.perf_counter() - start) * 1000


def latency(connections, rounds):
    print("| Case | Direct | Bare mitmdump | Addon | Ratio |\n|---|--:|--:|--:|--:|")
    for label, bodies in (
        ("{:.1f} MB request", growing(500_000)),
        ("{:.1f} MB request", growing(5_000_000)),
        ("{:.1f} MB request, every result non-ASCII", growing(500_000, 1)),
        ("{:.1f} MB request, every result non-ASCII", growing(5_000_000, 1)),
        ("Reply of 2,000 text events", itertools.repeat(json.dumps(request([user("LONG")])).encode())),
    ):
        times = []
        for body in itertools.islice(bodies, rounds + 3):
            # The pause keeps one proxy's work after a reply from slowing the next one's turn.
            times.append([time.sleep(0.03) or timed(connection, body) for connection in connections])
        direct, bare, addon = map(statistics.median, zip(*times[3:], strict=True))
        case = label.format(len(body) / 1e6)
        print(f"| {case} | {direct:.1f} ms | {bare:.1f} ms | {addon:.1f} ms | {addon / bare:.2f}x |", flush=True)


def memory(connections, proxies):
    print("\n| Requests | Bare mitmdump | Addon |\n|--:|--:|--:|")
    for number in range(1, 2501):
        for body, connection in itertools.product(conversation(5, f"conversation {number}"), connections):
            timed(connection, body)
        if number in (500, 1500, 2500):
            print(f"| {2 * number:,} | {proxies[0].megabytes():.0f} MB | {proxies[1].megabytes():.0f} MB |", flush=True)


def median_ms(work, rounds=15):
    def once():
        start = time.perf_counter()
        work()
        return (time.perf_counter() - start) * 1000

    return statistics.median(once() for _ in range(rounds))


def growth(folder):
    def rewriting(bodies, others=0):
        core, diagnostician = Rewriting(Path(tempfile.mkdtemp(dir=folder), "ledger")), Diagnostician()

        def handle(body):
            diagnostician.examine("key", engine.process(body, "chat", "key", core.settings, core.ledger))

        for body in itertools.chain(*(conversation(0, str(number), BASE) for number in range(others)), bodies):
            handle(body)
        return median_ms(lambda: handle(bodies[-1]))

    def unwrapping(length):
        events = reply(("c", WRAPPER, wrap("Cron", {"text": CODE * (length // len(CODE))})), size=50)
        return median_ms(lambda: unwrapped(events), 3)

    cases = {
        "Messages": (1000, lambda n: rewriting(conversation(n // 2, result_size=100))),
        "Tools": (
            100,
            lambda n: rewriting(conversation(5, tools=[*BASE, *(tool(f"T{i}", CODE * 4) for i in range(n))])),
        ),
        "Characters of arguments": (100_000, unwrapping),
        "Conversations in the ledger": (1000, lambda n: rewriting(conversation(5), others=n)),
    }
    print("\n| Growth in | From | To ten times that |\n|---|--:|--:|")
    for label, (small, measure) in cases.items():
        print(f"| {label} | {small:,}: {measure(small):.1f} ms | {measure(small * 10):.1f} ms |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=61)
    parser.add_argument("--latency-only", action="store_true")
    arguments = parser.parse_args()
    pipe, child_pipe = multiprocessing.Pipe()
    multiprocessing.Process(target=provide, args=(child_pipe,), daemon=True).start()
    port = pipe.recv()
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as running:
        bare = Path(folder, "bare.py")
        bare.write_text("def responseheaders(flow):\n    flow.response.stream = True\n")

        def start_proxies():
            common = (folder, f"http://127.0.0.1:{port}", "--set", "flow_detail=0")
            proxies = [running.enter_context(mitmdump(*common, **script)) for script in ({"script": bare}, {})]
            return [http.client.HTTPConnection("127.0.0.1", proxy.port) for proxy in proxies], proxies

        connections, proxies = start_proxies()
        latency([http.client.HTTPConnection("127.0.0.1", port), *connections], arguments.rounds)
        assert "prefix intact" in proxies[1].log and "untouched" not in proxies[1].log, "the addon did not rewrite"
        if not arguments.latency_only:
            growth(folder)
            memory(*start_proxies())


if __name__ == "__main__":
    main()
