"""Measures a real prefix cache: llama.cpp's, under the tiny model of llama.py.

A recording's requests go to a new server as the client sent them, and then to another
through the addon in mitmdump. Each reply is cut at one token, so nearly all of the time
goes to reading the prompt. The counters and the seconds are the server's own.
"""

import argparse
import json
import tempfile
from pathlib import Path
from typing import NamedTuple

import httpx

from mitm_stable_tools.cli.flow_files import read_flows
from mitm_stable_tools.cli.flows import LeftOut, exchanges_in
from scripts.llama import served_model
from tests.support.processes import ROOT, mitmdump

RECORDING = ROOT / "recordings" / "litellm-parallel-loads.mitm.xz"
CHAT_PATH = "/chat/completions"


class Reading(NamedTuple):
    cached: int
    read: int
    seconds: float


def requests_in(path):
    problems = []
    bodies = [
        json.loads(exchange.client_request)
        for exchange in exchanges_in(read_flows(path, problems), LeftOut())
        if CHAT_PATH in exchange.route.path
    ]
    if problems or len(bodies) < 2:
        raise SystemExit("\n".join(problems) or f"{path}: too few Chat requests")
    return bodies


def send(url, body):
    cut_short = body | {"max_tokens": 1, "max_completion_tokens": 1, "stream": True}
    response = httpx.post(
        f"{url}/v1{CHAT_PATH}",
        json=cut_short,
        headers={"authorization": "Bearer none"},
        timeout=None,
        trust_env=False,
    )
    if response.is_error:
        raise SystemExit(f"HTTP {response.status_code}: {response.text}")
    events = [line for line in response.iter_lines() if line.startswith("data: {")]
    timings = json.loads(events[-1].removeprefix("data: "))["timings"]
    return Reading(timings["cache_n"], timings["prompt_n"], timings["prompt_ms"] / 1000)


def row(label, *readings):
    cached, read, seconds = map(sum, zip(*readings, strict=True))
    print(f"| {label} | {cached:,} | {read:,} | {seconds:.1f} |", flush=True)


def table(title, url, bodies):
    print(f"\n| {title} | Cached | Read | Seconds |\n|---|--:|--:|--:|")
    readings = []
    for number, body in enumerate(bodies, 1):
        readings.append(send(url, body))
        row(f"Request {number}", readings[-1])
    row("All", *readings)
    row("After the first", *readings[1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "recording", nargs="?", type=Path, default=RECORDING, help="on the Chat wire"
    )
    parser.add_argument("--threads", type=int, default=-1, help="default: each core")
    parser.add_argument("--only", choices=["without", "with"], help="run one arm")
    arguments = parser.parse_args()
    bodies = requests_in(arguments.recording)
    # Its parser of calls refuses the patterns in scrubbed schemas, and we need no call.
    options = ("--threads", arguments.threads, "--skip-chat-parsing")

    if arguments.only != "with":
        with served_model(*options) as url:
            table("Without stable-tools", url, bodies)
    if arguments.only != "without":
        with (
            served_model(*options) as url,
            tempfile.TemporaryDirectory() as confdir,
            mitmdump(confdir, url) as proxy,
        ):
            table("With stable-tools", proxy.url, bodies)


if __name__ == "__main__":
    main()
